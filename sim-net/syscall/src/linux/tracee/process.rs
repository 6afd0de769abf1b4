//! A real process: making, copying and ending it and its threads.

use std::io;

use libc::{CLONE_FILES, CLONE_FS, CLONE_PARENT, CLONE_SIGHAND, CLONE_THREAD, CLONE_VM};
use syscalls::Sysno;

use super::ptrace::Tid;
use super::{Thread, processor};

/// A traced process. Dropping it kills it, and waits until it has gone.
pub(crate) struct Tracee {
    pub(super) leader: Tid,
    /// Its other threads.
    threads: Vec<Tid>,
}

impl Tracee {
    pub(super) fn new(leader: Tid) -> Tracee {
        Tracee { leader, threads: Vec::new() }
    }

    /// Forks the process of `parent`. The new process's one thread is a copy of `parent`.
    pub(crate) fn fork(parent: &Thread, shares_memory: bool) -> io::Result<(Tracee, Thread)> {
        let flags = CLONE_PARENT | libc::SIGCHLD | if shares_memory { CLONE_VM } else { 0 };
        let tid = Tid(parent.call_checked(Sysno::clone, &[flags as u64])? as i32);
        let tracee = Tracee::new(tid);
        tid.wait()?;
        processor::share_affinity(tid);
        Ok((tracee, Thread { process: tid, tid, registers: parent.registers }))
    }

    /// Adds a thread that is a copy of `parent`, which is one of this process's.
    pub(crate) fn spawn(&mut self, parent: &Thread) -> io::Result<Thread> {
        let flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
        let tid = Tid(parent.call_checked(Sysno::clone, &[flags as u64])? as i32);
        self.threads.push(tid);
        tid.wait()?;
        Ok(Thread { tid, ..parent.clone() })
    }

    /// Ends one thread. The first thread stays stopped instead, since its id names the process.
    pub(crate) fn end(&mut self, thread: &Thread) -> io::Result<()> {
        if thread.tid != self.leader {
            thread.tid.set_registers(thread.registers_for(Sysno::exit, &[]))?;
            thread.tid.resume(0)?;
            thread.tid.reap();
            self.threads.retain(|tid| *tid != thread.tid);
        }
        Ok(())
    }

    /// Copies the process whose threads are `first` and `others`. The copies replace them.
    pub(crate) fn copy(first: &mut Thread, others: Vec<&mut Thread>) -> io::Result<Tracee> {
        // A fork gives its one thread the whole state of the caller.
        let (mut tracee, leader) = Tracee::fork(first, false)?;
        for original in others {
            let copy = Thread { registers: original.registers, ..tracee.spawn(&leader)? };
            copy.tid.set_vector_registers(original.tid.vector_registers()?)?;
            copy.set_signal_mask(original.signal_mask()?)?;
            let place = original.write_scratch(&[])?;
            original.call_checked(Sysno::sigaltstack, &[0, place])?;
            let stack = original.memory().get::<[u8; 24]>(place).unwrap_or_default();
            copy.call_checked(Sysno::sigaltstack, &[copy.write_scratch(&stack)?])?;
            *original = copy;
        }
        *first = leader;
        Ok(tracee)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        if self.leader.is_our_child() {
            self.leader.send(self.leader, libc::SIGKILL);
            // The kernel reports the first thread last.
            self.threads.iter().chain([&self.leader]).for_each(|tid| tid.reap());
        }
    }
}
