//! epoll, with the hooks that a lane needs to step its tokio runtime.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use sim_posix::{Device, Epoll, Errno, File, Result};

use super::{clock, descriptor, unsupported};

/// The token of the eventfd that wakes a tokio runtime.
const WAKE_TOKEN: u64 = 0;
/// The token under which a tokio runtime watches the socket that signal handlers write to. That
/// socket is real only if tokio was used outside the nodes, and then no signal is delivered.
const SIGNAL_TOKEN: u64 = 1;

thread_local!(static NEWEST: RefCell<Weak<Poller>> = const { RefCell::new(Weak::new()) });

pub(crate) struct Poller {
    file: Rc<File>,
    set: Rc<Epoll>,
    /// The descriptors in the set that only another node can make ready.
    peers: RefCell<BTreeSet<c_int>>,
    interrupt: Cell<Option<Waker>>,
    idle_for: Cell<Option<Duration>>,
}

impl Device for Poller {
    fn events(&self, waker: &Waker) -> c_int {
        self.file.wake_at_change(waker);
        self.file.events()
    }

    fn copy(self: Rc<Self>) -> Rc<dyn Device> {
        self
    }
}

pub(crate) fn create() -> Result<c_int> {
    let file = File::epoll();
    let (set, peers) = (file.as_epoll()?, RefCell::default());
    let file =
        File::device(Poller { file, set, peers, interrupt: None.into(), idle_for: None.into() });
    NEWEST.set(Rc::downgrade(&of(&file)?));
    Ok(descriptor::insert(file))
}

pub(crate) fn of(file: &File) -> Result<Rc<Poller>> {
    Ok(file.as_device().ok_or(Errno(libc::EINVAL))?)
}

impl Poller {
    /// Takes the poller that was created last. A second call returns `None`.
    pub(crate) fn newest() -> Option<Rc<Poller>> {
        NEWEST.take().upgrade()
    }

    /// `epoll_ctl`.
    pub(crate) fn control(
        &self,
        operation: c_int,
        target: c_int,
        events: c_int,
        token: u64,
    ) -> Result<()> {
        if !descriptor::is_simulated(target) && token == SIGNAL_TOKEN {
            return Ok(());
        }
        if !descriptor::is_simulated(target) {
            return unsupported(
                "only TCP sockets, socket pairs and pipes can be awaited: use them, or a channel, \
                 in place of this file descriptor",
            );
        }
        let file = descriptor::get(target)?;
        self.set.control(operation, target, &file, events, token)?;
        if operation != libc::EPOLL_CTL_DEL && descriptor::leads_to_peer(&file) {
            self.peers.borrow_mut().insert(target);
        } else {
            self.peers.borrow_mut().remove(&target);
        }
        Ok(())
    }

    /// Makes the next `wait` return at once and wake `waker`, noting how long it would have slept.
    pub(crate) fn interrupt(&self, waker: Waker) {
        self.interrupt.set(Some(waker));
    }

    /// How long the last interrupted `wait` would have slept. `None` means for ever.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        self.idle_for.get()
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.set.has_changes()
    }

    pub(crate) fn wake_at_change(&self, waker: &Waker) {
        self.set.wake_at_change(waker);
    }

    /// Returns up to `limit` pairs of events and token.
    pub(crate) async fn wait(&self, limit: usize, timeout: Option<Duration>) -> Vec<(c_int, u64)> {
        if let Some(waker) = self.interrupt.take() {
            // Older versions of tokio pass even this wake through their eventfd. It must be
            // consumed here and not count as work, or the runtime would never be idle.
            waker.wake();
            let ready = self.set.take_ready(limit);
            let is_idle = ready.iter().all(|(_, token)| *token == WAKE_TOKEN);
            self.idle_for.set(if is_idle { timeout } else { Some(Duration::ZERO) });
            return ready;
        }
        let on_peer = !self.peers.borrow().is_empty();
        let ready = clock::wait(timeout, on_peer, |context| {
            self.wake_at_change(context.waker());
            let ready = self.set.take_ready(limit);
            if ready.is_empty() { Poll::Pending } else { Poll::Ready(ready) }
        });
        ready.await.unwrap_or_default()
    }
}
