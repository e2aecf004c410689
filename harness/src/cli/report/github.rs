//! Annotations for GitHub Actions, which show a failure beside its line in a pull request.

use std::{env, path::Path};

use super::{Run, terminal::print};
use crate::{
    project::source::{Problem, Problems},
    runner::event::Status,
};

/// Prints an annotation for each failed case, for each piece of advice, and for a run's own error.
pub fn annotate_cases(runs: &[Run]) {
    for run in runs {
        for case in &run.cases {
            let level = match case.status {
                Status::Failed => "error",
                Status::Advice => "warning",
                _ => continue,
            };
            if let Some(failure) = &case.failure {
                annotate(level, &case.id, failure, case.diff.as_deref());
            }
        }
        if let Some(error) = &run.end.error {
            let title = escape_property(&run.title());
            print(format_args!(
                "::error title={title}::{}",
                escape_message(error)
            ));
        }
    }
}

/// Prints an annotation for each mistake in the input.
pub fn annotate_mistakes(problems: &Problems) {
    for problem in problems.listed() {
        annotate("error", "admitkit", problem, None);
    }
}

fn annotate(level: &str, title: &str, problem: &Problem, details: Option<&str>) {
    let mut properties = vec![format!(
        "file={}",
        escape_property(&in_workspace(&problem.file))
    )];
    properties.extend(problem.line.map(|line| format!("line={line}")));
    properties.push(format!("title={}", escape_property(title)));

    let mut paragraphs = vec![problem.message.as_str()];
    paragraphs.extend(details);
    paragraphs.extend(problem.help.as_deref());
    let message = escape_message(&paragraphs.join("\n"));
    print(format_args!(
        "::{level} {}::{message}",
        properties.join(",")
    ));
}

/// Gives a file's path from the repository's root, as GitHub wants it wherever the command ran.
fn in_workspace(file: &str) -> String {
    if let Some(workspace) = env::var_os("GITHUB_WORKSPACE")
        && let Ok(absolute) = Path::new(file).canonicalize()
        && let Ok(workspace) = Path::new(&workspace).canonicalize()
        && let Ok(relative) = absolute.strip_prefix(workspace)
    {
        return relative.display().to_string();
    }
    file.to_owned()
}

/// Keeps a text on one line in GitHub's way, and keeps it from steering the log's terminal.
fn escape_message(text: &str) -> String {
    let one_line = text
        .replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A");
    super::terminal::escape_controls(&one_line)
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
