//! A run's id, and the names and labels that come from it.
//!
//! A later release sweeps up after an earlier one, so these spellings must not change.

use std::collections::BTreeMap;

use crate::host::runtime::random_word;

/// On everything that any run made.
pub const MADE_LABEL: &str = "admitkit/made";
/// The selector for everything else.
pub const NOT_MADE_BY_A_RUN: &str = "!admitkit/made";
/// Followed by a run's id, on everything that the run needs.
pub const RUN_LABEL_PREFIX: &str = "run.admitkit/";

#[derive(Clone, Debug)]
pub struct RunId(pub String);

impl RunId {
    pub fn random() -> Self {
        Self(random_word(10))
    }

    /// The name of the run's Lease and markers, and the field manager of its steps.
    pub fn name(&self) -> String {
        format!("admitkit-{}", self.0)
    }

    pub fn suffix(&self) -> String {
        format!(".{}", self.name())
    }

    /// A group, unlike an extra, is sent by every client that impersonates.
    pub fn group(&self) -> String {
        format!("{}:run", self.name())
    }

    pub fn label(&self) -> String {
        format!("{RUN_LABEL_PREFIX}{}", self.0)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (MADE_LABEL.to_owned(), "true".to_owned()),
            (self.label(), String::new()),
        ])
    }
}
