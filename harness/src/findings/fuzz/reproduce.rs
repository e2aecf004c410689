//! Turns a failed case into the smallest scenario that fails in the same way.

use serde_json::Value;

use super::{
    Projects,
    difference::Known,
    failure::{Failure, Symptom},
};
use crate::{
    environment::{Environment, Error},
    findings::{
        portable::is_public,
        probe,
        reproducer::{Reproducer, halved},
        shrink::shrink,
        steps::{allowed, as_dry_run, past_hooks},
    },
    k8s::object::{Position, rewrite_texts},
    project::scenario::{Action, Patch, Scenario},
};

/// A case that fails again in a namespace of its own, made as small as it can be.
pub(super) struct Reproduced {
    /// How the smallest case fails.
    pub failure: Failure,
    /// There is none if the failure's step passes when it is played as a user would play it.
    pub scenario: Option<Scenario>,
}

/// There is nothing to give if the case does not fail again.
pub(super) async fn reproduce(
    projects: Projects<'_>,
    symptom: &Symptom,
    setting: Scenario,
    action: Action,
) -> Result<Option<Reproduced>, Error> {
    let mut case = Reproducer::new(setting, vec![allowed(action)]);
    let Some(mut failure) = recurrence(projects, symptom, &case).await? else {
        return Ok(None);
    };
    let mut still_fails = async |candidate: &Reproducer| {
        let Some(again) = recurrence(projects, symptom, candidate).await? else {
            return Ok(false);
        };
        failure = again;
        Ok(true)
    };
    for index in (0..operations(&mut case).map_or(0, |all| all.len())).rev() {
        let mut candidate = case.clone();
        operations(&mut candidate).map(|all| all.remove(index));
        if still_fails(&candidate).await? {
            case = candidate;
        }
    }
    loop {
        let mut candidate = case.clone();
        if !halve_long_texts(projects.own, &mut candidate) || !still_fails(&candidate).await? {
            break;
        }
        case = candidate;
    }
    let smallest = shrink(projects.own, case, still_fails).await?;

    let mut scenario = smallest.setting;
    scenario.steps.push(failure.step.clone());
    let played = probe::in_session(projects.own, &scenario, async |probe| {
        probe.set_up(&scenario).await
    });
    let does_fail = played.await?.is_some();
    Ok(Some(Reproduced {
        failure,
        scenario: does_fail.then_some(scenario),
    }))
}

/// The operations of the case's JSON Patch, if it has one.
fn operations(case: &mut Reproducer) -> Option<&mut Vec<Value>> {
    match &mut case.steps.last_mut()?.action.patch {
        Some(Patch::Json(operations)) => operations.as_array_mut(),
        _ => None,
    }
}

/// Halves each long text that the case's JSON Patch sets, and says whether there was one.
fn halve_long_texts(environment: &Environment, case: &mut Reproducer) -> bool {
    let mut has_changed = false;
    for operation in operations(case).into_iter().flatten() {
        if let Some(value) = operation.get_mut("value") {
            let before = value.clone();
            rewrite_texts(value, &|text, position| match position {
                Position::Value => halved(text, &|text| is_public(environment, text)),
                Position::Key => None,
            });
            has_changed |= *value != before;
        }
    }
    has_changed
}

/// The case's failure with this symptom, when it is sent alone.
async fn recurrence(
    projects: Projects<'_>,
    symptom: &Symptom,
    case: &Reproducer,
) -> Result<Option<Failure>, Error> {
    let Some(step) = case.steps.last() else {
        return Ok(None);
    };
    let answer = projects
        .on_bench(&case.scenario(), async |bench| {
            if bench.set_up(&case.setting).await?.is_some() {
                return Ok(None);
            }
            bench
                .send(&as_dry_run(past_hooks(step.action.clone())))
                .await?;
            bench.ask(&step.action, &Known::of(symptom)).await
        })
        .await?;
    let mut failures = answer.into_iter().flat_map(|answer| answer.failures);
    Ok(failures.find(|failure| failure.symptom == *symptom))
}
