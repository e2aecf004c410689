//! Clean-up that happens however this process ends.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder},
    io,
    os::unix::{fs::DirBuilderExt, net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::{Child, Command};

use super::lifeline::Lifeline;
use crate::host::runtime::{RUNTIME, random_word};

/// A Unix socket's path must fit in 104 bytes, with the names below the folder.
const LONGEST_TEMP_DIR: usize = 56;
/// It tries again, since children that are still dying may write a last file.
const REMOVE_SCRIPT: &str =
    r#"for _ in 1 2 3 4 5; do rm -rf -- "$1"; [ -e "$1" ] || exit; sleep 0.2; done"#;

/// A shell that runs a script when this value is dropped or this process dies, unless it has been
/// dismissed.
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

    /// Kills a child that cannot have a process group of its own.
    ///
    /// Dismiss it as soon as that child is reaped, since the id may then pass to a stranger.
    pub fn killing(process: u32) -> io::Result<Self> {
        Self::new(r#"kill -9 "$1""#, &[process.to_string().as_ref()])
    }

    /// Runs the script now, to its end.
    pub async fn run(mut self) {
        // Waiting closes its input.
        if let Err(error) = self.0.wait().await {
            tracing::warn!(%error, "cannot wait for a janitor");
        }
    }

    /// Ends the shell without running the script.
    pub fn dismiss(&mut self) {
        if let Err(error) = self.0.start_kill() {
            tracing::debug!(%error, "cannot dismiss a janitor");
        }
    }
}

/// A private folder that goes with this value.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    janitor: Janitor,
    lifeline: Lifeline,
}

impl Scratch {
    /// A folder among the system's temporary ones, with a path that is short enough for sockets.
    pub fn temporary() -> io::Result<Self> {
        let mut parent = std::path::absolute(std::env::temp_dir())?;
        if parent.as_os_str().len() > LONGEST_TEMP_DIR {
            parent = "/tmp".into();
        }
        Self::within(&parent, "admitkit-")
    }

    /// A folder in `parent`, from where files can be moved to their place in one step.
    pub fn within(parent: &Path, prefix: &str) -> io::Result<Self> {
        let path = std::path::absolute(parent)?.join(format!("{prefix}{}", random_word(12)));
        let janitor = Janitor::new(REMOVE_SCRIPT, &[path.as_os_str()])?;
        DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot make a folder in {}: {error}", parent.display()),
                )
            })?;
        Ok(Self {
            path,
            janitor,
            lifeline: Lifeline::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps it until the other end of `connection` closes, even if this value goes first.
    pub fn pass_on(&self, connection: &UnixStream) -> io::Result<()> {
        self.lifeline.pass_on(&self.janitor.0, connection)
    }

    /// Removes it now, and says whether it is gone. If not, its janitor tries later.
    pub fn remove(&self) -> bool {
        match fs::remove_dir_all(&self.path) {
            Err(error) if self.path.exists() => {
                tracing::debug!(path = ?self.path, %error, "the folder is left to its janitor");
                false
            }
            _ => true,
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.lifeline.is_passed_on() && self.remove() {
            self.janitor.dismiss();
        }
    }
}
