//! Runs a test under many seeds, then confirms, shrinks and saves what fails.

mod aim;
mod confirm;
mod debug_text;
mod expectation;
mod explore;
mod investigate;
mod jobs;
mod ledger;
mod runner;
mod sample;
mod saved;
mod search;
mod settings;
mod shrink;
mod subject;
pub mod suite;
mod summary;
mod tally;

use std::fmt;
use std::future::Future;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use proptest::strategy::{Just, Strategy};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::case::DEFAULT_STEPS;
use crate::ext::Isolation;
use crate::regression::Regressions;
use crate::{Error, Finding, Outcome, Termination};
pub use expectation::Expectation;
use ledger::Ledger;
pub use search::Search;
pub(crate) use settings::parse_switch;
pub(crate) use subject::Codec;
use subject::{Subject, Test};
pub use summary::{Exercised, Failure, Groups, Summary, Verdict};
pub(crate) use summary::{Scope, Shard};

const DEFAULT_SEEDS: u64 = 200;
const DEFAULT_SHRINK_RUNS: u32 = 1000;

/// Runs a test under many seeds. `#[sim_core::test]` is one of these, set up from the environment.
///
/// ```
/// use sim_core::{Sweep, spawn};
/// use std::{cell::Cell, rc::Rc};
///
/// let summary = Sweep::new().seeds(0..50).run(|| async {
///     let last = Rc::new(Cell::new(0));
///     let tasks = [1, 2].map(|id| {
///         let last = last.clone();
///         spawn(async move { last.set(id) })
///     });
///     for task in tasks {
///         task.await.unwrap();
///     }
///     assert_eq!(last.get(), 2, "tasks run in the order of their spawning");
/// });
/// assert_eq!(summary.failures[0].departures.len(), 1);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Sweep {
    seeds: Range<u64>,
    single_seed: Option<u64>,
    time_limit: Option<Duration>,
    overtime: Duration,
    shard: Option<Shard>,
    jobs: usize,
    twice: bool,
    step_limit: u64,
    search: Search,
    emphasis: aim::Emphasis,
    stop_early: bool,
    shrink_runs: u32,
    shrink_time: Option<Duration>,
    attempts: Option<u32>,
    expected: Vec<Expectation>,
    known: Vec<Finding>,
    regressions: Option<Regressions>,
    replay_only: bool,
    replay_command: Option<String>,
    fingerprint: Option<u64>,
    date: Option<std::time::SystemTime>,
    isolation: Option<Arc<dyn Isolation>>,
    observer: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    announcer: Option<Announcer>,
    interrupt: Option<Interrupt>,
}

type Announcer = Arc<dyn Fn(u64, &Finding) + Send + Sync>;

#[derive(Clone)]
struct Interrupt {
    flag: Arc<AtomicBool>,
    /// The ledger of the sweep that began last, shared by every clone of the `Sweep`.
    latest: Arc<Mutex<Option<Ledger>>>,
}

/// How far a sweep has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Seeds are being run.
    #[non_exhaustive]
    Seeds {
        /// How many have been.
        done: u64,
        /// How many there are, unless time alone limits them.
        total: Option<u64>,
        /// How many have failed.
        failed: u64,
    },
    /// The failure of a seed is being shrunk.
    #[non_exhaustive]
    Shrinking {
        /// That seed.
        seed: u64,
    },
}

impl Default for Sweep {
    fn default() -> Self {
        Sweep::new()
    }
}

impl Sweep {
    /// Seeds 0 to 199 on one job. Seed 0 is the calm run, which every sweep makes twice: a test
    /// that does not repeat is reported as `nondeterminism`.
    pub fn new() -> Self {
        Sweep {
            seeds: 0..DEFAULT_SEEDS,
            single_seed: None,
            time_limit: None,
            overtime: Duration::ZERO,
            shard: None,
            jobs: 1,
            twice: false,
            step_limit: DEFAULT_STEPS,
            search: Search::default(),
            emphasis: aim::Emphasis::default(),
            stop_early: false,
            shrink_runs: DEFAULT_SHRINK_RUNS,
            shrink_time: None,
            attempts: None,
            expected: Vec::new(),
            known: Vec::new(),
            regressions: None,
            replay_only: false,
            replay_command: None,
            fingerprint: None,
            date: None,
            isolation: None,
            observer: None,
            announcer: None,
            interrupt: None,
        }
    }

