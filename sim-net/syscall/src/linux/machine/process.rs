//! Processes, and what happens when they exit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::task::{Context, Poll};

use sim_net::process::{Child, ExitStatus};
use sim_posix::Table;
use syscalls::Sysno;

use super::{Action, Machine, Pid, Signal};
use crate::linux::Outcome;
use crate::linux::files::{Id, ROOT};
use crate::linux::tracee::{HEAP, Tracee};

/// The parent of orphans.
const INIT: Pid = 1;

/// A clone is what `fork` starts from.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) life: Life,
    pub(crate) parent: Pid,
    pub(crate) group: Pid,
    pub(crate) session: Pid,
    /// Whether its parent waits in `vfork`.
    pub(crate) holds_parent: bool,
    /// The signal that it gets when its parent ends, or zero.
    pub(crate) orphan_signal: i32,
    pub(crate) descriptors: Table,
    pub(crate) folder: Id,
    pub(crate) umask: u32,
    /// The soft and hard limits that it has set. None is enforced.
    pub(crate) limits: BTreeMap<u32, [u64; 2]>,
    pub(crate) actions: BTreeMap<i32, Action>,
    /// The signals that any of its threads may take.
    pub(crate) pending: Vec<Signal>,
    pub(crate) executable: Id,
    pub(crate) arguments: Rc<[Vec<u8>]>,
    pub(crate) heap_end: u64,
    /// Oldest first. Unmapping is not seen, so a later one overrides an earlier one.
    pub(crate) shared_mappings: Vec<SharedMapping>,
}

#[derive(Clone)]
pub(crate) enum Life {
    Running(Rc<RefCell<Tracee>>),
    /// It has started a program of the simulated `PATH`, which runs as a node of its own.
    Node(Rc<Child>),
    /// It has not been waited for yet.
    Ended(ExitStatus),
}

/// Memory that other processes may map too, at other addresses.
#[derive(Clone)]
pub(crate) struct SharedMapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) file: Id,
    pub(crate) offset: u64,
}

impl Process {
    /// The first process, before it has a program.
    pub(super) fn first(pid: Pid, parent: Pid, descriptors: Table) -> Process {
        Process {
            life: Life::Ended(ExitStatus::SUCCESS),
            parent,
            group: pid,
            session: pid,
            holds_parent: false,
            orphan_signal: 0,
            descriptors,
            folder: ROOT,
            umask: 0o022,
            limits: BTreeMap::new(),
            actions: BTreeMap::new(),
            pending: Vec::new(),
            executable: ROOT,
            arguments: Rc::default(),
            heap_end: HEAP,
            shared_mappings: Vec::new(),
        }
    }
}

impl Life {
    pub(crate) fn running(tracee: Tracee) -> Life {
        Life::Running(Rc::new(tracee.into()))
    }
}

impl Machine {
    /// Ends the threads of `pid`, and lets its parent return from `vfork`.
    pub(super) fn replace_life(&mut self, pid: Pid, life: Life) {
        self.threads_of(pid).into_iter().for_each(|tid| self.remove_thread(tid));
        let process = self.process(pid);
        process.life = life;
        if std::mem::take(&mut process.holds_parent) {
            let parent = process.parent;
            self.wake_callers(parent, &[Sysno::clone, Sysno::vfork]);
        }
    }

    pub(crate) fn end_process(&mut self, pid: Pid, status: ExitStatus) -> Outcome<()> {
        self.replace_life(pid, Life::Ended(status));
        if pid == self.first {
            // Its descriptors close with the node.
            self.status = Some(status);
            return Ok(());
        }
        self.process(pid).descriptors = Table::default();
        self.layer.borrow_mut().release_locks(pid, None);
        self.clock.timers.retain(|timer| !timer.target.signals(pid));
        self.processes
            .retain(|_, child| child.parent != pid || !matches!(child.life, Life::Ended(_)));
        while let Some((&orphan, process)) = self.processes.iter_mut().find(|it| it.1.parent == pid)
        {
            process.parent = INIT;
            if let signal @ 1.. = process.orphan_signal {
                self.signal_process(orphan, Signal::new(signal, libc::SI_USER, pid))?;
            }
        }
        let parent = self.process(pid).parent;
        if self.processes.get(&parent).is_none_or(Process::discards_children) {
            self.processes.remove(&pid);
        }
        self.wake_callers(parent, &[Sysno::wait4, Sysno::waitid]);
        self.signal_process(parent, Signal::of_child(pid, status))
    }

    /// Ends the processes whose nodes have ended.
    pub(super) fn poll_nodes(&mut self, context: &mut Context<'_>) -> Outcome<()> {
        let ended = self.processes.iter().filter_map(|(pid, process)| {
            let Life::Node(child) = &process.life else { return None };
            let Poll::Ready(status) = child.poll_wait(context) else { return None };
            Some((*pid, status))
        });
        Vec::from_iter(ended)
            .into_iter()
            .try_for_each(|(pid, status)| self.end_process(pid, status))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for (pid, process) in std::mem::take(&mut self.processes) {
            drop(process);
            // After a panic the layer may still be borrowed.
            if let Ok(mut layer) = self.layer.try_borrow_mut() {
                layer.release_locks(pid, None);
            }
        }
    }
}
