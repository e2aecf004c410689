//! The config's `coverage` key: the gaps that a project accepts.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    k8s::operation::Operation,
    project::source::{Place, Problems},
};

/// Settings for the list of what no scenario reached.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Coverage")]
pub(crate) struct CoverageConfig {
    /// Gaps that are accepted.
    pub waive: Vec<CoverageWaiver>,
}

/// Accepts that no scenario reaches a hook, a policy or a CRD's rules.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CoverageWaiver {
    /// The name of the hook or policy, or the kind of the CRD. A `*` in it matches any text.
    hook: String,
    /// Only a hook's gap in this operation.
    operation: Option<WaivedOperation>,
    /// Only the validations or rules with this text in their message.
    message: Option<String>,
    /// Why it is accepted.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum WaivedOperation {
    Create,
    Update,
    Delete,
    Connect,
}

impl From<WaivedOperation> for Operation {
    fn from(operation: WaivedOperation) -> Self {
        match operation {
            WaivedOperation::Create => Self::Create,
            WaivedOperation::Update => Self::Update,
            WaivedOperation::Delete => Self::Delete,
            WaivedOperation::Connect => Self::Connect,
        }
    }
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

impl CoverageWaiver {
    /// Whether it covers a hook's gap in an operation.
    pub fn covers_operation(&self, hook: &str, operation: Operation) -> bool {
        let has_operation = self
            .operation
            .is_none_or(|own| Operation::from(own) == operation);
        self.names(hook) && has_operation && self.message.is_none()
    }

    /// Whether it covers the validation or rule of `owner` that has this message.
    pub fn covers_rule(&self, owner: &str, message: &str) -> bool {
        let has_message = self
            .message
            .as_ref()
            .is_none_or(|text| message.contains(text));
        self.names(owner) && has_message && self.operation.is_none()
    }

    fn names(&self, name: &str) -> bool {
        is_match(&self.hook, name)
    }
}

fn is_match(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let mut between = name
        .strip_prefix(start)
        .and_then(|name| name.strip_suffix(end));
    for piece in middle.split('*') {
        between = between.and_then(|text| Some(text.split_once(piece)?.1));
    }
    between.is_some()
}
