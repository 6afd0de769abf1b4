//! What a sweep has learnt so far. Another thread can sum it up while a run is still in progress.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::tally::{MOST_GROUPS, Sample, Tally};
use super::{Failure, Summary, Sweep};
use crate::finding::Key;

#[derive(Default)]
pub(super) struct Entries {
    /// The saved cases' results, and the failures that have been investigated.
    pub(super) summary: Summary,
    pub(super) tally: Tally,
    /// By batch, the seeds that have run and wait for an earlier batch before they are tallied.
    pub(super) waiting: BTreeMap<u64, Vec<Sample>>,
    /// The saved cases that still fail, as they are reported if no investigation follows.
    pub(super) failing_cases: Vec<Failure>,
    investigated: BTreeSet<Key>,
}

impl Entries {
    /// Adds what became of the failure `key`, which may be another, such as nondeterminism.
    pub(super) fn conclude(&mut self, key: Key, failure: Failure) {
        self.investigated.insert(key);
        self.summary.add(failure);
    }
}

#[derive(Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<Entries>>);

impl Ledger {
    pub(super) fn new(sweep: &Sweep) -> Self {
        let entries = Entries { summary: Summary::new(sweep), ..Entries::default() };
        Ledger(Arc::new(Mutex::new(entries)))
    }

    /// No run may be made while the guard is held.
    pub(super) fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The summary as of now. A failure that has not been investigated is listed as it was found.
    pub(super) fn summary(&self, sweep: &Sweep) -> Summary {
        let entries = self.lock();
        let (mut summary, mut tally) = (entries.summary.clone(), entries.tally.clone());
        entries.waiting.values().flatten().for_each(|sample| tally.add(sample.clone()));

        let groups = tally.groups_by_seed().into_iter();
        let found = groups.map(|group| Failure::new(sweep, group.finding, group.seed, group.count));
        let mut listed = entries.investigated.clone();
        for failure in found.chain(entries.failing_cases.iter().cloned()) {
            if listed.insert(failure.finding.key()) {
                summary.add(failure);
            }
        }
        for finding in &sweep.known {
            summary.add(Failure::new(sweep, finding.clone(), 0, 0));
        }
        if tally.overflowed {
            summary.notices.push(format!("only the first {MOST_GROUPS} causes are listed"));
        }
        (summary.seeds, summary.failed, summary.digest) = (tally.seeds, tally.failed, tally.digest);
        tally.exercised.singles = summary.exercised.singles;
        tally.exercised.groups = summary.exercised.groups;
        summary.exercised = tally.exercised;
        summary.conclude(sweep);
        summary
    }
}
