//! Making threads and processes, and waiting for them.

use libc::{CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID, CLONE_PARENT_SETTID, CLONE_SETTLS};
use libc::{CLONE_FILES, CLONE_FS, CLONE_SIGHAND, CLONE_THREAD, CLONE_VFORK, CLONE_VM, WNOHANG};
use sim_net::process::ExitStatus;

use super::{Caller, done, has};
use crate::linux::machine::{Life, Pid, Process, Signal};
use crate::linux::tracee::{Thread, Tracee};
use crate::linux::{Outcome, Stop, fail, unsupported};

/// The flags of `clone` that any kind of child may have.
const DETAILS: i32 = CLONE_SETTLS
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_SETTID
    | CLONE_CHILD_CLEARTID
    | libc::CLONE_SYSVSEM
    | libc::CLONE_DETACHED;
const THREAD: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
const FORK: i32 = libc::SIGCHLD;
const VFORK: i32 = CLONE_VM | CLONE_VFORK | libc::SIGCHLD;

/// The limit that stops a program which forks without end.
const MOST_THREADS: usize = 1000;

impl Caller<'_> {
    /// `clone`.
    pub(super) fn spawn(
        &mut self,
        flags: u64,
        stack: u64,
        parent_id: u64,
        child_id: u64,
        storage: u64,
    ) -> Outcome {
        if !self.call.has_waited {
            let (tid, pid, mut thread) = self.new_thread(flags)?;
            thread
                .detach((stack != 0).then_some(stack), has(flags, CLONE_SETTLS).then_some(storage));
            let asked = |flag, address| if has(flags, flag) { address } else { 0 };
            self.memory.put_optional(asked(CLONE_PARENT_SETTID, parent_id), tid)?;
            thread.memory().put_optional(asked(CLONE_CHILD_SETTID, child_id), tid)?;
            self.machine.add_thread(tid, pid, thread);
            self.machine.thread(tid).exit_futex = asked(CLONE_CHILD_CLEARTID, child_id);
            self.call.progress = tid as u64;
        }
        let child = self.call.progress as Pid;
        let is_held = self.machine.processes.get(&child).is_some_and(|child| child.holds_parent);
        if is_held { Err(Stop::Blocked) } else { Ok(child.into()) }
    }

    /// The new thread's id, its process's, and the real thread.
    fn new_thread(&mut self, flags: u64) -> Outcome<(Pid, Pid, Thread)> {
        if self.machine.threads.len() >= MOST_THREADS {
            return unsupported(format!("it has more than {MOST_THREADS} threads and processes"));
        }
        let (tid, parent) = (self.machine.new_id(), self.pid);
        match (flags as i32 & !DETAILS, self.process().life.clone()) {
            (THREAD, Life::Running(tracee)) => {
                Ok((tid, parent, tracee.borrow_mut().spawn(self.real())?))
            }
            (kind @ (FORK | VFORK), _) => {
                let (tracee, thread) = Tracee::fork(self.real(), kind == VFORK)?;
                let (life, holds_parent) = (Life::running(tracee), kind == VFORK);
                let child = Process {
                    life,
                    parent,
                    holds_parent,
                    pending: Vec::new(),
                    orphan_signal: 0,
                    ..self.process().clone()
                };
                self.machine.processes.insert(tid, child);
                Ok((tid, tid, thread))
            }
            _ => unsupported(format!(
                "it calls clone with the flags {flags:#x}, which are not modelled"
            )),
        }
    }

    pub(super) fn exec(&mut self, path: u64, arguments: u64, variables: u64) -> Outcome {
        let (path, mask) = (self.memory.string(path)?, self.real().signal_mask()?);
        let (arguments, variables) =
            (self.memory.strings(arguments)?, self.memory.strings(variables)?);
        self.machine.exec(self.pid, &path, arguments, variables, mask)?;
        Err(Stop::Gone)
    }

    pub(super) fn exit_thread(&mut self, code: u64) -> Outcome {
        if self.machine.threads_of(self.pid).len() == 1 {
            return done(self.machine.end_process(self.pid, ExitStatus::Code(code as i32 & 0xff)));
        }
        if let Life::Running(tracee) = self.process().life.clone() {
            tracee.borrow_mut().end(self.real())?;
        }
        let futex = self.machine.thread(self.tid).exit_futex;
        self.machine.remove_thread(self.tid);
        if self.memory.put(futex, 0_u32).is_ok() {
            self.machine.wake_futex(self.machine.futex_key(self.pid, futex, false), u32::MAX, 1);
        }
        Err(Stop::Gone)
    }

    /// Whether `which`, the process argument of `kill` or `wait4`, selects `pid`.
    pub(super) fn is_selected(&self, which: Pid, pid: Pid) -> bool {
        let group = |pid| self.machine.processes[&pid].group;
        match which {
            -1 => true,
            0 => group(pid) == group(self.pid),
            ..0 => group(pid) == which.wrapping_neg(),
            _ => pid == which,
        }
    }

    /// A child that has ended. `None` if there is none and the call is not to wait.
    fn ended_child(&mut self, which: Pid, options: u64) -> Outcome<Option<(Pid, ExitStatus)>> {
        let processes = self.machine.processes.iter();
        let children = Vec::from_iter(
            processes.filter(|it| it.1.parent == self.pid && self.is_selected(which, *it.0)),
        );
        let ended = children.iter().find_map(|(pid, child)| match child.life {
            Life::Ended(status) => Some((**pid, status)),
            _ => None,
        });
        match ended {
            Some((pid, _)) if !has(options, libc::WNOWAIT) => {
                drop(self.machine.processes.remove(&pid))
            }
            None if children.is_empty() => return fail(libc::ECHILD),
            None if !has(options, WNOHANG) => return self.wait(Ok(None)),
            _ => {}
        }
        Ok(ended)
    }

    /// `wait4`.
    pub(super) fn wait_for_child(
        &mut self,
        which: Pid,
        status: u64,
        options: u64,
        usage: u64,
    ) -> Outcome {
        let Some((pid, ended)) = self.ended_child(which, options)? else { return Ok(0) };
        let encoded = match ended {
            ExitStatus::Code(code) => code << 8,
            ExitStatus::Signal(signal) => signal,
        };
        self.memory.put_optional(status, encoded)?;
        done(self.memory.put_optional(usage, [0_u64; 18])).and(Ok(pid.into()))
    }

    /// `waitid`.
    pub(super) fn wait_for_id(&mut self, kind: u32, id: Pid, info: u64, options: u64) -> Outcome {
        let which = match kind {
            libc::P_ALL => -1,
            libc::P_PID => id,
            libc::P_PGID => id.wrapping_neg(),
            _ => return fail(libc::EINVAL),
        };
        let ended = self.ended_child(which, options)?;
        let signal = ended.map_or([0; 32], |(pid, status)| Signal::of_child(pid, status).info());
        done(self.memory.put_optional(info, signal))
    }

    /// The process with this id, or for zero the caller's.
    pub(super) fn named_process(&mut self, pid: u64) -> Outcome<&mut Process> {
        let pid = if pid as Pid == 0 { self.pid } else { pid as Pid };
        self.machine.processes.get_mut(&pid).ok_or(Stop::Errno(libc::ESRCH))
    }

    pub(super) fn set_group(&mut self, pid: u64, group: Pid) -> Outcome {
        let group = [group, pid as Pid].into_iter().find(|id| *id != 0).unwrap_or(self.pid);
        self.named_process(pid)?.group = group;
        Ok(0)
    }

    pub(super) fn start_session(&mut self) -> Outcome {
        let (pid, process) = (self.pid, self.process());
        (process.group, process.session) = (pid, pid);
        Ok(pid.into())
    }
}
