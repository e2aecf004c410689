//! What happened to a request: its outcome, and its way through the hooks.

pub(crate) mod diff;
mod expectation;
mod masking;
mod node_ports;
mod outcome;
mod redact;
mod render;
mod replacements;

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::Value;

pub(crate) use self::{
    redact::Redactor,
    render::{outline, render},
};
use crate::{
    manifest::Phase,
    scenario::{Outcome, Verb},
};

/// The key of the user info's extra by which the tap knows a request's step.
pub(crate) const TAG: &str = "admitkit/step";

/// One request, as the client and the tap saw it.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub name: Option<String>,
    pub verb: Verb,
    /// `Kind/name`.
    pub subject: String,
    /// Such as "dry run".
    pub options: Vec<String>,
    pub outcome: Outcome,
    pub code: u16,
    /// The API server's message, as the client got it.
    pub message: String,
    /// The policy that refused.
    pub policy: Option<String>,
    /// The fields that the API server found invalid.
    pub fields: Vec<String>,
    /// Every warning that the client got, sorted.
    pub warnings: Vec<String>,
    pub calls: Vec<Call>,
    /// What the API server returned, if the request succeeded.
    pub object: Option<Value>,
    /// What was sent. It is kept only to learn which values are secret.
    #[serde(skip)]
    pub sent: Value,
    /// False for a `deployed` webhook, whose calls nobody sees.
    #[serde(skip)]
    pub is_tapped: bool,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
}

/// One call of a hook.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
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
    /// A `fault` answered in its place.
    pub injected: bool,
    #[serde(skip)]
    pub fails_closed: bool,
    /// The tap's route, by which the call can be replayed.
    #[serde(skip)]
    pub route: usize,
    #[serde(skip)]
    pub started: std::time::Instant,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allowed,
    Denied {
        code: u16,
        message: String,
    },
    Broke {
        /// The same on every run.
        cause: String,
        /// What the system or the hook said, which may not be.
        detail: String,
        /// It answered, but not as the protocol demands.
        protocol: bool,
    },
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Lost {
    pub path: String,
    /// Otherwise it was overwritten.
    pub pruned: bool,
}

impl Call {
    pub fn object(&self) -> &Value {
        &self.request["request"]["object"]
    }

    pub fn old_object(&self) -> &Value {
        &self.request["request"]["oldObject"]
    }

    pub fn operation(&self) -> &str {
        self.request["request"]["operation"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.verdict, Verdict::Broke { .. })
    }
}

pub(crate) fn seconds<S: Serializer>(
    duration: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
