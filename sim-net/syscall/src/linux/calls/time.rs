//! Clocks, sleeps and timers.

use std::rc::Rc;

use libc::{EINVAL, SIGALRM, TIMER_ABSTIME};
use sim_posix::File;

use super::{Caller, done, has};
use crate::linux::machine::{Signal, Target, Timer};
use crate::linux::tracee::WALL_CLOCKS;
use crate::linux::{MICROSECOND, Outcome, SECOND, Stop, fail, unsupported};

/// The unit of the second field of a `timespec` or a `timeval`, in nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Nanos = 1,
    Micros = MICROSECOND as isize,
}

pub(super) fn nanoseconds([seconds, fraction]: [i64; 2], unit: Unit) -> Outcome<u64> {
    match (u64::try_from(seconds), u64::try_from(fraction)) {
        (Ok(seconds), Ok(fraction)) => {
            Ok(seconds.saturating_mul(SECOND).saturating_add(fraction.saturating_mul(unit as u64)))
        }
        _ => fail(EINVAL),
    }
}

fn is_wall(clock: i32) -> bool {
    (0..32).contains(&clock) && WALL_CLOCKS >> clock & 1 == 1
}

/// Whether the clock counts processor time. Negative ids name those of other threads.
fn is_busy_time(clock: i32) -> bool {
    clock < 0 || [libc::CLOCK_PROCESS_CPUTIME_ID, libc::CLOCK_THREAD_CPUTIME_ID].contains(&clock)
}

