//! The cases that share one namespace, and the objects that they start from.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use futures::{StreamExt, future::try_join_all, stream::FuturesOrdered};
use serde_json::{Value, json};

use super::{
    Projects,
    bench::Bench,
    difference::Known,
    experience::Experience,
    moves::Move,
    planner::{PLAIN_NAME, Planner, Stored},
    sightings::Sightings,
    tally::Counted,
    target::Target,
};
use crate::{
    environment::Error,
    findings::{
        edit::merged,
        generator::{Density, Generator},
        installed,
        probe::rehearse,
        steps::{allowed, as_dry_run, create, past_hooks},
    },
    project::{
        scenario::{Outcome, Scenario},
        source::Problem,
    },
};

const CONCURRENT_CASES: usize = 16;
/// A batch takes up one of the user's objects for this many cases, and at least a few.
const CASES_FOR_AN_EXAMPLE: usize = 16;
const FEWEST_EXAMPLES: usize = 4;
/// The new objects that a batch tries beside the examples, and how often it does if none is valid.
const NEW_OBJECTS: [Density; 4] = [
    Density::Required,
    Density::Sparse,
    Density::Sparse,
    Density::Rich,
];
const ROUNDS_OF_NEW_OBJECTS: usize = 32;
/// How many objects a batch stores, to update and delete.
const STORED_OBJECTS: usize = 6;

pub(super) struct Batch<'a> {
    pub target: &'a Target,
    /// A scenario without steps, for its namespace and `given`.
    pub setting: &'a Scenario,
    pub size: usize,
    pub random: Rng,
    pub experience: &'a mut Experience,
    pub sightings: &'a mut Sightings,
}

pub(super) enum Ending {
    /// Its cases were sent, and something judged a valid one of each of these moves.
    Sent(BTreeSet<Move>),
    GivenFailed(Problem),
    NoValidObject,
}

