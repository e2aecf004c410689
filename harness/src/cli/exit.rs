//! How a command ends.

use std::process::ExitCode;

use super::report::complain;
use crate::{
    environment::Error,
    host::causes::causes,
    project::source::{Problem, Problems},
};

/// The exit codes, as `--help` lists them.
pub const HELP: &str = "Exit codes: 0 passed; 1 a scenario or check failed; \
                        2 bad usage or input; 3 the environment failed.";

/// Shells report the end by a signal as this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

/// The end of a command. When runs on several versions end differently, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Passed,
    /// A scenario or a check failed.
    Failed,
    /// The arguments, the config, a manifest or a scenario has a mistake.
    BadInput,
    /// The cluster or a webhook did not start, or went down.
    NoEnvironment,
    /// The status of `exec`'s program, or the one that stands for a signal.
    Status(u8),
}

impl Exit {
    /// Tells whose fault an error is: the user's files', or the environment's.
    pub fn of(error: &Error) -> Self {
        if error.is_input() {
            Self::BadInput
        } else {
            Self::NoEnvironment
        }
    }

    /// Prints an error, and gives the end that it leads to.
    pub fn reporting(error: &Error) -> Self {
        complain(causes(error));
        Self::of(error)
    }

    /// Gives the status of a process that the signal with this number has stopped.
    pub fn signal(number: i32) -> Self {
        Self::Status(u8::try_from(SIGNAL_BASE + number).unwrap_or(u8::MAX))
    }
}

/// Prints the mistakes, so that `?` ends a command with its reasons.
impl From<Problems> for Exit {
    fn from(problems: Problems) -> Self {
        problems.paragraphs().iter().for_each(complain);
        Self::BadInput
    }
}

impl From<Problem> for Exit {
    fn from(problem: Problem) -> Self {
        Problems::from(problem).into()
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Passed => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::NoEnvironment => 3,
            Exit::Status(status) => status,
        })
    }
}
