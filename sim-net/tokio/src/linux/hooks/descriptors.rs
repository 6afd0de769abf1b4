//! Reading, writing and waiting on descriptors.

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::time::Duration;

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO, epoll_event, iovec, msghdr, pollfd};

use sim_posix::{File, Result};

use super::{files, finish, hosted, on_descriptor, refuse, slice, status};
use crate::platform::kernel::descriptor::{self, is_simulated};
use crate::platform::kernel::host::Host;
use crate::platform::kernel::{self, clock, epoll};
use crate::platform::role::Role;

/// The most that one vectored write gathers. The caller sends the rest with its next call.
const GATHER_LIMIT: usize = 64 * 1024;

hooks!(
    fn read(number: c_int, buffer: *mut c_void, length: usize) -> isize {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { receive(number, &[iovec { iov_base: buffer, iov_len: length }], 0) }
    }

    fn recv(number: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { receive(number, &[iovec { iov_base: buffer, iov_len: length }], flags) }
    }

    fn readv(number: c_int, parts: *const iovec, count: c_int) -> isize {
        // SAFETY: the caller gives `count` buffers.
        unsafe { receive(number, slice(parts, count as usize), 0) }
    }

    fn write(number: c_int, bytes: *const c_void, length: usize) -> isize {
        // SAFETY: the caller gives `length` bytes.
        transmit(number, unsafe { slice(bytes.cast(), length) }, 0)
    }

    fn send(number: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize {
        // SAFETY: the caller gives `length` bytes.
        transmit(number, unsafe { slice(bytes.cast(), length) }, flags)
    }

    fn writev(number: c_int, parts: *const iovec, count: c_int) -> isize {
        // SAFETY: the caller gives `count` buffers.
        transmit(number, &unsafe { gather(parts, count as usize) }, 0)
    }

    fn sendmsg(number: c_int, message: *const msghdr, flags: c_int) -> isize {
        // SAFETY: the caller gives a message and the buffers that it lists.
        transmit(number, &unsafe { gather((*message).msg_iov, (*message).msg_iovlen) }, flags)
    }

    fn splice(
        _from: c_int,
        _from_offset: *mut i64,
        _to: c_int,
        _to_offset: *mut i64,
        _length: usize,
        _flags: c_uint,
    ) -> isize {
        decline_splice()
    }

    fn sendfile64(_to: c_int, _from: c_int, _offset: *mut i64, _length: usize) -> isize {
        decline_splice()
    }

    fn close(number: c_int) -> c_int {
        if !is_simulated(number) {
            kernel::call("close", async || kernel::files::closing(number));
            return None;
        }
        status(kernel::try_call("close", async || descriptor::close(number)))
    }

    fn fcntl(number: c_int, command: c_int, argument: usize) -> c_int {
        // SAFETY: the caller gives the argument that the command takes.
        unsafe { control(number, command, argument) }
    }

    fn fcntl64(number: c_int, command: c_int, argument: usize) -> c_int {
        // SAFETY: the caller gives the argument that the command takes.
        unsafe { control(number, command, argument) }
    }

    fn dup(number: c_int) -> c_int {
        // SAFETY: the command takes a number.
        unsafe { control(number, libc::F_DUPFD, 0) }
    }

    fn ioctl(number: c_int, request: c_ulong, argument: *mut c_int) -> c_int {
        is_simulated(number).then_some(())?;
        if !matches!(request, libc::FIONBIO | libc::FIONREAD) {
            return refuse(&format!("`ioctl` {request:#x} is not simulated"));
        }
        // SAFETY: with these requests the caller points to an integer.
        let argument = unsafe { &mut *argument };
        status(on_descriptor("ioctl", number, async |file| {
            match request {
                libc::FIONBIO => file.set_nonblocking(*argument != 0),
                _ => *argument = file.available() as c_int,
            }
            Ok(())
        })?)
    }

    fn pipe(ends: *mut [c_int; 2]) -> c_int {
        // SAFETY: the caller gives room for two descriptors.
        unsafe { open_pipe(ends, 0) }
    }

    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        // SAFETY: the caller gives room for two descriptors.
        unsafe { open_pipe(ends, flags) }
    }

    fn eventfd(count: c_uint, flags: c_int) -> c_int {
        hosted()?;
        Some(kernel::call("eventfd", async || {
            let counter = File::counter(count.into(), flags & libc::EFD_SEMAPHORE != 0);
            descriptor::open(counter, flags & libc::EFD_NONBLOCK != 0)
        }))
    }

    fn epoll_create1(_flags: c_int) -> c_int {
        hosted()?;
        finish(kernel::try_call("epoll_create1", async || epoll::create()))
    }

    fn epoll_ctl(number: c_int, operation: c_int, target: c_int, event: *mut epoll_event) -> c_int {
        // SAFETY: the caller gives an event, except to remove one.
        let event = (operation != libc::EPOLL_CTL_DEL).then(|| unsafe { *event });
        let (events, token) = event.map_or((0, 0), |event| (event.events as c_int, event.u64));
        status(on_descriptor("epoll_ctl", number, async |file| {
            epoll::of(file)?.control(operation, target, events, token)
        })?)
    }

    fn epoll_wait(number: c_int, events: *mut epoll_event, limit: c_int, timeout: c_int) -> c_int {
        let ready = on_descriptor("epoll_wait", number, async |file| {
            Ok(epoll::of(file)?.wait(limit as usize, milliseconds(timeout)).await)
        })?;
        finish(ready.map(|ready| {
            for (index, &(bits, token)) in ready.iter().enumerate() {
                // SAFETY: the caller gives room for `limit` events, and there are no more.
                unsafe { events.add(index).write(epoll_event { events: bits as u32, u64: token }) };
            }
            ready.len() as c_int
        }))
    }

    fn poll(entries: *mut pollfd, count: libc::nfds_t, timeout: c_int) -> c_int {
        // SAFETY: the caller gives `count` entries.
        let interests = unsafe { slice(entries, count as usize) }.iter();
        let interests: Vec<_> = interests.map(|entry| (entry.fd, entry.events.into())).collect();
        if count == 0 {
            hosted()?;
            let time = milliseconds(timeout).unwrap_or(Duration::MAX);
            kernel::call("sleep", async || clock::sleep(time).await);
            return Some(0);
        }
        interests.iter().find(|(number, _)| is_simulated(*number))?;
        if !interests.iter().all(|(number, _)| is_simulated(*number)) {
            return refuse("`poll` cannot wait for real and simulated descriptors together");
        }
        let ready = kernel::try_call("poll", async || {
            descriptor::poll(&interests, milliseconds(timeout)).await
        });
        finish(ready.map(|ready| {
            for (index, &bits) in ready.iter().enumerate() {
                // SAFETY: there is one result for each of the caller's entries.
                unsafe { (*entries.add(index)).revents = bits as i16 };
            }
            ready.iter().filter(|bits| **bits != 0).count() as c_int
        }))
    }
);

