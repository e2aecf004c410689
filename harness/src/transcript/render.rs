//! The text of a snapshot. Users store it, so any change here breaks their tests.

use std::{fmt, ops::Deref};

use serde_json::Value;

use super::{
    Call, Decision, Effect, Lost, Record, Ruling, ServerDecision, Verdict, decision::Change, diff,
};
use crate::{
    k8s::{object, object::Fields, registration::Phase, yaml},
    project::{
        config::serde_name,
        scenario::{Outcome, Verb},
    },
};

const NO_HOOK: &str = ", no hook ran";
/// How much of what a broken hook said is shown, in characters.
const LONGEST_QUOTE: usize = 2000;

/// A record without its secrets, and without what differs on every run. Only this can be printed.
#[derive(Clone)]
pub(crate) struct Redacted(pub(super) Record);

impl Deref for Redacted {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl fmt::Debug for Redacted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.lines().join("\n"))
    }
}

impl Redacted {
    /// Such as `patch Subnet/a (dry run)`.
    pub fn title(&self) -> String {
        title(self)
    }

    /// The step's part of a snapshot.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = quoted(self.name.as_deref().unwrap_or_default(), "# ");
        lines.push(format!(
            "{}: {}{}",
            self.title(),
            self.outcome,
            self.ending()
        ));
        let mut previous = Vec::new();
        for decision in &self.decisions {
            let own = self.lines_of(decision);
            // A policy may deny or break in one way for several bindings.
            let is_repeat = decision.ruling().is_some_and(Ruling::is_objection) && own == previous;
            if !is_repeat {
                lines.extend(own.iter().cloned());
            }
            previous = own;
        }
        if let Some(object) = self.object.as_ref().filter(|_| self.verb == Verb::Get) {
            lines.extend(
                yaml::lines(&reviewable(object))
                    .into_iter()
                    .map(yaml::indent),
            );
        }
        lines
    }

    /// The lines of one of its decisions.
    pub fn lines_of(&self, decision: &Decision) -> Vec<String> {
        match decision {
            Decision::Hook(call) if self.verb == Verb::DeleteCollection => call_lines(
                call,
                &format!("{} (on {})", call.hook, call.old_object().name()),
            ),
            Decision::Hook(call) => call_lines(call, &call.hook),
            Decision::Policy(ruling) => ruling_lines(ruling),
            Decision::Server(decision) => server_lines(decision),
        }
    }

    fn ending(&self) -> String {
        let is_untouched = !self.has_calls() && self.mutations().next().is_none();
        match self.outcome {
            Outcome::Invalid => format!(", {}", self.code),
            Outcome::Allowed if is_untouched && self.verb != Verb::Get && self.is_tapped => {
                NO_HOOK.to_owned()
            }
            _ => String::new(),
        }
    }
}

/// Records as text.
pub fn render(records: &[Redacted]) -> String {
    let steps: Vec<_> = records
        .iter()
        .map(|record| record.lines().join("\n"))
        .collect();
    steps.join("\n\n")
}

/// The part of a stored snapshot that holds without the tap: outcomes, and the objects of `get`.
pub fn outline(snapshot: &str) -> String {
    let mut kept = Vec::new();
    let mut is_get = false;
    for line in snapshot.lines() {
        let is_heading = !line.is_empty() && !line.starts_with(' ');
        if is_heading {
            is_get = line.starts_with("get ");
        }
        if is_heading || is_get || line.is_empty() {
            kept.push(line.strip_suffix(NO_HOOK).unwrap_or(line));
        }
    }
    kept.dedup_by(|a, b| a.is_empty() && b.is_empty());
    kept.join("\n")
}

pub(super) fn title(record: &Record) -> String {
    let mut title = format!("{} {}", serde_name(record.verb), record.subject);
    if !record.options.is_empty() {
        title = format!("{title} ({})", record.options.join(", "));
    }
    quoted(&title, "").join(" ")
}

/// A text that has been redacted, cut to a length that a person will read.
pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A change as a diff, without what the API server fills in.
pub(super) fn changed_lines(change: Change<'_>) -> Vec<diff::Line> {
    diff::lines(&reviewable(change.before), &reviewable(change.after))
}

fn call_lines(call: &Call, hook: &str) -> Vec<String> {
    let mut lines = match &call.verdict {
        Verdict::Allowed if call.phase == Phase::Validating => vec![format!("  {hook} allowed")],
        Verdict::Allowed => mutation_lines(hook, &call.changes(), &call.lost),
        Verdict::Denied { code, message } => said(&format!("{hook} denied, {code}"), message),
        Verdict::Broke { cause, .. } => {
            let asked = if call.injected { " as asked" } else { "" };
            let ignored = if call.fails_closed {
                ""
            } else {
                ", and was ignored"
            };
            quoted(&format!("{hook} broke{asked}{ignored}: {cause}"), "  ")
        }
    };
    for warning in &call.warnings {
        lines.extend(quoted(&format!("warning: {warning}"), "    "));
    }
    for (key, value) in call.audit_annotations() {
        lines.extend(quoted(&format!("audit: {key}: {value}"), "    "));
    }
    lines
}

