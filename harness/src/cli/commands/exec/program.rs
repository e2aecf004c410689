//! Runs the user's program as a shell would.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::{
    cli::{exit::Exit, report::complain, signals::Signals},
    host::process::{Group, Janitor},
};

/// A shell's status for a program that does not exist.
const NOT_FOUND: u8 = 127;
/// A shell's status for a program that exists and cannot be run.
const NOT_EXECUTABLE: u8 = 126;

/// Runs a program to its end, and passes on the signals that arrive meanwhile.
pub async fn run(mut command: Command, signals: &mut Signals) -> io::Result<Exit> {
    let group = Group::unless_interactive(command.as_std_mut())?;
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let program = command.as_std().get_program().display();
            complain(format_args!("cannot run `{program}`: {error}"));
            return Ok(match error.kind() {
                io::ErrorKind::NotFound => Exit::Status(NOT_FOUND),
                _ => Exit::Status(NOT_EXECUTABLE),
            });
        }
    };
    let id = child.id().expect("nobody has waited for it yet");
    let mut janitor = Janitor::killing(id)?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            number = signals.next() => pass_on(number, id, group.as_ref()),
        }
    };
    janitor.dismiss();
    Ok(exit_of(status))
}

/// Sends a signal to the program's group, or to the program alone if it shares our terminal.
fn pass_on(number: i32, id: u32, group: Option<&Group>) {
    let signal = Signal::from_named_raw(number).expect("only named signals are listened for");
    if let Some(group) = group {
        group.signal(signal);
        return;
    }
    // The terminal has sent Ctrl-C to the program already.
    if signal != Signal::INT
        && let Some(pid) = Pid::from_raw(id.cast_signed())
        && let Err(error) = kill_process(pid, signal)
    {
        tracing::debug!(%error, "cannot pass on a signal");
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    match status.code() {
        Some(code) => Exit::Status(u8::try_from(code).unwrap_or(u8::MAX)),
        None => Exit::signal(status.signal().unwrap_or_default()),
    }
}