impl Caller<'_> {
    /// `None` for a null pointer.
    pub(super) fn duration(&self, address: u64, unit: Unit) -> Outcome<Option<u64>> {
        self.memory.get_optional(address)?.map(|time| nanoseconds(time, unit)).transpose()
    }

    /// The monotonic reading for the absolute time at `address`.
    pub(super) fn moment(&self, address: u64, is_wall: bool) -> Outcome<Option<u64>> {
        Ok(self
            .duration(address, Unit::Nanos)?
            .map(|time| self.machine.clock.moment(time, is_wall)))
    }

    pub(super) fn put_time(&self, address: u64, time: u64, unit: Unit) -> Outcome<()> {
        Ok(self.memory.put_optional(address, [time / SECOND, time % SECOND / unit as u64])?)
    }

    pub(super) fn read_clock(&self, id: i32) -> u64 {
        let clock = &self.machine.clock;
        match id {
            _ if is_wall(id) => clock.wall(),
            _ if is_busy_time(id) => clock.busy,
            _ => clock.now,
        }
    }

    pub(super) fn time_of_day(&self, time: u64, zone: u64) -> Outcome {
        self.put_time(time, self.machine.clock.wall(), Unit::Micros)?;
        done(self.memory.put_optional(zone, 0_u64))
    }

    pub(super) fn seconds(&self, address: u64) -> Outcome {
        let seconds = self.machine.clock.wall() / SECOND;
        done(self.memory.put_optional(address, seconds)).and(Ok(seconds as i64))
    }

    pub(super) fn sleep(&mut self, clock: i32, flags: u64, time: u64, left: u64) -> Outcome {
        if has(flags, TIMER_ABSTIME) {
            self.time_out_at(self.moment(time, is_wall(clock))?);
            return self.wait(Ok(0));
        }
        self.time_out_after(Some(nanoseconds(self.memory.get(time)?, Unit::Nanos)?));
        let outcome = self.wait(Ok(0));
        if let (Err(Stop::Interrupted), Some(deadline)) = (&outcome, self.call.deadline) {
            self.put_time(left, deadline - self.machine.clock.now, Unit::Nanos)?;
        }
        outcome
    }

    /// Adds a timer that is not set, and returns its index.
    fn add_timer(&mut self, clock: i32, target: Target) -> Outcome<usize> {
        if is_busy_time(clock) {
            return unsupported("it sets a timer on processor time, as a profiler does");
        }
        let timers = &mut self.machine.clock.timers;
        timers.push(Timer { target, is_wall: is_wall(clock), next: None, interval: 0 });
        Ok(timers.len() - 1)
    }

    fn own_timer(&self, wanted: Option<i32>) -> Option<usize> {
        self.machine.clock.timers.iter().position(|timer| {
            matches!(timer.target, Target::Signal { pid, id, .. } if (pid, id) == (self.pid, wanted))
        })
    }

    pub(super) fn timer_of_id(&self, id: u64) -> Outcome<usize> {
        self.own_timer(Some(id as i32)).ok_or(Stop::Errno(EINVAL))
    }

    /// Sets a timer from the interval and the value at `new`, and puts its old ones at `old`.
    pub(super) fn set_timer(
        &mut self,
        index: usize,
        flags: u64,
        new: u64,
        old: u64,
        unit: Unit,
    ) -> Outcome {
        let new: Option<[[i64; 2]; 2]> = self.memory.get_optional(new)?;
        if old != 0 {
            self.put_time(old, self.machine.clock.timers[index].interval, unit)?;
            self.put_time(old + 16, self.time_left(index), unit)?;
        }
        if let Some([interval, value]) = new {
            self.arm(
                index,
                nanoseconds(value, unit)?,
                nanoseconds(interval, unit)?,
                has(flags, TIMER_ABSTIME),
            );
        }
        Ok(0)
    }

    fn time_left(&self, index: usize) -> u64 {
        let clock = &self.machine.clock;
        clock.timers[index].next.map_or(0, |next| next.saturating_sub(clock.now).max(MICROSECOND))
    }

    fn arm(&mut self, index: usize, value: u64, interval: u64, is_absolute: bool) {
        let clock = &mut self.machine.clock;
        let next = match is_absolute {
            true => clock.moment(value, clock.timers[index].is_wall),
            false => clock.now.saturating_add(value),
        };
        (clock.timers[index].next, clock.timers[index].interval) =
            ((value > 0).then_some(next), interval);
        self.machine.announce_timer(next, self.call.name);
    }

    /// The one timer that `alarm` and `setitimer` share.
    fn alarm_timer(&mut self, which: i32) -> Outcome<usize> {
        let signal = Signal::new(SIGALRM, libc::SI_KERNEL, 0);
        let target = Target::Signal { pid: self.pid, id: None, thread: None, signal };
        match self.own_timer(None) {
            _ if which != libc::ITIMER_REAL => {
                self.add_timer(libc::CLOCK_PROCESS_CPUTIME_ID, target)
            }
            Some(index) => Ok(index),
            None => self.add_timer(libc::CLOCK_MONOTONIC, target),
        }
    }

    pub(super) fn alarm(&mut self, seconds: u32) -> Outcome {
        let index = self.alarm_timer(libc::ITIMER_REAL)?;
        let left = self.time_left(index).div_ceil(SECOND);
        self.arm(index, u64::from(seconds) * SECOND, 0, false);
        Ok(left as i64)
    }

    pub(super) fn interval_timer(&mut self, which: i32, new: u64, old: u64) -> Outcome {
        self.alarm_timer(which).and_then(|index| self.set_timer(index, 0, new, old, Unit::Micros))
    }

    pub(super) fn create_timer(&mut self, clock: i32, event: u64, id_address: u64) -> Outcome {
        let id = (0..).find(|id| self.own_timer(Some(*id)).is_none()).unwrap_or_default();
        let default = [id, 0, SIGALRM, libc::SIGEV_SIGNAL, 0];
        let [low, high, number, how, tid] = self.memory.get_optional(event)?.unwrap_or(default);
        if how == libc::SIGEV_NONE || !(1..=64).contains(&number) {
            return unsupported("it makes a timer that sends no signal, which is not modelled");
        }
        let signal = Signal {
            value: bytemuck::cast([low, high]),
            ..Signal::new(number, libc::SI_TIMER, id)
        };
        let thread = (how == libc::SIGEV_THREAD_ID).then_some(tid);
        self.add_timer(clock, Target::Signal { pid: self.pid, id: Some(id), thread, signal })?;
        done(self.memory.put(id_address, id))
    }

    pub(super) fn create_timer_file(&mut self, clock: i32, flags: u64) -> Outcome {
        let file = File::counter(0, false);
        self.add_timer(clock, Target::File(Rc::downgrade(&file)))?;
        Ok(self.install(file, flags))
    }

    pub(super) fn set_timer_file(
        &mut self,
        descriptor: u64,
        flags: u64,
        new: u64,
        old: u64,
    ) -> Outcome {
        let file = self.file(descriptor)?;
        let is_its = |timer: &Timer| matches!(&timer.target, Target::File(own) if own.as_ptr() == Rc::as_ptr(&file));
        let Some(index) = self.machine.clock.timers.iter().position(is_its) else {
            return fail(EINVAL);
        };
        if new != 0 {
            // Setting it forgets the expirations that were not read.
            let _ = file.read(&mut [0; 8]);
        }
        self.set_timer(index, flags, new, old, Unit::Nanos)
    }
}
