//! Advisory locks: those of `fcntl`, and those of `flock`.

use std::ops::Range;
use std::rc::Weak;

use super::{Id, Layer, OpenFile};

#[derive(Clone)]
pub(crate) struct Lock {
    pub(crate) file: Id,
    pub(crate) owner: Owner,
    pub(crate) range: Range<u64>,
    pub(crate) is_exclusive: bool,
}

#[derive(Clone)]
pub(crate) enum Owner {
    /// `F_SETLK`.
    Process(i32),
    /// `F_OFD_SETLK`.
    Description(Weak<OpenFile>),
    /// `flock`, whose locks are apart from the others.
    WholeFile(Weak<OpenFile>),
}

impl Owner {
    fn is(&self, other: &Owner) -> bool {
        match (self, other) {
            (Owner::Process(one), Owner::Process(other)) => one == other,
            (Owner::Description(one), Owner::Description(other))
            | (Owner::WholeFile(one), Owner::WholeFile(other)) => one.ptr_eq(other),
            _ => false,
        }
    }
}

impl Lock {
    fn overlaps(&self, other: &Lock) -> bool {
        let is_flock = |lock: &Lock| matches!(lock.owner, Owner::WholeFile(_));
        self.file == other.file
            && is_flock(self) == is_flock(other)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

impl Layer {
    /// A held lock that conflicts with `wanted`.
    pub(crate) fn conflicting_lock(&self, wanted: &Lock) -> Option<&Lock> {
        self.locks.iter().find(|held| {
            held.overlaps(wanted)
                && !held.owner.is(&wanted.owner)
                && (held.is_exclusive || wanted.is_exclusive)
        })
    }

    /// Takes `lock`, replacing its owner's other locks in that range. The caller has checked for
    /// conflicts.
    pub(crate) fn lock(&mut self, lock: Lock) {
        self.unlock(&lock);
        self.locks.push(lock);
    }

    /// Frees the range of `freed` from the locks of its owner.
    pub(crate) fn unlock(&mut self, freed: &Lock) {
        let is_hit = |held: &mut Lock| held.owner.is(&freed.owner) && held.overlaps(freed);
        for held in Vec::from_iter(self.locks.extract_if(.., is_hit)) {
            let rests = [held.range.start..freed.range.start, freed.range.end..held.range.end];
            let rests = rests.into_iter().filter(|range| !range.is_empty());
            self.locks.extend(rests.map(|range| Lock { range, ..held.clone() }));
            self.wake();
        }
    }

    /// Frees what `process` holds of `file`, or of every file, and the locks of closed files.
    pub(crate) fn release_locks(&mut self, process: i32, file: Option<Id>) {
        let before = self.locks.len();
        self.locks.retain(|lock| match &lock.owner {
            Owner::Process(owner) => *owner != process || file.is_some_and(|it| it != lock.file),
            Owner::Description(open) | Owner::WholeFile(open) => open.strong_count() > 0,
        });
        if self.locks.len() < before {
            self.wake();
        }
    }
}
