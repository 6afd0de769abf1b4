//! A timer that wakes a task and can be moved from outside that task.

use std::cell::Cell;
use std::task::Waker;

use sim_core::ext::{self, TimerId};
use sim_core::time::Instant;

#[derive(Default)]
pub(crate) struct Alarm(Cell<Option<(Instant, TimerId)>>);

impl Alarm {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.0.get().map(|(deadline, _)| deadline)
    }

    /// Replaces the alarm. `waker` must wake the same task every time.
    pub(crate) fn set(&self, deadline: Option<Instant>, waker: &Waker) {
        if deadline == self.deadline() {
            return;
        }
        self.clear();
        let waker = waker.clone();
        self.0.set(deadline.map(|at| (at, ext::call_at(at, move || waker.wake()))));
    }

    pub(crate) fn clear(&self) {
        if let Some((_, timer)) = self.0.take() {
            ext::cancel(timer);
        }
    }
}
