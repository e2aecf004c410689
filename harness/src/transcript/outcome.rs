//! Works out how a request ended, from the API server's reply and what else was seen.

use std::collections::HashMap;

use serde_json::Value;

use super::{Call, Decision, Effect, Record, Ruling, diff, policies::is_evaluation_error, server};
use crate::{
    k8s::{
        cel_rule::CelRule,
        object::{self, Fields},
        registration::Phase,
    },
    project::scenario::Outcome,
};

/// The API server's words for a call that broke.
const BROKEN_CALL: [&str; 2] = ["failed calling webhook \"", "conversion webhook for "];

impl Record {
    /// Fills in the result. `others` are the decisions that neither the tap nor the reply shows.
    pub fn conclude(&mut self, code: u16, body: Value, calls: Vec<Call>, others: Vec<Decision>) {
        self.code = code;
        self.warnings.sort();
        if code < 300 {
            self.object = Some(body);
        } else {
            body.text("/message").clone_into(&mut self.message);
            self.causes = body.items("/details/causes").to_vec();
        }
        self.decisions = last_round(calls).into_iter().map(Decision::Hook).collect();
        self.decisions.extend(others);
        self.outcome = self.classify();
        let is_own_refusal = self.outcome == Outcome::Invalid;
        let (message, causes) = if is_own_refusal {
            (self.message.as_str(), self.causes.as_slice())
        } else {
            ("", &[][..])
        };
        let own = server::decisions(message, causes, &self.warnings);
        self.decisions.extend(own.into_iter().map(Decision::Server));
        self.sort_decisions();
        self.find_lost_changes();
    }

    /// Names the CEL rules, among those of the object's CRD, for which it was refused.
    pub fn add_broken_rules(&mut self, rules: &[CelRule]) {
        let broken = server::broken_rules(&self.causes, rules);
        self.decisions
            .extend(broken.into_iter().map(Decision::Server));
        self.sort_decisions();
    }

    fn classify(&self) -> Outcome {
        if self.decisions.iter().any(is_failure) {
            return Outcome::Failed;
        }
        if self.code < 300 {
            return Outcome::Allowed;
        }
        if self.untapped_denial().is_some() || self.decisions.iter().any(Decision::is_denial) {
            return Outcome::Denied;
        }
        let has_broken_call = BROKEN_CALL.iter().any(|words| self.message.contains(words));
        let has_broken_condition = self.code == 403 && is_evaluation_error(&self.message);
        // The patch applied, but left something that is not an object of this kind.
        let last_call = self.calls().next_back();
        let has_bad_patch =
            self.code == 500 && last_call.is_some_and(|call| call.patched.is_some());
        if has_broken_call || has_broken_condition || has_bad_patch {
            Outcome::Failed
        } else {
            Outcome::Invalid
        }
    }

    /// The hook that the API server's message says denied, and the hook's own words.
    pub(super) fn untapped_denial(&self) -> Option<(&str, &str)> {
        let rest = self.message.strip_prefix("admission webhook \"")?;
        let (hook, rest) = rest.split_once("\" denied the request")?;
        Some((hook, rest.strip_prefix(": ").unwrap_or_default()))
    }

    /// Compares each mutation with the object as it was stored, or else as validators saw it.
    fn find_lost_changes(&mut self) {
        if self.mutations().next().is_none() {
            return;
        }
        let validated = self.calls().find(|call| call.phase == Phase::Validating);
        let Some(last) = self.object.as_ref().or(validated.map(Call::object)) else {
            return;
        };
        let last = without_server_metadata(last);
        for decision in &mut self.decisions {
            let Some(change) = decision.change() else {
                continue;
            };
            // Another version, or a subresource's kind, has other fields.
            if change.after.api_version() != last.api_version()
                || change.after.kind() != last.kind()
            {
                continue;
            }
            let after = without_server_metadata(change.after);
            let mut found = diff::lost("", change.before, &after, &last);
            found.sort_by(|a, b| a.path.cmp(&b.path));
            if let Decision::Hook(Call { lost, .. })
            | Decision::Policy(Ruling {
                effect: Effect::Changed { lost, .. },
                ..
            }) = decision
            {
                *lost = found;
            }
        }
    }

