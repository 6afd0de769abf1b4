//! epoll: level-triggered, edge-triggered and one-shot.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;

use futures::task::AtomicWaker;
use libc::{EPOLLERR, EPOLLET, EPOLLHUP, EPOLLONESHOT};

use crate::error::fail;
use crate::file::Object;
use crate::{Copier, Errno, File, FileKind, Result};

/// A set of descriptors, each with the events that it is watched for.
///
/// The work is per change, not per descriptor: only files that have changed are looked at.
#[derive(Default)]
pub struct Epoll {
    interests: RefCell<BTreeMap<c_int, Interest>>,
    changes: Arc<Changes>,
}

struct Interest {
    file: Weak<File>,
    /// `None` after a one-shot event, until the interest is modified.
    events: Option<c_int>,
    token: u64,
    edge: Arc<Edge>,
}

#[derive(Default)]
struct Changes {
    /// The descriptors that may be ready, oldest change first.
    queue: Mutex<VecDeque<c_int>>,
    waiter: AtomicWaker,
    /// Notifies the watchers of the epoll's own file.
    own_file: OnceLock<Waker>,
}

/// Queues one descriptor whenever its file changes.
pub(crate) struct Edge {
    descriptor: c_int,
    queued: AtomicBool,
    changes: Arc<Changes>,
}

impl Changes {
    fn queue(&self) -> MutexGuard<'_, VecDeque<c_int>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Edge {
    /// Returns whether the descriptor was not queued before.
    fn enqueue(&self) -> bool {
        let is_new = !self.queued.swap(true, Ordering::Relaxed);
        if is_new {
            self.changes.queue().push_back(self.descriptor);
        }
        is_new
    }

    pub(crate) fn trigger(&self) {
        if self.enqueue() {
            self.changes.waiter.wake();
            if let Some(own_file) = self.changes.own_file.get() {
                own_file.wake_by_ref();
            }
        }
    }
}

impl Interest {
    fn ready_events(&self) -> Option<c_int> {
        let events = self.file.upgrade()?.events() & (self.events? | EPOLLERR | EPOLLHUP);
        (events != 0).then_some(events)
    }
}

impl File {
    /// A new, empty epoll set.
    pub fn epoll() -> Rc<File> {
        File::new(FileKind::Other, Object::Epoll(Rc::default()))
    }

    /// The epoll set that the file is, or `EINVAL`.
    pub fn as_epoll(&self) -> Result<Rc<Epoll>> {
        match &*self.object.borrow() {
            Object::Epoll(epoll) => Ok(Rc::clone(epoll)),
            _ => fail(libc::EINVAL),
        }
    }
}

impl Epoll {
    pub(crate) fn report_to(&self, own_file: Waker) {
        self.changes.own_file.get_or_init(|| own_file);
    }

    /// `epoll_ctl`: adds, modifies or deletes the interest in `descriptor`, which refers to `file`.
    pub fn control(
        &self,
        operation: c_int,
        descriptor: c_int,
        file: &Rc<File>,
        events: c_int,
        token: u64,
    ) -> Result<()> {
        if file.as_epoll().is_ok_and(|inner| inner.reaches(self)) {
            return fail(libc::ELOOP);
        }
        // If the descriptor has been reused for another file, its old interest counts as deleted.
        let is_known = (self.interests.borrow().get(&descriptor))
            .is_some_and(|interest| interest.file.as_ptr() == Rc::as_ptr(file));
        match (operation, is_known) {
            (libc::EPOLL_CTL_ADD, true) => return fail(libc::EEXIST),
            (libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, false) => return fail(libc::ENOENT),
            (libc::EPOLL_CTL_ADD | libc::EPOLL_CTL_MOD, _) => self.forget(descriptor),
            (libc::EPOLL_CTL_DEL, _) => {
                self.forget(descriptor);
                return Ok(());
            }
            _ => return Err(Errno(libc::EINVAL).into()),
        }
        let edge = self.watch(descriptor, file, Some(events), token);
        if file.events() & (events | EPOLLERR | EPOLLHUP) != 0 {
            edge.trigger();
        }
        Ok(())
    }

