//! One stopped thread: running its code, and making real calls on its behalf.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use syscalls::Sysno;

use super::instructions::Faulting;
use super::ptrace::{Registers, Status, Tid};
use super::spin::{SpinCheck, SpinDetector};
use super::stub::{CLOCK_READ_COST, GADGET, GADGET_TRAP, SCRATCH};
use super::{Memory, NEVER_BLOCKED, Tracer, bit};

/// How many times a thread may read the clock in one turn.
const READINGS_PER_TURN: u64 = 200;
/// Where a signal's frame keeps the mask that the handler's return restores.
const SAVED_MASK: u64 = 304;

/// A thread that is stopped, except during a call of one of its methods.
#[derive(Clone)]
pub(crate) struct Thread {
    pub(super) process: Tid,
    pub(super) tid: Tid,
    /// What the program will see when the thread next runs. The real registers are scratch.
    pub(super) registers: Registers,
}

/// The inputs for one turn of a thread.
pub(crate) struct Resume<'a> {
    pub(crate) tracer: &'a Tracer,
    /// The monotonic clock, which readings advance.
    pub(crate) now: &'a mut u64,
    pub(crate) wall_lead: u64,
    /// The signals for which the process has handlers.
    pub(crate) handled: u64,
    /// How much processor time the turn may take.
    pub(crate) limit: Duration,
}

/// Why a turn ended.
pub(crate) enum Event {
    Call {
        number: u64,
        arguments: [u64; 6],
    },
    /// It has used up its readings of the time-stamp counter.
    Polls,
    /// It spins until another thread changes memory.
    Spins,
    /// This signal ends its process.
    Fatal(i32),
    Stuck,
}

impl Thread {
    pub(crate) fn memory(&self) -> Memory {
        Memory(self.process)
    }

    /// Sets the result of the call at which the thread has stopped.
    pub(crate) fn finish_call(&mut self, result: i64) {
        self.registers.rax = result as u64;
    }

    /// Has the thread make the call, whose number is `number`, again.
    pub(crate) fn repeat_call(&mut self, number: u64) {
        self.registers.rax = number;
        self.registers.rip -= 2;
    }

    /// Has the thread start a program, with every other register zero.
    pub(crate) fn start_at(&mut self, entry: u64, stack: u64) {
        (self.registers.rip, self.registers.rsp) = (entry, stack);
    }

    /// Gives a thread that was just cloned its own stack and thread-local storage.
    pub(crate) fn detach(&mut self, stack: Option<u64>, storage: Option<u64>) {
        self.registers.rax = 0;
        self.registers.rsp = stack.unwrap_or(self.registers.rsp);
        self.registers.fs_base = storage.unwrap_or(self.registers.fs_base);
    }

    pub(crate) fn signal_mask(&self) -> io::Result<u64> {
        self.tid.signal_mask()
    }

    pub(crate) fn set_signal_mask(&self, mask: u64) -> io::Result<()> {
        self.tid.set_signal_mask(mask & !NEVER_BLOCKED)
    }

    /// Runs the program's code until it needs the supervisor.
    pub(crate) fn run(&mut self, resume: Resume<'_>) -> io::Result<Event> {
        let tracer = resume.tracer;
        tracer.clock.set(*resume.now, resume.wall_lead, READINGS_PER_TURN);
        self.tid.set_registers(self.registers)?;
        let event = tracer.watchdog.watch(self.process, self.tid, || self.run_to_event(&resume));
        *resume.now = tracer.clock.now();
        self.registers.orig_rax = u64::MAX;
        event
    }

    fn run_to_event(&mut self, resume: &Resume<'_>) -> io::Result<Event> {
        let tracer = resume.tracer;
        let (mut signal, mut detector) = (0, SpinDetector::default());
        loop {
            self.tid.resume(std::mem::take(&mut signal))?;
            let mut status = tracer.wait_for(self.tid)?;
            if status == Status::Signal(libc::SIGSTOP) {
                match tracer.watchdog.pause(|| detector.look(self.tid, self.memory()))? {
                    SpinCheck::Works if detector.worked > resume.limit => return Ok(Event::Stuck),
                    SpinCheck::Works => continue,
                    SpinCheck::Stopped(other) => status = other,
                    SpinCheck::Spins(registers) => {
                        self.registers = *registers;
                        return Ok(Event::Spins);
                    }
                }
            }
            let fault = match status {
                Status::Call => {
                    self.registers = self.tid.registers()?;
                    let Registers { orig_rax, rdi, rsi, rdx, r10, r8, r9, .. } = self.registers;
                    let arguments = [rdi, rsi, rdx, r10, r8, r9];
                    return Ok(Event::Call { number: orig_rax, arguments });
                }
                Status::Dead(signal) => return Ok(Event::Fatal(signal)),
                // Signals that the program sends itself never reach the kernel, so any that a
                // process sent is from outside the simulation.
                Status::Signal(fault) if self.tid.signal_code()? > 0 => fault,
                _ => continue,
            };
            if fault == libc::SIGSEGV && self.emulate_instruction(tracer)? {
                if tracer.clock.is_used_up() {
                    return Ok(Event::Polls);
                }
            } else if resume.handled & bit(fault) == 0 {
                return Ok(Event::Fatal(fault));
            } else {
                signal = fault;
            }
        }
    }

