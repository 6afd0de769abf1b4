//! Extension points for crates that add to the simulator: networks, hosts for real programs,
//! checkers. Tests need none of this.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::rc::Rc;

pub use crate::exit::{ExitGuard, exit, on_exit};
pub use crate::time::timers::TimerId;
use crate::time::{Action, Instant};
use crate::trace::{Event, EventKind, fold};
use crate::{Finding, Node, world};

/// The run's one value of type `T`, made on first use and dropped after the run's tasks.
#[track_caller]
pub fn local<T: Default + 'static>() -> Rc<T> {
    let found = world::with(|world| world.locals.iter().find(|local| local.is::<T>()).cloned());
    found.and_then(|local| local.downcast().ok()).unwrap_or_else(|| {
        let local = Rc::new(T::default());
        world::with(|world| world.locals.push(local.clone()));
        local
    })
}

/// Calls `action` at `deadline`, outside any task. No stall or crash holds it up.
#[track_caller]
pub fn call_at(deadline: Instant, action: impl FnOnce() + 'static) -> TimerId {
    world::with(|world| world.timers.insert(deadline, Action::Call(Box::new(action))))
}

/// Cancels a [`call_at`]. Does nothing if its action has already run.
pub fn cancel(timer: TimerId) {
    drop(world::try_with(|world| world.timers.cancel(timer)));
}

/// Calls `hook` whenever a node crashes, to release what its destructors would have.
#[track_caller]
pub fn on_crash(hook: impl Fn(Node) + 'static) {
    world::with(|world| world.crash_hooks.push(Rc::new(hook)));
}

/// Calls `hook` outside any task before the clock jumps or a deadlock is declared, and periodically
/// while tasks are busy. It is for a host that has to poll for work. The hook may wake tasks.
#[track_caller]
pub fn on_idle(hook: impl Fn() + 'static) {
    world::with(|world| world.idle_hooks.push(Rc::new(hook)));
}

/// A phase at the end of a run. The phases run in the order listed here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Adds findings.
    Judge,
    /// Adds details to the findings. A finding's party is still the name of a node.
    Annotate,
    /// Drops findings, changes their levels and parties, and puts the most informative one first.
    Rank,
}

impl Phase {
    pub(crate) fn position(self) -> u8 {
        match self {
            Phase::Judge => 0,
            Phase::Annotate => 1,
            Phase::Rank => 2,
        }
    }
}

/// Calls `hook` in `phase` when the run has ended, however it ended, and before teardown.
///
/// The hooks of one phase run in the order in which they were added. A hook that is added after
/// the run has ended runs after all phases.
#[track_caller]
pub fn in_phase(phase: Phase, hook: impl FnOnce(&mut Vec<Finding>) + 'static) {
    world::with(|world| world.end_hooks.push((phase, Box::new(hook))));
}

/// Calls `hook` in [`Phase::Judge`].
#[track_caller]
pub fn at_end(hook: impl FnOnce(&mut Vec<Finding>) + 'static) {
    in_phase(Phase::Judge, hook);
}

/// Adds `words`, `bytes` and the time to the digest. A recorded run also gets an event that says
/// `text`.
pub fn observe(words: &[u64], bytes: &[u8], text: impl FnOnce() -> String) {
    let recording = world::try_with(|world| {
        world.trace.mix(&[world::now().nanos()]);
        world.trace.mix(words);
        if !bytes.is_empty() {
            world.trace.mix_bytes(bytes);
            world.trace.keep_payload(bytes);
        }
        world.trace.is_recording()
    });
    if recording == Some(true) {
        let text = text();
        world::with(|world| world.record(|_| EventKind::Io { text }));
    }
}

/// Adds a likely cause, or advice, to the `nondeterminism` finding that is reported if this run
/// differs when it is repeated. Hints replace the default advice, which is for Rust code.
pub fn nondeterminism_hint(line: impl Into<String>) {
    let line = line.into();
    world::try_with(|world| world.trace.hint(line));
}

/// Whether the run keeps its events. The answer must not change how the run goes.
pub fn is_recording() -> bool {
    world::try_with(|world| world.trace.is_recording()).unwrap_or(false)
}

/// Adds an event to a recorded run's trace, at the event's own time and outside the digest.
pub fn annotate(event: Event) {
    world::try_with(|world| world.trace.push(event));
}

