//! The command-line front.

mod arguments;
mod exec;
mod hunt;
mod init;
mod reference;
pub(crate) mod report;
mod run;
mod test;
mod watch;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::arguments::{Arguments, Colour, Command, Schema};
use crate::{
    causes::causes,
    config::Config,
    environment::Error,
    input::{Problem, Problems},
    report::complain,
    runtime::RUNTIME,
    scenario::WrittenScenario,
};

/// How a command ended. Of two, the greater is the one to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Passed,
    Failed,
    BadInput,
    NoEnvironment,
    /// The status of `exec`'s command, or 128 and a signal's number.
    Status(u8),
}

impl From<Problems> for Exit {
    fn from(problems: Problems) -> Self {
        problems.0.iter().for_each(complain);
        Self::BadInput
    }
}

impl From<Problem> for Exit {
    fn from(problem: Problem) -> Self {
        Problems::from(problem).into()
    }
}

impl Exit {
    fn of(error: &Error) -> Self {
        if error.is_input() {
            Self::BadInput
        } else {
            Self::NoEnvironment
        }
    }

    fn reporting(error: &Error) -> Self {
        complain(causes(error));
        Self::of(error)
    }

    fn signal(number: i32) -> Self {
        Self::Status(u8::try_from(128 + number).unwrap_or(u8::MAX))
    }
}

/// The signals that ask the process to stop. Listening starts before anything that would need cleaning up.
struct Signals([(SignalKind, Signal); 3]);

impl Signals {
    fn listen() -> Self {
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ];
        Self(kinds.map(|kind| (kind, signal(kind).expect("these signals can be caught"))))
    }

    async fn next(&mut self) -> i32 {
        let waits = self.0.iter_mut().map(|(kind, signal)| {
            Box::pin(async { signal.recv().await.map(|()| kind.as_raw_value()) })
        });
        futures::future::select_all(waits)
            .await
            .0
            .unwrap_or_default()
    }

    /// Drops `work` at the first signal, which stops all that it started.
    async fn race<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Exit> {
        tokio::select! {
            result = work => Ok(result),
            number = self.next() => Err(Exit::signal(number)),
        }
    }
}

/// Runs the command line, and gives its exit code.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.color != Colour::Auto {
        console::set_colors_enabled(arguments.color == Colour::Always);
        console::set_colors_enabled_stderr(arguments.color == Colour::Always);
    }
    let (Ok(exit) | Err(exit)) = RUNTIME.block_on(dispatch(arguments));
    ExitCode::from(match exit {
        Exit::Passed => 0,
        Exit::Failed => 1,
        Exit::BadInput => 2,
        Exit::NoEnvironment => 3,
        Exit::Status(status) => status,
    })
}

async fn dispatch(
    Arguments {
        command, cluster, ..
    }: Arguments,
) -> Result<Exit, Exit> {
    let print = |text: &[u8]| {
        Ok(std::io::stdout()
            .write_all(text)
            .map_or(Exit::Failed, |()| Exit::Passed))
    };
    match command {
        Command::Test(test) if test.watch => {
            Signals::listen()
                .race(Box::pin(watch::watch(&cluster, &test)))
                .await?
        }
        Command::Test(test) => {
            Signals::listen()
                .race(Box::pin(test::test(&cluster, &test)))
                .await?
        }
        Command::Exec { command } => exec::exec(&cluster, &command, Signals::listen()).await,
        Command::Audit(options) => {
            Signals::listen()
                .race(hunt::audit(&cluster, &options))
                .await?
        }
        Command::Fuzz { hunt, seed, cases } => {
            Signals::listen()
                .race(hunt::fuzz(&cluster, &hunt, seed, cases.get()))
                .await?
        }
        Command::Init => init::init(&cluster),
        Command::Schema { of } => {
            let settings = schemars::generate::SchemaSettings::draft07().into_generator();
            let schema = match of {
                Schema::Config => settings.into_root_schema_for::<Config>(),
                Schema::Scenario => settings.into_root_schema_for::<WrittenScenario>(),
            };
            let mut schema = schema.to_value();
            schema.sort_all_objects();
            print(format!("{schema:#}\n").as_bytes())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "admitkit", &mut script);
            print(&script)
        }
        Command::Reference => print(reference::markdown(Arguments::command()).as_bytes()),
    }
}
