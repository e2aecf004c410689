//! What a run tells its reporters.

use std::{path::PathBuf, time::Duration};

use serde::Serialize;

use super::coverage::Reached;
use crate::{
    project::source::Problem,
    transcript::{Redacted, seconds},
};

/// One piece of news. A run that starts sends `Started` first, and every run sends `Ended` last.
#[derive(Debug)]
pub(crate) enum Event {
    Started(Start),
    /// A long piece of work has got further. It may be sent at any rate.
    Advanced {
        done: u64,
        /// It is 0 if it is not known.
        total: u64,
        /// The state in words, which a log shows without the two numbers.
        detail: String,
    },
    Finished(Case),
    /// A scenario has failed, and its objects are kept until the run is resumed.
    Paused {
        namespace: String,
        kubeconfig: PathBuf,
    },
    Ended(End),
}

/// The environment that has started, and the work ahead.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Start {
    /// The version that the API server reports.
    pub kubernetes: String,
    pub backend: String,
    /// Whether the control plane was one that `admitkit up` kept ready.
    pub was_kept_ready: bool,
    /// What one case is called, such as "scenario" or "check".
    #[serde(skip)]
    pub noun: &'static str,
    /// How many cases there will be, or 0 if that is not known.
    #[serde(skip)]
    pub cases: usize,
    /// The `Kind/name` of each manifest that was not installed.
    pub skipped_manifests: Vec<String>,
    #[serde(rename = "startupSeconds", serialize_with = "seconds")]
    pub startup: Duration,
}

/// A scenario, or one check of the audit or the fuzzer.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    /// The name that it is shown and filtered by.
    pub id: String,
    pub file: String,
    pub description: String,
    pub status: Status,
    /// What is wrong and where. Advice and waived findings have one too.
    pub failure: Option<Problem>,
    /// The part of `failure` that names neither the scenario nor its step, and quotes no log.
    /// Failures with the same reason are shown together.
    pub reason: Option<String>,
    /// A unified diff from the stored snapshot to this run's.
    pub diff: Option<String>,
    /// Why it was skipped or waived, or how much was tried.
    pub note: Option<String>,
    pub steps: Vec<Redacted>,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
}

/// How a case ended. Only `Failed` fails the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    #[default]
    Passed,
    /// It passed, and its snapshot was written.
    Updated,
    Failed,
    /// A finding that may well be intended.
    Advice,
    /// A finding that the config accepts.
    Waived,
    Skipped,
}

/// What only the whole run can show.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct End {
    /// Empty unless every scenario ran.
    #[serde(flatten)]
    pub reached: Reached,
    /// What may be worth a look, such as a policy's type checks.
    pub advice: Vec<String>,
    /// Rules that can never match, and the like.
    pub warnings: Vec<String>,
    /// Why the environment could not start or went down.
    pub error: Option<String>,
}
