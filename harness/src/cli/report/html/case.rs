//! The row of one case, which opens to show its steps.

use maud::{Markup, html};

use super::step::{self, diff, time};
use crate::{
    project::config::serde_name,
    runner::event::{Case, Status},
};

/// Whether a row shows its steps from the start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Open,
    Closed,
}

/// Gives a case's row. Advice is always open, since its text is all that it has.
pub fn row(case: &Case, fold: Fold) -> Markup {
    let is_open = fold == Fold::Open || case.status == Status::Advice;
    html! {
        details.case open[is_open] data-id=(case.id) data-status=(serde_name(case.status)) {
            (content(case))
        }
    }
}

fn content(case: &Case) -> Markup {
    let status = serde_name(case.status);
    html! {
        summary {
            span class={ "badge " (status) } { (status) }
            code { (case.id) }
            span.description { (case.description) }
            @if let Some(note) = &case.note { span.description { (note) } }
            @if !case.duration.is_zero() { (time(case.duration)) }
        }
        (explanation(case))
        @for record in &case.steps { (step::render(record)) }
    }
}

/// Gives a case's failure, and how its snapshot differs.
pub fn explanation(case: &Case) -> Markup {
    html! {
        @if let Some(failure) = &case.failure {
            pre class={ "failure " (serde_name(case.status)) } { (failure) }
        }
        @if let Some(unified) = &case.diff { (diff(unified.lines().map(split_sign))) }
    }
}

/// Splits a line of a unified diff into its first column and the rest.
fn split_sign(line: &str) -> (char, &str) {
    let mut characters = line.chars();
    match characters.next() {
        // The numbers of a hunk's lines mean nothing beside the steps themselves.
        Some('@') => (' ', "⋯"),
        sign => (sign.unwrap_or(' '), characters.as_str()),
    }
}
