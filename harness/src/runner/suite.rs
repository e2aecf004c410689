//! Runs one scenario and holds it against its snapshot. The CLI and the cargo test adapter both come through here.

use std::sync::Arc;

use crate::{
    environment::{Environment, Error},
    event::{Case, Status},
    runner::{self, Run, Session},
    scenario::Scenario,
    snapshot::{Comparison, Snapshots},
    transcript,
};

/// `then` gets the result while the scenario's objects are still there.
pub(crate) async fn check<T>(
    environment: &Arc<Environment>,
    snapshots: &Snapshots,
    scenario: &Scenario,
    then: impl AsyncFnOnce(Case, &str) -> T,
) -> Result<T, Error> {
    let case = Case {
        id: scenario.id.clone(),
        file: scenario.place.file().to_owned(),
        description: scenario.description.trim().to_owned(),
        ..Case::default()
    };
    if let Some(obstacle) = runner::obstacle(environment, scenario) {
        return Ok(then(
            Case {
                status: Status::Skipped,
                note: Some(obstacle.to_owned()),
                ..case
            },
            "",
        )
        .await);
    }
    let work = async |session: &mut Session| {
        let Run {
            records,
            failure,
            duration,
        } = runner::play(session, scenario).await?;
        let case = match failure.map_or_else(
            || snapshots.compare(scenario, &transcript::render(&records)),
            Err,
        ) {
            Ok(Comparison::Same) => case,
            Ok(Comparison::Updated) => Case {
                status: Status::Updated,
                ..case
            },
            Ok(Comparison::Different { problem, diff }) => Case {
                status: Status::Failed,
                failure: Some(problem),
                diff: Some(diff),
                ..case
            },
            Err(problem) => Case {
                status: Status::Failed,
                failure: Some(problem),
                ..case
            },
        };
        Ok(then(
            Case {
                steps: records,
                duration,
                ..case
            },
            &session.namespace,
        )
        .await)
    };
    runner::in_turn(environment, scenario, work).await
}
