//! Makes admission policies tell what they did, and reads what they tell.
//!
//! Left alone, the API server reports one of several denials, and nothing at all of audits, ignored
//! errors and mutations. So each stored policy gets a [`scope`], by which a request picks the
//! policies that apply to it, and `marks` in its messages. A policy that would still keep something
//! to itself gets a `twin`, and such a hook gets a [`witness`].

mod marks;
mod reading;
pub(crate) mod scope;
mod twin;
pub(crate) mod witness;

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) use self::reading::{
    is_configuration_error, is_evaluation_error, is_mutating_refusal, may_be_cut,
};
use crate::k8s::{
    object::Fields,
    policy::{Binding, Policy, ValidationAction},
    registration::{FailurePolicy, Phase},
    resource::Resource,
};

/// The policies that are in effect, as they are stored.
#[derive(Debug, Default)]
pub(crate) struct PolicySet {
    /// Sorted by name.
    policies: Vec<BoundPolicy>,
    /// The position in `policies` of the policy that each twin stands for.
    twins: BTreeMap<String, usize>,
}

/// A policy with at least one binding.
#[derive(Debug)]
pub(crate) struct BoundPolicy {
    pub policy: Policy,
    /// Sorted by name.
    pub bindings: Vec<Binding>,
    /// The name of its twin, if it needs one.
    pub twin: Option<String>,
}

impl PolicySet {
    /// Reads the policies and bindings among `objects`.
    pub fn new(objects: &[Value]) -> Self {
        let mut bindings: BTreeMap<_, Vec<Binding>> = BTreeMap::new();
        // The API server refuses an object that cannot be read, and says why.
        let binding_objects = objects.iter().filter(|object| object.is_policy_binding());
        for binding in binding_objects.flat_map(Binding::read) {
            let key = (binding.phase, binding.spec.policy_name.clone());
            bindings.entry(key).or_default().push(binding);
        }
        let mut policies = Vec::new();
        for object in objects
            .iter()
            .filter(|object| object.is_policy() && !is_twin(object))
        {
            if let Ok(policy) = Policy::read(object)
                && let Some(bindings) = bindings.remove(&(policy.phase, policy.name.clone()))
            {
                policies.push(BoundPolicy::new(policy, bindings));
            }
        }
        policies.sort_by(|a, b| a.name().cmp(b.name()));
        let twins = policies.iter().enumerate();
        let twins = twins.filter_map(|(index, bound)| Some((bound.twin.clone()?, index)));
        Self {
            twins: twins.collect(),
            policies,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &BoundPolicy> {
        self.policies.iter()
    }

    /// The twins of those policies that are among `objects`, and their bindings.
    pub fn twin_objects(&self, objects: &[Value]) -> Vec<Value> {
        let twinned = self.iter().filter(|bound| bound.twin.is_some());
        twinned
            .flat_map(|bound| twin::objects(bound, objects))
            .collect()
    }

    pub fn find(&self, phase: Phase, name: &str) -> Option<&BoundPolicy> {
        let first = self.policies.partition_point(|bound| bound.name() < name);
        let mut namesakes = self.policies[first..]
            .iter()
            .take_while(|bound| bound.name() == name);
        namesakes.find(|bound| bound.policy.phase == phase)
    }

    fn original_of(&self, twin: &str) -> Option<&BoundPolicy> {
        Some(&self.policies[*self.twins.get(twin)?])
    }
}

impl BoundPolicy {
    fn new(policy: Policy, mut bindings: Vec<Binding>) -> Self {
        bindings.sort_by(|a, b| a.name.cmp(&b.name));
        let mut bound = Self {
            policy,
            bindings,
            twin: None,
        };
        bound.twin = twin::is_needed(&bound).then(|| twin::name(&bound.policy));
        bound
    }

    pub fn name(&self) -> &str {
        &self.policy.name
    }

    /// Whether a rule of it names the resource, in whichever version. Selectors and conditions may
    /// still leave a request out.
    pub fn may_match(&self, resource: &Resource, subresource: &str) -> bool {
        let mut rules = self.policy.rules().iter();
        rules.any(|rule| {
            rule.has_group(&resource.group) && rule.has_resource(&resource.plural, subresource)
        })
    }

    /// The bindings that have this action.
    pub fn bindings_that(&self, action: ValidationAction) -> impl Iterator<Item = &Binding> {
        let bindings = self.bindings.iter();
        bindings.filter(move |binding| binding.spec.validation_actions.contains(&action))
    }

    fn has_action(&self, action: ValidationAction) -> bool {
        self.bindings_that(action).next().is_some()
    }

    /// Whether it may refuse a request. Even a binding that only warns may miss its parameter.
    pub fn may_refuse(&self) -> bool {
        let spec = &self.policy.spec;
        self.has_action(ValidationAction::Deny)
            || spec.param_kind.is_some()
            || !spec.audit_annotations.is_empty()
    }

    /// How many warnings it and its twin may give a request, if each binding has one parameter.
    pub fn most_warnings(&self) -> usize {
        let spec = &self.policy.spec;
        let own = self.bindings_that(ValidationAction::Warn).count() * spec.validations.len();
        let expressions = spec.validations.len() + spec.audit_annotations.len();
        let twin_bindings = self.twin.as_ref().map_or(0, |_| self.bindings.len());
        own + twin_bindings * expressions
    }

    /// Whether it denies requests for which a binding finds no parameter. The API server does that
    /// before it looks at any match condition.
    pub fn needs_parameter(&self) -> bool {
        let spec = &self.policy.spec;
        spec.param_kind.is_some()
            && spec.failure_policy == FailurePolicy::Fail
            && self.bindings.iter().any(Binding::denies_without_parameter)
    }
}

/// Whether an object is a twin, or the binding of one.
fn is_twin(object: &Value) -> bool {
    object.name().starts_with(twin::PREFIX)
}

#[cfg(test)]
mod tests;
