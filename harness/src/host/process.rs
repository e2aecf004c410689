//! Child processes that cannot outlive this one.

mod group;
mod janitor;
mod lifeline;
mod port;
mod tail;

use std::{
    fs, io,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use rustix::process::Signal;
use tokio::{process::Command, sync::watch};

pub(crate) use self::{
    group::Group,
    janitor::{Janitor, Scratch},
    port::Port,
    tail::Tail,
};
use crate::host::runtime::RUNTIME;

/// A program with a slash in its name is relative to the project, whatever the platform's habit.
pub(crate) fn program_path(root: &Path, program: &str) -> PathBuf {
    if program.contains('/') {
        root.join(program)
    } else {
        program.into()
    }
}

/// A process, with all that it forks, whose output goes to a file. It dies with this value.
#[derive(Debug)]
pub(crate) struct Child {
    id: i32,
    group: Group,
    watch: Watch,
}

/// A view of a child that can be kept while others own it.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    /// What messages call it.
    name: String,
    log: PathBuf,
    /// Empty while it runs.
    status: watch::Receiver<Option<ExitStatus>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {name} (`{program}`)")]
pub(crate) struct SpawnError {
    name: String,
    program: String,
    source: io::Error,
}

/// A process that has ended.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} ended ({status}){tail}")]
pub(crate) struct Exit {
    name: String,
    pub status: ExitStatus,
    pub tail: Tail,
}

/// Why a command did not run to a good end.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Exit(#[from] Exit),
}

impl Child {
    /// Starts `command`, which messages will call `name`.
    pub fn spawn(
        name: impl Into<String>,
        command: &mut Command,
        log: &Path,
    ) -> Result<Self, SpawnError> {
        let name = name.into();
        let (group, mut child) = start_in_group(command, log).map_err(|source| SpawnError {
            name: name.clone(),
            program: command.as_std().get_program().display().to_string(),
            source,
        })?;
        let id = child.id().unwrap_or_default().cast_signed();
        let (sender, status) = watch::channel(None);
        RUNTIME.spawn(async move {
            match child.wait().await {
                Ok(status) => sender.send_modify(|slot| *slot = Some(status)),
                Err(error) => tracing::warn!(%error, "cannot wait for a child"),
            }
        });
        let log = log.to_owned();
        let watch = Watch { name, log, status };
        Ok(Self { id, group, watch })
    }

    /// Runs a command to its end, and gives all that it printed.
    pub async fn run(
        name: impl Into<String>,
        command: &mut Command,
        log: &Path,
    ) -> Result<String, RunError> {
        let child = Self::spawn(name, command, log)?;
        let exit = child.watch.exit().await;
        if exit.status.success() {
            Ok(child.watch.log())
        } else {
            Err(exit.into())
        }
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The process id.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// Has it live until the other end of `connection` closes, and no longer die with this value.
    pub fn pass_on(&self, connection: &UnixStream) -> io::Result<()> {
        self.group.pass_on(connection)
    }

    /// Sends a signal to the process and all that it has forked.
    pub fn signal(&self, signal: Signal) {
        self.group.signal(signal);
    }

    /// Kills it now. The future only waits until it is gone.
    ///
    /// A graceful stop would take a second or more, and saves nothing that anyone reads.
    pub fn kill(&self) -> impl Future<Output = ()> + use<> {
        self.signal(Signal::KILL);
        let watch = self.watch.clone();
        async move {
            watch.final_status().await;
        }
    }
}

fn start_in_group(command: &mut Command, log: &Path) -> io::Result<(Group, tokio::process::Child)> {
    let file = fs::File::create(log)?;
    let group = Group::around(command.as_std_mut())?;
    let _runtime = RUNTIME.enter();
    let child = command
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file)
        .spawn()?;
    Ok((group, child))
}

impl Watch {
    /// Resolves when the process has ended.
    pub async fn exit(&self) -> Exit {
        let status = self.final_status().await;
        self.exit_with(status.unwrap_or_default())
    }

    /// How the process ended, if it has.
    pub fn exited(&self) -> Option<Exit> {
        let status = (*self.status.borrow())?;
        Some(self.exit_with(status))
    }

    /// There is none if the system could not wait for the process.
    async fn final_status(&self) -> Option<ExitStatus> {
        *self.status.clone().wait_for(Option::is_some).await.ok()?
    }

    fn exit_with(&self, status: ExitStatus) -> Exit {
        Exit {
            name: self.name.clone(),
            status,
            tail: self.tail(),
        }
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(&self.log).inspect_err(|error| self.log_is_unreadable(error));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    /// The last of what it has printed so far.
    pub fn tail(&self) -> Tail {
        let tail = Tail::of_file(&self.log).inspect_err(|error| self.log_is_unreadable(error));
        tail.unwrap_or_default()
    }

    fn log_is_unreadable(&self, error: &io::Error) {
        tracing::warn!(log = ?self.log, %error, "cannot read the log of {}", self.name);
    }
}
