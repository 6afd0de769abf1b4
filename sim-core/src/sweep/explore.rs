//! Runs a sweep's seeds, on any number of jobs, with the result of running them in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::runner::{Runner, Shared};
use super::search::BLOCK;
use super::subject::Subject;
use super::tally::{Sample, Tally};
use super::{Progress, Sweep, confirm};
use crate::ext::Worker;
use crate::{Level, Outcome};

/// As much as a main thread has, since futures in debug builds are large.
const STACK_SIZE: usize = 8 << 20;

struct Queue {
    next_seed: u64,
    claimed: u64,
    absorbed: u64,
    /// Batches that are done and wait for an earlier one.
    waiting: BTreeMap<u64, Vec<Sample>>,
    stopped: bool,
    tally: Tally,
}

struct Exploration<'a> {
    sweep: &'a Sweep,
    started: Instant,
    queue: Mutex<Queue>,
}

/// Runs the seeds with `runner` and a thread for each of `workers`.
pub(super) fn explore(
    runner: &mut Runner<'_>,
    subject: &(dyn Subject + Sync),
    shared: &Shared,
    workers: Vec<Option<Box<dyn Worker>>>,
) -> Tally {
    let sweep = runner.sweep;
    let queue = Mutex::new(Queue {
        next_seed: sweep.seeds.start,
        claimed: 0,
        absorbed: 0,
        waiting: BTreeMap::new(),
        stopped: false,
        tally: Tally::default(),
    });
    let exploration = &Exploration { sweep, started: Instant::now(), queue };
    std::thread::scope(|scope| {
        for worker in workers {
            let job = move || exploration.work(&mut Runner::new(sweep, subject, shared, worker));
            // A job that cannot start leaves its seeds to the others.
            drop(std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, job));
        }
        exploration.work(runner);
    });
    std::mem::take(&mut exploration.queue().tally)
}

impl Exploration<'_> {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, runner: &mut Runner<'_>) {
        // A block is one job's work, so that its calm run is surveyed once.
        let size = if runner.subject.aims_at_one_input() { 1 } else { BLOCK };
        while let Some((batch, seeds)) = self.claim(size) {
            let mut samples = Vec::new();
            for seed in seeds.filter(|seed| self.sweep.shard.is_none_or(|it| it.holds(*seed))) {
                let (sample, _) = sample(runner, seed);
                // The interruption may be what ended this run.
                if self.sweep.is_interrupted() {
                    break;
                }
                let is_last = self.ends_sweep(&sample);
                samples.push(sample);
                if is_last {
                    break;
                }
            }
            self.deliver(batch, samples);
        }
    }

    fn claim(&self, size: u64) -> Option<(u64, std::ops::Range<u64>)> {
        let mut queue = self.queue();
        let first = queue.next_seed;
        let out_of_time = self.sweep.time_limit.is_some_and(|it| self.started.elapsed() >= it);
        if queue.stopped
            || first >= self.sweep.seeds.end
            || out_of_time && queue.claimed > 0
            || self.sweep.is_interrupted()
        {
            return None;
        }
        queue.next_seed = (first - first % size).saturating_add(size).min(self.sweep.seeds.end);
        queue.claimed += 1;
        Some((queue.claimed - 1, first..queue.next_seed))
    }

    fn deliver(&self, batch: u64, samples: Vec<Sample>) {
        let queue = &mut *self.queue();
        queue.waiting.insert(batch, samples);
        while let Some(samples) = queue.waiting.remove(&queue.absorbed).filter(|_| !queue.stopped) {
            queue.absorbed += 1;
            for sample in samples {
                queue.stopped |= self.ends_sweep(&sample);
                queue.tally.add(sample);
            }
        }
        let (done, failed) = (queue.tally.seeds, queue.tally.failed);
        self.sweep.observe(Progress::Seeds { done, total: self.sweep.seed_count(), failed });
    }

    fn ends_sweep(&self, sample: &Sample) -> bool {
        sample.findings.iter().any(|finding| match finding.level {
            Level::Unsupported => true,
            Level::Error => self.sweep.stop_early && !self.sweep.expects(finding),
            Level::Warning => false,
        })
    }
}

/// Runs one seed. The outcome is returned too if it was recorded.
pub(super) fn sample(runner: &mut Runner<'_>, seed: u64) -> (Sample, Option<Outcome>) {
    let (sweep, mut request) = (runner.sweep, runner.request(seed));
    let is_live = sweep.attempts.is_some();
    request.record = sweep.twice || is_live || sweep.single_seed.is_some();
    let mut outcome = runner.run(&request);
    if sweep.twice && !is_live {
        let again = runner.run(&request);
        if again.digest != outcome.digest {
            outcome.findings = vec![confirm::nondeterminism(&outcome, &again)];
        }
    }
    let findings = match runner.primary(&outcome) {
        Some(primary) => vec![primary.clone()],
        None => {
            let mut seen = BTreeSet::new();
            outcome.findings.iter().filter(|warning| seen.insert(warning.key())).cloned().collect()
        }
    };
    let sample = Sample {
        seed,
        digest: outcome.digest,
        findings,
        departures: is_live.then(|| outcome.departures.clone()),
        coverage: std::mem::take(&mut outcome.coverage),
    };
    (sample, request.record.then_some(outcome))
}
