//! Sends generated objects through the hooks and policies as dry runs, and reports each failure.
//!
//! Cases come in batches. A `batch` has one `target` kind, and the namespace and `given` of one
//! scenario that uses the kind, so that hooks which look things up get past their first check. Its
//! `planner` makes each case from a valid object and a few edits, and learns from the answers which
//! edits the API server refuses. A case can end in a `failure`, or in a `difference` from a rival
//! project. The `sightings` group those by cause, and `reproduce` shrinks one of each group.

mod batch;
mod bench;
mod difference;
mod experience;
mod failure;
mod moves;
mod planner;
mod reproduce;
mod sightings;
mod tally;
mod target;
mod view;

use std::{collections::BTreeSet, path::Path};

use fastrand::Rng;

use self::{
    batch::{Batch, Ending},
    experience::Experience,
    sightings::Sightings,
    target::Target,
};
pub(crate) use self::{bench::Projects, failure::NAMES, tally::Tally};
use crate::{
    environment::{Error, upkeep},
    project::{scenario::Scenario, source::Problem},
    runner::event::{Case, Status},
};

/// The most cases that share one namespace.
const BATCH_CASES: usize = 500;

/// One run of the fuzzer.
pub(crate) struct Fuzzer<'a> {
    projects: Projects<'a>,
    targets: Vec<Target>,
    random: Rng,
    experience: Experience,
    sightings: Sightings,
    /// The scenarios whose `given` failed, by id, each with its failure.
    unusable: Vec<(String, Problem)>,
    total: Tally,
}

impl<'a> Fuzzer<'a> {
    /// Finds the kinds to fuzz. Equal seeds give equal cases, as long as the answers are equal.
    pub async fn new(
        projects: Projects<'a>,
        scenarios: &[Scenario],
        seed: u64,
    ) -> Result<Self, Error> {
        let targets = target::all(projects, scenarios).await?;
        if targets.is_empty() {
            let place = projects.own.project.config.place.at("manifests");
            let message = "no hook, policy or CEL rule matches a kind that can be created";
            return Err(Error::Input(place.problem(message).into()));
        }
        Ok(Self {
            projects,
            targets,
            random: Rng::with_seed(seed),
            experience: Experience::default(),
            sightings: Sightings::default(),
            unusable: Vec::new(),
            total: Tally::default(),
        })
    }

    /// Sends `cases` requests, which the kinds share, and calls `progress` after each.
    pub async fn run(
        &mut self,
        cases: usize,
        mut progress: impl FnMut(Tally),
    ) -> Result<(), Error> {
        // Every kind gets a share of even a short run.
        let share = BATCH_CASES.min(cases.div_ceil(self.targets.len()));
        let mut barren = BTreeSet::new();
        for index in (0..self.targets.len()).cycle() {
            if self.total.cases() >= cases || barren.len() == self.targets.len() {
                break;
            }
            let size = share.min(cases - self.total.cases());
            if !barren.contains(&index) && !self.run_batch(index, size, &mut progress).await? {
                barren.insert(index);
            }
        }
        if self.total.cases() == self.total.invalid {
            let place = self.projects.own.project.config.place.at("scenarios");
            let problem = place.problem("the fuzzer could not send any valid object");
            let help = "write a scenario that creates one, for it to start from";
            return Err(Error::Input(problem.help(help).into()));
        }
        let is_unasked = self.targets.iter().all(|target| target.tried.is_empty());
        if is_unasked && self.sightings.is_empty() {
            let place = self.projects.own.project.config.place.at("scenarios");
            let problem = place.problem("no hook was asked about any of the cases");
            let help = "write a scenario whose namespace and object the hook's selectors match";
            return Err(Error::Input(problem.help(help).into()));
        }
        for environment in self.projects.each() {
            upkeep::verify_hooks(environment).await?;
        }
        Ok(())
    }

    /// Runs one batch, and says whether its kind is worth another.
    async fn run_batch(
        &mut self,
        index: usize,
        size: usize,
        progress: &mut impl FnMut(Tally),
    ) -> Result<bool, Error> {
        loop {
            let target = &self.targets[index];
            let setting = target.setting(&mut self.random);
            let mut tally = target.tally;
            let batch = Batch {
                target,
                setting: &setting,
                size,
                random: self.random.fork(),
                experience: &mut self.experience,
                sightings: &mut self.sightings,
            };
            let ending = batch.run(self.projects, |counted| {
                tally.count(counted);
                self.total.count(counted);
                progress(self.total);
            });
            match ending.await? {
                Ending::GivenFailed(problem) => self.give_up_on(setting.id, problem),
                Ending::NoValidObject => return Ok(false),
                Ending::Sent(tried) => {
                    let target = &mut self.targets[index];
                    let has_advanced = tally.cases() > target.tally.cases();
                    target.tally = tally;
                    target.tried.extend(tried);
                    self.sightings.reproduce(self.projects).await?;
                    return Ok(has_advanced);
                }
            }
        }
    }

    fn give_up_on(&mut self, scenario: String, problem: Problem) {
        for target in &mut self.targets {
            target.forget(&scenario);
        }
        self.unusable.push((scenario, problem));
    }

    /// Everything that was seen. The findings' scenarios are written into `folder`.
    pub fn into_cases(self, folder: &Path) -> Vec<Case> {
        let environment = self.projects.own;
        let mut cases = Vec::new();
        for (scenario, problem) in self.unusable {
            cases.push(Case {
                id: format!("given: {scenario}"),
                file: problem.file.clone(),
                status: Status::Failed,
                failure: Some(problem),
                ..Case::default()
            });
        }
        let (findings, faulty) = self.sightings.into_cases(environment, folder);
        let sound = self.targets.iter().filter(|it| !faulty.contains(&it.title));
        cases.extend(sound.map(|target| target.summary(environment)));
        cases.extend(findings);
        cases
    }
}
