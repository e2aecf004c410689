//! Prints one case.

use std::fmt::Display;

use console::{Style, style};

use super::{
    INDENT,
    text::{inert, labelled, print},
};
use crate::{
    runner::event::{Case, Status},
    transcript::{self, Redacted},
};

/// Prints a case, and for a failed one the step that it ended with.
pub fn print_usual(case: &Case) {
    let last_step = match (case.status, case.steps.last()) {
        (Status::Failed, Some(step)) => std::slice::from_ref(step),
        _ => &[],
    };
    print_with_steps(case, last_step);
}

/// Prints a case with all of its steps.
pub fn print_all(case: &Case) {
    print_with_steps(case, &case.steps);
}

/// Prints only where a case has failed, since the cause was printed with an earlier one.
pub fn print_repeat(case: &Case, earlier_id: &str) {
    let reference = inert(format_args!("  same cause as {earlier_id}"));
    print(format_args!("{}{}", heading(case), style(reference).dim()));
    if let Some(failure) = &case.failure {
        print_indented(failure.to_string().lines().next().unwrap_or_default());
    }
}

fn print_with_steps(case: &Case, steps: &[Redacted]) {
    print(heading(case));
    if let Some(failure) = &case.failure
        && case.status != Status::Waived
    {
        print_indented(failure);
    }
    if let Some(diff) = &case.diff {
        // The diff shows the steps already.
        print_diff(diff);
    } else if !steps.is_empty() {
        print_indented(format_args!("\n{}", transcript::render(steps)));
    }
    if matches!(case.status, Status::Failed | Status::Advice) {
        print("");
    }
}

/// Gives a case's line, such as `PASS [   0.012s] subnet/create`.
pub fn heading(case: &Case) -> String {
    let (label, colour) = match case.status {
        Status::Passed => ("PASS", Style::new().green()),
        Status::Updated => ("UPDATED", Style::new().cyan()),
        Status::Failed => ("FAIL", Style::new().red()),
        Status::Advice => ("ADVICE", Style::new().yellow()),
        Status::Waived => ("WAIVED", Style::new().yellow()),
        Status::Skipped => ("SKIP", Style::new().yellow()),
    };
    // A case that was skipped, or that sums up others, has no time of its own.
    let time = if case.duration.is_zero() {
        String::new()
    } else {
        format!("[{:>8.3}s] ", case.duration.as_secs_f64())
    };
    match &case.note {
        Some(note) => labelled(label, colour, format_args!("{time}{}: {note}", case.id)),
        None => labelled(label, colour, format_args!("{time}{}", case.id)),
    }
}

fn print_indented(text: impl Display) {
    for line in inert(text).lines() {
        print(format!("{INDENT}{line}").trim_end());
    }
}

fn print_diff(diff: &str) {
    for line in inert(diff).lines() {
        let colour = match line.chars().next() {
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            Some('@') => Style::new().dim(),
            _ => Style::new(),
        };
        print(format!("{INDENT}{}", colour.apply_to(line.trim_end())).trim_end());
    }
}
