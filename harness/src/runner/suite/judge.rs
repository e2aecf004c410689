//! Decides from one or two plays of a scenario whether it has passed.

use std::{sync::Mutex, time::Duration};

use super::doubt::{self, Doubt};
use crate::{
    host::runtime::lock,
    project::{scenario::Scenario, source::Problem},
    runner::{
        event::{Case, Status},
        play::Run,
        schedule::Company,
        snapshot::{Comparison, Snapshots},
    },
};

/// Once failures have taken this long to fail again alone, the rest are not played twice. When a
/// webhook hangs, every scenario fails slowly, and doing them all in turn would explain nothing.
const RECHECK_BUDGET: Duration = Duration::from_secs(5);

/// Holds plays against their snapshots, and against each other.
pub struct Judge {
    pub(super) snapshots: Snapshots,
    /// The part of [`RECHECK_BUDGET`] that is spent.
    rechecking: Mutex<Duration>,
}

/// What one play shows.
pub enum Judgement {
    Final(Case),
    /// The case stands unless a second play says otherwise.
    Doubtful(Case, Doubt),
}

impl Judge {
    pub(super) fn new(snapshots: Snapshots) -> Self {
        Self {
            snapshots,
            rechecking: Mutex::default(),
        }
    }

    /// Judges a scenario's first play. `company` is the one that it really had.
    pub fn first_play(&self, scenario: &Scenario, company: Company, mut run: Run) -> Judgement {
        let mut case = Case {
            steps: run.records,
            reason: run.reason,
            duration: run.duration,
            ..blank_case(scenario)
        };
        if let Some(failure) = run.failure {
            return self.judge_failure(failed(case, failure), company);
        }
        if !scenario.has_snapshot() {
            return Judgement::Final(case);
        }
        run.transcript = self.snapshots.as_stored(scenario, run.transcript);
        let difference = match self.snapshots.compare(scenario, &run.transcript) {
            Ok(Comparison::Same) => {
                return Judgement::Final(self.record(scenario, case, &run.transcript));
            }
            Ok(Comparison::Different(difference)) => difference,
            Err(problem) => return Judgement::Final(failed(case, problem)),
        };
        case.diff = Some(difference.diff);
        let case = failed(case, difference.problem);
        if self.snapshots.accepts_changes() {
            return Judgement::Doubtful(case, Doubt::Reproducible(run.transcript));
        }
        let case = self.record(scenario, case, &run.transcript);
        if difference.is_new {
            Judgement::Final(case)
        } else {
            self.judge_failure(case, company)
        }
    }

    /// A failure is in doubt if another scenario may have caused it.
    fn judge_failure(&self, case: Case, company: Company) -> Judgement {
        if company == Company::Others && self.is_worth_a_play(&Doubt::OwnFault) {
            Judgement::Doubtful(case, Doubt::OwnFault)
        } else {
            Judgement::Final(case)
        }
    }

    /// Whether there is still time to resolve a doubt.
    pub fn is_worth_a_play(&self, doubt: &Doubt) -> bool {
        match doubt {
            Doubt::OwnFault => *lock(&self.rechecking) < RECHECK_BUDGET,
            Doubt::Reproducible(_) => true,
        }
    }

    /// Gives the result of a scenario that has been played twice.
    pub fn second_play(
        &self,
        scenario: &Scenario,
        first: Case,
        doubt: &Doubt,
        second: Run,
    ) -> Case {
        match doubt {
            Doubt::OwnFault if self.passes(scenario, &second) => doubt::passed_alone(first),
            Doubt::OwnFault => {
                *lock(&self.rechecking) += second.duration;
                first
            }
            Doubt::Reproducible(transcript) => {
                match doubt::confirm(scenario, first, transcript, second) {
                    case if case.status == Status::Updated => {
                        self.record(scenario, case, transcript)
                    }
                    case => case,
                }
            }
        }
    }

    /// Whether a play would pass, or would lack only a snapshot that is yet to be accepted.
    fn passes(&self, scenario: &Scenario, run: &Run) -> bool {
        if run.failure.is_some() {
            return false;
        }
        if !scenario.has_snapshot() {
            return true;
        }
        let transcript = self.snapshots.as_stored(scenario, run.transcript.clone());
        match self.snapshots.compare(scenario, &transcript) {
            Ok(Comparison::Same) => true,
            Ok(Comparison::Different(difference)) => {
                difference.is_new || self.snapshots.accepts_changes()
            }
            Err(problem) => {
                tracing::debug!(%problem, "cannot tell whether the scenario passes alone");
                false
            }
        }
    }

    /// Hands a transcript to the snapshots. The case fails if that cannot be written.
    fn record(&self, scenario: &Scenario, case: Case, transcript: &str) -> Case {
        match self.snapshots.record(scenario, transcript) {
            Ok(()) => case,
            Err(problem) => failed(case, problem),
        }
    }
}

/// A scenario's case, with no result in it yet.
pub fn blank_case(scenario: &Scenario) -> Case {
    Case {
        id: scenario.id.clone(),
        file: scenario.place.file().to_owned(),
        description: scenario.description.trim().to_owned(),
        ..Case::default()
    }
}

fn failed(case: Case, failure: Problem) -> Case {
    Case {
        status: Status::Failed,
        failure: Some(failure),
        ..case
    }
}
