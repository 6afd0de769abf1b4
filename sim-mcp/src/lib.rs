//! Deterministic simulation testing for the Model Context Protocol.

#[allow(dead_code)]
mod codec;

#[allow(dead_code)]
pub mod message;
#[allow(dead_code, unused_imports)]
mod peer;
mod revision;
#[allow(dead_code)]
mod stdio;
mod transport;

pub use revision::{Revision, UnknownRevision};
pub use transport::Transport;
