//! What a tokio node has in place of the operating system.
//!
//! A system call is a future. Whichever thread makes the call, the future is polled on the
//! simulation thread, so the state here is thread-local and needs no locks. Descriptors, sockets
//! and pipes are [`sim_posix`]'s; what is here makes threads wait for them.

pub(super) mod alarm;
pub(super) mod baton;
pub(super) mod children;
pub(super) mod clock;
pub(super) mod descriptor;
pub(super) mod entropy;
pub(super) mod epoll;
pub(super) mod files;
pub(super) mod futex;
pub(super) mod host;
mod leftovers;
pub(super) mod locks;
pub(super) mod signals;
pub(super) mod socket;
pub(super) mod stdio;
pub(super) mod thread;

use std::ffi::c_int;
use std::fmt::Display;
use std::pin::pin;

use sim_core::{Finding, Node};
use sim_posix::{Errno, Error, Result};

use super::role::Role;
use host::Host;

/// The result of a system call, or its `errno`.
pub(super) type Answer<T> = std::result::Result<T, c_int>;

/// Makes a system call, blocking the calling thread in virtual time until it is done.
///
/// `name` says what is being waited for, should the wait never end.
pub(super) fn call<T: Send>(name: &'static str, call: impl AsyncFnOnce() -> T + Send) -> T {
    match Role::current() {
        Role::Hosted(baton) => baton.call(call),
        _ => thread::block_in_turn(name, pin!(call())),
    }
}

/// A [`call`] that may fail. If it meets what is not simulated, that also ends the run.
pub(super) fn try_call<T: Send>(
    name: &'static str,
    attempt: impl AsyncFnOnce() -> Result<T> + Send,
) -> Answer<T> {
    call(name, async move || {
        attempt().await.map_err(|error| match error {
            Error::Errno(Errno(errno)) => errno,
            Error::Unsupported(message) => {
                unsupported_finding(message).fail();
                libc::ENOSYS
            }
        })
    })
}

/// Whether the caller is code of a tokio node, as opposed to a native task.
pub(super) fn is_hosted() -> bool {
    matches!(Role::current(), Role::Hosted(_)) || Host::try_current().is_some()
}

pub(super) fn fail<T>(errno: c_int) -> Result<T> {
    Err(Errno(errno).into())
}

pub(super) fn unsupported<T>(message: impl Display) -> Result<T> {
    Err(Error::Unsupported(message.to_string()))
}

pub(super) fn unsupported_finding(message: impl Display) -> Finding {
    Finding::unsupported(message.to_string()).with_party(Node::current().name())
}
