//! Keeps a run's registrations and policies to its own requests, and apart from other runs' copies.

use serde_json::{Value, json};

use super::run_id::RunId;
use crate::{
    cluster::{
        discovery::Discovery,
        isolation::{Error, Origin, SCENARIO_LABEL, scope},
    },
    k8s::{
        object::Fields,
        policy::{Binding, Policy},
        rule::{Rule, Scope},
    },
    project::{manifests::Manifests, source::Place},
    transcript::policies,
};

pub struct Confinement<'a> {
    pub id: &'a RunId,
    pub manifests: &'a Manifests,
    pub discovery: &'a Discovery,
}

impl Confinement<'_> {
    pub fn apply(&self, object: &mut Value, origin: Origin, place: &Place) -> Result<(), Error> {
        if object.is_registration() {
            self.confine_hooks(object);
        } else if object.is_policy() {
            self.confine_policy(object, place)?;
        } else if object.is_policy_binding() {
            self.follow_policy(object, origin)?;
        } else {
            return Ok(());
        }
        // Two runs may install the same manifests, so each run's copies get their own names.
        if origin == Origin::Manifest {
            object["metadata"]["name"] = json!(format!("{}{}", object.name(), self.id.suffix()));
        }
        if object.is_policy() {
            policies::scope::instrument(object);
        }
        Ok(())
    }

    /// Without the `has`, a user with no groups would get an error.
    fn condition(&self) -> String {
        let group = self.id.group();
        format!("has(request.userInfo.groups) && '{group}' in request.userInfo.groups")
    }

    fn confine_hooks(&self, registration: &mut Value) {
        if let Some(Value::Array(hooks)) = registration.get_mut("webhooks") {
            for hook in hooks {
                scope::add_condition(hook, &self.condition());
            }
        }
    }

    fn confine_policy(&self, object: &mut Value, place: &Place) -> Result<(), Error> {
        scope::add_condition(&mut object["spec"], &self.condition());
        // The API server refuses a policy that cannot be read.
        let Ok(policy) = Policy::read(object) else {
            return Ok(());
        };
        if policy.spec.param_kind.is_none() {
            return Ok(());
        }
        // A missing parameter denies a request before any match condition is asked, so such a
        // policy is also kept to the scenarios' namespaces.
        if policy.rules().iter().any(|rule| self.is_for_cluster(rule)) {
            return Err(Error::Conflict(format!(
                "the policy at {place} has parameters and matches a cluster-scoped kind, so it \
                 could refuse other users' requests"
            )));
        }
        let rules = policy.rules().iter().cloned().map(|mut rule| {
            rule.scope = Scope::Namespaced;
            rule
        });
        let constraints = json!({
            "namespaceSelector": {"matchLabels": {SCENARIO_LABEL: self.id.name()}},
            "resourceRules": rules.collect::<Vec<_>>(),
        });
        json_patch::merge(&mut object["spec"]["matchConstraints"], &constraints);
        Ok(())
    }

    fn is_for_cluster(&self, rule: &Rule) -> bool {
        let mut resources = self.discovery.0.iter();
        rule.scope == Scope::Cluster
            || resources.any(|resource| !resource.namespaced && rule.names_resource(resource))
    }

    /// Points a binding at this run's copy of its policy.
    fn follow_policy(&self, object: &mut Value, origin: Origin) -> Result<(), Error> {
        let Ok(binding) = Binding::read(object) else {
            return Ok(());
        };
        let policy = binding.spec.policy_name;
        if self.manifests.has_policy(&policy) {
            object["spec"]["policyName"] = json!(format!("{policy}{}", self.id.suffix()));
        } else if origin == Origin::Manifest {
            return Err(Error::Conflict(format!(
                "{} would turn on a policy that is not among the manifests",
                object.title()
            )));
        }
        Ok(())
    }
}