    /// Returns whether the thread faulted at an instruction that we emulate.
    fn emulate_instruction(&mut self, tracer: &Tracer) -> io::Result<bool> {
        self.registers = self.tid.registers()?;
        let code = self.memory().get(self.registers.rip).ok();
        let Some(instruction) = code.and_then(Faulting::decode) else { return Ok(false) };
        if instruction != Faulting::Cpuid {
            tracer.clock.count_reading(CLOCK_READ_COST);
        }
        instruction.emulate(&mut self.registers, tracer.clock.now());
        self.tid.set_registers(self.registers)?;
        Ok(true)
    }

    /// Has the kernel push the frame of the signal that `info` describes, so that its handler runs
    /// next and then returns to `mask`. `false` if the stack has no room for it.
    pub(crate) fn enter_handler(&mut self, info: [i32; 32], mask: u64) -> io::Result<bool> {
        // ptrace can inject a signal only at a signal stop, so run into the gadget's trap first.
        self.run_gadget(Registers { rip: GADGET_TRAP, ..self.registers })?;
        self.tid.set_registers(self.registers)?;
        self.tid.set_signal_info(info)?;
        self.tid.step(info[0])?;
        if self.tid.wait()? != Status::Signal(libc::SIGTRAP) {
            return Ok(false);
        }
        self.registers = Registers { orig_rax: u64::MAX, ..self.tid.registers()? };
        Ok(self.memory().put(self.registers.rsp + SAVED_MASK, mask).is_ok())
    }

    /// Makes a real call, which must not block. A failure is a negative error number.
    pub(crate) fn call(&self, call: Sysno, arguments: &[u64]) -> io::Result<i64> {
        self.run_gadget(self.registers_for(call, arguments))?;
        Ok(self.tid.registers()?.rax as i64)
    }

    /// Like [`call`](Self::call), but a failure of the system call is an `Err`.
    pub(crate) fn call_checked(&self, call: Sysno, arguments: &[u64]) -> io::Result<u64> {
        let result = self.call(call, arguments)?;
        u64::try_from(result).map_err(|_| {
            let error = io::Error::from_raw_os_error(-result as i32);
            io::Error::new(error.kind(), format!("{call}: {error}"))
        })
    }

    pub(super) fn registers_for(&self, call: Sysno, arguments: &[u64]) -> Registers {
        let [rdi, rsi, rdx, r10, r8, r9] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        let rax = call.id() as u64;
        Registers { rip: GADGET, rax, rdi, rsi, rdx, r10, r8, r9, ..self.registers }
    }

    fn run_gadget(&self, registers: Registers) -> io::Result<()> {
        self.tid.set_registers(registers)?;
        loop {
            self.tid.resume(0)?;
            match self.tid.wait()? {
                Status::Signal(libc::SIGTRAP) => return Ok(()),
                Status::Dead(_) => return Err(io::Error::other("it was killed from outside")),
                _ => {}
            }
        }
    }

    /// Puts `bytes` where a real call can read them, and returns their address.
    pub(crate) fn write_scratch(&self, bytes: &[u8]) -> io::Result<u64> {
        let written = self.memory().write(SCRATCH, bytes);
        written.map(|()| SCRATCH).map_err(|errno| io::Error::from_raw_os_error(errno.0))
    }

    /// Opens our `file` in the traced process, calls `action` with that descriptor, and closes it.
    pub(crate) fn with_file<T>(
        &self,
        file: BorrowedFd<'_>,
        access: i32,
        action: impl FnOnce(u64) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = format!("/proc/{}/fd/{}\0", std::process::id(), file.as_raw_fd());
        let descriptor =
            self.call_checked(Sysno::open, &[self.write_scratch(path.as_bytes())?, access as u64])?;
        let result = action(descriptor);
        self.call_checked(Sysno::close, &[descriptor])?;
        result
    }
}
