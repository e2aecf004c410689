//! Prints what the scenarios did not reach.

use super::text::warn;
use crate::{cli::report::Run, runner::event::Status};

/// What brings a further line of a gap under its first.
const MARGIN: &str = "\n             ";
/// More gaps than this would push a failure off the screen.
const MOST_BESIDE_FAILURES: usize = 10;

/// Prints each gap that is not waived.
pub fn print_gaps(run: &Run) {
    let gaps = &run.end.reached.gaps;
    let is_crowded = run.count(Status::Failed) > 0 && gaps.len() > MOST_BESIDE_FAILURES;
    let shown = if is_crowded {
        &gaps[..MOST_BESIDE_FAILURES]
    } else {
        gaps
    };
    for gap in shown {
        warn("Not reached", gap.replace('\n', MARGIN));
    }
    if is_crowded {
        let rest = gaps.len() - shown.len();
        warn(
            "Not reached",
            format_args!("and {rest} more, which a passing run and the reports list"),
        );
    }
}
