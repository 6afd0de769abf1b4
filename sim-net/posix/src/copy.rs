//! Copying a process's files, so that many runs can continue from one start-up.

use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::file::Object;
use crate::{Epoll, File, Table};

/// Makes copies of files that share nothing with the originals. Files that refer to each other,
/// such as the ends of a pipe, get copies that refer to each other.
///
/// Keep the originals alive for as long as the copier, which knows them by their addresses.
#[derive(Default)]
pub struct Copier {
    copies: BTreeMap<*const File, Rc<File>>,
}

impl Copier {
    /// Uses `copy` wherever `original` appears, and gives it the flags of `original`.
    pub fn substitute(&mut self, original: &Rc<File>, copy: &Rc<File>) {
        copy.set_nonblocking(original.is_nonblocking());
        copy.options.replace(original.options.borrow().clone());
        self.copies.insert(Rc::as_ptr(original), Rc::clone(copy));
    }

    /// A table with the same numbers and flags. `None` if any of its files cannot be copied.
    pub fn table(&mut self, original: &Table) -> Option<Table> {
        let mut table = original.clone();
        for entry in table.entries.values_mut() {
            entry.file = self.file(&entry.file)?;
        }
        Some(table)
    }

    /// The copy of `original`. `None` if it belongs to a run's network and has no substitute.
    pub fn file(&mut self, original: &Rc<File>) -> Option<Rc<File>> {
        if let Some(copy) = self.copies.get(&Rc::as_ptr(original)) {
            return Some(Rc::clone(copy));
        }
        // Register the copy before filling it, so that the two ends of a pipe do not recurse for
        // ever.
        let copy = File::new(original.kind(), Object::Counter { count: 0, is_semaphore: false });
        self.substitute(original, &copy);
        copy.turn_into(match &*original.object.borrow() {
            Object::Unconnected(None) => Object::Unconnected(None),
            Object::Pipe(end) => {
                let mut end = end.clone();
                end.peer = match end.peer.upgrade() {
                    Some(peer) => Rc::downgrade(&self.file(&peer)?),
                    None => Weak::new(),
                };
                Object::Pipe(end)
            }
            Object::Epoll(original) => {
                let epoll = Epoll::default();
                epoll.copy_from(original, self)?;
                Object::Epoll(Rc::new(epoll))
            }
            &Object::Counter { count, is_semaphore } => Object::Counter { count, is_semaphore },
            Object::Device(device) => Object::Device(Rc::clone(device).copy()),
            _ => return None,
        });
        Some(copy)
    }
}
