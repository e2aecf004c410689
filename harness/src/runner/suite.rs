//! Runs scenarios, and holds each against its snapshot.
//!
//! This is the one runner behind `admitkit test` and the library's `run_scenarios`. Most scenarios
//! are played once. A `doubt` about the result has one played a second time, alone.
//! The `judge` says what the plays amount to.

mod doubt;
mod instability;
mod judge;

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, TryStreamExt, stream};

use self::{
    doubt::Doubt,
    judge::{Judge, Judgement, blank_case},
};
use super::{
    Session,
    coverage::{Coverage, dead_rules, deciders, type_checks},
    event::{Case, End, Status},
    play::{Run, play},
    schedule::{self, Company},
    snapshot::Snapshots,
};
use crate::{
    environment::{Environment, Error, upkeep},
    host::runtime::lock,
    k8s::registration::Hook,
    project::{
        config::Config,
        scenario::Scenario,
        source::{Problem, Problems, shown},
    },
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
    /// `namespace` is empty if the scenario has none, as when it was skipped.
    async fn finished(&self, case: Case, namespace: &str) -> Result<(), Error>;
}

/// One run of a project's scenarios in one environment.
pub(crate) struct Suite {
    environment: Arc<Environment>,
    options: Options,
    judge: Judge,
    tally: Mutex<Tally>,
}

/// What the scenarios so far add up to.
struct Tally {
    /// How many scenarios have begun.
    begun: usize,
    coverage: Coverage,
    /// What the policies' type checks say.
    advice: Vec<String>,
}

/// Refuses a choice of scenarios of which every one would be skipped, since it proves nothing.
pub(crate) fn require_runnable(config: &Config, scenarios: &[Scenario]) -> Result<(), Problem> {
    let reasons: Option<Vec<_>> = scenarios
        .iter()
        .map(|scenario| schedule::skip_reason(config, scenario))
        .collect();
    let (Some(first), Some([reason, ..])) = (scenarios.first(), reasons.as_deref()) else {
        return Ok(());
    };
    let problem = first.place.problem(format!(
        "nothing would be tested, since every scenario is skipped; this one's reason: {reason}"
    ));
    Err(problem.help("choose at least one scenario that can run"))
}

impl Suite {
    pub fn new(environment: Arc<Environment>, options: Options) -> Self {
        let config = &environment.project.config;
        let snapshots = if options.update {
            Snapshots::to_update(config)
        } else {
            Snapshots::to_compare(config)
        };
        let tally = Tally {
            begun: 0,
            coverage: Coverage::default(),
            advice: Vec::new(),
        };
        Self {
            environment,
            options,
            judge: Judge::new(snapshots),
            tally: Mutex::new(tally),
        }
    }

    /// Checks each of the scenarios, as many at once as the options allow.
    pub async fn check_all(
        &self,
        scenarios: &[Scenario],
        observer: &impl Observer,
    ) -> Result<(), Error> {
        // Each change of profile restarts the servers, so each profile's scenarios go together.
        let mut by_profile: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for scenario in scenarios {
            by_profile
                .entry(&scenario.profile)
                .or_default()
                .push(scenario);
        }
        for scenarios in by_profile.into_values() {
            self.check_group(scenarios, observer).await?;
        }
        let advice = type_checks::advice(&self.environment).await?;
        lock(&self.tally).advice = advice;
        upkeep::verify_hooks(&self.environment).await
    }

