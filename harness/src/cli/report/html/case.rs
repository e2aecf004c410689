//! The row of one case, which opens to show its steps.

use maud::{Markup, html};

use super::step::{self, diff, time};
use crate::{
    project::config::serde_name,
    runner::event::{Case, Status},
};

/// Gives a case's row. Only advice is open from the start, since its text is all that it has.
pub fn row(case: &Case) -> Markup {
    if case.status == Status::Advice {
        return open_row(case);
    }
    html! { details.case data-id=(case.id) data-status=(serde_name(case.status)) { (content(case)) } }
}

/// Gives a case's row, open from the start.
pub fn open_row(case: &Case) -> Markup {
    html! {
        details.case open data-id=(case.id) data-status=(serde_name(case.status)) { (content(case)) }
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
