//! Edge-triggered epoll over simulated descriptors.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use futures::task::AtomicWaker;

use super::descriptor::{self, Description, Object};
use super::{Answer, clock, unsupported};

/// The token of the eventfd that wakes a tokio runtime.
const WAKE_TOKEN: u64 = 0;
/// The token under which every tokio runtime watches the process-wide socket that real signals are
/// written to. No real signal concerns a node, so that socket is rightly never ready.
const SIGNAL_TOKEN: u64 = 1;

thread_local!(static NEWEST: RefCell<Weak<Epoll>> = const { RefCell::new(Weak::new()) });

/// The descriptors that have changed since they were last reported, oldest first.
#[derive(Default)]
struct Changes {
    queue: Mutex<VecDeque<c_int>>,
    waiter: AtomicWaker,
}

impl Changes {
    fn queue(&self) -> MutexGuard<'_, VecDeque<c_int>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Edge {
    descriptor: c_int,
    queued: AtomicBool,
    changes: Arc<Changes>,
}

impl Wake for Edge {
    fn wake(self: Arc<Self>) {
        if !self.queued.swap(true, Ordering::Relaxed) {
            self.changes.queue().push_back(self.descriptor);
            self.changes.waiter.wake();
        }
    }
}

struct Interest {
    description: Weak<Description>,
    events: c_int,
    token: u64,
    edge: Arc<Edge>,
}

#[derive(Default)]
pub(crate) struct Epoll {
    interests: RefCell<BTreeMap<c_int, Interest>>,
    changes: Arc<Changes>,
    interrupt: Cell<Option<Waker>>,
    idle_for: Cell<Option<Duration>>,
}

pub(crate) fn create() -> c_int {
    let epoll = Rc::new(Epoll::default());
    NEWEST.set(Rc::downgrade(&epoll));
    descriptor::open(Object::Epoll(epoll), false)
}

pub(crate) fn get(descriptor: c_int) -> Answer<Rc<Epoll>> {
    match &*descriptor::get(descriptor)?.object.borrow() {
        Object::Epoll(epoll) => Ok(epoll.clone()),
        _ => Err(libc::EINVAL),
    }
}

impl Epoll {
    /// The epoll that was created last.
    pub(crate) fn newest() -> Option<Rc<Epoll>> {
        NEWEST.take().upgrade()
    }

    pub(crate) fn watch(&self, descriptor: c_int, events: c_int, token: u64) -> Answer<()> {
        if !descriptor::is_simulated(descriptor) && token == SIGNAL_TOKEN {
            return Ok(());
        }
        if !descriptor::is_simulated(descriptor) || events & libc::EPOLLET == 0 {
            return unsupported(
                "only TCP sockets and the pipes of child processes can be awaited, and only \
                 through tokio: use them, or a channel, in place of this file descriptor",
            );
        }
        let description = descriptor::get(descriptor)?;
        let mut interests = self.interests.borrow_mut();
        let interest = interests.entry(descriptor).or_insert_with(|| {
            let changes = self.changes.clone();
            let edge = Arc::new(Edge { descriptor, queued: false.into(), changes });
            description.wake_at_every_change(edge.clone().into());
            Interest { description: Rc::downgrade(&description), events, token, edge }
        });
        (interest.events, interest.token) = (events, token);
        if description.events() != 0 {
            interest.edge.wake_by_ref();
        }
        Ok(())
    }

    pub(crate) fn forget(&self, descriptor: c_int) {
        self.interests.borrow_mut().remove(&descriptor);
    }

    /// Makes the next `wait` return at once and wake `waker`, noting how long it would have slept.
    pub(crate) fn interrupt(&self, waker: Waker) {
        self.interrupt.set(Some(waker));
    }

    /// How long the last interrupted `wait` would have slept, unless for ever.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        self.idle_for.get()
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.queue().is_empty()
    }

    pub(crate) fn wake_at_change(&self, waker: &Waker) {
        self.changes.waiter.register(waker);
    }

    /// Returns up to `limit` pairs of events and token.
    pub(crate) async fn wait(&self, limit: usize, timeout: Option<Duration>) -> Vec<(c_int, u64)> {
        if let Some(waker) = self.interrupt.take() {
            // Older versions of tokio pass even this wake through their eventfd. It must be
            // consumed here and not count as work, or the runtime would never be idle.
            waker.wake();
            let ready = self.take_ready(limit);
            let is_idle = ready.iter().all(|(_, token)| *token == WAKE_TOKEN);
            self.idle_for.set(if is_idle { timeout } else { Some(Duration::ZERO) });
            return ready;
        }
        // A runtime always watches the eventfd that wakes it.
        let on_peer = self.interests.borrow().len() > 1;
        let ready = clock::wait(timeout, on_peer, |context| {
            self.wake_at_change(context.waker());
            let ready = self.take_ready(limit);
            if ready.is_empty() { Poll::Pending } else { Poll::Ready(ready) }
        });
        ready.await.unwrap_or_default()
    }

    fn take_ready(&self, limit: usize) -> Vec<(c_int, u64)> {
        let interests = self.interests.borrow();
        let changed = std::iter::from_fn(|| self.changes.queue().pop_front());
        let ready = changed.filter_map(|descriptor| {
            let interest = interests.get(&descriptor)?;
            interest.edge.queued.store(false, Ordering::Relaxed);
            let wanted = interest.events | libc::EPOLLERR | libc::EPOLLHUP;
            let events = interest.description.upgrade()?.events() & wanted;
            (events != 0).then_some((events, interest.token))
        });
        ready.take(limit).collect()
    }
}
