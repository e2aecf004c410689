//! What a check is. Each one is a file in `checks/`, and a line in `checks.rs`.

use async_trait::async_trait;
use serde_json::Value;

use super::{lab::Lab, sample::Sample, trial::Trial};
use crate::{environment::Error, findings::finding::Explanation, transcript::Record};

/// All that reports, the manual and the config's schema say of a check.
pub(super) struct Description {
    /// What reports and waivers call it.
    pub name: &'static str,
    /// What it sends and what it reports, in whole sentences.
    pub method: &'static str,
    /// What a project must have for the check to try anything, as it would follow "it needs".
    pub needs: &'static str,
    /// The consequence and the fix of its usual finding.
    pub explanation: Explanation,
}

/// One kind of bug, and how to look for it. A check implements the moments that it needs.
#[async_trait(?Send)]
pub(super) trait Check {
    fn description(&self) -> &'static Description;

    /// A scenario is about to send the sample's request, whose dry run gave `record`. The scenario
    /// goes on afterwards, so only dry runs may be sent.
    async fn before_step(
        &mut self,
        _trial: &mut Trial<'_, '_>,
        _sample: &Sample,
        _record: &Record,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// A scenario has just created `stored`. Here too, only dry runs may be sent.
    async fn after_create(
        &mut self,
        _trial: &mut Trial<'_, '_>,
        _sample: &Sample,
        _stored: &Value,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// All scenarios have been played. The lab's experiments may store and delete.
    async fn after_scenarios(
        &mut self,
        _lab: &mut Lab<'_>,
        _samples: &[Sample],
    ) -> Result<(), Error> {
        Ok(())
    }
}
