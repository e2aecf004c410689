//! What findings ask about the hooks, policies and kinds that are in effect.

use std::{sync::Arc, time::Instant};

use serde_json::Value;

use crate::{
    environment::Environment,
    k8s::{
        object::Fields, operation::Operation, policy::Policy, registration::Phase,
        resource::Resource, rule::Rule,
    },
    project::{config::Backend, scenario::Scenario, source::Place},
};

/// The name and the rules of each hook and each of the manifests' policies.
pub(crate) fn rules_by_owner(environment: &Environment) -> Vec<(String, Vec<Rule>)> {
    let hooks = environment.hooks.admission();
    let hooks = hooks
        .iter()
        .map(|hook| (hook.name.clone(), hook.rules.clone()));
    let policies = environment.project.manifests.policies.iter();
    let policies = policies.map(|policy| (policy.name.clone(), policy.rules().to_vec()));
    hooks.chain(policies).collect()
}

/// The rules of the hooks, and of the policies that apply to this scenario.
pub(crate) fn rules(environment: &Environment, scenario: &Scenario) -> Vec<Rule> {
    let hooks = environment.hooks.admission();
    let of_hooks = hooks.iter().flat_map(|hook| hook.rules.clone());
    of_hooks
        .chain(policy_rules(environment, scenario))
        .collect()
}

fn policy_rules(environment: &Environment, scenario: &Scenario) -> Vec<Rule> {
    let mut rules = Vec::new();
    for policy in &environment.project.manifests.policies {
        let chosen = scenario.policies.as_ref();
        if chosen.is_none_or(|chosen| chosen.contains(&policy.name)) {
            rules.extend_from_slice(policy.rules());
        }
    }
    let own = scenario.objects().filter(|object| object.is_policy());
    // A policy that cannot be read is one that the API server refuses too.
    for policy in own.flat_map(Policy::read) {
        rules.extend_from_slice(policy.rules());
    }
    rules
}

/// Whether a policy of this scenario's has a rule for the kind. Unlike a hook, a policy that is
/// asked and allows leaves no sign.
pub(crate) fn has_policy_on(
    environment: &Environment,
    scenario: &Scenario,
    resource: &Resource,
) -> bool {
    policy_rules(environment, scenario).iter().any(|rule| {
        let mut patterns = rule.patterns();
        patterns.any(|pattern| rule.covers(resource, pattern.subresource))
    })
}

/// The labels of an object by which the manifests' policies and bindings select.
pub(crate) fn selecting_labels<'a>(
    environment: &Environment,
    object: &'a Value,
) -> Vec<(&'a String, &'a Value)> {
    let manifests = &environment.project.manifests;
    let of_policies = manifests
        .policies
        .iter()
        .map(|it| &it.spec.match_constraints);
    let of_bindings = manifests.bindings.iter().map(|it| &it.spec.match_resources);
    let matches = of_policies.chain(of_bindings);
    let labels = object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    labels
        .filter(|(key, _)| matches.clone().any(|it| it.selects_by(key)))
        .collect()
}

/// Whether some hook of this name matches the operation on this kind.
pub(crate) fn is_asked(
    environment: &Environment,
    name: &str,
    operation: Operation,
    resource: &Resource,
) -> bool {
    let mut hooks = environment.hooks.admission().into_iter();
    hooks.any(|hook| hook.name == name && hook.applies_to(operation, resource, ""))
}

/// Where the manifests declare the hook or policy with this name.
pub(crate) fn declaration(environment: &Environment, name: &str) -> Option<Place> {
    let project = &environment.project;
    let hooks = environment.hooks.all();
    let hook = hooks.iter().find(|hook| hook.name == name);
    let policy = project
        .manifests
        .policies
        .iter()
        .find(|policy| policy.name == name);
    let place = hook
        .map(|hook| &hook.place)
        .or(policy.map(|policy| &policy.place));
    place.cloned()
}

/// The served versions of each kind that a webhook converts, if it has several.
pub(crate) fn converted_kinds(environment: &Environment) -> Vec<Vec<Arc<Resource>>> {
    let discovery = environment.discovery();
    let mut kinds = Vec::new();
    for hook in environment
        .hooks
        .all()
        .iter()
        .filter(|hook| hook.phase == Phase::Conversion)
    {
        let versions = discovery
            .0
            .iter()
            .filter(|version| version.full_name() == hook.owner);
        kinds.push(versions.cloned().collect::<Vec<_>>());
    }
    kinds.retain(|versions| versions.len() > 1);
    kinds
}

/// The schema of a custom kind's version.
pub(crate) fn schema<'a>(environment: &'a Environment, resource: &Resource) -> Option<&'a Value> {
    let manifests = &environment.project.manifests;
    manifests.schema(&resource.group, &resource.version, &resource.kind)
}

/// The pointer to the field that the kind's scale subresource sets.
pub(crate) fn replicas_pointer(environment: &Environment, resource: &Resource) -> String {
    let crd = environment
        .project
        .manifests
        .crd(&resource.group, &resource.kind);
    let mut versions = crd.iter().flat_map(|crd| &crd.versions);
    let version = versions.find(|version| version.name == resource.version);
    match version.and_then(|version| version.subresources.scale.as_ref()) {
        Some(scale) => scale.spec_replicas_path.replace('.', "/"),
        None => "/spec/replicas".to_owned(),
    }
}

/// When each write of the servers' own was admitted since the last call, and what it was. None if
/// their writes cannot be seen.
pub(crate) fn take_writes(environment: &Environment) -> Option<Vec<(Instant, String)>> {
    let mut webhooks = environment.webhooks.iter();
    let has_server = webhooks.any(|webhook| webhook.entry.is_started());
    (environment.cluster.is_ours && has_server).then(|| environment.tap.take_writes())
}

/// Whether the cluster is known to have no node, so that no Pod ever runs.
pub(crate) fn is_nodeless(environment: &Environment) -> bool {
    matches!(
        environment.project.config.backend,
        Backend::Local | Backend::K3s
    )
}
