//! The result of a sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Expectation, Sweep};
use crate::choice::Departure;
use crate::coverage::{EXCUSED, SOMETIMES};
use crate::trace::Event;
use crate::{Finding, Level, Outcome};

/// The result of a sweep. `Display` gives its whole report as text.
///
/// ```
/// use sim_core::{Sweep, Verdict};
///
/// let summary = Sweep::new().seeds(0..10).run(|| async { assert_eq!(1 + 1, 2) });
/// assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
/// assert_eq!((summary.seeds, summary.failed), (10, 0));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "a sweep that failed says so only here"]
pub struct Summary {
    /// How many seeds were run.
    pub seeds: u64,
    /// How many of them failed, expectedly or not.
    pub failed: u64,
    /// A hash of every seed and its run's digest.
    pub digest: u64,
    /// The errors, one for each cause, by lowest seed.
    pub failures: Vec<Failure>,
    /// The warnings of runs that passed, one for each cause.
    pub warnings: Vec<Failure>,
    /// The expected bugs that did not show.
    pub missing: Vec<Expectation>,
    /// What the sweep was asked to test and did not, such as a saved case that no longer applies
    /// when only saved cases are replayed. Any entry fails the sweep.
    pub untested: Vec<String>,
    /// How many saved cases were replayed.
    pub replayed: u64,
    /// What else the user should know, such as that a saved case no longer applies.
    pub notices: Vec<String>,
    /// What the runs exercised.
    pub exercised: Exercised,
    /// How much of the subject was tested, for the last line of the report: "3 of 9 tools".
    pub tested: Option<String>,
    /// Further top-level fields of the JSON, which the sweep's caller adds.
    pub extra: BTreeMap<String, serde_json::Value>,
    /// Whether the sweep was interrupted.
    pub interrupted: bool,
    /// The recorded run, if the sweep was of a single seed.
    pub trace: Option<Outcome>,
    pub(crate) scope: Scope,
}

/// What a sweep was asked to do, as far as merging needs to know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) range: String,
    pub(crate) shard: Option<Shard>,
    pub(crate) command: Option<String>,
    pub(crate) expect: Vec<String>,
    pub(crate) live: bool,
    /// A hash of what was swept, if the sweep was told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) definition: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub(crate) index: u64,
    pub(crate) count: u64,
}

impl Shard {
    pub(super) fn holds(self, seed: u64) -> bool {
        seed % self.count == self.index
    }
}

/// One cause of failure, shrunk and explained.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The primary finding of the shrunk case.
    pub finding: Finding,
    /// Its other findings.
    pub consequences: Vec<Finding>,
    /// How many seeds show it; 0 if only a saved case does.
    pub count: u64,
    /// The first seed that showed it.
    pub seed: u64,
    /// Whether it is a bug that the sweep was told to expect.
    pub expected: bool,
    /// The shrunk case's input, as `Debug` prints it.
    pub input: Option<String>,
    /// The shrunk case's departures.
    pub departures: Vec<Departure>,
    /// How many departures the seed had.
    pub original_departures: usize,
    /// Where the shrunk run parts from the nearest passing run.
    pub effects: Vec<String>,
    /// The shrunk run.
    pub trace: Vec<Event>,
    /// The nearest run that passes; empty if none was seen.
    pub(crate) passing_trace: Vec<Event>,
    /// For a live run: how many of how many attempts showed it again.
    pub reproduced: Option<(u32, u32)>,
    /// The command that replays the seed.
    pub replay: String,
    /// The regression file that holds the case.
    pub saved: Option<PathBuf>,
    /// Why the case could not be saved.
    pub unsaved: Option<String>,
}

/// What a sweep exercised, which is what "no findings" means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exercised {
    /// By group ("faults", "rules", "sometimes") and name, the number of runs that exercised it.
    pub runs: BTreeMap<String, BTreeMap<String, u64>>,
    /// How many distinct orders of messages there were, counted up to 10,000.
    pub orders: u64,
    /// How many of the calm run's single departures were tried, and how many it has.
    pub singles: Option<(u64, u64)>,
    /// The same, counting as one all that do the same sort of thing to the same sort of target.
    #[serde(default)]
    pub groups: Option<Groups>,
    /// By group, the names that were [required](Self::require) and that no run exercised.
    #[serde(default)]
    pub untried: BTreeMap<String, BTreeSet<String>>,
}

/// How far a sweep got through the pairs of a kind of departure and a target, such as a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Groups {
    /// How many pairs were tried.
    pub tried: u64,
    /// How many the calm run has.
    pub total: u64,
    /// How many seeds from 0 try them all.
    pub seeds_needed: u64,
}

impl fmt::Display for Groups {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Groups { tried, total, .. } = self;
        write!(formatter, "{tried} of {total} pairs of a fault and a place where it can strike")
    }
}

impl Exercised {
    pub(crate) fn add(&mut self, group: &str, name: &str, runs: u64) {
        match self.runs.get_mut(group).and_then(|names| names.get_mut(name)) {
            Some(count) => *count = count.saturating_add(runs),
            None => drop(self.runs.entry(group.into()).or_default().insert(name.into(), runs)),
        }
    }

