//! Unmodified Python and Node programs as nodes of a deterministic simulation.
