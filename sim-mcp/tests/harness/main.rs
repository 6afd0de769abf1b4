//! Workloads and the harness, through the public API.

mod api;
mod api_files;
mod driver;
mod garbled;
mod gateway;
mod mistakes;
mod race;
mod running;
mod soak;
mod topology;
mod verdicts;
mod workload;

use sim_core::Finding;

/// The primary finding of the calm run.
fn finding<F: Future>(body: impl FnOnce() -> F) -> Finding {
    *sim_core::block_on(async { drop(body().await) }).expect_err("a finding")
}

/// Its rule and party.
fn verdict(finding: &Finding) -> (&str, &str) {
    (&finding.rule, finding.party.as_deref().unwrap_or_default())
}
