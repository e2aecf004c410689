//! Passes on to another process what would otherwise end with this one.
//!
//! A group's watchdog and a janitor both act when a pipe from us closes. A relay is a shell that
//! holds a copy of that pipe until a connection closes, so they then wait for its other end too.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering},
};

use tokio::process::{Child, Command};

use crate::host::runtime::RUNTIME;

const RELAY_SCRIPT: &str = "trap '' HUP INT TERM; read _";

/// Whether a shell's pipe has been passed on.
#[derive(Debug, Default)]
pub(super) struct Lifeline {
    is_passed_on: AtomicBool,
}

impl Lifeline {
    /// Keeps `shell` waiting until the other end of `connection` closes. The connection must be in
    /// blocking mode, and nothing more may arrive on it.
    pub fn pass_on(&self, shell: &Child, connection: &UnixStream) -> io::Result<()> {
        let pipe = shell.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let _runtime = RUNTIME.enter();
        Command::new("/bin/sh")
            .args(["-c", RELAY_SCRIPT])
            .current_dir("/")
            .process_group(0)
            .stdin(connection.as_fd().try_clone_to_owned()?)
            .stdout(pipe.as_fd().try_clone_to_owned()?)
            .stderr(Stdio::null())
            .spawn()?;
        self.is_passed_on.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn is_passed_on(&self) -> bool {
        self.is_passed_on.load(Ordering::Relaxed)
    }
}
