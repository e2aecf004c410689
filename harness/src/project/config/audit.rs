//! The config's `audit` key: the findings that a project accepts.

use schemars::JsonSchema;
use serde::Deserialize;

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
    pub check: String,
    /// Only the findings of this hook or policy; by default, everyone's.
    pub hook: Option<String>,
    /// Why it is accepted.
    pub reason: String,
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
