//! Inodes: the content and metadata of a file.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use libc::{S_IFCHR, S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, S_IFSOCK};
use rustix::process::{getegid, geteuid, getgroups};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Place;
use crate::linux::{Outcome, SECOND, fail};

/// An inode number. It is a hash of where the file first was, so it does not depend on the order in
/// which files are looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) u64);

impl Id {
    /// 53 bits, which JavaScript's numbers hold exactly.
    pub(crate) const fn of_hash(hash: u64) -> Id {
        Id(hash >> 11)
    }

    pub(crate) fn child(self, name: &[u8]) -> Id {
        Id::of_hash(xxh3_64_with_seed(name, self.0))
    }
}

#[derive(Clone)]
pub(crate) struct Inode {
    pub(crate) content: Content,
    /// The permission bits.
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
    /// In nanoseconds since 1970. It also stands for the other times.
    pub(crate) modified: u64,
    pub(crate) links: u32,
    /// Its latest name.
    pub(crate) place: Place,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// A regular file that the run has not changed.
    Real {
        path: PathBuf,
        size: u64,
        is_mapped: bool,
    },
    /// A regular file in memory. A snapshot may share it, so it is copied before a change.
    Private(Rc<File>),
    /// A synthetic regular file, such as `/proc/cpuinfo`.
    Text(Rc<[u8]>),
    /// `entries` hide those of the `real` directory. `None` is a name that does not exist.
    Directory {
        real: Option<PathBuf>,
        entries: BTreeMap<Rc<[u8]>, Option<Id>>,
    },
    Link(Vec<u8>),
    /// `/proc/self/fd/N` for a descriptor that is no file of the layer.
    Descriptor(i32),
    Device(Device),
    /// A Unix socket that the run has bound, with the name that it was bound by.
    Socket(Vec<u8>),
    /// A real device, socket or named pipe, with its `S_IF` constant. It cannot be used.
    Foreign(u32),
}

/// The devices of `/dev`, with their minor numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Device {
    Null = 3,
    Zero = 5,
    Random = 9,
}

/// What `stat` reports.
#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) number: u64,
    /// The type and the permission bits.
    pub(crate) mode: u32,
    pub(crate) links: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
    pub(crate) device: Option<Device>,
    pub(crate) size: u64,
    pub(crate) modified: u64,
}

impl Content {
    pub(crate) fn empty_directory() -> Content {
        Content::Directory { real: None, entries: BTreeMap::new() }
    }

    pub(crate) fn text(text: impl AsRef<[u8]>) -> Content {
        Content::Text(text.as_ref().into())
    }
}

impl Inode {
    /// A file that belongs to our user.
    pub(crate) fn new(place: Place, content: Content, mode: u32, modified: u64) -> Inode {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        Inode { content, mode: mode & 0o7777, user, group, modified, links: 1, place }
    }

    pub(super) fn of_real(place: Place, path: PathBuf, real: &Metadata) -> io::Result<Inode> {
        let seconds = u64::try_from(real.mtime()).unwrap_or(0);
        let modified = seconds.saturating_mul(SECOND).saturating_add(real.mtime_nsec() as u64);
        let (content, modified) = match real.mode() & S_IFMT {
            S_IFREG => (Content::Real { path, size: real.len(), is_mapped: false }, modified),
            // A directory's real modification time depends on other activity on the machine, so
            // report 0.
            S_IFDIR => (Content::Directory { real: Some(path), entries: BTreeMap::new() }, 0),
            S_IFLNK => (Content::Link(fs::read_link(path)?.into_os_string().into_vec()), modified),
            other => (Content::Foreign(other), 0),
        };
        let (mode, user, group) = (real.mode() & 0o7777, real.uid(), real.gid());
        Ok(Inode { content, mode, user, group, modified, links: 1, place })
    }

    /// Its `S_IF` constant.
    pub(crate) fn kind(&self) -> u32 {
        match self.content {
            Content::Real { .. } | Content::Private(_) | Content::Text(_) => S_IFREG,
            Content::Directory { .. } => S_IFDIR,
            Content::Link(_) | Content::Descriptor(_) => S_IFLNK,
            Content::Device(_) => S_IFCHR,
            Content::Socket(_) => S_IFSOCK,
            Content::Foreign(kind) => kind,
        }
    }

    pub(crate) fn size(&self) -> u64 {
        match &self.content {
            Content::Real { size, .. } => *size,
            Content::Private(file) => file.metadata().map_or(0, |file| file.len()),
            Content::Text(text) => text.len() as u64,
            Content::Link(target) => target.len() as u64,
            Content::Directory { .. } => 4096,
            _ => 0,
        }
    }

    pub(crate) fn status(&self, id: Id) -> Status {
        let Inode { links, user, group, modified, .. } = *self;
        let device = if let Content::Device(device) = self.content { Some(device) } else { None };
        let (mode, size) = (self.kind() | self.mode, self.size());
        Status { number: id.0, mode, links, user, group, device, size, modified }
    }

    /// Fails with `EACCES` unless our user has `access`, a sum of `R_OK`, `W_OK` and `X_OK`.
    pub(crate) fn permit(&self, access: i32) -> Outcome<()> {
        let is_member = || {
            let groups = getgroups().unwrap_or_default();
            groups.into_iter().chain([getegid()]).any(|group| group.as_raw() == self.group)
        };
        let granted = match geteuid().as_raw() {
            0 if self.kind() == S_IFDIR || self.mode & 0o111 != 0 => 7,
            0 => 6,
            user if user == self.user => self.mode >> 6,
            _ if is_member() => self.mode >> 3,
            _ => self.mode,
        };
        if access as u32 & !granted & 7 == 0 { Ok(()) } else { fail(libc::EACCES) }
    }
}
