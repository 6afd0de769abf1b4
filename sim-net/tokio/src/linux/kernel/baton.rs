//! The right to run, passed between the simulation thread and one hosted thread.

use std::pin::{Pin, pin};
use std::ptr::NonNull;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use crate::platform::role::outside;

/// A system call that lives on the stack of a hosted thread, which waits for its end.
pub(super) struct Call(NonNull<dyn Future<Output = ()>>);

// SAFETY: only one of the two threads runs at a time, and the baton's mutex orders their accesses.
// The future captures plain data alone; what it makes while polled is made and dropped on the
// simulation thread, and its output is `Send`.
unsafe impl Send for Call {}

impl Call {
    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // SAFETY: the future is pinned in `Baton::call`, which returns only once the baton comes
        // back, and `Baton::resume` is called only after this `Call` has been dropped.
        unsafe { Pin::new_unchecked(self.0.as_mut()) }.poll(context)
    }
}

/// Why a hosted thread gave the baton back.
pub(super) enum Request {
    Call(Call),
    /// With the thread's result.
    Exit(usize),
}

#[derive(Default)]
struct State {
    thread_runs: bool,
    request: Option<Request>,
    /// Time stands still while the thread runs, so it can read the clock without a switch.
    elapsed: Duration,
}

#[derive(Default)]
pub(crate) struct Baton {
    state: Mutex<State>,
    passed: Condvar,
}

impl Baton {
    /// Lets the hosted thread run until its next request.
    pub(super) fn resume(&self, elapsed: Duration) -> Request {
        outside(|| {
            *self.lock() = State { thread_runs: true, request: None, elapsed };
            self.passed.notify_one();
            let request = self.wait_until(false).request.take();
            request.expect("the baton comes back with a request")
        })
    }

    /// Blocks a new hosted thread until its first turn.
    pub(super) fn wait_for_start(&self) {
        outside(|| drop(self.wait_until(true)));
    }

    /// Has the simulation thread run `future` to its end.
    pub(super) fn call<T: Send>(&self, future: impl Future<Output = T>) -> T {
        let mut output = None;
        {
            let future = pin!(async { output = Some(future.await) });
            // SAFETY: the future is never moved through this reference; `Call::poll` pins it again.
            let future: &mut dyn Future<Output = ()> = unsafe { future.get_unchecked_mut() };
            // SAFETY: only the lifetime changes, and `request` outlasts every use of the `Call`.
            let future = unsafe {
                std::mem::transmute::<
                    NonNull<dyn Future<Output = ()> + '_>,
                    NonNull<dyn Future<Output = ()> + 'static>,
                >(NonNull::from(future))
            };
            self.request(Request::Call(Call(future)));
        }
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

    pub(super) fn elapsed(&self) -> Duration {
        outside(|| self.lock().elapsed)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, thread_runs: bool) -> MutexGuard<'_, State> {
        let state = self.passed.wait_while(self.lock(), |state| state.thread_runs != thread_runs);
        state.unwrap_or_else(PoisonError::into_inner)
    }
}
