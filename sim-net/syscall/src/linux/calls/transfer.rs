//! Reading and writing.

use std::rc::Rc;

use libc::{EAGAIN, EINVAL, EPIPE, ESPIPE, MSG_DONTWAIT, SO_RCVTIMEO, SO_SNDTIMEO};
use sim_posix::File;

use super::{Caller, has};
use crate::linux::files::{Content, Device, OpenFile, Watcher};
use crate::linux::machine::Signal;
use crate::linux::{Outcome, Stop, fail};

/// The most that is moved to or from a pipe, a socket or a device at once.
const CHUNK: u64 = 1 << 20;
/// The same for a regular file.
const FILE_CHUNK: u64 = 1 << 28;

/// `iovec`s: addresses and lengths.
pub(super) type Buffers = [[u64; 2]];

fn total(buffers: &Buffers) -> u64 {
    buffers.iter().fold(0, |sum, [_, length]| sum.saturating_add(*length))
}

/// The parts of `buffers` that hold `count` bytes, after the first `skipped`.
fn parts(buffers: &Buffers, mut skipped: u64, mut count: u64) -> impl Iterator<Item = [u64; 2]> {
    buffers.iter().map(move |[address, length]| {
        let start = skipped.min(*length);
        let taken = count.min(length - start);
        (skipped, count) = (skipped - start, count - taken);
        [address.wrapping_add(start), taken]
    })
}

