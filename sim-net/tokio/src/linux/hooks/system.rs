//! Clocks, entropy and the raw `syscall`.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::time::Duration;

use libc::{CLOCK_REALTIME, CLOCK_REALTIME_COARSE, clockid_t, timespec};

use super::{finish, hosted, refuse, threads};
use crate::platform::kernel::{self, children, clock, entropy};

hooks!(
    fn clock_gettime(id: clockid_t, time: *mut timespec) -> c_int {
        // SAFETY: the caller gives room for a time.
        unsafe { time.write(to_timespec(clock::read(is_wall(id)))) };
        Some(0)
    }

    fn gettimeofday(time: *mut libc::timeval, _zone: *mut c_void) -> c_int {
        let now = to_timespec(clock::read(true));
        // SAFETY: the caller gives room for a time, or null.
        *unsafe { time.as_mut() }? =
            libc::timeval { tv_sec: now.tv_sec, tv_usec: now.tv_nsec / 1000 };
        Some(0)
    }

    fn clock_nanosleep(
        id: clockid_t,
        flags: c_int,
        time: *const timespec,
        _left: *mut timespec,
    ) -> c_int {
        // SAFETY: the caller gives a time.
        let time = to_duration(unsafe { &*time });
        let is_absolute = flags & libc::TIMER_ABSTIME != 0;
        pause(if is_absolute { time.saturating_sub(clock::read(is_wall(id))) } else { time })
    }

    fn nanosleep(time: *const timespec, _left: *mut timespec) -> c_int {
        // SAFETY: the caller gives a time.
        pause(to_duration(unsafe { &*time }))
    }

    fn usleep(micros: c_uint) -> c_int {
        pause(Duration::from_micros(micros.into()))
    }

    fn sleep(seconds: c_uint) -> c_uint {
        pause(Duration::from_secs(seconds.into())).map(|_| 0)
    }

    fn time(place: *mut libc::time_t) -> libc::time_t {
        let now = to_timespec(clock::read(true)).tv_sec;
        // SAFETY: the caller gives room for a time, or null.
        if let Some(place) = unsafe { place.as_mut() } {
            *place = now;
        }
        Some(now)
    }

    fn sched_yield() -> c_int {
        // Long enough for the other threads to run, and for a spin to see time pass.
        pause(Duration::from_micros(10))
    }

    fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
        // SAFETY: the caller gives room for `length` bytes.
        Some(unsafe { randomise(buffer.cast(), length) })
    }

    fn getentropy(buffer: *mut c_void, length: usize) -> c_int {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { randomise(buffer.cast(), length) };
        Some(0)
    }

    fn syscall(
        number: c_long,
        first: usize,
        second: usize,
        third: usize,
        fourth: usize,
        _fifth: usize,
        _sixth: usize,
    ) -> c_long {
        match number {
            // SAFETY: the caller gives room for `second` bytes.
            libc::SYS_getrandom => Some(unsafe { randomise(first as *mut u8, second) } as c_long),
            // SAFETY: the caller gives the arguments of `futex`.
            libc::SYS_futex => unsafe {
                threads::futex(
                    first as *mut u32,
                    second as c_int,
                    third as u32,
                    fourth as *const timespec,
                )
            },
            libc::SYS_pidfd_open if children::is_simulated(first as c_int) => {
                let open = async || children::open_exit(first as c_int);
                finish(kernel::try_call("pidfd_open", open).map(c_long::from))
            }
            libc::SYS_socket | libc::SYS_io_uring_setup | libc::SYS_clone | libc::SYS_clone3 => {
                hosted()?;
                refuse(&format!(
                    "raw system call {number} would escape the simulation: use std or tokio for \
                     sockets, threads and child processes"
                ))
            }
            _ => None,
        }
    }
);

fn is_wall(id: clockid_t) -> bool {
    matches!(id, CLOCK_REALTIME | CLOCK_REALTIME_COARSE)
}

fn pause(duration: Duration) -> Option<c_int> {
    hosted()?;
    kernel::call("sleep", async || clock::sleep(duration).await);
    Some(0)
}

pub(super) fn to_duration(time: &timespec) -> Duration {
    Duration::from_secs(time.tv_sec.max(0) as u64)
        + Duration::from_nanos(time.tv_nsec as u32 as u64)
}

pub(super) fn to_timespec(duration: Duration) -> timespec {
    timespec { tv_sec: duration.as_secs() as libc::time_t, tv_nsec: duration.subsec_nanos().into() }
}

/// # Safety
///
/// Unless `length` is zero, `buffer` has room for that many bytes.
unsafe fn randomise(buffer: *mut u8, length: usize) -> isize {
    if length > 0 {
        // SAFETY: as promised, and the bytes are initialised before they become a slice.
        entropy::fill(unsafe {
            buffer.write_bytes(0, length);
            std::slice::from_raw_parts_mut(buffer, length)
        });
    }
    length as isize
}
