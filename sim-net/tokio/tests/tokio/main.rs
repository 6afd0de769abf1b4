//! Tests that need nothing but tokio. Those with axum, reqwest, rustls and rmcp are in `tests/`.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod files;
mod isolation;
mod network;
mod parity;
mod processes;
mod signals;
mod statics;
mod tasks;
mod threads;
mod unsupported;

use std::time::Duration;

use sim_core::{Finding, Level};

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;

const SECOND: Duration = Duration::from_secs(1);

/// The primary finding of the calm run of `body`. Call it inside `sim_tokio::isolate`.
fn finding_of(body: impl AsyncFn() + Sync) -> Finding {
    let mut summary = sim_tokio::sweep().seeds(0..1).run(|| body());
    assert_eq!(summary.failed, 1);
    summary.failures.remove(0).finding
}

/// The primary finding when `program` runs on a tokio node named "node".
fn finding_on_node<F: Future + 'static>(program: fn() -> F) -> Finding {
    finding_of(async || drop(sim_tokio::spawn("node", program()).await))
}

#[track_caller]
fn assert_unsupported(finding: &Finding, naming: &str) {
    assert_eq!(finding.level, Level::Unsupported, "{finding}");
    assert!(finding.message.contains(naming), "{finding}");
}
