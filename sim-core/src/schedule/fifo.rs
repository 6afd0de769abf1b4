//! First in, first out, as in the calm run, except for the turns that a case defers.

use std::collections::VecDeque;

use super::{Ready, Scheduler};

#[derive(Default)]
pub(super) struct Fifo(VecDeque<Ready>);

impl Scheduler for Fifo {
    fn push(&mut self, ready: Ready) {
        self.0.push_back(ready);
    }

    fn pop(&mut self) -> Option<Ready> {
        let next = self.0.iter().position(|ready| ready.passed >= ready.defer).unwrap_or(0);
        self.0.range_mut(..next).for_each(|ready| ready.passed += 1);
        self.0.remove(next)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn passed_over(&self) -> Vec<(usize, u32)> {
        self.0.iter().map(|ready| (ready.runnable.metadata().slot(), ready.passed)).collect()
    }
}
