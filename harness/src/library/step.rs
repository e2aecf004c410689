//! What became of a request, and assertions on it.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::namespace::place;
use crate::{
    Outcome,
    host::runtime::lock,
    project::{
        scenario::{Action, Expect, NAMESPACE},
        source::Problems,
    },
    runner::proof,
    transcript::{self, Record, Redactor},
};

/// What became of one request.
pub struct Step {
    pub(super) action: Action,
    pub(super) record: Record,
    /// The name of the namespace that it was sent from.
    pub(super) namespace: String,
    pub(super) redactor: Arc<Mutex<Redactor>>,
    /// Lines that may explain why it is not as expected.
    pub(super) diagnosis: Vec<String>,
}

impl Step {
    /// How it ended. A hook that broke makes it [`Outcome::Failed`], never a denial.
    pub fn outcome(&self) -> Outcome {
        self.record.outcome
    }

    /// The HTTP status.
    pub fn code(&self) -> u16 {
        self.record.code
    }

    /// The API server's message; empty if the request succeeded.
    pub fn message(&self) -> &str {
        &self.record.message
    }

    /// The warnings, sorted.
    pub fn warnings(&self) -> &[String] {
        &self.record.warnings
    }

    /// The object that the API server returned; null if it refused.
    pub fn object(&self) -> &Value {
        self.record.object.as_ref().unwrap_or(&Value::Null)
    }

    /// The hooks that ran: the mutating ones in order, then the validating ones by name.
    pub fn hooks(&self) -> Vec<&str> {
        self.record.calls().map(|call| call.hook.as_str()).collect()
    }

    /// The text that a scenario's snapshot would have for it, the same on every run.
    pub fn transcript(&self) -> String {
        let record = lock(&self.redactor).redact(&self.record);
        transcript::render(&[record])
    }

    /// Says, with no secret in it, how the step was not as expected.
    fn complaint(&self, unmet: &str) -> String {
        let redactor = lock(&self.redactor);
        let mut lines = vec![format!("{}: {unmet}", redactor.title(&self.record))];
        lines.extend(self.diagnosis.iter().cloned());
        redactor.text(&lines.join("\n"))
    }

    /// Makes an error of an expectation that was not met.
    pub(super) fn require(&self, unmet: Option<String>) -> Result<(), Problems> {
        match unmet {
            Some(unmet) => Err(place().problem(self.complaint(&unmet)).into()),
            None => Ok(()),
        }
    }

    #[track_caller]
    fn assert(&self, outcome: Outcome, text: &str) -> &Self {
        let mut expect = Expect::outcome(outcome);
        // Some refusals count only if their text is given, and an empty text is none.
        if !text.is_empty() {
            expect
                .message
                .push(text.replace(NAMESPACE, &self.namespace));
        }
        let unmet = proof::unmet(&self.action, &self.record, &expect, &lock(&self.redactor));
        if let Some(unmet) = unmet {
            panic!("{}", self.complaint(&unmet));
        }
        self
    }

    /// Panics unless the request succeeded and no hook call broke.
    #[track_caller]
    pub fn assert_allowed(&self) -> &Self {
        self.assert(Outcome::Allowed, "")
    }

    /// Panics unless a webhook or policy said no, with `text` in its message.
    #[track_caller]
    pub fn assert_denied(&self, text: &str) -> &Self {
        self.assert(Outcome::Denied, text)
    }

    /// Panics unless the schema or the API server itself said no, with `text` in its message.
    #[track_caller]
    pub fn assert_invalid(&self, text: &str) -> &Self {
        self.assert(Outcome::Invalid, text)
    }

    /// Panics unless a hook call or a policy's evaluation broke, with `text` in the cause.
    #[track_caller]
    pub fn assert_failed(&self, text: &str) -> &Self {
        self.assert(Outcome::Failed, text)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.transcript())
    }
}
