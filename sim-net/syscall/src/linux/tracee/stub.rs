//! The stub: a tiny executable that stays mapped in every process.
//!
//! Its four pages hold the gadget, which makes a real system call for the supervisor; a vDSO,
//! which reads the virtual clock without a stop; that clock; and room for the arguments of calls.

use std::arch::global_asm;

use super::PAGE;

const STUB: u64 = 0x5200_0000_0000;
pub(crate) const VDSO: u64 = STUB + PAGE;
/// Three words: the monotonic time, the wall clock's lead over it, and the readings that are left.
pub(super) const CLOCK: u64 = STUB + 2 * PAGE;
pub(super) const SCRATCH: u64 = STUB + 3 * PAGE;

/// Where the code starts in each of the two ELF images.
const CODE: u64 = 1024;
/// `syscall; int3`, and then the entry point: `exit_group`, in case nobody takes the stub over.
const STUB_CODE: [u8; 10] = [0x0f, 0x05, 0xcc, 0xb8, 231, 0, 0, 0, 0x0f, 0x05];
pub(super) const GADGET: u64 = STUB + CODE;
pub(super) const GADGET_TRAP: u64 = GADGET + 2;
const ENTRY: u64 = GADGET + 3;

/// The nanoseconds that pass at each reading of the clock.
pub(super) const CLOCK_READ_COST: u64 = 50;
/// A bit for each clock id that tells the date.
pub(crate) const WALL_CLOCKS: u32 =
    1 << libc::CLOCK_REALTIME | 1 << libc::CLOCK_REALTIME_COARSE | 1 << libc::CLOCK_TAI;
const STEADY_CLOCKS: u32 = 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME;

// `clock_gettime`. It makes the system call for other clocks, and when no readings are left, so
// that a loop on the clock lets other threads run.
global_asm!(
    ".pushsection .rodata",
    ".globl sim_syscall_clock_code",
    ".hidden sim_syscall_clock_code",
    "sim_syscall_clock_code:",
    "    cmp edi, 31",
    "    ja 3f",
    "    mov eax, {known}",
    "    bt eax, edi",
    "    jnc 3f",
    "    movabs r8, {clock}",
    "    dec qword ptr [r8 + 16]",
    "    js 3f",
    "    add qword ptr [r8], {cost}",
    "    mov rax, [r8]",
    "    mov ecx, {wall}",
    "    bt ecx, edi",
    "    jnc 2f",
    "    add rax, [r8 + 8]",
    "2:  xor edx, edx",
    "    mov ecx, 1000000000",
    "    div rcx",
    "    mov [rsi], rax",
    "    mov [rsi + 8], rdx",
    "    xor eax, eax",
    "    ret",
    "3:  mov eax, {number}",
    "    syscall",
    "    ret",
    ".org sim_syscall_clock_code + 128",
    ".popsection",
    known = const WALL_CLOCKS | STEADY_CLOCKS,
    wall = const WALL_CLOCKS,
    clock = const CLOCK,
    cost = const CLOCK_READ_COST,
    number = const libc::SYS_clock_gettime,
);

// SAFETY: the assembly above defines the symbol as 128 read-only bytes.
unsafe extern "C" {
    safe static sim_syscall_clock_code: [u8; 128];
}

const READ: u64 = 4;
const READ_WRITE: u64 = 6;
const READ_EXECUTE: u64 = 5;

/// The stub's file.
pub(super) fn executable() -> Vec<u8> {
    let segments = [
        segment(libc::PT_LOAD, READ_EXECUTE, 0, STUB, 2 * PAGE, 2 * PAGE),
        segment(libc::PT_LOAD, READ_WRITE, 0, SCRATCH, 0, PAGE),
        segment(libc::PT_GNU_STACK, READ_WRITE, 0, 0, 0, 0),
    ];
    let mut file = image(libc::ET_EXEC, ENTRY, &segments);
    place(&mut file, CODE, &STUB_CODE);
    file.extend(vdso());
    file
}

/// A shared object with one function. glibc ignores one that has more than one loaded segment.
fn vdso() -> Vec<u8> {
    const NAMES: &[u8] = b"\0__vdso_clock_gettime\0LINUX_2.6\0";
    const VERSION_NAME: u32 = 22;
    const VERSION_HASH: u32 = 0x03ae_75f6;
    let [dynamic, hash, symbols, names, versions, definition] = [256, 512, 640, 768, 832, 896];
    let tags: [[u64; 2]; 9] = [
        [4, hash],                 // DT_HASH
        [5, names],                // DT_STRTAB
        [6, symbols],              // DT_SYMTAB
        [10, NAMES.len() as u64],  // DT_STRSZ
        [11, 24],                  // DT_SYMENT
        [0x6fff_fff0, versions],   // DT_VERSYM
        [0x6fff_fffc, definition], // DT_VERDEF
        [0x6fff_fffd, 1],          // DT_VERDEFNUM
        [0, 0],
    ];
    let size = size_of_val(&tags) as u64;
    let segments = [
        segment(libc::PT_LOAD, READ_EXECUTE, 0, 0, PAGE, PAGE),
        segment(libc::PT_DYNAMIC, READ, dynamic, dynamic, size, size),
    ];
    // The name's offset, "global function", and any section but "undefined".
    let function = 1 | 0x12 << 32 | 1 << 48;
    let mut file = image(libc::ET_DYN, 0, &segments);
    place(&mut file, dynamic, &tags);
    // One bucket, which leads to the second of two symbols.
    place(&mut file, hash, &[1_u32, 2, 1, 0, 0]);
    place(&mut file, symbols, &[0, 0, 0, function, CODE, sim_syscall_clock_code.len() as u64]);
    place(&mut file, names, NAMES);
    // The function has version 2, which is the one that is defined.
    place(&mut file, versions, &[0_u16, 2]);
    place(&mut file, definition, &[1, 2 | 1 << 16, VERSION_HASH, 20, 0, VERSION_NAME, 0]);
    place(&mut file, CODE, &sim_syscall_clock_code);
    file
}

/// A program header.
fn segment(kind: u32, flags: u64, offset: u64, address: u64, stored: u64, size: u64) -> [u64; 7] {
    [u64::from(kind) | flags << 32, offset, address, address, stored, size, PAGE]
}

/// One page that starts with an ELF header for x86-64, and its program headers.
fn image(kind: u16, entry: u64, segments: &[[u64; 7]]) -> Vec<u8> {
    let mut file = vec![0; PAGE as usize];
    place(&mut file, 0, b"\x7fELF\x02\x01\x01");
    place(&mut file, 16, &[kind, libc::EM_X86_64, 1]);
    place(&mut file, 24, &[entry, 64]);
    place(&mut file, 52, &[64, 56, segments.len() as u16]);
    place(&mut file, 64, segments);
    file
}

fn place<T: bytemuck::Pod>(file: &mut [u8], offset: u64, values: &[T]) {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    file[offset as usize..][..bytes.len()].copy_from_slice(bytes);
}
