//! Real Python and Node programs as guests.

mod determinism;
mod launch;
mod life;
mod node;
mod parity;
mod python;
mod python_sdk;
mod self_test;
mod support;