    /// Runs these seeds.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Sweep { seeds, single_seed: None, ..self }
    }

    /// Runs just this seed, and keeps its trace. An expected bug need not show.
    pub fn seed(self, seed: u64) -> Self {
        Sweep { single_seed: Some(seed), ..self }
    }

    /// Starts no more seeds after this much real time.
    pub fn time_limit(self, limit: Duration) -> Self {
        Sweep { time_limit: Some(limit), overtime: Duration::ZERO, ..self }
    }

    /// Goes on for up to this long past the [`time_limit`](Sweep::time_limit), while a pair of a
    /// fault and a [place](Sweep::places) is untried. It is for a sweep that starts at seed 0.
    /// Setting a time limit resets it to zero.
    pub fn overtime(self, overtime: Duration) -> Self {
        Sweep { overtime, ..self }
    }

    /// Runs this many seeds at a time, which changes no result.
    pub fn jobs(self, jobs: usize) -> Self {
        Sweep { jobs: jobs.max(1), ..self }
    }

    /// Runs each seed twice, and reports nondeterminism if the runs differ.
    pub fn twice(self) -> Self {
        Sweep { twice: true, ..self }
    }

    /// Calls a run a livelock after this many turns. The default is 5,000,000.
    pub fn steps(self, step_limit: u64) -> Self {
        Sweep { step_limit, ..self }
    }

    /// Chooses what seeds mean.
    pub fn search(self, search: Search) -> Self {
        Sweep { search, ..self }
    }

    /// Aims first at the targets that contain one of these words. This changes what seeds mean.
    pub fn focus(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.emphasis.focus = words.into_iter().map(Into::into).collect();
        self
    }

    /// Says which targets are alike: those to which `place`, given a kind and a target, gives one
    /// name. A sweep tries one target of each place before the rest. This changes what seeds mean.
    pub fn places(mut self, place: fn(&str, &str) -> String) -> Self {
        self.emphasis.place = Some(place);
        self
    }

    /// Stops at the lowest seed that fails in a way that is not expected.
    pub fn stop_early(self) -> Self {
        Sweep { stop_early: true, ..self }
    }

    /// Spends about this many runs on shrinking each failure. The default is 1,000.
    /// Removing needless departures may take a few times more.
    pub fn shrink_runs(self, shrink_runs: u32) -> Self {
        Sweep { shrink_runs, ..self }
    }

    /// Spends about this much real time on shrinking, for all failures together. By default only a
    /// sweep with a [`time_limit`](Sweep::time_limit) has such a limit: half of it, or at least 30 s.
    pub fn shrink_time(self, limit: Duration) -> Self {
        Sweep { shrink_time: Some(limit), ..self }
    }

    /// Declares that runs do not replay exactly, because a real program takes part in real time.
    /// A finding is then confirmed by trying its case `attempts` times.
    pub fn live(self, attempts: u32) -> Self {
        Sweep { attempts: Some(attempts.max(1)), ..self }
    }

    /// Tolerates a known bug: the sweep passes while it shows and nothing else fails.
    pub fn expect(mut self, expectation: Expectation) -> Self {
        self.expected.push(expectation);
        self
    }

    /// Reports `finding`, which was made before the sweep and which no seed shows.
    pub fn with_finding(mut self, finding: Finding) -> Self {
        self.known.push(finding);
        self
    }

    /// Replays the cases in this file before any seed, and saves new failures to it.
    ///
    /// # Errors
    /// If the file exists and cannot be read, or is damaged.
    pub fn regressions(self, file: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Sweep { regressions: Some(Regressions::open(file.as_ref())?), ..self })
    }

    /// Replays the saved cases, and runs no seeds. A case that no longer applies fails the sweep.
    pub fn replay_only(self) -> Self {
        Sweep { replay_only: true, ..self }
    }

    /// Whether the sweep is to replay its saved cases and run no seed.
    pub fn is_replay_only(&self) -> bool {
        self.replay_only && self.single_seed.is_none()
    }

    /// Starts the wall clock of hosted programs at `date`. A case that is saved keeps the date, for
    /// sweeps that set none.
    pub fn date(self, date: std::time::SystemTime) -> Self {
        Sweep { date: Some(date), ..self }
    }

    /// Identifies what is swept by `definition`, such as the text of a scenario file.
    /// [`merge`](crate::report::merge) refuses shards whose definitions differ.
    pub fn definition(self, definition: &[u8]) -> Self {
        Sweep { fingerprint: Some(xxhash_rust::xxh3::xxh3_64(definition)), ..self }
    }

    /// The shell command that runs this sweep again. A failure's replay command is this after
    /// `SIM_SEED=...`, so it must not choose seeds itself.
    pub fn replay_command(self, command: impl Into<String>) -> Self {
        Sweep { replay_command: Some(command.into()), ..self }
    }

    /// Runs each seed under `isolation`.
    pub fn isolation(self, isolation: impl Isolation + 'static) -> Self {
        Sweep { isolation: Some(Arc::new(isolation)), ..self }
    }

    /// Tells `observer` how far the sweep has come, often.
    pub fn on_progress(self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Sweep { observer: Some(Arc::new(observer)), ..self }
    }

    /// Tells `announcer` the seed and finding of each distinct error as soon as a replay has
    /// confirmed it, which is before it is shrunk. With several jobs the seed may not be the lowest.
    pub fn on_failure(self, announcer: impl Fn(u64, &Finding) + Send + Sync + 'static) -> Self {
        Sweep { announcer: Some(Arc::new(announcer)), ..self }
    }

    /// Ends the sweep early once `flag` is set, with a summary of what it has found. The runs that
    /// are in progress end first; [`summary_so_far`](Sweep::summary_so_far) does not wait for them.
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Sweep { interrupt: Some(Interrupt { flag, latest: Arc::default() }), ..self }
    }

    /// What an [interrupted](Sweep::interrupt) sweep has found. Another thread can call this on a
    /// clone, when a run takes too long to end or the sweep has not even begun.
    pub fn summary_so_far(&self) -> Summary {
        let latest = self.interrupt.as_ref().and_then(|interrupt| {
            interrupt.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
        });
        let summary = latest.unwrap_or_else(|| Ledger::new(self)).summary(self);
        Summary { interrupted: true, ..summary }
    }

    /// Sweeps a test that takes no input.
    #[track_caller]
    pub fn run<F: Future<Output: Termination>>(&self, body: impl Fn() -> F + Sync) -> Summary {
        investigate::sweep(self, &without_input(&body))
    }

    /// Sweeps a test whose input comes from a proptest strategy, and is shrunk with the departures.
    /// A regression file stores such an input by its seed and shrink path.
    #[track_caller]
    pub fn run_with<S: Strategy, F: Future<Output: Termination>>(
        &self,
        strategy: impl Fn() -> S + Sync,
        body: impl Fn(S::Value) -> F + Sync,
    ) -> Summary {
        self.run_coded(strategy, None, body)
    }

    /// Like [`run_with`](Sweep::run_with), but a regression file stores the input by value, so
    /// that the case outlives changes to the strategy.
    #[track_caller]
    pub fn run_with_serde<S, F: Future<Output: Termination>>(
        &self,
        strategy: impl Fn() -> S + Sync,
        body: impl Fn(S::Value) -> F + Sync,
    ) -> Summary
    where
        S: Strategy<Value: Serialize + DeserializeOwned>,
    {
        self.run_coded(strategy, Some(Codec::json()), body)
    }

    #[track_caller]
    pub(crate) fn run_coded<S: Strategy, F: Future<Output: Termination>>(
        &self,
        strategy: impl Fn() -> S + Sync,
        codec: Option<Codec<S::Value>>,
        body: impl Fn(S::Value) -> F + Sync,
    ) -> Summary {
        let (site, strategy) = (Location::caller(), |_| strategy());
        let test = Test { strategy, fixed_inputs: 0, codec, body, site, constant: None };
        investigate::sweep(self, &test)
    }

    /// Like [`run_with_serde`](Sweep::run_with_serde), with some inputs that must all be tried.
    ///
    /// Each strategy in `fixed` should give one value, which it may shrink. The first is the main
    /// input: seed 0 is its calm run, the even seeds try its single departures, and it is the
    /// input of a saved case that has none. The first odd seeds are the calm runs of the others.
    /// Of the odd seeds after those, every other one takes its input from `drawn`.
    #[track_caller]
    pub fn run_with_fixed<S, F: Future<Output: Termination>>(
        &self,
        fixed: &[S],
        drawn: &S,
        body: impl Fn(S::Value) -> F + Sync,
    ) -> Summary
    where
        S: Strategy<Value: Serialize + DeserializeOwned> + Sync,
    {
        let strategy = |seed: u64| {
            usize::try_from(seed).ok().and_then(|index| fixed.get(index)).unwrap_or(drawn)
        };
        let (site, codec, fixed_inputs) =
            (Location::caller(), Some(Codec::json()), fixed.len() as u64);
        investigate::sweep(
            self,
            &Test { strategy, fixed_inputs, codec, body, site, constant: None },
        )
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.as_ref().is_some_and(|interrupt| interrupt.flag.load(Ordering::Relaxed))
    }

    fn open_ledger(&self) -> Ledger {
        let ledger = Ledger::new(self);
        if let Some(interrupt) = &self.interrupt {
            *interrupt.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(ledger.clone());
        }
        ledger
    }

    fn observe(&self, progress: Progress) {
        if let Some(observer) = &self.observer {
            observer(progress);
        }
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sweep").field("seeds", &self.seeds).finish_non_exhaustive()
    }
}

#[track_caller]
fn without_input<F: Future<Output: Termination>, B: Fn() -> F>(
    body: &B,
) -> Test<impl Fn(u64) -> Just<()> + Sync, impl Fn(()) -> F, ()> {
    let site = Location::caller();
    Test {
        strategy: |_| Just(()),
        fixed_inputs: 0,
        codec: None,
        body: |()| body(),
        site,
        constant: Some(|| ()),
    }
}

/// Runs and records one seed, as a default [`Sweep`] would. `body` may be called twice, since a
/// seed that aims a fault needs the calm run first.
///
/// ```
/// proptest::proptest!(|(seed: u64, naps in 0..5_u64)| {
///     sim_core::run(seed, || async move {
///         sim_core::time::sleep(std::time::Duration::from_secs(naps)).await;
///     })
///     .into_result()?;
/// });
/// ```
#[track_caller]
pub fn run<F: Future<Output: Termination>>(seed: u64, body: impl Fn() -> F) -> Outcome {
    let (sweep, test) = (Sweep::new(), without_input(&body));
    let shared = runner::Shared::default();
    let mut runner = runner::Runner::new(&sweep, &test as &dyn Subject, &shared, None);
    let mut request = runner.request(seed);
    request.record = true;
    runner.run(&request)
}
