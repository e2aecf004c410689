//! `admitkit audit` and `admitkit fuzz`.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Exit,
    arguments::{Cluster, FindingArgs},
    run::{self, Events, Work},
};
use crate::{
    audit::{Audit, CHECKS, obstacle},
    config::{Waiver, serde_name},
    environment::{Environment, Error, StartOptions},
    event::{Case, End, Event, Status},
    fuzz::{Fuzzer, Tally, Target},
    input::Problems,
    project::Project,
    report::{Reporter, say},
    scenario::Scenario,
};

/// Between progress lines, which in a log cannot overwrite each other.
const PROGRESS_PERIOD: Duration = Duration::from_secs(2);

struct Auditing {
    scenarios: Vec<Scenario>,
    out: PathBuf,
}

struct Fuzzing {
    scenarios: Vec<Scenario>,
    out: PathBuf,
    seed: u64,
    cases: usize,
}

async fn prepare(
    cluster: &Cluster,
    options: &FindingArgs,
    needs_scenarios: bool,
) -> Result<(Project, Vec<Scenario>, Reporter, PathBuf), Exit> {
    let reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let (project, _) = run::read(cluster, false).await?;
    let mut problems = Problems::default();
    if project.config.is_deployed() {
        problems.add(
            project
                .config
                .place
                .at("webhooks")
                .problem("this needs the tap, which a `deployed` webhook is not behind"),
        );
    }
    let has_scenarios =
        needs_scenarios || project.config.root.join(&project.config.scenarios).exists();
    let mut scenarios = if has_scenarios {
        project.scenarios(&mut problems)
    } else {
        Vec::new()
    };
    scenarios = problems.or(scenarios)?;
    if needs_scenarios || !scenarios.is_empty() {
        scenarios = run::select(&project, &scenarios, &options.selection)?;
    }
    let out = options
        .out
        .clone()
        .unwrap_or_else(|| project.config.root.join("findings"));
    Ok((project, scenarios, reporter, out))
}

pub async fn audit(cluster: &Cluster, options: &FindingArgs) -> Result<Exit, Exit> {
    let (project, scenarios, reporter, out) = prepare(cluster, options, true).await?;
    run::on_each_version(cluster, project, reporter, &Auditing { scenarios, out }).await
}

pub async fn fuzz(
    cluster: &Cluster,
    options: &FindingArgs,
    seed: Option<u64>,
    cases: usize,
) -> Result<Exit, Exit> {
    let (project, scenarios, reporter, out) = prepare(cluster, options, false).await?;
    let seed = seed.unwrap_or_else(|| fastrand::u32(..).into());
    say(
        "Fuzzing",
        format_args!("{cases} cases; --seed {seed} repeats them"),
    );
    run::on_each_version(
        cluster,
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

/// Sends a line of progress now and then.
fn pacer(events: &Events) -> impl FnMut(&dyn Fn() -> String) {
    let mut last = Instant::now();
    move |line| {
        if last.elapsed() > PROGRESS_PERIOD || console::user_attended_stderr() {
            last = Instant::now();
            let _ = events.send(Event::Progress(line()));
        }
    }
}

impl Work for Auditing {
    fn cases(&self) -> (&'static str, usize) {
        ("check", CHECKS.len())
    }

    fn options(&self) -> StartOptions {
        StartOptions {
            observe_writes: true,
            ..StartOptions::default()
        }
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let (project, mut pace) = (&environment.project, pacer(events));
        let progress =
            |done| pace(&|| format!("{done} of {} scenarios varied", self.scenarios.len()));
        let Audit {
            tried,
            mut findings,
            incomplete,
            ..
        } = Audit::run(environment, &self.scenarios, progress).await?;
        let mut waivers: Vec<_> = project
            .config
            .audit
            .waive
            .iter()
            .map(|waiver| (waiver, false))
            .collect();
        for check in CHECKS {
            let mut cases = Vec::new();
            for (_, mut finding) in findings.extract_if(.., |(of, _), _| *of == check) {
                let covers = |Waiver {
                                  check: waived,
                                  hook,
                                  ..
                              }: &Waiver| {
                    *waived == check && hook.as_ref().is_none_or(|h| *h == finding.culprit)
                };
                let waiver = waivers.iter_mut().find(|(waiver, _)| covers(waiver));
                let reason = waiver.map(|(waiver, is_used)| {
                    (*is_used, finding.reproducer) = (true, None);
                    waiver.reason.clone()
                });
                let case = finding.into_case(project, &self.out);
                cases.push(if reason.is_some() {
                    Case {
                        status: Status::Waived,
                        note: reason,
                        ..case
                    }
                } else {
                    case
                });
            }
            if cases.is_empty() {
                let (status, note) = match tried.get(&check) {
                    Some(count) => (Status::Passed, format!("{count} tried")),
                    None => (Status::Skipped, obstacle(check).to_owned()),
                };
                cases.push(Case {
                    id: serde_name(check),
                    file: project.config.place.file().to_owned(),
                    status,
                    note: Some(note),
                    ..Case::default()
                });
            }
            for case in cases {
                let _ = events.send(Event::Finished(case));
            }
        }
        let unused = waivers
            .iter()
            .filter(|(_, is_used)| !is_used)
            .map(|(waiver, _)| {
                format!("the waiver of {} covers nothing", serde_name(waiver.check))
            });
        let incomplete = incomplete.iter().map(|id| {
            format!("{id} does not meet its own `expect`, so its later steps were not varied")
        });
        Ok(End {
            warnings: incomplete.chain(unused).collect(),
            ..End::default()
        })
    }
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
                .map(|(_, finding)| finding.into_case(project, &self.out))
                .chain(clean);
            cases.for_each(|case| _ = events.send(Event::Finished(case)));
        }
        Ok(End::default())
    }
}
