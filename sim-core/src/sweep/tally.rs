//! Adds up runs, in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use super::Exercised;
use crate::choice::Departure;
use crate::coverage::Coverage;
use crate::finding::Key;
use crate::trace::fold;
use crate::{Finding, Level};

/// Distinct message orders are counted up to this many.
const MOST_ORDERS: usize = 10_000;
/// A sweep lists this many causes of warnings at most, and as many of errors.
pub(super) const MOST_GROUPS: usize = 100;
/// A live failure that does not show again gets this many of its seeds tried.
const MOST_LIVE_CASES: usize = 4;

/// What is kept of one seed's run.
#[derive(Clone)]
pub(super) struct Sample {
    pub(super) seed: u64,
    pub(super) digest: u64,
    /// The primary finding, or else the warnings.
    pub(super) findings: Vec<Finding>,
    /// Those of a live run, which no replay could tell.
    pub(super) departures: Option<Vec<Departure>>,
    pub(super) coverage: Coverage,
}

/// The seeds that show one failure.
#[derive(Clone)]
pub(super) struct Group {
    /// As the lowest seed shows it.
    pub(super) finding: Finding,
    pub(super) seed: u64,
    pub(super) digest: u64,
    /// The first few seeds of a live sweep that show it, each with its departures.
    pub(super) live: Vec<(u64, Vec<Departure>)>,
    pub(super) count: u64,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) seeds: u64,
    pub(super) failed: u64,
    /// A sum, so that shards add up to the whole.
    pub(super) digest: u64,
    groups: BTreeMap<Key, Group>,
    pub(super) exercised: Exercised,
    /// Whether some causes were left out of `groups`.
    pub(super) overflowed: bool,
    /// How many groups are of warnings, and how many of errors.
    kinds: [usize; 2],
    orders: BTreeSet<u64>,
}

impl Tally {
    pub(super) fn groups_by_seed(&self) -> Vec<Group> {
        let mut groups: Vec<_> = self.groups.values().cloned().collect();
        groups.sort_by_key(|group| group.seed);
        groups
    }

    pub(super) fn add(&mut self, Sample { seed, digest, findings, departures, coverage }: Sample) {
        self.seeds += 1;
        self.failed += u64::from(findings.iter().any(|finding| finding.level > Level::Warning));
        self.digest = self.digest.wrapping_add(fold(fold(0, seed), digest));
        for finding in findings {
            let key = finding.key();
            let is_new = !self.groups.contains_key(&key);
            let kinds = &mut self.kinds[usize::from(finding.level > Level::Warning)];
            if is_new && *kinds == MOST_GROUPS && finding.level < Level::Unsupported {
                self.overflowed = true;
                continue;
            }
            *kinds += usize::from(is_new);
            let first = || Group { finding, seed, digest, live: Vec::new(), count: 0 };
            let group = self.groups.entry(key).or_insert_with(first);
            group.count += 1;
            if group.live.len() < MOST_LIVE_CASES {
                group.live.extend(departures.clone().map(|departures| (seed, departures)));
            }
        }
        for (group, name, held) in coverage.items {
            self.exercised.add(&group, &name, held.into());
        }
        if self.orders.len() < MOST_ORDERS {
            self.orders.extend(coverage.order);
            self.exercised.orders = self.orders.len() as u64;
        }
    }
}
