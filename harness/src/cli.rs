//! The command-line front: its arguments, one module for each command, and the reports.

mod arguments;
mod commands;
mod exit;
mod findings;
mod report;
mod run;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use self::{arguments::GlobalArgs, commands::Command};
use crate::host::{logging, runtime::RUNTIME};

/// Tests Kubernetes admission webhooks against a real API server
#[derive(Parser)]
#[command(name = "admitkit", version, disable_help_subcommand = true, after_help = exit::HELP)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

/// Runs the command line, and gives its exit code.
pub fn main() -> ExitCode {
    let CommandLine { command, global } = CommandLine::parse();
    global.color.apply();
    logging::init();
    let (Ok(exit) | Err(exit)) = RUNTIME.block_on(command.run(&global));
    exit.into()
}
