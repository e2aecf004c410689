//! Takes the secrets out of a step that is written to a file. It still has to run, so they get a
//! harmless value in place of a mask.

use serde_json::Value;

use super::{
    Naming, Redactor,
    masking::{MASKED, as_merge_patch},
};
use crate::{
    k8s::object::{self, Fields},
    project::scenario::{Patch, Step, Subject},
};

/// A word that is also valid base64.
const HARMLESS: &str = "redacted";

pub fn step(redactor: &Redactor, step: &mut Step) {
    let Step { action, expect, .. } = step;
    let kind = kind_of(&action.subject);
    if let Subject::Object(object) = &mut action.subject {
        value(redactor, object, kind.as_deref());
    }
    if let Some(object) = &mut expect.object {
        value(redactor, object, kind.as_deref());
    }
    match &mut action.patch {
        Some(Patch::Json(Value::Array(operations))) => {
            for each in operations {
                operation(redactor, each, kind.as_deref());
            }
        }
        Some(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)) => {
            value(redactor, patch, kind.as_deref());
        }
        None => {}
    }
    let warnings = expect.warnings.iter_mut().flatten();
    let audit = expect.audit.iter_mut().flatten();
    for text in expect.message.iter_mut().chain(warnings).chain(audit) {
        *text = redactor.text(text).replace(MASKED, HARMLESS);
    }
}

/// A reference does not always spell out its kind, and then every kind's masks apply. A ConfigMap
/// has to be told, or its `data` would be taken for a Secret's.
fn kind_of(subject: &Subject) -> Option<String> {
    match subject {
        Subject::Object(object) => Some(object.kind().to_owned()),
        Subject::Named { kind, .. } if matches!(kind.as_str(), "configmap" | "configmaps") => {
            Some("ConfigMap".to_owned())
        }
        _ => None,
    }
}

fn value(redactor: &Redactor, object: &mut Value, kind: Option<&str>) {
    redactor.masks.hide(object, kind, &Value::Null);
    redactor.hide_texts(object, Naming::Plain);
    object::rewrite_texts(object, &|text, _| {
        text.contains(MASKED)
            .then(|| text.replace(MASKED, HARMLESS))
    });
}

fn operation(redactor: &Redactor, operation: &mut Value, kind: Option<&str>) {
    if operation.get("value").is_none() {
        return;
    }
    let mut whole = as_merge_patch(operation);
    value(redactor, &mut whole, kind);
    // The path is gone if a mask hides a field above it.
    let disguised = whole.pointer(operation.text("/path")).cloned();
    operation["value"] = disguised.unwrap_or_else(|| HARMLESS.into());
}
