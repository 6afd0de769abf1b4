//! The result of one run.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::choice::{Census, Departure};
use crate::coverage::{Coverage, EXCUSED};
use crate::trace::Event;
use crate::{Finding, Level};

/// The result of one run.
///
/// ```
/// use sim_core::time::{Duration, sleep};
///
/// let outcome = sim_core::run(0, || async { sleep(Duration::from_secs(60)).await });
/// assert!(outcome.primary().is_none());
/// assert_eq!(outcome.elapsed, Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "a run that failed says so only here"]
pub struct Outcome {
    /// The run's seed.
    pub seed: u64,
    /// A hash of all that happened. The same seed gives the same digest.
    pub digest: u64,
    /// Every finding, the most informative first.
    pub findings: Vec<Finding>,
    /// The delays, reorderings and faults by which the run differed from the calm run.
    pub departures: Vec<Departure>,
    /// What happened, in order of time.
    pub trace: Vec<Event>,
    /// How much virtual time the run took.
    pub elapsed: Duration,
    pub(crate) steps: u64,
    pub(crate) coverage: Coverage,
    pub(crate) census: Option<Census>,
    /// The bytes of each write in `trace`, by the digest of its event.
    #[serde(default)]
    pub(crate) payloads: BTreeMap<u64, String>,
    /// Possible causes of nondeterminism, from `ext::nondeterminism_hint`.
    #[serde(default)]
    pub(crate) hints: Vec<String>,
}

impl Outcome {
    /// The outcome of a run that left nothing but a finding.
    pub(crate) fn of_finding(seed: u64, finding: Finding) -> Self {
        Outcome { seed, findings: vec![finding], ..Outcome::default() }
    }

    /// The finding that failed the run: what could not be simulated, or else the first error.
    pub fn primary(&self) -> Option<&Finding> {
        let first = |level| self.findings.iter().find(|finding| finding.level == level);
        first(Level::Unsupported).or_else(|| first(Level::Error))
    }

    /// For `?` in a `proptest!` block or a test that returns a `Result`.
    ///
    /// # Errors
    /// The primary finding.
    pub fn into_result(self) -> Result<(), Box<Finding>> {
        self.primary().cloned().map_or(Ok(()), |finding| Err(Box::new(finding)))
    }

    /// Drops the findings, and counts that like an [`excuse`](crate::ext::excuse) within the run.
    pub fn excuse(&mut self, name: &'static str) {
        self.findings.clear();
        self.coverage.add(EXCUSED, name.into(), true);
    }

    pub(crate) fn redact(&mut self, secrets: &[String]) {
        if secrets.is_empty() {
            return;
        }
        let findings = self.findings.iter_mut().flat_map(|finding| {
            // Expectations match on the method, so a plain name like `tools/call` is left as it is.
            let is_plain = |it: &str| it.chars().all(|it| it.is_ascii_alphabetic() || it == '/');
            let method = finding.method.as_mut().filter(|method| !is_plain(method));
            [&mut finding.message].into_iter().chain(method).chain(&mut finding.details)
        });
        let events = self.trace.iter_mut().flat_map(Event::texts_mut);
        for text in findings.chain(events).chain(self.payloads.values_mut()).chain(&mut self.hints)
        {
            secrets.iter().for_each(|secret| redact(text, secret));
        }
    }
}

/// Hides `secret`, and also a long part of it at either end of a quoted excerpt.
fn redact(text: &mut String, secret: &str) {
    const MARK: &str = "[redacted]";
    const SHORTEST_PART: usize = 8;
    if text.contains(secret) {
        *text = text.replace(secret, MARK);
    }
    let last = secret.len().saturating_sub(SHORTEST_PART);
    let (head, tail) = (secret.floor_char_boundary(SHORTEST_PART), secret.ceil_char_boundary(last));
    if last == 0 || !(text.contains(&secret[..head]) || text.contains(&secret[tail..])) {
        return;
    }
    for (start, end) in secret.char_indices().map(|(at, _)| secret.split_at(at)) {
        for cut in ["\"", "...", "\u{2026}"] {
            if start.len() >= SHORTEST_PART {
                *text = text.replace(&format!("{start}{cut}"), &format!("{MARK}{cut}"));
            }
            if end.len() >= SHORTEST_PART {
                *text = text.replace(&format!("{cut}{end}"), &format!("{cut}{MARK}"));
            }
        }
    }
}
