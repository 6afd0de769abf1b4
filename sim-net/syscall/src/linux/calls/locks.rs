//! Locking files.

use std::rc::Rc;

use libc::{EAGAIN, EBADF, EINVAL, F_RDLCK, F_UNLCK, F_WRLCK};

use super::{Caller, done};
use crate::linux::files::{Lock, Owner};
use crate::linux::{Outcome, fail};

impl Caller<'_> {
    /// `flock`.
    pub(super) fn lock_whole_file(&mut self, descriptor: u64, operation: i32) -> Outcome {
        let open = self.open_file(descriptor, EINVAL)?;
        let (owner, is_exclusive) =
            (Owner::WholeFile(Rc::downgrade(&open)), operation & libc::LOCK_EX != 0);
        let lock = Lock { file: open.id, owner, range: 0..u64::MAX, is_exclusive };
        // Changing the kind of a lock gives it up first.
        self.machine.layer.borrow_mut().unlock(&lock);
        match operation & !libc::LOCK_NB {
            libc::LOCK_UN => Ok(0),
            libc::LOCK_SH | libc::LOCK_EX => self.take(lock, operation & libc::LOCK_NB == 0),
            _ => fail(EINVAL),
        }
    }

    /// The commands of `fcntl` that take a `flock` struct.
    pub(super) fn lock_range(&mut self, descriptor: u64, command: i32, address: u64) -> Outcome {
        // The result depends on other nodes' locks, so it cannot be part of a snapshot.
        self.machine.stage.need_run()?;
        let open = self.open_file(descriptor, EBADF)?;
        let [kinds, start, length]: [i64; 3] = self.memory.get(address)?;
        let origin = match i32::from((kinds >> 16) as i16) {
            libc::SEEK_CUR => open.offset.get(),
            libc::SEEK_END => self.machine.layer.borrow()[open.id].size(),
            _ => 0,
        };
        let first = origin.checked_add_signed(start.saturating_add(length.min(0)));
        let Some(first) = first else { return fail(EINVAL) };
        let end = if length == 0 { u64::MAX } else { first.saturating_add(length.unsigned_abs()) };
        let owner = match command {
            libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW => Owner::Process(self.pid),
            _ => Owner::Description(Rc::downgrade(&open)),
        };
        let kind = i32::from(kinds as i16);
        let lock = Lock { file: open.id, owner, range: first..end, is_exclusive: kind == F_WRLCK };
        match (command, kind) {
            (libc::F_GETLK | libc::F_OFD_GETLK, _) => self.describe_conflict(&lock, address),
            (_, F_UNLCK) => {
                self.machine.layer.borrow_mut().unlock(&lock);
                Ok(0)
            }
            (_, F_RDLCK) if !open.is_readable() => fail(EBADF),
            (_, F_WRLCK) if !open.is_writable() => fail(EBADF),
            _ => self.take(lock, matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW)),
        }
    }

    fn describe_conflict(&self, wanted: &Lock, address: u64) -> Outcome {
        let layer = self.machine.layer.borrow();
        let Some(Lock { owner, range, is_exclusive, .. }) = layer.conflicting_lock(wanted) else {
            return done(self.memory.put(address, F_UNLCK as i16));
        };
        let kind = if *is_exclusive { F_WRLCK } else { F_RDLCK };
        let length = if range.end == u64::MAX { 0 } else { range.end - range.start };
        let pid = if let Owner::Process(pid) = owner { *pid } else { -1 };
        done(self.memory.put(address, [kind as u64, range.start, length, pid as u64]))
    }

    fn take(&mut self, lock: Lock, waits: bool) -> Outcome {
        self.machine.stage.need_run()?;
        let layer = Rc::clone(&self.machine.layer);
        if layer.borrow().conflicting_lock(&lock).is_none() {
            layer.borrow_mut().lock(lock);
            return Ok(0);
        }
        if !waits {
            return fail(EAGAIN);
        }
        layer.borrow_mut().wake_at_change(self.waker());
        self.wait(Ok(0))
    }
}
