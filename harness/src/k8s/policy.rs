//! Admission policies, validating and mutating, and their bindings.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    object::Fields,
    registration::{FailurePolicy, MatchCondition, Phase},
    resource::TypeName,
    rule::Rule,
    view::{self, Malformed, null_as_default},
};

pub const VALIDATING_POLICY: &str = "ValidatingAdmissionPolicy";
pub const VALIDATING_BINDING: &str = "ValidatingAdmissionPolicyBinding";
pub const MUTATING_POLICY: &str = "MutatingAdmissionPolicy";
pub const MUTATING_BINDING: &str = "MutatingAdmissionPolicyBinding";

/// The kinds of policies and of their bindings.
pub const KINDS: [&str; 4] = [
    VALIDATING_POLICY,
    VALIDATING_BINDING,
    MUTATING_POLICY,
    MUTATING_BINDING,
];

/// Says which versions of Kubernetes have mutating policies, for whoever meets one that has not.
pub const MUTATING_VERSIONS: &str = "Kubernetes has it as v1alpha1 from 1.32, as v1beta1 from \
    1.34 and as v1 from 1.36; before 1.36, a cluster that admitkit does not start needs the \
    feature gate MutatingAdmissionPolicy and `--runtime-config`";

/// Whether a kind is that of mutating policies or of their bindings.
pub fn is_mutating_kind(kind: &str) -> bool {
    matches!(kind, MUTATING_POLICY | MUTATING_BINDING)
}

/// A policy or a binding: what both have, and the spec that tells them apart.
#[derive(Clone, Debug)]
pub struct Named<Spec> {
    pub name: String,
    pub phase: Phase,
    pub spec: Spec,
}

pub type Policy = Named<PolicySpec>;
pub type Binding = Named<BindingSpec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    pub param_kind: Option<TypeName>,
    #[serde(deserialize_with = "null_as_default")]
    pub match_constraints: MatchResources,
    #[serde(deserialize_with = "null_as_default")]
    pub match_conditions: Vec<MatchCondition>,
    #[serde(deserialize_with = "null_as_default")]
    pub failure_policy: FailurePolicy,
    #[serde(deserialize_with = "null_as_default")]
    pub validations: Vec<Validation>,
    #[serde(deserialize_with = "null_as_default")]
    pub audit_annotations: Vec<AuditAnnotation>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditAnnotation {
    pub key: String,
    pub value_expression: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MatchResources {
    #[serde(deserialize_with = "null_as_default")]
    pub resource_rules: Vec<Rule>,
    #[serde(deserialize_with = "null_as_default")]
    object_selector: LabelSelector,
}

impl MatchResources {
    /// Whether an object's label with this key has a say in whether it matches.
    pub fn selects_by(&self, key: &str) -> bool {
        let mut labels = self.object_selector.match_labels.iter().flatten();
        let mut expressions = self.object_selector.match_expressions.iter().flatten();
        labels.any(|(own, _)| own == key) || expressions.any(|expression| expression.key == key)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Validation {
    pub expression: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    reason: Option<String>,
}

impl Validation {
    /// What the API server says where no message is computed.
    pub fn fixed_message(&self) -> String {
        match self.message.as_deref().map(str::trim) {
            Some(message) if !message.is_empty() => message.to_owned(),
            _ => format!("failed expression: {}", self.expression.trim()),
        }
    }

    /// The HTTP status of a request that it denies.
    pub fn code(&self) -> u16 {
        match self.reason.as_deref() {
            Some("Unauthorized") => 401,
            Some("Forbidden") => 403,
            Some("RequestEntityTooLarge") => 413,
            _ => 422,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingSpec {
    pub policy_name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub validation_actions: Vec<ValidationAction>,
    pub param_ref: Option<ParamRef>,
    #[serde(deserialize_with = "null_as_default")]
    pub match_resources: MatchResources,
}

/// Which objects a binding gives its policy as parameters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParamRef {
    selector: Option<IgnoredAny>,
    parameter_not_found_action: Option<NotFoundAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum NotFoundAction {
    Allow,
    Deny,
}

/// What a binding does with a request that fails its policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum ValidationAction {
    Deny,
    Warn,
    Audit,
}

/// The part of a policy or binding that its spec is read from.
#[derive(Deserialize)]
struct Object<Spec> {
    spec: Option<Spec>,
}

impl<Spec: for<'de> Deserialize<'de> + Default> Named<Spec> {
    pub fn read(object: &Value) -> Result<Self, Malformed> {
        let Object { spec } = view::read(object)?;
        let phase = if is_mutating_kind(object.kind()) {
            Phase::Mutating
        } else {
            Phase::Validating
        };
        Ok(Self {
            name: object.name().to_owned(),
            phase,
            spec: spec.unwrap_or_default(),
        })
    }
}

impl Binding {
    pub fn kind(&self) -> &'static str {
        match self.phase {
            Phase::Mutating => MUTATING_BINDING,
            _ => VALIDATING_BINDING,
        }
    }

    /// Whether it may give its policy several parameters, each of which is tried.
    pub fn selects_parameters(&self) -> bool {
        self.spec
            .param_ref
            .as_ref()
            .is_some_and(|params| params.selector.is_some())
    }

    pub fn denies_without_parameter(&self) -> bool {
        let params = self.spec.param_ref.as_ref();
        params
            .is_some_and(|params| params.parameter_not_found_action != Some(NotFoundAction::Allow))
    }
}

impl Policy {
    pub fn kind(&self) -> &'static str {
        match self.phase {
            Phase::Mutating => MUTATING_POLICY,
            _ => VALIDATING_POLICY,
        }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.spec.match_constraints.resource_rules
    }

    pub fn is_bound_by(&self, binding: &Binding) -> bool {
        self.phase == binding.phase && self.name == binding.spec.policy_name
    }
}
