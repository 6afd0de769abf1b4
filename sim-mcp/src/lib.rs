//! Deterministic simulation testing for the Model Context Protocol.

#[allow(dead_code)]
mod codec;

pub mod message;
mod revision;

pub use revision::{Revision, UnknownRevision};
