//! The commands.
//!
//! A command is a module with a struct `Args`, whose doc comments are its help, and a function
//! `run`. That gives `Ok` with its verdict, or `Err` once it has said why it could not go on.

#![expect(clippy::unused_async, reason = "every `run` has the same signature")]

mod audit;
mod completions;
mod down;
mod exec;
mod fuzz;
mod init;
mod reference;
mod replay;
mod schema;
mod test;
mod up;

use super::{arguments::GlobalArgs, exit::Exit};

/// Declares clap's enum of the commands, and the call of each one's `run`.
macro_rules! commands {
    ($($name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name($module::Args),)*
        }

        impl Command {
            /// Runs the command that the user chose.
            pub async fn run(&self, global: &GlobalArgs) -> Result<Exit, Exit> {
                match self {
                    $(Self::$name(args) => Box::pin($module::run(global, args)).await,)*
                }
            }
        }
    };
}

// The help lists them in this order.
commands! {
    Init => init,
    Test => test,
    Audit => audit,
    Fuzz => fuzz,
    Replay => replay,
    Exec => exec,
    Up => up,
    Down => down,
    Schema => schema,
    Completions => completions,
    Reference => reference,
}
