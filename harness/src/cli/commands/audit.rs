//! `admitkit audit`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        findings::{FindingArgs, Input, prepare},
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error, StartOptions},
    findings::audit::{self, Report},
    project::{Reading, scenario::Scenario},
    runner::event::{End, Event},
};

/// Looks for the classic webhook bugs, by varying the scenarios' own requests
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    findings: FindingArgs,
}

/// Runs the audit.
pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(audit(global, &args.findings)).await
}

async fn audit(global: &GlobalArgs, options: &FindingArgs) -> Result<Exit, Exit> {
    let Input {
        project,
        scenarios,
        reporter,
        out,
    } = prepare(global, options, Reading::WithScenarios).await?;

    run::on_each_version(global, project, reporter, &Auditing { scenarios, out }).await
}

/// The audit of these scenarios, on each version in turn.
struct Auditing {
    scenarios: Vec<Scenario>,
    /// The folder for reproducers.
    out: PathBuf,
}

impl Work for Auditing {
    fn cases(&self) -> (&'static str, usize) {
        ("check", audit::names().len())
    }

    fn options(&self) -> StartOptions {
        StartOptions {
            observe_writes: true,
            ..StartOptions::default()
        }
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        // The reporter listens for as long as the work runs, so sending cannot fail.
        let report = audit::run(environment, &self.scenarios, &self.out, |progress| {
            let _ = events.send(Event::Advanced {
                done: progress.done as u64,
                total: progress.total as u64,
                detail: progress.detail,
            });
        });
        let Report {
            cases,
            warnings,
            error,
        } = report.await?;
        for case in cases {
            let _ = events.send(Event::Finished(case));
        }
        let end = End {
            warnings,
            ..End::default()
        };
        error.map_or(Ok(end), Err)
    }
}
