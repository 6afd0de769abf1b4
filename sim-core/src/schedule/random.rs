//! Picks the next task uniformly at random.

use super::{Ready, Scheduler};
use crate::Rng;

pub(super) struct Random {
    ready: Vec<Ready>,
    rng: Rng,
}

impl Random {
    pub(super) fn new(rng: Rng) -> Self {
        Random { ready: Vec::new(), rng }
    }
}

impl Scheduler for Random {
    fn push(&mut self, ready: Ready) {
        self.ready.push(ready);
    }

    fn pop(&mut self) -> Option<Ready> {
        match self.ready.len() {
            0 | 1 => self.ready.pop(),
            length => Some(self.ready.swap_remove(self.rng.index(length))),
        }
    }

    fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }
}
