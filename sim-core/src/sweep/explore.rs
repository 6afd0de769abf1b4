//! Runs a sweep's seeds, on any number of jobs, with the result of running them in order.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::jobs::Jobs;
use super::ledger::Ledger;
use super::runner::Runner;
use super::search::BLOCK;
use super::tally::{MOST_GROUPS, Sample};
use super::{Progress, Sweep, confirm};
use crate::finding::Key;
use crate::{Level, Outcome};

#[derive(Default)]
struct Queue {
    next_seed: u64,
    /// How many batches have been handed to jobs.
    claimed: u64,
    /// The first batch that has not been tallied in full.
    tallying: u64,
    /// The later batches whose jobs have finished them.
    finished: BTreeSet<u64>,
    stopped: bool,
    /// The run of seed 0, if it has been made already.
    calm: Option<Outcome>,
    announced: BTreeSet<Key>,
}

struct Exploration<'a> {
    sweep: &'a Sweep,
    ledger: &'a Ledger,
    started: Instant,
    queue: Mutex<Queue>,
}

/// Runs the seeds on all `jobs`, and tallies them in `ledger`.
pub(super) fn explore(jobs: &mut Jobs<'_>, ledger: &Ledger, calm: Option<Outcome>) {
    let sweep = jobs.runner.sweep;
    let queue = Mutex::new(Queue { next_seed: sweep.seeds.start, calm, ..Queue::default() });
    let exploration = Exploration { sweep, ledger, started: Instant::now(), queue };
    jobs.run(sweep.jobs, |runner| exploration.work(runner));
    // These came after the seed that stopped the sweep, so one job would not have run them.
    ledger.lock().waiting.clear();
}

impl Exploration<'_> {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, runner: &mut Runner<'_>) {
        // A block is one job's work, so that its calm run is surveyed once.
        let size = if runner.subject.aims_at_one_input() { 1 } else { BLOCK };
        while let Some((batch, seeds)) = self.claim(size, runner.seeds_for_groups()) {
            for seed in seeds.filter(|seed| self.sweep.shard.is_none_or(|it| it.holds(*seed))) {
                let known = self.queue().calm.take_if(|_| seed == 0);
                let mut outcome = known.unwrap_or_else(|| run_seed(runner, seed));
                // The interruption may be what ended this run.
                if self.sweep.is_interrupted() {
                    break;
                }
                let sample = sample(runner, &mut outcome);
                let is_last = self.ends_sweep(&sample);
                self.deliver(batch, Some(sample));
                self.announce(runner, &outcome);
                if is_last || self.sweep.is_interrupted() {
                    break;
                }
            }
            self.deliver(batch, None);
        }
    }

    /// Tells the announcer of an error that no seed has shown before, if it replays.
    fn announce(&self, runner: &mut Runner<'_>, outcome: &Outcome) {
        let Some(announcer) = &self.sweep.announcer else { return };
        let Some(finding) = runner.primary(outcome) else { return };
        let is_live = self.sweep.attempts.is_some();
        if finding.level != Level::Error || self.sweep.expects(finding) || is_live {
            return;
        }
        let is_new = {
            let announced = &mut self.queue().announced;
            announced.len() < MOST_GROUPS && announced.insert(finding.key())
        };
        if is_new {
            let request = runner.request(outcome.seed);
            if runner.run(&request).digest == outcome.digest {
                announcer(outcome.seed, finding);
            }
        }
    }

    /// The next batch and its seeds, if there is time. Seeds below `needed` may use the overtime.
    fn claim(&self, size: u64, needed: u64) -> Option<(u64, std::ops::Range<u64>)> {
        let mut queue = self.queue();
        let first = queue.next_seed;
        let overtime = if first < needed { self.sweep.overtime } else { Duration::ZERO };
        let limit = self.sweep.time_limit.map(|limit| limit.saturating_add(overtime));
        let out_of_time = limit.is_some_and(|limit| self.started.elapsed() >= limit);
        if queue.stopped
            || first >= self.sweep.seeds.end
            || (out_of_time && queue.claimed > 0)
            || self.sweep.is_interrupted()
        {
            return None;
        }
        queue.next_seed = (first - first % size).saturating_add(size).min(self.sweep.seeds.end);
        queue.claimed += 1;
        Some((queue.claimed - 1, first..queue.next_seed))
    }

    /// Hands in the next sample of `batch`, or with `None` says that it has no more. Then tallies
    /// every sample that no longer waits for an earlier seed.
    fn deliver(&self, batch: u64, sample: Option<Sample>) {
        let (mut queue, mut ledger) = (self.queue(), self.ledger.lock());
        match sample {
            Some(sample) => ledger.waiting.entry(batch).or_default().push(sample),
            None => drop(queue.finished.insert(batch)),
        }
        let before = ledger.tally.seeds;
        while !queue.stopped {
            let next = queue.tallying;
            for sample in ledger.waiting.remove(&next).unwrap_or_default() {
                queue.stopped |= self.ends_sweep(&sample);
                ledger.tally.add(sample);
            }
            if !queue.finished.remove(&next) {
                break;
            }
            queue.tallying += 1;
        }
        let (done, failed) = (ledger.tally.seeds, ledger.tally.failed);
        drop(ledger);
        if done > before {
            self.sweep.observe(Progress::Seeds { done, total: self.sweep.seed_count(), failed });
        }
    }

    fn ends_sweep(&self, sample: &Sample) -> bool {
        sample.findings.iter().any(|finding| match finding.level {
            Level::Unsupported => true,
            Level::Error => self.sweep.stop_early && !self.sweep.expects(finding),
            Level::Warning => false,
        })
    }
}

/// Runs one seed, twice if the sweep asks for that.
pub(super) fn run_seed(runner: &mut Runner<'_>, seed: u64) -> Outcome {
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
    outcome
}

/// What the tally keeps of a seed's run. It takes the run's coverage.
pub(super) fn sample(runner: &mut Runner<'_>, outcome: &mut Outcome) -> Sample {
    let findings = match runner.primary(outcome) {
        Some(primary) => vec![primary.clone()],
        None => {
            let mut seen = BTreeSet::new();
            outcome.findings.iter().filter(|warning| seen.insert(warning.key())).cloned().collect()
        }
    };
    Sample {
        seed: outcome.seed,
        digest: outcome.digest,
        findings,
        departures: runner.sweep.attempts.map(|_| outcome.departures.clone()),
        coverage: std::mem::take(&mut outcome.coverage),
    }
}
