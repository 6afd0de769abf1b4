//! What a tokio node has in place of the operating system.
//!
//! A system call is a future. Whichever thread makes the call, the future is polled on the
//! simulation thread, so the state here is thread-local and needs no locks.

pub(super) mod alarm;
pub(super) mod baton;
pub(super) mod children;
pub(super) mod clock;
pub(super) mod descriptor;
pub(super) mod entropy;
pub(super) mod epoll;
pub(super) mod futex;
pub(super) mod host;
pub(super) mod socket;
mod std_streams;
pub(super) mod stdio;
pub(super) mod thread;

use std::ffi::c_int;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::pin::pin;

use sim_core::{Finding, Node};

use super::role::Role;
use host::Host;

/// The result of a system call, or its `errno`.
pub(super) type Answer<T> = Result<T, c_int>;

/// Makes a system call, blocking the calling thread in virtual time until it is done.
///
/// `name` says what is being waited for, should the wait never end.
pub(super) fn call<T: Send>(name: &'static str, future: impl Future<Output = T>) -> T {
    match Role::current() {
        Role::Hosted(baton) => baton.call(future),
        _ => thread::block_in_turn(name, pin!(future)),
    }
}

/// Whether the caller is code of a tokio node, as opposed to a native task.
pub(super) fn is_hosted() -> bool {
    matches!(Role::current(), Role::Hosted(_)) || Host::try_current().is_some()
}

/// Ends the run because of something that cannot be simulated, and fails the call.
pub(super) fn unsupported<T>(message: impl Display) -> Answer<T> {
    unsupported_finding(message).fail();
    Err(libc::ENOSYS)
}

pub(super) fn unsupported_finding(message: impl Display) -> Finding {
    Finding::unsupported(message.to_string()).with_party(Node::current().name())
}

fn errno(error: io::Error) -> c_int {
    match error.kind() {
        ErrorKind::WouldBlock => libc::EAGAIN,
        ErrorKind::ConnectionReset => libc::ECONNRESET,
        ErrorKind::ConnectionRefused => libc::ECONNREFUSED,
        ErrorKind::BrokenPipe => libc::EPIPE,
        ErrorKind::HostUnreachable => libc::EHOSTUNREACH,
        ErrorKind::AddrInUse => libc::EADDRINUSE,
        ErrorKind::AddrNotAvailable => libc::EADDRNOTAVAIL,
        _ => libc::EIO,
    }
}
