//! How the cases ended.

use std::fmt;

/// The one heading under which a case is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Counted {
    Allowed,
    /// It was allowed after a hook or a policy had changed it.
    Changed,
    Denied,
    /// The API server would refuse it even with no hooks, so the case is wasted.
    Invalid,
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    allowed: usize,
    changed: usize,
    denied: usize,
    pub(super) invalid: usize,
    failed: usize,
}

impl Tally {
    pub(super) fn count(&mut self, counted: Counted) {
        match counted {
            Counted::Allowed => self.allowed += 1,
            Counted::Changed => self.changed += 1,
            Counted::Denied => self.denied += 1,
            Counted::Invalid => self.invalid += 1,
            Counted::Failed => self.failed += 1,
        }
    }

    pub fn cases(self) -> usize {
        self.allowed + self.changed + self.denied + self.invalid + self.failed
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} cases: {} allowed, {} changed, {} denied, {} invalid, {} failed",
            self.cases(),
            self.allowed,
            self.changed,
            self.denied,
            self.invalid,
            self.failed,
        )
    }
}
