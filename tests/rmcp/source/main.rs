//! rmcp, the official Rust SDK, under the stock workload, faults and rules. This one source is
//! built against two of its versions: see `../test` and docs/findings.md.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
// Sampling is deprecated in the newest revision, but not in the one before.
#![allow(deprecated)]

mod bugs;
mod client;
#[cfg(feature = "3.16.0")]
mod real;
mod server;
mod setup;
#[cfg(feature = "3.16.0")]
mod sweeps;

/// The version of rmcp, which the package shares.
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;
