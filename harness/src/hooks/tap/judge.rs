//! Reads a hook's answer as the API server does.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::upstream::Answer;
use crate::{
    manifest::Phase,
    object::Fields,
    transcript::{Call, Verdict},
};

const LONGEST_QUOTE: usize = 300;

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

fn broke(cause: &str, detail: impl Into<String>) -> Verdict {
    Verdict::Broke {
        cause: cause.to_owned(),
        detail: detail.into(),
        protocol: false,
    }
}

fn violation(cause: &str, detail: impl std::fmt::Display) -> Verdict {
    Verdict::Broke {
        cause: cause.to_owned(),
        detail: detail.to_string(),
        protocol: true,
    }
}

pub fn judge(call: &mut Call, answer: &Result<Answer, String>) {
    call.duration = call.started.elapsed();
    call.verdict = read(call, answer).unwrap_or_else(|broken| broken);
}

fn read(call: &mut Call, answer: &Result<Answer, String>) -> Result<Verdict, Verdict> {
    let Answer { status, body, .. } = answer
        .as_ref()
        .map_err(|detail| broke("the connection failed", detail))?;
    let quote = || {
        String::from_utf8_lossy(&body[..body.len().min(LONGEST_QUOTE)])
            .trim()
            .to_owned()
    };
    if !(200..=206).contains(&status.as_u16()) {
        return Err(broke(
            &format!("it answered HTTP {}", status.as_u16()),
            quote(),
        ));
    }
    call.response =
        serde_json::from_slice(body).map_err(|_| violation("its answer is not JSON", quote()))?;
    let response = Option::<Response>::deserialize(&call.response["response"]);
    let response =
        response.map_err(|error| violation("its answer is not an AdmissionReview", error))?;
    let response = response.ok_or_else(|| violation("its answer has no `response`", ""))?;
    let patch =
        patch_bytes(&response.patch).ok_or_else(|| violation("its patch is not base64", ""))?;
    // v1beta1 checks none of this.
    if call.request.api_version() == "admission.k8s.io/v1" {
        check_envelope(call, &response, !patch.is_empty()).map_err(|cause| violation(cause, ""))?;
    }
    call.warnings = response.warnings.unwrap_or_default();
    if response.allowed != Some(true) {
        return Ok(denial(response.status.unwrap_or_default()));
    }
    if call.phase == Phase::Mutating && !patch.is_empty() {
        let patch: Option<json_patch::Patch> = serde_json::from_slice(&patch)
            .map_err(|e| violation("its patch is no JSON Patch", e))?;
        let patched = apply(call.object(), patch.unwrap_or_default()).map_err(|detail| {
            // No failurePolicy excuses this.
            call.fails_closed = true;
            violation("its patch does not apply", detail)
        })?;
        call.patched = (patched != *call.object()).then_some(patched);
    }
    Ok(Verdict::Allowed)
}

/// Go reads a byte slice from base64 or from an array of numbers, and kube-rs sends the latter.
fn patch_bytes(patch: &Value) -> Option<Vec<u8>> {
    match patch {
        Value::Null => Some(Vec::new()),
        Value::String(text) => STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
        other => Vec::deserialize(other).ok(),
    }
}

fn check_envelope(call: &Call, response: &Response, has_patch: bool) -> Result<(), &'static str> {
    let has_type = response.patch_type.is_some();
    let faults = [
        (
            response.uid.as_deref() != call.request["request"]["uid"].as_str(),
            "its answer has the wrong uid",
        ),
        (
            call.response.api_version() != call.request.api_version(),
            "its answer has the wrong apiVersion",
        ),
        (
            call.response.kind() != "AdmissionReview",
            "its answer has the wrong kind",
        ),
        (
            call.phase == Phase::Validating && (has_patch || has_type),
            "it validates, but sent a patch",
        ),
        (has_patch && !has_type, "its patch has no patchType"),
        (
            has_type && !has_patch,
            "it sent a patchType without a patch",
        ),
        (
            has_type && response.patch_type.as_deref() != Some("JSONPatch"),
            "its patchType is not JSONPatch",
        ),
    ];
    faults
        .into_iter()
        .find(|(is_made, _)| *is_made)
        .map_or(Ok(()), |(_, cause)| Err(cause))
}

fn denial(
    Status {
        code,
        message,
        reason,
    }: Status,
) -> Verdict {
    let code = code
        .and_then(|code| u16::try_from(code).ok())
        .filter(|&code| code >= 400)
        .unwrap_or(400);
    let message = message
        .into_iter()
        .chain(reason)
        .find(|text| !text.is_empty())
        .unwrap_or_default();
    // controller-runtime turns a handler's panic into a denial.
    if code == 500 && message.starts_with("panic: ") {
        broke("it panicked", message)
    } else {
        Verdict::Denied { code, message }
    }
}

fn apply(object: &Value, patch: json_patch::Patch) -> Result<Value, String> {
    if object.is_null() && !patch.is_empty() {
        return Err("this operation has no object".into());
    }
    let mut patched = object.clone();
    for operation in patch.0 {
        // The API server's library lets `replace` set a key that is absent from an existing map.
        let operation = match operation {
            json_patch::PatchOperation::Replace(replace)
                if replace
                    .path
                    .parent()
                    .and_then(|parent| patched.pointer(parent.as_str()))
                    .is_some_and(Value::is_object) =>
            {
                json_patch::PatchOperation::Add(json_patch::AddOperation {
                    path: replace.path,
                    value: replace.value,
                })
            }
            other => other,
        };
        json_patch::patch(&mut patched, &[operation])
            .map_err(|error| format!("{}: {}", error.path, error.kind))?;
    }
    Ok(patched)
}
