//! Tells testcontainers of an engine that it would not find, such as Podman's or Colima's.

use std::{env, os::unix::process::CommandExt, process::Command};

use crate::{
    cluster::backends::engine::{HOST_VARIABLE, overlooked},
    project::config::{Backend, Config},
};

/// Replaces this process by one whose environment names the engine, if k3s needs that.
///
/// testcontainers reads only the environment, which no process with threads can safely change.
/// Nothing has been started or printed by the time the config is read.
pub fn restart_if_overlooked(config: &Config) {
    if config.backend != Backend::K3s {
        return;
    }
    let Some(engine) = overlooked() else {
        return;
    };
    let error = match env::current_exe() {
        Ok(program) => Command::new(program)
            .args(env::args_os().skip(1))
            .env(HOST_VARIABLE, engine)
            .exec(),
        Err(error) => error,
    };
    // The backend then says which variable to set.
    tracing::warn!(%error, "cannot restart with {HOST_VARIABLE} set");
}
