//! Virtual time. The clock jumps to the next timer whenever no task is ready, so waiting is free.
//!
//! ```
//! use sim_core::time::{Instant, sleep, timeout};
//! use std::time::Duration;
//!
//! sim_core::block_on(async {
//!     let year = Duration::from_secs(365 * 24 * 3600);
//!     assert!(timeout(year, sleep(2 * year)).await.is_err());
//!     assert_eq!(Instant::now().since_start(), year);
//! })
//! .unwrap();
//! ```

mod date;
mod instant;
mod interval;
mod sleep;
mod timeout;
pub(crate) mod timers;

pub use date::{format_date, parse_date};
pub use instant::Instant;
pub use interval::{Interval, interval, interval_at};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Elapsed, Timeout, timeout, timeout_at};
pub(crate) use timers::{Action, TimerId, Timers};

pub use std::time::Duration;

/// Whole nanoseconds, saturating after 584 years.
pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// Reads a duration as people write it: `250ms`, `1.5 s`, `2min 30sec`, `1 Hour`.
///
/// # Errors
/// A message that quotes the text and says what is wrong with it.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Lower case also keeps "5M" from meaning five months.
    let plain = text.trim().to_lowercase().replace(['µ', 'μ'], "u").replace('\u{a0}', " ");
    humantime::parse_duration(&plain).map_err(|error| {
        format!("{text:?} is not a duration ({error}); write it like \"250ms\" or \"1m 30s\"")
    })
}
