//! The kinds to fuzz, with the scenarios that use them.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use serde_json::Value;

use super::{Projects, Tally, moves::Move};
use crate::{
    environment::{Environment, Error},
    findings::{
        generator::{Blueprint, Schemas},
        installed,
    },
    k8s::{object::Fields, resource::Resource, rule::Rule},
    project::scenario::{Outcome, Scenario},
    runner::event::{Case, Status},
};

/// For a rule that matches everything: the built-in kinds that such hooks are written for.
const COMMON_KINDS: [&str; 8] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "Service",
    "ConfigMap",
    "Secret",
    "Ingress",
];

/// One version of a kind, and how its cases have gone so far.
pub(super) struct Target {
    /// The kind, and the version unless that is the preferred one.
    pub title: String,
    pub blueprint: Blueprint,
    /// The requests that some hook, policy or CEL rule judges.
    pub moves: Vec<Move>,
    /// The scenarios that have an object of the kind, in any version.
    scenarios: Vec<Scenario>,
    pub tally: Tally,
    pub tried: BTreeSet<Move>,
}

/// Every version of every kind that something judges, in either project.
pub(super) async fn all(
    projects: Projects<'_>,
    scenarios: &[Scenario],
) -> Result<Vec<Target>, Error> {
    let environment = projects.own;
    let mut rules: Vec<_> = projects
        .each()
        .flat_map(|environment| installed::rules(environment, &Scenario::default()))
        .collect();
    // A scenario's `given` may bring a policy of its own.
    for scenario in scenarios {
        let mut given = scenario.given.iter().filter_map(|it| it.action.object());
        if given.any(Fields::is_policy) {
            rules.extend(installed::rules(environment, scenario));
        }
    }
    let discovery = environment.discovery();
    let mut schemas = Schemas::default();
    let mut targets = Vec::new();
    for resource in &discovery.0 {
        let scenarios: Vec<_> = scenarios
            .iter()
            .filter(|scenario| scenario.skip.is_none())
            .filter(|scenario| examples_in(scenario, resource).next().is_some())
            .collect();
        let manifests = &environment.project.manifests;
        let is_own = manifests.defines_group(&resource.group) || !scenarios.is_empty();
        let is_likely = is_own || COMMON_KINDS.contains(&resource.kind.as_str());
        let rules: Vec<&Rule> = rules
            .iter()
            .filter(|rule| rule.has_group(&resource.group))
            .filter(|rule| is_likely || rule.names_resource(resource))
            .collect();
        let mut moves = Move::matched_by(&rules, resource);
        let may_have_rules = manifests.crd(&resource.group, &resource.kind).is_some();
        let is_storable = resource.can("create") && resource.can("delete");
        if !is_storable || (moves.is_empty() && !may_have_rules) {
            continue;
        }

        let mut blueprint = schemas.blueprint(environment.api(), resource).await?;
        if blueprint.has_rules() {
            moves.extend([Move::Create, Move::Update]);
            moves.sort_unstable();
            moves.dedup();
        }
        if moves.is_empty() {
            continue;
        }
        blueprint.learn_examples(scenarios.iter().flat_map(|it| examples_in(it, resource)));
        blueprint.learn_expressions(expressions_on(environment, resource));
        let is_preferred = discovery.preferred().any(|it| Arc::ptr_eq(it, resource));
        targets.push(Target {
            title: if is_preferred {
                resource.kind.clone()
            } else {
                format!("{} ({})", resource.kind, resource.version)
            },
            blueprint,
            moves,
            scenarios: scenarios.into_iter().cloned().collect(),
            tally: Tally::default(),
            tried: BTreeSet::new(),
        });
    }
    Ok(targets)
}

/// A scenario's objects of a kind, but for those that its author knows to be invalid.
fn examples_in<'a>(scenario: &'a Scenario, kind: &Resource) -> impl Iterator<Item = &'a Value> {
    scenario
        .all_steps()
        .filter(|step| step.expect.outcome != Outcome::Invalid)
        .filter_map(|step| step.action.object())
        .filter(|object| kind.is(object.group(), object.kind()))
}

/// The validations of the policies that name a kind.
fn expressions_on<'a>(
    environment: &'a Environment,
    resource: &Resource,
) -> impl Iterator<Item = &'a str> {
    let policies = environment.project.manifests.policies.iter();
    policies
        .filter(|policy| policy.rules().iter().any(|rule| rule.covers(resource, "")))
        .flat_map(|policy| &policy.spec.validations)
        .map(|validation| validation.expression.as_str())
}

impl Target {
    pub fn resource(&self) -> &Resource {
        &self.blueprint.resource
    }

    /// The namespace and `given` of one of its scenarios, for a batch.
    pub fn setting(&self, random: &mut Rng) -> Scenario {
        let chosen = random.choice(&self.scenarios).cloned();
        Scenario {
            steps: Vec::new(),
            row: None,
            ..chosen.unwrap_or_default()
        }
    }

    /// At most `count` of the user's objects. Those that were written for `setting` come first.
    pub fn examples(&self, setting: &Scenario, count: usize, random: &mut Rng) -> Vec<&Value> {
        let mut scenarios: Vec<_> = self.scenarios.iter().collect();
        random.shuffle(&mut scenarios);
        scenarios.sort_by_key(|scenario| scenario.id != setting.id);
        let examples = scenarios
            .into_iter()
            .flat_map(|scenario| examples_in(scenario, self.resource()));
        examples.take(count).collect()
    }

    /// Takes no more settings from the scenario with this id.
    pub fn forget(&mut self, id: &str) {
        self.scenarios.retain(|scenario| scenario.id != id);
    }

    /// The report's line for a kind in which nothing failed. It passes only if cases got through.
    pub fn summary(&self, environment: &Environment) -> Case {
        let untried = self.moves.iter().filter(|it| !self.tried.contains(it));
        let untried: Vec<_> = untried.map(|untried| untried.name()).collect();
        let tally = self.tally;
        let (status, note) = if tally.cases() == tally.invalid {
            let advice =
                "no valid object was sent; give it a scenario to start from, or more cases";
            (Status::Skipped, advice.to_owned())
        } else if self.tried.is_empty() {
            let advice = "no hook was asked; give it a scenario that the hook's selectors match";
            (Status::Skipped, advice.to_owned())
        } else if untried.is_empty() {
            (Status::Passed, tally.to_string())
        } else {
            let untried = untried.join(", ");
            (Status::Passed, format!("{tally}; not tried: {untried}"))
        };
        Case {
            id: self.title.clone(),
            file: environment.project.config.place.file().to_owned(),
            status,
            note: Some(note),
            ..Case::default()
        }
    }
}
