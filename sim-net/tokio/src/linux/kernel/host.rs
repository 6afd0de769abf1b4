//! One tokio program from start to exit: the simulated counterpart of a process.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::{Instant, sleep_until};
use sim_core::{Finding, Node, ext};

use super::files::{self, Disk};
use super::signals::Handlers;
use super::stdio::Stdio;
use super::thread::Thread;
use super::unsupported_finding;
use crate::platform::isolation::watchdog;
use crate::platform::private::Private;

/// A program that takes this many turns without pausing is charged time for them, so that a yield
/// loop cannot stop the clock.
const TURNS_PER_CHARGE: u32 = 128;

thread_local!(static CURRENT: RefCell<Option<Rc<Host>>> = const { RefCell::new(None) });

/// What a program was started with.
pub(crate) struct Launch {
    pub(crate) args: Vec<String>,
    pub(crate) private: Private,
    /// The program's standard streams. `None` for a bare runtime, which shares the test's own.
    pub(crate) stdio: Option<Stdio>,
}

pub(crate) struct Host {
    pub(crate) node: Node,
    pub(crate) launch: Launch,
    pub(super) threads: RefCell<Vec<Rc<Thread>>>,
    pub(crate) handlers: Handlers,
    pub(super) disk: Disk,
    label: &'static str,
    alive: Cell<bool>,
    /// The simulation thread cannot wait in the middle of a turn. Instead the program's own clock
    /// runs ahead to this instant, and the program takes no turn until the world has caught up.
    busy_until: Cell<Instant>,
    turns_without_pause: Cell<u32>,
}

impl Host {
    pub(crate) fn new(launch: Launch) -> Rc<Host> {
        let node = Node::current();
        Rc::new(Host {
            node,
            launch,
            threads: RefCell::default(),
            handlers: Handlers::default(),
            disk: Disk::new(),
            // The watchdog reads it from another thread. The process ends with the run.
            label: node.name().to_string().leak(),
            alive: true.into(),
            busy_until: Instant::now().into(),
            turns_without_pause: 0.into(),
        })
    }

    pub(crate) fn try_current() -> Option<Rc<Host>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(crate) fn current() -> Rc<Host> {
        Host::try_current().expect("this system call is only made for a tokio node")
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.alive.get()
    }

    pub(crate) fn die(&self) {
        self.alive.set(false);
        self.threads.take().iter().for_each(|thread| thread.stop());
        // A bare future that ended normally may have returned an open file, so its files stay open.
        if self.launch.stdio.is_some() || !self.node.is_up() {
            files::close_all(self);
        }
    }

    pub(crate) fn now(&self) -> Instant {
        let busy_until = self.busy_until.get();
        ext::try_now().map_or(busy_until, |now| now.max(busy_until))
    }

    pub(super) fn busy_until(&self) -> Instant {
        self.busy_until.get()
    }

    pub(super) fn run_ahead_to(&self, instant: Instant) {
        self.busy_until.set(instant.max(self.now()));
    }

    pub(crate) fn is_ahead(&self) -> bool {
        ext::try_now().is_some_and(|now| now < self.busy_until.get())
    }

    pub(crate) async fn caught_up(&self) {
        while self.is_ahead() {
            sleep_until(self.busy_until.get()).await;
        }
    }

    /// Runs some of the program's code, from one of its node's tasks.
    pub(crate) fn turn<T>(self: &Rc<Self>, action: impl FnOnce() -> T) -> T {
        // A panic that a native task caught is not this program's.
        drop(ext::take_panic());
        watchdog::begin_turn(self.label);
        let value = self.enter(action);
        watchdog::end_turn();
        if let Some(panic) = ext::take_panic() {
            explain(panic).fail();
        }
        self.charge();
        value
    }

    /// Makes the hooks answer for this program while `action` runs.
    pub(crate) fn enter<T>(self: &Rc<Self>, action: impl FnOnce() -> T) -> T {
        struct Restore(Option<Rc<Host>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                switch_to(self.0.take());
            }
        }
        let _restore = Restore(switch_to(Some(self.clone())));
        action()
    }

    /// Counts a turn, and charges virtual time to a program that has not paused for many turns.
    fn charge(&self) {
        let now = self.now();
        let paused = now > self.busy_until.replace(now);
        let turns = if paused { 1 } else { self.turns_without_pause.get().saturating_add(1) };
        self.turns_without_pause.set(turns);
        if turns.is_multiple_of(TURNS_PER_CHARGE) {
            // A short burst costs a microsecond a turn. The cost doubles up to about a millisecond,
            // because an endless loop may be waiting for a timer that is a minute away.
            let each = Duration::from_micros(1 << (turns / 16_384).min(10));
            self.busy_until.set(now + each * TURNS_PER_CHARGE);
        }
    }
}

fn switch_to(next: Option<Rc<Host>>) -> Option<Rc<Host>> {
    let previous = CURRENT.replace(next.clone());
    for host in [&previous, &next].into_iter().flatten() {
        host.launch.private.exchange();
    }
    previous
}

/// Reports a panic that is caused by the way tokio is hosted as unsupported, or adds advice to it.
fn explain(panic: Finding) -> Finding {
    /// The start of the panic's message, in different versions of tokio.
    const BLOCK_IN_PLACE: [&str; 2] =
        ["can call blocking only when", "cannot call `block_in_place`"];
    if BLOCK_IN_PLACE.iter().any(|text| panic.message.starts_with(text)) {
        return unsupported_finding(
            "`block_in_place` needs a multi-thread runtime: use `spawn_blocking`, or build the \
             runtime yourself on a thread that the node starts",
        );
    }
    if panic.message.starts_with("Cannot start a runtime from within a runtime") {
        return panic.with_detail("start a `#[tokio::main]` function with `Tokio::from_main`");
    }
    panic
}
