//! Bounds every wait, so that a hang ends the run as a finding.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, pending, select};
use futures::task::AtomicWaker;
use sim_core::time::{Instant, sleep_until, timeout, timeout_at};
use sim_core::{Finding, Level, Node, choice, ext};
use sim_net::Fault;
use sim_net::tap::{self, Event, Tap};

use crate::check::Checker;

/// More than all the small delays that can still be under way when the faults end.
const MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Watch {
    checker: Checker,
    faults: Rc<InjectedFaults>,
    is_hung: Cell<bool>,
    waiter: AtomicWaker,
}

/// A summary of the faults injected so far.
#[derive(Default)]
struct InjectedFaults {
    /// When the last serious fault is over, plus [`MARGIN`]. Short timing faults are not serious.
    until: Cell<Option<Instant>>,
    crashed: RefCell<Vec<Node>>,
}

struct Listener(Rc<InjectedFaults>);

impl Tap for Listener {
    fn event(&mut self, event: &Event) {
        if let Event::Injected { fault, to, duration, .. } = event {
            let duration = duration.unwrap_or_default();
            if !fault.is_timing() || duration >= MARGIN {
                self.0.until.update(|until| until.max(Some(Instant::now() + duration + MARGIN)));
            }
            self.0.crashed.borrow_mut().extend((*fault == Fault::Crash).then_some(*to));
        }
    }
}

impl Watch {
    pub(super) fn start(checker: Checker) -> Watch {
        let faults = Rc::new(InjectedFaults::default());
        tap::install(Listener(faults.clone()));
        Watch { checker, faults, is_hung: Cell::new(false), waiter: AtomicWaker::new() }
    }

    /// Ends the seeded faults and waits out those that have struck.
    pub(super) async fn heal(&self) {
        choice::heal();
        // A message that was delayed may bring a crash or a stall with it.
        while let Some(until) = self.faults.until.get().filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    pub(super) fn had_serious_fault(&self) -> bool {
        self.faults.until.get().is_some()
    }

    pub(super) fn has_crashed(&self, node: Node) -> bool {
        self.faults.crashed.borrow().contains(&node)
    }

    /// Waits for an operation of `node` that is expected to take `work`. If it outlasts the
    /// checker's patience, even after the faults have ended, this reports a hang and never returns.
    pub(super) async fn bound<T>(
        &self,
        node: Node,
        method: &str,
        work: Duration,
        operation: impl Future<Output = T>,
    ) -> T {
        let mut operation = pin!(operation);
        // Allow `work` twice, because the checker restarts its clock at each progress notification.
        let allowed =
            self.checker.bound().saturating_add(work.saturating_mul(2)).saturating_add(MARGIN);
        if let Ok(value) = timeout(allowed, &mut operation).await {
            return value;
        }
        choice::heal();
        let deadline = || self.faults.until.get().map(|calm| calm + allowed);
        while let Some(deadline) = deadline().filter(|deadline| *deadline > Instant::now()) {
            if let Ok(value) = timeout_at(deadline, &mut operation).await {
                return value;
            }
        }
        let hang = Finding::error("call-settles", format!("{method} never returned"));
        self.give_up(hang.with_party(node.name()).with_method(method));
        pending().await
    }

    /// Ends the workload early. `finding` is reported only if the run has no other error, since the
    /// checker usually explains the cause better. If its rule is allowed, the run gets the warning
    /// `cut-short`.
    pub(super) fn give_up(&self, finding: Finding) {
        let is_allowed = self.checker.allows(&finding.rule);
        ext::at_end(move |findings| {
            if is_allowed {
                let message = format!("{}, so the rest of the run was left out", finding.message);
                findings.push(Finding::warning("cut-short", message));
            } else if findings.iter().all(|finding| finding.level == Level::Warning) {
                findings.insert(0, finding);
            }
        });
        self.is_hung.set(true);
        self.waiter.wake();
    }

    /// The output of `work`, unless an operation hangs first.
    pub(super) async fn unless_hung<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let hung = std::future::poll_fn(|context| {
            self.waiter.register(context.waker());
            if self.is_hung.get() { ().into() } else { std::task::Poll::Pending }
        });
        match select(pin!(work), pin!(hung)).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }
}
