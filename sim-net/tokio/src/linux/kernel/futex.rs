//! Futexes, on which std and parking_lot build every lock, condition variable and channel.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::task::AtomicWaker;
use sim_posix::Result;

use super::host::Host;
use super::{clock, fail};

struct Waiter {
    host: Rc<Host>,
    woken: Cell<bool>,
    waker: AtomicWaker,
}

thread_local! {
    static WAITERS: RefCell<BTreeMap<usize, VecDeque<Rc<Waiter>>>> = RefCell::default();
}

pub(crate) async fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> Result<()> {
    if word.load(Ordering::SeqCst) != expected {
        return fail(libc::EAGAIN);
    }
    let address = word.as_ptr().addr();
    let waiter =
        Rc::new(Waiter { host: Host::current(), woken: false.into(), waker: AtomicWaker::new() });
    WAITERS.with_borrow_mut(|all| all.entry(address).or_default().push_back(waiter.clone()));
    let woken = clock::wait(timeout, false, |context| {
        waiter.waker.register(context.waker());
        if waiter.woken.get() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    WAITERS.with_borrow_mut(|all| {
        let queue = all.entry(address).or_default();
        queue.retain(|other| !Rc::ptr_eq(other, &waiter));
        if queue.is_empty() {
            all.remove(&address);
        }
    });
    woken.map_or(fail(libc::ETIMEDOUT), Ok)
}

/// Wakes up to `count` waiters, oldest first, and returns how many there were.
pub(crate) fn wake(address: usize, count: usize) -> usize {
    WAITERS.with_borrow(|all| {
        // A thread of a dead process never runs again, so it must not use up a wake.
        let waiting = |waiter: &&Rc<Waiter>| !waiter.woken.get() && waiter.host.is_alive();
        let mut woken = 0;
        for waiter in all.get(&address).into_iter().flatten().filter(waiting).take(count) {
            waiter.woken.set(true);
            waiter.waker.wake();
            woken += 1;
        }
        woken
    })
}
