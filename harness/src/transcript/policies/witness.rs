//! Hooks of the harness' own that show when a hook's match conditions broke under `Ignore`.
//!
//! The API server then skips the hook without a word, as it does when a condition is false. So two
//! witnesses have the hook's rules and selectors: one with no condition, and one with the opposite
//! of the hook's. If the first is called, and neither the second nor the hook, the conditions were
//! neither true nor false.

use serde_json::{Value, json};

use super::scope;
use crate::{
    k8s::object::Fields,
    transcript::{Call, ServerDecision},
};

/// What starts the name under which the first witness calls, before the hook's own.
const MATCHED: &str = "matched.";
const DECLINED: &str = "declined.";

/// The name of the registration that holds another's witnesses. Mutating hooks run in the order of
/// their registrations' names, so they see the object as that one left it.
pub fn registration_name(original: &str) -> String {
    format!("{original}--admitkit")
}

pub fn is_needed_by(registration: &Value) -> bool {
    registration
        .items("/webhooks")
        .iter()
        .any(|hook| silent_conditions(hook).is_some())
}

/// A hook's conditions as one expression, if an error in them would pass unseen.
fn silent_conditions(hook: &Value) -> Option<String> {
    scope::users_conditions(hook).filter(|_| hook["failurePolicy"] == "Ignore")
}

/// The witnesses that a registration needs. `client` says how a witness of some name is called.
pub fn hooks(registration: &Value, client: impl Fn(&str) -> Value) -> Vec<Value> {
    let mut witnesses = Vec::new();
    for hook in registration.items("/webhooks") {
        let Some(conditions) = silent_conditions(hook) else {
            continue;
        };
        let opposite = json!({"name": "opposite", "expression": format!("!({conditions})")});
        for (role, condition) in [(MATCHED, None), (DECLINED, Some(opposite))] {
            let name = format!("{role}{}", hook.text("/name"));
            let mut conditions = scope::step_conditions(hook);
            conditions.extend(condition);
            let mut witness = hook.clone();
            witness["clientConfig"] = client(&name);
            witness["name"] = name.into();
            witness["matchConditions"] = conditions.into();
            witness["admissionReviewVersions"] = json!(["v1"]);
            witnesses.push(witness);
        }
    }
    witnesses
}

/// The hooks that were skipped for an error, given the names of the witnesses that were called.
pub fn skipped_hooks(called: &[&str], calls: &[Call]) -> Vec<ServerDecision> {
    let mut hooks: Vec<_> = called
        .iter()
        .filter_map(|name| name.strip_prefix(MATCHED))
        .collect();
    hooks.retain(|hook| {
        let has_declined = called
            .iter()
            .any(|name| name.strip_prefix(DECLINED) == Some(hook));
        !has_declined && calls.iter().all(|call| call.hook != *hook)
    });
    hooks.sort_unstable();
    hooks.dedup();
    let hooks = hooks.into_iter().map(str::to_owned);
    hooks
        .map(|hook| ServerDecision::SkippedHook { hook })
        .collect()
}