    fn watch(
        &self,
        descriptor: c_int,
        file: &Rc<File>,
        events: Option<c_int>,
        token: u64,
    ) -> Arc<Edge> {
        let changes = Arc::clone(&self.changes);
        let edge = Arc::new(Edge { descriptor, queued: false.into(), changes });
        file.watchers.lock().epolls.push(Arc::downgrade(&edge));
        let file = Rc::downgrade(file);
        let interest = Interest { file, events, token, edge: Arc::clone(&edge) };
        self.interests.borrow_mut().insert(descriptor, interest);
        edge
    }

    fn forget(&self, descriptor: c_int) {
        let interest = self.interests.borrow_mut().remove(&descriptor);
        if interest.is_some_and(|interest| interest.edge.queued.load(Ordering::Relaxed)) {
            self.changes.queue().retain(|queued| *queued != descriptor);
        }
    }

    /// Whether this set is `other`, or watches it through any number of sets.
    fn reaches(&self, other: &Epoll) -> bool {
        let interests = self.interests.borrow();
        let mut inner = interests.values().filter_map(|it| it.file.upgrade()?.as_epoll().ok());
        std::ptr::eq(self, other) || inner.any(|inner| inner.reaches(other))
    }

    /// How many descriptors are in the set.
    pub fn interest_count(&self) -> usize {
        self.interests.borrow().len()
    }

    /// Whether any file has changed since it was last reported. It need not be ready.
    pub fn has_changes(&self) -> bool {
        !self.changes.queue().is_empty()
    }

    /// Wakes `waker` once, at the next change of a watched file. Only the latest caller is woken;
    /// [`File::wake_at_change`] on the set's own file wakes every caller.
    pub fn wake_at_change(&self, waker: &Waker) {
        self.changes.waiter.register(waker);
    }

    pub(crate) fn is_ready(&self) -> bool {
        let interests = self.interests.borrow();
        let mut queue = std::mem::take(&mut *self.changes.queue());
        // A descriptor that is not ready leaves the queue, so that its next change is announced.
        queue.retain(|descriptor| {
            let interest = &interests[descriptor];
            let is_ready = interest.ready_events().is_some();
            interest.edge.queued.store(is_ready, Ordering::Relaxed);
            is_ready
        });
        let is_ready = !queue.is_empty();
        self.changes.queue().extend(queue);
        is_ready
    }

    /// `epoll_wait` with no timeout: up to `limit` pairs of events and token, oldest change first.
    pub fn take_ready(&self, limit: usize) -> Vec<(c_int, u64)> {
        let mut interests = self.interests.borrow_mut();
        let (mut ready, mut still_ready) = (Vec::new(), Vec::new());
        while ready.len() < limit {
            let Some(descriptor) = self.changes.queue().pop_front() else { break };
            let interest = interests.get_mut(&descriptor).expect("forgotten ones leave the queue");
            interest.edge.queued.store(false, Ordering::Relaxed);
            let Some(events) = interest.ready_events() else { continue };
            ready.push((events, interest.token));
            match interest.events.unwrap_or(0) & (EPOLLET | EPOLLONESHOT) {
                0 => still_ready.push(Arc::clone(&interest.edge)),
                EPOLLET => {}
                _ => interest.events = None,
            }
        }
        for edge in still_ready {
            edge.enqueue();
        }
        ready
    }

    /// Gives this empty set the interests and the queue of `original`.
    pub(crate) fn copy_from(&self, original: &Epoll, copier: &mut Copier) -> Option<()> {
        for (descriptor, interest) in &*original.interests.borrow() {
            if let Some(file) = interest.file.upgrade() {
                self.watch(*descriptor, &copier.file(&file)?, interest.events, interest.token);
            }
        }
        let interests = self.interests.borrow();
        for interest in original.changes.queue().iter().filter_map(|it| interests.get(it)) {
            interest.edge.enqueue();
        }
        Some(())
    }
}
