//! Signals, as a process receives them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// A signal that asks a process to end, or makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`.
    Hangup = 1,
    /// `SIGINT`.
    Interrupt = 2,
    /// `SIGKILL`, which cannot be caught.
    Kill = 9,
    /// `SIGTERM`.
    Terminate = 15,
}

impl Signal {
    /// Its POSIX number.
    pub fn number(self) -> i32 {
        self as i32
    }

    /// The signal with this POSIX number, if it is simulated.
    pub fn from_number(number: i32) -> Option<Self> {
        let all = [Self::Hangup, Self::Interrupt, Self::Kill, Self::Terminate];
        all.into_iter().find(|signal| signal.number() == number)
    }
}

/// The signals sent to a process. Until they are caught, any of them ends it.
#[derive(Clone, Debug, Default)]
pub struct Signals(Rc<Inbox>);

#[derive(Debug, Default)]
struct Inbox {
    caught: Cell<bool>,
    pending: RefCell<VecDeque<Signal>>,
    waker: RefCell<Option<Waker>>,
}

impl Signals {
    /// From now on, queues every signal but [`Signal::Kill`] for [`recv`](Self::recv).
    pub fn catch(&self) {
        self.0.caught.set(true);
    }

    /// Catches signals, and waits for the next.
    pub async fn recv(&self) -> Signal {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// Catches signals, and is ready with the next. Only the latest caller is woken.
    pub fn poll_recv(&self, context: &mut Context<'_>) -> Poll<Signal> {
        self.catch();
        self.0.waker.replace(Some(context.waker().clone()));
        self.0.pending.borrow_mut().pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    /// Hands a signal to the program, and says whether it was caught.
    pub(super) fn deliver(&self, signal: Signal) -> bool {
        let caught = self.0.caught.get() && signal != Signal::Kill;
        if caught {
            self.0.pending.borrow_mut().push_back(signal);
            self.0.waker.take().into_iter().for_each(Waker::wake);
        }
        caught
    }
}
