//! Hooks, as webhook configurations ("registrations") and converting CRDs declare them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    crd,
    object::{Fields, MUTATING, VALIDATING},
    operation::Operation,
    resource::Resource,
    rule::Rule,
    view::{self, Malformed, null_as_default},
};

/// What the API server allows a hook that states no time-out.
const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
const CONVERSION_POINTER: &str = "/spec/conversion/webhook";

/// When the API server calls a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Mutating,
    Validating,
    Conversion,
}

impl Phase {
    /// The kind of the objects that declare hooks of this phase.
    pub fn owner_kind(self) -> &'static str {
        match self {
            Self::Mutating => MUTATING,
            Self::Validating => VALIDATING,
            Self::Conversion => crd::KIND,
        }
    }
}

/// What happens to a request when its hook or policy breaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

/// A CEL expression that must be true for a hook or policy to apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// One hook.
#[derive(Clone, Debug)]
pub struct Hook {
    /// A conversion hook has its CRD's name.
    pub name: String,
    pub phase: Phase,
    /// The name of the registration or CRD that declares it.
    pub owner: String,
    /// Where its owner declares it, as a JSON Pointer.
    pub pointer: String,
    pub target: Target,
    pub fails_closed: bool,
    pub timeout: Duration,
    pub rules: Vec<Rule>,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
    /// What is at `pointer`, as it was written.
    pub declaration: Value,
}

/// Where production would send a hook's calls.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The namespace and name of its Service, unless it is called by URL.
    pub service: Option<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Declaration {
    name: String,
    #[serde(deserialize_with = "null_as_default")]
    client_config: ClientConfig,
    #[serde(deserialize_with = "null_as_default")]
    failure_policy: FailurePolicy,
    timeout_seconds: Option<u64>,
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<Rule>,
    #[serde(deserialize_with = "null_as_default")]
    namespace_selector: LabelSelector,
    #[serde(deserialize_with = "null_as_default")]
    object_selector: LabelSelector,
    #[serde(deserialize_with = "null_as_default")]
    match_conditions: Vec<MatchCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    service: ServiceReference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceReference {
    namespace: String,
    name: String,
}

/// The hooks that an object declares. Most objects declare none.
pub fn hooks_of(object: &Value) -> Result<Vec<Hook>, Malformed> {
    if object.converts() {
        let hook = Hook::read(object, Phase::Conversion, CONVERSION_POINTER.to_owned())?;
        let name = object.name().to_owned();
        return Ok(vec![Hook { name, ..hook }]);
    }
    if !object.is_registration() {
        return Ok(Vec::new());
    }
    let phase = if object.kind() == MUTATING {
        Phase::Mutating
    } else {
        Phase::Validating
    };
    (0..object.items("/webhooks").len())
        .map(|index| Hook::read(object, phase, format!("/webhooks/{index}")))
        .collect()
}

impl Hook {
    fn read(owner: &Value, phase: Phase, pointer: String) -> Result<Self, Malformed> {
        let written = owner.pointer(&pointer).unwrap_or(&Value::Null);
        let declaration = view::read::<Option<Declaration>>(written).map_err(|mut error| {
            error.path.splice(0..0, super::pointer::keys(&pointer));
            error
        })?;
        let declaration = declaration.unwrap_or_default();
        let seconds = declaration.timeout_seconds;
        Ok(Self {
            name: declaration.name,
            phase,
            owner: owner.name().to_owned(),
            pointer,
            target: declaration.client_config.into(),
            fails_closed: declaration.failure_policy == FailurePolicy::Fail,
            timeout: Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            rules: declaration.rules,
            namespace_selector: declaration.namespace_selector,
            object_selector: declaration.object_selector,
            match_conditions: declaration.match_conditions,
            declaration: written.clone(),
        })
    }

    /// Whether one of its rules applies. Selectors and match conditions may still leave it out.
    pub fn applies_to(&self, operation: Operation, resource: &Resource, subresource: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.matches(operation, resource, subresource))
    }

    /// Whether `other` is this hook again, or is aimed at one of its resources.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.name == other.name
            || self
                .rules
                .iter()
                .any(|ours| other.rules.iter().any(|theirs| ours.overlaps(theirs)))
    }
}

impl From<ClientConfig> for Target {
    fn from(client: ClientConfig) -> Self {
        let ServiceReference { namespace, name } = client.service;
        Self {
            service: client.url.is_none().then_some((namespace, name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn registration(hooks: &Value) -> Value {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": MUTATING,
            "metadata": {"name": "owner"},
            "webhooks": hooks,
        })
    }

    #[test]
    fn absent_and_null_fields_get_the_api_servers_defaults() {
        let service = json!({"namespace": "a", "name": "b", "path": null});
        let hook = json!({"name": "x", "rules": null, "clientConfig": {"service": service}});
        let hooks = hooks_of(&registration(&json!([hook]))).unwrap();
        assert_eq!(hooks[0].phase, Phase::Mutating);
        assert_eq!(hooks[0].timeout, Duration::from_secs(10));
        assert_eq!(hooks[0].target.service, Some(("a".into(), "b".into())));
        assert!(hooks[0].fails_closed);
    }

    #[test]
    fn a_mistyped_value_is_not_read_as_empty() {
        let hooks = json!([{}, {"failurePolicy": "ignore"}]);
        let error = hooks_of(&registration(&hooks)).unwrap_err();
        assert_eq!(error.path, ["webhooks", "1", "failurePolicy"]);
    }

    #[test]
    fn a_conversion_hook_has_its_crds_name() {
        let webhook = json!({"clientConfig": {"url": "https://a/convert"}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "gadgets.example.com"},
            "spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}},
        });
        let hooks = hooks_of(&crd).unwrap();
        assert_eq!(hooks[0].name, "gadgets.example.com");
        assert_eq!(hooks[0].target.service, None);
    }
}
