//! One entry of the config's `profiles`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::source::Text;

/// Settings that the servers get, on top of their own, for the scenarios that name the profile.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// More environment variables.
    pub env: BTreeMap<String, Text>,
    /// More arguments, after the server's own.
    pub args: Vec<Text>,
}
