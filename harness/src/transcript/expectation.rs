//! Checks a record against what its step expected.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Record, Redactor, Verdict};
use crate::{
    object::{Fields, first_difference},
    scenario::{Expect, Outcome},
};

/// The API server's words for an unknown field, a value of the wrong type, and a JSON Patch that does not apply.
const UNREADABLE: [&str; 3] = [
    "strict decoding error",
    "cannot be handled as a",
    "due to an error in our request",
];
/// By which an expected text shows that it means such a refusal.
const UNREADABLE_WORDS: [&str; 5] = [
    "unknown field",
    "decoding",
    "unmarshal",
    "cannot be handled",
    "our request",
];

/// One party's reason for an outcome. Several hooks may refuse at once, and the client hears only the fastest.
struct Reason<'a> {
    by: Option<&'a str>,
    code: u16,
    message: String,
}

impl Record {
    fn reasons(&self) -> Vec<Reason<'_>> {
        let hooks = self.calls().filter_map(|call| {
            let (code, message) = match (&call.verdict, self.outcome) {
                (Verdict::Denied { code, message }, Outcome::Denied) => (
                    *code,
                    format!(
                        "admission webhook {:?} denied the request: {message}",
                        call.hook
                    ),
                ),
                (Verdict::Broke { cause, detail, .. }, Outcome::Failed) => {
                    let (code, heard) = if self.code < 300 {
                        (self.code, "")
                    } else {
                        (500, self.message.as_str())
                    };
                    (
                        code,
                        [
                            &format!("{} broke: {cause}", call.hook),
                            detail.as_str(),
                            heard,
                        ]
                        .join("\n"),
                    )
                }
                (Verdict::Allowed, Outcome::Allowed) => (self.code, self.warnings.join("\n")),
                _ => return None,
            };
            Some(Reason {
                by: Some(&call.hook),
                code,
                message,
            })
        });
        let mut reasons: Vec<_> = hooks.collect();
        if reasons.is_empty() {
            let named = || self.message.split_once("webhook \"")?.1.split('"').next();
            let message = if self.code < 300 {
                self.warnings.join("\n")
            } else {
                self.message.clone()
            };
            reasons.push(Reason {
                by: self.objecting_policy().or_else(named),
                code: self.code,
                message,
            });
        }
        reasons
    }

    /// The first way in which it is not what was expected.
    pub fn unmet(&self, expect: &Expect, redactor: &Redactor) -> Option<String> {
        Some(redactor.text(&self.unmet_raw(expect, redactor)?))
    }

    fn unmet_raw(&self, expect: &Expect, redactor: &Redactor) -> Option<String> {
        let mut reasons = self.reasons();
        let said = |reasons: &[Reason]| {
            let lines = reasons
                .iter()
                .flat_map(|reason| reason.message.lines())
                .filter(|line| !line.is_empty());
            lines.fold(String::new(), |text, line| text + "\n  " + line)
        };
        if self.outcome != expect.outcome {
            let why = if self.outcome == Outcome::Allowed {
                String::new()
            } else {
                format!(" ({}):{}", self.code, said(&reasons))
            };
            let verb = if self.outcome == Outcome::Failed {
                ""
            } else {
                "was "
            };
            return Some(format!(
                "expected {}, but it {verb}{}{why}",
                expect.outcome, self.outcome
            ));
        }
        if (self.is_unrelated_refusal() || self.is_unreadable_unasked(expect))
            && expect.code.is_none()
        {
            let code = self.code;
            return Some(format!(
                "expected invalid, but got {code}; add `code: {code}` if that is meant:{}",
                said(&reasons)
            ));
        }
        // A deployed webhook that allows leaves no trace.
        if let Some(by) = expect
            .by
            .as_deref()
            .filter(|_| self.is_tapped || self.outcome != Outcome::Allowed)
        {
            let deciders: BTreeSet<_> = reasons.iter().filter_map(|reason| reason.by).collect();
            if !deciders.contains(by) {
                return Some(format!(
                    "expected it to be {} by {by}, but it was by {deciders:?}",
                    self.outcome
                ));
            }
            reasons.retain(|reason| reason.by == Some(by));
        }
        let heard = said(&reasons);
        for text in &expect.message {
            reasons.retain(|reason| reason.message.contains(text));
            if reasons.is_empty() {
                return Some(format!(
                    "expected the message to contain {text:?}, but it was:{heard}"
                ));
            }
        }
        if let Some(code) = expect
            .code
            .filter(|&code| reasons.iter().all(|reason| reason.code != code))
        {
            return Some(format!(
                "expected code {code}, but got {}",
                reasons.first().map_or(self.code, |reason| reason.code)
            ));
        }
        self.unmet_details(expect, redactor)
    }

    /// Whether the API server could not even read the request, as after a typo, and the step does not ask for that.
    fn is_unreadable_unasked(&self, expect: &Expect) -> bool {
        let is_asked = expect
            .message
            .iter()
            .any(|text| UNREADABLE_WORDS.iter().any(|word| text.contains(word)));
        self.outcome == Outcome::Invalid
            && !is_asked
            && UNREADABLE.iter().any(|words| self.message.contains(words))
    }

    fn unmet_details(&self, expect: &Expect, redactor: &Redactor) -> Option<String> {
        if let Some(hooks) = expect.hooks.as_ref().filter(|_| self.is_tapped) {
            let wanted: BTreeSet<_> = hooks.iter().collect();
            let ran: BTreeSet<_> = self.calls().map(|call| &call.hook).collect();
            if wanted != ran {
                return Some(format!(
                    "expected the hooks {wanted:?} to run, but these did: {ran:?}"
                ));
            }
        }
        if let Some(wanted) = &expect.warnings {
            if let Some(text) = wanted
                .iter()
                .find(|text| !self.warnings.iter().any(|warning| warning.contains(*text)))
            {
                return Some(format!(
                    "expected a warning with {text:?}, but got {:?}",
                    self.warnings
                ));
            }
            if wanted.is_empty() && !self.warnings.is_empty() {
                return Some(format!("expected no warnings, but got {:?}", self.warnings));
            }
        }
        let stored = self.object.as_ref()?;
        let (path, wanted, actual) = first_difference(expect.object.as_ref()?, stored)?;
        let show = |value, before| match redactor.part(stored.kind(), &path, value, before) {
            Value::Null => "absent".to_owned(),
            value => value.to_string(),
        };
        Some(format!(
            "expected {path} to be {}, but it is {}",
            show(wanted, &Value::Null),
            show(actual, wanted)
        ))
    }
}
