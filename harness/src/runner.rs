//! Runs scenarios against an environment.

pub(crate) mod coverage;
pub(crate) mod event;
mod locate;
mod request;
mod session;
pub(crate) mod snapshot;
pub(crate) mod suite;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use self::{locate::Located, session::Session};
use crate::{
    config::serde_name,
    environment::{Environment, Error},
    input::{Place, Problem},
    install,
    runtime::{Poll, lock},
    scenario::{Action, Scenario, Step, Verb},
    transcript::Record,
};

/// How long `settle` waits for a webhook's cache.
const SETTLE_TIME: Duration = Duration::from_secs(10);

/// Why a step has no record.
#[derive(Debug)]
pub(crate) enum StepError {
    /// The step asks for something that cannot be done.
    Mistake(String),
    Environment(Error),
}

impl<E: Into<Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        match error.into() {
            Error::Install(install::Error::Manifest(problem)) => Self::Mistake(problem.message),
            error => Self::Environment(error),
        }
    }
}

impl StepError {
    pub fn at(self, place: &Place) -> Error {
        match self {
            Self::Mistake(message) => Error::Input(place.problem(message).into()),
            Self::Environment(error) => error,
        }
    }
}

/// A scenario's steps, redacted, up to the first that was not as expected.
#[derive(Debug, Default)]
pub(crate) struct Run {
    pub records: Vec<Record>,
    pub failure: Option<Problem>,
    pub duration: Duration,
}

/// A scenario's permission to run: beside others, or alone on a cluster without their objects.
pub(crate) enum Turn<'a> {
    Shared(#[expect(dead_code, reason = "held for its drop")] tokio::sync::RwLockReadGuard<'a, ()>),
    Alone(#[expect(dead_code, reason = "held for its drop")] tokio::sync::RwLockWriteGuard<'a, ()>),
}

/// Whether it says so, or writes outside its namespace.
pub(crate) fn runs_alone(environment: &Environment, scenario: &Scenario) -> bool {
    let discovery = environment.installer.discovery();
    scenario.serial || locate::writes_outside(&discovery, scenario)
}

/// Why it cannot run here, if it cannot.
pub(crate) fn obstacle(environment: &Environment, scenario: &Scenario) -> Option<&'static str> {
    let needs_tap = scenario
        .all_steps()
        .any(|step| step.action.bypass || step.action.fault.is_some());
    (needs_tap && environment.project.config.is_deployed())
        .then_some("`bypass` and `fault` need the tap, and this webhook is deployed")
}

/// Gives `work` a fresh namespace when it is the scenario's turn, and takes back what others could notice.
pub(crate) async fn in_turn<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let installer = &environment.installer;
    let turn = if runs_alone(environment, scenario) {
        let turn = Turn::Alone(environment.gate.write().await);
        let leftovers = std::mem::take(&mut *lock(&environment.leftovers));
        install::undo(installer, leftovers).await?;
        if let Some(tenancy) = &installer.tenancy {
            tenancy.take_turn().await?;
        }
        turn
    } else {
        Turn::Shared(environment.gate.read().await)
    };
    let is_alone = matches!(turn, Turn::Alone(_));
    let result = async {
        let mut session = Session::open(environment.clone(), &scenario.namespace)
            .await
            .map_err(|e| e.at(&scenario.place))?;
        let result = work(&mut session).await;
        if is_alone || installer.tenancy.is_some() {
            session.undo().await?;
        }
        result
    };
    let result = result.await;
    if let Some(tenancy) = installer.tenancy.as_ref().filter(|_| is_alone) {
        tenancy.end_turn().await?;
    }
    result
}

/// Plays a scenario in a session, and stops at the first step that is not as expected.
pub(crate) async fn play(session: &mut Session, scenario: &Scenario) -> Result<Run, Error> {
    let start = Instant::now();
    let mut run = Run::default();
    let labelled = |noun, steps: &'_ [Step]| (1..=steps.len()).map(move |number| (noun, number));
    let labels = labelled("given", &scenario.given).chain(labelled("step", &scenario.steps));
    for ((noun, number), step) in labels.zip(scenario.all_steps()) {
        let is_given = noun == "given";
        let outcome = if is_given {
            session.give(step).await
        } else {
            play_step(session, step).await
        };
        let (title, unmet) = match outcome {
            Ok((record, unmet)) => {
                let title = record.title();
                if !is_given || unmet.is_some() {
                    run.records.push(record);
                }
                (title, unmet)
            }
            Err(StepError::Mistake(mistake)) => (serde_name(step.action.verb), Some(mistake)),
            Err(StepError::Environment(error)) => return Err(error),
        };
        if let Some(unmet) = unmet {
            let diagnosis = run
                .records
                .last()
                .map(|record| session.diagnosis(record))
                .unwrap_or_default();
            let message = std::iter::once(format!("{noun} {number} ({title}): {unmet}"))
                .chain(diagnosis)
                .collect::<Vec<_>>();
            run.failure = Some(
                step.place
                    .problem(session.redactor.text(&message.join("\n"))),
            );
            break;
        }
    }
    run.records
        .iter_mut()
        .for_each(|record| session.redactor.record(record));
    run.duration = start.elapsed();
    Ok(run)
}

/// The step's record, and how it is not as expected.
pub(crate) async fn play_step(
    session: &mut Session,
    step: &Step,
) -> Result<(Record, Option<String>), StepError> {
    let expect = session.fill_expectation(&step.expect);
    if step.settle {
        let rehearsal = Action {
            dry_run: step.action.verb != Verb::Get,
            ..step.action.clone()
        };
        let poll = Poll::within(SETTLE_TIME);
        while session
            .perform(&rehearsal, None)
            .await?
            .unmet(&expect, &session.redactor)
            .is_some()
            && poll.again().await
        {}
    }
    let record = session.perform(&step.action, step.name.as_deref()).await?;
    let unmet = record.unmet(&expect, &session.redactor);
    Ok((record, unmet))
}
