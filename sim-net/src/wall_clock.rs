//! The date that hosted programs see. All hosts of a run share it.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use sim_net::wall_clock;
//!
//! # sim_core::block_on(async {
//! let start = SystemTime::UNIX_EPOCH + Duration::from_secs(2_000_000_000);
//! wall_clock::set_start(start);
//! sim_core::time::sleep(Duration::from_secs(5)).await;
//! assert_eq!(wall_clock::now(), start + Duration::from_secs(5));
//! # }).unwrap();
//! ```

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use sim_core::ext;
use sim_core::time::Instant;

/// Where the wall clock starts by default, since the Unix epoch: 2026-01-01T00:00:00Z.
pub const DEFAULT_START: Duration = Duration::from_secs(1_767_225_600);

#[derive(Default)]
struct Start(Cell<Option<Duration>>);

/// Sets what the wall clock showed when the current run began. Call it before any program starts.
/// It overrides [`Sweep::date`](sim_core::Sweep::date). A time before 1970 counts as 1970.
pub fn set_start(start: SystemTime) {
    let since_epoch = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    ext::local::<Start>().0.set(Some(since_epoch));
}

/// What the wall clock showed when the current run began, since the Unix epoch.
pub fn start() -> Duration {
    let of_sweep = || Some(ext::date()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
    ext::local::<Start>().0.get().or_else(of_sweep).unwrap_or(DEFAULT_START)
}

/// What the wall clock shows now.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + start() + Instant::now().since_start()
}
