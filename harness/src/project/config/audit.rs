//! The config's `audit` key: the findings that a project accepts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::source::{Place, Problems};

/// Settings for `admitkit audit`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    /// Findings that are accepted.
    pub waive: Vec<Waiver>,
}

/// Accepts the findings of one check.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Waiver {
    /// The check's name.
    pub check: Check,
    /// Only this hook's findings; by default, every hook's.
    pub hook: Option<String>,
    /// Why it is accepted.
    pub reason: String,
}

/// A check of `admitkit audit`.
// SHIM: goes when `Waiver::check` is text that findings/ validates.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    Protocol,
    Idempotence,
    UnknownFields,
    MissingParent,
    GenerateName,
    Delete,
    Finalizer,
    DryRun,
    ScaleBypass,
    CertReload,
    SelfLockout,
}

impl Audit {
    /// Finds the waivers that give no reason.
    pub(super) fn check(&self, place: &Place, problems: &mut Problems) {
        for (index, waiver) in self.waive.iter().enumerate() {
            if waiver.reason.trim().is_empty() {
                problems.add(
                    place
                        .at("waive")
                        .at(index)
                        .problem("a waiver needs a reason"),
                );
            }
        }
    }
}
