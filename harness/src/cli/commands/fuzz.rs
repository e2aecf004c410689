//! `admitkit fuzz`.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc, time::Instant};

use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        findings::{FindingArgs, pacer, prepare},
        report::say,
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error},
    findings::fuzz::{Fuzzer, Tally, Target},
    project::scenario::Scenario,
    runner::event::{Case, End, Event, Status},
};

/// Sends objects generated from the schemas, and shrinks each failure to a scenario
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    findings: FindingArgs,
    /// Repeats an earlier run
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many requests to send
    #[arg(long, value_name = "N", default_value = "10000")]
    cases: NonZeroUsize,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(fuzz(global, &args.findings, args.seed, args.cases.get())).await
}

async fn fuzz(
    global: &GlobalArgs,
    options: &FindingArgs,
    seed: Option<u64>,
    cases: usize,
) -> Result<Exit, Exit> {
    let (project, scenarios, reporter, out) = prepare(global, options, false).await?;
    let seed = seed.unwrap_or_else(|| fastrand::u32(..).into());
    say(
        "Fuzzing",
        format_args!("{cases} cases; --seed {seed} repeats them"),
    );
    run::on_each_version(
        global,
        project,
        reporter,
        &Fuzzing {
            scenarios,
            out,
            seed,
            cases,
        },
    )
    .await
}

struct Fuzzing {
    scenarios: Vec<Scenario>,
    out: PathBuf,
    seed: u64,
    cases: usize,
}

fn verdicts(
    Tally {
        cases,
        allowed,
        changed,
        denied,
        invalid,
        failed,
    }: Tally,
) -> String {
    format!(
        "{cases} cases: {allowed} allowed, {changed} changed, {denied} denied, {invalid} invalid, {failed} failed"
    )
}

impl Work for Fuzzing {
    fn cases(&self) -> (&'static str, usize) {
        ("result", 0)
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let project = &environment.project;
        let mut fuzzer = Fuzzer::new(Target::all(environment, &self.scenarios).await?, self.seed);
        if fuzzer.targets.is_empty() {
            return Err(Error::Input(
                project
                    .config
                    .place
                    .at("manifests")
                    .problem("no hook or policy matches a kind that can be created")
                    .into(),
            ));
        }
        let (start, mut pace) = (Instant::now(), pacer(events));
        #[expect(clippy::cast_precision_loss, reason = "a rate for the eye")]
        let progress = |fuzzer: &Fuzzer| {
            format!(
                "{:.0}/s, {}",
                fuzzer.total().cases as f64 / start.elapsed().as_secs_f64(),
                verdicts(fuzzer.total())
            )
        };
        fuzzer
            .run(environment, self.cases, |fuzzer| pace(&|| progress(fuzzer)))
            .await?;
        let _ = events.send(Event::Progress(progress(&fuzzer)));

        for (index, (target, tally)) in fuzzer.targets.iter().zip(&fuzzer.tallies).enumerate() {
            let found: Vec<_> = fuzzer
                .findings
                .extract_if(.., |(of, _)| *of == index)
                .collect();
            let was_reached = tally.cases > tally.invalid;
            let summary = Case {
                id: target.resource.kind.clone(),
                file: project.config.place.file().to_owned(),
                status: if was_reached {
                    Status::Passed
                } else {
                    Status::Skipped
                },
                note: Some(
                    verdicts(*tally)
                        + if was_reached {
                            ""
                        } else {
                            "; give it a scenario to start from"
                        },
                ),
                ..Case::default()
            };
            let clean = found.is_empty().then_some(summary);
            let cases = found
                .into_iter()
                .map(|(_, finding)| finding.into_case(environment, &self.out))
                .chain(clean);
            cases.for_each(|case| _ = events.send(Event::Finished(case)));
        }
        Ok(End::default())
    }
}
