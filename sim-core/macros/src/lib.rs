//! The test attributes of sim-core and sim-tokio.
