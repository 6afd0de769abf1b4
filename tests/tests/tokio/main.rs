//! Unmodified axum, reqwest, rustls and rmcp programs as nodes.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[cfg(feature = "https")]
mod apis;
mod determinism;
mod driver;
mod programs;
mod sampling_race;
mod serial_order;
mod stdio;
mod tls;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;
