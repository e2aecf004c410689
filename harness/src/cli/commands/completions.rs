//! `admitkit completions`.

use clap::CommandFactory;

use crate::cli::{CommandLine, arguments::GlobalArgs, exit::Exit, report::print_document};

/// Prints a completion script
#[derive(clap::Args)]
pub struct Args {
    /// For which shell
    shell: clap_complete::Shell,
}

/// Prints the script.
pub async fn run(_: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut CommandLine::command(),
        "admitkit",
        &mut script,
    );
    print_document(script)?;
    Ok(Exit::Passed)
}
