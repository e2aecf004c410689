//! All that is known of a run on one cluster, which each report is made from.

use std::fmt::Display;

use serde::Serialize;

use super::cause::{self, Group};
use crate::runner::event::{Case, End, Start, Status};

/// The cases on one cluster. Its serialised form is an entry of the JSON report's `runs`.
#[derive(Debug, Default, Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub start: Start,
    pub cases: Vec<Case>,
    #[serde(flatten)]
    pub end: End,
    /// Without this, only the version in `start` and the error in `end` are filled in.
    #[serde(skip)]
    pub has_started: bool,
}

impl Run {
    /// Makes a run that has not started yet.
    pub fn on(kubernetes: String) -> Self {
        let mut run = Self::default();
        run.start.kubernetes = kubernetes;
        run
    }

    /// Makes a run that never got as far as a cluster.
    pub fn aborted(reason: impl Display) -> Self {
        let mut run = Self::default();
        run.end.error = Some(reason.to_string());
        run
    }

    /// Names the run, in a heading.
    pub fn title(&self) -> String {
        match self.start.kubernetes.as_str() {
            "" => "admitkit".to_owned(),
            version => format!("Kubernetes {version}"),
        }
    }

    /// Counts the cases with a status.
    pub fn count(&self, status: Status) -> usize {
        self.cases
            .iter()
            .filter(|case| case.status == status)
            .count()
    }

    /// Counts the cases that passed, with or without a new snapshot.
    pub fn passed(&self) -> usize {
        self.count(Status::Passed) + self.count(Status::Updated)
    }

    /// Gives the failed cases by their cause, the commonest first.
    pub fn failures(&self) -> Vec<Group<'_>> {
        cause::group(
            self.cases
                .iter()
                .filter(|case| case.status == Status::Failed),
        )
    }

    /// Sums the run up, as in "3 passed, 1 failed, 2 skipped".
    pub fn tally(&self) -> String {
        // An error ends a run before its remaining cases.
        let not_run = match self.end.error {
            Some(_) => self.start.cases.saturating_sub(self.cases.len()),
            None => 0,
        };
        let mut parts = vec![
            format!("{} passed", self.passed()),
            format!("{} failed", self.count(Status::Failed)),
        ];
        let only_if_any = [
            (self.count(Status::Updated), "updated"),
            (self.count(Status::Advice), "with advice"),
            (self.count(Status::Waived), "waived"),
            (self.count(Status::Skipped), "skipped"),
            (not_run, "not run"),
        ];
        for (count, word) in only_if_any {
            if count > 0 {
                parts.push(format!("{count} {word}"));
            }
        }
        parts.join(", ")
    }
}
