//! Signals. They are queued here, not in the real kernel, until their thread is about to run.

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
use sim_net::process::{self, ExitStatus};
use syscalls::Sysno;

use super::{Life, Machine, Pid, Process};
use crate::linux::tracee::bit;
use crate::linux::{Outcome, unsupported};

pub(crate) const SIGNALS_BETWEEN_NODES: &str = "use SIGHUP, SIGINT, SIGKILL or SIGTERM";
const FIRST_QUEUED_SIGNAL: i32 = 32;

/// The kernel's `sigaction`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Action {
    pub(crate) handler: u64,
    pub(crate) flags: u64,
    pub(crate) restorer: u64,
    pub(crate) mask: u64,
}

/// A signal that has been sent.
#[derive(Clone, Copy)]
pub(crate) struct Signal {
    pub(crate) number: i32,
    /// Its `si_code`.
    pub(crate) code: i32,
    pub(crate) sender: Pid,
    /// Its `si_value` or `si_status`.
    pub(crate) value: u64,
}

#[derive(PartialEq, Eq)]
enum Effect {
    None,
    Handled,
    Fatal,
    Stops,
}

impl Action {
    pub(crate) fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN as u64
    }

    fn has_flag(&self, flag: i32) -> bool {
        self.flags & u64::from(flag.cast_unsigned()) != 0
    }
}

impl Signal {
    pub(crate) fn new(number: i32, code: i32, sender: Pid) -> Signal {
        Signal { number, code, sender, value: 0 }
    }

    /// What a parent is sent, and what `waitid` reports.
    pub(crate) fn of_child(pid: Pid, status: ExitStatus) -> Signal {
        let (code, value) = match status {
            ExitStatus::Code(code) => (libc::CLD_EXITED, code),
            ExitStatus::Signal(signal) => (libc::CLD_KILLED, signal),
        };
        Signal { number: SIGCHLD, code, sender: pid, value: value as u64 }
    }

    /// As a `siginfo_t`.
    pub(crate) fn info(&self) -> [i32; 32] {
        let user = rustix::process::getuid().as_raw().cast_signed();
        let [low, high] = bytemuck::cast(self.value);
        let mut info = [0; 32];
        info[..8].copy_from_slice(&[self.number, 0, self.code, 0, self.sender, user, low, high]);
        info
    }
}

impl Process {
    pub(crate) fn action(&self, signal: i32) -> Action {
        self.actions.get(&signal).copied().unwrap_or_default()
    }

    /// The set of signals that have handlers.
    pub(super) fn handled(&self) -> u64 {
        self.actions.iter().filter(|(_, action)| action.has_handler()).map(|it| bit(*it.0)).sum()
    }

    pub(super) fn discards_children(&self) -> bool {
        let action = self.action(SIGCHLD);
        action.handler == libc::SIG_IGN as u64 || action.has_flag(libc::SA_NOCLDWAIT)
    }

    fn effect(&self, signal: i32) -> Effect {
        match (self.action(signal).handler as usize, signal) {
            (libc::SIG_IGN, _) | (libc::SIG_DFL, SIGCHLD | SIGCONT | SIGURG | SIGWINCH) => {
                Effect::None
            }
            (libc::SIG_DFL, SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU) => Effect::Stops,
            (libc::SIG_DFL, _) => Effect::Fatal,
            _ => Effect::Handled,
        }
    }
}

fn queue(pending: &mut Vec<Signal>, signal: Signal) {
    let is_pending = pending.iter().any(|known| known.number == signal.number);
    if !is_pending || (signal.number >= FIRST_QUEUED_SIGNAL && signal.code != libc::SI_TIMER) {
        pending.push(signal);
    }
}

impl Machine {
    /// A signal from the node's parent, or from a fault.
    pub(crate) fn signal_from_outside(&mut self, number: i32) -> Outcome<()> {
        self.signal_process(self.first, Signal::new(number, libc::SI_USER, 1))
    }

    /// Sends a signal, unless the process has ended.
    pub(crate) fn signal_process(&mut self, pid: Pid, signal: Signal) -> Outcome<()> {
        match self.processes.get(&pid).map(|process| &process.life) {
            Some(Life::Running(_)) => {
                if self.offer(pid, &self.threads_of(pid), signal.number)? {
                    queue(&mut self.process(pid).pending, signal);
                }
            }
            Some(Life::Node(child)) => match process::Signal::from_number(signal.number) {
                Some(signal) => child.signal(signal),
                None => {
                    return unsupported(format!(
                        "it sends signal {} to {}; {SIGNALS_BETWEEN_NODES}",
                        signal.number,
                        child.node().name()
                    ));
                }
            },
            Some(Life::Ended(_)) | None => {}
        }
        Ok(())
    }

