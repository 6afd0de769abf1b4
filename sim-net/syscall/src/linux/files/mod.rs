//! The run's private files: a layer in memory over the real ones, which it only ever reads.

mod data;
mod inode;
mod locks;
mod open;
mod system;
mod tree;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Waker;

use sim_core::ext;

pub(crate) use self::inode::{Content, Device, Id, Inode, Status};
pub(crate) use self::locks::{Lock, Owner};
pub(crate) use self::open::OpenFile;
pub(crate) use self::system::{PROCESSES, PROGRAMS, PROGRAMS_PATH, ROOT};
pub(crate) use self::tree::{Entry, Place};
pub(crate) use self::watch::Watcher;

/// The files as the run's programs see them. Real files are looked up on first use.
#[derive(Clone)]
pub(crate) struct Layer {
    inodes: BTreeMap<Id, Inode>,
    /// The run's real scratch folder, once a program has looked for it.
    scratch: Option<PathBuf>,
    /// Every change so far.
    journal: Vec<watch::Change>,
    locks: Vec<Lock>,
    /// Who waits for a change, or for a lock.
    waiting: Vec<Waker>,
}

impl Layer {
    /// The layer of the current run, which all its nodes share.
    pub(crate) fn current() -> Rc<RefCell<Layer>> {
        ext::local()
    }

    /// Whether no file has been changed and the run's scratch folder has not been looked up.
    pub(crate) fn is_unchanged(&self) -> bool {
        self.journal.is_empty() && self.scratch.is_none()
    }

    /// A copy for a snapshot: the files, without the run's locks and wakers.
    pub(crate) fn save(&self) -> Layer {
        Layer { locks: Vec::new(), waiting: Vec::new(), ..self.clone() }
    }

    /// Makes the changes of `saved` to this unchanged layer.
    pub(crate) fn restore(&mut self, saved: &Layer) {
        self.inodes.extend(saved.inodes.iter().map(|(id, inode)| (*id, inode.clone())));
        self.journal.clone_from(&saved.journal);
        if !self.is_unchanged() {
            self.wake();
        }
    }

    pub(crate) fn wake_at_change(&mut self, waker: &Waker) {
        if !self.waiting.iter().any(|known| known.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
    }

    fn wake(&mut self) {
        self.waiting.drain(..).for_each(Waker::wake);
    }
}

impl std::ops::Index<Id> for Layer {
    type Output = Inode;

    fn index(&self, id: Id) -> &Inode {
        &self.inodes[&id]
    }
}

impl std::ops::IndexMut<Id> for Layer {
    fn index_mut(&mut self, id: Id) -> &mut Inode {
        self.inodes.get_mut(&id).expect("inodes are never removed")
    }
}