    async fn check_group(
        &self,
        scenarios: Vec<&Scenario>,
        observer: &impl Observer,
    ) -> Result<(), Error> {
        // Those that run alone go first, while there is nothing to clear away for them.
        let (alone, together): (Vec<_>, Vec<_>) = scenarios
            .into_iter()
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
        let environment = &self.environment;
        lock(&self.tally).begun += 1;
        if let Some(reason) = schedule::skip_reason(&environment.project.config, scenario) {
            let case = Case {
                status: Status::Skipped,
                note: Some(reason.to_owned()),
                ..blank_case(scenario)
            };
            return observer.finished(case, "").await;
        }

        let company = Company::of(environment, scenario);
        let mut doubtful = None;
        let first_play = async |session: &mut Session| {
            let run = play(session, scenario).await?;
            self.count(scenario, &run);
            match self
                .judge
                .first_play(scenario, self.real_company(company), run)
            {
                Judgement::Final(case) => observer.finished(case, &session.namespace).await?,
                Judgement::Doubtful(case, doubt) => doubtful = Some((case, doubt)),
            }
            Ok(())
        };
        let mut result = schedule::in_company(environment, scenario, company, first_play).await;
        if result.is_ok() {
            result = self.play_again(scenario, &mut doubtful, observer).await;
        }
        // If the environment broke before the doubt was resolved, what was seen still counts.
        if let Some((case, _)) = doubtful {
            observer.finished(case, "").await?;
        }
        result
    }

    /// Adds a first play to the coverage.
    fn count(&self, scenario: &Scenario, run: &Run) {
        let mut tally = lock(&self.tally);
        for record in &run.records {
            tally.coverage.add(&scenario.id, record);
        }
    }

    /// A scenario that may have company has none with one job, or if no other has begun.
    fn real_company(&self, allowed: Company) -> Company {
        if self.options.jobs.get() > 1 && lock(&self.tally).begun > 1 {
            allowed
        } else {
            Company::Alone
        }
    }

    /// Resolves the doubt, if there is one, and leaves None in its place.
    async fn play_again(
        &self,
        scenario: &Scenario,
        doubtful: &mut Option<(Case, Doubt)>,
        observer: &impl Observer,
    ) -> Result<(), Error> {
        let Some((_, doubt)) = doubtful else {
            return Ok(());
        };
        if let Doubt::Reproducible(transcript) = doubt {
            instability::let_time_pass(transcript).await;
        }
        let second_play = async |session: &mut Session| {
            // Others may have spent the budget while this one waited for its turn.
            if doubtful
                .as_ref()
                .is_none_or(|(_, doubt)| !self.judge.is_worth_a_play(doubt))
            {
                return Ok(());
            }
            let second = play(session, scenario).await?;
            let Some((first, doubt)) = doubtful.take() else {
                return Ok(());
            };
            let case = self.judge.second_play(scenario, first, &doubt, second);
            observer.finished(case, &session.namespace).await
        };
        schedule::in_company(&self.environment, scenario, Company::Alone, second_play).await
    }

    /// Saves what is unsaved, and says what only the whole run can show.
    ///
    /// `all` has the scenarios that were not chosen too.
    pub fn finish(&self, all: &[Scenario]) -> Result<End, Problems> {
        let mut problems = Problems::default();
        for problem in self.judge.snapshots.save() {
            problems.add(problem);
        }
        let mut end = problems.or(End::default())?;
        end.warnings = self.orphans(all);

        // A deployed webhook's rules are not known, and its calls are not seen.
        let project = &self.environment.project;
        if project.config.is_deployed() {
            return Ok(end);
        }
        let hooks = self.environment.hooks.admission();
        let deciders = deciders(project, hooks.iter().map(|hook| -> &Hook { hook }));
        end.warnings
            .extend(dead_rules(&deciders, &self.environment.discovery()));

        // What one scenario did not reach, one that was left out might have.
        let mut tally = lock(&self.tally);
        if tally.begun == all.len() {
            for index in lock(&self.environment.log_redactor).unused_masks() {
                let place = project.config.place.at("mask").at(index);
                end.warnings
                    .push(format!("{place}: this mask met no value"));
            }
            let (reached, idle_waivers) = tally.coverage.finish(project, &deciders);
            end.reached = reached;
            end.warnings.extend(idle_waivers);
            end.advice = std::mem::take(&mut tally.advice);
        }
        Ok(end)
    }

    /// Names each snapshot whose scenario is gone, and deletes it if the options say so.
    fn orphans(&self, all: &[Scenario]) -> Vec<String> {
        let mut warnings = self.judge.snapshots.lost_rows(all);
        for path in self.judge.snapshots.orphans(all) {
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
