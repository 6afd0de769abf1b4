//! Runs one thread at a time.
//!
//! In the calm run a thread goes on until it has to wait, and then the one that has been ready for
//! longest runs. The seed may let another go first wherever threads meet: when one waits, wakes
//! another, or reads or writes.

use std::io::Write;
use std::sync::LazyLock;
use std::task::Context;

use sim_core::choice::Kind;
use sim_core::ext;
use sim_core::time::Instant;
use sim_net::process::ExitStatus;
use syscalls::Sysno;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Call, Clock, Machine, Pid};
use crate::linux::calls::{self, CallEffect};
use crate::linux::tracee::{Event, Resume};
use crate::linux::{MICROSECOND, MILLISECOND, Outcome, Stop, unsupported};

/// A thread other than the next in the queue runs first.
static THREAD_ORDER: Kind = Kind::timing("thread-order");

/// Whether to print each call, for those who want to know why a program does not run.
static PRINTS_CALLS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SIM_STRACE").is_some());

const CALL_COST: u64 = MICROSECOND;
/// How far the machine's clock may run ahead of the simulation's.
const LONGEST_LEAD: u64 = 200 * MICROSECOND;
/// How many calls a thread may make in a row while others are ready.
const CALLS_PER_SLICE: u32 = 500;
/// Polls in a row that cost no more than other calls.
const FREE_POLLS: u64 = 16;
const POLL_COST: u64 = 50 * MICROSECOND;

/// Why the machine has stopped running threads.
pub(crate) enum Pause {
    Exited(ExitStatus),
    Halted,
    /// Its clock has reached this instant, which is ahead of the simulation's.
    Ahead(Instant),
    /// Every thread waits, perhaps until this instant.
    Idle(Option<Instant>),
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// Whether the seed may choose which thread runs next.
    may_reorder: bool,
    /// The calls that the first ready thread has made in a row.
    slice: u32,
    /// The calls in a row that only asked whether something has happened.
    polls: u64,
    /// A hash of every call so far and its result.
    digest: u64,
    /// The calls that are not in the run's digest yet.
    unreported: u64,
}

impl Machine {
    /// Runs threads for as long as the simulation's clock can stand still.
    pub(crate) fn run(&mut self, context: &mut Context<'_>) -> Outcome<Pause> {
        let now = Clock::reading_at(Instant::now());
        self.clock.now = self.clock.now.max(now);
        let pause = loop {
            self.poll_nodes(context)?;
            self.collect_ready()?;
            match self.status {
                _ if self.halted.get() => break Pause::Halted,
                _ if self.clock.now > now + LONGEST_LEAD => {
                    break Pause::Ahead(Clock::instant_at(self.clock.now));
                }
                Some(status) => break Pause::Exited(status),
                None if self.ready.is_empty() => {
                    self.wakes.task.register(context.waker());
                    self.schedule.polls = 0;
                    break Pause::Idle(self.next_deadline().map(Clock::instant_at));
                }
                None => {
                    self.choose_thread();
                    self.step()?;
                }
            }
        };
        if let count @ 1.. = std::mem::take(&mut self.schedule.unreported) {
            ext::observe(&[self.schedule.digest], &[], || format!("makes {count} system calls"));
        }
        Ok(pause)
    }

    pub(super) fn collect_ready(&mut self) -> Outcome<()> {
        self.expire()?;
        self.wakes.take().into_iter().for_each(|tid| self.wake(tid));
        Ok(())
    }

    fn choose_thread(&mut self) {
        if !std::mem::take(&mut self.schedule.may_reorder) {
            return;
        }
        let target = || format!("{}: thread {}", self.host, self.thread_number(self.ready[0]));
        if let Some(index) = THREAD_ORDER.number(1..=self.ready.len() as u64 - 1, target) {
            self.ready.make_contiguous()[..=index as usize].rotate_right(1);
            self.schedule.slice = 0;
        }
    }

