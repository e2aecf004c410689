//! The text of a snapshot. Users store it, so any change here breaks their tests.

use serde_json::Value;

use super::{Call, Decision, Effect, Record, Ruling, ServerDecision, Verdict, diff};
use crate::{
    config::serde_name,
    manifest::Phase,
    object::{self, Fields},
    scenario::{Outcome, Verb},
    yaml,
};

const NO_HOOK: &str = ", no hook ran";

/// Redacted records as text.
pub fn render(records: &[Redacted]) -> String {
    records
        .iter()
        .map(|record| record.lines().join("\n"))
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// The part of a transcript that holds without the tap: outcomes, and the objects of `get`.
pub fn outline(transcript: &str) -> String {
    let mut is_get = false;
    let lines = transcript.lines().filter(|line| {
        let is_heading = !line.is_empty() && !line.starts_with(' ');
        if is_heading {
            is_get = line.starts_with("get ");
        }
        is_heading || is_get || line.is_empty()
    });
    let mut lines: Vec<_> = lines
        .map(|line| line.strip_suffix(NO_HOOK).unwrap_or(line))
        .collect();
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.join("\n")
}

/// Text from a hook, indented and with no character that a terminal or a file would act on.
fn quoted(text: &str, indent: &str) -> Vec<String> {
    let escape = |c: char| {
        if c.is_control() && c != '\t' {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    let line = |line: &str| {
        format!("{indent}{}", line.chars().map(escape).collect::<String>())
            .trim_end()
            .to_owned()
    };
    text.trim_end().lines().map(line).collect()
}

fn reviewable(object: &Value) -> Value {
    let mut object = object.clone();
    let is_terminating = object["metadata"]["deletionTimestamp"].is_string();
    object::strip_server_metadata(&mut object);
    if is_terminating {
        object["metadata"]["deletionTimestamp"] = "{time}".into();
    }
    object
}

/// A record without its secrets, and without what differs on every run. Only this can be printed.
#[derive(Clone, Debug)]
pub(crate) struct Redacted(pub(super) Record);

impl std::ops::Deref for Redacted {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

pub(super) fn title(record: &Record) -> String {
    let options = if record.options.is_empty() {
        String::new()
    } else {
        format!(" ({})", record.options.join(", "))
    };
    quoted(
        &format!("{} {}{options}", serde_name(record.verb), record.subject),
        "",
    )
    .join(" ")
}

impl Redacted {
    /// Such as `patch Subnet/a (dry run)`.
    pub fn title(&self) -> String {
        title(self)
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = quoted(self.name.as_deref().unwrap_or_default(), "# ");
        let ending = match self.outcome {
            Outcome::Invalid => format!(", {}", self.code),
            Outcome::Allowed if !self.has_calls() && self.verb != Verb::Get && self.is_tapped => {
                NO_HOOK.to_owned()
            }
            _ => String::new(),
        };
        lines.push(format!("{}: {}{ending}", self.title(), self.outcome));
        for call in self.calls() {
            let object = (self.verb == Verb::DeleteCollection).then(|| call.old_object().name());
            lines.extend(call.lines(object));
        }
        for decision in &self.decisions {
            match decision {
                Decision::Policy(Ruling { policy, effect }) => match effect {
                    Effect::Warned { message } => {
                        lines.push(format!("  policy {policy} warned:"));
                        lines.extend(quoted(message, "    "));
                    }
                    Effect::Denied { code, message } => {
                        lines.push(format!("  policy {policy} denied, {code}:"));
                        lines.extend(quoted(message, "    "));
                    }
                    Effect::Broke { .. } => {
                        lines.push(format!("  policy {policy} could not be evaluated"))
                    }
                    Effect::Changed { .. } => {}
                },
                Decision::Server(ServerDecision::RefusedFields(fields))
                    if self.outcome == Outcome::Invalid =>
                {
                    lines.extend(quoted(
                        &format!("the API server refused {}", fields.join(", ")),
                        "  ",
                    ));
                }
                _ => {}
            }
        }
        match (self.outcome, &self.object) {
            (.., Some(object)) if self.verb == Verb::Get => {
                lines.extend(
                    yaml::lines(&reviewable(object))
                        .into_iter()
                        .map(yaml::indent),
                );
            }
            _ => {}
        }
        lines
    }
}

impl super::decision::Change<'_> {
    /// The lines that differ, with the keys above them.
    pub fn lines(&self) -> Vec<diff::Line> {
        diff::lines(&reviewable(self.before), &reviewable(self.after))
    }
}

impl Call {
    pub fn changes(&self) -> Vec<diff::Line> {
        self.patched
            .as_ref()
            .map(|after| diff::lines(&reviewable(self.object()), &reviewable(after)))
            .unwrap_or_default()
    }

    fn lines(&self, object: Option<&str>) -> Vec<String> {
        let hook = object.map_or(self.hook.clone(), |name| {
            format!("{} (on {name})", self.hook)
        });
        let mut lines = match (&self.verdict, self.changes()) {
            (Verdict::Allowed, _) if self.phase == Phase::Validating => {
                vec![format!("  {hook} allowed")]
            }
            (Verdict::Allowed, changes) if changes.is_empty() => {
                vec![format!("  {hook} changed nothing")]
            }
            (Verdict::Allowed, changes) => {
                let changes = changes
                    .into_iter()
                    .map(|(sign, line)| format!("  {sign}  {line}").trim_end().to_owned());
                std::iter::once(format!("  {hook} changed:"))
                    .chain(changes)
                    .collect()
            }
            (Verdict::Denied { code, message }, _) => [
                vec![format!("  {hook} denied, {code}:")],
                quoted(message, "    "),
            ]
            .concat(),
            (Verdict::Broke { cause, .. }, _) => {
                let asked = if self.injected { " as asked" } else { "" };
                let ignored = if self.fails_closed {
                    ""
                } else {
                    ", and was ignored"
                };
                quoted(&format!("{hook} broke{asked}{ignored}: {cause}"), "  ")
            }
        };
        for lost in &self.lost {
            lines.extend(quoted(
                &format!(
                    "but {} was {}",
                    lost.path,
                    if lost.pruned { "pruned" } else { "overwritten" }
                ),
                "    ",
            ));
        }
        lines.extend(
            self.warnings
                .iter()
                .flat_map(|warning| quoted(&format!("warning: {warning}"), "    ")),
        );
        lines
    }
}
