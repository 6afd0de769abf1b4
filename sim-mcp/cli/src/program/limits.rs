//! Live programs take real time, so every wait is short.

use std::time::Duration;

pub(crate) const SEEDS: u64 = 20;
pub(crate) const SHRINK_RUNS: u32 = 10;
pub(crate) const ATTEMPTS: u32 = 3;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
pub(crate) const REACTION_TIME: Duration = Duration::from_millis(200);
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(2);
