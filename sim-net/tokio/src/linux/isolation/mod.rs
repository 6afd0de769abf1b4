//! A process of its own for every run.
//!
//! `select!`, task ids and lazy statics keep state for the whole process, so a run would depend on
//! the runs before it. Therefore:
//!
//! 1. the test starts itself again, alone and with fixed addresses ([`restart`]);
//! 2. that process, which runs no simulation itself, forks a *zygote* for each job ([`zygote`]);
//! 3. a zygote, which never changes, forks a process for each run ([`run`]).

pub(super) mod renewal;
mod restart;
mod run;
pub(super) mod watchdog;
mod zygote;

pub(crate) use restart::{isolate, restart_main};
pub(super) use run::abandon_run;
pub(crate) use zygote::Forked;

/// Has the kernel kill the calling process when the thread that created it ends, so that no process
/// is left behind.
fn die_with_parent(parent: libc::pid_t) {
    // SAFETY: these calls take no pointers, and may be made between `fork` and `exec`.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        if libc::getppid() != parent {
            libc::_exit(1);
        }
    }
}
