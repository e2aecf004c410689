//! Shrinks a failing scenario, by running smaller ones.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{edited, nodes, set_up, skip_if_invalid};
use crate::{
    environment::{Environment, Error},
    runner::{self, Session},
    scenario::{Action, Outcome, Scenario, Step, Subject},
    transcript::Verdict,
};

/// A hook that hangs costs its whole time-out for each try.
const SHRINK_TIME: Duration = Duration::from_secs(20);
const NEVER_DROPPED: [&str; 3] = ["/apiVersion", "/kind", "/metadata"];

/// How the scenario's last step, and only that, fails through the fault of a hook or policy.
async fn symptom(
    environment: &Arc<Environment>,
    scenario: &Scenario,
) -> Result<Option<String>, Error> {
    environment.revive().await?;
    let Some((last, earlier)) = scenario.steps.split_last() else {
        return Ok(None);
    };
    let work = async |session: &mut Session| {
        if !set_up(session, scenario, earlier.len()).await? {
            return Ok(None);
        }
        if last.expect.outcome == Outcome::Allowed {
            let unhooked = Step {
                action: Action {
                    bypass: true,
                    dry_run: true,
                    ..last.action.clone()
                },
                ..last.clone()
            };
            if !matches!(
                skip_if_invalid(runner::play_step(session, &unhooked).await)?,
                Some((_, None))
            ) {
                return Ok(None);
            }
        }
        let Some((record, Some(unmet))) = skip_if_invalid(runner::play_step(session, last).await)?
        else {
            return Ok(None);
        };
        let broken = record.calls().filter_map(|call| match &call.verdict {
            Verdict::Broke { cause, .. } => Some(format!("{} {cause}", call.hook)),
            _ => None,
        });
        let headline = unmet.split([',', '\n']).next().unwrap_or_default();
        Ok(Some(session.redactor.text(&format!(
            "{headline} {} {:?} {:?}",
            record.outcome,
            record.refused_fields(),
            broken.collect::<Vec<_>>()
        ))))
    };
    runner::in_turn(
        environment,
        &Scenario {
            serial: true,
            ..scenario.clone()
        },
        work,
    )
    .await
}

/// The smallest scenario that fails as this one does, or none if it does not fail. Its last `essential` steps stay.
pub async fn minimise(
    environment: &Arc<Environment>,
    mut best: Scenario,
    essential: usize,
) -> Result<Option<Scenario>, Error> {
    let start = Instant::now();
    let Some(wanted) = symptom(environment, &best).await? else {
        return Ok(None);
    };
    let mut tried = 0;
    // A success leaves the earlier candidates as they were, so the search goes on from the same place.
    while start.elapsed() < SHRINK_TIME {
        let Some(candidate) = smaller(&best, essential).nth(tried).map(|build| build()) else {
            break;
        };
        if symptom(environment, &candidate).await?.as_ref() == Some(&wanted) {
            best = candidate;
        } else {
            tried += 1;
        }
    }
    environment.revive().await?;
    Ok(Some(best))
}

type Candidate<'a> = Box<dyn FnOnce() -> Scenario + 'a>;

/// The scenario with one thing less, the largest things first.
fn smaller(scenario: &Scenario, essential: usize) -> impl Iterator<Item = Candidate<'_>> {
    let change = move |edit: Box<dyn FnOnce(&mut Scenario)>| -> Candidate<'_> {
        Box::new(move || {
            let mut copy = scenario.clone();
            edit(&mut copy);
            copy
        })
    };
    let steps = (0..scenario.steps.len() - essential)
        .map(move |index| change(Box::new(move |s| _ = s.steps.remove(index))));
    let given = (0..scenario.given.len())
        .map(move |index| change(Box::new(move |s| _ = s.given.remove(index))));
    let objects = scenario
        .all_steps()
        .enumerate()
        .filter_map(|(index, step)| Some((index, step.action.object()?)));
    let fields = objects.flat_map(move |(index, object)| {
        let nodes = nodes(object)
            .into_iter()
            .skip(1)
            .filter(|(pointer, _)| !NEVER_DROPPED.contains(&pointer.as_str()));
        let edits = nodes.flat_map(|(pointer, node)| {
            let shorter = node
                .as_str()
                .filter(|text| text.len() > 24)
                .map(|text| Some(text[..text.floor_char_boundary(text.len() / 2)].into()));
            [Some(None), shorter]
                .into_iter()
                .flatten()
                .map(move |new| (pointer.clone(), new))
        });
        edits.map(move |(pointer, new)| {
            change(Box::new(move |s| {
                let step = s
                    .all_steps_mut()
                    .nth(index)
                    .map(|step| &mut step.action.subject);
                if let Some(Subject::Object(object)) = step {
                    *object = edited(object, &pointer, new).unwrap_or_default();
                }
            }))
        })
    });
    steps.chain(given).chain(fields)
}
