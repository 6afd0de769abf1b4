//! Waiting for real descriptors and the real clock, whenever the simulation is idle.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use sim_core::ext;
use sim_core::time::Instant;

use crate::network::Network;

/// Virtual time is real time here, so a calm link should cost next to nothing.
const PACED_LATENCY: Duration = Duration::from_micros(5);

struct Waiter {
    descriptor: Rc<OwnedFd>,
    interest: PollFlags,
    waker: Waker,
}

#[derive(Default)]
struct Waiters {
    /// By ticket. A waiter leaves when its descriptor is ready.
    waiting: BTreeMap<u64, Waiter>,
    tickets: u64,
}

struct Reactor(Rc<RefCell<Waiters>>);

impl Default for Reactor {
    fn default() -> Self {
        let waiters = Rc::default();
        Network::current().latency.set(PACED_LATENCY);
        ext::set_pace(RealTime { waiters: Rc::clone(&waiters), last: std::time::Instant::now() });
        Self(waiters)
    }
}

/// Paces the rest of the run by the real clock: a timer fires no earlier than it really would.
pub fn pace() {
    ext::local::<Reactor>();
}

/// Waits until an operation on a descriptor would not block.
pub(super) async fn ready(descriptor: &Rc<OwnedFd>, interest: PollFlags) {
    struct Ticket(Rc<RefCell<Waiters>>, u64);

    impl Drop for Ticket {
        fn drop(&mut self) {
            self.0.borrow_mut().waiting.remove(&self.1);
        }
    }

    let waiters = Rc::clone(&ext::local::<Reactor>().0);
    let mut ticket: Option<Ticket> = None;
    poll_fn(|context| {
        let mut state = waiters.borrow_mut();
        match &ticket {
            Some(Ticket(_, number)) => match state.waiting.get_mut(number) {
                Some(waiter) => waiter.waker.clone_from(context.waker()),
                None => return Poll::Ready(()),
            },
            None => {
                state.tickets += 1;
                let (number, waker) = (state.tickets, context.waker().clone());
                let waiter = Waiter { descriptor: Rc::clone(descriptor), interest, waker };
                state.waiting.insert(number, waiter);
                ticket = Some(Ticket(Rc::clone(&waiters), number));
            }
        }
        Poll::Pending
    })
    .await;
}

struct RealTime {
    waiters: Rc<RefCell<Waiters>>,
    /// The real instant at which the virtual clock was last set.
    last: std::time::Instant,
}

impl RealTime {
    /// Wakes the waiters whose descriptors turn ready within the timeout, and says if any did.
    fn poll(&self, timeout: Option<Duration>) -> bool {
        let mut state = self.waiters.borrow_mut();
        let waiters = state.waiting.values();
        let mut polled: Vec<_> =
            waiters.map(|waiter| PollFd::new(&waiter.descriptor, waiter.interest)).collect();
        // Some systems count the timeout in 32 bits of milliseconds.
        let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(3600)));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // A poll that a signal interrupts reports nothing ready, and is made again.
        let _ = rustix::event::poll(&mut polled, timeout.as_ref());
        let tickets = state.waiting.keys().zip(polled);
        let ready: Vec<_> =
            tickets.filter(|(_, polled)| !polled.revents().is_empty()).map(|(t, _)| *t).collect();
        let woken: Vec<_> =
            ready.iter().filter_map(|number| state.waiting.remove(number)).collect();
        drop(state);
        woken.into_iter().for_each(|waiter| waiter.waker.wake());
        !ready.is_empty()
    }
}

impl ext::Pace for RealTime {
    fn wait(&mut self, now: Instant, next: Option<Instant>) -> Instant {
        let until_next = next.map(|next| next.since_start().saturating_sub(now.since_start()));
        // Spin for the last few microseconds: a real sleep that short would overshoot many times
        // over.
        let left = || until_next.map(|wait| wait.saturating_sub(self.last.elapsed()));
        while !self.poll(left().map(|left| left.saturating_sub(PACED_LATENCY * 4)))
            && left() != Some(Duration::ZERO)
        {}
        // If the run has fallen behind, the clock stops at the next timer and the lag is dropped.
        // Catching up instead would fire later timers early, measured from when they were set.
        let elapsed = std::mem::replace(&mut self.last, std::time::Instant::now()).elapsed();
        now + until_next.map_or(elapsed, |wait| wait.min(elapsed))
    }
}