    /// Sends a signal, unless the thread has ended.
    pub(crate) fn signal_thread(&mut self, tid: Pid, signal: Signal) -> Outcome<()> {
        if let Some(pid) = self.threads.get(&tid).map(|thread| thread.pid)
            && self.offer(pid, &[tid], signal.number)?
        {
            queue(&mut self.thread(tid).pending, signal);
        }
        Ok(())
    }

    /// Finds one of `threads` to take a signal, and returns whether the signal is to be queued.
    fn offer(&mut self, pid: Pid, threads: &[Pid], number: i32) -> Outcome<bool> {
        for &tid in threads {
            if number == SIGKILL || self.threads[&tid].real.signal_mask()? & bit(number) == 0 {
                let is_handled = self.take_default_effect(pid, number)?;
                if is_handled {
                    self.wake(tid);
                }
                return Ok(is_handled);
            }
        }
        self.wake_callers(pid, &[Sysno::rt_sigtimedwait]);
        Ok(true)
    }

    /// Does what a signal does if it has no handler. Returns whether it has one.
    fn take_default_effect(&mut self, pid: Pid, number: i32) -> Outcome<bool> {
        match self.process(pid).effect(number) {
            Effect::Fatal => self.end_process(pid, ExitStatus::Signal(number)).map(|()| false),
            Effect::Stops => {
                unsupported(format!("signal {number} would stop one of its processes"))
            }
            effect => Ok(effect == Effect::Handled),
        }
    }

    /// The signals that wait for `tid`.
    pub(crate) fn pending_signals(&self, tid: Pid) -> impl Iterator<Item = i32> {
        let thread = &self.threads[&tid];
        thread.pending.iter().chain(&self.processes[&thread.pid].pending).map(|it| it.number)
    }

    /// Takes the first signal that waits for `tid` and is in `set`.
    pub(crate) fn take_signal(&mut self, tid: Pid, set: u64) -> Option<Signal> {
        let take = |pending: &mut Vec<Signal>| {
            pending.extract_if(.., |it| set & bit(it.number) != 0).next()
        };
        let pid = self.thread(tid).pid;
        take(&mut self.thread(tid).pending).or_else(|| take(&mut self.process(pid).pending))
    }

    /// `Some` if a pending signal interrupts the wait of `tid`, with whether its action has
    /// `SA_RESTART`.
    pub(crate) fn interruption(&self, tid: Pid) -> Outcome<Option<bool>> {
        let (thread, mut pending) = (&self.threads[&tid], self.pending_signals(tid).peekable());
        if pending.peek().is_none() {
            return Ok(None);
        }
        let (process, mask) = (&self.processes[&thread.pid], thread.real.signal_mask()?);
        let due = pending.find(|it| mask & bit(*it) == 0 && process.effect(*it) != Effect::None);
        Ok(due.map(|signal| process.action(signal).has_flag(libc::SA_RESTART)))
    }

    /// Has `tid` take every signal that it does not block. That may end its process.
    pub(super) fn deliver_signals(&mut self, tid: Pid) -> Outcome<()> {
        let pid = self.thread(tid).pid;
        while self.threads.contains_key(&tid) && self.pending_signals(tid).next().is_some() {
            let mask = self.thread(tid).real.signal_mask()?;
            let Some(signal) = self.take_signal(tid, !mask) else { break };
            if !self.take_default_effect(pid, signal.number)? {
                continue;
            }
            if self.process(pid).action(signal.number).has_flag(libc::SA_RESETHAND) {
                self.process(pid).actions.remove(&signal.number);
            }
            let thread = self.thread(tid);
            if !thread
                .real
                .enter_handler(signal.info(), thread.saved_mask.take().unwrap_or(mask))?
            {
                self.end_process(pid, ExitStatus::Signal(libc::SIGSEGV))?;
            }
        }
        if let Some(thread) = self.threads.get_mut(&tid)
            && let Some(mask) = thread.saved_mask.take()
        {
            thread.real.set_signal_mask(mask)?;
        }
        Ok(())
    }
}
