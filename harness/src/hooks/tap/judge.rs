//! Reads a hook's answer as the API server does.

use std::{fmt::Display, ops::RangeInclusive};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::{answer::Answer, patch};
use crate::{
    k8s::{object::Fields, registration::Phase},
    transcript::{Call, Verdict},
};

/// The statuses whose body the API server's client reads as an answer.
const SUCCESS: RangeInclusive<u16> = 200..=206;
/// The API server raises a denial's code to this.
const LOWEST_DENIAL_CODE: u16 = 400;

/// An AdmissionReview's `response`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response {
    uid: Option<String>,
    allowed: Option<bool>,
    status: Option<Status>,
    patch: Value,
    patch_type: Option<String>,
    warnings: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: Option<i32>,
    message: Option<String>,
    reason: Option<String>,
}

/// Completes a call with its answer, or with the reason why the connection gave none.
pub fn judge(call: &mut Call, answer: &Result<Answer, String>) {
    call.duration = call.started.elapsed();
    call.verdict = match answer {
        Ok(answer) => read(call, answer).unwrap_or_else(|broken| broken),
        Err(detail) => failure("the connection failed", detail),
    };
}

/// The verdict on a hook that gave no answer to the review.
fn failure(cause: &str, detail: impl Display) -> Verdict {
    Verdict::Broke {
        cause: cause.to_owned(),
        detail: detail.to_string(),
        protocol: false,
    }
}

/// The verdict on a hook that answered, but not as the protocol demands.
fn violation(cause: &str, detail: impl Display) -> Verdict {
    Verdict::Broke {
        cause: cause.to_owned(),
        detail: detail.to_string(),
        protocol: true,
    }
}

/// Both results are verdicts, so that `?` can stop at the first thing that is broken.
fn read(call: &mut Call, answer: &Answer) -> Result<Verdict, Verdict> {
    let code = answer.status.as_u16();
    if !SUCCESS.contains(&code) {
        return Err(failure(&format!("it answered HTTP {code}"), quote(answer)));
    }
    call.response = serde_json::from_slice(&answer.body)
        .map_err(|_| violation("its answer is not JSON", quote(answer)))?;
    let response = Option::<Response>::deserialize(&call.response["response"])
        .map_err(|error| violation("its answer is not an AdmissionReview", error))?
        .ok_or_else(|| violation("its answer has no `response`", ""))?;
    let patch = patch_bytes(&response.patch);
    let patch = patch.ok_or_else(|| violation("its patch is not base64", ""))?;
    // For v1beta1 the API server checks none of this.
    if call.request.api_version() == "admission.k8s.io/v1"
        && let Some(cause) = envelope_fault(call, &response, &patch)
    {
        return Err(violation(cause, ""));
    }
    call.warnings = response.warnings.unwrap_or_default();

    let status = response.status.unwrap_or_default();
    // Some serialisers leave out a `false`, but then an error code shows what was meant.
    if response.allowed.is_none() && status.error_code().is_none() {
        // The API server takes this for a denial, so no failurePolicy applies.
        call.fails_closed = true;
        return Err(violation("its answer has no `allowed`", ""));
    }
    if response.allowed != Some(true) {
        return Ok(denial(status));
    }
    if call.phase == Phase::Mutating && !patch.is_empty() {
        apply(call, &patch)?;
    }
    Ok(Verdict::Allowed)
}

/// The whole body. It is cut short only after redaction, which would not know half a secret.
fn quote(answer: &Answer) -> String {
    String::from_utf8_lossy(&answer.body).trim().to_owned()
}

/// Go reads bytes from base64 or from an array of numbers, and kube-rs sends the latter.
fn patch_bytes(patch: &Value) -> Option<Vec<u8>> {
    match patch {
        Value::Null => Some(Vec::new()),
        Value::String(text) => STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
        other => Vec::deserialize(other).ok(),
    }
}

/// The first thing that the API server would find wrong around the verdict.
fn envelope_fault(call: &Call, response: &Response, patch: &[u8]) -> Option<&'static str> {
    if response.uid.as_deref() != call.request["request"]["uid"].as_str() {
        return Some("its answer has the wrong uid");
    }
    if call.response.api_version() != call.request.api_version() {
        return Some("its answer has the wrong apiVersion");
    }
    if call.response.kind() != "AdmissionReview" {
        return Some("its answer has the wrong kind");
    }
    match (patch, response.patch_type.as_deref()) {
        ([], None) => None,
        _ if call.phase == Phase::Validating => Some("it validates, but sent a patch"),
        (_, None) => Some("its patch has no patchType"),
        ([], Some(_)) => Some("it sent a patchType without a patch"),
        (_, Some("JSONPatch")) => None,
        (_, Some(_)) => Some("its patchType is not JSONPatch"),
    }
}

