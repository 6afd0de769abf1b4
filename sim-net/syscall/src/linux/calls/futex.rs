//! `futex`.

use libc::{
    EAGAIN, ETIMEDOUT, FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, FUTEX_TID_MASK, FUTEX_WAITERS,
};

use super::time::Unit;
use super::{Caller, has};
use crate::linux::machine::FutexKey;
use crate::linux::{Outcome, Stop, fail, unsupported};

const ANY: u32 = u32::MAX;

impl Caller<'_> {
    pub(super) fn futex(&mut self) -> Outcome {
        let [address, operation, value, timeout, other, third] = self.call.arguments;
        let key_of =
            |address| self.machine.futex_key(self.pid, address, has(operation, FUTEX_PRIVATE_FLAG));
        let (key, most) = (key_of(address), value as u32 as usize);
        let is_wall = has(operation, FUTEX_CLOCK_REALTIME);
        match operation as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT => {
                self.time_out_after(self.duration(timeout, Unit::Nanos)?);
                self.wait_while(address, value as u32, key, ANY)
            }
            libc::FUTEX_WAIT_BITSET => {
                self.time_out_at(self.moment(timeout, is_wall)?);
                self.wait_while(address, value as u32, key, third as u32)
            }
            libc::FUTEX_WAKE => Ok(self.machine.wake_futex(key, ANY, most) as i64),
            libc::FUTEX_WAKE_BITSET => Ok(self.machine.wake_futex(key, third as u32, most) as i64),
            libc::FUTEX_CMP_REQUEUE if self.memory.get::<u32>(address)? != third as u32 => {
                fail(EAGAIN)
            }
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                let other = key_of(other);
                let woken = self.machine.wake_futex(key, ANY, most);
                Ok((woken + self.machine.futexes.requeue(key, other, timeout as u32 as usize))
                    as i64)
            }
            libc::FUTEX_LOCK_PI => {
                self.time_out_at(self.moment(timeout, true)?);
                self.lock_owned(address, key)
            }
            libc::FUTEX_UNLOCK_PI => self.unlock_owned(address, key),
            command => unsupported(format!(
                "it calls futex with operation {command}, which is not modelled"
            )),
        }
    }

    fn wait_while(&mut self, address: u64, expected: u32, key: FutexKey, bits: u32) -> Outcome {
        if !self.call.has_waited {
            if self.memory.get::<u32>(address)? != expected {
                return fail(EAGAIN);
            }
            self.machine.futexes.wait(self.tid, key, bits);
        }
        if self.machine.futexes.is_waiting(self.tid) { self.stay_in_queue() } else { Ok(0) }
    }

    fn stay_in_queue(&mut self) -> Outcome {
        let outcome = self.wait(fail(ETIMEDOUT));
        if !matches!(outcome, Err(Stop::Blocked)) {
            self.machine.futexes.cancel(self.tid);
        }
        outcome
    }

    /// Takes a futex that holds its owner's id. There are no priorities to inherit.
    fn lock_owned(&mut self, address: u64, key: FutexKey) -> Outcome {
        let owner = self.memory.get::<u32>(address)? & FUTEX_TID_MASK;
        if owner == self.tid as u32 {
            return fail(libc::EDEADLK);
        }
        // `FUTEX_WAITERS` makes the next unlock use the system call instead of the user-space fast
        // path.
        self.memory
            .put(address, FUTEX_WAITERS | if owner == 0 { self.tid as u32 } else { owner })?;
        self.machine.futexes.cancel(self.tid);
        if owner == 0 {
            return Ok(0);
        }
        self.machine.futexes.wait(self.tid, key, ANY);
        self.stay_in_queue()
    }

    fn unlock_owned(&mut self, address: u64, key: FutexKey) -> Outcome {
        if self.memory.get::<u32>(address)? & FUTEX_TID_MASK != self.tid as u32 {
            return fail(libc::EPERM);
        }
        self.memory.put(address, 0_u32)?;
        self.machine.wake_futex(key, ANY, usize::MAX);
        Ok(0)
    }
}
