//! Workloads and the harness, through the public API.

mod race;
