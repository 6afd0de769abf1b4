//! Handling and sending signals.

use std::ffi::c_int;

use libc::{pid_t, sighandler_t};

use super::{hosted, status};
use crate::platform::kernel::host::Host;
use crate::platform::kernel::{self, children, signals};

/// The signals that keep their real handlers: those that a thread causes itself by a fault, and
/// those that nothing can catch.
const REAL: [c_int; 9] = {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP]
};

hooks!(
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        // SAFETY: the caller gives an action or null, and room for one or null.
        unsafe {
            let previous = replace_action(number, new.as_ref().copied())?;
            if !old.is_null() {
                old.write(previous);
            }
        }
        Some(0)
    }

    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        Some(replace_action(number, Some(signals::action_of(handler)))?.sa_sigaction)
    }

    fn kill(id: pid_t, number: c_int) -> c_int {
        (kernel::is_hosted() || children::is_simulated(id)).then_some(())?;
        status(kernel::try_call("kill", async || children::kill(id, number)))
    }

    fn killpg(group: pid_t, number: c_int) -> c_int {
        // SAFETY: the call takes no pointers.
        hosted().map(|()| unsafe { kill(group.wrapping_neg(), number) })
    }

    fn raise(number: c_int) -> c_int {
        hosted().filter(|()| !REAL.contains(&number))?;
        // SAFETY: the calls take no pointers.
        Some(unsafe { kill(libc::getpid(), number) })
    }
);

fn replace_action(number: c_int, new: Option<libc::sigaction>) -> Option<libc::sigaction> {
    hosted().filter(|()| (1..=libc::SIGRTMAX()).contains(&number) && !REAL.contains(&number))?;
    Some(kernel::call("sigaction", async || Host::current().handlers.replace(number, new)))
}
