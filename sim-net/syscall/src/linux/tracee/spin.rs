//! Finds a thread that waits for another by spinning, with no system call.
//!
//! A thread spins if its registers and its memory return to exactly the same state. Since nothing
//! else runs, it would then loop for ever, and the number of iterations cannot matter. It is parked
//! at a point that depends on the loop alone. So real time decides when we check, but never whether
//! or where a thread is parked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::instructions::without_resume_flag;
use super::ptrace::{Registers, Status, Tid, words};
use super::{Memory, PAGE};

const FEWEST_STEPS: usize = 32;
const STEPS_PER_MILLISECOND: usize = 4;

pub(super) enum SpinCheck {
    /// The thread is stopped at its loop's parking point, with these registers.
    Spins(Box<Registers>),
    /// It was not seen to spin.
    Works,
    /// It stopped for another reason, which the caller must handle.
    Stopped(Status),
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Exit {
        Exit(Err(error))
    }
}

/// Ends a check for a spin early, with its result.
struct Exit(io::Result<SpinCheck>);

const WORKS: Exit = Exit(Ok(SpinCheck::Works));

/// The state of spin detection during one turn of a thread.
#[derive(Default)]
pub(super) struct SpinDetector {
    /// The processor time that the turn has used, not counting the checks.
    pub(super) worked: Duration,
    /// The process's processor time when the last check ended.
    resumed_at: Option<Duration>,
}

impl SpinDetector {
    /// Single-steps the interrupted `thread` in search of a loop. The step limit grows with the
    /// time since the last check, so that checking takes a small share of the time.
    pub(super) fn look(&mut self, thread: Tid, memory: Memory) -> io::Result<SpinCheck> {
        let now = memory.0.processor_time()?;
        let worked = now.saturating_sub(self.resumed_at.unwrap_or(now));
        let longest = FEWEST_STEPS + worked.as_millis() as usize * STEPS_PER_MILLISECOND;
        let look = Stepper { thread, memory }.park(longest).map_or_else(|exit| exit.0, Ok);
        (self.worked, self.resumed_at) = (self.worked + worked, memory.0.processor_time().ok());
        look
    }
}

struct Stepper {
    thread: Tid,
    memory: Memory,
}

impl Stepper {
    fn park(&self, longest: usize) -> Result<SpinCheck, Exit> {
        // A step could restart a call that was interrupted.
        if self.thread.registers()?.orig_rax != u64::MAX {
            return Err(WORKS);
        }
        let start = self.registers()?;
        self.lap(start, longest)?;
        let before = self.hash_of_state()?;
        let lap = self.lap(start, longest)?;
        if self.hash_of_state()? != before {
            return Err(WORKS);
        }
        // Park at the smallest register values that occur only once per iteration. They identify
        // one state, memory included, wherever the thread was interrupted.
        let mut counts = BTreeMap::new();
        lap.into_iter().for_each(|state| *counts.entry(state).or_insert(0) += 1);
        let (least, _) = counts.into_iter().find(|(_, count)| *count == 1).ok_or(WORKS)?;
        let mut registers = start;
        while words(registers) != least {
            registers = self.step(registers)?;
        }
        Ok(SpinCheck::Spins(Box::new(registers)))
    }

    /// Steps until the registers are `start` again, and returns the states on the way.
    fn lap(&self, start: Registers, longest: usize) -> Result<Vec<[u64; 27]>, Exit> {
        let (mut states, mut registers) = (Vec::new(), start);
        while states.len() < longest {
            registers = self.step(registers)?;
            states.push(words(registers));
            if words(registers) == words(start) {
                return Ok(states);
            }
        }
        Err(WORKS)
    }

    fn registers(&self) -> io::Result<Registers> {
        Ok(without_resume_flag(self.thread.registers()?))
    }

    fn step(&self, from: Registers) -> Result<Registers, Exit> {
        // `syscall`, `pushf` and `popf` would show the program the trap flag, and `int3` is its own.
        let code = self.memory.get(from.rip).unwrap_or([0xcc, 0]);
        if matches!(code, [0x0f_u8, 0x05] | [0x9c | 0x9d | 0xcc, _]) {
            return Err(WORKS);
        }
        self.thread.step(0)?;
        match self.thread.wait()? {
            Status::Signal(libc::SIGTRAP) => Ok(self.registers()?),
            other => Err(Exit(Ok(SpinCheck::Stopped(other)))),
        }
    }

    /// A hash of the vector registers and of each writable page that is in use.
    fn hash_of_state(&self) -> io::Result<u64> {
        const PAGES_AT_ONCE: u64 = 4096;
        let page_map = File::open(format!("/proc/{}/pagemap", self.thread.0))?;
        let mut hash = xxh3_64(&self.thread.vector_registers()?);
        let mut page = [0; PAGE as usize];
        for region in self.memory.regions()?.iter().filter(|it| it.permissions.contains('w')) {
            let pages = region.start / PAGE..region.end / PAGE;
            for first in pages.clone().step_by(PAGES_AT_ONCE as usize) {
                let mut entries = vec![0_u64; PAGES_AT_ONCE.min(pages.end - first) as usize];
                page_map.read_exact_at(bytemuck::cast_slice_mut(&mut entries), first * 8)?;
                // The top two bits say "present" and "swapped".
                for (number, _) in (first..).zip(entries).filter(|(_, entry)| entry >> 62 != 0) {
                    if self.memory.read(number * PAGE, &mut page).is_ok() {
                        hash = xxh3_64_with_seed(&page, hash);
                    }
                }
            }
        }
        Ok(hash)
    }
}
