//! Runs any Linux executable as a node of a deterministic simulation.
//!
//! A [`Binary`] is a real process whose system calls are answered by the simulator. One of its
//! threads runs at a time, its clock is virtual, its entropy comes from the seed, and its sockets
//! and pipes are those of [`sim_net`]. What it writes to files is kept in memory for the run alone.
//!
//! ```
//! use futures::AsyncReadExt;
//! use sim_net::process::Command;
//! use sim_syscall::Binary;
//!
//! let Ok(shell) = Binary::new(["sh", "-c", "sleep 86400; date -u +%F"]) else { return };
//! let date = sim_core::block_on(async {
//!     let (mut child, mut date) = (Command::new(shell).spawn(), String::new());
//!     child.stdout.take().unwrap().read_to_string(&mut date).await.unwrap();
//!     date
//! });
//! assert_eq!(date.unwrap(), "2026-01-02\n");
//! ```
//!
//! It needs Linux on x86-64 and permission to trace its own children, but no privileges. Elsewhere
//! the crate builds, and [`Binary::new`] fails. It guards against accidents only, and is not a
//! security boundary.

mod binary;
mod launch;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod linux;

pub use binary::{Binary, Error};

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
use linux as platform;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod platform {
    use sim_net::process::{ExitStatus, Process};

    pub(crate) fn probe() -> Result<(), String> {
        Err("it needs Linux on x86-64".into())
    }

    pub(crate) async fn run(_: crate::Binary, _: Process) -> ExitStatus {
        unreachable!("no `Binary` can be made here")
    }
}