    /// Says that the sweep should have exercised these names of `group`. The reports list those
    /// that it did not.
    pub fn require(&mut self, group: &str, names: impl IntoIterator<Item: Into<String>>) {
        let is_untried =
            |name: &String| self.runs.get(group).is_none_or(|runs| !runs.contains_key(name));
        for name in names.into_iter().map(Into::into).filter(is_untried) {
            self.untried.entry(group.into()).or_default().insert(name);
        }
    }

    /// For each [excuse](crate::ext::excuse), the number of runs in which it was used.
    pub fn excused(&self) -> BTreeMap<String, u64> {
        self.runs.get(EXCUSED).cloned().unwrap_or_default()
    }

    /// The [`sometimes`](crate::sometimes) assertions that were reached and never held.
    pub fn never_held(&self) -> impl Iterator<Item = &str> {
        let assertions = self.runs.get(SOMETIMES).into_iter().flatten();
        assertions.filter(|(_, runs)| **runs == 0).map(|(name, _)| name.as_str())
    }
}

/// What a sweep comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing was found, or just what was expected.
    Passed,
    /// An error was found, an expected bug is gone, or something that was asked for went untested.
    Failed,
    /// Something could not be simulated.
    Unsupported,
    /// Nothing had been found when the sweep was interrupted.
    Interrupted,
}

impl Failure {
    pub(super) fn new(sweep: &Sweep, finding: Finding, seed: u64, count: u64) -> Self {
        let command = sweep.replay_command.as_deref().unwrap_or_default();
        let replay = format!("SIM_SEED={seed} {command}").trim_end().to_owned();
        Failure { expected: sweep.expects(&finding), ..Failure::bare(finding, seed, count, replay) }
    }

    pub(crate) fn bare(finding: Finding, seed: u64, count: u64, replay: String) -> Self {
        Failure {
            finding,
            consequences: Vec::new(),
            count,
            seed,
            expected: false,
            input: None,
            departures: Vec::new(),
            original_departures: 0,
            effects: Vec::new(),
            trace: Vec::new(),
            passing_trace: Vec::new(),
            reproduced: None,
            replay,
            saved: None,
            unsaved: None,
        }
    }
}

impl Summary {
    pub(super) fn new(sweep: &Sweep) -> Self {
        let range = match sweep.single_seed {
            Some(seed) => seed.to_string(),
            // Shards that explore each start where they like.
            None if sweep.seed_count().is_none() => "exploring".to_owned(),
            None => format!("{:?}", sweep.seeds),
        };
        let scope = Scope {
            range,
            shard: sweep.shard.filter(|_| sweep.single_seed.is_none()),
            command: sweep.replay_command.clone(),
            expect: sweep.expected.iter().map(ToString::to_string).collect(),
            live: sweep.attempts.is_some(),
            definition: sweep.fingerprint.map(|hash| format!("{hash:016x}")),
        };
        Summary { scope, ..Summary::default() }
    }

    pub(crate) fn add(&mut self, failure: Failure) {
        match failure.finding.level {
            Level::Warning => self.warnings.push(failure),
            _ => self.failures.push(failure),
        }
    }

    pub(super) fn conclude(&mut self, sweep: &Sweep) {
        self.interrupted = sweep.is_interrupted();
        // A part of a sweep need not show the bug.
        let has_no_case = sweep.replay_only && self.replayed == 0;
        if sweep.single_seed.is_none() && sweep.shard.is_none() && !has_no_case {
            self.note_missing();
        }
    }

    /// Notes the expected bugs that the whole sweep has not shown.
    pub(crate) fn note_missing(&mut self) {
        if self.verdict() != Verdict::Passed {
            return;
        }
        // A bug also shows when it follows from another, and is listed among its consequences.
        let failures = self.failures.iter().chain(&self.warnings);
        let found: Vec<_> =
            failures.flat_map(|it| it.consequences.iter().chain([&it.finding])).collect();
        let expected = self.scope.expect.iter().filter_map(|text| text.parse::<Expectation>().ok());
        self.missing = expected.filter(|bug| !found.iter().any(|it| bug.matches(it))).collect();
    }

    /// The trace most worth keeping, with its seed: the single seed's, or else the first failure's.
    pub fn main_trace(&self) -> Option<(u64, &[Event])> {
        let first = self.failures.iter().chain(&self.warnings).map(|it| (it.seed, &it.trace[..]));
        self.trace.iter().map(|run| (run.seed, &run.trace[..])).chain(first).next()
    }

    /// What the sweep comes to.
    pub fn verdict(&self) -> Verdict {
        let unexpected = self.failures.iter().filter(|failure| !failure.expected);
        match unexpected.map(|failure| failure.finding.level).max() {
            Some(Level::Unsupported) => Verdict::Unsupported,
            Some(_) => Verdict::Failed,
            // A live program may hide its bug by luck.
            None if !self.missing.is_empty() && !self.scope.live => Verdict::Failed,
            None if !self.untested.is_empty() => Verdict::Failed,
            None if self.interrupted => Verdict::Interrupted,
            None => Verdict::Passed,
        }
    }
}
