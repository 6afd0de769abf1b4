//! The threads that wait on futexes.

use super::{Machine, Pid};
use crate::linux::files::Id;

/// Names the same word in every process that can reach it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FutexKey {
    Private(Pid, u64),
    Shared(Id, u64),
}

#[derive(Clone)]
struct Waiter {
    tid: Pid,
    key: FutexKey,
    bits: u32,
}

/// The longest waiting comes first.
#[derive(Clone, Default)]
pub(crate) struct Futexes(Vec<Waiter>);

impl Futexes {
    pub(crate) fn wait(&mut self, tid: Pid, key: FutexKey, bits: u32) {
        self.0.push(Waiter { tid, key, bits });
    }

    pub(crate) fn is_waiting(&self, tid: Pid) -> bool {
        self.0.iter().any(|waiter| waiter.tid == tid)
    }

    pub(crate) fn cancel(&mut self, tid: Pid) {
        self.0.retain(|waiter| waiter.tid != tid);
    }

    /// Has up to `most` of the waiters on `from` wait on `to`, and returns how many.
    pub(crate) fn requeue(&mut self, from: FutexKey, to: FutexKey, most: usize) -> usize {
        let waiters = self.0.iter_mut().filter(|waiter| waiter.key == from).take(most);
        waiters.map(|waiter| waiter.key = to).fold(0, |count, ()| count + 1)
    }
}

impl Machine {
    pub(crate) fn futex_key(&self, pid: Pid, address: u64, is_private: bool) -> FutexKey {
        let mappings = &self.processes[&pid].shared_mappings;
        match mappings.iter().rfind(|mapping| mapping.addresses.contains(&address)) {
            Some(mapping) if !is_private => {
                FutexKey::Shared(mapping.file, mapping.offset + address - mapping.addresses.start)
            }
            _ => FutexKey::Private(pid, address),
        }
    }

    /// Wakes up to `most` of the waiters on `key` that have any of `bits`, and returns how many.
    pub(crate) fn wake_futex(&mut self, key: FutexKey, bits: u32, most: usize) -> usize {
        let matching = self.futexes.0.extract_if(.., |it| it.key == key && it.bits & bits != 0);
        let woken = Vec::from_iter(matching.take(most));
        woken.iter().for_each(|waiter| self.wake(waiter.tid));
        woken.len()
    }
}
