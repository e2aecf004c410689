//! A step as the JSON report has it. Programs read these fields, so none may go.

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Call, Effect, Redacted, Ruling};

/// Writes a duration as a number of seconds.
pub(crate) fn seconds<S: Serializer>(
    duration: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

impl Serialize for Redacted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let step = json!({
            "name": self.name,
            "verb": self.verb,
            "subject": self.subject.to_string(),
            "options": self.options,
            "outcome": self.outcome,
            "code": self.code,
            "message": self.message,
            "policy": self.objecting_policy(),
            "fields": self.refused_fields(),
            "warnings": self.warnings,
            "calls": self.calls().map(call).collect::<Vec<_>>(),
            "policies": self.rulings().map(ruling).collect::<Vec<_>>(),
            "audit": self.audit_annotations(),
            "object": self.object,
            "seconds": self.duration.as_secs_f64(),
        });
        step.serialize(serializer)
    }
}

fn call(call: &Call) -> Value {
    json!({
        "hook": call.hook,
        "phase": call.phase,
        "verdict": call.verdict,
        "warnings": call.warnings,
        "request": call.request,
        "response": call.response,
        "patched": call.patched,
        "lost": call.lost,
        "injected": call.injected,
        "seconds": call.duration.as_secs_f64(),
    })
}

fn ruling(ruling: &Ruling) -> Value {
    let mut fields = match &ruling.effect {
        Effect::Changed {
            before,
            after,
            lost,
        } => {
            json!({"effect": "changed", "object": before, "patched": after, "lost": lost})
        }
        Effect::Warned { message } => json!({"effect": "warned", "message": message}),
        Effect::Audited { message } => json!({"effect": "audited", "message": message}),
        Effect::Annotated { key, value } => {
            json!({"effect": "annotated", "key": key, "value": value})
        }
        Effect::Denied { code, message } => {
            json!({"effect": "denied", "code": code, "message": message})
        }
        Effect::Broke { detail } => json!({"effect": "broke", "message": detail}),
    };
    fields["policy"] = json!(ruling.policy);
    fields["binding"] = json!(ruling.binding);
    fields["validation"] = json!(ruling.validation);
    fields
}
