//! Why a scenario is played a second time, alone, and what is said of the two plays.

use super::instability::Instability;
use crate::{
    project::scenario::Scenario,
    runner::{
        event::{Case, Status},
        play::Run,
        snapshot::{order::is_same_but_for_error_order, unified_diff},
    },
};

/// What one play cannot tell.
pub enum Doubt {
    /// It failed while others ran. Is that its own fault?
    OwnFault,
    /// This transcript is to become its snapshot. Will the next run give the same?
    Reproducible(String),
}

/// A failure that went away when the scenario ran alone. It was seen, so it still stands.
pub fn passed_alone(mut case: Case) -> Case {
    if let Some(failure) = &mut case.failure {
        failure.help = Some(
            "it passed when it was played again alone, so another scenario gets in its way or the \
             webhook is flaky; if a hook looks beyond the namespace, say `serial: true`"
                .into(),
        );
    }
    case
}

/// Makes the first play's case `Updated` if the second came out equal, and else says why not.
pub fn confirm(scenario: &Scenario, first: Case, transcript: &str, second: Run) -> Case {
    if let Some(failure) = second.failure {
        let help = "it passed once, and then failed when it was played again alone, so no snapshot \
                    was written; if it needs another scenario's objects, put those in its `given`";
        return Case {
            failure: Some(failure.help(help)),
            diff: None,
            steps: second.records,
            ..first
        };
    }
    if is_same_but_for_error_order(transcript, &second.transcript) {
        return Case {
            status: Status::Updated,
            failure: None,
            diff: None,
            ..first
        };
    }
    let instability = Instability::between(&first.steps, &second.records);
    let problem = scenario.place.problem(format!(
        "no snapshot was written, since a second play came out differently in {}",
        instability.places()
    ));
    Case {
        failure: Some(problem.help(instability.remedy())),
        diff: Some(unified_diff(Some(transcript), &second.transcript)),
        ..first
    }
}
