//! `admitkit down`, which ends the keeper that `admitkit up` has left.

use std::{path::Path, time::Duration};

use rustix::process::{Signal, kill_process};

use crate::{
    cli::{arguments::GlobalArgs, exit::Exit, report::say},
    cluster::backends::local::handover::{self, Found},
    host::runtime::Poll,
};

/// A keeper that takes longer than this to end is hung.
const END_TIME: Duration = Duration::from_secs(3);

/// Ends this project's keeper, and the control plane that it holds
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(global: &GlobalArgs, _: &Args) -> Result<Exit, Exit> {
    // The config is not read, so that a mistake in it cannot keep a keeper alive.
    let config_file = global.config_file()?;
    let root = config_file.parent().unwrap_or(Path::new(""));
    if end_keepers(&Path::new(".").join(root)).await == 0 {
        say("Down", "already: this project has no keeper");
    } else {
        say("Down", "the keeper and its control plane have ended");
    }
    Ok(Exit::Passed)
}

/// Ends the keepers of the project in this folder, and tells how many there were.
pub async fn end_keepers(project_root: &Path) -> usize {
    let keepers = handover::keepers_of(project_root).await;
    for keeper in &keepers {
        // A killed keeper's janitors remove the same things, only a moment later.
        if !has_ended_on(Signal::TERM, keeper).await {
            has_ended_on(Signal::KILL, keeper).await;
        }
    }
    keepers.len()
}

async fn has_ended_on(signal: Signal, keeper: &Found) -> bool {
    if let Err(error) = kill_process(keeper.process, signal) {
        tracing::debug!(%error, "the keeper has ended by itself");
    }
    let poll = Poll::within(END_TIME);
    while keeper.folder.exists() {
        if !poll.again().await {
            return false;
        }
    }
    true
}
