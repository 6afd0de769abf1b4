//! Findings: the errors and warnings that a run reports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::time::Instant;
use crate::world;

/// How serious a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Worth knowing; the run still passes.
    Warning,
    /// The run fails.
    Error,
    /// The run could not be simulated, so it proves nothing either way.
    Unsupported,
}

/// Something wrong with a run.
///
/// The simulator's own rules are `panic`, `assertion`, `deadlock`, `livelock`, `nondeterminism`
/// and `unsupported`.
///
/// ```
/// use sim_core::Finding;
///
/// let outcome = sim_core::run(0, || async {
///     Finding::error("lost-update", "the balance is 1, not 2").with_party("main").fail();
/// });
/// assert_eq!(outcome.primary().unwrap().rule, "lost-update");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "call `report` or `fail`"]
pub struct Finding {
    /// The id of the rule that was broken.
    pub rule: String,
    /// How serious it is.
    pub level: Level,
    /// The node to blame.
    pub party: Option<String>,
    /// The operation that it concerns.
    pub method: Option<String>,
    /// What happened, in a sentence.
    pub message: String,
    /// Supporting lines, such as the tasks that are waiting.
    pub details: Vec<String>,
    /// When it happened.
    pub at: Instant,
    /// The source location of a panic or assertion, which tells one from another.
    pub site: Option<String>,
    /// In a [suite](crate::suite), the runner's id for the test that it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

/// What makes two findings the same failure.
pub(crate) type Key = (String, Level, Option<String>, Option<String>, Option<String>);

impl Finding {
    pub(crate) fn new(level: Level, rule: impl Into<String>, message: impl Into<String>) -> Self {
        Finding {
            rule: rule.into(),
            level,
            party: None,
            method: None,
            message: message.into(),
            details: Vec::new(),
            at: world::try_now().unwrap_or_default(),
            site: None,
            test: None,
        }
    }

    /// A finding that fails the run.
    pub fn error(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Finding::new(Level::Error, rule, message)
    }

    /// A finding that does not fail the run.
    pub fn warning(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Finding::new(Level::Warning, rule, message)
    }

    /// Something that cannot be simulated. `message` should name it and say what to do.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Finding::new(Level::Unsupported, "unsupported", message)
    }

    /// Names the node to blame.
    pub fn with_party(mut self, party: impl AsRef<str>) -> Self {
        self.party = Some(party.as_ref().to_owned());
        self
    }

    /// Names the operation.
    pub fn with_method(mut self, method: impl AsRef<str>) -> Self {
        self.method = Some(method.as_ref().to_owned());
        self
    }

    /// Adds a supporting line.
    pub fn with_detail(mut self, line: impl Into<String>) -> Self {
        self.details.push(line.into());
        self
    }

    /// Adds the finding to the run, which goes on.
    #[track_caller]
    pub fn report(self) {
        /// Bounds the memory of a run that reports in a loop. The earliest findings matter most.
        const MOST_FINDINGS: usize = 1000;
        world::with(|world| {
            let worst = world.findings.iter().map(|finding| finding.level).max();
            if world.findings.len() < MOST_FINDINGS || Some(self.level) > worst {
                world.findings.push(self);
            }
        });
    }

    /// Adds the finding, and ends the run when the current task's turn is over.
    #[track_caller]
    pub fn fail(self) {
        self.report();
        world::with(|world| world.stopping = true);
    }

    pub(crate) fn on_current_node(self) -> Self {
        match world::try_with(|world| world.nodes[world.node].name.clone()) {
            Some(node) => self.with_party(node),
            None => self,
        }
    }

    pub(crate) fn key(&self) -> Key {
        let place = self.test.clone().or(self.site.clone());
        (self.rule.clone(), self.level, self.party.clone(), self.method.clone(), place)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.rule)?;
        if let Some(party) = self.test.as_ref().or(self.party.as_ref()) {
            write!(formatter, " ({party})")?;
        }
        write!(formatter, ": {}", self.message)
    }
}

impl std::error::Error for Finding {}

/// What a test's body or a node's `main` may return: `()`, or a `Result` whose error fails the run.
pub trait Termination {
    /// The error, as text.
    fn error(self) -> Option<String>;
}

impl Termination for () {
    fn error(self) -> Option<String> {
        None
    }
}

impl Termination for std::convert::Infallible {
    fn error(self) -> Option<String> {
        match self {}
    }
}

impl<T, E: fmt::Debug> Termination for Result<T, E> {
    fn error(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}

pub(crate) fn conclude(output: impl Termination) {
    if let Some(error) = output.error() {
        let mut finding = Finding::error("assertion", format!("returned an error: {error}"));
        // The leading variant or type name keeps different errors from being grouped as one
        // failure.
        let name = error.split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        finding.method = name.starts_with(char::is_uppercase).then(|| name.to_owned());
        finding.on_current_node().fail();
    }
}
