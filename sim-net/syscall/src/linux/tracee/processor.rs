//! Keeps a program on the supervisor's processor, which halves the cost of a stop.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use sim_core::ext;

use super::ptrace::Tid;

/// The processor of each run that is in progress.
static TAKEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn taken() -> MutexGuard<'static, Vec<usize>> {
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One run's processor.
struct Claim {
    processor: usize,
    allowed: CpuSet,
}

impl Default for Claim {
    /// Claims the processor that the fewest other runs use, preferring the current one.
    fn default() -> Claim {
        let (allowed, current, mut taken) =
            (sched_getaffinity(None).unwrap_or_default(), sched_getcpu(), taken());
        let load = |processor: &usize| {
            (taken.iter().filter(|it| *it == processor).count(), *processor != current)
        };
        let processor =
            (0..CpuSet::MAX_CPU).filter(|it| allowed.is_set(*it)).min_by_key(load).unwrap_or(0);
        taken.push(processor);
        Claim { processor, allowed }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut taken = taken();
        if let Some(index) = taken.iter().position(|processor| *processor == self.processor) {
            taken.swap_remove(index);
        }
    }
}

/// Calls `work` on the current run's processor. Failing to get there only costs speed.
pub(crate) fn on_one_processor<T>(work: impl FnOnce() -> T) -> T {
    let (claim, mut only) = (ext::local::<Claim>(), CpuSet::new());
    only.set(claim.processor);
    let is_pinned = claim.allowed.is_set(claim.processor) && sched_setaffinity(None, &only).is_ok();
    let result = work();
    if is_pinned {
        let _ = sched_setaffinity(None, &claim.allowed);
    }
    result
}

/// Gives a new process the current thread's processor affinity.
pub(super) fn share_affinity(process: Tid) {
    let _ =
        sched_getaffinity(None).and_then(|ours| sched_setaffinity(Pid::from_raw(process.0), &ours));
}
