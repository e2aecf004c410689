//! `admitkit audit`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        findings::{FindingArgs, pacer, prepare},
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error, StartOptions},
    findings::audit::{Audit, CHECKS, obstacle},
    project::{
        config::{Waiver, serde_name},
        scenario::Scenario,
    },
    runner::event::{Case, End, Event, Status},
};

/// Looks for the classic webhook bugs, by varying the scenarios' own requests
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    findings: FindingArgs,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(audit(global, &args.findings)).await
}

async fn audit(global: &GlobalArgs, options: &FindingArgs) -> Result<Exit, Exit> {
    let (project, scenarios, reporter, out) = prepare(global, options, true).await?;
    run::on_each_version(global, project, reporter, &Auditing { scenarios, out }).await
}

struct Auditing {
    scenarios: Vec<Scenario>,
    out: PathBuf,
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
