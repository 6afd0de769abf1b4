//! A one-shot signal that a test or a handler can wait for.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

/// A future that is ready once the gate has been opened, by hand or by
/// [`When::arrived`](super::When::arrived). Clones share one gate, and it never closes again.
///
/// ```
/// # sim_core::block_on(async {
/// let gate = sim_mcp::fault::Gate::new();
/// let handler = sim_core::spawn(gate.clone());
/// gate.open();
/// handler.await.unwrap();
/// # }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a gate does nothing unless it is awaited"]
pub struct Gate(Arc<Mutex<State>>);

/// Behind a lock so that the handlers of hosted programs, which must be `Send`, can wait too.
#[derive(Debug, Default)]
struct State {
    open: bool,
    waiting: Vec<Waker>,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Gate {
        Gate::default()
    }

    /// Opens the gate, which wakes all current waiters and lets later ones pass.
    pub fn open(&self) {
        let waiting =
            std::mem::replace(&mut *self.state(), State { open: true, waiting: Vec::new() })
                .waiting;
        waiting.into_iter().for_each(Waker::wake);
    }

    /// Whether it has been opened.
    pub fn is_open(&self) -> bool {
        self.state().open
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Future for Gate {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state();
        if state.open {
            return Poll::Ready(());
        }
        if !state.waiting.iter().any(|waker| waker.will_wake(context.waker())) {
            state.waiting.push(context.waker().clone());
        }
        Poll::Pending
    }
}
