//! Sweeps a suite of tests that another program runs, and says which of them are flaky.
//!
//! Starting a test runner costs far more than most tests do, so one run serves many tests. Each has
//! choice points of its own, and a seed gives each a departure of its own. A test that fails is
//! then run alone, where its failure is confirmed and shrunk.
//!
//! ```
//! use std::time::Duration;
//! use sim_core::suite::{self, Event, Suite};
//! use sim_core::{Sweep, choice::Kind};
//!
//! static SLOW_DISK: Kind = Kind::timing("slow-disk");
//!
//! struct Runner;
//!
//! impl Suite for Runner {
//!     async fn run(&self, _part: &str) -> String {
//!         for (test, limit) in [("hasty", 250), ("patient", 5000)] {
//!             if suite::selection().includes(test) {
//!                 suite::report(Event::Began(test.into()));
//!                 let range = Duration::from_millis(1)..=Duration::from_secs(1);
//!                 let delay = SLOW_DISK.duration(range, || "journal".into()).unwrap_or_default();
//!                 suite::report(match delay > Duration::from_millis(limit) {
//!                     true => Event::failed(test, "too slow"),
//!                     false => Event::Passed(test.into()),
//!                 });
//!             }
//!         }
//!         suite::report(Event::Finished);
//!         "exit code 0".into()
//!     }
//!
//!     fn failing_for_real(&self, _part: &str, tests: &[String]) -> Vec<String> {
//!         tests.to_vec()
//!     }
//! }
//!
//! let summary = Sweep::new().seeds(0..5).run_suite(&Runner).unwrap();
//! let [flaky] = &summary.failures[..] else { panic!("{summary}") };
//! assert_eq!(flaky.finding.test.as_deref(), Some("hasty"));
//! assert_eq!(flaky.departures[0].to_string(), "slow-disk 251ms: journal");
//! ```

mod batch;
mod calm;
mod confirm;
mod events;
mod plans;
mod saved;
mod search;
mod shrink;
mod test;

use std::future::Future;
use std::sync::{Mutex, PoisonError};

use super::jobs::STACK_SIZE;
use super::ledger::Ledger;
use super::{Failure, Summary, Sweep};
use crate::report::suite::{conclude, obstacle_to_all};
use crate::{Error, Finding};
pub use events::{Event, Selection, current, report, selection};
use search::Warnings;
use test::Test;

/// A test runner with its tests.
pub trait Suite: Sync {
    /// The parts that need a run each, such as files. A test's id starts with its part's name.
    fn parts(&self) -> Vec<String> {
        vec![String::new()]
    }

    /// The ids of the tests to check, unless all are to be.
    fn only(&self) -> Option<&[String]> {
        None
    }

    /// Runs the [`selection`] of the tests of `part`, and [`report`]s what becomes of them.
    /// Returns how the runner ended, such as "exit code 1".
    fn run(&self, part: &str) -> impl Future<Output = String>;

    /// Those of `tests`, which fail in the calm run, that also fail outside the simulation.
    /// Only they are reported as failures.
    fn failing_for_real(&self, part: &str, tests: &[String]) -> Vec<String>;

    /// The id of `test` as reports give it: without any secret.
    fn shown_id(&self, test: &str) -> String {
        test.to_owned()
    }

    /// The command that runs `test` alone, given the one that runs the suite.
    fn command_for(&self, test: &str, command: &str) -> String {
        let _ = test;
        command.to_owned()
    }
}

impl Sweep {
    /// Sweeps each test of `suite`. Shards divide the tests, and not the seeds.
    ///
    /// # Errors
    /// If the runner has no test to run.
    pub fn run_suite(&self, suite: &impl Suite) -> Result<Summary, Error> {
        let checking =
            Checking { sweep: self, suite, parts: suite.parts(), ledger: self.open_ledger() };
        let (mut summary, mut warnings) = (Summary::new(self), Warnings::default());
        let mut tests = Vec::new();
        if self.is_replay_only() {
            saved::replay(&checking, &mut tests, &mut summary);
        } else {
            tests = calm::run(&checking, &mut warnings, &mut summary)?;
            if self.single_seed.is_none() {
                saved::replay(&checking, &mut tests, &mut summary);
            }
            search::run(&checking, &mut tests, &mut warnings, &mut summary);
            confirm::all(&checking, &mut tests, &mut summary);
        }
        for (finding, seed, count) in warnings.into_findings() {
            summary.add(checking.failure(finding, seed, count));
        }
        checking.add_up(tests, &mut summary);
        Ok(summary)
    }
}

/// One sweep of one suite.
struct Checking<'a, S> {
    sweep: &'a Sweep,
    suite: &'a S,
    parts: Vec<String>,
    /// Holds the failures that are confirmed, for a summary after an interruption.
    ledger: Ledger,
}

impl<S: Suite> Checking<'_, S> {
    fn part_of(&self, test: &str) -> Option<&str> {
        let parts = self.parts.iter().filter(|part| test.starts_with(*part));
        parts.max_by_key(|part| part.len()).map(String::as_str)
    }

    fn is_in_shard(&self, test: &str) -> bool {
        let shard = self.sweep.shard.filter(|_| self.sweep.single_seed.is_none());
        shard.is_none_or(|shard| shard.holds(xxhash_rust::xxh3::xxh3_64(test.as_bytes())))
    }

    fn failure(&self, finding: Finding, seed: u64, count: u64) -> Failure {
        let mut failure = Failure::new(self.sweep, finding, seed, count);
        if let Some(test) = &mut failure.finding.test {
            *test = self.suite.shown_id(test);
            failure.replay = self.suite.command_for(test, &failure.replay);
        }
        failure
    }

    /// Does `work` for each item on all jobs. The results are in the order of the items.
    fn in_parallel<T, R: Send>(
        &self,
        items: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let (queue, results) = (Mutex::new(items.enumerate()), Mutex::new(Vec::new()));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let job = || {
            while let Some((index, item)) = next().filter(|_| !self.sweep.is_interrupted()) {
                let result = work(item);
                // The interruption may be what ended these runs.
                if !self.sweep.is_interrupted() {
                    results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..self.sweep.jobs {
                // A job that cannot start leaves its work to the others.
                drop(std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, job));
            }
            job();
        });
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn add_up(&self, tests: Vec<Test>, summary: &mut Summary) {
        let results: Vec<_> =
            tests.iter().map(|it| it.result(self.suite.shown_id(&it.id))).collect();
        if self.sweep.shard.is_none()
            && obstacle_to_all(&results).is_some()
            && let Some(finding) = tests.iter().find_map(|test| test.obstacle.clone())
        {
            summary.add(self.failure(finding, 0, 0));
        }
        for test in tests {
            summary.seeds += test.seeds;
            summary.failed += test.failed;
            summary.digest = summary.digest.wrapping_add(test.digest);
            summary.failures.extend(test.failure);
        }
        conclude(summary, results);
        summary.conclude(self.sweep);
    }
}
