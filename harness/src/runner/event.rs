//! What a run tells its reporters.

use std::{path::PathBuf, time::Duration};

use serde::Serialize;

use crate::{
    input::Problem,
    transcript::{Redacted, seconds},
};

#[derive(Debug)]
pub(crate) enum Event {
    Started(Start),
    /// What a long piece of work is doing.
    Progress(String),
    Finished(Case),
    /// A scenario has failed, and its objects are kept until the run is resumed.
    Paused {
        namespace: String,
        kubeconfig: PathBuf,
    },
    Ended(End),
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Start {
    pub kubernetes: String,
    pub backend: String,
    /// What the cases are: scenarios or checks.
    #[serde(skip)]
    pub noun: &'static str,
    #[serde(skip)]
    pub cases: usize,
    pub skipped_manifests: Vec<String>,
    #[serde(rename = "startupSeconds", serialize_with = "seconds")]
    pub startup: Duration,
}

/// A scenario, or one check of the audit or the fuzzer.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    pub id: String,
    pub file: String,
    pub description: String,
    pub status: Status,
    pub failure: Option<Problem>,
    /// A unified diff from the stored snapshot to this run's.
    pub diff: Option<String>,
    /// Why it was skipped or waived, or how much was tried.
    pub note: Option<String>,
    pub steps: Vec<Redacted>,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    #[default]
    Passed,
    Updated,
    Failed,
    Advice,
    Waived,
    Skipped,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct End {
    /// Empty unless every scenario ran.
    pub coverage: Vec<CoverageRow>,
    /// Rules that can never match, and the like.
    pub warnings: Vec<String>,
    /// Why the environment could not start or went down.
    pub error: Option<String>,
}

/// How often one hook or policy gave each verdict for one operation.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct CoverageRow {
    pub name: String,
    /// `mutating`, `validating` or `policy`.
    pub role: String,
    pub operation: String,
    pub allowed: usize,
    pub changed: usize,
    pub denied: usize,
    /// Such as "never denied".
    pub gap: Option<&'static str>,
}
