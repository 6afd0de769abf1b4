//! A machine's start-up, which is the same in every seed, and copying the machine at its end.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use sim_core::Rng;
use sim_core::time::Instant;
use sim_net::process::Command;
use sim_posix::{Copier, File, Table};
use syscalls::Sysno;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Clock, Futexes, Life, Machine, Pid, Process, Target};
use crate::Binary;
use crate::launch::Launch;
use crate::linux::files::{Layer, PROGRAMS_PATH};
use crate::linux::tracee::{Tracee, Tracer};
use crate::linux::{MILLISECOND, Outcome, SECOND, Stop, unsupported};

/// Each node numbers its threads from its own multiple of this, so that ids rarely collide.
const IDS_PER_NODE: Pid = 1000;
/// A prime that keeps those multiples below Linux's limit.
const ID_RANGES: Pid = 4001;
/// Start-up ends when every thread would wait for longer than this.
const LONGEST_WAIT: u64 = 20 * MILLISECOND;
/// Start-up ends after this much virtual time.
const LONGEST_START_UP: u64 = 2 * SECOND;
/// Start-up ends when it would write more than this many bytes to standard error.
const LONGEST_LOG: usize = 16 << 10;

/// All that start-up depends on, besides the files.
#[derive(PartialEq, Eq)]
pub(crate) struct Start {
    pub(crate) launch: Launch,
    pub(crate) host: Arc<str>,
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    /// How often the node has run a program before.
    pub(crate) life: u32,
    pub(crate) at: Instant,
    /// The wall clock when the run began, in nanoseconds since 1970.
    pub(crate) epoch: u64,
    pub(crate) watchdog: Duration,
}

#[derive(Clone)]
pub(crate) enum Stage {
    StartUp {
        /// The standard streams, which are kept open and untouched.
        streams: [Rc<File>; 3],
        /// What has been written to standard error.
        log: Vec<u8>,
        /// The state of a generator that does not depend on the seed.
        entropy: u64,
        /// The programs that were sought on the simulated `PATH`, and were not there.
        absent: BTreeSet<String>,
    },
    Run(Box<Rng>),
}

impl Stage {
    fn run() -> Stage {
        Stage::Run(Box::new(Rng::new("syscall")))
    }

    pub(crate) fn is_run(&self) -> bool {
        matches!(self, Stage::Run(_))
    }

    /// During start-up, fails with `StartUpEnds`, so that the call is attempted again after the
    /// snapshot. A call that depends on the current run or affects it must check this before it has
    /// any effect.
    pub(crate) fn need_run(&self) -> Outcome<()> {
        if self.is_run() { Ok(()) } else { Err(Stop::StartUpEnds) }
    }

    /// Like [`need_run`](Self::need_run), if `file` leads to another node.
    pub(crate) fn need_run_for(&self, file: &File) -> Outcome<()> {
        if file.as_stream().is_some() { self.need_run() } else { Ok(()) }
    }

    /// Keeps `bytes` for later and returns `true`, if start-up writes them to standard error.
    pub(crate) fn defer_log(&mut self, file: &Rc<File>, bytes: &[u8]) -> bool {
        let Stage::StartUp { streams: [.., error], log, .. } = self else { return false };
        let is_deferred = Rc::ptr_eq(error, file) && log.len() + bytes.len() <= LONGEST_LOG;
        if is_deferred {
            log.extend(bytes);
        }
        is_deferred
    }

    pub(crate) fn random_bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        match self {
            Stage::Run(rng) => rng.fill(&mut bytes),
            Stage::StartUp { entropy, .. } => {
                for chunk in bytes.chunks_mut(8) {
                    *entropy = xxh3_64_with_seed(&entropy.to_le_bytes(), 0);
                    chunk.copy_from_slice(&entropy.to_le_bytes()[..chunk.len()]);
                }
            }
        }
        bytes
    }
}

impl Machine {
    /// A machine whose program is about to run. With `is_seeded`, it skips the start-up stage.
    pub(crate) fn new(start: &Start, streams: [Rc<File>; 3], is_seeded: bool) -> Outcome<Machine> {
        // A program or working directory in the scratch folder belongs to this run, so its start-up
        // cannot be shared.
        let needs_run = [&start.launch.folder, &start.launch.executable]
            .iter()
            .any(|it| it.starts_with(Binary::SCRATCH));
        let mut descriptors = Table::default();
        streams.iter().for_each(|stream| _ = descriptors.insert(Rc::clone(stream), false));
        // Two programs, or two starts of one, must not generate the same session ids.
        let entropy = xxh3_64_with_seed(start.host.as_bytes(), start.life.into());
        let start_up =
            Stage::StartUp { streams, log: Vec::new(), entropy, absent: BTreeSet::new() };
        let mut machine = Machine {
            processes: BTreeMap::from([(
                start.pid,
                Process::first(start.pid, start.parent, descriptors),
            )]),
            threads: BTreeMap::new(),
            clock: Clock::new(start.at, start.epoch),
            futexes: Futexes::default(),
            stage: if is_seeded || needs_run { Stage::run() } else { start_up },
            host: Arc::clone(&start.host),
            layer: Layer::current(),
            halted: Rc::default(),
            refusals: Rc::default(),
            first: start.pid,
            id_base: (start.pid % ID_RANGES + 10) * IDS_PER_NODE,
            ids_used: 0,
            status: None,
            ready: VecDeque::new(),
            schedule: Default::default(),
            wakes: Arc::default(),
            tracer: Tracer::current()?,
            watchdog: start.watchdog,
        };
        machine.launch(&start.launch).or_else(|stop| {
            let (executable, why) = (start.launch.executable.display(), stop.into_message());
            unsupported(format!("{executable} did not start: {why}"))
        })?;
        Ok(machine)
    }

