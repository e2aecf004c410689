//! The coverage grid, in which a cell leads to the scenarios that it counts.

use maud::{Markup, html};
use serde_json::json;

use crate::{
    k8s::operation::Operation,
    project::config::serde_name,
    runner::coverage::{CoverageRow, RuleRow},
};

/// A longer grid starts folded, so that it does not push the results out of sight.
const MOST_LINES_UNFOLDED: usize = 12;

/// Gives a table with a line for each hook or policy, and a column for each operation.
pub fn grid(rows: &[CoverageRow]) -> Markup {
    if rows.is_empty() {
        return html! {};
    }
    let mut operations = Operation::ALL.to_vec();
    operations.retain(|operation| rows.iter().any(|row| row.operation == *operation));
    let lines: Vec<_> = rows
        .chunk_by(|a, b| a.name == b.name && a.role == b.role)
        .collect();
    let gaps = rows.iter().filter(|row| row.gap.is_some()).count();
    html! {
        details.coverage open[lines.len() <= MOST_LINES_UNFOLDED] {
            summary { h3 { "Coverage" } span.muted { (gaps) " of " (rows.len()) " not reached" } }
            div.scroll { table {
                tr {
                    th { "Hook or policy" }
                    @for operation in &operations { th { (operation.as_str().to_lowercase()) } }
                }
                @for line in lines {
                    tr {
                        th { code { (line[0].name) } " " span.muted { (serde_name(line[0].role)) } }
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
        (row.counts.allowed, "allowed"),
        (row.counts.changed, "changed"),
        (row.counts.denied, "denied"),
    ] {
        if count > 0 {
            counts.push(format!("{count} {word}"));
        }
    }
    html! {
        td.gap[row.gap.is_some()].reached[row.gap.is_none()] {
            @if !counts.is_empty() {
                button data-ids=(json!(row.counts.scenarios))
                    data-label={ (row.name) ", " (row.operation.as_str().to_lowercase()) }
                    title="Show these scenarios" { (counts.join(", ")) }
            }
            (gap(row.gap, row.waived.as_deref()))
        }
    }
}

/// Gives a table with a line for each validation, CEL rule and mutating policy.
pub fn rules(rows: &[RuleRow]) -> Markup {
    if rows.is_empty() {
        return html! {};
    }
    let gaps = rows.iter().filter(|row| row.gap.is_some()).count();
    html! {
        details.coverage open[rows.len() <= MOST_LINES_UNFOLDED] {
            summary { h3 { "Rules" } span.muted { (gaps) " of " (rows.len()) " not reached" } }
            div.scroll { table {
                @for row in rows {
                    tr {
                        th { code { (row.name) } " " span.muted { (serde_name(row.role)) } }
                        td { (row.message) }
                        td.gap[row.gap.is_some()].reached[row.gap.is_none()] {
                            @if row.gap.is_none() {
                                button data-ids=(json!(row.scenarios)) data-label=(row.name)
                                    title="Show these scenarios" { "in " (row.scenarios.len()) }
                            }
                            (gap(row.gap, row.waived.as_deref()))
                        }
                    }
                }
            } }
        }
    }
}

fn gap(gap: Option<&str>, waived: Option<&str>) -> Markup {
    html! {
        @if let Some(gap) = gap { div { b { (gap) } } }
        @if let Some(reason) = waived { div.muted { "waived: " (reason) } }
    }
}
