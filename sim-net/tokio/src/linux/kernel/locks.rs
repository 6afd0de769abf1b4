//! Locks that Linux or the C library keeps: on whole files, on records, and semaphores.
//!
//! They are real, but a wait for one must be simulated, because its holder cannot run meanwhile.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::task::{Poll, Waker};

use libc::EAGAIN;
use sim_posix::Result;

use super::files::{self, Identity, Open};
use super::{clock, fail};
use crate::platform::role::outside;

thread_local! {
    static WAITERS: RefCell<Vec<Waker>> = RefCell::default();
    /// Linux's record locks belong to a process, and all simulated programs share one process. So
    /// each program's locks on a file are taken as open-file-description locks, on a descriptor
    /// that is opened here for that program and file.
    static RECORD_HOLDERS: RefCell<BTreeMap<(u64, Identity), File>> = RefCell::default();
}

/// Has every thread that waits for a lock try again.
pub(crate) fn wake_waiters() {
    WAITERS.take().into_iter().for_each(Waker::wake);
}

/// Makes `attempt`, a real call that does not block. If that fails with `EAGAIN` and `may_wait`,
/// makes it again whenever a lock may have been freed.
pub(crate) async fn acquire(may_wait: bool, mut attempt: impl FnMut() -> c_int) -> Result<()> {
    let result = clock::wait(None, false, |context| {
        if outside(&mut attempt) != -1 {
            return Poll::Ready(Ok(()));
        }
        let error = io::Error::last_os_error();
        if !may_wait || error.raw_os_error() != Some(EAGAIN) {
            return Poll::Ready(Err(error.into()));
        }
        WAITERS.with_borrow_mut(|waiters| {
            if !waiters.iter().any(|waiter| waiter.will_wake(context.waker())) {
                waiters.push(context.waker().clone());
            }
        });
        Poll::Pending
    });
    result.await.unwrap_or(fail(EAGAIN))
}

/// `flock`.
pub(crate) async fn lock_file(descriptor: c_int, operation: c_int) -> Result<()> {
    // SAFETY: the call takes no pointers.
    let attempt = || unsafe { libc::flock(descriptor, operation | libc::LOCK_NB) };
    acquire(operation & libc::LOCK_NB == 0, attempt).await.inspect(|()| wake_waiters())
}

/// `fcntl` with one of its commands for record locks. Returns the lock as Linux left it.
pub(crate) async fn lock_record(
    descriptor: c_int,
    command: c_int,
    lock: libc::flock,
) -> Result<libc::flock> {
    let is_of_process = matches!(command, libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW);
    let (holder, [get, set]) = match files::get(descriptor).filter(|_| is_of_process) {
        Some(file) => (record_holder(descriptor, file)?, [libc::F_OFD_GETLK, libc::F_OFD_SETLK]),
        None if is_of_process => (descriptor, [libc::F_GETLK, libc::F_SETLK]),
        None => (descriptor, [libc::F_OFD_GETLK, libc::F_OFD_SETLK]),
    };
    let mut request = libc::flock { l_pid: 0, ..lock };
    if c_int::from(lock.l_whence) == libc::SEEK_CUR {
        // SAFETY: the call takes no pointers.
        request.l_start += unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) };
        request.l_whence = libc::SEEK_SET as _;
    }
    let only_asks = matches!(command, libc::F_GETLK | libc::F_OFD_GETLK);
    // SAFETY: these commands take a pointer to a lock.
    let attempt =
        || unsafe { libc::fcntl(holder, if only_asks { get } else { set }, &raw mut request) };
    acquire(matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW), attempt).await?;
    if !only_asks {
        wake_waiters();
    }
    Ok(request)
}

fn record_holder(descriptor: c_int, file: Open) -> io::Result<c_int> {
    let open = |reads, writes| {
        let path = format!("/proc/self/fd/{descriptor}");
        outside(|| File::options().read(reads).write(writes).open(path))
    };
    RECORD_HOLDERS.with_borrow_mut(|holders| match holders.entry((file.owner, file.identity)) {
        Entry::Occupied(holder) => Ok(holder.get().as_raw_fd()),
        Entry::Vacant(place) => {
            let holder = open(true, true).or_else(|_| open(true, false))?;
            Ok(place.insert(holder).as_raw_fd())
        }
    })
}

/// Frees the owner's record locks on `file`, as closing any descriptor of that file does.
pub(super) fn release_records(file: Open) {
    let holder = RECORD_HOLDERS.with_borrow_mut(|it| it.remove(&(file.owner, file.identity)));
    outside(|| drop(holder));
}