/// # Safety
///
/// The arguments are those of `fcntl`.
unsafe fn control(number: c_int, command: c_int, argument: usize) -> Option<c_int> {
    if !is_simulated(number) {
        // SAFETY: as promised.
        return unsafe { files::control(number, command, argument) };
    }
    finish(on_descriptor("fcntl", number, async |file| match command {
        libc::F_GETFD => Ok(libc::FD_CLOEXEC),
        libc::F_GETFL if file.is_nonblocking() => Ok(libc::O_RDWR | libc::O_NONBLOCK),
        libc::F_GETFL => Ok(libc::O_RDWR),
        libc::F_SETFL => {
            file.set_nonblocking(argument as c_int & libc::O_NONBLOCK != 0);
            Ok(0)
        }
        libc::F_SETFD => Ok(0),
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => Ok(descriptor::insert(file.clone())),
        _ => kernel::unsupported(format_args!("`fcntl` command {command} is not simulated")),
    })?)
}

/// # Safety
///
/// `ends` is writable.
unsafe fn open_pipe(ends: *mut [c_int; 2], flags: c_int) -> Option<c_int> {
    hosted()?;
    let open = |end| descriptor::open(end, flags & libc::O_NONBLOCK != 0);
    let pipe = kernel::call("pipe", async || File::pipe().map(open));
    // SAFETY: as promised.
    unsafe { ends.write(pipe) };
    Some(0)
}

/// Has `io::copy` fall back to reads and writes, as it does for any file that Linux cannot splice.
fn decline_splice() -> Option<isize> {
    hosted()?;
    finish(Err(libc::EINVAL))
}

fn milliseconds(timeout: c_int) -> Option<Duration> {
    u64::try_from(timeout).ok().map(Duration::from_millis)
}

/// Reads into the first buffer that has room.
///
/// # Safety
///
/// Each of `buffers` is writable.
pub(super) unsafe fn receive(number: c_int, buffers: &[iovec], flags: c_int) -> Option<isize> {
    let buffer = buffers.iter().find(|buffer| buffer.iov_len > 0);
    let limit = buffer.map_or(0, |buffer| buffer.iov_len);
    let bytes = if number == STDIN_FILENO {
        hosted()?;
        kernel::try_call("reading standard input", async || {
            let host = Host::current();
            // A runtime that is not a process sees empty input, never the test's real standard
            // input.
            let Some(stdio) = &host.launch.stdio else { return Ok(Vec::new()) };
            descriptor::read(&stdio.input, limit, flags).await
        })
    } else if is_simulated(number) {
        let name = "reading a socket or pipe";
        on_descriptor(name, number, async |file| descriptor::read(file, limit, flags).await)?
    } else {
        Ok(files::read_entropy(number, limit)?)
    };
    finish(bytes.map(|bytes| {
        if let Some(buffer) = buffer {
            // SAFETY: no more than the buffer's length was read.
            unsafe { buffer.iov_base.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        }
        bytes.len() as isize
    }))
}

pub(super) fn transmit(number: c_int, bytes: &[u8], flags: c_int) -> Option<isize> {
    let written = if matches!(number, STDOUT_FILENO | STDERR_FILENO) {
        hosted()?;
        // A thread that waited to write to stderr would hold std's lock, which all nodes share.
        let may_wait = number == STDOUT_FILENO && matches!(Role::current(), Role::Hosted(_));
        let print = async || print(number, bytes, may_wait).await.transpose();
        kernel::try_call("writing standard output", print).transpose()?
    } else if is_simulated(number) {
        let name = "writing a socket or pipe";
        on_descriptor(name, number, async |file| descriptor::write(file, bytes, flags).await)?
    } else {
        return files::delay_on(number, "write");
    };
    finish(written.map(|written| written as isize))
}

async fn print(number: c_int, bytes: &[u8], may_wait: bool) -> Option<Result<usize>> {
    let host = Host::current();
    let output = host.launch.stdio.as_ref()?.output(number);
    let written = output.push(bytes);
    if may_wait {
        output.drained().await;
    }
    Some(written)
}

/// # Safety
///
/// `parts` points to `count` readable buffers.
unsafe fn gather(parts: *const iovec, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    // SAFETY: as promised.
    unsafe {
        for part in slice(parts, count) {
            let length = part.iov_len.min(GATHER_LIMIT - bytes.len());
            bytes.extend_from_slice(slice(part.iov_base.cast(), length));
        }
    }
    bytes
}
