//! JUnit XML, for CI.

use askama::Template;

use super::suite::{self, Status, TestResult};
use super::text::{self, Style};
use super::{counted, printable};
use crate::{Failure, Level, Summary};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite {
    name: String,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    /// "failure", "error" or "skipped", unless the case passes.
    element: Option<&'static str>,
    rule: String,
    message: String,
    text: String,
}

impl Suite {
    fn count(&self, element: &str) -> usize {
        self.cases.iter().filter(|case| case.element == Some(element)).count()
    }
}

/// The summary as a JUnit suite called `name`: a case for the sweep, one for each test of a
/// [suite](crate::suite), and one for each other finding.
pub fn junit(name: &str, summary: &Summary) -> String {
    let style = Style::default();
    let is_gone = !summary.missing.is_empty() && !summary.scope.live;
    let (element, rule, message) = match summary.untested.first() {
        _ if summary.interrupted => (Some("error"), "interrupted", "the sweep was interrupted"),
        Some(untested) => (Some("failure"), "untested", untested.as_str()),
        None => (is_gone.then_some("failure"), "expectation", "an expected bug did not show"),
    };
    let mut cases = vec![Case {
        name: "sweep".into(),
        element,
        rule: rule.into(),
        message: printable(message),
        text: text::overview(summary, style),
    }];
    let tests = suite::of(&summary.extra).unwrap_or_default();
    let fails = |test: &TestResult, failure: &Failure| {
        failure.finding.test.as_ref() == Some(&test.id) && failure.finding.level == Level::Error
    };
    for test in &tests {
        let failure = summary.failures.iter().find(|failure| fails(test, failure));
        let case = failure.map_or_else(|| of_test(test), |failure| of_failure(failure, summary));
        cases.push(Case { name: printable(&test.id), ..case });
    }
    let others = summary.failures.iter().chain(&summary.warnings);
    let others = others.filter(|failure| !tests.iter().any(|test| fails(test, failure)));
    cases.extend(others.map(|failure| of_failure(failure, summary)));
    Suite { name: printable(name), cases }.to_string() + "\n"
}

fn of_failure(failure: &Failure, summary: &Summary) -> Case {
    let finding = &failure.finding;
    let names = [&finding.party, &finding.method, &finding.site].into_iter().flatten();
    Case {
        name: printable(&names.fold(finding.rule.clone(), |all, name| all + " " + name)),
        element: match finding.level {
            Level::Unsupported => Some("error"),
            Level::Error if !failure.expected => Some("failure"),
            _ => None,
        },
        rule: printable(&finding.rule),
        message: printable(&finding.message),
        text: text::failure(failure, suite::seeds_for(failure, summary), Style::default()),
    }
}

/// The JUnit case of a test that did not fail. It is marked skipped unless the test was checked.
fn of_test(test: &TestResult) -> Case {
    let (status, is_checked) =
        (test.status.words(), matches!(test.status, Status::Steady | Status::NothingToVary));
    Case {
        name: String::new(),
        element: (!is_checked).then_some("skipped"),
        rule: status.into(),
        message: printable(test.reason.as_deref().unwrap_or(status)),
        text: format!("{status}, {}", counted(test.seeds, "seed")),
    }
}
