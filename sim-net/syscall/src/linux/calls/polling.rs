//! Waiting for several descriptors: epoll, `poll` and `select`.

use libc::{EINVAL, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLPRI, EPOLLRDNORM, EPOLLWRNORM};

use super::time::Unit;
use super::{Caller, done};
use crate::linux::files::OpenFile;
use crate::linux::{Outcome, Stop, fail};

/// What makes a descriptor readable, writable and exceptional for `select`.
const SELECTED: [i32; 3] = [EPOLLIN | EPOLLHUP | EPOLLERR, EPOLLOUT | EPOLLERR, EPOLLPRI];

impl Caller<'_> {
    pub(super) fn epoll_control(
        &mut self,
        set: u64,
        operation: i32,
        descriptor: u64,
        event: u64,
    ) -> Outcome {
        let (set, file) = (self.file(set)?.as_epoll()?, self.file(descriptor)?);
        if file.as_device::<OpenFile>().is_some() {
            return fail(libc::EPERM);
        }
        self.machine.stage.need_run_for(&file)?;
        let is_deletion = operation == libc::EPOLL_CTL_DEL;
        let [events, low, high]: [i32; 3] =
            if is_deletion { [0; 3] } else { self.memory.get(event)? };
        done(set.control(operation, descriptor as i32, &file, events, bytemuck::cast([low, high])))
    }

    pub(super) fn epoll_wait(
        &mut self,
        set: u64,
        address: u64,
        most: i32,
        timeout: Option<u64>,
        mask: u64,
    ) -> Outcome {
        let file = self.file(set)?;
        let Ok(most @ 1..) = usize::try_from(most) else { return fail(EINVAL) };
        let ready = file.as_epoll()?.take_ready(most).into_iter().map(|(events, token)| {
            let [low, high] = bytemuck::cast(token);
            [events, low, high]
        });
        let ready = Vec::from_iter(ready);
        if ready.is_empty() {
            file.wake_at_change(self.waker());
            return self.wait_for_events(timeout, mask);
        }
        self.memory.write(address, bytemuck::cast_slice(&ready))?;
        Ok(ready.len() as i64)
    }

    fn wait_for_events(&mut self, timeout: Option<u64>, mask: u64) -> Outcome {
        self.time_out_after(timeout);
        self.wait_with_mask(mask)?;
        self.wait(Ok(0))
    }

    /// What a descriptor is ready for. Its next change wakes the thread.
    fn events(&mut self, descriptor: i32) -> Outcome<i32> {
        let file = self.file(descriptor as u64)?;
        self.machine.stage.need_run_for(&file)?;
        file.wake_at_change(self.waker());
        let events = file.events();
        let alias = |event, alias| if events & event == 0 { 0 } else { alias };
        Ok(events | alias(EPOLLIN, EPOLLRDNORM) | alias(EPOLLOUT, EPOLLWRNORM))
    }

    pub(super) fn poll(
        &mut self,
        address: u64,
        count: u64,
        timeout: Option<u64>,
        mask: u64,
    ) -> Outcome {
        let mut entries: Vec<[i32; 2]> = self.memory.array(address, count)?;
        for [descriptor, halves] in &mut entries {
            let wanted = *halves & 0xffff;
            let found = match self.events(*descriptor) {
                _ if *descriptor < 0 => 0,
                Err(Stop::Errno(libc::EBADF)) => libc::POLLNVAL.into(),
                events => events? & (wanted | EPOLLERR | EPOLLHUP),
            };
            *halves = wanted | found << 16;
        }
        self.memory.write(address, bytemuck::cast_slice(&entries))?;
        match entries.iter().filter(|[_, halves]| halves >> 16 != 0).count() {
            0 => self.wait_for_events(timeout, mask),
            ready => Ok(ready as i64),
        }
    }

    pub(super) fn select(
        &mut self,
        count: i32,
        sets: [u64; 3],
        timeout: u64,
        unit: Unit,
        mask: u64,
    ) -> Outcome {
        let Ok(count) = usize::try_from(count) else { return fail(EINVAL) };
        let (mut answers, mut ready) = (Vec::new(), 0);
        for (address, selected) in
            sets.into_iter().zip(SELECTED).filter(|(address, _)| *address != 0)
        {
            let wanted: Vec<u64> = self.memory.array(address, count.div_ceil(64) as u64)?;
            let mut found = vec![0_u64; wanted.len()];
            for descriptor in (0..count).filter(|it| wanted[it / 64] >> (it % 64) & 1 == 1) {
                if self.events(descriptor as i32)? & selected != 0 {
                    found[descriptor / 64] |= 1 << (descriptor % 64);
                    ready += 1;
                }
            }
            answers.push((address, found));
        }
        let outcome = if ready > 0 {
            Ok(ready)
        } else {
            self.wait_for_events(self.duration(timeout, unit)?, mask)
        };
        if let (Ok(_) | Err(Stop::Interrupted), Some(deadline)) = (&outcome, self.call.deadline) {
            self.put_time(timeout, deadline.saturating_sub(self.machine.clock.now), unit)?;
        }
        if outcome.is_ok() {
            for (address, found) in answers {
                self.memory.write(address, bytemuck::cast_slice(&found))?;
            }
        }
        outcome
    }
}
