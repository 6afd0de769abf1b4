//! The command, run as a user runs it.

mod adopt;
mod check;
mod flags;
mod mistakes;
mod programs;
mod race;
mod scenarios;
mod support;
