//! One call of a hook, as the tap saw it.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::{
    decision::{Change, Lost},
    diff,
};
use crate::k8s::registration::Phase;

/// One call of a hook.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub hook: String,
    pub phase: Phase,
    pub verdict: Verdict,
    pub warnings: Vec<String>,
    /// The AdmissionReview that the hook got.
    pub request: Value,
    /// The AdmissionReview that it answered with.
    pub response: Value,
    /// The object after its patch, if that changed anything.
    pub patched: Option<Value>,
    /// Its changes that did not last.
    pub lost: Vec<Lost>,
    /// Whether a `fault` answered in its place.
    pub injected: bool,
    /// Whether the API server refuses the request when this call breaks.
    pub fails_closed: bool,
    /// The tap's route, by which the call can be replayed.
    pub route: usize,
    pub started: Instant,
    pub duration: Duration,
}

/// What a hook's answer amounts to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allowed,
    Denied {
        code: u16,
        message: String,
    },
    Broke {
        /// What went wrong, in words that are the same on every run.
        cause: String,
        /// What the system or the hook said, which may differ between runs. Pass it whole:
        /// it is cut short only after redaction, since half a secret would not be recognised.
        detail: String,
        /// Whether it answered, but not as the protocol demands.
        protocol: bool,
    },
}

impl Call {
    /// The object that the hook was shown; null for a delete.
    pub fn object(&self) -> &Value {
        &self.request["request"]["object"]
    }

    /// The stored object that the hook was shown; null for a create.
    pub fn old_object(&self) -> &Value {
        &self.request["request"]["oldObject"]
    }

    /// The operation as the review spells it, such as `CREATE`.
    pub fn operation(&self) -> &str {
        self.request["request"]["operation"]
            .as_str()
            .unwrap_or_default()
    }

    /// What its patch changed, if anything.
    pub fn change(&self) -> Option<Change<'_>> {
        Some(Change {
            before: self.object(),
            after: self.patched.as_ref()?,
            lost: &self.lost,
        })
    }

    /// The lines of the diff that its patch made.
    pub fn changes(&self) -> Vec<diff::Line> {
        self.change().map(Change::lines).unwrap_or_default()
    }

    /// The keys and values that it gave for the audit log, sorted.
    pub fn audit_annotations(&self) -> Vec<(&str, &str)> {
        let fields = self.response["response"]["auditAnnotations"].as_object();
        let mut annotations: Vec<_> = fields
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
            .collect();
        annotations.sort_unstable();
        annotations
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.verdict, Verdict::Broke { .. })
    }
}
