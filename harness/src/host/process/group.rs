//! Process groups that cannot outlive this process.
//!
//! `Drop` does not run on SIGKILL or for statics, and Linux's parent-death signal follows a thread.
//! So each child joins the group of a shell that reads a pipe from us, and kills the group when
//! that pipe closes.

use std::{
    io::{self, IsTerminal},
    os::unix::{net::UnixStream, process::CommandExt},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::lifeline::Lifeline;
use crate::host::runtime::RUNTIME;

/// It ignores the signals that are meant for the other members.
const WATCHDOG_SCRIPT: &str = "trap '' HUP INT TERM; read _; kill -9 0";

/// A process group that dies with this value, or with this process.
#[derive(Debug)]
pub(crate) struct Group {
    /// It is not reaped before the drop, so that the group's id cannot pass to a stranger.
    watchdog: Child,
    lifeline: Lifeline,
}

impl Group {
    /// A group in which `command` will start.
    pub(super) fn around(command: &mut std::process::Command) -> io::Result<Self> {
        let _runtime = RUNTIME.enter();
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let group = Self {
            watchdog,
            lifeline: Lifeline::default(),
        };
        command.process_group(Pid::as_raw(group.id()));
        Ok(group)
    }

    /// A group for `command`, unless it may ask the user something.
    ///
    /// Only the terminal's foreground group may read from it, so such a command stays in ours.
    pub fn unless_interactive(command: &mut std::process::Command) -> io::Result<Option<Self>> {
        if io::stdin().is_terminal() {
            return Ok(None);
        }
        Self::around(command).map(Some)
    }

    pub(super) fn pass_on(&self, connection: &UnixStream) -> io::Result<()> {
        self.lifeline.pass_on(&self.watchdog, connection)
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.watchdog.id()?.cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.id()
            && let Err(error) = kill_process_group(id, signal)
        {
            tracing::debug!(%error, "the process group is gone already");
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.lifeline.is_passed_on() {
            self.signal(Signal::KILL);
        }
    }
}
