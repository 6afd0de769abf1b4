use std::fmt;
use std::str::FromStr;

use crate::{Error, Finding, Level};

/// A known bug, written `RULE[:PARTY[:METHOD]]`. An empty part matches anything.
/// `RULE:TEST` names a test of a [suite](crate::suite) by its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expectation(String);

impl Expectation {
    /// The id of the rule that the bug breaks.
    pub fn rule(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    /// Whether `finding` is this bug.
    pub fn matches(&self, finding: &Finding) -> bool {
        let found = [Some(&*finding.rule), finding.party.as_deref(), finding.method.as_deref()];
        let mut parts = self.0.splitn(3, ':').zip(found);
        let by_test = finding.test.as_ref().map(|test| format!("{}:{test}", finding.rule));
        finding.level != Level::Unsupported
            && (by_test.is_some_and(|text| text.parse().is_ok_and(|it: Self| it == *self))
                || parts.all(|(wanted, found)| wanted.is_empty() || found == Some(wanted)))
    }
}

impl FromStr for Expectation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts: Vec<_> = text.splitn(3, ':').map(str::trim).collect();
        if parts[0].is_empty() || parts[0].contains(char::is_whitespace) {
            return Err(Error::new(format!("{text:?}"), "not of the form RULE[:PARTY[:METHOD]]"));
        }
        Ok(Expectation(parts.join(":")))
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
