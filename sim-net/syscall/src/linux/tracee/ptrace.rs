//! Safe wrappers of `ptrace`, `waitpid` and `tgkill`.

use std::ffi::c_int;
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{pid_t, user_regs_struct};

/// The kind of register set that holds the vector registers.
const NT_X86_XSTATE: usize = 0x202;
const WAIT_FLAGS: c_int = libc::__WALL | libc::__WNOTHREAD;

pub(super) type Registers = user_regs_struct;

/// The real id of a thread that the current thread traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tid(pub(super) pid_t);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    /// Stopped by the seccomp filter, before the call.
    Call,
    /// Stopped at a `clone`.
    Cloned,
    /// Stopped before this signal is delivered.
    Signal(c_int),
    /// Ended by this signal.
    Dead(c_int),
}

pub(super) fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The registers as words, to compare them.
pub(super) fn words(registers: Registers) -> [u64; 27] {
    // SAFETY: the struct is 27 `u64`s with no padding, and the compiler checks the size.
    unsafe { mem::transmute(registers) }
}

/// Waits for `who`, a thread id or a negated process group, among the current thread's children.
pub(super) fn wait(who: pid_t) -> io::Result<(Tid, Status)> {
    let mut status = 0;
    let tid = loop {
        // SAFETY: `status` is valid for the write.
        match check(unsafe { libc::waitpid(who, &raw mut status, WAIT_FLAGS) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break Tid(result? as pid_t),
        }
    };
    let status = match status >> 16 {
        _ if !libc::WIFSTOPPED(status) => Status::Dead(libc::WTERMSIG(status)),
        0 => Status::Signal(libc::WSTOPSIG(status)),
        libc::PTRACE_EVENT_SECCOMP => Status::Call,
        _ => Status::Cloned,
    };
    Ok((tid, status))
}

impl Tid {
    /// # Safety
    ///
    /// `data` must be valid for whatever `request` reads or writes through it.
    unsafe fn request<T>(self, request: u32, address: usize, data: *mut T) -> io::Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { libc::ptrace(request as _, self.0, address, data) }).map(drop)
    }

    fn command(self, request: u32, value: c_int) -> io::Result<()> {
        // SAFETY: the requests that are made through this function take a number, not a pointer.
        unsafe { self.request(request, 0, ptr::without_provenance_mut::<u8>(value as usize)) }
    }

    pub(super) fn set_options(self, options: c_int) -> io::Result<()> {
        self.command(libc::PTRACE_SETOPTIONS as _, options)
    }

    /// Lets the thread run. After a [`Status::Signal`], it receives `signal` unless that is zero.
    pub(super) fn resume(self, signal: c_int) -> io::Result<()> {
        self.command(libc::PTRACE_CONT as _, signal)
    }

    /// Like [`resume`](Self::resume), for one instruction, or up to the signal's handler.
    pub(super) fn step(self, signal: c_int) -> io::Result<()> {
        self.command(libc::PTRACE_SINGLESTEP as _, signal)
    }

    pub(super) fn wait(self) -> io::Result<Status> {
        Ok(wait(self.0)?.1)
    }

    pub(super) fn registers(self) -> io::Result<Registers> {
        let mut words = [0_u64; 27];
        // SAFETY: the kernel writes one `user_regs_struct`, which has the layout of `words`.
        unsafe {
            self.request(libc::PTRACE_GETREGS as _, 0, &raw mut words)?;
            Ok(mem::transmute::<[u64; 27], Registers>(words))
        }
    }

    pub(super) fn set_registers(self, mut registers: Registers) -> io::Result<()> {
        // SAFETY: the kernel reads one `user_regs_struct`.
        unsafe { self.request(libc::PTRACE_SETREGS as _, 0, &raw mut registers) }
    }

    pub(super) fn vector_registers(self) -> io::Result<Vec<u8>> {
        let mut state = vec![0; 16 << 10];
        let length = self.transfer_vectors(libc::PTRACE_GETREGSET as _, &mut state)?;
        state.truncate(length);
        Ok(state)
    }

    pub(super) fn set_vector_registers(self, mut state: Vec<u8>) -> io::Result<()> {
        self.transfer_vectors(libc::PTRACE_SETREGSET as _, &mut state).map(drop)
    }

    fn transfer_vectors(self, request: u32, state: &mut [u8]) -> io::Result<usize> {
        let mut vector = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel stays within the `iovec`, which covers `state`.
        unsafe { self.request(request, NT_X86_XSTATE, &raw mut vector)? };
        Ok(vector.iov_len)
    }

    pub(super) fn signal_mask(self) -> io::Result<u64> {
        let mut mask = 0_u64;
        // SAFETY: the kernel writes as many bytes as the address says.
        unsafe { self.request(libc::PTRACE_GETSIGMASK as _, 8, &raw mut mask)? };
        Ok(mask)
    }

    pub(super) fn set_signal_mask(self, mut mask: u64) -> io::Result<()> {
        // SAFETY: the kernel reads as many bytes as the address says.
        unsafe { self.request(libc::PTRACE_SETSIGMASK as _, 8, &raw mut mask) }
    }

    /// The `si_code` of the signal at which the thread has stopped.
    pub(super) fn signal_code(self) -> io::Result<c_int> {
        let mut info = [0; 32];
        // SAFETY: the kernel writes one `siginfo_t`, which is 128 bytes.
        unsafe { self.request::<[i32; 32]>(libc::PTRACE_GETSIGINFO as _, 0, &raw mut info)? };
        Ok(info[2])
    }

    pub(super) fn set_signal_info(self, mut info: [i32; 32]) -> io::Result<()> {
        // SAFETY: the kernel reads one `siginfo_t`, which is 128 bytes.
        unsafe { self.request(libc::PTRACE_SETSIGINFO as _, 0, &raw mut info) }
    }

    /// Whether the id still names a child of the current thread, and so has not been reused by an
    /// unrelated process.
    pub(super) fn is_our_child(self) -> bool {
        let mut info = mem::MaybeUninit::zeroed();
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | WAIT_FLAGS;
        // SAFETY: `info` is valid for the write.
        unsafe { libc::waitid(libc::P_PID, self.0 as _, info.as_mut_ptr(), flags) == 0 }
    }

    /// The processor time that the process with this id has used.
    pub(super) fn processor_time(self) -> io::Result<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each pointer is valid for its write.
        let failed = unsafe {
            libc::clock_getcpuclockid(self.0, &raw mut clock) != 0
                || libc::clock_gettime(clock, &raw mut time) != 0
        };
        let time = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
        if failed { Err(io::ErrorKind::NotFound.into()) } else { Ok(time) }
    }

    /// Sends `signal` to this thread of `process`, if it still exists.
    pub(super) fn send(self, process: Tid, signal: c_int) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, process.0, self.0, signal) };
    }

    /// Waits until a thread that is ending has gone.
    pub(super) fn reap(self) {
        while self.wait().is_ok_and(|status| !matches!(status, Status::Dead(_))) {
            let _ = self.resume(0);
        }
    }
}
