//! Wraps another strategy and counts how often each turn is overtaken, so that FIFO can replay the
//! order.

use std::collections::BTreeMap;

use super::{Ready, Scheduler};

pub(super) struct Recorder {
    strategy: Box<dyn Scheduler>,
    /// By slot, the arrival number of each ready task.
    arrivals: BTreeMap<usize, usize>,
    served: Served,
}

/// Which arrivals have had their turn. They are numbered from 1, and kept as a Fenwick tree: entry
/// `n` counts those among the last `lowest_bit(n)` arrivals up to `n`.
#[derive(Default)]
struct Served(Vec<u32>);

fn lowest_bit(number: usize) -> usize {
    number & number.wrapping_neg()
}

impl Served {
    /// Adds an arrival that has not been served, and returns its number.
    fn arrive(&mut self) -> usize {
        let arrival = self.0.len() + 1;
        self.0.push(self.after(arrival - lowest_bit(arrival)));
        arrival
    }

    fn serve(&mut self, mut arrival: usize) {
        while let Some(count) = self.0.get_mut(arrival - 1) {
            *count += 1;
            arrival += lowest_bit(arrival);
        }
    }

    fn up_to(&self, mut arrival: usize) -> u32 {
        let mut count = 0;
        while arrival > 0 {
            count += self.0[arrival - 1];
            arrival -= lowest_bit(arrival);
        }
        count
    }

    /// How many later arrivals have been served.
    fn after(&self, arrival: usize) -> u32 {
        self.up_to(self.0.len()) - self.up_to(arrival)
    }
}

impl Recorder {
    pub(super) fn new(strategy: Box<dyn Scheduler>) -> Self {
        Recorder { strategy, arrivals: BTreeMap::new(), served: Served::default() }
    }
}

impl Scheduler for Recorder {
    fn push(&mut self, ready: Ready) {
        if self.arrivals.is_empty() {
            self.served.0.clear();
        }
        self.arrivals.insert(ready.runnable.metadata().slot(), self.served.arrive());
        self.strategy.push(ready);
    }

    fn pop(&mut self) -> Option<Ready> {
        let mut ready = self.strategy.pop()?;
        let arrival = self.arrivals.remove(&ready.runnable.metadata().slot())?;
        ready.passed = self.served.after(arrival);
        self.served.serve(arrival);
        Some(ready)
    }

    fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    fn passed_over(&self) -> Vec<(usize, u32)> {
        let mut ready: Vec<_> = self.arrivals.iter().collect();
        ready.sort_by_key(|(_, arrival)| **arrival);
        ready.into_iter().map(|(slot, arrival)| (*slot, self.served.after(*arrival))).collect()
    }
}
