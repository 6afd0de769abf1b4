//! The system calls. [`table`] lists those that are modelled; any other ends the run as
//! unsupported.

mod attributes;
mod children;
mod descriptors;
mod futex;
mod locks;
mod memory;
mod paths;
mod polling;
mod signals;
mod sockets;
mod system;
mod table;
mod time;
mod transfer;

use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use sim_core::choice::Kind;
use sim_posix::File;
use syscalls::Sysno;

use super::files::OpenFile;
use super::machine::{Call, Machine, Pid, Process};
use super::tracee::{self, Memory};
use super::{Outcome, Stop, fail};

/// A change to a file takes time, in which other threads run.
static SLOW_FILE: Kind = Kind::timing("slow-file");
const FILE_DELAYS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(10)];

/// One attempt at one thread's call.
struct Caller<'a> {
    machine: &'a mut Machine,
    call: &'a mut Call,
    tid: Pid,
    pid: Pid,
    memory: Memory,
}

/// What a finished call means for the scheduler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallEffect {
    /// Other threads can see its effect, so the seed may run one of them next.
    Communicates,
    /// It only asked whether something has happened.
    Polls,
    /// It asked to let others run.
    Yields,
    Other,
}

/// Tries the call that thread `tid` has made. It never waits: see `Stop::Blocked`.
pub(crate) fn attempt(machine: &mut Machine, tid: Pid, call: &mut Call) -> Outcome {
    let thread = machine.thread(tid);
    let (pid, memory) = (thread.pid, thread.real.memory());
    Caller { machine, call, tid, pid, memory }.answer()
}

pub(crate) fn call_effect(call: &Call, result: i64) -> CallEffect {
    use Sysno::*;
    match call.name {
        _ if call.has_waited => CallEffect::Other,
        sched_yield => CallEffect::Yields,
        clock_gettime | gettimeofday | time => CallEffect::Polls,
        epoll_wait | epoll_pwait | epoll_pwait2 | poll | ppoll | select | pselect6 | wait4
        | nanosleep | clock_nanosleep
            if result == 0 =>
        {
            CallEffect::Polls
        }
        _ if result == -i64::from(libc::EAGAIN) => CallEffect::Polls,
        futex | write | writev | sendto | sendmsg | clone | fork if result > 0 => {
            CallEffect::Communicates
        }
        _ => CallEffect::Other,
    }
}

/// Whether `SA_RESTART` restarts this call after a signal handler.
pub(crate) fn restarts(call: &Call) -> bool {
    use Sysno::*;
    let waits_for_signals = matches!(call.name, pause | rt_sigsuspend | rt_sigtimedwait);
    let polls = matches!(
        call.name,
        epoll_wait | epoll_pwait | epoll_pwait2 | poll | ppoll | select | pselect6
    );
    call.deadline.is_none() && !waits_for_signals && !polls
}

impl Caller<'_> {
    fn process(&mut self) -> &mut Process {
        self.machine.process(self.pid)
    }

    fn real(&self) -> &tracee::Thread {
        &self.machine.threads[&self.tid].real
    }

    fn waker(&self) -> &Waker {
        &self.machine.threads[&self.tid].waker
    }

    fn file(&mut self, descriptor: u64) -> Outcome<Rc<File>> {
        Ok(self.process().descriptors.get(descriptor as i32)?)
    }

    /// The file of the layer that `descriptor` refers to, or else the error `otherwise`.
    fn open_file(&mut self, descriptor: u64, otherwise: i32) -> Outcome<Rc<OpenFile>> {
        self.file(descriptor)?.as_device().ok_or(Stop::Errno(otherwise))
    }

    /// Gives `file` a descriptor. `flags` may have `O_NONBLOCK` and `O_CLOEXEC`.
    fn install(&mut self, file: Rc<File>, flags: u64) -> i64 {
        file.set_nonblocking(has(flags, libc::O_NONBLOCK));
        self.process().descriptors.insert(file, has(flags, libc::O_CLOEXEC)).into()
    }

    /// Fails as a kernel without the feature would, which programs are written to expect.
    fn refuse<T>(&self, what: impl Into<String>, errno: i32) -> Outcome<T> {
        self.machine.refuse(what);
        fail(errno)
    }

    /// Sets the call's deadline to `length` nanoseconds after its first attempt.
    fn time_out_after(&mut self, length: Option<u64>) {
        self.time_out_at(length.map(|length| self.machine.clock.now.saturating_add(length)));
    }

    fn time_out_at(&mut self, deadline: Option<u64>) {
        if !self.call.has_waited {
            self.call.deadline = deadline;
        }
    }

    /// Waits until the thread is woken, a signal interrupts it, or the call's deadline has come.
    fn wait<T>(&mut self, at_deadline: Outcome<T>) -> Outcome<T> {
        if self.call.deadline.is_some_and(|deadline| deadline <= self.machine.clock.now) {
            return at_deadline;
        }
        if self.machine.interruption(self.tid)?.is_some() {
            return Err(Stop::Interrupted);
        }
        if let Some(deadline) = self.call.deadline {
            self.machine.announce_timer(deadline, self.call.name);
        }
        Err(Stop::Blocked)
    }

    /// Lets the seed delay a change to a file. Call it before the change has any effect.
    fn offer_delay(&mut self) -> Outcome<()> {
        if !self.call.has_waited && self.machine.stage.is_run() {
            let target = || format!("{}: {}", self.machine.host, self.call.name);
            let delay = match sim_net::process::survives_file_change() {
                true => SLOW_FILE.duration(FILE_DELAYS[0]..=FILE_DELAYS[1], target),
                false => Some(FILE_DELAYS[1]),
            };
            self.time_out_after(delay.map(|delay| delay.as_nanos() as u64));
        }
        let is_delayed = self.call.deadline.is_some_and(|until| until > self.machine.clock.now);
        if is_delayed { Err(Stop::Blocked) } else { Ok(()) }
    }
}

/// Whether an argument has any of `bits`.
fn has(flags: u64, bits: i32) -> bool {
    flags as i32 & bits != 0
}

/// The result of a call that gives nothing but success.
fn done<T, E: Into<Stop>>(result: Result<T, E>) -> Outcome {
    result.map(|_| 0).map_err(Into::into)
}
