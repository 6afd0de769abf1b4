//! The command, run as a user runs it.

mod adopt;
mod check;
mod flags;
mod fuzz;
mod mistakes;
mod programs;
mod race;
mod released;
mod scenarios;
mod support;
