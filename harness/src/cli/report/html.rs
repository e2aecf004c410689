//! One self-contained page. maud escapes every text that goes into it, and the page's security
//! policy lets only its own script run. Without that script, all but search and filters works.

mod case;
mod coverage;
mod step;

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use self::case::Fold;
use super::{Run, cause::Group};
use crate::{
    project::config::serde_name,
    runner::event::{Case, Status},
};

const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = include_str!("html/page.js");
/// With more causes than this, an overview of them is of more use than each one's steps.
const MOST_FAILURES_OPEN: usize = 10;
/// The order of the filter buttons, and of the rows that have not failed.
const STATUSES: [Status; 6] = [
    Status::Failed,
    Status::Advice,
    Status::Updated,
    Status::Waived,
    Status::Skipped,
    Status::Passed,
];

/// Renders the page.
pub fn render(runs: &[Run]) -> String {
    let script_hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    let policy =
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { "admitkit report" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (toolbar(runs))
                main { @for run in runs { (section(run)) } }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn toolbar(runs: &[Run]) -> Markup {
    html! {
        header {
            h1 { "admitkit" }
            // The script shows this, since it does nothing without it.
            div #filters hidden {
                input #search type="search" aria-label="Search"
                    placeholder="Search names, hooks, messages and objects";
                @for status in STATUSES {
                    @let count: usize = runs.iter().map(|run| run.count(status)).sum();
                    @let name = serde_name(status);
                    @if count > 0 {
                        button class={ "badge " (name) } data-status=(name) aria-pressed="false" {
                            (count) " " (name)
                        }
                    }
                }
                button #cell .badge.changed aria-pressed="true" title="Show all again" hidden {}
                output #matches .muted {}
            }
        }
    }
}

fn section(run: &Run) -> Markup {
    let failures = run.failures();
    let fold = if failures.len() <= MOST_FAILURES_OPEN {
        Fold::Open
    } else {
        Fold::Closed
    };
    let mut others: Vec<&Case> = run.cases.iter().collect();
    others.retain(|case| case.status != Status::Failed);
    others.sort_by_key(|case| STATUSES.iter().position(|status| *status == case.status));
    let startup = format!("{:.2} s", run.start.startup.as_secs_f64());
    html! {
        section.run {
            @if run.has_started {
                h2 { (run.title()) ": " (run.tally()) }
                p.muted { "On " (run.start.backend) ", started in " (startup) "." }
            } @else {
                h2 { (run.title()) ": nothing was tested" }
            }
            @if let Some(error) = &run.end.error { pre.failure { (error) } }
            @for warning in run.end.warnings.iter().chain(&run.end.advice) {
                p.notice { (warning) }
            }
            @if !failures.is_empty() {
                div.list {
                    h3 { "Failures" }
                    @for group in &failures { (failure_group(group, fold)) }
                }
            }
            (coverage::grid(&run.end.reached.operations))
            (coverage::rules(&run.end.reached.rules))
            @if !others.is_empty() {
                div.list {
                    h3 { "Results" }
                    @for other in others { (case::row(other, Fold::Closed)) }
                }
            }
        }
    }
}

/// Shows a shared cause once, as its first case has it, above the list of all its cases.
fn failure_group(group: &Group, fold: Fold) -> Markup {
    let (Some(cause), [first, _, ..]) = (&group.cause, &group.cases[..]) else {
        return case::row(group.cases[0], fold);
    };
    html! {
        div.list.group {
            h4 { span.badge.failed { (group.cases.len()) " failed" } " " (cause.headline()) }
            (case::explanation(first))
            details.members {
                summary { "All " (group.cases.len()) " with this cause" }
                @for member in &group.cases { (case::row(member, Fold::Closed)) }
            }
        }
    }
}