impl Batch<'_> {
    /// Sends the cases, and calls `count` for each.
    pub async fn run(
        mut self,
        projects: Projects<'_>,
        count: impl FnMut(Counted),
    ) -> Result<Ending, Error> {
        let turn = Scenario {
            serial: self.setting.serial || !self.target.resource().namespaced,
            ..self.setting.clone()
        };
        let work = async |bench: &mut Bench| {
            if let Some(problem) = bench.set_up(self.setting).await? {
                return Ok(Ending::GivenFailed(problem));
            }
            let starts = self.valid_objects(bench).await?;
            if starts.is_empty() {
                return Ok(Ending::NoValidObject);
            }
            let stored = self.store(bench, &starts).await?;
            let tried = self.send(projects, bench, starts, &stored, count).await?;
            Ok(Ending::Sent(tried))
        };
        projects.on_bench(&turn, work).await
    }

    /// Objects that the API server takes here: the user's, our samples, and new ones.
    async fn valid_objects(&mut self, bench: &mut Bench<'_>) -> Result<Vec<Value>, Error> {
        let target = self.target;
        let wanted = FEWEST_EXAMPLES.max(self.size / CASES_FOR_AN_EXAMPLE);
        let examples = target.examples(self.setting, wanted, &mut self.random);
        let known = examples.into_iter().chain(target.blueprint.samples());
        let mut candidates: Vec<_> = known.cloned().collect();
        let mut generator = Generator::new(&target.blueprint, self.random.fork());
        for _ in 0..ROUNDS_OF_NEW_OBJECTS {
            candidates.extend(NEW_OBJECTS.map(|density| generator.object(density)));
            let objects = candidates.drain(..).map(|object| self.normalised(&object));
            let valid = keep_valid(bench, objects.collect()).await?;
            if !valid.is_empty() {
                return Ok(valid);
            }
        }
        Ok(Vec::new())
    }

    /// The object in the target's version, with nothing that ties it to the scenario it came from.
    fn normalised(&self, object: &Value) -> Value {
        let resource = self.target.resource();
        let envelope = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {"name": PLAIN_NAME, "generateName": null, "namespace": null},
            "status": null,
        });
        merged(object, &envelope)
    }

    async fn store(
        &mut self,
        bench: &mut Bench<'_>,
        starts: &[Value],
    ) -> Result<Vec<Stored>, Error> {
        let mut stored = Vec::new();
        if self.target.moves == [Move::Create] || self.target.resource().steers_requests() {
            return Ok(stored);
        }
        let mut chosen: Vec<_> = starts.iter().collect();
        self.random.shuffle(&mut chosen);
        for (number, object) in chosen.into_iter().take(STORED_OBJECTS).enumerate() {
            let named = json!({"metadata": {"name": format!("stored-{number}")}});
            let create = past_hooks(create(merged(object, &named)));
            if let Some(object) = bench.send(&create).await?.and_then(|record| record.object) {
                stored.push(Stored { create, object });
            }
        }
        Ok(stored)
    }

    async fn send(
        &mut self,
        projects: Projects<'_>,
        bench: &Bench<'_>,
        starts: Vec<Value>,
        stored: &[Stored],
        mut count: impl FnMut(Counted),
    ) -> Result<BTreeSet<Move>, Error> {
        let generator = Generator::new(&self.target.blueprint, self.random.fork());
        let mut planner = Planner::new(self.target, generator, self.experience, starts);
        planner.omits_required = projects.rival.is_some();
        let known = &Known::default();
        // A selector may keep every hook from being asked. Policies and CEL rules leave no sign.
        let is_judged_unseen = self.target.blueprint.has_rules()
            || projects.each().any(|environment| {
                installed::has_policy_on(environment, self.setting, self.target.resource())
            });
        let mut tried = BTreeSet::new();
        let mut unsent = self.size;
        // Answers are taken in the order of their requests, and each lets one more go. So the
        // planner knows the same before each case however fast they come, and a seed repeats a run.
        let mut in_flight = FuturesOrdered::new();
        let mut arrived = VecDeque::new();
        loop {
            while unsent > 0 && in_flight.len() + arrived.len() < CONCURRENT_CASES {
                let plan = planner.plan(stored);
                in_flight.push_back(async move { (bench.ask(&plan.action, known).await, plan) });
                unsent -= 1;
            }
            if arrived.is_empty() {
                arrived.extend(in_flight.next().await);
            }
            let Some((answer, plan)) = arrived.pop_front() else {
                return Ok(tried);
            };
            let Some(answer) = answer? else {
                continue;
            };
            planner.learn(&plan, &answer.record, answer.counted);
            count(answer.counted);
            let is_judged = is_judged_unseen || answer.record.has_calls();
            if answer.counted != Counted::Invalid && is_judged {
                tried.insert(plan.made);
            }
            if answer.record.outcome == Outcome::Failed {
                // A case that is under way may hold a lock that the restart needs.
                while let Some(other) = in_flight.next().await {
                    arrived.push_back(other);
                }
                projects.revive().await?;
            }
            for failure in answer.failures {
                self.sightings.add(failure, &self.target.title, || {
                    let mut scenario = self.setting.clone();
                    let stored = plan.stored.map(|stored| allowed(stored.create.clone()));
                    scenario.given.extend(stored);
                    let record = bench.redacted(&answer.record);
                    (scenario, plan.action.clone(), record)
                });
            }
        }
    }
}

/// The objects that the API server takes with no hooks, or failing that, with their defaults.
async fn keep_valid(bench: &mut Bench<'_>, objects: Vec<Value>) -> Result<Vec<Value>, Error> {
    let creates: Vec<_> = objects.into_iter().map(create).collect();
    let unhooked: Vec<_> = creates.iter().cloned().map(past_hooks).collect();
    if let Some(first) = unhooked.first() {
        bench.send(&as_dry_run(first.clone())).await?;
    }
    for actions in [unhooked, creates] {
        let records = try_join_all(actions.iter().map(|it| rehearse(bench.own, it))).await?;
        let valid: Vec<_> = std::iter::zip(&actions, records)
            .filter(|(_, record)| {
                record
                    .as_ref()
                    .is_some_and(|it| it.outcome == Outcome::Allowed)
            })
            .filter_map(|(action, _)| action.object().cloned())
            .collect();
        if !valid.is_empty() {
            return Ok(valid);
        }
    }
    Ok(Vec::new())
}
