//! The syscall host on Linux.
//!
//! A [`machine`] is the kernel of one node: its processes, threads, signals and timers. It answers
//! their system calls in [`calls`], from the run's [`files`] and from `sim-posix`, and drives the
//! real processes through [`tracee`]. One task, in [`session`], runs it within the simulation.
//!
//! A call never waits. One that would is *attempted* again when its thread is woken, so all that a
//! thread waits for is plain data, which a [`snapshot`] can copy.

mod calls;
mod files;
mod machine;
mod session;
mod snapshot;
#[expect(unsafe_code, reason = "ptrace has no safe interface")]
mod tracee;

use std::io;

use sim_posix::Errno;

pub(crate) use session::run;

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

/// The result of an attempt at a system call.
type Outcome<T = i64> = Result<T, Stop>;

/// Why an attempt gave no result.
enum Stop {
    /// The call fails with this error number.
    Errno(i32),
    /// The thread waits.
    Blocked,
    /// The thread would wait, but has a signal to handle.
    Interrupted,
    /// The call depends on the current run or affects it, so the shared start-up must end first.
    StartUpEnds,
    /// The thread has exited, or started another program.
    Gone,
    /// The run must end with this message.
    Unsupported(String),
}

fn fail<T>(errno: i32) -> Outcome<T> {
    Err(Stop::Errno(errno))
}

fn unsupported<T>(message: impl Into<String>) -> Outcome<T> {
    Err(Stop::Unsupported(message.into()))
}

/// Passes an error from a real file on to the program. Running out of descriptors, memory or space
/// is the simulator's problem instead, and ends the run.
fn real_error(error: io::Error) -> Stop {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOSPC) => error.into(),
        errno => Stop::Errno(errno.unwrap_or(libc::EINVAL)),
    }
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Stop {
        Stop::Errno(errno.0)
    }
}

impl From<sim_posix::Error> for Stop {
    fn from(error: sim_posix::Error) -> Stop {
        match error {
            sim_posix::Error::Errno(errno) => errno.into(),
            sim_posix::Error::Unsupported(message) => Stop::Unsupported(message),
        }
    }
}

/// A failure of the supervisor's own calls.
impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::Unsupported(format!("its process could not be controlled: {error}"))
    }
}

impl Stop {
    /// The message for the user, when the error cannot be returned to the program.
    fn into_message(self) -> String {
        match self {
            Stop::Unsupported(message) => message,
            Stop::Errno(errno) => io::Error::from_raw_os_error(errno).to_string(),
            _ => "it depends on the run, which has not begun".into(),
        }
    }
}

/// Whether we may trace a child.
pub(crate) fn probe() -> Result<(), String> {
    let tracer = tracee::Tracer::current();
    tracer.map(drop).map_err(|error| format!("it cannot trace a child with ptrace ({error})"))
}
