//! Looks for the classic webhook bugs, by varying the scenarios' own requests.
//!
//! Each scenario is played once. Around each step, the checks send variations as dry runs, which
//! meet the state that the step was written for. Checks that have to store something do so
//! afterwards, each time in a namespace of their own, so that they cannot disturb a scenario.

mod check;
mod checks;
mod lab;
mod ledger;
mod outage;
mod reference;
mod sample;
mod sighting;
mod trial;
mod verdicts;

use std::{path::Path, sync::Arc};

use tracing::{Instrument, Span};

pub(crate) use self::reference::{manual, names};
use self::{
    check::{Check, Description},
    lab::Lab,
    ledger::Ledger,
    sample::{Origin, Sample},
    trial::Trial,
};
use super::{
    probe::{self, Played, Probe},
    trouble::Trouble,
};
use crate::{
    environment::{Environment, Error, upkeep},
    k8s::object::Fields,
    project::{
        scenario::{Scenario, Step},
        source::Problem,
    },
    runner::event::{Case, Status},
};

/// What an audit has to say.
pub(crate) struct Report {
    /// Each finding, each check without one, and each scenario that could not be played.
    pub cases: Vec<Case>,
    pub warnings: Vec<String>,
    /// What cut it short. The cases then hold what had been found.
    pub error: Option<Error>,
}

/// How far an audit has got, counted in scenarios and then in checks.
pub(crate) struct Progress {
    pub done: usize,
    pub total: usize,
    pub detail: String,
}

/// An audit under way.
struct Audit {
    checks: Vec<Box<dyn Check>>,
    ledger: Ledger,
    samples: Vec<Sample>,
    /// The scenarios that were not played to their end.
    unplayed: Vec<Case>,
}

/// Why a scenario was not played to its end.
enum Halt {
    /// It is marked to be skipped, or ends at a finding.
    Skipped(String),
    Failed(Problem),
}

/// Runs every check, and writes the reproducers into `folder`.
pub(crate) async fn run(
    environment: &Arc<Environment>,
    scenarios: &[Scenario],
    folder: &Path,
    progress: impl FnMut(Progress),
) -> Result<Report, Error> {
    let mut audit = Audit {
        checks: checks::all(),
        ledger: Ledger::default(),
        samples: Vec::new(),
        unplayed: Vec::new(),
    };
    if let Err(error) = audit.search(environment, scenarios, progress).await {
        let mut cases = verdicts::salvage(environment, audit.ledger, folder);
        cases.extend(audit.unplayed);
        return Ok(Report {
            cases,
            warnings: Vec::new(),
            error: Some(error),
        });
    }
    let mut report = verdicts::conclude(environment, audit.ledger, folder).await?;
    report.cases.extend(audit.unplayed);
    Ok(report)
}

impl Audit {
    /// Varies each scenario, and then lets each check make its experiments.
    async fn search(
        &mut self,
        environment: &Arc<Environment>,
        scenarios: &[Scenario],
        mut progress: impl FnMut(Progress),
    ) -> Result<(), Error> {
        let total = scenarios.len() + self.checks.len();
        let mut report = |done, detail| {
            progress(Progress {
                done,
                total,
                detail,
            });
        };
        // Each change of profile restarts the servers, so each profile's scenarios go together.
        let mut ordered: Vec<_> = scenarios.iter().collect();
        ordered.sort_by_key(|scenario| &scenario.profile);
        for (done, scenario) in ordered.into_iter().enumerate() {
            report(
                done,
                format!("{done} of {} scenarios varied", scenarios.len()),
            );
            if let Some(halt) = self.survey(environment, scenario).await? {
                self.unplayed.push(halt.into_case(scenario));
            }
        }
        for (check, done) in self.checks.iter_mut().zip(scenarios.len()..) {
            let description = check.description();
            report(done, format!("trying {}", description.name));
            let mut lab = Lab::new(environment, &mut self.ledger, description);
            let experiments = check.after_scenarios(&mut lab, &self.samples);
            experiments.instrument(span_of(description)).await?;
        }
        report(total, "shrinking what was found".to_owned());
        upkeep::verify_hooks(environment).await
    }

