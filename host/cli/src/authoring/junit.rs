//! Results as the JUnit XML that CI systems read.

use anyhow::Result;
use operon_core::problem::one_line;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::runner::CaseResult;

pub fn report(results: &[CaseResult]) -> Result<String> {
    let mut report = Report::new("operon");
    for file in results.chunk_by(|a, b| a.file == b.file) {
        let mut suite = TestSuite::new(one_line(&file[0].file));
        suite.set_time(file.iter().map(|result| result.took).sum()).add_test_cases(file.iter().map(test_case));
        report.add_test_suite(suite);
    }
    Ok(report.set_time(results.iter().map(|result| result.took).sum()).to_string()?)
}

fn test_case(result: &CaseResult) -> TestCase {
    let (faults, mut status): (Vec<_>, _) =
        (result.faults.iter().map(|fault| one_line(fault)).collect(), TestCaseStatus::success());
    if let Some(first) = faults.first() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(first).set_description(faults.join("\n"));
    }
    let mut case = TestCase::new(one_line(&result.name), status);
    case.set_classname(one_line(&result.file)).set_time(result.took);
    case
}
