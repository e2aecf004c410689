//! The signals that ask the process to stop.

use std::process::Command;

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::exit::Exit;

/// Runs a command until it ends or a signal stops it.
pub async fn until_stopped(
    command: impl Future<Output = Result<Exit, Exit>>,
) -> Result<Exit, Exit> {
    Signals::listen().race(Box::pin(command)).await?
}

/// A listener for each signal. While it exists, no signal kills the process.
pub struct Signals {
    listeners: Vec<(SignalKind, Signal)>,
}

impl Signals {
    /// Starts to listen. Call this before anything starts that would need cleaning up.
    pub fn listen() -> Self {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        if !is_hangup_ignored() {
            kinds.push(SignalKind::hangup());
        }
        let mut listeners = Vec::new();
        for kind in kinds {
            listeners.push((kind, signal(kind).expect("these signals can be caught")));
        }
        Self { listeners }
    }

    /// Waits for the next signal, and gives its number.
    pub async fn next(&mut self) -> i32 {
        let waits = self.listeners.iter_mut().map(|(kind, listener)| {
            Box::pin(async {
                listener.recv().await;
                kind.as_raw_value()
            })
        });
        let (number, _, _) = select_all(waits).await;
        number
    }

    /// Drops `work` at the first signal, which stops all that it has started.
    pub async fn race<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Exit> {
        tokio::select! {
            result = work => Ok(result),
            number = self.next() => Err(Exit::signal(number)),
        }
    }
}

/// Tells whether this process was started with SIGHUP ignored, as `nohup` does it.
///
/// Only unsafe code can ask the system. But a child inherits the setting, so a shell that sends
/// itself the signal survives exactly if it is ignored.
fn is_hangup_ignored() -> bool {
    match Command::new("/bin/sh")
        .args(["-c", "kill -HUP $$"])
        .status()
    {
        Ok(status) => status.success(),
        Err(error) => {
            tracing::debug!(%error, "cannot tell whether SIGHUP is ignored");
            false
        }
    }
}
