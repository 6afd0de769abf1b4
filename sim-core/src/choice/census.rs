//! The choice points and timers of a run, from which faults are aimed.

use serde::{Deserialize, Serialize};

use super::{Amount, Departure, Span};
use crate::time::Instant;

/// A census lists this many points of each kind, and this many timers, at most.
pub(super) const MOST_LISTED: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) points: Vec<Point>,
    pub(crate) timers: Vec<Timer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) kind: String,
    pub(crate) family: String,
    pub(crate) is_fault: bool,
    pub(crate) target: String,
    pub(crate) nth: u64,
    pub(crate) span: Span,
    pub(crate) at: Instant,
}

impl Point {
    /// What [`Departure::point`] is for a departure here.
    pub(crate) fn name(&self) -> (&str, &str, u64) {
        (&self.kind, &self.target, self.nth)
    }

    pub(crate) fn departure(&self, amount: Option<Amount>) -> Departure {
        Departure::new(&self.kind, self.target.clone(), self.nth, amount)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub(crate) set: Instant,
    pub(crate) deadline: Instant,
    /// When it fired or was cancelled.
    pub(crate) ended: Instant,
}
