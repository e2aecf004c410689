//! The config's `coverage` key: the gaps that a project accepts.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::source::{Place, Problems};

/// Settings for the list of what no scenario reached.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Coverage")]
pub(crate) struct CoverageConfig {
    /// Gaps that are accepted.
    pub waive: Vec<CoverageWaiver>,
}

/// Accepts that no scenario reaches a hook or policy.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CoverageWaiver {
    /// The name of the hook or policy.
    pub hook: String,
    /// Why it is accepted.
    pub reason: String,
}

impl CoverageConfig {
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
