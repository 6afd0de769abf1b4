//! Unmodified tokio programs as nodes of a deterministic simulation.
