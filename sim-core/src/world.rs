//! The state of the run in progress, which lives in a thread-local.
//!
//! No user code (a waker, a destructor, a closure) may be called while the world is borrowed.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::case::Request;
use crate::choice::Chooser;
use crate::coverage::Coverage;
use crate::ext::Pace;
use crate::node::Nodes;
use crate::rng::Streams;
use crate::schedule::{self, Scheduler};
use crate::table::Tasks;
use crate::time::{Instant, Timers};
use crate::trace::{Event, EventKind, Trace};
use crate::{Finding, Node};

type EndHook = Box<dyn FnOnce(&mut Vec<Finding>)>;

pub(crate) struct World {
    /// Tells this run's wakers and timers from those of any other. Never observable.
    pub(crate) id: u32,
    pub(crate) seed: u64,
    pub(crate) tasks: Tasks,
    pub(crate) ready: Box<dyn Scheduler>,
    pub(crate) timers: Timers,
    pub(crate) nodes: Nodes,
    pub(crate) chooser: Chooser,
    pub(crate) streams: Streams,
    pub(crate) trace: Trace,
    pub(crate) coverage: Coverage,
    pub(crate) findings: Vec<Finding>,
    pub(crate) secrets: Vec<String>,
    pub(crate) date: Option<std::time::SystemTime>,
    pub(crate) locals: Vec<Rc<dyn Any>>,
    pub(crate) crash_hooks: Vec<Rc<dyn Fn(Node)>>,
    pub(crate) idle_hooks: Vec<Rc<dyn Fn()>>,
    pub(crate) end_hooks: Vec<(crate::ext::Phase, EndHook)>,
    pub(crate) pace: Option<Box<dyn Pace>>,
    pub(crate) node: Node,
    /// The slot of the task being polled.
    pub(crate) task: Option<usize>,
    pub(crate) steps: u64,
    pub(crate) step_limit: u64,
    pub(crate) stopping: bool,
    pub(crate) foreign_wakes_allowed: bool,
}

thread_local! {
    static WORLD: RefCell<Option<Box<World>>> = const { RefCell::new(None) };
    // Separate from `WORLD`, so that a libc hook can read them while the world is borrowed.
    static NOW: Cell<Option<Instant>> = const { Cell::new(None) };
    static SEED: Cell<u64> = const { Cell::new(0) };
}

impl World {
    fn new(request: &Request) -> Self {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let id = RUNS.fetch_add(1, Ordering::Relaxed);
        let chooser = Chooser::new(request);
        World {
            id,
            seed: request.seed,
            tasks: Tasks::new(chooser.needs_names()),
            ready: schedule::for_request(request),
            timers: Timers::new(id),
            nodes: Nodes::new(),
            chooser,
            streams: Streams::default(),
            trace: Trace::new(request.record),
            coverage: Coverage::default(),
            findings: Vec::new(),
            secrets: Vec::new(),
            date: request.date,
            locals: Vec::new(),
            crash_hooks: Vec::new(),
            idle_hooks: Vec::new(),
            end_hooks: Vec::new(),
            pace: None,
            node: Node::MAIN,
            task: None,
            steps: 0,
            step_limit: request.step_limit,
            stopping: false,
            foreign_wakes_allowed: false,
        }
    }

    /// Adds an event of the current task to the trace, if the run is being recorded.
    pub(crate) fn record(&mut self, kind: impl FnOnce(&World) -> EventKind) {
        self.record_on(self.node, kind);
    }

    pub(crate) fn record_on(&mut self, node: Node, kind: impl FnOnce(&World) -> EventKind) {
        if self.trace.is_recording() {
            let task =
                self.task.filter(|_| node == self.node).and_then(|slot| self.tasks.get(slot));
            let mut event = Event::new(now(), &self.nodes[node].name, kind(self));
            event.task = task.map(|task| task.path.clone());
            self.trace.push(event);
        }
    }
}

pub(crate) fn enter(request: &Request) {
    WORLD.set(Some(Box::new(World::new(request))));
    SEED.set(request.seed);
    NOW.set(Some(Instant::START));
}

pub(crate) fn leave() {
    // Destructors of the world's fields may call the simulator, so take the world out of the
    // thread-local before dropping it.
    let world = WORLD.take();
    NOW.set(None);
    drop(world);
}

/// Borrows the world, or returns `None` outside a run and when it is already borrowed.
#[inline]
pub(crate) fn try_with<R>(action: impl FnOnce(&mut World) -> R) -> Option<R> {
    let borrow = |world: &RefCell<Option<Box<World>>>| {
        world.try_borrow_mut().ok().and_then(|mut world| world.as_deref_mut().map(action))
    };
    WORLD.try_with(borrow).ok().flatten()
}

#[inline]
#[track_caller]
pub(crate) fn with<R>(action: impl FnOnce(&mut World) -> R) -> R {
    match try_with(action) {
        Some(value) => value,
        None => outside(),
    }
}

#[inline]
pub(crate) fn try_now() -> Option<Instant> {
    NOW.get()
}

#[inline]
#[track_caller]
pub(crate) fn now() -> Instant {
    match try_now() {
        Some(now) => now,
        None => outside(),
    }
}

pub(crate) fn set_now(now: Instant) {
    NOW.set(Some(now));
}

pub(crate) fn seed() -> u64 {
    SEED.get()
}

#[cold]
#[track_caller]
fn outside() -> ! {
    panic!(
        "there is no simulation on this thread: call this inside #[sim_core::test], \
         sim_core::block_on, sim_core::run or a Sweep"
    )
}
