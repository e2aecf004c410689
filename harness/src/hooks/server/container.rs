//! Runs a server's image, on this machine's network, through the `docker` or `podman` program.

use std::{
    ffi::OsString,
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::pod::{Mount, Variables};
use crate::{
    host::{process::Janitor, runtime::random_word},
    project::workload::Workload,
};

const ENGINES: [&str; 2] = ["docker", "podman"];
/// After SIGKILL the engine may still be creating the container, so this looks again later.
const REMOVE: &str = r#""$1" rm -f -v "$2"; [ -e "$3" ] || { sleep 3; "$1" rm -f -v "$2"; }"#;

/// A container that is about to run.
pub struct Container<'a> {
    pub workload: &'a Workload,
    pub image: &'a str,
    /// The program that replaces the image's entry point, if there is one.
    pub entry_point: Option<String>,
    pub arguments: Vec<String>,
    pub variables: Variables,
    pub mounts: Vec<Mount>,
}

/// The first engine whose program is installed.
fn engine() -> &'static str {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
    let installed = ENGINES
        .into_iter()
        .find(|name| folders.iter().any(|folder| folder.join(name).is_file()));
    installed.unwrap_or(ENGINES[0])
}

impl Container<'_> {
    /// The command that runs it in the foreground, and the janitor that removes it.
    /// `folder` is private, and `created` is a file that the caller makes once the container runs.
    pub fn command(self, folder: &Path, created: &Path) -> io::Result<(Command, Janitor)> {
        let (engine, name) = (engine(), format!("admitkit-webhook-{}", random_word(12)));
        let janitor = Janitor::new(REMOVE, &[engine.as_ref(), name.as_ref(), created.as_ref()])?;
        let mut command = Command::new(engine);
        command.args(["run", "--rm", "--network=host", "--name", &name]);
        self.pass_variables(&mut command, &folder.join("variables"))?;
        for mount in &self.mounts {
            command.args(mount_flag(mount));
        }
        if let Some(user) = user(self.workload) {
            command.args(["--user", &user]);
        }
        if let Some(folder) = &self.workload.container.working_dir {
            command.args(["--workdir", folder]);
        }
        if let Some(program) = &self.entry_point {
            command.args(["--entrypoint", program]);
        }
        command.arg("--").arg(self.image).args(&self.arguments);
        Ok((command, janitor))
    }

    /// Values may be secret, so they stay off the command line, which every user can read.
    fn pass_variables(&self, command: &mut Command, file: &Path) -> io::Result<()> {
        let mut lines = String::new();
        for (name, value) in &self.variables {
            if value.contains(['\n', '\r']) {
                // The file's format has no line breaks in values.
                command.args(["--env", name]).env(name, value);
            } else {
                writeln!(lines, "{name}={value}").map_err(io::Error::other)?;
            }
        }
        command.arg("--env-file").arg(file);
        fs::write(file, lines)
    }
}

/// Scratch space is in memory, since the harness could not remove another user's files.
fn mount_flag(mount: &Mount) -> [OsString; 2] {
    if mount.is_scratch {
        let mut target = OsString::from(&mount.target);
        target.push(":exec,mode=1777");
        return ["--tmpfs".into(), target];
    }
    let mut pair = OsString::from(&mount.source);
    pair.extend([":".as_ref(), mount.target.as_os_str(), ":ro,z".as_ref()]);
    ["--volume".into(), pair]
}

/// `USER` or `USER:GROUP`, if the Pod does not run as the image's own user.
fn user(workload: &Workload) -> Option<String> {
    let own = workload
        .container
        .security_context
        .clone()
        .unwrap_or_default();
    let shared = workload.pod.security_context.clone().unwrap_or_default();
    let user = own.run_as_user.or(shared.run_as_user)?;
    Some(match own.run_as_group.or(shared.run_as_group) {
        Some(group) => format!("{user}:{group}"),
        None => user.to_string(),
    })
}
