//! What `run.py` asks of each binary, and the sizes that all contenders share.

use std::time::Duration;

pub const YIELDS: u64 = 1000;
pub const SLEEPS: u64 = 100;
pub const ROUND_TRIPS: u64 = 100;
pub const PING_PONGS: u64 = 10_000;
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The command line: `WORKLOAD SIZE RUNS`.
pub fn job() -> (String, u64, u64) {
    let argument = |index| std::env::args().nth(index).expect("usage: WORKLOAD SIZE RUNS");
    let number = |index| argument(index).parse().expect("a number");
    (argument(1), number(2), number(3))
}

/// From 1 to 100 ms, the same for every contender.
pub fn nap(task: u64, step: u64) -> Duration {
    Duration::from_millis(1 + (task * 7919 + step * 104_729 + task * step) % 100)
}