    fn launch(&mut self, launch: &Launch) -> Outcome<()> {
        let pid = self.first;
        self.process(pid).folder =
            self.find(pid, None, launch.folder.as_os_str().as_bytes(), true)?.id()?;
        let mut variables = launch.variables.clone();
        let path = variables.entry("PATH".into()).or_insert("/usr/bin:/bin".into());
        *path = OsString::from_iter([PROGRAMS_PATH.as_ref(), ":".as_ref(), path.as_os_str()]);
        let variables = variables.iter().map(|it| [it.0.as_bytes(), it.1.as_bytes()].join(&b'='));
        let arguments = launch.arguments.iter().map(|word| word.as_bytes().to_vec());
        let executable = launch.executable.as_os_str().as_bytes();
        self.exec(pid, executable, arguments.collect(), variables.collect(), 0)
    }

    /// Runs on the machine's own clock, until the program needs the run.
    pub(crate) fn run_start_up(&mut self) -> Outcome<()> {
        let end = self.clock.now + LONGEST_START_UP;
        while !self.stage.is_run() && self.status.is_none() && self.clock.now < end {
            self.collect_ready()?;
            if self.ready.is_empty() {
                match self.next_deadline().filter(|next| *next <= self.clock.now + LONGEST_WAIT) {
                    Some(next) => self.clock.now = next,
                    None => break,
                }
            } else {
                match self.step() {
                    Err(Stop::StartUpEnds) => break,
                    other => other?,
                }
            }
        }
        Ok(())
    }

    /// Whether what start-up found out about the simulated `PATH` is true of the current run.
    pub(crate) fn start_up_holds(&self) -> bool {
        matches!(&self.stage, Stage::StartUp { absent, .. } if absent.iter().all(|it| Command::find(it).is_err()))
    }

    /// Ends start-up. From here on, a machine and a copy of it behave identically.
    pub(crate) fn join_run(&mut self) {
        let Stage::StartUp { streams: [.., error], log, .. } = &self.stage else { return };
        if !log.is_empty() {
            // If standard error is closed or full, the text is dropped.
            let _ = error.write(log);
        }
        self.stage = Stage::run();
        // No wakers are registered with a copy's files. To make the original behave the same,
        // invalidate all old wakers, and have every thread and epoll set check its files again.
        self.wakes = Arc::default();
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.thread(tid).waker = self.wakes.waker(tid);
            if self.thread(tid).call.is_some_and(|call| call.name != Sysno::futex) {
                self.wake(tid);
            } else if let Some(deadline) = self.thread(tid).wakes_at {
                self.announce_timer(deadline, Sysno::futex);
            }
        }
        for (_, file) in self.processes.values().flat_map(|process| process.descriptors.iter()) {
            file.events();
        }
    }

    /// A copy of a machine in start-up, with other standard streams and another layer. `None` if
    /// it has something that cannot be copied.
    pub(crate) fn copy(
        &self,
        new_streams: &[Rc<File>; 3],
        layer: Rc<RefCell<Layer>>,
    ) -> Outcome<Option<Machine>> {
        if self.processes.values().any(|process| process.holds_parent) {
            return Ok(None);
        }
        let mut copy = self.clone();
        (copy.layer, copy.halted) = (layer, Rc::default());
        copy.refusals = Rc::new(RefCell::clone(&self.refusals));
        if copy.copy_files(new_streams, self).is_none() {
            return Ok(None);
        }
        for (pid, process) in &mut copy.processes {
            let threads = copy.threads.values_mut().filter(|thread| thread.pid == *pid);
            let mut threads = threads.map(|thread| &mut thread.real);
            if let Some(first) = threads.next() {
                process.life = Life::running(Tracee::copy(first, threads.collect())?);
            }
        }
        Ok(Some(copy))
    }

    fn copy_files(&mut self, new_streams: &[Rc<File>; 3], original: &Machine) -> Option<()> {
        let Stage::StartUp { streams, .. } = &mut self.stage else { return None };
        let mut copier = Copier::default();
        streams.iter().zip(new_streams).for_each(|(old, new)| copier.substitute(old, new));
        streams.clone_from(new_streams);
        for (pid, process) in &mut self.processes {
            process.descriptors = copier.table(&original.processes[pid].descriptors)?;
        }
        for timer in &mut self.clock.timers {
            if let Target::File(file) = &mut timer.target {
                let copy = file.upgrade().and_then(|file| copier.file(&file));
                *file = copy.as_ref().map_or(Weak::new(), Rc::downgrade);
            }
        }
        Some(())
    }
}
