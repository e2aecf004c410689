//! Finds the hooks, policies and custom kinds that a scenario names and the manifests lack.

use std::collections::BTreeSet;

use super::{
    Project,
    scenario::{Scenario, Step},
    source::{Place, Problem, Problems},
};
use crate::k8s::{
    object::{ADMISSION_GROUP, Fields},
    registration::Phase,
};

/// The names that a project's scenarios may use. They are collected once, for all scenarios.
pub struct KnownNames<'a> {
    project: &'a Project,
    hooks: BTreeSet<&'a str>,
    hooks_and_policies: BTreeSet<&'a str>,
    are_hooks_unknown: bool,
}

impl<'a> KnownNames<'a> {
    pub fn of(project: &'a Project) -> Self {
        let hooks: BTreeSet<_> = project
            .hooks
            .iter()
            .filter(|hook| hook.phase != Phase::Conversion)
            .map(|hook| hook.name.as_str())
            .collect();
        let policies = project.manifests.policies.iter();
        let mut hooks_and_policies = hooks.clone();
        hooks_and_policies.extend(policies.map(|policy| policy.name.as_str()));
        Self {
            project,
            hooks,
            hooks_and_policies,
            are_hooks_unknown: project.has_self_registering_server(),
        }
    }

    pub fn check(&self, scenario: &Scenario, problems: &mut Problems) {
        if scenario.policies.is_some() {
            self.check_picked(scenario, problems);
        }
        let brings_names = scenario
            .objects()
            .any(|object| object.group() == ADMISSION_GROUP || object.is_crd());
        if brings_names || self.are_hooks_unknown {
            return;
        }
        for step in scenario.all_steps() {
            if let Some(fault) = &step.action.fault {
                problems.keep(check_name(&fault.hook, &self.hooks, &step.place, "fault"));
            }
            for hook in step.expect.hooks.iter().flatten() {
                problems.keep(self.check_hook(hook, step));
            }
            if let Some(by) = &step.expect.by {
                let known = &self.hooks_and_policies;
                problems.keep(check_name(by, known, &step.place, "expect"));
            }
            problems.keep(self.check_kind(step));
        }
    }

    fn check_hook(&self, name: &str, step: &Step) -> Result<(), Problem> {
        if self.hooks.contains(name) || !self.hooks_and_policies.contains(name) {
            return check_name(name, &self.hooks, &step.place, "expect");
        }
        let message = format!("`{name}` is a policy, and `hooks` takes webhooks only");
        Err(step
            .place
            .at("expect")
            .problem(message)
            .help("`by` takes a policy"))
    }

    /// Checks the names under `policies`, each of which the manifests or the scenario must have.
    fn check_picked(&self, scenario: &Scenario, problems: &mut Problems) {
        let own = scenario
            .objects()
            .filter(|object| object.is_policy())
            .map(Fields::name);
        let installed = self
            .project
            .manifests
            .policies
            .iter()
            .map(|policy| policy.name.as_str());
        let known: BTreeSet<_> = installed.chain(own).collect();
        for name in scenario
            .policies
            .iter()
            .flatten()
            .filter(|name| !known.contains(name.as_str()))
        {
            let problem = scenario
                .place
                .at("policies")
                .problem(format!("the manifests have no policy `{name}`"));
            problems.add(problem.suggest(name, &known));
        }
    }

    /// A group that the manifests define has only their kinds.
    fn check_kind(&self, step: &Step) -> Result<(), Problem> {
        let manifests = &self.project.manifests;
        // A subresource takes a kind of its own, such as Scale.
        let (Some(object), None) = (step.action.object(), &step.action.subresource) else {
            return Ok(());
        };
        let (group, kind) = (object.group(), object.kind());
        // A CRD that lacks its group is refused later, and must not claim the core kinds here.
        if group.is_empty()
            || !manifests.defines_group(group)
            || manifests.crd(group, kind).is_some()
        {
            return Ok(());
        }
        let crds = manifests.crds.iter().filter(|crd| crd.group == group);
        let message = format!("{group} has no kind `{kind}`");
        let problem = step.place.problem(message);
        Err(problem.suggest(kind, crds.map(|crd| &crd.names.kind)))
    }
}

/// `key` is the key of the step under which the name is written.
fn check_name(name: &str, known: &BTreeSet<&str>, step: &Place, key: &str) -> Result<(), Problem> {
    if known.contains(name) {
        return Ok(());
    }
    let message = format!("the manifests have no hook or policy `{name}`");
    Err(step.at(key).problem(message).suggest(name, known))
}
