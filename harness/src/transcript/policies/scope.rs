//! How a request picks the policies that apply to it.
//!
//! The request's user has an extra that lists them, and each policy's first match condition reads
//! it. A missing parameter denies before any condition is asked, so a policy with parameters can
//! also be left out by a label on the namespace.

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::marks;
use crate::{k8s::object::Fields, transcript::TAG};

/// The name of the match condition that the harness puts first in a hook or policy.
pub const CONDITION: &str = "admitkit/scope";
/// The key of the user's extra that picks policies. Without it, all apply.
pub const PICK_KEY: &str = "admitkit/policies";
/// What starts the key of each namespace label that leaves a policy out.
pub const WITHOUT_LABEL: &str = "admitkit/without-";
const EXTRA: &str = "request.userInfo.extra";
const EXPRESSIONS: &str = "/spec/matchConstraints/namespaceSelector/matchExpressions";

/// The extra's value. It is one text, since the API server authorizes each value on its own.
pub fn picking<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    format!(",{},", names.join(","))
}

/// The key of the namespace label that leaves this policy out.
pub fn without_label(policy: &str) -> String {
    format!("{WITHOUT_LABEL}{}", short_digest(policy))
}

/// Stands for a name where that may be too long.
pub(super) fn short_digest(name: &str) -> String {
    hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..6])
}

/// CEL that is true of a request that the harness sends.
pub(super) fn is_step() -> String {
    has_extra(TAG)
}

/// CEL that is true only of a request that picks this name.
pub fn is_picked(name: &str) -> String {
    format!("{} && {}", has_extra(PICK_KEY), lists(name))
}

fn has_extra(key: &str) -> String {
    format!("has({EXTRA}) && '{key}' in {EXTRA}")
}

fn lists(name: &str) -> String {
    let item = Value::from(picking([name]));
    format!("{EXTRA}['{PICK_KEY}'][0].contains({item})")
}

/// Lets requests pick a policy, and marks its messages. It must have the harness' condition anew.
pub fn instrument(policy: &mut Value) {
    let name = policy.name().to_owned();
    let Some(Value::String(condition)) =
        own_condition(policy).and_then(|c| c.get_mut("expression"))
    else {
        return;
    };
    let has_pick = has_extra(PICK_KEY);
    *condition = format!("({condition}) && (!({has_pick}) || {})", lists(&name));
    marks::add(policy);
    if policy["spec"]["paramKind"].is_object() && policy["spec"]["matchConstraints"].is_object() {
        let mut expressions = users_expressions(policy);
        expressions.push(json!({"key": without_label(&name), "operator": "DoesNotExist"}));
        let constraints = json!({"namespaceSelector": {"matchExpressions": expressions}});
        json_patch::merge(&mut policy["spec"]["matchConstraints"], &constraints);
    }
}

fn own_condition(policy: &mut Value) -> Option<&mut Value> {
    let first = policy.pointer_mut("/spec/matchConditions/0")?;
    (first["name"] == CONDITION).then_some(first)
}

fn users_expressions(policy: &Value) -> Vec<Value> {
    let all = policy.items(EXPRESSIONS).iter();
    all.filter(|one| !one.text("/key").starts_with(WITHOUT_LABEL))
        .cloned()
        .collect()
}

/// Gives a policy back as its author wrote it.
pub fn restore(policy: &mut Value) {
    marks::remove(policy);
    let expressions = users_expressions(policy);
    if let Some(selector) = policy.pointer_mut("/spec/matchConstraints/namespaceSelector") {
        set_list(selector, "matchExpressions", expressions);
    }
    if let Some(spec) = policy.get_mut("spec") {
        remove_condition(spec);
    }
}

/// Takes the harness' condition out of a hook or a policy's spec.
pub fn remove_condition(owner: &mut Value) {
    let all = owner.items("/matchConditions").iter();
    let users = all
        .filter(|one| one["name"] != CONDITION)
        .cloned()
        .collect();
    set_list(owner, "matchConditions", users);
}

/// The API server leaves an empty list out.
fn set_list(owner: &mut Value, key: &str, items: Vec<Value>) {
    let Some(fields) = owner.as_object_mut() else {
        return;
    };
    if items.is_empty() {
        fields.remove(key);
    } else {
        fields.insert(key.to_owned(), items.into());
    }
}

/// CEL that is true when all the author's conditions of a hook or a policy's spec are. Like the API
/// server, `&&` forgives an error where another condition is false.
pub(super) fn users_conditions(owner: &Value) -> Option<String> {
    let all = owner.items("/matchConditions").iter();
    let users = all.filter(|one| one["name"] != CONDITION);
    let expressions: Vec<_> = users.map(|one| enclosed(one.text("/expression"))).collect();
    (!expressions.is_empty()).then(|| expressions.join(" && "))
}

/// The conditions that keep a twin or a witness to the steps that its original may see.
pub(super) fn step_conditions(owner: &Value) -> Vec<Value> {
    let all = owner.items("/matchConditions").iter();
    let mut conditions: Vec<_> = all
        .filter(|one| one["name"] == CONDITION)
        .cloned()
        .collect();
    conditions.push(json!({"name": "admitkit/step", "expression": is_step()}));
    conditions
}

/// An expression as one operand. The line break ends a comment that it may end in.
pub(super) fn enclosed(expression: &str) -> String {
    format!("({expression}\n)")
}