    /// Plays one scenario, with the checks around each step.
    async fn survey(
        &mut self,
        environment: &Arc<Environment>,
        scenario: &Scenario,
    ) -> Result<Option<Halt>, Error> {
        if let Some(reason) = &scenario.skip {
            return Ok(Some(Halt::Skipped(reason.clone())));
        }
        let scenario = Arc::new(with_givens_as_steps(scenario));
        probe::in_session(environment, &scenario, async |probe| {
            let givens = Origin::before(&scenario, 0).setting();
            if let Some(problem) = probe.set_up(&givens).await? {
                return Ok(Some(Halt::Failed(problem)));
            }
            for index in 0..scenario.steps.len() {
                if let Some(halt) = self.step(probe, &scenario, index).await? {
                    return Ok(Some(halt));
                }
            }
            Ok(None)
        })
        .await
    }

    async fn step(
        &mut self,
        probe: &mut Probe<'_>,
        scenario: &Arc<Scenario>,
        index: usize,
    ) -> Result<Option<Halt>, Error> {
        let step = &scenario.steps[index];
        let sample = self
            .vary(probe, Origin::before(scenario, index), step)
            .await?;
        let record = match probe.play(step).await? {
            Played::AsExpected(record) => record,
            Played::Unexpected { record, unmet } => {
                let is_reported = Trouble::malfunction(&record)
                    .is_some_and(|trouble| !self.ledger.accusers(&trouble.culprit).is_empty());
                return Ok(Some(if is_reported {
                    Halt::Skipped("a finding stops it before its end".into())
                } else {
                    Halt::Failed(step.place.problem(unmet))
                }));
            }
            Played::Impossible(mistake) => {
                return Ok(Some(Halt::Failed(step.place.problem(mistake))));
            }
        };
        let Some(sample) = sample else {
            return Ok(None);
        };
        if let Some(stored) = &record.object
            && sample.is_create
            && !step.action.dry_run
        {
            let origin = sample.origin.after();
            for check in &mut self.checks {
                let description = check.description();
                let mut trial = Trial::new(probe, &mut self.ledger, description, &origin);
                let variations = check.after_create(&mut trial, &sample, stored);
                variations.instrument(span_of(description)).await?;
            }
        }
        self.samples.push(sample);
        Ok(None)
    }

    /// Sends a step as a dry run, and lets each check vary it. None for a step that is not varied.
    async fn vary(
        &mut self,
        probe: &mut Probe<'_>,
        origin: Origin,
        step: &Step,
    ) -> Result<Option<Sample>, Error> {
        let action = &step.action;
        if !action.verb.is_write() || action.fault.is_some() || action.bypass {
            return Ok(None);
        }
        let Some(record) = probe.dry_run(action).await? else {
            return Ok(None);
        };
        let Some(sample) = Sample::new(probe, origin, action, &record) else {
            return Ok(None);
        };
        for check in &mut self.checks {
            let description = check.description();
            let mut trial = Trial::new(probe, &mut self.ledger, description, &sample.origin);
            let variations = check.before_step(&mut trial, &sample, &record);
            variations.instrument(span_of(description)).await?;
        }
        Ok(Some(sample))
    }
}

/// Makes the log say which check has sent a request.
fn span_of(check: &Description) -> Span {
    tracing::debug_span!("check", name = check.name)
}

impl Halt {
    fn into_case(self, scenario: &Scenario) -> Case {
        let case = Case {
            id: format!("scenario: {}", scenario.id),
            file: scenario.place.file().to_owned(),
            ..Case::default()
        };
        match self {
            Self::Skipped(reason) => Case {
                status: Status::Skipped,
                note: Some(reason),
                ..case
            },
            Self::Failed(problem) => Case {
                status: Status::Failed,
                failure: Some(problem.help(
                    "the audit varies a scenario only as far as it passes; mend or `skip` it",
                )),
                ..case
            },
        }
    }
}

/// Givens are requests too. The last ones, back to one that only `given` can express, become steps.
fn with_givens_as_steps(scenario: &Scenario) -> Scenario {
    let last_special = scenario.given.iter().rposition(|given| {
        let object = given.action.object();
        object.is_some_and(|object| object.get("status").is_some() || object.is_namespace())
    });
    let (given, plain) = scenario
        .given
        .split_at(last_special.map_or(0, |last| last + 1));
    Scenario {
        given: given.to_vec(),
        steps: [plain, &scenario.steps].concat(),
        ..scenario.clone()
    }
}
