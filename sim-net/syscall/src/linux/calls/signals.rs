//! The calls that handle, block and send signals.

use libc::{EINVAL, ESRCH, SIGKILL, SIGSTOP};
use sim_net::process::{self, Running};
use syscalls::Sysno;

use super::time::Unit;
use super::{Caller, done};
use crate::linux::machine::{Action, Pid, SIGNALS_BETWEEN_NODES, Signal};
use crate::linux::tracee::{NEVER_BLOCKED, bit};
use crate::linux::{Outcome, fail, unsupported};

const LAST_SIGNAL: i32 = 64;

impl Caller<'_> {
    pub(super) fn set_action(&mut self, signal: i32, new: u64, old: u64) -> Outcome {
        if !(1..=LAST_SIGNAL).contains(&signal)
            || (new != 0 && [SIGKILL, SIGSTOP].contains(&signal))
        {
            return fail(EINVAL);
        }
        let before = self.process().action(signal);
        if let Some([handler, flags, restorer, mask]) = self.memory.get_optional::<[u64; 4]>(new)? {
            let action = Action { handler, flags, restorer, mask };
            self.process().actions.insert(signal, action);
            // The real kernel is used only to enter handlers. Ignoring signals, default actions and
            // `SA_RESETHAND` are simulated.
            if action.has_handler() {
                let nested = if bit(signal) & NEVER_BLOCKED == 0 { 0 } else { libc::SA_NODEFER };
                let flags = (flags as u32 & !(libc::SA_RESETHAND as u32)) | nested as u32;
                let real = [handler, flags.into(), restorer, mask & !NEVER_BLOCKED];
                let address = self.real().write_scratch(bytemuck::bytes_of(&real))?;
                self.real().call_checked(Sysno::rt_sigaction, &[signal as u64, address, 0, 8])?;
            }
        }
        done(
            self.memory
                .put_optional(old, [before.handler, before.flags, before.restorer, before.mask]),
        )
    }

    pub(super) fn set_mask(&mut self, how: i32, new: u64, old: u64) -> Outcome {
        let before = self.real().signal_mask()?;
        if let Some(set) = self.memory.get_optional::<u64>(new)? {
            self.real().set_signal_mask(match how {
                libc::SIG_BLOCK => before | set,
                libc::SIG_UNBLOCK => before & !set,
                libc::SIG_SETMASK => set,
                _ => return fail(EINVAL),
            })?;
        }
        done(self.memory.put_optional(old, before))
    }

    /// Blocks the signals at `address` instead of the thread's own, until the call has ended.
    pub(super) fn wait_with_mask(&mut self, address: u64) -> Outcome<()> {
        if let (false, Some(mask)) = (self.call.has_waited, self.memory.get_optional(address)?) {
            self.machine.thread(self.tid).saved_mask = Some(self.real().signal_mask()?);
            self.real().set_signal_mask(mask)?;
        }
        Ok(())
    }

    pub(super) fn pending_signals(&mut self, address: u64) -> Outcome {
        let set = self.machine.pending_signals(self.tid).fold(0, |set, signal| set | bit(signal));
        done(self.memory.put(address, set))
    }

    /// `rt_sigtimedwait`.
    pub(super) fn wait_for_signal(&mut self, set: u64, info: u64, timeout: u64) -> Outcome {
        if let Some(signal) = self.machine.take_signal(self.tid, self.memory.get(set)?) {
            return done(self.memory.put_optional(info, signal.info()))
                .and(Ok(signal.number.into()));
        }
        self.time_out_after(self.duration(timeout, Unit::Nanos)?);
        self.wait(fail(libc::EAGAIN))
    }

    /// The signal to send, or `None` for signal 0, which only checks that the receiver exists.
    fn signal_to_send(&self, number: i32, code: i32) -> Outcome<Option<Signal>> {
        match number {
            0 => Ok(None),
            1..=LAST_SIGNAL => Ok(Some(Signal::new(number, code, self.pid))),
            _ => fail(EINVAL),
        }
    }

    pub(super) fn kill(&mut self, which: Pid, number: i32) -> Outcome {
        let is_selected =
            |pid: &Pid| self.is_selected(which, *pid) && (which, *pid) != (-1, self.pid);
        let receivers = Vec::from_iter(self.machine.processes.keys().copied().filter(is_selected));
        match self.signal_to_send(number, libc::SI_USER)? {
            _ if receivers.is_empty() => self.kill_node(which, number),
            Some(signal) => {
                done(receivers.iter().try_for_each(|pid| self.machine.signal_process(*pid, signal)))
            }
            None => Ok(0),
        }
    }

    /// Signals the process of another node. No real process is ever reached.
    fn kill_node(&mut self, pid: Pid, number: i32) -> Outcome {
        self.machine.stage.need_run()?;
        let Some(receiver) = Running::find(pid.cast_unsigned()) else { return fail(ESRCH) };
        match process::Signal::from_number(number) {
            _ if number == 0 => Ok(0),
            Some(signal) if receiver.signal(signal) => Ok(0),
            Some(_) => fail(libc::EPERM),
            None => unsupported(format!(
                "it sends signal {number} to another node; {SIGNALS_BETWEEN_NODES}"
            )),
        }
    }

    pub(super) fn kill_thread(&mut self, tid: Pid, number: i32) -> Outcome {
        match self.signal_to_send(number, libc::SI_TKILL)? {
            _ if !self.machine.threads.contains_key(&tid) => fail(ESRCH),
            Some(signal) => done(self.machine.signal_thread(tid, signal)),
            None => Ok(0),
        }
    }
}
