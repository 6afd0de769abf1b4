//! Real processes. Nothing here knows about the simulation.

mod fork_server;
mod lifeline;
mod log;
mod outside;
mod pool;
mod process;

pub(crate) use lifeline::lifeline;
pub(crate) use log::Log;
pub(crate) use outside::{Output, Outside};
pub(crate) use pool::Pool;
pub(crate) use process::{Broken, RealProcess};