    /// Whether the API server refused for a reason that is not about the object, such as a 404, a
    /// 409 or RBAC.
    pub fn is_unrelated_refusal(&self) -> bool {
        let is_rbac = self.code == 403 && self.message.contains("forbidden: User \"");
        self.outcome == Outcome::Invalid && (is_rbac || !matches!(self.code, 400 | 403 | 413 | 422))
    }
}

/// Whether something broke. A `fault` on a hook that fails open is what the step asked for.
fn is_failure(decision: &Decision) -> bool {
    let is_excused = decision
        .call()
        .is_some_and(|call| call.injected && !call.fails_closed);
    decision.is_broken() && !is_excused
}

fn without_server_metadata(object: &Value) -> Value {
    let mut object = object.clone();
    object::strip_server_metadata(&mut object);
    object
}

/// The API server first runs the hooks on its cached object, and again if that was stale. Only the
/// last round counts.
fn last_round(mut calls: Vec<Call>) -> Vec<Call> {
    let mut last_versions = HashMap::new();
    for old in calls.iter().map(Call::old_object) {
        last_versions.insert(old.name().to_owned(), old.resource_version().to_owned());
    }
    calls.retain(|call| {
        let old = call.old_object();
        last_versions[old.name()] == old.resource_version()
    });
    // Validating hooks run side by side, and so do the deletes of a collection.
    calls.sort_by_cached_key(|call| {
        let by_name = (call.phase == Phase::Validating).then(|| (call.hook.clone(), call.route));
        (call.old_object().name().to_owned(), call.phase, by_name)
    });
    calls.dedup_by(|a, b| {
        let is_same_object = a.old_object().name() == b.old_object().name();
        a.phase == Phase::Validating && a.route == b.route && is_same_object
    });
    calls
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transcript::{
        Verdict,
        samples::{allowing, concluded, denying},
    };

    #[test]
    fn tells_who_refused_from_the_message_alone() {
        let policy =
            "c is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request";
        for (code, message, outcome) in [
            (
                400,
                "admission webhook \"h\" denied the request: no".to_owned(),
                Outcome::Denied,
            ),
            (422, format!("{policy}: no"), Outcome::Denied),
            (
                422,
                format!("{policy}: expression 'a' resulted in error: b"),
                Outcome::Failed,
            ),
            (
                403,
                "forbidden: expression 'a' resulted in error: b".to_owned(),
                Outcome::Failed,
            ),
            (
                500,
                "failed calling webhook \"h\": EOF".to_owned(),
                Outcome::Failed,
            ),
            (
                422,
                "ConfigMap \"c\" is invalid".to_owned(),
                Outcome::Invalid,
            ),
        ] {
            let record = concluded(code, json!({"message": message}), Vec::new());
            assert_eq!(record.outcome, outcome, "{message}");
        }
    }

    #[test]
    fn a_call_that_broke_fails_the_step_unless_a_fault_asked_a_hook_that_fails_open() {
        let (cause, detail) = Default::default();
        let verdict = Verdict::Broke {
            cause,
            detail,
            protocol: false,
        };
        let ignored = Call {
            verdict,
            fails_closed: false,
            ..allowing("h")
        };
        let asked = Call {
            injected: true,
            ..ignored.clone()
        };
        assert_eq!(
            concluded(201, json!({}), vec![ignored]).outcome,
            Outcome::Failed
        );
        assert_eq!(
            concluded(201, json!({}), vec![asked]).outcome,
            Outcome::Allowed
        );
    }

    #[test]
    fn a_round_on_a_stale_object_does_not_count() {
        let calls = [
            (denying("b", 400, "stale"), "1"),
            (allowing("b"), "2"),
            (allowing("a"), "2"),
        ];
        let calls = calls.map(|(mut call, version)| {
            call.request["request"]["oldObject"] =
                json!({"metadata": {"resourceVersion": version}});
            call
        });
        let record = concluded(200, json!({}), calls.into());
        let hooks: Vec<_> = record.calls().map(|call| call.hook.as_str()).collect();
        assert_eq!((hooks, record.objectors().count()), (vec!["a", "b"], 0));
    }
}