/// Every stall so far.
#[track_caller]
pub fn stalls() -> Vec<(Node, Range<Instant>)> {
    world::with(|world| world.nodes.stalls.clone())
}

/// A line for each live task with its node and spawn site, for the details of a hang.
#[track_caller]
pub fn waiting_tasks() -> Vec<String> {
    world::with(|world| world.tasks.waiting(&world.nodes))
}

/// The virtual time, or `None` outside a run. Safe to call from anywhere, even a libc hook.
pub fn try_now() -> Option<Instant> {
    world::try_now()
}

/// Whether a run is in progress on this thread. Safe to call from anywhere.
pub fn is_running() -> bool {
    world::try_now().is_some()
}

/// Whether the functions of this module may be called now: a run is in progress on this thread, and
/// the simulator's state is not borrowed further up the stack. Safe to call from anywhere.
pub fn is_reachable() -> bool {
    world::try_with(|_| ()).is_some()
}

/// The seed of the run on this thread. Safe to call from anywhere.
pub fn seed() -> u64 {
    world::seed()
}

/// Where the run's wall clock starts, if [`Sweep::date`](crate::Sweep::date) or a saved case sets
/// it.
pub fn date() -> Option<std::time::SystemTime> {
    world::try_with(|world| world.date).flatten()
}

/// Records that a hosted program has set a timer, so that the search can time stalls and delays
/// around the deadline. `site` gives the source location, for the trace.
pub fn timer_set(deadline: Instant, site: impl FnOnce() -> String) {
    world::try_with(|world| world.chooser.timer_set(deadline, None));
    if is_recording() {
        let text = format!("sets a timer for {deadline:?} at {}", site());
        world::with(|world| world.record(|_| EventKind::Io { text }));
    }
}

/// Records that this run exercised `name`, one of the things in `group`, for the coverage report.
pub fn cover(group: &'static str, name: impl Into<Cow<'static, str>>) {
    let name = name.into();
    world::try_with(|world| world.coverage.add(group, name, true));
}

/// Records that something went wrong in this run but is not reported as a finding. Summaries count
/// such runs under `name`, the reason.
pub fn excuse(name: &'static str) {
    cover(crate::coverage::EXCUSED, name);
}

/// Adds to the hash of the order in which messages arrived. A sweep counts the distinct orders.
pub fn order(hash: u64) {
    world::try_with(|world| {
        world.coverage.order = Some(fold(world.coverage.order.unwrap_or(0), hash));
    });
}

/// Redacts `text` from the run's findings and trace, and so from every report.
#[track_caller]
pub fn secret(text: impl Into<String>) {
    let text = text.into();
    world::with(|world| world.secrets.extend(Some(text).filter(|text| !text.is_empty())));
}

/// The latest panic on this thread that was caught before it reached the executor.
pub fn take_panic() -> Option<Finding> {
    crate::panic::take()
}

/// Lets other threads wake tasks. The caller must ensure that those wakes are deterministic.
#[track_caller]
pub fn allow_foreign_wakes() {
    world::with(|world| world.foreign_wakes_allowed = true);
}

/// Decides how time passes while no task is ready.
pub trait Pace {
    /// Waits until the `next` timer is due or a task has been woken, and returns the time then.
    fn wait(&mut self, now: Instant, next: Option<Instant>) -> Instant;
}

/// Lets `pace` control the clock for the rest of the run, which then never ends in a deadlock.
#[track_caller]
pub fn set_pace(pace: impl Pace + 'static) {
    drop(world::with(|world| world.pace.replace(Box::new(pace))));
}

/// Runs each seed apart from the others, such as in a process of its own.
pub trait Isolation: Send + Sync {
    /// Starts `count` workers, each of which answers a request by calling `serve`.
    ///
    /// # Errors
    /// If they cannot be started.
    fn workers(
        &self,
        count: usize,
        serve: &(dyn Fn(&[u8]) -> Vec<u8> + Sync),
    ) -> io::Result<Vec<Box<dyn Worker>>>;
}

/// One of an [`Isolation`]'s workers.
pub trait Worker: Send {
    /// Passes `request`, a run with the seed `seed`, to the worker's `serve` function, and returns
    /// its answer: the run's [`Outcome`](crate::Outcome) as JSON.
    ///
    /// # Errors
    /// A finding that says how the run died before it could answer.
    fn call(&mut self, seed: u64, request: &[u8]) -> Result<Vec<u8>, Box<Finding>>;
}
