//! Annotations for GitHub Actions.

use std::io::{self, Write};

use super::Run;
use crate::{event::Status, input::Problem};

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

pub fn annotate(level: &str, title: &str, problem: &Problem, diff: Option<&str>) {
    // GitHub wants a path from the repository's root, wherever the command ran.
    let file = std::path::absolute(&problem.file).unwrap_or_default();
    let within = std::env::var_os("GITHUB_WORKSPACE")
        .and_then(|root| file.strip_prefix(root).ok()?.to_str());
    let line = problem
        .line
        .map(|line| format!(",line={line}"))
        .unwrap_or_default();
    let message: Vec<_> = [
        Some(problem.message.as_str()),
        diff,
        problem.help.as_deref(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let (file, title, message) = (
        property(within.unwrap_or(&problem.file)),
        property(title),
        data(&message.join("\n")),
    );
    let _ = writeln!(
        io::stdout(),
        "::{level} file={file}{line},title={title}::{message}"
    );
}

pub fn report(runs: &[Run]) {
    for case in runs.iter().flat_map(|run| &run.cases) {
        match (case.status, &case.failure) {
            (Status::Failed, Some(failure)) => {
                annotate("error", &case.id, failure, case.diff.as_deref())
            }
            (Status::Advice, Some(failure)) => annotate("warning", &case.id, failure, None),
            _ => {}
        }
    }
}
