//! Shrinks a failing scenario, by running smaller ones.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    portable::is_public,
    probe::{self, Played, Probe},
    reproducer::Reproducer,
    steps::{as_dry_run, past_hooks},
    trouble::gist,
};
use crate::{
    environment::{Environment, Error},
    project::scenario::{Outcome, Scenario, Step},
    transcript::Record,
};

/// A hook that hangs costs its whole time-out for each try.
const SHRINK_TIME: Duration = Duration::from_secs(20);

/// How a reproducer's last step fails. A smaller one counts only if all of this stays the same.
#[derive(Debug, PartialEq)]
struct Symptom {
    outcome: Outcome,
    /// Each hook and policy that objects, with the gist of its objection.
    objections: Vec<(String, String)>,
    /// How the step ends past the hooks, and whether it is then as expected.
    unhooked: Option<(Outcome, bool)>,
}

/// The smallest scenario that fails as the reproducer does, or none if it does not fail.
pub(crate) async fn minimise(
    environment: &Arc<Environment>,
    reproducer: Reproducer,
) -> Result<Option<Scenario>, Error> {
    let Some(wanted) = symptom(environment, &reproducer).await? else {
        tracing::info!("a finding did not show again in a namespace of its own");
        return Ok(None);
    };
    let smallest = shrink(environment, reproducer, async |candidate| {
        Ok(symptom(environment, candidate).await?.as_ref() == Some(&wanted))
    });
    Ok(Some(smallest.await?.scenario()))
}

/// Leaves one thing after another out of `best`, wherever `still_fails` holds without it.
pub(crate) async fn shrink(
    environment: &Environment,
    mut best: Reproducer,
    mut still_fails: impl AsyncFnMut(&Reproducer) -> Result<bool, Error>,
) -> Result<Reproducer, Error> {
    let start = Instant::now();
    // A cut leaves those before it in the list as they were, so the search goes on from its place.
    let mut position = 0;
    while start.elapsed() < SHRINK_TIME {
        let cuts = best.cuts(&|text| is_public(environment, text));
        let Some(cut) = cuts.get(position) else {
            break;
        };
        match best.after(cut) {
            Some(candidate) if still_fails(&candidate).await? => best = candidate,
            _ => position += 1,
        }
    }
    Ok(best)
}

/// How the last step fails, provided that every step before it passes.
async fn symptom(
    environment: &Arc<Environment>,
    reproducer: &Reproducer,
) -> Result<Option<Symptom>, Error> {
    let Some((last, earlier)) = reproducer.steps.split_last() else {
        return Ok(None);
    };
    let mut lead_up = reproducer.setting.clone();
    lead_up.steps.extend_from_slice(earlier);
    probe::in_session(environment, &reproducer.scenario(), async |probe| {
        if probe.set_up(&lead_up).await?.is_some() {
            return Ok(None);
        }
        let unhooked = unhooked(probe, last).await?;
        for _ in 0..reproducer.repeats {
            if let Played::Unexpected { record, .. } = probe.play(last).await? {
                return Ok(Some(Symptom {
                    outcome: record.outcome,
                    objections: objections(probe, &record),
                    unhooked,
                }));
            }
        }
        Ok(None)
    })
    .await
}

/// A step that the API server itself refuses would not pass once the hook is fixed.
async fn unhooked(probe: &mut Probe<'_>, step: &Step) -> Result<Option<(Outcome, bool)>, Error> {
    let rehearsal = Step {
        name: None,
        action: as_dry_run(past_hooks(step.action.clone())),
        settle: false,
        ..step.clone()
    };
    Ok(match probe.play(&rehearsal).await? {
        Played::AsExpected(record) => Some((record.outcome, true)),
        Played::Unexpected { record, .. } => Some((record.outcome, false)),
        Played::Impossible(_) => None,
    })
}

fn objections(probe: &Probe, record: &Record) -> Vec<(String, String)> {
    let mut objections = Vec::new();
    for objector in record.objectors() {
        let objection = probe.redact(&objector.objection().unwrap_or_default());
        objections.push((objector.by().to_owned(), gist(&objection)));
    }
    objections
}
