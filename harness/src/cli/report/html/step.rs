//! One step: what was sent, what each hook and policy did with it, and what came back.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;

use crate::{
    k8s::{object::strip_server_metadata, registration::Phase, yaml},
    project::config::serde_name,
    transcript::{Call, Decision, Effect, Redacted, Ruling, ServerDecision, Verdict},
};

/// What a decision comes to.
struct Ruled<'a> {
    /// The class that gives it its colour.
    tone: &'static str,
    verdict: String,
    message: &'a str,
}

/// Renders a step.
pub fn render(record: &Redacted) -> Markup {
    // A hook's or a policy's own words stand with its decision, and the message only wraps them.
    let is_message_new = record.objectors().next().is_none() && !record.message.is_empty();
    html! {
        div.step {
            div.line {
                span class={ "badge " (record.outcome) } { (record.outcome) }
                code { (record.title()) }
                span.description { (record.name.as_deref().unwrap_or_default()) }
                (time(record.duration))
            }
            (object("Sent", &record.sent))
            ol { @for one in &record.decisions { (decision(one)) } }
            @if is_message_new { pre { (record.message) } }
            @if let Some(returned) = &record.object { (object("Returned", returned)) }
        }
    }
}

/// Shows an object as YAML, folded.
fn object(label: &str, value: &Value) -> Markup {
    if value.is_null() {
        return html! {};
    }
    let mut value = value.clone();
    if value.is_object() {
        strip_server_metadata(&mut value);
    }
    html! { details.object { summary { (label) } pre { (yaml::lines(&value).join("\n")) } } }
}

fn decision(decision: &Decision) -> Markup {
    let Ruled {
        tone,
        verdict,
        message,
    } = match decision {
        Decision::Hook(call) => of_hook(call),
        Decision::Policy(ruling) => of_policy(ruling),
        Decision::Server(decision) => of_server(decision),
    };
    let call = decision.call();
    html! {
        li class=(tone) {
            div.line {
                code { (decision.by()) }
                @if let Some(call) = call { span.muted { (serde_name(call.phase)) } }
                @if decision.ruling().is_some() { span.muted { "policy" } }
                b { (verdict) }
                @if let Some(call) = call { (time(call.duration)) }
            }
            @if !message.is_empty() { pre { (message) } }
            @if let Some(change) = decision.change() {
                (diff(change.lines().iter().map(|(sign, line)| (*sign, line.as_str()))))
                @for lost in change.lost {
                    p.notice {
                        code { (lost.path) }
                        @if lost.pruned { " was pruned" } @else { " was overwritten" }
                    }
                }
            }
            @for warning in call.iter().flat_map(|call| &call.warnings) {
                p.notice { "warning: " (warning) }
            }
        }
    }
}

fn ruled<'a>(tone: &'static str, verdict: impl Into<String>, message: &'a str) -> Ruled<'a> {
    Ruled {
        tone,
        verdict: verdict.into(),
        message,
    }
}

fn of_hook(call: &Call) -> Ruled<'_> {
    match &call.verdict {
        Verdict::Allowed if call.patched.is_some() => ruled("changed", "changed", ""),
        Verdict::Allowed if call.phase == Phase::Mutating => {
            ruled("allowed", "changed nothing", "")
        }
        Verdict::Allowed => ruled("allowed", "allowed", ""),
        Verdict::Denied { code, message } => ruled("denied", format!("denied, {code}"), message),
        Verdict::Broke { cause, detail, .. } => ruled("failed", format!("broke: {cause}"), detail),
    }
}

fn of_policy(ruling: &Ruling) -> Ruled<'_> {
    match &ruling.effect {
        Effect::Changed { .. } => ruled("changed", "changed", ""),
        Effect::Warned { message } => ruled("advice", "warned", message),
        Effect::Audited { message } => ruled("advice", "audited", message),
        Effect::Annotated { key, value } => ruled("advice", format!("annotated {key}"), value),
        Effect::Denied { code, message } => ruled("denied", format!("denied, {code}"), message),
        Effect::Broke { detail } => ruled("failed", "could not be evaluated", detail),
    }
}

fn of_server(decision: &ServerDecision) -> Ruled<'_> {
    match decision {
        ServerDecision::RefusedFields(fields) => {
            ruled("invalid", format!("refused {}", fields.join(", ")), "")
        }
        ServerDecision::BrokenRule { field, message, .. } => {
            ruled("invalid", format!("a CEL rule refused {field}"), message)
        }
        ServerDecision::PodSecurityRefusal(pod) => ruled(
            "invalid",
            format!("Pod Security refused, {}", pod.level),
            &pod.reasons,
        ),
        ServerDecision::PodSecurityWarning(pod) => ruled(
            "advice",
            format!("Pod Security warned, {}", pod.level),
            &pod.reasons,
        ),
        ServerDecision::SkippedHook { .. } => ruled(
            "failed",
            "was skipped",
            "its match conditions could not be evaluated",
        ),
        ServerDecision::DroppedWarnings => ruled("advice", "dropped some policies' warnings", ""),
    }
}

/// Shows lines, each with the sign `+`, `-` or a space.
pub fn diff<'a>(lines: impl Iterator<Item = (char, &'a str)>) -> Markup {
    html! {
        pre.diff {
            @for (sign, line) in lines {
                span.added[sign == '+'].removed[sign == '-'] { (sign) " " (line) }
            }
        }
    }
}

/// Shows a duration, at the end of its line.
pub fn time(duration: Duration) -> Markup {
    html! { span.time { (format!("{:.1} ms", duration.as_secs_f64() * 1e3)) } }
}
