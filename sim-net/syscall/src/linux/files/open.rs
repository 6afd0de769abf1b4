//! A file of the layer, once it is open.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::task::Waker;

use libc::{EBADF, O_ACCMODE, O_PATH, O_RDONLY, O_WRONLY};

use super::{Content, Entry, Id, Layer};
use crate::linux::{Outcome, fail, real_error};

#[derive(Clone)]
pub(crate) struct OpenFile {
    pub(crate) id: Id,
    /// The `O_` flags that `F_GETFL` reports, except `O_NONBLOCK`.
    pub(crate) flags: Cell<i32>,
    /// In bytes, or for a directory in entries.
    pub(crate) offset: Cell<u64>,
    /// A directory's entries when it was read from the start.
    pub(crate) listing: RefCell<Rc<[Entry]>>,
    /// The real file, for as long as the run has not changed it.
    real: Option<Rc<File>>,
}

impl OpenFile {
    pub(crate) fn new(layer: &Layer, id: Id, flags: i32) -> Outcome<OpenFile> {
        let is_real = matches!(layer[id].content, Content::Real { .. });
        let mut file = OpenFile {
            id,
            flags: (flags & (O_ACCMODE | O_PATH | libc::O_APPEND)).into(),
            offset: Cell::new(0),
            listing: RefCell::default(),
            real: None,
        };
        file.real = (is_real && file.is_readable()).then(|| layer.bytes(id)).transpose()?;
        Ok(file)
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.flags.get() & O_ACCMODE != O_WRONLY && self.flags.get() & O_PATH == 0
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.flags.get() & O_ACCMODE != O_RDONLY && self.flags.get() & O_PATH == 0
    }

    /// A real file with the same bytes, which must not be changed.
    pub(crate) fn bytes(&self, layer: &Layer) -> Outcome<Rc<File>> {
        match (&layer[self.id].content, &self.real) {
            _ if !self.is_readable() => fail(EBADF),
            (Content::Real { .. }, Some(real)) => Ok(Rc::clone(real)),
            (Content::Directory { .. }, _) => fail(libc::EISDIR),
            _ => layer.bytes(self.id),
        }
    }

    /// Reads up to `most` bytes at `offset`, or else at the file's own offset, which then moves.
    pub(crate) fn read(&self, layer: &Layer, most: u64, offset: Option<u64>) -> Outcome<Vec<u8>> {
        let (file, start) = (self.bytes(layer)?, offset.unwrap_or(self.offset.get()));
        let mut bytes = vec![0; most.min(layer[self.id].size().saturating_sub(start)) as usize];
        let count = file.read_at(&mut bytes, start).map_err(real_error)?;
        bytes.truncate(count);
        if offset.is_none() {
            self.offset.set(start + count as u64);
        }
        Ok(bytes)
    }

    /// Writes at `offset`, or else at the file's own offset, which then moves.
    pub(crate) fn write(
        &self,
        layer: &mut Layer,
        bytes: &[u8],
        offset: Option<u64>,
        now: u64,
    ) -> Outcome<()> {
        let appends = self.flags.get() & libc::O_APPEND != 0;
        let start =
            if appends { layer[self.id].size() } else { offset.unwrap_or(self.offset.get()) };
        layer
            .change_bytes(self.id, u64::MAX, now)?
            .write_all_at(bytes, start)
            .map_err(real_error)?;
        if offset.is_none() {
            self.offset.set(start + bytes.len() as u64);
        }
        Ok(())
    }
}

impl sim_posix::Device for OpenFile {
    fn events(&self, _: &Waker) -> i32 {
        libc::EPOLLIN | libc::EPOLLOUT
    }

    fn copy(self: Rc<Self>) -> Rc<dyn sim_posix::Device> {
        Rc::new(OpenFile::clone(&self))
    }
}
