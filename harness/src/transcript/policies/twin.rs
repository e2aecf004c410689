//! A second policy that says aloud what its original keeps to itself.
//!
//! A validating policy's twin sees the same steps, and only warns: of each failed validation, each
//! error and each audit annotation, for each binding. A mutating policy's twin does not ignore its
//! errors, and applies only to a dry run that picks it in its original's place.

use serde_json::{Value, json};

use super::{
    BoundPolicy,
    marks::{self, mark},
    scope,
};
use crate::k8s::{
    object::Fields,
    policy::{Binding, Policy, ValidationAction},
    registration::{FailurePolicy, Phase},
};

pub const PREFIX: &str = "admitkit-twin-";
/// What starts the name of each variable that a twin adds. The rest is a mark's label.
pub const VARIABLE: &str = "admitkit_";
/// The label that stands for the match conditions.
pub const CONDITIONS: &str = "conditions";
/// What starts the label of an audit annotation, before its index.
pub const ANNOTATION: &str = "a";
/// What ends the label of a validation whose `messageExpression` broke.
pub const BROKEN: &str = "!";

pub fn name(policy: &Policy) -> String {
    format!("{PREFIX}{}", scope::short_digest(&policy.name))
}

pub fn is_needed(bound: &BoundPolicy) -> bool {
    let spec = &bound.policy.spec;
    if spec.failure_policy == FailurePolicy::Ignore {
        return true;
    }
    // Of a policy's denials the API server reports one, and its bindings and parameters come in any
    // order.
    let denying: Vec<_> = bound.bindings_that(ValidationAction::Deny).collect();
    let may_deny_twice = denying.len() > 1
        || (spec.param_kind.is_some() && denying.into_iter().any(Binding::selects_parameters));
    // An error quotes its expression, and a warning with a line break in it is never sent.
    let validations = spec.validations.iter().map(|one| &one.expression);
    let conditions = spec.match_conditions.iter().map(|one| &one.expression);
    let may_lose_error = bound.has_action(ValidationAction::Warn)
        && validations
            .chain(conditions)
            .any(|text| text.contains(char::is_control));
    may_deny_twice
        || may_lose_error
        || bound.has_action(ValidationAction::Audit)
        || !spec.audit_annotations.is_empty()
}

/// The twin and its bindings, made from the originals among `stored`. Binding N is `TWIN-N`.
pub fn objects(bound: &BoundPolicy, stored: &[Value]) -> Vec<Value> {
    let (policy, twin) = (&bound.policy, name(&bound.policy));
    let Some(original) = find(stored, policy.kind(), &policy.name) else {
        return Vec::new();
    };
    let mut spec = original["spec"].clone();
    spec["failurePolicy"] = "Fail".into();
    if policy.phase == Phase::Validating {
        make_telling(&mut spec, policy);
    } else {
        scope::remove_condition(&mut spec);
        let mut conditions =
            vec![json!({"name": scope::CONDITION, "expression": scope::is_picked(&twin)})];
        conditions.extend_from_slice(spec.items("/matchConditions"));
        spec["matchConditions"] = conditions.into();
    }
    let mut objects = vec![like(original, &twin, &spec)];
    for (index, binding) in bound.bindings.iter().enumerate() {
        if let Some(original) = find(stored, binding.kind(), &binding.name) {
            let spec = binding_spec(original, binding, &twin);
            objects.push(like(original, &format!("{twin}-{index}"), &spec));
        }
    }
    objects
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    objects
        .iter()
        .find(|object| object.name() == name && object.kind() == kind)
}

fn like(original: &Value, name: &str, spec: &Value) -> Value {
    let (api_version, kind) = (original.api_version(), original.kind());
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn binding_spec(original: &Value, binding: &Binding, twin: &str) -> Value {
    let mut spec = original["spec"].clone();
    spec["policyName"] = twin.into();
    if binding.phase == Phase::Validating {
        spec["validationActions"] = json!(["Warn"]);
    }
    if binding.spec.param_ref.is_some() {
        spec["paramRef"]["parameterNotFoundAction"] = "Allow".into();
    }
    spec
}

/// Moves each expression into a variable, since an error then names the variable and does not quote
/// the expression.
fn make_telling(spec: &mut Value, policy: &Policy) {
    let mut variables = spec.items("/variables").to_vec();
    let mut validations = Vec::new();
    let conditions = scope::users_conditions(spec).unwrap_or_else(|| "true".into());
    let applies = define(&mut variables, CONDITIONS, &conditions);
    validations.push(json!({"expression": format!("{applies} || !{applies}")}));

    for (index, validation) in policy.spec.validations.iter().enumerate() {
        let holds = define(&mut variables, &index.to_string(), &validation.expression);
        let mut telling =
            json!({"expression": format!("!{applies} || {holds}"), "message": mark(index)});
        if let Some(message) = marks::authors_expression(validation) {
            let message = scope::enclosed(message);
            telling["messageExpression"] = format!("'{}' + {message}", mark(index)).into();
            telling["message"] = mark(format!("{index}{BROKEN}")).into();
        }
        validations.push(telling);
    }
    for (index, annotation) in policy.spec.audit_annotations.iter().enumerate() {
        let label = format!("{ANNOTATION}{index}");
        let untyped = format!("dyn{}", scope::enclosed(&annotation.value_expression));
        let value = define(&mut variables, &label, &untyped);
        let one_line = format!(r"({value} + '').trim().replace('\n', ' ').replace('\t', ' ')");
        validations.push(json!({
            "expression": format!("!{applies} || {value} == null || {one_line} == ''"),
            "messageExpression": format!("'{}' + {one_line}", mark(&label)),
            "message": format!("{}(too long to show)", mark(&label)),
        }));
    }
    let telling = json!({
        "matchConditions": scope::step_conditions(spec),
        "variables": variables,
        "validations": validations,
        "auditAnnotations": null,
    });
    json_patch::merge(spec, &telling);
}

/// Adds a variable, and gives the CEL that reads it.
fn define(variables: &mut Vec<Value>, label: &str, expression: &str) -> String {
    variables.push(json!({"name": format!("{VARIABLE}{label}"), "expression": expression}));
    format!("variables.{VARIABLE}{label}")
}
