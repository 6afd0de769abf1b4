//! The simulator, through its public API.

mod attribute;
