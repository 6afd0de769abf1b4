//! Unmodified Python and Node programs as nodes of a deterministic simulation.
//!
//! A [`Guest`] is a real process that runs in lockstep with the simulation. A shim inside it
//! replaces its clock, entropy, sockets, standard streams and child processes. Its files are real,
//! and it is not sandboxed.
//!
//! ```no_run
//! use sim_guest::Guest;
//! use sim_net::process::Command;
//!
//! // Make the guest once: its clones share what start-up has paid for.
//! let server = Guest::new(["python", "server.py"])?;
//! let outcome = sim_core::run(7, || async {
//!     let child = Command::new(server.clone()).name("server").spawn();
//!     assert!(child.wait().await.success());
//! });
//! # Ok::<(), sim_guest::Error>(())
//! ```

mod error;
mod excerpt;
mod guest;
mod launch;
mod protocol;
mod real;
mod self_test;
mod session;
mod suite;

pub use error::Error;
pub use guest::Guest;
pub use suite::TestRunner;