    /// Takes the first ready thread to its next call, if it is not in one, and attempts that.
    pub(super) fn step(&mut self) -> Outcome<()> {
        let tid = self.ready[0];
        let Some(mut call) = self.next_call(tid)? else { return Ok(()) };
        let mut outcome = calls::attempt(self, tid, &mut call);
        if !self.threads.contains_key(&tid) && !matches!(outcome, Err(Stop::Unsupported(_))) {
            outcome = Err(Stop::Gone);
        }
        let result = match outcome {
            Ok(result) => result,
            Err(Stop::Errno(errno)) => -i64::from(errno),
            Err(Stop::Interrupted)
                if calls::restarts(&call) && self.interruption(tid)? == Some(true) =>
            {
                self.thread(tid).call = None;
                self.thread(tid).real.repeat_call(call.name.id() as u64);
                return Ok(());
            }
            Err(Stop::Interrupted) => -i64::from(libc::EINTR),
            Err(Stop::Blocked) => {
                self.thread(tid).call = Some(Call { has_waited: true, ..call });
                self.set_aside(tid, call.deadline);
                return Ok(());
            }
            Err(Stop::Gone) => {
                self.record(tid, &call, 0);
                self.schedule.may_reorder = true;
                return Ok(());
            }
            Err(stop) => return Err(stop),
        };
        let thread = self.thread(tid);
        thread.call = None;
        thread.real.finish_call(result);
        self.record(tid, &call, result);
        self.pace(calls::call_effect(&call, result));
        Ok(())
    }

    /// `None` if the thread's turn ended in another way.
    fn next_call(&mut self, tid: Pid) -> Outcome<Option<Call>> {
        if let Some(call) = self.threads[&tid].call {
            return Ok(Some(call));
        }
        self.deliver_signals(tid)?;
        let Some(thread) = self.threads.get_mut(&tid) else { return Ok(None) };
        let (pid, before) = (thread.pid, self.clock.now);
        let event = thread.real.run(Resume {
            tracer: &self.tracer,
            wall_lead: self.clock.wall_lead,
            now: &mut self.clock.now,
            handled: self.processes[&pid].handled(),
            limit: self.watchdog,
        })?;
        self.clock.busy += self.clock.now - before;
        match event {
            Event::Call { number, arguments } => {
                let Some(name) = Sysno::new(number as usize) else {
                    return unsupported(format!(
                        "it makes system call {number}, which is not modelled"
                    ));
                };
                let call = Call { name, arguments, has_waited: false, deadline: None, progress: 0 };
                (thread.call, thread.spins) = (Some(call), 0);
                self.clock.charge(CALL_COST);
                return Ok(Some(call));
            }
            Event::Polls => self.pace(CallEffect::Polls),
            Event::Spins => {
                // Detecting a spin is slow in real time, so the thread's pause doubles each time.
                let pause = MILLISECOND << thread.spins.min(20);
                thread.spins += 1;
                self.set_aside(tid, Some(self.clock.now + pause));
            }
            Event::Fatal(signal) => self.end_process(pid, ExitStatus::Signal(signal))?,
            Event::Stuck => {
                return unsupported(format!(
                    "thread {} computed for {:?} without a system call. It loops for ever, \
                     or counts while it waits for another thread",
                    self.thread_number(tid),
                    self.watchdog
                ));
            }
        }
        Ok(None)
    }

    fn set_aside(&mut self, tid: Pid, until: Option<u64>) {
        self.ready.retain(|ready| *ready != tid);
        self.thread(tid).wakes_at = until;
        (self.schedule.may_reorder, self.schedule.slice) = (true, 0);
    }

    /// Charges for a call, and ends the thread's slice if that is due.
    fn pace(&mut self, effect: CallEffect) {
        let state = &mut self.schedule;
        state.may_reorder = effect == CallEffect::Communicates;
        state.polls = if matches!(effect, CallEffect::Polls | CallEffect::Yields) {
            state.polls + 1
        } else {
            0
        };
        state.slice += if effect == CallEffect::Polls { CALLS_PER_SLICE / 10 } else { 1 };
        if effect == CallEffect::Yields || state.slice >= CALLS_PER_SLICE {
            state.slice = 0;
            self.ready.rotate_left(1);
        }
        // A loop that polls until a deadline must reach it. The cost grows so that a minute takes
        // about 25,000 polls.
        if state.polls > FREE_POLLS {
            self.clock.charge(POLL_COST + 10 * MICROSECOND * (state.polls / 1000).pow(2));
        }
    }

    fn record(&mut self, tid: Pid, call: &Call, result: i64) {
        let words = [tid.into(), call.name.id().into(), result];
        let state = &mut self.schedule;
        state.digest = xxh3_64_with_seed(bytemuck::bytes_of(&words), state.digest);
        state.unreported += 1;
        if *PRINTS_CALLS {
            let (host, at, Call { name, arguments, .. }) =
                (&self.host, Clock::instant_at(self.clock.now), call);
            let line = format!("{at:?} {host} {tid} {name}{arguments:x?} = {result}\n");
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}
