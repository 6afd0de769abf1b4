//! Deterministic simulation testing for the Model Context Protocol.

pub mod client;
#[allow(dead_code)]
mod codec;
mod fixtures;
#[allow(dead_code)]
mod http;

#[allow(dead_code)]
pub mod message;
#[allow(dead_code, unused_imports)]
mod peer;
pub mod proxy;
mod revision;
pub mod server;
#[allow(dead_code)]
mod stdio;
mod transport;

pub use revision::{Revision, UnknownRevision};
pub use transport::Transport;
