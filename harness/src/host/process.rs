//! Child processes that cannot outlive this one.
//!
//! `Drop` does not run on SIGKILL or for statics, and Linux's parent-death signal follows a thread. So each child
//! joins the process group of a shell that reads a pipe from us, and kills the group when that pipe closes.

mod janitor;
mod port;

use std::{
    fmt, fs,
    io::{self, IsTerminal, Read, Seek},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{process::Command, sync::watch};

pub(crate) use self::{
    janitor::{Janitor, Scratch},
    port::Port,
};
use crate::runtime::RUNTIME;

const TAIL_LINES: usize = 20;
const TAIL_BYTES: u64 = 8 << 10;

/// A program with a slash in its name is relative to the project, whatever the platform's habit.
pub(crate) fn program_path(root: &Path, program: &str) -> PathBuf {
    if program.contains('/') {
        root.join(program)
    } else {
        program.into()
    }
}

/// A process group that dies with this value, or with this process.
#[derive(Debug)]
pub(crate) struct Group {
    /// Not reaped before the drop, so that the group's id cannot pass to a stranger.
    watchdog: tokio::process::Child,
}

impl Group {
    /// A group in which `command` will start.
    fn around(command: &mut std::process::Command) -> io::Result<Self> {
        let _runtime = RUNTIME.enter();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT TERM; read _; kill -9 0"])
            .process_group(0);
        let group = Self {
            watchdog: shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        };
        command.process_group(Pid::as_raw(group.id()));
        Ok(group)
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.watchdog.id()?.cast_signed())
    }

    /// Only the terminal's foreground group may read from it, so a command that may ask the user stays in ours.
    pub fn unless_interactive(command: &mut std::process::Command) -> io::Result<Option<Self>> {
        (!io::stdin().is_terminal())
            .then(|| Self::around(command))
            .transpose()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.id() {
            let _ = kill_process_group(id, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// A process, with all that it forks, whose output goes to a file.
#[derive(Debug)]
pub(crate) struct Child {
    group: Group,
    watch: Watch,
}

/// A view of a child that can be kept while others own it.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    name: String,
    log: PathBuf,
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

/// The last lines of a log.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tail(pub String);

impl Tail {
    pub fn of(log: &[u8]) -> Self {
        let text = String::from_utf8_lossy(log);
        let lines: Vec<_> = text.lines().map(console::strip_ansi_codes).collect();
        // A Go program that panics gives its reason on that line or the one before, and then a long stack trace.
        let panic = lines.iter().rposition(|line| line.starts_with("panic: "));
        let first = panic.map_or(lines.len().saturating_sub(TAIL_LINES), |line| {
            line.saturating_sub(1)
        });
        Self(lines[first..lines.len().min(first + TAIL_LINES)].join("\n"))
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.trim().is_empty() {
            return f.write_str(", and printed nothing");
        }
        f.write_str("; its last lines:")?;
        self.0
            .lines()
            .try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

impl Child {
    pub fn spawn(
        name: impl Into<String>,
        command: &mut Command,
        log: &Path,
    ) -> Result<Self, SpawnError> {
        let name = name.into();
        let mut start = || {
            let file = fs::File::create(log)?;
            let group = Group::around(command.as_std_mut())?;
            let _runtime = RUNTIME.enter();
            let child = command
                .stdin(Stdio::null())
                .stdout(file.try_clone()?)
                .stderr(file)
                .spawn()?;
            Ok((group, child))
        };
        let (group, mut child) = match start() {
            Ok(started) => started,
            Err(source) => {
                return Err(SpawnError {
                    name,
                    program: command.as_std().get_program().display().to_string(),
                    source,
                });
            }
        };
        let (sender, status) = watch::channel(None);
        RUNTIME.spawn(async move { sender.send_replace(child.wait().await.ok()) });
        Ok(Self {
            group,
            watch: Watch {
                name,
                log: log.to_owned(),
                status,
            },
        })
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

    /// A graceful stop would take a second or more, and saves nothing that anyone reads.
    pub fn kill(&self) -> impl Future<Output = ()> + use<> {
        self.group.signal(Signal::KILL);
        let mut status = self.watch.status.clone();
        async move { drop(status.wait_for(Option::is_some).await) }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Exit(#[from] Exit),
}

impl Watch {
    pub async fn exit(&self) -> Exit {
        let status = self
            .status
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|status| *status);
        Exit {
            name: self.name.clone(),
            status: status.unwrap_or_default(),
            tail: self.tail(),
        }
    }

    pub fn exited(&self) -> Option<Exit> {
        let status = (*self.status.borrow())?;
        Some(Exit {
            name: self.name.clone(),
            status,
            tail: self.tail(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn tail(&self) -> Tail {
        let mut bytes = Vec::new();
        let _ = fs::File::open(&self.log).and_then(|mut file| {
            file.seek(io::SeekFrom::Start(
                file.metadata()?.len().saturating_sub(TAIL_BYTES),
            ))?;
            file.read_to_end(&mut bytes)
        });
        Tail::of(&bytes)
    }
}
