//! The text of a snapshot. Users store it, so any change here breaks their tests.

use serde_json::Value;

use super::{Call, Record, Verdict, diff};
use crate::{
    config::serde_name,
    manifest::Phase,
    object::{self, Fields},
    scenario::{Outcome, Verb},
    yaml,
};

const NO_HOOK: &str = ", no hook ran";
const POLICY_WARNING: &str = "Validation failed for ValidatingAdmissionPolicy '";

/// Redacted records as text.
pub fn render(records: &[Record]) -> String {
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

impl Record {
    /// Such as `patch Subnet/a (dry run)`.
    pub fn title(&self) -> String {
        let options = if self.options.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.options.join(", "))
        };
        quoted(
            &format!("{} {}{options}", serde_name(self.verb), self.subject),
            "",
        )
        .join(" ")
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = quoted(self.name.as_deref().unwrap_or_default(), "# ");
        let ending = match self.outcome {
            Outcome::Invalid => format!(", {}", self.code),
            Outcome::Allowed
                if self.calls.is_empty() && self.verb != Verb::Get && self.is_tapped =>
            {
                NO_HOOK.to_owned()
            }
            _ => String::new(),
        };
        lines.push(format!("{}: {}{ending}", self.title(), self.outcome));
        for call in &self.calls {
            let object = (self.verb == Verb::DeleteCollection).then(|| call.old_object().name());
            lines.extend(call.lines(object));
        }
        for (policy, text) in self.policy_warnings() {
            lines.push(format!("  policy {policy} warned:"));
            lines.extend(quoted(text, "    "));
        }
        match (self.outcome, &self.policy, &self.object) {
            (Outcome::Denied, Some(policy), _) => {
                lines.push(format!("  policy {policy} denied, {}:", self.code));
                lines.extend(quoted(
                    self.message
                        .split_once("denied request: ")
                        .map_or("", |(_, text)| text),
                    "    ",
                ));
            }
            (Outcome::Failed, Some(policy), _) => {
                lines.push(format!("  policy {policy} could not be evaluated"))
            }
            (Outcome::Invalid, ..) if !self.fields.is_empty() => {
                lines.extend(quoted(
                    &format!("the API server refused {}", self.fields.join(", ")),
                    "  ",
                ));
            }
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

    /// Each policy that warned, and its text.
    pub fn policy_warnings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.warnings.iter().filter_map(|warning| {
            let (policy, rest) = warning.strip_prefix(POLICY_WARNING)?.split_once('\'')?;
            Some((policy, rest.split_once("': ")?.1))
        })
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
