//! Runs scenarios, and holds each against its snapshot.
//!
//! This is the one runner behind `admitkit test` and the library's `run_scenarios`.

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Session,
    coverage::{Coverage, dead_rules},
    event::{Case, End, Status},
    play::{Run, play},
    schedule::{self, Company},
    snapshot::{Comparison, Snapshots},
};
use crate::{
    environment::{Environment, Error},
    host::runtime::lock,
    project::{scenario::Scenario, source::shown},
    transcript,
};

/// How a suite is run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// New and changed snapshots are accepted.
    pub update: bool,
    /// Snapshots whose scenario is gone are deleted.
    pub prune: bool,
    /// How many scenarios may run side by side.
    pub jobs: NonZeroUsize,
}

/// Hears of each scenario's result while the scenario's objects are still there.
pub(crate) trait Observer {
    /// `namespace` is empty for a scenario that was skipped.
    async fn finished(&self, case: Case, namespace: &str) -> Result<(), Error>;
}

/// One run of a project's scenarios in one environment.
pub(crate) struct Suite {
    environment: Arc<Environment>,
    options: Options,
    snapshots: Snapshots,
    tally: Mutex<Tally>,
}

/// What the scenarios so far add up to.
struct Tally {
    checked: usize,
    coverage: Coverage,
}

impl Suite {
    pub fn new(environment: Arc<Environment>, options: Options) -> Self {
        let tally = Tally {
            checked: 0,
            coverage: Coverage::new(&environment.project),
        };
        Self {
            snapshots: Snapshots::new(&environment.project.config, options.update),
            tally: Mutex::new(tally),
            environment,
            options,
        }
    }

    /// Checks each of the scenarios, as many at once as the options allow.
    pub async fn check_all(
        &self,
        scenarios: &[Scenario],
        observer: &impl Observer,
    ) -> Result<(), Error> {
        // Those that run alone go first, while there is nothing to clear away for them.
        let (alone, together): (Vec<_>, Vec<_>) = scenarios
            .iter()
            .partition(|scenario| Company::of(&self.environment, scenario) == Company::Alone);
        for scenario in alone {
            self.check(scenario, observer).await?;
        }
        stream::iter(together)
            .map(|scenario| self.check(scenario, observer))
            .buffer_unordered(self.options.jobs.get())
            .try_collect()
            .await
    }

    /// Plays one scenario when it is its turn, and tells the observer how it went.
    pub async fn check(&self, scenario: &Scenario, observer: &impl Observer) -> Result<(), Error> {
        lock(&self.tally).checked += 1;
        if let Some(obstacle) = schedule::obstacle(&self.environment, scenario) {
            let case = Case {
                status: Status::Skipped,
                note: Some(obstacle.to_owned()),
                ..blank_case(scenario)
            };
            return observer.finished(case, "").await;
        }
        schedule::in_turn(
            &self.environment,
            scenario,
            async |session: &mut Session| {
                let run = play(session, scenario).await?;
                for record in &run.records {
                    lock(&self.tally).coverage.add(record);
                }
                observer
                    .finished(self.judge(scenario, run), &session.namespace)
                    .await
            },
        )
        .await
    }

    fn judge(&self, scenario: &Scenario, run: Run) -> Case {
        let comparison = match run.failure {
            Some(failure) => Err(failure),
            None => self
                .snapshots
                .compare(scenario, &transcript::render(&run.records)),
        };
        let (status, failure, diff) = match comparison {
            Ok(Comparison::Same) => (Status::Passed, None, None),
            Ok(Comparison::Updated) => (Status::Updated, None, None),
            Ok(Comparison::Different { problem, diff }) => {
                (Status::Failed, Some(problem), Some(diff))
            }
            Err(problem) => (Status::Failed, Some(problem), None),
        };
        Case {
            status,
            failure,
            diff,
            steps: run.records,
            duration: run.duration,
            ..blank_case(scenario)
        }
    }

    /// Says what only the whole run can show. `all` has the scenarios that were not chosen too.
    pub fn finish(&self, all: &[Scenario]) -> End {
        let project = &self.environment.project;
        let mut end = End {
            warnings: self.orphans(all),
            ..End::default()
        };
        // A deployed webhook's rules are not known, and its calls are not seen.
        if project.config.is_deployed() {
            return end;
        }
        end.warnings
            .extend(dead_rules(project, &self.environment.installer.discovery()));

        // What one scenario did not reach, one that was left out might have.
        let mut tally = lock(&self.tally);
        if tally.checked == all.len() {
            for index in lock(&self.environment.log_redactor).unused_masks() {
                let place = project.config.place.at("mask").at(index);
                end.warnings
                    .push(format!("{place}: this mask met no value"));
            }
            end.coverage = std::mem::replace(&mut tally.coverage, Coverage::new(project)).rows();
        }
        end
    }

    /// Names each snapshot whose scenario is gone, and deletes it if the options say so.
    fn orphans(&self, all: &[Scenario]) -> Vec<String> {
        let mut warnings = Vec::new();
        for path in self.snapshots.orphans(all) {
            let fate = if self.options.prune {
                match Snapshots::remove(&path) {
                    Ok(()) => "had no scenario, and is deleted".to_owned(),
                    Err(error) => format!("has no scenario, but cannot be deleted: {error}"),
                }
            } else {
                "has no scenario; --prune deletes it".to_owned()
            };
            warnings.push(format!("{} {fate}", shown(&path)));
        }
        warnings
    }
}

/// A scenario's case, with no result in it yet.
fn blank_case(scenario: &Scenario) -> Case {
    Case {
        id: scenario.id.clone(),
        file: scenario.place.file().to_owned(),
        description: scenario.description.trim().to_owned(),
        ..Case::default()
    }
}
