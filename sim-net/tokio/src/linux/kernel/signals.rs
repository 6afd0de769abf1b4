//! A process's signal handlers, and the delivery of signals to them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use libc::{SIG_DFL, SIG_IGN, sigaction, siginfo_t};
use sim_net::process::{ExitStatus, Signals};

use super::host::Host;
use super::unsupported_finding;
use crate::platform::{lanes, private};

/// The actions that the program has set. None is installed, so a real Ctrl-C still ends the run.
#[derive(Default)]
pub(crate) struct Handlers(RefCell<BTreeMap<c_int, sigaction>>);

impl Handlers {
    /// `sigaction`: returns the action so far, and sets the `new` one if there is one.
    pub(crate) fn replace(&self, signal: c_int, new: Option<sigaction>) -> sigaction {
        let mut actions = self.0.borrow_mut();
        let action = actions.entry(signal).or_insert(action_of(SIG_DFL));
        std::mem::replace(action, new.unwrap_or(*action))
    }
}

/// An action with no flags, and an empty mask.
pub(crate) fn action_of(handler: libc::sighandler_t) -> sigaction {
    // SAFETY: all zeros is a valid action.
    sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } }
}

/// Runs the program's handler for each signal that comes, until one has none and ends the program.
pub(crate) async fn deliver_until_killed(host: &Rc<Host>, signals: &Signals) -> ExitStatus {
    loop {
        let signal = signals.recv().await.number();
        host.caught_up().await;
        let action = host.handlers.replace(signal, None);
        match action.sa_sigaction {
            SIG_IGN => {}
            SIG_DFL => {
                host.die();
                return ExitStatus::Signal(signal);
            }
            _ if !private::has_signal_state() => unsupported_finding(format_args!(
                "signal {signal} cannot be delivered to its handler, because tokio would pass it to \
                 the listeners of every node: make no tokio runtime before the sweep, and use the \
                 system's allocator"
            ))
            .fail(),
            _ => {
                if action.sa_flags & libc::SA_RESETHAND != 0 {
                    host.handlers.replace(signal, Some(action_of(SIG_DFL)));
                }
                host.turn(|| call_handler(&action, signal));
                lanes::after_other_code(host);
            }
        }
    }
}

fn call_handler(action: &sigaction, signal: c_int) {
    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: the program gave `sigaction` a function that takes these arguments, or only the first,
    // which is passed in the same way. All zeros is valid for both structures.
    unsafe {
        let (mut info, mut context): (siginfo_t, libc::ucontext_t) = std::mem::zeroed();
        info.si_signo = signal;
        let handler = std::mem::transmute::<usize, Handler>(action.sa_sigaction);
        handler(signal, &mut info, (&raw mut context).cast());
    }
}
