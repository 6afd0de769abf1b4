//! Emulates `rdtsc`, `rdtscp` and `cpuid`, which would reveal the real machine and are made to
//! fault.

use std::arch::x86_64::__cpuid_count;
use std::cell::RefCell;
use std::collections::BTreeMap;

use super::ptrace::Registers;

const RESUME_FLAG: u64 = 1 << 16;

thread_local! {
    /// Cached results, because `cpuid` is slow in a virtual machine.
    static LEAVES: RefCell<BTreeMap<(u32, u32), [u32; 4]>> = const { RefCell::new(BTreeMap::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Faulting {
    Rdtsc,
    Rdtscp,
    Cpuid,
}

impl Faulting {
    pub(super) fn decode(code: [u8; 3]) -> Option<Faulting> {
        match code {
            [0x0f, 0x31, _] => Some(Faulting::Rdtsc),
            [0x0f, 0x01, 0xf9] => Some(Faulting::Rdtscp),
            [0x0f, 0xa2, _] => Some(Faulting::Cpuid),
            _ => None,
        }
    }

    /// Does to `registers` what the instruction would. The time-stamp counter counts nanoseconds.
    pub(super) fn emulate(self, registers: &mut Registers, now: u64) {
        let Registers { rax, rbx, rcx, rdx, .. } = registers;
        match self {
            Faulting::Rdtsc => (*rax, *rdx) = (now & 0xffff_ffff, now >> 32),
            Faulting::Rdtscp => (*rax, *rcx, *rdx) = (now & 0xffff_ffff, 0, now >> 32),
            Faulting::Cpuid => {
                [*rax, *rbx, *rcx, *rdx] = cpuid(*rax as u32, *rcx as u32).map(u64::from)
            }
        }
        registers.rip += if self == Faulting::Rdtscp { 3 } else { 2 };
        *registers = without_resume_flag(*registers);
    }
}

/// The processor sets this flag at a fault or an interrupt, and no program can see it.
pub(super) fn without_resume_flag(registers: Registers) -> Registers {
    Registers { eflags: registers.eflags & !RESUME_FLAG, ..registers }
}

/// The real result, without the core's number and without nondeterministic features such as
/// `rdrand`.
fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    const RDRAND: u32 = 1 << 30;
    const RDSEED_AND_TRANSACTIONS: u32 = 1 << 18 | 1 << 11;
    const RDPID_AND_TIMED_PAUSE: u32 = 1 << 22 | 1 << 5;
    let subleaf = if leaf < 4 { 0 } else { subleaf };
    LEAVES.with_borrow_mut(|leaves| {
        *leaves.entry((leaf, subleaf)).or_insert_with(|| {
            let real = __cpuid_count(leaf, subleaf);
            let [a, b, c, d] = [real.eax, real.ebx, real.ecx, real.edx];
            match (leaf, subleaf) {
                (1, _) => [a, b & 0xff_ffff, c & !RDRAND, d],
                (7, 0) => [a, b & !RDSEED_AND_TRANSACTIONS, c & !RDPID_AND_TIMED_PAUSE, d],
                (0xb | 0x1f | 0x8000_0026, _) => [a, b, c, 0],
                (0x8000_001e, _) => [0, b & !0xff, c & !0xff, d],
                _ => [a, b, c, d],
            }
        })
    })
}

/// What the kernel told our own process under this `AT_` key.
pub(crate) fn auxiliary_value(key: u64) -> u64 {
    // SAFETY: the function takes any number.
    unsafe { libc::getauxval(key) }
}
