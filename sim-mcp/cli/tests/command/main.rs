//! The command, run as a user runs it.

mod flags;
mod mistakes;
mod programs;
mod race;
mod scenarios;
mod support;
