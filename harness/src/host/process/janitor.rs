//! Clean-up that happens however this process ends.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::{Child, Command};

use crate::runtime::{RUNTIME, random_word};

/// A Unix socket's path must fit in 104 bytes, with the names below the folder.
const LONGEST_TEMP_DIR: usize = 56;

/// A shell that runs a script when this value is dropped or this process dies, unless it is dismissed first.
#[derive(Debug)]
pub struct Janitor(Child);

impl Janitor {
    /// `arguments` reach the script as `$1` and so on, and are never read as shell code.
    pub fn new(script: &'static str, arguments: &[&OsStr]) -> io::Result<Self> {
        let _runtime = RUNTIME.enter();
        let mut shell = Command::new("/bin/sh");
        // Its own process group keeps Ctrl-C from it.
        shell
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read _; {script}"))
            .arg("sh")
            .args(arguments)
            .process_group(0);
        shell
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    /// For a child that cannot have a process group of its own. Dismiss it as soon as that child is reaped.
    pub fn killing(process: u32) -> io::Result<Self> {
        Self::new(r#"kill -9 "$1""#, &[process.to_string().as_ref()])
    }

    /// Runs the script now, to its end.
    pub async fn run(mut self) {
        // Waiting closes its input.
        let _ = self.0.wait().await;
    }

    pub fn dismiss(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// A private folder that goes with this value.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    janitor: Janitor,
}

impl Scratch {
    pub fn temporary() -> io::Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        Self::within(
            if parent.as_os_str().len() > LONGEST_TEMP_DIR {
                Path::new("/tmp")
            } else {
                &parent
            },
            "admitkit-",
        )
    }

    pub fn within(parent: &Path, prefix: &str) -> io::Result<Self> {
        let path = std::path::absolute(parent)?.join(format!("{prefix}{}", random_word(12)));
        // Children that are still dying may write a last file.
        let script =
            r#"for _ in 1 2 3 4 5; do rm -rf -- "$1"; [ -e "$1" ] || exit; sleep 0.2; done"#;
        let janitor = Janitor::new(script, &[path.as_os_str()])?;
        DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot make a folder in {}: {error}", parent.display()),
                )
            })?;
        Ok(Self { path, janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn remove(&self) -> bool {
        fs::remove_dir_all(&self.path).is_ok() || !self.path.exists()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.remove() {
            self.janitor.dismiss();
        }
    }
}
