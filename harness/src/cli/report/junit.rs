//! JUnit XML, with a suite for each Kubernetes version.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Run;
use crate::runner::event::{Case, Status};

/// Renders the report.
pub fn render(runs: &[Run]) -> io::Result<String> {
    let mut report = Report::new("admitkit");
    for run in runs {
        let mut suite = TestSuite::new(run.title());
        suite.add_test_cases(run.cases.iter().map(test_case));
        // Without this, a run that never started would read as one with nothing wrong.
        if let Some(error) = &run.end.error {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status
                .set_message(first_line(error))
                .set_description(error.as_str());
            suite.add_test_case(TestCase::new("the environment", status));
        }
        report.add_test_suite(suite);
    }
    let xml = report.to_string().map_err(io::Error::other)?;
    // XML has no way to write these two. The library removes only control characters.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn test_case(case: &Case) -> TestCase {
    let headline = case
        .failure
        .as_ref()
        .map(|failure| first_line(&failure.message));
    let details = details(case);
    let status = match case.status {
        Status::Passed | Status::Updated | Status::Advice => TestCaseStatus::success(),
        Status::Failed => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status
                .set_message(headline.unwrap_or_default())
                .set_description(details.as_str());
            status
        }
        Status::Skipped | Status::Waived => {
            let reason = case.note.as_deref().or(headline).unwrap_or_default();
            let mut status = TestCaseStatus::skipped();
            status.set_message(reason).set_description(details.as_str());
            status
        }
    };
    let mut test = TestCase::new(case.id.as_str(), status);
    test.set_classname(case.file.as_str())
        .set_time(case.duration);
    // A case that passes has no description, and this is the only place for its text.
    if case.status == Status::Advice {
        test.set_system_out(details);
    }
    test
}

/// Gives all that explains a failure.
fn details(case: &Case) -> String {
    match &case.failure {
        Some(failure) => format!("{failure}\n{}", case.diff.as_deref().unwrap_or_default()),
        None => String::new(),
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
