//! Checks a record against what its step expected.

use std::collections::BTreeSet;

use super::{
    Record, Redactor, content,
    reason::{Reason, reasons},
    render,
};
use crate::project::scenario::{Expect, Outcome};

/// The API server's words for an unknown field, a value of the wrong type, and a JSON Patch that
/// does not apply.
const UNREADABLE: [&str; 3] = [
    "strict decoding error",
    "cannot be handled as a",
    "due to an error in our request",
];
/// The words by which an expected text shows that it means such a refusal.
const UNREADABLE_WORDS: [&str; 5] = [
    "unknown field",
    "decoding",
    "unmarshal",
    "cannot be handled",
    "our request",
];

impl Record {
    /// The first way in which it is not what was expected, redacted.
    pub fn unmet(&self, expect: &Expect, redactor: &Redactor) -> Option<String> {
        let check = Check {
            record: self,
            expect,
            redactor,
        };
        let unmet = redactor.text(&check.all().err()?);
        let lines: Vec<_> = unmet.lines().map(render::shortened).collect();
        Some(lines.join("\n"))
    }
}

/// Each method gives how the record falls short of one part of the expectation.
struct Check<'a> {
    record: &'a Record,
    expect: &'a Expect,
    redactor: &'a Redactor,
}

impl Check<'_> {
    fn all(&self) -> Result<(), String> {
        // Each step narrows the reasons, so that one party must meet them all.
        let mut reasons = reasons(self.record);
        self.outcome(&reasons)?;
        self.by(&mut reasons)?;
        self.message(&mut reasons)?;
        self.code(&reasons)?;
        self.hooks()?;
        has_texts(
            "warning",
            self.expect.warnings.as_deref(),
            &self.record.warnings,
        )?;
        let annotations = self.record.audit_annotations();
        has_texts(
            "audit annotation",
            self.expect.audit.as_deref(),
            &annotations,
        )?;
        self.content(&reasons)
    }

    fn outcome(&self, reasons: &[Reason<'_>]) -> Result<(), String> {
        let (expected, outcome, code) =
            (self.expect.outcome, self.record.outcome, self.record.code);
        if outcome != expected {
            let happened = match outcome {
                Outcome::Allowed => "was allowed".to_owned(),
                Outcome::Failed => format!("failed ({code}):{}", said(reasons)),
                refused => format!("was {refused} ({code}):{}", said(reasons)),
            };
            return Err(format!("expected {expected}, but it {happened}"));
        }
        let may_be_typo = self.record.is_unrelated_refusal() || self.is_unreadable_unasked();
        if may_be_typo && self.expect.code.is_none() {
            return Err(format!(
                "expected invalid, but got {code}; add `code: {code}` if that is meant:{}",
                said(reasons)
            ));
        }
        Ok(())
    }

    /// Whether the API server could not even read the request, and the step does not ask for that.
    fn is_unreadable_unasked(&self) -> bool {
        let mut texts = self.expect.message.iter();
        let is_asked = texts.any(|text| UNREADABLE_WORDS.iter().any(|word| text.contains(word)));
        let is_unreadable = UNREADABLE
            .iter()
            .any(|words| self.record.message.contains(words));
        self.record.outcome == Outcome::Invalid && is_unreadable && !is_asked
    }

    fn by(&self, reasons: &mut Vec<Reason<'_>>) -> Result<(), String> {
        let Some(by) = self.expect.by.as_deref() else {
            return Ok(());
        };
        let outcome = self.record.outcome;
        // A deployed webhook that allows leaves no trace.
        if !self.record.is_tapped && outcome == Outcome::Allowed {
            return Ok(());
        }
        let deciders: BTreeSet<_> = reasons.iter().filter_map(|reason| reason.by).collect();
        if !deciders.contains(by) {
            return Err(format!(
                "expected it to be {outcome} by {by}, but it was by {deciders:?}"
            ));
        }
        reasons.retain(|reason| reason.by == Some(by));
        Ok(())
    }

    fn message(&self, reasons: &mut Vec<Reason<'_>>) -> Result<(), String> {
        let heard = said(reasons);
        for text in &self.expect.message {
            let is_in_wrapper = reasons.iter().any(|reason| reason.wrapper.contains(text));
            reasons.retain(|reason| reason.says(text));
            if reasons.is_empty() {
                let hint = if is_in_wrapper {
                    "\nthe API server's words before the message do not count; see `by`"
                } else {
                    ""
                };
                return Err(format!(
                    "expected the message to contain {text:?}, but it was:{heard}{hint}"
                ));
            }
        }
        Ok(())
    }

    fn code(&self, reasons: &[Reason<'_>]) -> Result<(), String> {
        let got = reasons
            .first()
            .map_or(self.record.code, |reason| reason.code);
        if let Some(code) = self.expect.code {
            if reasons.iter().any(|reason| reason.code == code) {
                return Ok(());
            }
            return Err(format!("expected code {code}, but got {got}"));
        }
        // A handler's own error looks like this too, and must not pass for any denial at all.
        let may_be_error = reasons.iter().all(|reason| reason.code >= 500);
        let has_text = self.expect.message.iter().any(|text| !text.is_empty())
            || self.expect.cel.iter().any(|cel| cel.contains("message"));
        if self.record.outcome == Outcome::Denied && may_be_error && !has_text {
            return Err(format!(
                "expected denied, but {got} may be the hook's own error; give its text or \
                 `code: {got}` if that is meant:{}",
                said(reasons)
            ));
        }
        Ok(())
    }

    fn hooks(&self) -> Result<(), String> {
        let Some(hooks) = self.expect.hooks.as_ref().filter(|_| self.record.is_tapped) else {
            return Ok(());
        };
        let wanted: BTreeSet<_> = hooks.iter().collect();
        let ran: BTreeSet<_> = self.record.calls().map(|call| &call.hook).collect();
        if wanted == ran {
            return Ok(());
        }
        Err(format!(
            "expected the hooks {wanted:?} to run, but these did: {ran:?}"
        ))
    }

    fn content(&self, reasons: &[Reason<'_>]) -> Result<(), String> {
        let messages: Vec<_> = reasons.iter().map(|reason| &*reason.message).collect();
        // An allowed request's reasons hold its warnings, which have a variable of their own.
        let message = match self.record.outcome {
            Outcome::Allowed => String::new(),
            _ => messages.join("\n"),
        };
        content::unmet(self.record, self.expect, &message, self.redactor).map_or(Ok(()), Err)
    }
}

/// Checks that each wanted text is in some item. An empty list allows no item at all.
fn has_texts(noun: &str, wanted: Option<&[String]>, got: &[String]) -> Result<(), String> {
    let Some(wanted) = wanted else { return Ok(()) };
    let article = if noun.starts_with('a') { "an" } else { "a" };
    for text in wanted {
        if !got.iter().any(|item| item.contains(text)) {
            return Err(format!(
                "expected {article} {noun} with {text:?}, but got {got:?}"
            ));
        }
    }
    if wanted.is_empty() && !got.is_empty() {
        return Err(format!("expected no {noun}s, but got {got:?}"));
    }
    Ok(())
}

/// The reasons' messages, each line indented on a line of its own.
fn said(reasons: &[Reason<'_>]) -> String {
    let mut text = String::new();
    for whole in reasons.iter().map(Reason::whole) {
        // A secret of several lines is known line by line too.
        for line in whole.lines().filter(|line| !line.is_empty()) {
            text.extend(["\n  ", line]);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::transcript::samples::{allowing, concluded, denying};

    fn is_met(record: &Record, expect: Value) -> bool {
        let expect = serde_json::from_value(expect).unwrap();
        record.unmet(&expect, &Redactor::default()).is_none()
    }

    #[test]
    fn a_text_must_reach_into_the_authors_message() {
        let heard = "admission webhook \"replicas\" denied the request: too big";
        let policy = "is forbidden: ValidatingAdmissionPolicy 'replicas' with binding 'b' denied \
                      request: too big";
        for record in [
            concluded(
                400,
                json!({"message": heard}),
                vec![denying("replicas", 400, "too big")],
            ),
            concluded(400, json!({"message": heard}), Vec::new()),
            concluded(422, json!({"message": policy}), Vec::new()),
        ] {
            for text in ["replicas", "denied", "forbidden"] {
                assert!(!is_met(&record, json!({"denied": text})), "{text}");
            }
            assert!(is_met(
                &record,
                json!({"denied": "request: too big", "by": "replicas"})
            ));
        }
    }

    #[test]
    fn a_5xx_denial_must_be_asked_for_by_its_text_or_code() {
        let record = concluded(500, json!({}), vec![denying("h", 500, "no database")]);
        assert!(!is_met(&record, json!("denied")));
        assert!(!is_met(&record, json!({"denied": "", "by": "h"})));
        assert!(is_met(&record, json!({"denied": "database"})));
        assert!(is_met(&record, json!({"denied": true, "code": 500})));
    }

    #[test]
    fn one_denier_must_meet_the_name_the_text_and_the_code() {
        let calls = vec![denying("a", 400, "one"), denying("b", 403, "two")];
        let record = concluded(400, json!({}), calls);
        assert!(is_met(
            &record,
            json!({"denied": "two", "by": "b", "code": 403})
        ));
        assert!(!is_met(&record, json!({"denied": "two", "by": "a"})));
        assert!(!is_met(&record, json!({"denied": "two", "code": 400})));
        assert!(!is_met(&record, json!({"denied": ["one", "two"]})));
    }

    #[test]
    fn a_hooks_audit_annotations_are_checked() {
        let mut call = allowing("h");
        call.response = json!({"response": {"auditAnnotations": {"risk": "high"}}});
        let record = concluded(201, json!({}), vec![call]);
        assert!(is_met(&record, json!({"audit": ["h/risk: high"]})));
        assert!(!is_met(&record, json!({"audit": ["low"]})));
        assert!(!is_met(&record, json!({"audit": []})));
    }
}
