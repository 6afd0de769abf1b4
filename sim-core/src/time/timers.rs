//! The queue of pending timers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Waker;

use slab::Slab;

use super::Instant;
use crate::Node;

pub(crate) enum Action {
    Wake(Waker),
    Call(Box<dyn FnOnce()>),
    Resume(Node),
}

/// Names a pending timer, for [`ext::cancel`](crate::ext::cancel).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerId {
    run: u32,
    /// The timer's slot in the low [`SLOT_BITS`] bits, and its serial number in the rest.
    ticket: u64,
}

const SLOT_BITS: u32 = 26;

pub(crate) struct Timers {
    run: u32,
    /// Each key has the deadline in its high 64 bits and the ticket in its low 64, so timers with
    /// equal deadlines fire in the order in which they were set. The keys of cancelled timers stay
    /// until they reach the top or outnumber the rest.
    heap: BinaryHeap<Reverse<u128>>,
    pending: Slab<(u64, Action)>,
    serial: u64,
}

fn slot(ticket: u64) -> usize {
    (ticket & ((1 << SLOT_BITS) - 1)) as usize
}

fn is_pending(pending: &Slab<(u64, Action)>, ticket: u64) -> bool {
    pending.get(slot(ticket)).is_some_and(|timer| timer.0 == ticket)
}

impl Timers {
    pub(crate) fn new(run: u32) -> Self {
        Timers { run, heap: BinaryHeap::new(), pending: Slab::new(), serial: 0 }
    }

    pub(crate) fn insert(&mut self, deadline: Instant, action: Action) -> TimerId {
        self.serial += 1;
        let entry = self.pending.vacant_entry();
        assert!(entry.key() < 1 << SLOT_BITS, "a run may have 2^{SLOT_BITS} pending timers");
        let ticket = self.serial << SLOT_BITS | entry.key() as u64;
        entry.insert((ticket, action));
        if deadline != Instant::NEVER {
            self.heap.push(Reverse(u128::from(deadline.nanos()) << 64 | u128::from(ticket)));
        }
        TimerId { run: self.run, ticket }
    }

    pub(crate) fn get_mut(&mut self, id: TimerId) -> Option<&mut Action> {
        let pending = id.run == self.run && is_pending(&self.pending, id.ticket);
        pending.then(|| &mut self.pending[slot(id.ticket)].1)
    }

    pub(crate) fn cancel(&mut self, id: TimerId) -> Option<Action> {
        self.get_mut(id)?;
        let (_, action) = self.pending.remove(slot(id.ticket));
        if self.heap.len() > 2 * self.pending.len() + 64 {
            self.heap.retain(|key| is_pending(&self.pending, key.0 as u64));
        }
        Some(action)
    }

    pub(crate) fn next_deadline(&mut self) -> Option<Instant> {
        loop {
            let Reverse(key) = *self.heap.peek()?;
            if is_pending(&self.pending, key as u64) {
                return Some(Instant::START + std::time::Duration::from_nanos((key >> 64) as u64));
            }
            self.heap.pop();
        }
    }

    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<Action> {
        loop {
            let Reverse(key) = *self.heap.peek()?;
            if (key >> 64) as u64 > now.nanos() {
                return None;
            }
            self.heap.pop();
            if is_pending(&self.pending, key as u64) {
                return Some(self.pending.remove(slot(key as u64)).1);
            }
        }
    }

    pub(crate) fn drain(&mut self) -> Vec<Action> {
        self.heap.clear();
        self.pending.drain().map(|timer| timer.1).collect()
    }
}
