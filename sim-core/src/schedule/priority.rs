//! Probabilistic concurrency testing (PCT; Burckhardt et al., 2010): tasks have random priorities,
//! and at a few change points the running task drops to the lowest. One task can thus run many
//! turns in a row, which a random pick almost never allows.

use std::collections::BTreeMap;

use super::{Ready, Scheduler};
use crate::Rng;

/// A task that spins must not starve the task that it waits for, so change points keep coming
/// while tasks compete: at most 2 to this power turns apart.
const WIDEST_GAP_BITS: u64 = 9;

pub(super) struct Priority {
    /// By rank and serial; the lowest runs first.
    ready: BTreeMap<(u64, u64), Ready>,
    /// The serial and rank of the task in each slot.
    ranks: Vec<(u64, u64)>,
    last_rank: u64,
    gap: u64,
    until_change: u64,
    rng: Rng,
}

impl Priority {
    pub(super) fn new(mut rng: Rng) -> Self {
        let gap = 2 << rng.below(WIDEST_GAP_BITS);
        let until_change = rng.below(gap);
        let last_rank = u32::MAX.into();
        Priority { ready: BTreeMap::new(), ranks: Vec::new(), last_rank, gap, until_change, rng }
    }
}

impl Scheduler for Priority {
    fn push(&mut self, ready: Ready) {
        let task = *ready.runnable.metadata();
        if self.ranks.len() <= task.slot() {
            self.ranks.resize(task.slot() + 1, (0, 0));
        }
        let (serial, rank) = &mut self.ranks[task.slot()];
        if *serial != task.serial {
            (*serial, *rank) = (task.serial, self.rng.below(u32::MAX.into()));
        }
        self.ready.insert((*rank, task.serial), ready);
    }

    fn pop(&mut self) -> Option<Ready> {
        let (_, ready) = self.ready.pop_first()?;
        if self.ready.is_empty() {
            return Some(ready);
        }
        if self.until_change == 0 {
            self.last_rank += 1;
            self.ranks[ready.runnable.metadata().slot()].1 = self.last_rank;
            self.until_change = 1 + self.rng.below(self.gap);
        }
        self.until_change -= 1;
        Some(ready)
    }

    fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }
}
