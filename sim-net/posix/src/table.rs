//! The descriptors of one process.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use crate::{Errno, File, Result};

/// The descriptors of one process. A clone shares the files, as a forked process does.
///
/// A file closes when the last descriptor that refers to it is removed.
#[derive(Clone, Default)]
pub struct Table {
    first: c_int,
    pub(crate) entries: BTreeMap<c_int, Entry>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) file: Rc<File>,
    closes_on_exec: bool,
}

impl Table {
    /// A table that gives out no number below `first`, for a host that also has real descriptors.
    pub fn starting_at(first: c_int) -> Table {
        Table { first, entries: BTreeMap::new() }
    }

    /// Gives `file` the lowest free number.
    pub fn insert(&mut self, file: Rc<File>, closes_on_exec: bool) -> c_int {
        let taken = self.entries.range(self.first..).map(|(number, _)| *number);
        let gapless = taken.zip(self.first..).take_while(|(taken, next)| taken == next).count();
        let number = self.first + gapless as c_int;
        self.insert_at(number, file, closes_on_exec);
        number
    }

    /// Gives `file` this number, in place of any file that had it.
    pub fn insert_at(&mut self, number: c_int, file: Rc<File>, closes_on_exec: bool) {
        self.entries.insert(number, Entry { file, closes_on_exec });
    }

    /// The file that has this number, or `EBADF`.
    pub fn get(&self, number: c_int) -> Result<Rc<File>> {
        Ok(Rc::clone(&self.entries.get(&number).ok_or(Errno(libc::EBADF))?.file))
    }

    /// Frees this number and returns its file, or `EBADF`.
    pub fn remove(&mut self, number: c_int) -> Result<Rc<File>> {
        Ok(self.entries.remove(&number).ok_or(Errno(libc::EBADF))?.file)
    }

    /// The descriptor's `FD_CLOEXEC` flag, to read or to set.
    pub fn closes_on_exec(&mut self, number: c_int) -> Result<&mut bool> {
        Ok(&mut self.entries.get_mut(&number).ok_or(Errno(libc::EBADF))?.closes_on_exec)
    }

    /// Removes the descriptors that `exec` closes.
    pub fn exec(&mut self) {
        self.entries.retain(|_, entry| !entry.closes_on_exec);
    }

    /// Each descriptor with its file, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = (c_int, &Rc<File>)> {
        self.entries.iter().map(|(number, entry)| (*number, &entry.file))
    }
}
