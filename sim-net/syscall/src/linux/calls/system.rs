//! What a program can ask about its machine and itself. The answers never vary.

use libc::{EINVAL, RLIM_INFINITY};

use super::{Caller, done};
use crate::linux::tracee::STACK_SIZE;
use crate::linux::{MICROSECOND, MILLISECOND, Outcome, SECOND, fail, unsupported};

const MEMORY: u64 = 4 << 30;
const MOST_DESCRIPTORS: u64 = 4096;
const TICK: u64 = 10 * MILLISECOND;
/// The size of each field of a `utsname`.
const NAME_SIZE: usize = 65;

impl Caller<'_> {
    pub(super) fn random(&mut self, address: u64, count: u64) -> Outcome {
        let bytes = self.machine.stage.random_bytes(count.min(1 << 25) as usize);
        done(self.memory.write(address, &bytes)).and(Ok(bytes.len() as i64))
    }

    /// `uname`.
    pub(super) fn describe_system(&self, address: u64) -> Outcome {
        let mut names = [0; 6 * NAME_SIZE];
        let texts = ["Linux", &self.machine.host, "5.10.0", "#1", "x86_64", "(none)"];
        for (field, text) in names.chunks_mut(NAME_SIZE).zip(texts) {
            field
                .iter_mut()
                .zip(text.bytes().take(NAME_SIZE - 1))
                .for_each(|(to, from)| *to = from);
        }
        done(self.memory.write(address, &names))
    }

    /// `sysinfo`.
    pub(super) fn describe_memory(&self, address: u64) -> Outcome {
        let uptime = self.machine.clock.now / SECOND;
        done(
            self.memory.put(address, [uptime, 0, 0, 0, MEMORY, MEMORY / 2, 0, 0, 0, 0, 1, 0, 0, 1]),
        )
    }

    /// `getrusage`.
    pub(super) fn usage(&self, address: u64) -> Outcome {
        let (busy, mut usage) = (self.machine.clock.busy, [0; 18]);
        usage[..2].copy_from_slice(&[busy / SECOND, busy % SECOND / MICROSECOND]);
        done(self.memory.put(address, usage))
    }

    /// `times`.
    pub(super) fn ticks(&self, address: u64) -> Outcome {
        let clock = &self.machine.clock;
        done(self.memory.put_optional(address, [clock.busy / TICK, 0, 0, 0]))
            .and(Ok((clock.now / TICK) as i64))
    }

    pub(super) fn limit(&mut self, resource: u32, new: u64, old: u64) -> Outcome {
        let default = match resource as _ {
            libc::RLIMIT_STACK => [STACK_SIZE, RLIM_INFINITY],
            libc::RLIMIT_NOFILE => [MOST_DESCRIPTORS; 2],
            libc::RLIMIT_CORE => [0, RLIM_INFINITY],
            _ => [RLIM_INFINITY; 2],
        };
        let before = self.process().limits.get(&resource).copied().unwrap_or(default);
        match self.memory.get_optional::<[u64; 2]>(new)? {
            Some([soft, hard]) if soft > hard => return fail(EINVAL),
            Some(limit) => drop(self.process().limits.insert(resource, limit)),
            None => {}
        }
        done(self.memory.put_optional(old, before))
    }

    /// `prctl`.
    pub(super) fn control_process(&mut self, option: i32, argument: u64) -> Outcome {
        match option {
            libc::PR_SET_PDEATHSIG if argument <= 64 => {
                self.process().orphan_signal = argument as i32;
                Ok(0)
            }
            libc::PR_GET_NAME => done(self.memory.put(argument, *b"program\0\0\0\0\0\0\0\0\0")),
            libc::PR_GET_DUMPABLE => Ok(1),
            // These have no effect that the program can see, or concern privileges that it does not
            // have.
            libc::PR_SET_NAME
            | libc::PR_SET_VMA
            | libc::PR_SET_DUMPABLE
            | libc::PR_SET_PTRACER
            | libc::PR_SET_TIMERSLACK
            | libc::PR_SET_THP_DISABLE
            | libc::PR_GET_THP_DISABLE
            | libc::PR_SET_NO_NEW_PRIVS
            | libc::PR_CAPBSET_READ => Ok(0),
            _ => unsupported(format!("it calls prctl with option {option}, which is not modelled")),
        }
    }

    pub(super) fn put_ids(&self, addresses: [u64; 3], id: u32) -> Outcome {
        done(addresses.into_iter().try_for_each(|address| self.memory.put(address, id)))
    }

    /// `setuid` and its like, which may only set the id that the process has.
    pub(super) fn keep_id(&self, wanted: &[u64], own: u32) -> Outcome {
        match wanted.iter().all(|id| [own, u32::MAX].contains(&(*id as u32))) {
            true => Ok(0),
            false => self.refuse("another user or group", libc::EPERM),
        }
    }
}
