//! Threads, and waking them.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

use futures::task::AtomicWaker;
use syscalls::Sysno;

use super::{Machine, Pid, Signal};
use crate::linux::tracee;

#[derive(Clone)]
pub(crate) struct Thread {
    pub(crate) pid: Pid,
    pub(crate) real: tracee::Thread,
    /// The call that it has made, until that has a result.
    pub(crate) call: Option<Call>,
    /// When it is woken, unless something else wakes it first.
    pub(crate) wakes_at: Option<u64>,
    pub(crate) waker: Waker,
    /// The signals that were sent to this thread in particular.
    pub(crate) pending: Vec<Signal>,
    /// The signal mask to return to, after a call that waited with another.
    pub(crate) saved_mask: Option<u64>,
    /// The futex that is cleared and woken when it exits.
    pub(crate) exit_futex: u64,
    /// How often it has been found spinning since its last call.
    pub(super) spins: u32,
}

/// A system call, with what its attempts have to remember.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: Sysno,
    pub(crate) arguments: [u64; 6],
    pub(crate) has_waited: bool,
    pub(crate) deadline: Option<u64>,
    /// The bytes that have been moved so far, or the child that `vfork` waits for.
    pub(crate) progress: u64,
}

/// The threads that files have woken, and the task that runs them.
#[derive(Default)]
pub(super) struct Wakes {
    threads: Mutex<Vec<Pid>>,
    pub(super) task: AtomicWaker,
}

impl Wakes {
    pub(super) fn take(&self) -> Vec<Pid> {
        std::mem::take(&mut self.threads.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn waker(self: &Arc<Self>, tid: Pid) -> Waker {
        Arc::new(ThreadWaker { tid, wakes: Arc::clone(self) }).into()
    }
}

struct ThreadWaker {
    tid: Pid,
    wakes: Arc<Wakes>,
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.wakes.threads.lock().unwrap_or_else(PoisonError::into_inner).push(self.tid);
        self.wakes.task.wake();
    }
}

impl Machine {
    /// Adds a thread that is ready to run.
    pub(crate) fn add_thread(&mut self, tid: Pid, pid: Pid, real: tracee::Thread) {
        let thread = Thread {
            pid,
            real,
            call: None,
            wakes_at: None,
            waker: self.wakes.waker(tid),
            pending: Vec::new(),
            saved_mask: None,
            exit_futex: 0,
            spins: 0,
        };
        self.threads.insert(tid, thread);
        self.wake(tid);
    }

    pub(crate) fn remove_thread(&mut self, tid: Pid) {
        self.threads.remove(&tid);
        self.ready.retain(|ready| *ready != tid);
        self.futexes.cancel(tid);
    }

    /// Lets a thread attempt its call again. That is harmless if it still has to wait.
    pub(crate) fn wake(&mut self, tid: Pid) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && !self.ready.contains(&tid)
        {
            thread.wakes_at = None;
            self.ready.push_back(tid);
        }
    }

    /// Wakes the threads of `pid` that wait in one of `calls`.
    pub(super) fn wake_callers(&mut self, pid: Pid, calls: &[Sysno]) {
        for tid in self.threads_of(pid) {
            if self.threads[&tid].call.is_some_and(|call| calls.contains(&call.name)) {
                self.wake(tid);
            }
        }
    }
}
