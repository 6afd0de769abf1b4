//! Counts how far another strategy strays from FIFO.

use std::collections::VecDeque;

use super::{Ready, Scheduler};

pub(super) struct Recorder {
    strategy: Box<dyn Scheduler>,
    /// The slot of each ready task, in order of arrival, and how often it has been passed.
    arrivals: VecDeque<(usize, u32)>,
}

impl Recorder {
    pub(super) fn new(strategy: Box<dyn Scheduler>) -> Self {
        Recorder { strategy, arrivals: VecDeque::new() }
    }
}

impl Scheduler for Recorder {
    fn push(&mut self, ready: Ready) {
        self.arrivals.push_back((ready.runnable.metadata().slot(), 0));
        self.strategy.push(ready);
    }

    fn pop(&mut self) -> Option<Ready> {
        let mut ready = self.strategy.pop()?;
        let slot = ready.runnable.metadata().slot();
        let place = self.arrivals.iter().position(|arrival| arrival.0 == slot)?;
        self.arrivals.range_mut(..place).for_each(|arrival| arrival.1 += 1);
        ready.passed = self.arrivals.remove(place)?.1;
        Some(ready)
    }

    fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    fn passed_over(&self) -> Vec<(usize, u32)> {
        self.arrivals.iter().copied().collect()
    }
}
