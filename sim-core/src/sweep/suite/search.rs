//! Runs the seeds. Each is tried on all the tests that still have a use for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::batch::{Batch, Results};
use super::events::{Attempt, Ending, Selection};
use super::test::Test;
use super::{Checking, Suite};
use crate::finding::Key;
use crate::{Finding, Level, Progress, Summary, Sweep};

/// A run has this many tests at most, so that a large suite keeps all jobs busy and ends on time.
const BATCH_SIZE: usize = 100;

/// The warnings of all runs: for each cause the first, with its seed, and how often it showed.
#[derive(Default)]
pub(super) struct Warnings(BTreeMap<Key, (Finding, u64, u64)>);

impl Warnings {
    pub(super) fn add<S: Suite>(&mut self, checking: &Checking<S>, seed: u64, found: Vec<Finding>) {
        for finding in found {
            if finding.test.as_ref().is_none_or(|test| checking.is_in_shard(test)) {
                let key = Finding { test: None, ..finding.clone() }.key();
                self.0.entry(key).or_insert((finding, seed, 0)).2 += 1;
            }
        }
    }

    pub(super) fn into_findings(self) -> impl Iterator<Item = (Finding, u64, u64)> {
        self.0.into_values()
    }
}

pub(super) fn run<S: Suite>(
    checking: &Checking<'_, S>,
    tests: &mut [Test],
    warnings: &mut Warnings,
    summary: &mut Summary,
) {
    let (sweep, started) = (checking.sweep, Instant::now());
    let has_time = |_: &Batch| sweep.time_limit.is_none_or(|limit| started.elapsed() < limit);
    let (done, failed) = (AtomicU64::new(0), AtomicU64::new(0));
    let longest_lap = tests.iter().map(|test| test.plans.lap()).max().unwrap_or_default();
    let rounds = seeds(sweep, longest_lap).map(|seed| batches(sweep, tests, seed));
    let queue = rounds.take_while(|batches| !batches.is_empty()).flatten().take_while(has_time);
    let all = checking.in_parallel(queue, |batch| {
        let mut results = checking.run(&batch);
        if sweep.twice {
            refuse_differences(&mut results, &checking.run(&batch), batch.seed);
        }
        let add = |total: &AtomicU64, more| total.fetch_add(more, Ordering::Relaxed) + more;
        let failures = results.attempts.iter().filter_map(Attempt::failure).count() as u64;
        let (done, failed) = (add(&done, results.attempts.len() as u64), add(&failed, failures));
        sweep.observe(Progress::Seeds { done, total: None, failed });
        (batch.seed, results)
    });
    let places: BTreeMap<_, _> = tests.iter().map(|test| test.id.clone()).zip(0..).collect();
    for (seed, results) in all {
        warnings.add(checking, seed, results.warnings);
        for attempt in results.attempts {
            for departure in &attempt.departures {
                summary.exercised.add("faults", &departure.kind, 1);
            }
            if let Some(&place) = places.get(&attempt.test) {
                tests[place].add(seed, attempt);
            }
        }
        summary.trace = sweep.single_seed.map(|_| results.outcome);
    }
}

fn seeds(sweep: &Sweep, longest_lap: u64) -> impl Iterator<Item = u64> + Send + use<> {
    let (lap, rest) = match sweep.single_seed {
        Some(seed) => (0..0, seed..seed.saturating_add(1)),
        // More time is first spent on the single departures, which are the likeliest causes.
        None if sweep.seed_count().is_none() => (1..longest_lap + 1, sweep.seeds.clone()),
        None => (0..0, sweep.seeds.clone()),
    };
    lap.chain(rest).filter(|seed| *seed != 0)
}

fn batches(sweep: &Sweep, tests: &[Test], seed: u64) -> Vec<Batch> {
    // Where both seeds and time are limited, a test gets as many random seeds as it has single
    // departures. Otherwise it gets all that were asked for.
    let is_thrifty =
        sweep.time_limit.is_some() && sweep.seed_count().is_some() && sweep.single_seed.is_none();
    let wants = |test: &&Test| {
        test.needs_seeds() && (!is_thrifty || seed - sweep.seeds.start <= 2 * test.plans.lap())
    };
    let wanting = Vec::from_iter(tests.iter().filter(wants));
    let parts = wanting.chunk_by(|one, other| one.part == other.part);
    let batch = |tests: &[&Test]| Batch {
        part: tests[0].part.clone(),
        seed,
        selection: Selection::of(tests.iter().map(|test| test.id.clone()).collect()),
        plans: tests.iter().map(|test| (test.id.clone(), test.plans.plan(seed))).collect(),
        calm_time: tests.iter().map(|test| test.calm_time).max().unwrap_or_default(),
        is_recorded: sweep.single_seed.is_some(),
        ..Batch::default()
    };
    parts.flat_map(|part| part.chunks(BATCH_SIZE)).map(batch).collect()
}

/// A test cannot be simulated if it goes another way when its run is made `again`.
fn refuse_differences(results: &mut Results, again: &Results, seed: u64) {
    let facts = |it: &Attempt| (it.failure().is_some(), it.departures.clone(), it.ended - it.began);
    for attempt in &mut results.attempts {
        let other = again.attempts.iter().find(|other| other.test == attempt.test);
        if other.map(facts) != Some(facts(attempt)) {
            let message = format!("two runs of seed {seed} differ");
            let finding = Finding::new(Level::Unsupported, "nondeterminism", message);
            attempt.ending = Ending::NotSimulated(Box::new(finding));
        }
    }
}
