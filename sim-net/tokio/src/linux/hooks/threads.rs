//! Starting threads, and what they wait on.

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicU32;

use libc::{FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET};
use libc::{pthread_attr_t, pthread_t, timespec};

use super::system::{to_duration, to_timespec};
use super::{finish, hosted, status};
use crate::platform::kernel::thread::{self, Routine, Start};
use crate::platform::kernel::{self, clock, futex, locks};
use crate::platform::role::outside;

hooks!(
    fn pthread_create(
        id: *mut pthread_t,
        attributes: *const pthread_attr_t,
        routine: Routine,
        argument: *mut c_void,
    ) -> c_int {
        hosted()?;
        let start: &Start = Box::leak(Box::new(Start::new(routine, argument)));
        let argument = std::ptr::from_ref(start).cast_mut().cast();
        // SAFETY: the caller's pointers are passed on, and `begin` gets its `Start`.
        let error = outside(|| unsafe { libc::pthread_create(id, attributes, begin, argument) });
        if error == 0 {
            // SAFETY: the call has stored the id.
            let id = unsafe { *id };
            let baton = start.baton();
            kernel::call("pthread_create", async || thread::adopt(id, baton));
        }
        Some(error)
    }

    fn pthread_join(id: pthread_t, result: *mut *mut c_void) -> c_int {
        hosted()?;
        let value = kernel::call("joining a thread", async || thread::join(id).await)?;
        // SAFETY: the caller gives a place for the result, or null.
        if let Some(result) = unsafe { result.as_mut() } {
            *result = value as *mut c_void;
        }
        Some(0)
    }

    fn sem_wait(semaphore: *mut libc::sem_t) -> c_int {
        hosted()?;
        let address = semaphore.expose_provenance();
        // SAFETY: the caller gives a semaphore, which any thread may use.
        let attempt = || unsafe { libc::sem_trywait(address as *mut libc::sem_t) };
        let wait = async || locks::acquire(true, attempt).await;
        status(kernel::try_call("waiting on a semaphore", wait))
    }

    fn sem_post(_semaphore: *mut libc::sem_t) -> c_int {
        kernel::call("sem_post", async || locks::wake_waiters());
        None
    }

    fn sched_getaffinity(_id: libc::pid_t, length: usize, set: *mut libc::cpu_set_t) -> c_int {
        hosted().filter(|()| length > 0)?;
        // Thread pools are sized by this. Report one processor, the only count that a CPU quota
        // cannot lower, so that it is the same on every machine.
        // SAFETY: the caller gives room for `length` bytes.
        unsafe {
            set.cast::<u8>().write_bytes(0, length);
            set.cast::<u8>().write(1);
        }
        Some(0)
    }
);

extern "C" fn begin(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` above passes a leaked `Start`.
    unsafe { &*start.cast::<Start>() }.run()
}

/// # Safety
///
/// The arguments are those of the `futex` system call.
pub(super) unsafe fn futex(
    word: *mut u32,
    operation: c_int,
    value: u32,
    time: *const timespec,
) -> Option<c_long> {
    let command = operation & libc::FUTEX_CMD_MASK;
    if matches!(command, FUTEX_WAKE | FUTEX_WAKE_BITSET) {
        let address = word.addr();
        let woken = kernel::call("futex", async || futex::wake(address, value as usize));
        // If no simulated waiter was woken, forward the call: a thread that a native task started
        // may be waiting for real.
        return (woken > 0).then_some(woken as c_long);
    }
    matches!(command, FUTEX_WAIT | FUTEX_WAIT_BITSET).then_some(())?;
    // SAFETY: for a wait, the caller gives an aligned word, and a time or null.
    let (atomic, time) = unsafe { (AtomicU32::from_ptr(word), time.as_ref().map(to_duration)) };
    let now = || clock::read(operation & libc::FUTEX_CLOCK_REALTIME != 0);
    let timeout =
        time.map(|time| if command == FUTEX_WAIT { time } else { time.saturating_sub(now()) });
    if kernel::is_hosted() {
        let name = "waiting on a lock, channel or condition variable";
        let wait = async || futex::wait(atomic, value, timeout).await;
        return finish(kernel::try_call(name, wait).map(|()| 0));
    }
    // A native task really waits, but its deadline is on our clock, which Linux does not know.
    let timeout = to_timespec(timeout?);
    let operation = FUTEX_WAIT | (operation & libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the same wait, with a relative timeout that outlives the call.
    Some(outside(|| unsafe { libc::syscall(libc::SYS_futex, word, operation, value, &timeout) }))
}
