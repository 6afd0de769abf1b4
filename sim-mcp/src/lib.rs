//! Deterministic simulation testing for the Model Context Protocol.
