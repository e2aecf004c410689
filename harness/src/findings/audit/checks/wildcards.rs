//! `wildcards`: a rule with `*` also matches the kinds that nobody had in mind.

use std::collections::BTreeSet;

use async_trait::async_trait;
use fastrand::Rng;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Origin, Sample, named},
            trial::Variation,
        },
        finding::Explanation,
        generator::{Density, Generator, Schemas},
        installed,
        steps::create,
        trouble::Trouble,
    },
    k8s::{operation::Operation, resource::Resource, rule::Rule},
    project::scenario::Scenario,
};

/// A project with hundreds of kinds does not have code for each.
const MOST_KINDS: usize = 32;

pub struct Wildcards;

#[async_trait(?Send)]
impl Check for Wildcards {
    fn description(&self) -> &'static Description {
        &Description {
            name: "wildcards",
            method: "Creates the least valid object of each of your custom kinds, and a ConfigMap, \
                     if only a `*` matches that kind and no scenario creates it. Reports a break, \
                     or a refusal that says that the kind is unknown.",
            needs: "a rule with `*` that matches a kind which no scenario creates",
            explanation: Explanation {
                consequence: "Its rule matches a kind that its code does not handle, so no object \
                              of that kind can be created.",
                fix: "Allow the kinds that you do not know, or name the others in the rule.",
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
            let is_likely =
                installed::schema(environment, kind).is_some() || kind.is("", "ConfigMap");
            let is_tried = samples
                .iter()
                .any(|sample| sample.resource.is(&kind.group, &kind.kind));
            is_likely && !is_tried && !by_wildcard(&owners, kind).is_empty()
        });
        for resource in unforeseen.take(MOST_KINDS) {
            let blueprint = schemas.blueprint(environment.api(), resource).await?;
            let object = Generator::new(&blueprint, Rng::with_seed(1)).object(Density::Required);
            let variation = Variation::of(create(named(&object)), String::new());
            // A scenario's namespace may have the labels that the hook selects by.
            let mut setting = Scenario::default();
            let matchers = by_wildcard(&owners, resource);
            let mut reaching = samples.iter();
            if let Some(sample) = reaching.find(|sample| !sample.asked.is_disjoint(&matchers)) {
                setting
                    .namespace
                    .clone_from(&sample.origin.scenario.namespace);
            }
            let mut origin = Origin::after_all(setting);
            origin.title = format!("the create of a bare {}", resource.kind);
            lab.experiment_at(&origin, &variation.action, async |trial| {
                let record = trial.send(&variation).await?;
                for trouble in record.iter().flat_map(Trouble::objections) {
                    if trouble.rejects_kind(&resource.kind) {
                        trial.report(trial.sighting_of(&trouble, &variation));
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

/// The hooks and policies that match creates of this kind without naming it.
fn by_wildcard(owners: &[(String, Vec<Rule>)], resource: &Resource) -> BTreeSet<String> {
    let matching = owners.iter().filter(|(_, rules)| {
        rules.iter().any(|rule| {
            rule.matches(Operation::Create, resource, "") && !rule.names_resource(resource)
        })
    });
    matching.map(|(name, _)| name.clone()).collect()
}
