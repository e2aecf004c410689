//! Marks that say which validation a message came from.
//!
//! The API server reports only a failed validation's message. A fixed message tells its validation,
//! but a computed one does not. So for steps, and for nobody else, a computed message starts with
//! the validation's index. If the mark is missing, the API server has fallen back on the fixed
//! message, which it does silently when a `messageExpression` breaks.

use serde_json::Value;

use super::scope::{enclosed, is_step};
use crate::k8s::policy::{Policy, Validation};

const OPENING: &str = "[admitkit:";
/// The expression of a validation that has none. An empty result stands for the fixed message.
const NO_EXPRESSION: &str = "''";

/// The mark with this label.
pub fn mark(label: impl std::fmt::Display) -> String {
    format!("{OPENING}{label}]")
}

/// The label of a message's mark, and the rest of the message.
pub fn split(message: &str) -> Option<(&str, &str)> {
    let (label, rest) = message.strip_prefix(OPENING)?.split_once(']')?;
    Some((label, rest.trim()))
}

/// Marks the messages of a policy that would not tell their validation.
pub fn add(policy: &mut Value) {
    remove(policy);
    // The API server refuses a policy that cannot be read, and says why.
    let Ok(Policy { spec, .. }) = Policy::read(policy) else {
        return;
    };
    let messages: Vec<_> = spec
        .validations
        .iter()
        .map(Validation::fixed_message)
        .collect();
    for (index, validation) in spec.validations.iter().enumerate() {
        let is_shared = messages
            .iter()
            .filter(|other| **other == messages[index])
            .count()
            > 1;
        let expression = match validation.message_expression.as_deref() {
            Some(expression) if !expression.trim().is_empty() => expression,
            None if is_shared => NO_EXPRESSION,
            _ => continue,
        };
        policy["spec"]["validations"][index]["messageExpression"] =
            marked(index, expression).into();
    }
}

/// The bare expression on one side keeps its type, so the API server refuses what it would refuse.
fn marked(index: usize, expression: &str) -> String {
    let expression = enclosed(expression);
    format!(
        "{} ? '{}' + {expression} : {expression}",
        is_step(),
        mark(index)
    )
}

/// The author's expression, if this one is marked.
fn unmarked(expression: &str) -> Option<&str> {
    let rest = expression.strip_prefix(&is_step())?.strip_prefix(" ? '")?;
    let (_, twice) = rest.split_once("]' + ")?;
    let once = twice.get(..twice.len().checked_sub(" : ".len())? / 2)?;
    once.strip_prefix('(')?.strip_suffix("\n)")
}

pub fn is_marked(validation: &Validation) -> bool {
    validation
        .message_expression
        .as_deref()
        .and_then(unmarked)
        .is_some()
}

/// The `messageExpression` that a validation's author wrote.
pub fn authors_expression(validation: &Validation) -> Option<&str> {
    let stored = validation.message_expression.as_deref()?;
    Some(unmarked(stored).unwrap_or(stored)).filter(|own| *own != NO_EXPRESSION)
}

pub fn remove(policy: &mut Value) {
    let validations = policy
        .pointer_mut("/spec/validations")
        .and_then(Value::as_array_mut);
    for fields in validations
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        let stored = fields.get("messageExpression").and_then(Value::as_str);
        match stored.and_then(unmarked).map(str::to_owned) {
            Some(own) if own == NO_EXPRESSION => fields.remove("messageExpression"),
            Some(own) => fields.insert("messageExpression".into(), own.into()),
            None => None,
        };
    }
}
