//! The right to run, passed between the simulation thread and one hosted thread.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use futures::future::LocalBoxFuture;

use super::clock::Reading;
use crate::platform::role::outside;

/// Makes the future of a system call. Only this closure crosses between the threads: the future is
/// made, polled and dropped on the simulation thread.
type Call<'a> = Box<dyn FnOnce() -> LocalBoxFuture<'a, ()> + Send + 'a>;

/// Why a hosted thread gave the baton back.
pub(super) enum Request {
    /// A system call to run. Despite `'static`, it borrows from the hosted thread's stack.
    Call(Call<'static>),
    /// The thread has ended, with this result.
    Exit(usize),
}

#[derive(Default)]
struct State {
    thread_runs: bool,
    request: Option<Request>,
    /// Time stands still while the thread runs, so it can read the clock without a switch.
    clocks: Reading,
}

#[derive(Default)]
pub(crate) struct Baton {
    state: Mutex<State>,
    passed: Condvar,
}

impl Baton {
    /// Lets the hosted thread run until its next request.
    ///
    /// # Safety
    ///
    /// The future of the thread's previous call, if it made one, has been dropped.
    pub(super) unsafe fn resume(&self, clocks: Reading) -> Request {
        outside(|| {
            *self.lock() = State { thread_runs: true, request: None, clocks };
            self.passed.notify_one();
            let request = self.wait_until(false).request.take();
            request.expect("the baton comes back with a request")
        })
    }

    /// Blocks a new hosted thread until its first turn.
    pub(super) fn wait_for_start(&self) {
        outside(|| drop(self.wait_until(true)));
    }

    /// Has the simulation thread run `call` to its end.
    pub(super) fn call<T: Send>(&self, call: impl AsyncFnOnce() -> T + Send) -> T {
        let mut output = None;
        let place = &mut output;
        let call: Call<'_> = Box::new(|| Box::pin(async move { *place = Some(call().await) }));
        // SAFETY: only the lifetime changes. `request` returns when `resume` is called, and by that
        // function's contract nothing is then left that borrows from this stack.
        self.request(Request::Call(unsafe {
            std::mem::transmute::<Call<'_>, Call<'static>>(call)
        }));
        output.expect("the baton comes back when the call is done")
    }

    pub(super) fn request(&self, request: Request) {
        outside(|| {
            let mut state = self.lock();
            (state.thread_runs, state.request) = (false, Some(request));
            drop(state);
            self.passed.notify_one();
            drop(self.wait_until(true));
        });
    }

    pub(super) fn clocks(&self) -> Reading {
        outside(|| self.lock().clocks)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, thread_runs: bool) -> MutexGuard<'_, State> {
        let state = self.passed.wait_while(self.lock(), |state| state.thread_runs != thread_runs);
        state.unwrap_or_else(PoisonError::into_inner)
    }
}
