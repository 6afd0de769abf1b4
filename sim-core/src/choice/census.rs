//! The choice points and timers of a run, from which faults are aimed.

use serde::{Deserialize, Serialize};

use super::Span;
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
    pub(crate) is_fault: bool,
    pub(crate) target: String,
    pub(crate) nth: u64,
    pub(crate) span: Span,
    pub(crate) at: Instant,
}

impl Point {
    /// Whether its target has one of the words of `focus`, or there are none.
    pub(crate) fn is_in(&self, focus: &[String]) -> bool {
        focus.is_empty() || focus.iter().any(|word| self.target.contains(word))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub(crate) set: Instant,
    pub(crate) deadline: Instant,
    /// When it fired or was cancelled.
    pub(crate) ended: Instant,
}
