//! sim-net through its public API.

#[cfg(unix)]
mod bridge;
mod http;
mod link;
#[cfg(unix)]
mod parity;
mod process;
mod seeded;
mod support;
mod tap;
mod tcp;
