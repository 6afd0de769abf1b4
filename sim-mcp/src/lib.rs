//! Deterministic simulation testing for the Model Context Protocol.

pub mod client;
#[allow(dead_code)]
mod codec;
mod fixtures;
mod http;

pub mod message;
mod peer;
pub mod proxy;
mod revision;
pub mod server;
mod stdio;
mod transport;

pub use revision::{Revision, UnknownRevision};
pub use transport::Transport;
