//! What one of our threads needs in order to trace: a stub to fork, a clock page and a watchdog.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use syscalls::Sysno;

use super::ptrace::{self, Registers, Status, Tid, check};
use super::stub::{self, CLOCK, SCRATCH};
use super::watchdog::Watchdog;
use super::{PAGE, STACK_SIZE, TOP, Thread, Tracee, filter};

const END_OF_MEMORY: u64 = 0x7fff_ffff_f000;
const ARCH_SET_CPUID: u64 = 0x1012;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Tracer>>> = const { RefCell::new(None) };
}

/// The tracing state of one of our threads. The kernel lets only the thread that attached to a
/// process trace it, so each thread has its own.
pub(crate) struct Tracer {
    stub: (Tracee, Thread),
    pub(super) clock: ClockPage,
    pub(super) watchdog: Watchdog,
}

/// A file that is only in memory, and so needs no cleaning up however we end.
pub(crate) fn memory_file() -> io::Result<File> {
    Ok(memfd_create("sim-syscall", MemfdFlags::CLOEXEC)?.into())
}

impl Tracer {
    /// The current thread's tracer, which is made on first use.
    pub(crate) fn current() -> io::Result<Rc<Tracer>> {
        CURRENT.with_borrow_mut(|current| match current {
            Some(tracer) => Ok(Rc::clone(tracer)),
            None => Ok(Rc::clone(current.insert(Rc::new(Tracer::new()?)))),
        })
    }

    fn new() -> io::Result<Tracer> {
        // The supervisor holds a real descriptor for each file that a program has open, so raise
        // its limit.
        let most_files = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
        let (stub, clock) = (start_stub()?, ClockPage::new()?);
        prepare(&stub.1, &clock.file)?;
        Ok(Tracer { stub, clock, watchdog: Watchdog::start()? })
    }

    /// A new process that has a stack, and no program yet.
    pub(crate) fn empty_process(&self) -> io::Result<(Tracee, Thread)> {
        Tracee::fork(&self.stub.1, false)
    }

    /// Waits for the one thread that runs.
    pub(super) fn wait_for(&self, thread: Tid) -> io::Result<Status> {
        loop {
            // The death of a first thread is reported only after the others have been waited for.
            let (tid, status) = ptrace::wait(-self.stub.0.leader.0)?;
            if tid == thread {
                return Ok(status);
            }
        }
    }
}

fn start_stub() -> io::Result<(Tracee, Thread)> {
    let mut executable = memory_file()?;
    executable.write_all(&stub::executable())?;
    let mut command = Command::new(format!("/proc/self/fd/{}", executable.as_raw_fd()));
    command.arg0("sim-syscall").env_clear().current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own it gets no signal from the terminal.
    command.process_group(0);
    let in_child = || {
        // With no limit on the stack, the kernel would allocate upwards.
        setrlimit(
            Resource::Stack,
            Rlimit { current: Some(STACK_SIZE), ..getrlimit(Resource::Stack) },
        )?;
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        // SAFETY: this request uses no pointer.
        check(unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize) }).map(drop)
    };
    // SAFETY: the closure only makes system calls, which is safe between `fork` and `exec`.
    let tid = Tid(unsafe { command.pre_exec(in_child) }.spawn()?.id().cast_signed());
    let tracee = Tracee::new(tid);
    tid.wait()?;
    tid.set_options(
        libc::PTRACE_O_EXITKILL
            | libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK,
    )?;
    tid.set_signal_mask(0)?;
    let registers = Registers { orig_rax: u64::MAX, rax: 0, ..tid.registers()? };
    Ok((tracee, Thread { process: tid, tid, registers }))
}

/// Gives the stub what all its forks inherit.
fn prepare(stub: &Thread, clock: &File) -> io::Result<()> {
    let map = |address, size, protection: i32, flags: i32, file| {
        let flags = (flags | MAP_FIXED) as u64;
        stub.call_checked(Sysno::mmap, &[address, size, protection as u64, flags, file])
    };
    let (writable, private) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    stub.with_file(clock.as_fd(), libc::O_RDWR, |file| {
        map(CLOCK, PAGE, writable, libc::MAP_SHARED, file)
    })?;
    // Reserve the randomised top of the address space. Disabling randomisation with `personality`
    // would be simpler, but containers refuse that call.
    map(TOP, END_OF_MEMORY - TOP, libc::PROT_NONE, private, 0)?;
    map(TOP - STACK_SIZE, STACK_SIZE, writable, private, 0)?;
    map(TOP - STACK_SIZE - PAGE, PAGE, libc::PROT_NONE, private, 0)?;

    stub.call_checked(Sysno::prctl, &[libc::PR_SET_TSC as u64, libc::PR_TSC_SIGSEGV as u64])?;
    // Not every processor can make `cpuid` fault. A program that then uses `rdrand` does not
    // repeat, which the sweep reports.
    stub.call(Sysno::arch_prctl, &[ARCH_SET_CPUID, 0])?;

    let code = filter::program();
    let program = [&[code.len() as u64, SCRATCH + 16], &code[..]].concat();
    let program = stub.write_scratch(bytemuck::cast_slice(&program))?;
    let mode = libc::SECCOMP_SET_MODE_FILTER.into();
    stub.call_checked(Sysno::prctl, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
    stub.call_checked(Sysno::seccomp, &[mode, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, program])
        .map(drop)
}

/// The page that every process maps at [`CLOCK`]. Only one of them runs at a time, and the page is
/// set for each turn.
pub(super) struct ClockPage {
    file: File,
    words: NonNull<[AtomicU64; 3]>,
}

impl ClockPage {
    fn new() -> io::Result<ClockPage> {
        let file = memory_file()?;
        file.set_len(PAGE)?;
        let (access, descriptor) = (PROT_READ | PROT_WRITE, file.as_raw_fd());
        // SAFETY: a mapping at an address of the kernel's choosing replaces nothing.
        let address = unsafe {
            libc::mmap(ptr::null_mut(), PAGE as usize, access, libc::MAP_SHARED, descriptor, 0)
        };
        let words = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        Ok(ClockPage { words: words.ok_or_else(io::Error::last_os_error)?, file })
    }

    fn words(&self) -> &[AtomicU64; 3] {
        // SAFETY: the page is mapped until `drop`, and atomics allow other processes to write it.
        unsafe { self.words.as_ref() }
    }

    pub(super) fn set(&self, now: u64, wall_lead: u64, readings: u64) {
        for (word, value) in self.words().iter().zip([now, wall_lead, readings]) {
            word.store(value, Relaxed);
        }
    }

    pub(super) fn now(&self) -> u64 {
        self.words()[0].load(Relaxed)
    }

    pub(super) fn count_reading(&self, cost: u64) {
        self.words()[0].fetch_add(cost, Relaxed);
        self.words()[2].fetch_sub(1, Relaxed);
    }

    pub(super) fn is_used_up(&self) -> bool {
        self.words()[2].load(Relaxed).cast_signed() < 0
    }
}

impl Drop for ClockPage {
    fn drop(&mut self) {
        // SAFETY: `new` mapped the page, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.words.as_ptr().cast(), PAGE as usize) };
    }
}
