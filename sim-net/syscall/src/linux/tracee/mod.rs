//! Real processes under ptrace. All of the crate's `unsafe` code is in this module.
//!
//! No program is started by a real `execve`. One *stub* process is prepared for each of our
//! threads, with a seccomp filter, a fixed address space and no descriptors. Every other process is
//! a fork of it, into which the loader maps a program. Each is a real child of our thread, whatever
//! its simulated parent, so the kernel sends no signal between them and leaves no orphan.

mod filter;
mod instructions;
mod memory;
mod process;
mod processor;
mod ptrace;
mod spin;
mod stub;
mod thread;
mod tracer;
mod watchdog;

pub(crate) use instructions::auxiliary_value;
pub(crate) use memory::{Memory, Region};
pub(crate) use process::Tracee;
pub(crate) use processor::on_one_processor;
pub(crate) use stub::{VDSO, WALL_CLOCKS};
pub(crate) use thread::{Event, Resume, Thread};
pub(crate) use tracer::{Tracer, memory_file};

pub(crate) const PAGE: u64 = 4096;
/// Where a position-independent program is mapped.
pub(crate) const PROGRAM: u64 = 0x5000_0000_0000;
/// Where its dynamic linker is mapped.
pub(crate) const INTERPRETER: u64 = 0x5080_0000_0000;
/// Where `brk` starts.
pub(crate) const HEAP: u64 = 0x5100_0000_0000;
/// The top of the main thread's stack. Everything above is reserved, because the kernel randomises
/// it, and so `mmap` allocates downwards from the stack.
pub(crate) const TOP: u64 = 0x5400_0000_0000;
pub(crate) const STACK_SIZE: u64 = 8 << 20;

/// The bit of `signal` in a signal set.
pub(crate) const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// Signals that are never really blocked. The supervisor causes them, by stepping and by making
/// instructions fault, and the kernel answers a blocked fault by resetting the signal's handler.
pub(crate) const NEVER_BLOCKED: u64 = bit(libc::SIGSEGV) | bit(libc::SIGTRAP);
