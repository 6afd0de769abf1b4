//! A machine's time, and its interval timers.
//!
//! System calls take virtual time, so that a loop that polls for a deadline reaches it. The
//! machine's clock therefore runs a little ahead of the simulation's, which catches up between
//! turns.

use std::rc::Weak;
use std::time::Duration;

use sim_core::ext;
use sim_core::time::Instant;
use sim_posix::File;
use syscalls::Sysno;

use super::{Machine, Pid, Signal};
use crate::linux::{MILLISECOND, Outcome, SECOND};

/// The monotonic clock when a run begins. It is not zero, because Go's runtime treats zero as an
/// error.
const UPTIME: u64 = 1000 * SECOND;

#[derive(Clone)]
pub(crate) struct Clock {
    /// The monotonic clock, in nanoseconds.
    pub(crate) now: u64,
    /// The wall clock minus the monotonic clock.
    pub(crate) wall_lead: u64,
    /// The time that calls have taken, which stands for the processor time used.
    pub(crate) busy: u64,
    pub(crate) timers: Vec<Timer>,
}

#[derive(Clone)]
pub(crate) struct Timer {
    pub(crate) target: Target,
    pub(crate) is_wall: bool,
    pub(crate) next: Option<u64>,
    pub(crate) interval: u64,
}

#[derive(Clone)]
pub(crate) enum Target {
    /// A timer of `timer_create`, or with no `id` that of `setitimer`.
    Signal { pid: Pid, id: Option<i32>, thread: Option<Pid>, signal: Signal },
    /// A timerfd, which is a counter of expirations.
    File(Weak<File>),
}

impl Target {
    pub(super) fn signals(&self, process: Pid) -> bool {
        matches!(self, Target::Signal { pid, .. } if *pid == process)
    }
}

impl Clock {
    pub(super) fn new(start: Instant, epoch: u64) -> Clock {
        let wall_lead = epoch.wrapping_sub(UPTIME);
        Clock { now: Clock::reading_at(start), wall_lead, busy: 0, timers: Vec::new() }
    }

    pub(super) fn reading_at(instant: Instant) -> u64 {
        UPTIME + instant.since_start().as_nanos() as u64
    }

    pub(crate) fn instant_at(reading: u64) -> Instant {
        Instant::START + Duration::from_nanos(reading.saturating_sub(UPTIME))
    }

    /// Nanoseconds since 1970.
    pub(crate) fn wall(&self) -> u64 {
        self.now.wrapping_add(self.wall_lead)
    }

    /// The monotonic reading at which the wall clock, or else the monotonic one, shows `time`.
    pub(crate) fn moment(&self, time: u64, is_wall: bool) -> u64 {
        if is_wall { self.now.saturating_add(time.saturating_sub(self.wall())) } else { time }
    }

    pub(super) fn charge(&mut self, cost: u64) {
        self.now += cost;
        self.busy += cost;
    }
}

impl Machine {
    /// When a thread or a timer is next due.
    pub(super) fn next_deadline(&self) -> Option<u64> {
        let threads = self.threads.values().filter_map(|thread| thread.wakes_at);
        threads.chain(self.clock.timers.iter().filter_map(|timer| timer.next)).min()
    }

    /// Fires the timers and wakes the threads that are due.
    pub(super) fn expire(&mut self) -> Outcome<()> {
        let now = self.clock.now;
        let is_closed =
            |timer: &Timer| matches!(&timer.target, Target::File(it) if it.strong_count() == 0);
        self.clock.timers.retain(|timer| !is_closed(timer));
        let mut fired = Vec::new();
        for timer in &mut self.clock.timers {
            let Some(next) = timer.next.filter(|next| *next <= now) else { continue };
            let count = 1 + (now - next).checked_div(timer.interval).unwrap_or(0);
            timer.next = (timer.interval > 0).then(|| next.saturating_add(count * timer.interval));
            fired.push((timer.target.clone(), count));
        }
        for (target, count) in fired {
            match target {
                Target::Signal { thread: Some(tid), signal, .. } => {
                    self.signal_thread(tid, signal)?
                }
                Target::Signal { pid, signal, .. } => self.signal_process(pid, signal)?,
                Target::File(file) => drop(file.upgrade().map(|it| it.write(&count.to_ne_bytes()))),
            }
        }
        let sleepers = self.threads.iter().filter_map(|(tid, it)| Some((it.wakes_at?, *tid)));
        let mut due = Vec::from_iter(sleepers.filter(|(deadline, _)| *deadline <= now));
        due.sort_unstable();
        due.into_iter().for_each(|(_, tid)| self.wake(tid));
        Ok(())
    }

    /// Lets the search time delays and stalls around `deadline`. Near deadlines are skipped,
    /// because they are usually a runtime's periodic ticks.
    pub(crate) fn announce_timer(&self, deadline: u64, call: Sysno) {
        const LONGEST_TICK: u64 = 50 * MILLISECOND;
        if self.stage.is_run() && deadline > self.clock.now + LONGEST_TICK {
            ext::timer_set(Clock::instant_at(deadline), || format!("a call of {call}"));
        }
    }
}
