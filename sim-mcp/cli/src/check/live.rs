//! `--live`: what changes when the programs run in real time.

use std::time::Duration;

use sim_core::Sweep;
use sim_mcp::check::Checker;

use crate::program::limits::{ATTEMPTS, LONGEST_DELAY, PATIENCE, REACTION_TIME, TIMEOUT};

/// With the shrinking and the repetitions that follow, about two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(70);
const SHRINK_RUNS: u32 = 2;
/// Judging it would add its whole waiting time to every run.
const SKIPPED_RULE: &str = "back-to-baseline";

pub(super) fn sweep(sweep: Sweep) -> Sweep {
    sweep.live(ATTEMPTS).time_limit(TIME_LIMIT).shrink_runs(SHRINK_RUNS)
}

pub(super) fn checker() -> Checker {
    Checker::new().patience(PATIENCE).reaction_time(REACTION_TIME).allow(SKIPPED_RULE)
}

pub(super) fn notice() -> String {
    format!(
        "live: calls time out after {TIMEOUT:?}, {PATIENCE:?} of silence is a hang, faults last \
         up to {LONGEST_DELAY:?}, and {SKIPPED_RULE} is not judged"
    )
}
