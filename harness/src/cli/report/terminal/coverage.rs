//! Prints what the scenarios did not reach.

use super::text::warn;
use crate::runner::coverage::Reached;

/// What brings a further line of a gap under its first.
const MARGIN: &str = "\n             ";

/// Prints each gap that is not waived.
pub fn print_gaps(reached: &Reached) {
    for gap in &reached.gaps {
        warn("Not reached", gap.replace('\n', MARGIN));
    }
}
