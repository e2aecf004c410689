//! Prints the last lines of a run, and of several.

use std::time::Duration;

use console::{Style, style};

use super::{
    case::heading,
    text::{inert, labelled, plural, print},
};
use crate::{
    cli::report::{Run, cause::Cause},
    runner::event::{Case, Status},
};

/// Any one of a group's cases is enough to look into its cause.
const MOST_NAMED: usize = 3;

/// Prints the counts, and then each cause of failure with its cases.
pub fn print_result(run: &Run, elapsed: Duration) {
    let has_failed = run.count(Status::Failed) > 0 || run.end.error.is_some();
    let colour = if has_failed {
        Style::new().red()
    } else {
        Style::new().green()
    };
    let seconds = elapsed.as_secs_f64();
    let total = plural(run.cases.len(), run.start.noun);
    print("─".repeat(12));
    print(labelled(
        "Summary",
        colour,
        format_args!("[{seconds:>8.3}s] {total}: {}", run.tally()),
    ));

    for group in run.failures() {
        match (&group.cause, &group.cases[..]) {
            (Some(cause), cases @ [_, _, ..]) => print_group(cause, cases),
            (_, cases) => print(format_args!("{}{}", heading(cases[0]), place(cases[0]))),
        }
    }
}

fn print_group(cause: &Cause, cases: &[&Case]) {
    let text = format!("{} with one cause: {}", cases.len(), cause.headline());
    print(labelled("FAIL", Style::new().red(), text));
    for case in cases.iter().take(MOST_NAMED) {
        print(format_args!("{:15}{}{}", "", inert(&case.id), place(case)));
    }
    if cases.len() > MOST_NAMED {
        print(format_args!(
            "{:15}and {} more",
            "",
            cases.len() - MOST_NAMED
        ));
    }
}

/// Gives the failure's file and line in the form that terminals turn into a link.
fn place(case: &Case) -> String {
    if let Some(failure) = &case.failure
        && let Some(line) = failure.line
    {
        return style(inert(format_args!("  {}:{line}", failure.file)))
            .dim()
            .to_string();
    }
    String::new()
}

/// Prints one table for the runs on several versions.
pub fn matrix(runs: &[Run]) {
    print("");
    print(style("  Kubernetes  passed  failed  skipped  result").bold());
    for run in runs {
        let version = &run.start.kubernetes;
        let passed = run.passed();
        let failed = run.count(Status::Failed);
        let skipped = run.count(Status::Skipped);
        let result = if run.end.error.is_some() {
            style("the environment failed").red()
        } else if failed > 0 {
            style("FAILED").red()
        } else {
            style("ok").green()
        };
        print(format_args!(
            "{version:>12}  {passed:>6}  {failed:>6}  {skipped:>7}  {result}"
        ));
    }
}
