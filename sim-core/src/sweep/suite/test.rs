//! What is known of one test.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::batch::Batch;
use super::events::{Attempt, Ending, Selection};
use super::plans::Plans;
use crate::choice::Departure;
use crate::report::suite::{Status, TestResult};
use crate::{Failure, Finding};

/// How many of a test's failing seeds are kept for confirmation.
const MOST_SUSPECTS: usize = 16;

#[derive(Default)]
pub(super) struct Test {
    pub(super) id: String,
    pub(super) part: String,
    pub(super) plans: Plans,
    pub(super) calm_time: Duration,
    pub(super) is_skipped: bool,
    /// Why it cannot be simulated.
    pub(super) obstacle: Option<Finding>,
    pub(super) fails_calmly: bool,
    /// The seeds under which it failed beside other tests, with their departures.
    pub(super) suspects: Vec<(u64, Vec<Departure>)>,
    /// Why those failures are not reported.
    pub(super) doubt: Option<String>,
    pub(super) failure: Option<Failure>,
    pub(super) seeds: u64,
    pub(super) failed: u64,
    pub(super) singles_tried: u64,
    pub(super) digest: u64,
}

impl Test {
    pub(super) fn new(id: &str, part: &str) -> Self {
        Test { id: id.to_owned(), part: part.to_owned(), ..Test::default() }
    }

    /// Whether it passes in the calm run, and something in it can go another way.
    pub(super) fn needs_seeds(&self) -> bool {
        self.plans.lap() > 0 && !self.is_skipped && !self.fails_calmly && self.obstacle.is_none()
    }

    /// The run of this test without the others.
    pub(super) fn alone(&self, seed: u64) -> Batch {
        let (part, selection) = (self.part.clone(), Selection::of(vec![self.id.clone()]));
        let calm_time = self.calm_time;
        Batch { part, seed, selection, calm_time, is_recorded: true, ..Batch::default() }
    }

    /// Counts what `seed` did to the test.
    pub(super) fn add(&mut self, seed: u64, attempt: Attempt) {
        let has_failed = attempt.failure().is_some();
        let taken = Vec::from_iter(attempt.departures.iter().map(ToString::to_string));
        let facts = format!("{} {seed} {has_failed} {taken:?}", self.id);
        self.digest = self.digest.wrapping_add(xxh3_64(facts.as_bytes()));
        self.seeds += 1;
        let has_hit = self.plans.single(seed).is_some() && !attempt.departures.is_empty();
        self.singles_tried += u64::from(has_hit);
        match attempt.ending {
            Ending::Failed(_) if seed != 0 => {
                self.failed += 1;
                if self.suspects.len() < MOST_SUSPECTS {
                    self.suspects.push((seed, attempt.departures));
                }
            }
            Ending::NotSimulated(finding) => self.cannot_simulate(*finding),
            _ => {}
        }
    }

    pub(super) fn cannot_simulate(&mut self, finding: Finding) {
        self.obstacle.get_or_insert(Finding { test: Some(self.id.clone()), ..finding });
    }

    pub(super) fn result(&self, id: String) -> TestResult {
        let (status, reason) = match (&self.failure, &self.obstacle) {
            (Some(_), _) if self.fails_calmly => (Status::Failing, None),
            (Some(_), _) => (Status::Flaky, None),
            (_, Some(obstacle)) => (Status::NotSimulated, Some(obstacle.message.clone())),
            _ if self.is_skipped => (Status::Skipped, None),
            _ if !self.suspects.is_empty() || self.fails_calmly => {
                let interrupted = || "the check ended before its failure was confirmed".to_owned();
                (Status::Unconfirmed, Some(self.doubt.clone().unwrap_or_else(interrupted)))
            }
            // Only saved cases were replayed.
            _ if self.seeds == 0 => (Status::Steady, None),
            _ if self.plans.lap() == 0 => (Status::NothingToVary, None),
            _ if self.seeds == 1 => (Status::Untried, None),
            _ => (Status::Steady, None),
        };
        let is_counted = matches!(status, Status::Steady | Status::Untried);
        let singles = is_counted.then_some((self.singles_tried, self.plans.lap()));
        TestResult { id, status, reason, seeds: self.seeds, singles }
    }
}