impl Caller<'_> {
    /// Up to `most` of the bytes in `buffers` that the call has not written yet.
    pub(super) fn gather(&self, buffers: &Buffers, most: u64) -> Outcome<Vec<u8>> {
        let parts = parts(buffers, self.call.progress, most);
        let pieces = parts.map(|[address, length]| self.memory.array::<u8>(address, length));
        Ok(pieces.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Puts `bytes` after those that the call has read so far, and returns how many that makes.
    fn scatter(&mut self, buffers: &Buffers, mut bytes: &[u8]) -> Outcome {
        for [address, length] in parts(buffers, self.call.progress, bytes.len() as u64) {
            self.memory.write(address, bytes.split_off(..length as usize).unwrap_or_default())?;
            self.call.progress += length;
        }
        Ok(self.call.progress as i64)
    }

    /// Waits for `file` to change, unless the file or the call is non-blocking. `timeout` names the
    /// socket option that limits the wait.
    pub(super) fn wait_for_file(&mut self, file: &File, flags: u64, timeout: i32) -> Outcome {
        let outcome = if file.is_nonblocking() || has(flags, MSG_DONTWAIT) {
            fail(EAGAIN)
        } else {
            self.time_out_after(file.timeout(timeout).map(|it| it.as_nanos() as u64));
            // Called for its side effect: a device registers for its next change when asked for its
            // events.
            file.events();
            file.wake_at_change(self.waker());
            self.wait(fail(EAGAIN))
        };
        self.or_progress(outcome)
    }

    /// A call that has moved some bytes reports those instead of an error.
    fn or_progress(&self, outcome: Outcome) -> Outcome {
        match outcome {
            Err(Stop::Errno(_) | Stop::Interrupted) if self.call.progress > 0 => {
                Ok(self.call.progress as i64)
            }
            other => other,
        }
    }

    pub(super) fn read(
        &mut self,
        descriptor: u64,
        buffers: &Buffers,
        flags: u64,
        offset: Option<u64>,
    ) -> Outcome {
        let (file, wanted) = (self.file(descriptor)?, total(buffers));
        if let Some(open) = file.as_device::<OpenFile>() {
            let bytes = self.read_file(&open, wanted, offset)?;
            return self.scatter(buffers, &bytes);
        }
        if offset.is_some() {
            return fail(ESPIPE);
        }
        self.machine.stage.need_run_for(&file)?;
        loop {
            let bytes = match self.receive(&file, (wanted - self.call.progress).min(CHUNK), flags) {
                Err(Stop::Errno(EAGAIN)) => return self.wait_for_file(&file, flags, SO_RCVTIMEO),
                Err(stop) => return self.or_progress(Err(stop)),
                Ok(bytes) => bytes,
            };
            let count = self.scatter(buffers, &bytes)?;
            let wants_more = has(flags, libc::MSG_WAITALL) && !has(flags, libc::MSG_PEEK);
            if !wants_more || bytes.is_empty() || count as u64 == wanted {
                return Ok(count);
            }
        }
    }

    fn receive(&self, file: &File, most: u64, flags: u64) -> Outcome<Vec<u8>> {
        if let Some(watcher) = file.as_device::<Watcher>() {
            return watcher.read(&self.machine.layer.borrow(), most as usize);
        }
        let mut bytes = vec![0; (most as usize).min(file.available().max(size_of::<u64>()))];
        let count =
            if has(flags, libc::MSG_PEEK) { file.peek(&mut bytes) } else { file.read(&mut bytes) }?;
        bytes.truncate(count);
        Ok(bytes)
    }

    fn read_file(&mut self, open: &OpenFile, most: u64, offset: Option<u64>) -> Outcome<Vec<u8>> {
        let layer = self.machine.layer.borrow();
        match layer[open.id].content {
            Content::Device(Device::Null) => Ok(Vec::new()),
            Content::Device(Device::Zero) => Ok(vec![0; most.min(CHUNK) as usize]),
            Content::Device(Device::Random) => {
                Ok(self.machine.stage.random_bytes(most.min(CHUNK) as usize))
            }
            _ => open.read(&layer, most.min(FILE_CHUNK), offset),
        }
    }

    pub(super) fn write(
        &mut self,
        descriptor: u64,
        buffers: &Buffers,
        flags: u64,
        offset: Option<u64>,
    ) -> Outcome {
        let file = self.file(descriptor)?;
        if let Some(open) = file.as_device::<OpenFile>() {
            return self.write_file(&open, buffers, offset);
        }
        if offset.is_some() {
            return fail(ESPIPE);
        }
        loop {
            let bytes = self.gather(buffers, CHUNK)?;
            match self.send(&file, &bytes) {
                Ok(count) => self.call.progress += count as u64,
                Err(Stop::Errno(EAGAIN)) => return self.wait_for_file(&file, flags, SO_SNDTIMEO),
                Err(Stop::Errno(EPIPE)) if !has(flags, libc::MSG_NOSIGNAL) => {
                    let signal = Signal::new(libc::SIGPIPE, libc::SI_USER, self.pid);
                    self.machine.signal_thread(self.tid, signal)?;
                    return self.or_progress(fail(EPIPE));
                }
                Err(stop) => return self.or_progress(Err(stop)),
            }
            if self.call.progress == total(buffers) || bytes.is_empty() {
                return Ok(self.call.progress as i64);
            }
        }
    }

    fn send(&mut self, file: &Rc<File>, bytes: &[u8]) -> Outcome<usize> {
        if self.machine.stage.defer_log(file, bytes) {
            return Ok(bytes.len());
        }
        self.machine.stage.need_run_for(file)?;
        Ok(file.write(bytes)?)
    }

    fn write_file(&mut self, open: &OpenFile, buffers: &Buffers, offset: Option<u64>) -> Outcome {
        if !open.is_writable() {
            return fail(libc::EBADF);
        }
        let bytes = self.gather(buffers, FILE_CHUNK)?;
        if self.machine.layer.borrow()[open.id].kind() == libc::S_IFREG && !bytes.is_empty() {
            self.offer_delay()?;
            open.write(
                &mut self.machine.layer.borrow_mut(),
                &bytes,
                offset,
                self.machine.clock.wall(),
            )?;
        }
        Ok(bytes.len() as i64)
    }

    pub(super) fn seek(&mut self, descriptor: u64, distance: i64, whence: i32) -> Outcome {
        let open = self.open_file(descriptor, ESPIPE)?;
        let size = self.machine.layer.borrow()[open.id].size() as i64;
        let position = match whence {
            libc::SEEK_SET => Some(distance),
            libc::SEEK_CUR => distance.checked_add(open.offset.get() as i64),
            libc::SEEK_END => distance.checked_add(size),
            // No file has holes.
            libc::SEEK_DATA | libc::SEEK_HOLE if distance >= size => return fail(libc::ENXIO),
            libc::SEEK_DATA => Some(distance),
            libc::SEEK_HOLE => Some(size),
            _ => None,
        };
        let Some(position @ 0..) = position else { return fail(EINVAL) };
        open.offset.set(position as u64);
        Ok(position)
    }
}
