//! The coverage grid, in which a cell leads to the scenarios that it counts.

use maud::{Markup, html};
use serde_json::json;

use crate::runner::event::CoverageRow;

const OPERATIONS: [&str; 4] = ["create", "update", "delete", "connect"];
/// A longer grid starts folded, so that it does not push the results out of sight.
const MOST_LINES_UNFOLDED: usize = 12;

/// Gives a table with a line for each hook or policy, and a column for each operation.
pub fn grid(rows: &[CoverageRow]) -> Markup {
    if rows.is_empty() {
        return html! {};
    }
    let mut operations = OPERATIONS.to_vec();
    operations.retain(|operation| rows.iter().any(|row| row.operation == *operation));
    let lines: Vec<_> = rows
        .chunk_by(|a, b| a.name == b.name && a.role == b.role)
        .collect();
    let gaps = rows.iter().filter(|row| row.gap.is_some()).count();
    html! {
        details.coverage open[lines.len() <= MOST_LINES_UNFOLDED] {
            summary { h3 { "Coverage" } span.muted { (gaps) " of " (rows.len()) " not reached" } }
            div.scroll { table {
                tr { th { "Hook or policy" } @for operation in &operations { th { (operation) } } }
                @for line in lines {
                    tr {
                        th { code { (line[0].name) } " " span.muted { (line[0].role) } }
                        @for operation in &operations {
                            @match line.iter().find(|row| row.operation == *operation) {
                                Some(row) => (cell(row)),
                                None => td {},
                            }
                        }
                    }
                }
            } }
        }
    }
}

fn cell(row: &CoverageRow) -> Markup {
    let mut counts = Vec::new();
    for (count, word) in [
        (row.allowed, "allowed"),
        (row.changed, "changed"),
        (row.denied, "denied"),
    ] {
        if count > 0 {
            counts.push(format!("{count} {word}"));
        }
    }
    html! {
        td.gap[row.gap.is_some()].reached[row.gap.is_none()] {
            @if !counts.is_empty() {
                button data-ids=(json!(row.scenarios)) data-label={ (row.name) ", " (row.operation) }
                    title="Show these scenarios" { (counts.join(", ")) }
            }
            @if let Some(gap) = row.gap { div { b { (gap) } } }
        }
    }
}
