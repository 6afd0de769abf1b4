//! The seccomp filter: which calls reach the kernel, and which stop for the supervisor.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
use syscalls::Sysno;

use super::stub::GADGET_TRAP;

/// Calls that touch only the caller's own memory and registers.
const ALLOWED: [Sysno; 6] = [
    Sysno::munmap,
    Sysno::mprotect,
    Sysno::mremap,
    Sysno::rt_sigreturn,
    Sysno::sigaltstack,
    Sysno::arch_prctl,
];

/// Calls that fail with `ENOSYS`, as they do in containers, so every runtime has a fallback. The
/// filter returns the error itself, because a container's own seccomp refusal would take precedence
/// over a stop for the supervisor.
const ABSENT: [Sysno; 4] = [Sysno::clone3, Sysno::rseq, Sysno::io_uring_setup, Sysno::io_setup];

/// The kinds of `madvise` that leave a fork's memory complete.
const ALLOWED_ADVICE: [i32; 5] = [
    libc::MADV_DONTNEED,
    libc::MADV_FREE,
    libc::MADV_NOHUGEPAGE,
    libc::MADV_DONTDUMP,
    libc::MADV_DODUMP,
];

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const INSTRUCTION: u32 = 8;
const ARGUMENTS: u32 = 16;

/// A `sock_filter`.
type Instruction = u64;

const ALLOW: Instruction = instruction(BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW);
const STOP: Instruction = instruction(BPF_RET, 0, 0, libc::SECCOMP_RET_TRACE);
const KILL: Instruction = instruction(BPF_RET, 0, 0, libc::SECCOMP_RET_KILL_PROCESS);
const REFUSE: Instruction =
    instruction(BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

const fn instruction(code: u32, skip_if_true: u8, skip_if_false: u8, operand: u32) -> Instruction {
    code as u64
        | (skip_if_true as u64) << 16
        | (skip_if_false as u64) << 24
        | (operand as u64) << 32
}

fn load(offset: u32) -> Instruction {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)
}

/// Runs `then` if the loaded word passes `test` against `operand`, and otherwise skips it.
fn when(test: u32, operand: u32, then: &[Instruction]) -> Vec<Instruction> {
    [&[instruction(BPF_JMP | test, 0, then.len() as u8, operand)], then].concat()
}

fn when_call(call: Sysno, then: &[Instruction]) -> Vec<Instruction> {
    when(BPF_JEQ, call.id() as u32, then)
}

pub(super) fn program() -> Vec<Instruction> {
    let mut code = vec![load(ARCHITECTURE)];
    code.extend([instruction(BPF_JMP | BPF_JEQ, 1, 0, AUDIT_ARCH_X86_64), KILL]);

    let mut gadget = vec![load(INSTRUCTION + 4)];
    gadget.extend(when(BPF_JEQ, (GADGET_TRAP >> 32) as u32, &[ALLOW]));
    code.push(load(INSTRUCTION));
    code.extend(when(BPF_JEQ, GADGET_TRAP as u32, &gadget));

    code.push(load(NUMBER));
    code.extend(ALLOWED.into_iter().flat_map(|call| when_call(call, &[ALLOW])));
    code.extend(ABSENT.into_iter().flat_map(|call| when_call(call, &[REFUSE])));

    // Only private, anonymous memory needs nothing from the supervisor.
    let mut map = vec![load(ARGUMENTS + 3 * 8)];
    map.extend(when(BPF_JSET, libc::MAP_SHARED as u32, &[STOP]));
    map.extend(when(BPF_JSET, libc::MAP_ANONYMOUS as u32, &[ALLOW]));
    map.push(STOP);
    code.extend(when_call(Sysno::mmap, &map));

    let mut advise = vec![load(ARGUMENTS + 2 * 8)];
    advise.extend(ALLOWED_ADVICE.into_iter().flat_map(|kind| when(BPF_JEQ, kind as u32, &[ALLOW])));
    code.extend(when_call(Sysno::madvise, &advise));
    code.push(STOP);
    code
}
