//! JUnit XML, with a suite for each Kubernetes version.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Run;
use crate::event::{Case, Status};

pub fn render(runs: &[Run]) -> std::io::Result<String> {
    let mut report = Report::new("admitkit");
    for run in runs {
        let mut suite = TestSuite::new(format!("Kubernetes {}", run.start.kubernetes));
        suite.add_test_cases(run.cases.iter().map(test_case));
        // Without this, a run that never started would read as one with nothing wrong.
        if let Some(error) = &run.end.error {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status
                .set_message(error.lines().next().unwrap_or_default())
                .set_description(error.as_str());
            suite.add_test_case(TestCase::new("the environment", status));
        }
        report.add_test_suite(suite);
    }
    report.to_string().map_err(std::io::Error::other)
}

fn test_case(case: &Case) -> TestCase {
    let details = case
        .failure
        .as_ref()
        .map(|failure| format!("{failure}\n{}", case.diff.as_deref().unwrap_or_default()));
    let mut status = match case.status {
        Status::Passed | Status::Updated | Status::Advice => TestCaseStatus::success(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Skipped | Status::Waived => TestCaseStatus::skipped(),
    };
    let headline = case
        .failure
        .as_ref()
        .and_then(|failure| failure.message.lines().next());
    status.set_message(
        case.note
            .as_deref()
            .filter(|_| case.status != Status::Failed)
            .or(headline)
            .unwrap_or_default(),
    );
    status.set_description(details.clone().unwrap_or_default());
    let mut test = TestCase::new(case.id.as_str(), status);
    test.set_classname(case.file.as_str())
        .set_time(case.duration);
    if let Some(advice) = details.filter(|_| case.status == Status::Advice) {
        test.set_system_out(advice);
    }
    test
}