fn ruling_lines(ruling: &Ruling) -> Vec<String> {
    let policy = format!("policy {}", ruling.policy);
    match &ruling.effect {
        Effect::Changed {
            before,
            after,
            lost,
        } => mutation_lines(
            &policy,
            &changed_lines(Change {
                before,
                after,
                lost,
            }),
            lost,
        ),
        Effect::Warned { message } => said(&format!("{policy} warned"), message),
        Effect::Audited { message } => said(&format!("{policy} audited"), message),
        Effect::Annotated { key, value } => {
            said(&format!("{policy} annotated"), &format!("{key}: {value}"))
        }
        Effect::Denied { code, message } => said(&format!("{policy} denied, {code}"), message),
        // The wording of CEL's errors differs between versions.
        Effect::Broke { .. } => vec![format!("  {policy} could not be evaluated")],
    }
}

fn server_lines(decision: &ServerDecision) -> Vec<String> {
    match decision {
        ServerDecision::RefusedFields(fields) => quoted(
            &format!("the API server refused {}", fields.join(", ")),
            "  ",
        ),
        ServerDecision::BrokenRule { field, message, .. } if field.is_empty() => {
            said("a rule on the object said", message)
        }
        ServerDecision::BrokenRule { field, message, .. } => {
            said(&format!("a rule on {field} said"), message)
        }
        ServerDecision::PodSecurityRefusal(violation) => said(
            &format!("Pod Security refused, {}", violation.level),
            &violation.reasons,
        ),
        ServerDecision::PodSecurityWarning(violation) => said(
            &format!("Pod Security warned, {}", violation.level),
            &violation.reasons,
        ),
        ServerDecision::SkippedHook { hook } => {
            vec![format!(
                "  {hook} was skipped: its match conditions could not be evaluated"
            )]
        }
        ServerDecision::DroppedWarnings => {
            vec!["  the policies gave more warnings than the API server sends".to_owned()]
        }
    }
}

fn mutation_lines(mutator: &str, changes: &[diff::Line], lost: &[Lost]) -> Vec<String> {
    let head = if changes.is_empty() {
        "changed nothing"
    } else {
        "changed:"
    };
    let mut lines = vec![format!("  {mutator} {head}")];
    for (sign, line) in changes {
        lines.push(format!("  {sign}  {line}").trim_end().to_owned());
    }
    for Lost { path, pruned } in lost {
        let fate = if *pruned { "pruned" } else { "overwritten" };
        lines.extend(quoted(&format!("but {path} was {fate}"), "    "));
    }
    lines
}

/// A line that says who spoke, and the words below it.
fn said(speaker: &str, words: &str) -> Vec<String> {
    [quoted(&format!("{speaker}:"), "  "), quoted(words, "    ")].concat()
}

/// Someone else's text, indented and with no character that a terminal or a file would act on.
fn quoted(text: &str, indent: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.trim_end().lines() {
        let mut safe = indent.to_owned();
        for c in line.chars() {
            if c.is_control() && c != '\t' {
                safe.extend(c.escape_default());
            } else {
                safe.push(c);
            }
        }
        lines.push(safe.trim_end().to_owned());
    }
    lines
}

/// An object without the metadata that differs on every run.
fn reviewable(object: &Value) -> Value {
    let mut object = object.clone();
    let is_terminating = object["metadata"]["deletionTimestamp"].is_string();
    object::strip_server_metadata(&mut object);
    if is_terminating {
        object["metadata"]["deletionTimestamp"] = "{time}".into();
    }
    object
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::transcript::{
        Redactor,
        samples::{allowing, concluded, denying, patching, seeded},
    };

    fn text(record: &Record) -> String {
        render(&[Redactor::default().redact(record)])
    }

    #[test]
    fn shows_each_hooks_part_and_what_did_not_last() {
        let mutator = patching(&json!({"data": {}}), &json!({"data": {"a": "x", "b": "x"}}));
        let validator = Call {
            warnings: vec!["old".into()],
            ..allowing("validator")
        };
        let record = concluded(201, json!({"data": {"a": "x"}}), vec![validator, mutator]);
        let expected = [
            "create ConfigMap/c: allowed",
            "  mutator changed:",
            "     data:",
            "  +    a: x",
            "  +    b: x",
            "    but /data/b was pruned",
            "  validator allowed",
            "    warning: old",
        ];
        assert_eq!(text(&record), expected.join("\n"));
        assert_eq!(outline(&text(&record)), expected[0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_hooks_message_can_neither_forge_a_step_nor_act_on_a_terminal(
            message in "[a-c :\n\r\u{1b}\u{7}\u{85}]{0,24}",
        ) {
            let text = text(&concluded(400, json!({}), vec![denying("h", 400, &message)]));
            prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
            prop_assert_eq!(outline(&text).trim_end().lines().count(), 1);
        }
    }
}
