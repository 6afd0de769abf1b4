//! The kernel of one node: its processes and their threads.

mod clock;
mod elf;
mod exec;
mod futex;
mod paths;
mod process;
mod procfs;
mod schedule;
mod signals;
mod start_up;
mod thread;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use sim_net::process::ExitStatus;

pub(crate) use self::clock::{Clock, Target, Timer};
pub(crate) use self::futex::{FutexKey, Futexes};
pub(crate) use self::paths::Found;
pub(crate) use self::process::{Life, Process, SharedMapping};
pub(crate) use self::schedule::Pause;
pub(crate) use self::signals::{Action, SIGNALS_BETWEEN_NODES, Signal};
pub(crate) use self::start_up::{Stage, Start};
pub(crate) use self::thread::{Call, Thread};
use super::files::Layer;
use super::tracee::Tracer;

/// A simulated process id or thread id. A process has the id of its first thread.
pub(crate) type Pid = i32;

/// A clone shares its real processes and its files with the original. See [`Machine::copy`].
#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) processes: BTreeMap<Pid, Process>,
    pub(crate) threads: BTreeMap<Pid, Thread>,
    pub(crate) clock: Clock,
    pub(crate) futexes: Futexes,
    pub(crate) stage: Stage,
    pub(crate) host: Arc<str>,
    pub(crate) layer: Rc<RefCell<Layer>>,
    /// Whether the node has crashed or stopped.
    pub(crate) halted: Rc<Cell<bool>>,
    /// The features and files that the program asked for and the host refused, for the details of
    /// findings.
    pub(crate) refusals: Rc<RefCell<BTreeSet<String>>>,
    /// The process that the node was started with. The node ends when it does.
    first: Pid,
    id_base: Pid,
    ids_used: Pid,
    status: Option<ExitStatus>,
    /// The threads that can run. The first is the one that ran last, unless it has had to wait.
    ready: VecDeque<Pid>,
    schedule: schedule::State,
    wakes: Arc<thread::Wakes>,
    tracer: Rc<Tracer>,
    watchdog: Duration,
}

impl Machine {
    pub(crate) fn new_id(&mut self) -> Pid {
        self.ids_used += if self.id_base + self.ids_used + 1 == self.first { 2 } else { 1 };
        self.id_base + self.ids_used
    }

    /// Counts from 1, in the order in which threads and processes were made.
    fn thread_number(&self, tid: Pid) -> Pid {
        1 + if tid == self.first { 0 } else { tid - self.id_base }
    }

    /// A process that is known to exist.
    pub(crate) fn process(&mut self, pid: Pid) -> &mut Process {
        self.processes.get_mut(&pid).expect("the process exists")
    }

    /// A thread that is known to exist.
    pub(crate) fn thread(&mut self, tid: Pid) -> &mut Thread {
        self.threads.get_mut(&tid).expect("the thread exists")
    }

    pub(crate) fn threads_of(&self, pid: Pid) -> Vec<Pid> {
        self.threads.iter().filter(|(_, thread)| thread.pid == pid).map(|(tid, _)| *tid).collect()
    }

    /// Notes a refusal, for the findings that blame this node.
    pub(crate) fn refuse(&self, what: impl Into<String>) {
        const MOST_REFUSALS: usize = 30;
        let mut refusals = self.refusals.borrow_mut();
        if refusals.len() < MOST_REFUSALS {
            refusals.insert(what.into());
        }
    }
}
