//! `untried-kinds`: a rule may match kinds that its code has never met.

use std::collections::BTreeSet;

use async_trait::async_trait;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Origin, Sample, named},
            sighting::{Grouping, Sighting},
            trial::Variation,
        },
        edit::merged,
        finding::Explanation,
        generator::{Blueprint, Density, Generator, Schemas},
        installed,
        steps::create,
        trouble::{Nature, Trouble},
    },
    k8s::{operation::Operation, resource::Resource, rule::Rule},
    project::scenario::Scenario,
};

/// A project with hundreds of kinds does not have code for each.
const MOST_KINDS: usize = 32;

pub struct UntriedKinds;

#[async_trait(?Send)]
impl Check for UntriedKinds {
    fn description(&self) -> &'static Description {
        &Description {
            name: "untried-kinds",
            method: "Creates a bare object of each kind that a rule matches and no scenario \
                     creates. For a `*`, those are your custom kinds and a ConfigMap. Reports a \
                     break, or a refusal that says that the kind is unknown.",
            needs: "a rule that matches a kind which no scenario creates",
            explanation: Explanation {
                consequence: "Its rule matches a kind that its code does not handle, so no object \
                              of that kind can be created.",
                fix: "Allow the kinds that you do not know, or leave them out of the rule.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        let environment = lab.environment;
        let (discovery, mut schemas) = (environment.discovery(), Schemas::default());
        let owners = installed::rules_by_owner(environment);
        let unforeseen = discovery.preferred().filter(|kind| {
            let mut rules = owners.iter().flat_map(|(_, rules)| rules);
            let is_likely = rules.any(|rule| rule.names_resource(kind))
                || installed::schema(environment, kind).is_some()
                || kind.is("", "ConfigMap");
            let is_tried = samples
                .iter()
                .any(|sample| sample.resource.is(&kind.group, &kind.kind));
            is_likely && kind.can("create") && !is_tried && !matchers(&owners, kind).is_empty()
        });
        for resource in unforeseen.take(MOST_KINDS) {
            let blueprint = schemas.blueprint(environment.api(), resource).await?;
            let object = bare_object(&blueprint);
            let variation = Variation::of(create(named(&object)), String::new());
            // A scenario's namespace may have the labels that the hook selects by.
            let mut setting = Scenario::default();
            let matchers = matchers(&owners, resource);
            let mut reaching = samples.iter();
            if let Some(sample) = reaching.find(|sample| !sample.asked.is_disjoint(&matchers)) {
                setting
                    .namespace
                    .clone_from(&sample.origin.scenario.namespace);
            }
            let mut origin = Origin::after_all(setting);
            origin.title = format!("the create of a bare {}", resource.kind);
            lab.experiment_at(&origin, &variation.action, async |trial| {
                // A hook that changes the object knows its kind. That the result is invalid more
                // likely comes from how bare the object is, and is for the fuzzer to judge.
                let first = trial.probe.dry_run(&variation.action).await?;
                let trouble = first.as_ref().and_then(Trouble::malfunction);
                if trouble.is_some_and(|trouble| trouble.nature == Nature::MadeInvalid) {
                    return Ok(());
                }
                let record = trial.send(&variation).await?;
                for trouble in record.iter().flat_map(Trouble::objections) {
                    if trouble.rejects_kind(&resource.kind) {
                        trial.report(Sighting {
                            grouping: Grouping::ByCulprit,
                            ..trial.sighting_of(&trouble, &variation)
                        });
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

/// A built-in kind's schema is no guide to what is valid, so a sample comes first.
fn bare_object(blueprint: &Blueprint) -> Value {
    let resource = &blueprint.resource;
    let envelope = json!({"apiVersion": resource.api_version(), "kind": resource.kind});
    match blueprint.samples().first() {
        Some(sample) => merged(sample, &envelope),
        None => Generator::new(blueprint, Rng::with_seed(1)).object(Density::Required),
    }
}

/// The hooks and policies that match creates of this kind.
fn matchers(owners: &[(String, Vec<Rule>)], resource: &Resource) -> BTreeSet<String> {
    let matching = owners.iter().filter(|(_, rules)| {
        let mut rules = rules.iter();
        rules.any(|rule| rule.matches(Operation::Create, resource, ""))
    });
    matching.map(|(name, _)| name.clone()).collect()
}
