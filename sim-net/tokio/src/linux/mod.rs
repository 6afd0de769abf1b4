//! The implementation, in four layers.
//!
//! - [`isolation`] gives each run a process of its own, with one *simulation thread*.
//! - [`hooks`] are C library functions defined in the executable. On the simulation thread, and on
//!   threads that a tokio node starts, they answer from the [`kernel`]; anywhere else they forward.
//! - [`private`] gives each simulated process its own arguments, variables and signal listeners.
//! - [`lanes`] steps real tokio runtimes from native tasks.

mod hooks;
mod isolation;
mod kernel;
mod lanes;
mod private;
mod program;
mod role;
mod statics;

pub(crate) use isolation::{Forked, isolate, restart_main};
pub(crate) use program::{args, run_process, with_runtime};
