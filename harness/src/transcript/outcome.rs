//! Works out how a request ended, from the API server's reply and the tap's records.

use std::collections::HashMap;

use serde_json::Value;

use super::{Call, Decision, Effect, Record, Ruling, ServerDecision, Verdict, diff};
use crate::{
    manifest::Phase,
    object::{self, Fields},
    scenario::Outcome,
};

/// The API server's words for a call that broke.
const BROKEN_CALL: [&str; 2] = ["failed calling webhook \"", "conversion webhook for "];
/// Its words for a policy or a match condition that could not be evaluated.
const BROKEN_POLICY: [&str; 6] = [
    "' resulted in error: ",
    "compilation error: ",
    "compilation failed: ",
    "failed to configure policy",
    "failed to configure binding",
    "running out of cost budget",
];

const POLICY_WARNING: &str = "Validation failed for ValidatingAdmissionPolicy '";

impl Record {
    pub fn conclude(&mut self, code: u16, body: Value, calls: Vec<Call>) {
        self.code = code;
        self.decisions = last_round(calls).into_iter().map(Decision::Hook).collect();
        self.warnings.sort();
        for warning in &self.warnings {
            if let Some((policy, rest)) = warning
                .strip_prefix(POLICY_WARNING)
                .and_then(|rest| rest.split_once('\''))
                && let Some((_, message)) = rest.split_once("': ")
            {
                let effect = Effect::Warned {
                    message: message.to_owned(),
                };
                self.decisions.push(Decision::Policy(Ruling {
                    policy: policy.to_owned(),
                    effect,
                }));
            }
        }
        if code < 300 {
            self.object = Some(body);
        } else {
            body.text("/message").clone_into(&mut self.message);
            let policy = self
                .message
                .split_once("AdmissionPolicy '")
                .and_then(|(_, rest)| rest.split_once('\''))
                .filter(|_| !self.message.starts_with("admission webhook"));
            if let Some((policy, rest)) = policy {
                let message = rest
                    .split_once("denied request: ")
                    .map_or("", |(_, text)| text)
                    .to_owned();
                let effect = if BROKEN_POLICY
                    .iter()
                    .any(|words| self.message.contains(words))
                {
                    Effect::Broke { detail: message }
                } else {
                    Effect::Denied { code, message }
                };
                self.decisions.push(Decision::Policy(Ruling {
                    policy: policy.to_owned(),
                    effect,
                }));
            }
            let mut fields: Vec<_> = body
                .items("/details/causes")
                .iter()
                .map(|cause| cause.text("/field").to_owned())
                .collect();
            // Rules on the whole object have no field, which Go prints as <nil>.
            fields.retain(|field| !matches!(field.as_str(), "" | "<nil>"));
            fields.sort();
            fields.dedup();
            if !fields.is_empty() {
                self.decisions
                    .push(Decision::Server(ServerDecision::RefusedFields(fields)));
            }
        }
        self.outcome = self.classify();
        self.find_lost_changes();
    }

    fn classify(&self) -> Outcome {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.message.contains(phrase));
        let is_denial = self.message.starts_with("admission webhook \"")
            && self.message.contains("\" denied the request");
        if self
            .calls()
            .any(|call| call.is_broken() && (call.fails_closed || !call.injected))
        {
            Outcome::Failed
        } else if self.code < 300 {
            Outcome::Allowed
        } else if is_denial
            || self
                .calls()
                .any(|call| matches!(call.verdict, Verdict::Denied { .. }))
        {
            Outcome::Denied
        } else if says(&BROKEN_CALL)
            || says(&BROKEN_POLICY) && (self.objecting_policy().is_some() || self.code == 403)
        {
            Outcome::Failed
        } else if self.objecting_policy().is_some() {
            Outcome::Denied
        } else if self.code == 500
            && self
                .calls()
                .next_back()
                .is_some_and(|call| call.patched.is_some())
        {
            // The patch applied, but left something that is not an object of this kind.
            Outcome::Failed
        } else {
            Outcome::Invalid
        }
    }

    fn find_lost_changes(&mut self) {
        let validated = self
            .calls()
            .find(|call| call.phase == Phase::Validating)
            .map(Call::object);
        let is_patched = self.calls().any(|call| call.patched.is_some());
        let Some(mut last) = self
            .object
            .as_ref()
            .or(validated)
            .filter(|_| is_patched)
            .cloned()
        else {
            return;
        };
        object::strip_server_metadata(&mut last);
        for decision in &mut self.decisions {
            let Decision::Hook(call) = decision else {
                continue;
            };
            let same_type = |patched: &&Value| {
                patched.api_version() == last.api_version() && patched.kind() == last.kind()
            };
            if let Some(mut patched) = call.patched.as_ref().filter(same_type).cloned() {
                object::strip_server_metadata(&mut patched);
                call.lost = diff::lost("", call.object(), &patched, &last);
                call.lost.sort_by(|a, b| a.path.cmp(&b.path));
            }
        }
    }

    /// Whether the API server refused for a reason that is not about the object, such as a 404, a 409 or RBAC.
    pub fn is_unrelated_refusal(&self) -> bool {
        let is_rbac = self.code == 403 && self.message.contains("forbidden: User \"");
        self.outcome == Outcome::Invalid && (is_rbac || !matches!(self.code, 400 | 403 | 413 | 422))
    }
}

/// The API server first runs the hooks on its cached object, and again if that was stale. Only the last round counts.
fn last_round(mut calls: Vec<Call>) -> Vec<Call> {
    let old = |call: &Call| {
        (
            call.old_object().name().to_owned(),
            call.old_object().resource_version().to_owned(),
        )
    };
    let last: HashMap<_, _> = calls.iter().map(old).collect();
    calls.retain(|call| {
        last.get(call.old_object().name())
            .is_some_and(|v| v == call.old_object().resource_version())
    });
    // Validating hooks run side by side, and so do the deletes of a collection.
    calls.sort_by_cached_key(|call| {
        (
            old(call).0,
            call.phase,
            (call.phase == Phase::Validating).then(|| (call.hook.clone(), call.route)),
        )
    });
    calls.dedup_by(|a, b| a.phase == Phase::Validating && a.route == b.route && old(a) == old(b));
    calls
}
