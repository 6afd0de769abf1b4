//! The bytes of regular files.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use super::{Content, Id, Layer};
use crate::linux::tracee::memory_file;
use crate::linux::{Outcome, real_error, unsupported};

impl Content {
    pub(crate) fn empty_file() -> io::Result<Content> {
        Ok(Content::Private(Rc::new(memory_file()?)))
    }
}

impl Layer {
    /// A real file with the bytes of the regular file `id`, which must not be changed.
    pub(crate) fn bytes(&self, id: Id) -> Outcome<Rc<File>> {
        match &self[id].content {
            Content::Real { path, .. } => Ok(Rc::new(File::open(path).map_err(real_error)?)),
            Content::Private(file) => Ok(Rc::clone(file)),
            Content::Text(text) => {
                let mut file = memory_file()?;
                file.write_all(text)?;
                Ok(Rc::new(file))
            }
            _ => crate::linux::fail(libc::EINVAL),
        }
    }

    /// The file in memory that holds the bytes of `id`, to change them. At most `kept` bytes are
    /// copied into it.
    pub(crate) fn change_bytes(&mut self, id: Id, kept: u64, now: u64) -> Outcome<Rc<File>> {
        let file = match &self[id].content {
            Content::Private(file) if Rc::strong_count(file) == 1 => Rc::clone(file),
            Content::Real { is_mapped: true, path, .. } => {
                return unsupported(format!(
                    "it changes {}, which is mapped through a read-only descriptor",
                    path.display()
                ));
            }
            _ => Rc::new(copy(&*self.bytes(id)?, kept)?),
        };
        self[id].content = Content::Private(Rc::clone(&file));
        self[id].modified = now;
        self.record(id, libc::IN_MODIFY, 0);
        Ok(file)
    }

    pub(crate) fn truncate(&mut self, id: Id, size: u64, now: u64) -> Outcome<()> {
        self.change_bytes(id, size, now)?.set_len(size).map_err(real_error)
    }
}

fn copy(original: &File, most: u64) -> io::Result<File> {
    let (mut copy, mut buffer) = (memory_file()?, vec![0; 64 << 10]);
    let mut offset = 0;
    while offset < most
        && let count @ 1.. = original.read_at(&mut buffer, offset)?
    {
        copy.write_all(&buffer[..count])?;
        offset += count as u64;
    }
    Ok(copy)
}
