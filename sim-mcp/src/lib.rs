//! Deterministic simulation testing for the Model Context Protocol.

#[allow(dead_code)]
mod codec;
