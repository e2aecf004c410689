//! One self-contained page, without scripts. maud escapes every text that goes into it.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Run;
use crate::{
    config::serde_name,
    event::{Case, CoverageRow, Status},
    manifest::Phase,
    transcript::{Call, Redacted, Verdict},
};

pub fn render(runs: &[Run]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "admitkit report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { "admitkit" } @for run in runs { (section(run)) } }
        }
    };
    page.into_string()
}

fn time(duration: Duration) -> Markup {
    html! { span.time { (format!("{:.1} ms", duration.as_secs_f64() * 1e3)) } }
}

fn section(run: &Run) -> Markup {
    let (failed, rest): (Vec<_>, Vec<_>) = run
        .cases
        .iter()
        .partition(|case| case.status == Status::Failed);
    html! {
        section {
            h2 { "Kubernetes " (run.start.kubernetes) ": " (run.tally()) }
            p.muted { (run.start.backend) ", started in " (format!("{:.2} s", run.start.startup.as_secs_f64())) }
            @if let Some(error) = &run.end.error { pre.failure { (error) } }
            @for warning in &run.end.warnings { p.gap { (warning) } }
            @for failure in failed { (case(failure)) }
            @if !run.end.coverage.is_empty() { h3 { "Coverage" } (grid(&run.end.coverage)) }
            @if !rest.is_empty() { h3 { "Results" } }
            @for other in rest { (case(other)) }
        }
    }
}

fn grid(rows: &[CoverageRow]) -> Markup {
    let operations = ["create", "update", "delete", "connect"]
        .into_iter()
        .filter(|op| rows.iter().any(|row| row.operation == *op));
    let counts = |row: &CoverageRow| {
        let counts = [
            (row.allowed, "allowed"),
            (row.changed, "changed"),
            (row.denied, "denied"),
        ];
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{count} {word}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    html! {
        div.scroll { table {
            tr { th { "Hook or policy" } @for operation in operations.clone() { th { (operation) } } }
            @for hook in rows.chunk_by(|a, b| (&a.name, &a.role) == (&b.name, &b.role)) {
                tr {
                    th { code { (hook[0].name) } " " span.muted { (hook[0].role) } }
                    @for operation in operations.clone() {
                        @match hook.iter().find(|row| row.operation == operation) {
                            Some(row) => td.gap[row.gap.is_some()].reached[row.gap.is_none()] {
                                (counts(row)) @if let Some(gap) = row.gap { div { b { (gap) } } }
                            },
                            None => td {},
                        }
                    }
                }
            }
        } }
    }
}

fn diff(lines: impl Iterator<Item = (char, String)>) -> Markup {
    html! { pre.diff { @for (sign, line) in lines { span.added[sign == '+'].removed[sign == '-'] { (sign) " " (line) } } } }
}

fn case(case: &Case) -> Markup {
    let signed = |line: &str| {
        (
            line.chars().next().unwrap_or(' '),
            line.chars().skip(1).collect(),
        )
    };
    html! {
        details.case open[matches!(case.status, Status::Failed | Status::Advice)] {
            summary { span class={ "badge " (serde_name(case.status)) } { (serde_name(case.status)) } " " code { (case.id) } (time(case.duration)) }
            @if !case.description.is_empty() { p { (case.description) } }
            @if let Some(note) = &case.note { p.muted { (note) } }
            @if let Some(failure) = &case.failure { pre.failure { (failure) } }
            @if let Some(changes) = &case.diff { (diff(changes.lines().filter(|line| !line.starts_with("@@")).map(signed))) }
            @for record in &case.steps { (step(record)) }
        }
    }
}

fn step(record: &Redacted) -> Markup {
    html! {
        div.step {
            div {
                span class={ "badge " (record.outcome) } { (record.outcome) } " " code { (record.title()) }
                @if let Some(name) = &record.name { " " span.muted { (name) } }
                (time(record.duration))
            }
            @if !record.has_calls() {
                @let details = record.lines().into_iter().filter(|line| line.starts_with(' ')).collect::<Vec<_>>().join("\n");
                @if !details.is_empty() { pre { (details) } }
            }
            ol { @for one in record.calls() { (call(one)) } }
            @if !record.message.is_empty() && record.calls().all(|call| call.verdict == Verdict::Allowed) { pre { (record.message) } }
        }
    }
}

fn call(call: &Call) -> Markup {
    let changes = call.changes();
    let (class, verdict, text) = match &call.verdict {
        Verdict::Allowed if !changes.is_empty() => ("changed", "changed".to_owned(), String::new()),
        Verdict::Allowed if call.phase == Phase::Mutating => {
            ("allowed", "changed nothing".to_owned(), String::new())
        }
        Verdict::Allowed => ("allowed", "allowed".to_owned(), String::new()),
        Verdict::Denied { code, message } => ("denied", format!("denied, {code}"), message.clone()),
        Verdict::Broke { cause, detail, .. } => {
            ("failed", format!("broke: {cause}"), detail.clone())
        }
    };
    html! {
        li class=(class) {
            code { (call.hook) } " " span.muted { (serde_name(call.phase)) } " " b { (verdict) } (time(call.duration))
            @if !text.is_empty() { pre { (text) } }
            @if !changes.is_empty() { (diff(changes.into_iter())) }
            @for lost in &call.lost { p.gap { code { (lost.path) } @if lost.pruned { " was pruned" } @else { " was overwritten" } } }
            @for warning in &call.warnings { p.gap { "warning: " (warning) } }
        }
    }
}
