//! Deterministic simulation testing for the Model Context Protocol.

#[allow(dead_code)]
mod arguments;
pub mod check;
pub mod client;
mod codec;
pub mod fault;
mod fixtures;
pub mod harness;
mod http;
pub mod message;
mod peer;
pub mod proxy;
mod revision;
pub mod server;
mod stdio;
mod transport;
pub mod wire;
pub mod workload;

pub use arguments::Style;
pub use revision::{Revision, UnknownRevision};
pub use transport::Transport;