impl Status {
    /// The code, if it is one of an error.
    fn error_code(&self) -> Option<u16> {
        let code = u16::try_from(self.code?).ok()?;
        (code >= LOWEST_DENIAL_CODE).then_some(code)
    }
}

fn denial(status: Status) -> Verdict {
    let code = status.error_code().unwrap_or(LOWEST_DENIAL_CODE);
    let message = status.message.filter(|message| !message.is_empty());
    let message = message.or(status.reason).unwrap_or_default();
    // controller-runtime turns a handler's panic into a denial.
    if code == 500 && message.starts_with("panic: ") {
        return failure("it panicked", message);
    }
    Verdict::Denied { code, message }
}

/// Notes in the call what its patch does to the object.
fn apply(call: &mut Call, patch: &[u8]) -> Result<(), Verdict> {
    let operations: Option<Vec<patch::Operation>> = serde_json::from_slice(patch)
        .map_err(|error| violation("its patch is no JSON Patch", error))?;
    match patch::apply(call.object(), &operations.unwrap_or_default()) {
        Ok(patched) => {
            call.patched = (patched != *call.object()).then_some(patched);
            Ok(())
        }
        Err(detail) => {
            // No failurePolicy excuses this.
            call.fails_closed = true;
            Err(violation("its patch does not apply", detail))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::hooks::{destination::Destination, tap::Route};

    /// The call of a hook that fails open, and whose `response` has these fields.
    fn call(phase: Phase, fields: &Value) -> Call {
        let route = Route {
            owner: String::new(),
            hook: String::new(),
            phase,
            fails_closed: false,
            timeout: Duration::ZERO,
            destination: Destination::default(),
        };
        let mut review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {"uid": "u", "object": {"a": 1}},
            "response": {"uid": "u"},
        });
        let mut call = route.unanswered(0, review.clone());
        json_patch::merge(&mut review["response"], fields);
        judge(&mut call, &Ok(Answer::json(review.to_string())));
        call
    }

    fn patching(patch: &Value) -> Value {
        let patch = STANDARD.encode(patch.to_string());
        json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
    }

    #[test]
    fn names_what_is_wrong_with_an_answer() {
        let lost = patching(&json!([{"op": "remove", "path": "/b"}]));
        for (fields, cause, fails_closed) in [
            (json!({}), "its answer has no `allowed`", true),
            (
                json!({"status": {"message": "ok"}}),
                "its answer has no `allowed`",
                true,
            ),
            (
                json!({"allowed": true, "uid": "v"}),
                "its answer has the wrong uid",
                false,
            ),
            (
                json!({"allowed": "yes"}),
                "its answer is not an AdmissionReview",
                false,
            ),
            (
                json!({"allowed": true, "patch": "W10="}),
                "its patch has no patchType",
                false,
            ),
            (patching(&json!({})), "its patch is no JSON Patch", false),
            (lost, "its patch does not apply", true),
        ] {
            let call = call(Phase::Mutating, &fields);
            let Verdict::Broke { cause: found, .. } = &call.verdict else {
                panic!("{fields} gave {:?}", call.verdict);
            };
            assert_eq!((found.as_str(), call.fails_closed), (cause, fails_closed));
        }
    }

    #[test]
    fn a_denial_has_the_code_and_text_that_the_client_gets() {
        for (fields, code, message) in [
            (json!({"allowed": false}), 400, ""),
            (
                json!({"allowed": false, "status": {"code": 200, "reason": "r"}}),
                400,
                "r",
            ),
            (
                json!({"status": {"code": 403, "message": "m", "reason": "r"}}),
                403,
                "m",
            ),
        ] {
            let message = message.to_owned();
            let verdict = call(Phase::Validating, &fields).verdict;
            assert_eq!(verdict, Verdict::Denied { code, message });
        }
    }

    #[test]
    fn a_patch_counts_only_if_it_changes_the_object() {
        let same = patching(&json!([{"op": "add", "path": "/a", "value": 1.0}]));
        assert_eq!(call(Phase::Mutating, &same).patched, None);
        let other = patching(&json!([{"op": "add", "path": "/a", "value": 2}]));
        assert_eq!(call(Phase::Mutating, &other).patched, Some(json!({"a": 2})));
        assert!(call(Phase::Validating, &other).is_broken());
    }
}
