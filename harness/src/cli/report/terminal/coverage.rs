//! Prints what the scenarios did not reach.

use super::text::warn;
use crate::runner::event::CoverageRow;

/// More would bury the summary. The HTML and JSON reports have them all.
const MOST_GAPS: usize = 20;

/// Prints a line for each gap.
pub fn print_gaps(rows: &[CoverageRow]) {
    let mut lines = Vec::new();
    for row in rows {
        if let Some(gap) = row.gap {
            lines.push(format!(
                "{} ({}), {}: {gap}",
                row.name, row.role, row.operation
            ));
        }
    }
    for line in lines.iter().take(MOST_GAPS) {
        warn("Not reached", line);
    }
    if lines.len() > MOST_GAPS {
        let rest = lines.len() - MOST_GAPS;
        warn(
            "Not reached",
            format_args!("{rest} more; `--report html=FILE` shows all"),
        );
    }
}
