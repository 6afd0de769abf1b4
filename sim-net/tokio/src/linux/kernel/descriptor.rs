//! The descriptors of simulated files, and the calls on them that may block.
//!
//! Their numbers lie far above any real one, so a call that has no hook fails with `EBADF` and
//! reaches nothing. The nodes of a run share one table, since they can pass values to each other.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use libc::{EAGAIN, EPOLLERR, EPOLLHUP, EPOLLOUT, MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL};
use sim_core::ext;
use sim_posix::{Errno, Error, File, FileKind, Result, Table};

use super::children::Exit;
use super::host::Host;
use super::{clock, fail, unsupported};

const FIRST: c_int = 1 << 29;

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
    /// Numbers are never reused, so one that a dead program left in a static names nothing new.
    static NEXT: Cell<c_int> = const { Cell::new(FIRST) };
}

pub(crate) fn is_simulated(descriptor: c_int) -> bool {
    descriptor >= FIRST
}

pub(crate) fn open(file: Rc<File>, nonblocking: bool) -> c_int {
    file.set_nonblocking(nonblocking);
    insert(file)
}

pub(crate) fn insert(file: Rc<File>) -> c_int {
    let descriptor = NEXT.replace(NEXT.get() + 1);
    TABLE.with_borrow_mut(|table| table.insert_at(descriptor, file, true));
    descriptor
}

pub(crate) fn get(descriptor: c_int) -> Result<Rc<File>> {
    TABLE.with_borrow(|table| table.get(descriptor))
}

pub(crate) fn close(descriptor: c_int) -> Result<()> {
    let file = TABLE.with_borrow_mut(|table| table.remove(descriptor))?;
    if let Some(host) = Host::try_current().filter(|host| host.is_ahead()) {
        ext::call_at(host.now(), move || drop(file));
    }
    Ok(())
}

/// Whether it takes another node to make `file` ready.
pub(super) fn leads_to_peer(file: &File) -> bool {
    match file.kind() {
        FileKind::Other => file.as_device::<Exit>().is_some(),
        _ => !file.is_local_pipe(),
    }
}

/// Waits for any of the given events, as `poll` does, and returns those of each descriptor.
pub(crate) async fn poll(
    interests: &[(c_int, c_int)],
    timeout: Option<Duration>,
) -> Result<Vec<c_int>> {
    let files = interests.iter().map(|(descriptor, _)| get(*descriptor));
    let files = files.collect::<Result<Vec<_>>>()?;
    let events = clock::wait(timeout, files.iter().any(|file| leads_to_peer(file)), |context| {
        let each = files.iter().zip(interests).map(|(file, (_, wanted))| {
            file.wake_at_change(context.waker());
            file.events() & (wanted | EPOLLERR | EPOLLHUP)
        });
        let events: Vec<c_int> = each.collect();
        if events.iter().any(|events| *events != 0) { Poll::Ready(events) } else { Poll::Pending }
    });
    Ok(events.await.unwrap_or_else(|| vec![0; interests.len()]))
}

/// Tries `attempt` once or, on a blocking file, until it stops failing with `EAGAIN`.
pub(super) async fn retry<T>(
    file: &File,
    may_block: bool,
    timeout: Option<Duration>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    if file.is_nonblocking() || !may_block {
        return attempt();
    }
    let result = clock::wait(timeout, leads_to_peer(file), |context| match attempt() {
        Err(Error::Errno(Errno(EAGAIN))) => {
            file.wake_at_change(context.waker());
            Poll::Pending
        }
        result => Poll::Ready(result),
    });
    result.await.unwrap_or(fail(EAGAIN))
}

/// Reads up to `limit` bytes, with the `flags` of `recv`.
pub(crate) async fn read(file: &File, limit: usize, flags: c_int) -> Result<Vec<u8>> {
    let wants_all = flags & MSG_WAITALL != 0;
    if flags & !(MSG_PEEK | MSG_DONTWAIT | MSG_WAITALL) != 0 || (wants_all && flags & MSG_PEEK != 0)
    {
        return unsupported(format_args!("`recv` with flags {flags:#x} is not simulated"));
    }
    let take = if flags & MSG_PEEK == 0 { File::read } else { File::peek };
    let mut bytes = Vec::new();
    let result = retry(file, flags & MSG_DONTWAIT == 0, file.timeout(libc::SO_RCVTIMEO), || {
        loop {
            // An eventfd takes no buffer that is shorter than its counter.
            let mut part = vec![0; file.available().max(size_of::<u64>()).min(limit - bytes.len())];
            let length = take(file, &mut part)?;
            bytes.extend_from_slice(&part[..length]);
            if !wants_all || length == 0 || bytes.len() == limit {
                return Ok(());
            }
        }
    });
    match result.await {
        Err(error) if bytes.is_empty() => Err(error),
        _ => Ok(bytes),
    }
}

/// Writes `bytes`, with the `flags` of `send`. Only a call that cannot block may write just some.
pub(crate) async fn write(file: &Rc<File>, bytes: &[u8], flags: c_int) -> Result<usize> {
    let is_early = Host::try_current().is_some_and(|host| host.is_ahead());
    if is_early && file.is_nonblocking() && leads_to_peer(file) {
        // The program's clock is ahead of the simulation's, so these bytes would be sent too early.
        // Have the program try again in its next turn.
        file.notify();
        return fail(EAGAIN);
    }
    let (may_block, mut written) = (flags & MSG_DONTWAIT == 0 && !file.is_nonblocking(), 0);
    let result = retry(file, may_block, file.timeout(libc::SO_SNDTIMEO), || {
        loop {
            written += file.write(&bytes[written..])?;
            if written == bytes.len() || !may_block {
                return Ok(());
            }
        }
    });
    if let Err(error) = result.await
        && written == 0
    {
        return Err(error);
    }
    if written < bytes.len() && file.events() & EPOLLOUT != 0 {
        // tokio takes a short write to mean a full buffer, and waits for an event.
        file.notify();
    }
    Ok(written)
}
