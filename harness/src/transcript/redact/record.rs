//! Goes through every field of a record. Each struct is taken apart by name, so that a new field
//! does not compile until it is said here whether it can hold a secret.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::{Naming, Redactor};
use crate::{
    k8s::object::{Fields, Position},
    transcript::{
        Call, Decision, Effect, Lost, Record, Redacted, Ruling, ServerDecision, Verdict, render,
    },
};

pub fn redact(redactor: &Redactor, raw: &Record) -> Redacted {
    let mut record = raw.clone();
    let Record {
        name,
        subject,
        options,
        message,
        warnings,
        causes,
        decisions,
        object,
        sent,
        verb: _,
        outcome: _,
        code: _,
        is_tapped: _,
        duration: _,
    } = &mut record;
    hide_in_sent(redactor, sent, &subject.kind);
    hide(redactor, [&mut subject.name, message]);
    hide(redactor, name.iter_mut().chain(options));
    hide(redactor, warnings.iter_mut());
    warnings.sort();
    for cause in causes {
        redactor.hide_texts(cause, Naming::BySource);
    }
    if let Some(object) = object {
        redactor.object(object, &Value::Null);
    }
    for decision in decisions.iter_mut() {
        match decision {
            Decision::Hook(call) => hide_in_call(redactor, call),
            Decision::Policy(ruling) => hide_in_ruling(redactor, ruling),
            Decision::Server(decision) => hide_in_server_decision(redactor, decision),
        }
    }
    // A generated name in a message may have decided the order so far.
    record.sort_decisions();
    Redacted(record)
}

fn hide<'a>(redactor: &Redactor, texts: impl IntoIterator<Item = &'a mut String>) {
    for text in texts {
        let hidden = redactor.replace(text, Position::Value, Naming::BySource);
        *text = redactor.generated.hide_times_in(hidden).into_owned();
    }
}

/// What was sent may be a patch, which does not state its kind.
fn hide_in_sent(redactor: &Redactor, sent: &mut Value, kind: &str) {
    for operation in sent.as_array_mut().into_iter().flatten() {
        let path = operation.text("/path").to_owned();
        if let Some(value) = operation.get_mut("value") {
            *value = redactor.part(kind, &path, value, &Value::Null);
        }
    }
    redactor.hide_fields(sent, kind, &Value::Null);
    redactor.hide_texts(sent, Naming::BySource);
}

fn hide_in_lost(redactor: &Redactor, lost: &mut [Lost]) {
    hide(redactor, lost.iter_mut().map(|lost| &mut lost.path));
}

fn hide_in_ruling(redactor: &Redactor, ruling: &mut Ruling) {
    let Ruling {
        policy,
        binding,
        effect,
        validation: _,
    } = ruling;
    hide(redactor, [policy, binding]);
    match effect {
        Effect::Changed {
            before,
            after,
            lost,
        } => {
            redactor.object(after, before);
            redactor.object(before, &Value::Null);
            hide_in_lost(redactor, lost);
        }
        Effect::Warned { message }
        | Effect::Audited { message }
        | Effect::Denied { message, code: _ }
        | Effect::Annotated {
            value: message,
            key: _,
        }
        | Effect::Broke { detail: message } => hide(redactor, [message]),
    }
}

fn hide_in_server_decision(redactor: &Redactor, decision: &mut ServerDecision) {
    match decision {
        ServerDecision::RefusedFields(fields) => hide(redactor, fields),
        ServerDecision::BrokenRule {
            field,
            message,
            rule: _,
        } => hide(redactor, [field, message]),
        ServerDecision::PodSecurityRefusal(violation)
        | ServerDecision::PodSecurityWarning(violation) => hide(redactor, [&mut violation.reasons]),
        ServerDecision::SkippedHook { hook: _ } | ServerDecision::DroppedWarnings => {}
    }
}

fn hide_in_call(redactor: &Redactor, call: &mut Call) {
    let has_telling_patch = has_telling_patch(redactor, call);
    let raw_patched = call.patched.clone();
    let Call {
        verdict,
        warnings,
        request,
        response,
        patched,
        lost,
        hook: _,
        phase: _,
        injected: _,
        fails_closed: _,
        route: _,
        started: _,
        duration: _,
    } = call;
    if let Some(patched) = patched {
        redactor.object(patched, &request["request"]["object"]);
    }
    hide_in_review(redactor, request);
    redactor.hide_texts(response, Naming::BySource);
    match verdict {
        Verdict::Allowed => {}
        Verdict::Denied { message, code: _ } => hide(redactor, [message]),
        Verdict::Broke { cause, detail, .. } => {
            hide(redactor, [cause, &mut *detail]);
            *detail = render::shortened(detail);
        }
    }
    hide(redactor, warnings.iter_mut());
    warnings.sort();
    hide_in_lost(redactor, lost);
    if has_telling_patch || raw_patched != *patched {
        rewrite_patch(call);
    }
}

/// Redacts each part of a review once: a second pass could take an alias for a secret.
fn hide_in_review(redactor: &Redactor, review: &mut Value) {
    let pointers = ["/request/object", "/request/oldObject"];
    let objects = pointers.map(|pointer| review.pointer_mut(pointer).map(Value::take));
    redactor.hide_texts(review, Naming::BySource);
    for (pointer, object) in pointers.into_iter().zip(objects) {
        if let (Some(place), Some(mut object)) = (review.pointer_mut(pointer), object) {
            redactor.object(&mut object, &Value::Null);
            *place = object;
        }
    }
}

/// Whether the answer's patch may hold something secret that the patched object does not show.
fn has_telling_patch(redactor: &Redactor, call: &Call) -> bool {
    let bytes = match &call.response["response"]["patch"] {
        Value::Null => return false,
        Value::String(text) => STANDARD.decode(text).ok(),
        numbers => Vec::deserialize(numbers).ok(),
    };
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    call.patched.is_none() || text.is_none_or(|text| redactor.text(&text) != text)
}

/// A patch is base64, which hides its values from redaction. So it is made anew, from the
/// redacted objects.
fn rewrite_patch(call: &mut Call) {
    let after = call.patched.as_ref().unwrap_or(call.object());
    let patch = json_patch::diff(call.object(), after);
    if let Some(field) = call.response.pointer_mut("/response/patch") {
        *field = STANDARD.encode(patch.to_string()).into();
    }
}
