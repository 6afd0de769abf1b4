//! JUnit XML, for CI.

use askama::Template;

use super::printable;
use super::text::{self, Style};
use crate::{Level, Summary};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite {
    name: String,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    /// "failure" or "error", unless the case passes.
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

/// The summary as a JUnit suite called `name`: a case for the sweep, and one for each finding.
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
    cases.extend(summary.failures.iter().chain(&summary.warnings).map(|failure| {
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
            text: text::failure(failure, summary.seeds, style),
        }
    }));
    Suite { name: printable(name), cases }.to_string() + "\n"
}
