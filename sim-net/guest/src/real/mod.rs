//! Real processes. Nothing here knows about the simulation.

mod folders;
mod fork_server;
mod lifeline;
mod log;
mod outside;
mod pool;
mod process;

pub(crate) use folders::{Scratch, with_folders};
pub(crate) use lifeline::lifeline;
pub(crate) use log::Log;
pub(crate) use outside::{Output, Outside};
pub(crate) use pool::Pool;
pub(crate) use process::{Broken, RealProcess};
