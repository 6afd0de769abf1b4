//! The calls that open files, and that read or change directories.

use std::rc::Rc;

use libc::{
    EEXIST, EINVAL, EISDIR, ENOENT, ENOTDIR, O_CREAT, O_PATH, O_TRUNC, S_IFDIR, S_IFLNK, S_IFREG,
};
use sim_posix::File;

use super::{Caller, done, has};
use crate::linux::files::{Content, Id, Inode, OpenFile, Place, ROOT, Watcher};
use crate::linux::machine::Found;
use crate::linux::{Outcome, Stop, fail, unsupported};

/// A directory's descriptor, and the address of a path that is relative to it. With no path it
/// means the descriptor's own file.
#[derive(Clone, Copy)]
pub(super) struct At(pub(super) u64, pub(super) u64);

/// The size of a `linux_dirent64` without its name.
const ENTRY_HEADER: usize = 19;

impl Caller<'_> {
    fn find(&mut self, At(directory, path): At, follows: bool) -> Outcome<Found> {
        let path = self.memory.string(path)?;
        let is_relative = !path.starts_with(b"/") && directory as i32 != libc::AT_FDCWD;
        let start = is_relative.then(|| self.open_file(directory, ENOTDIR)).transpose()?;
        self.machine.find(self.pid, start.map(|open| open.id), &path, follows)
    }

    /// Whether `at`, in a call with these `AT_` flags, means the descriptor's own file.
    pub(super) fn is_descriptor(&self, At(_, path): At, flags: u64) -> Outcome<bool> {
        Ok(path == 0 || (has(flags, libc::AT_EMPTY_PATH) && self.memory.get::<u8>(path)? == 0))
    }

    /// The file that `at` means in a call with these `AT_` flags.
    pub(super) fn existing(&mut self, at: At, flags: u64) -> Outcome<Id> {
        match self.is_descriptor(at, flags)? {
            true if at.0 as i32 == libc::AT_FDCWD => Ok(self.process().folder),
            true => Ok(self.open_file(at.0, EINVAL)?.id),
            false => self.find(at, !has(flags, libc::AT_SYMLINK_NOFOLLOW))?.id(),
        }
    }

    fn new_inode(&mut self, place: Place, content: Content, mode: u64) -> Inode {
        let mode = mode as u32 & !self.process().umask;
        Inode::new(place, content, mode, self.machine.clock.wall())
    }

    pub(super) fn open(&mut self, at: At, flags: u64, mode: u64) -> Outcome {
        let is_exclusive = has(flags, O_CREAT) && has(flags, libc::O_EXCL);
        let found = self.find(at, !is_exclusive && !has(flags, libc::O_NOFOLLOW))?;
        if flags as i32 & libc::O_TMPFILE == libc::O_TMPFILE {
            let inode =
                self.new_inode(Place::new(found.id()?, "#unnamed"), Content::empty_file()?, mode);
            return self.open_unnamed(inode, flags);
        }
        let id = match found.file {
            Some(_) if is_exclusive => return fail(EEXIST),
            Some(id) => {
                if let Some(file) = self.reopen(id)? {
                    return Ok(self
                        .process()
                        .descriptors
                        .insert(file, has(flags, libc::O_CLOEXEC))
                        .into());
                }
                self.prepare(id, flags)?;
                id
            }
            None if has(flags, O_CREAT) => {
                self.offer_delay()?;
                let inode = self.new_inode(found.place, Content::empty_file()?, mode);
                self.machine.layer.borrow_mut().create(inode)?
            }
            None => return fail(ENOENT),
        };
        self.open_inode(id, flags)
    }

    /// The pipe or the socket that `id` stands for, if it is an entry of `/proc/self/fd`.
    pub(super) fn reopen(&mut self, id: Id) -> Outcome<Option<Rc<File>>> {
        let Content::Descriptor(number) = self.machine.layer.borrow()[id].content else {
            return Ok(None);
        };
        self.file(number as u64).map(Some)
    }

    /// Checks that an existing file may be opened with `flags`, and empties it if they say so.
    fn prepare(&mut self, id: Id, flags: u64) -> Outcome<()> {
        let access = match flags as i32 & libc::O_ACCMODE {
            libc::O_RDONLY => libc::R_OK,
            libc::O_WRONLY => libc::W_OK,
            _ => libc::R_OK | libc::W_OK,
        };
        let layer = self.machine.layer.borrow();
        let kind = layer[id].kind();
        match (kind, &layer[id].content) {
            _ if has(flags, libc::O_DIRECTORY) && kind != S_IFDIR => return fail(ENOTDIR),
            _ if has(flags, O_PATH) => return Ok(()),
            (S_IFLNK, _) => return fail(libc::ELOOP),
            (S_IFDIR, _) if access != libc::R_OK || has(flags, O_CREAT) => return fail(EISDIR),
            (libc::S_IFSOCK, _) => return fail(libc::ENXIO),
            (_, Content::Foreign(_)) => {
                let path = layer.path(id);
                return unsupported(format!(
                    "it opens {}, a real pipe or device",
                    path.escape_ascii()
                ));
            }
            _ => layer[id].permit(access)?,
        }
        drop(layer);
        if has(flags, O_TRUNC) && kind == S_IFREG { self.truncate(id, 0).map(drop) } else { Ok(()) }
    }

    fn open_inode(&mut self, id: Id, flags: u64) -> Outcome {
        let open = OpenFile::new(&self.machine.layer.borrow(), id, flags as i32)?;
        Ok(self.install(File::device(open), flags))
    }

    fn open_unnamed(&mut self, inode: Inode, flags: u64) -> Outcome {
        let id = self.machine.layer.borrow_mut().create_unnamed(inode);
        self.open_inode(id, flags)
    }

    /// `memfd_create`.
    pub(super) fn memory_file(&mut self, flags: u64) -> Outcome {
        let inode = self.new_inode(Place::new(ROOT, "memfd:"), Content::empty_file()?, 0o777);
        let closes = if has(flags, libc::MFD_CLOEXEC as i32) { libc::O_CLOEXEC } else { 0 };
        self.open_unnamed(inode, (libc::O_RDWR | closes) as u64)
    }

    /// `getdents64`.
    pub(super) fn list(&mut self, descriptor: u64, address: u64, room: u32) -> Outcome {
        let (open, mut bytes) = (self.open_file(descriptor, ENOTDIR)?, Vec::new());
        if open.offset.get() == 0 {
            open.listing.replace(self.machine.layer.borrow_mut().list(open.id)?.into());
        }
        while let Some(entry) = open.listing.borrow().get(open.offset.get() as usize) {
            let length = (ENTRY_HEADER + entry.name.len() + 1).next_multiple_of(8);
            let end = bytes.len() + length;
            match end > room as usize {
                true if bytes.is_empty() => return fail(EINVAL),
                true => break,
                false => open.offset.update(|offset| offset + 1),
            }
            bytes.extend(bytemuck::bytes_of(&[entry.id.0, open.offset.get()]));
            bytes.extend(
                (length as u16).to_ne_bytes().into_iter().chain([(entry.kind >> 12) as u8]),
            );
            bytes.extend(&*entry.name);
            bytes.resize(end, 0);
        }
        done(self.memory.write(address, &bytes)).and(Ok(bytes.len() as i64))
    }

    pub(super) fn working_directory(&mut self, address: u64, room: u64) -> Outcome {
        let (folder, layer) = (self.process().folder, self.machine.layer.borrow());
        let path = [layer.path(folder), vec![0]].concat();
        match layer[folder].links {
            0 => fail(ENOENT),
            _ if path.len() as u64 > room => fail(libc::ERANGE),
            _ => done(self.memory.write(address, &path)).and(Ok(path.len() as i64)),
        }
    }

    pub(super) fn change_directory(&mut self, id: Id) -> Outcome {
        if self.machine.layer.borrow()[id].kind() != S_IFDIR {
            return fail(ENOTDIR);
        }
        self.process().folder = id;
        Ok(0)
    }

    /// Resolves the path of a file that the call will create. Fails with `EEXIST` if it exists.
    fn place_to_create(&mut self, at: At) -> Outcome<Place> {
        let found = self.find(at, false)?;
        if found.file.is_some() { fail(EEXIST) } else { self.offer_delay().map(|()| found.place) }
    }

    pub(super) fn make_directory(&mut self, at: At, mode: u64) -> Outcome {
        let place = self.place_to_create(at)?;
        let inode = self.new_inode(place, Content::empty_directory(), mode);
        done(self.machine.layer.borrow_mut().create(inode))
    }

    pub(super) fn make_link(&mut self, target: u64, at: At) -> Outcome {
        let content = Content::Link(self.memory.string(target)?);
        let inode =
            Inode::new(self.place_to_create(at)?, content, 0o777, self.machine.clock.wall());
        done(self.machine.layer.borrow_mut().create(inode))
    }

    pub(super) fn read_link(&mut self, at: At, address: u64, room: u64) -> Outcome {
        let id = self.existing(at, (libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) as u64)?;
        let mut target = match &self.machine.layer.borrow()[id].content {
            Content::Link(target) => target.clone(),
            Content::Descriptor(number) => format!("pipe:[{number}]").into(),
            _ => return fail(EINVAL),
        };
        target.truncate(room as usize);
        done(self.memory.write(address, &target)).and(Ok(target.len() as i64))
    }

    pub(super) fn link(&mut self, from: At, to: At, flags: u64) -> Outcome {
        let stays = if has(flags, libc::AT_SYMLINK_FOLLOW) { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
        let (id, place) = (self.existing(from, flags | stays as u64)?, self.place_to_create(to)?);
        let mut layer = self.machine.layer.borrow_mut();
        if layer[id].kind() == S_IFDIR {
            fail(libc::EPERM)
        } else {
            done(layer.link(id, place, self.machine.clock.wall()))
        }
    }

    pub(super) fn remove(&mut self, at: At, is_directory: bool) -> Outcome {
        let place = self.find(at, false)?.place;
        self.offer_delay()?;
        done(self.machine.layer.borrow_mut().remove(
            &place,
            is_directory,
            self.machine.clock.wall(),
        ))
    }

    pub(super) fn rename(&mut self, from: At, to: At, flags: u32) -> Outcome {
        let (from, to) = (self.find(from, false)?, self.find(to, false)?);
        match flags {
            libc::RENAME_NOREPLACE if to.file.is_some() => return fail(EEXIST),
            0 | libc::RENAME_NOREPLACE => self.offer_delay()?,
            _ => return self.refuse("exchanging two files", EINVAL),
        }
        done(self.machine.layer.borrow_mut().rename(
            &from.place,
            to.place,
            self.machine.clock.wall(),
        ))
    }

    pub(super) fn watcher(&mut self, descriptor: u64) -> Outcome<Rc<Watcher>> {
        self.file(descriptor)?.as_device().ok_or(Stop::Errno(EINVAL))
    }

    pub(super) fn watch(&mut self, descriptor: u64, at: At, mask: u32) -> Outcome {
        let id = self.find(at, mask & libc::IN_DONT_FOLLOW == 0)?.id()?;
        Ok(self.watcher(descriptor)?.add(&self.machine.layer.borrow(), id, mask).into())
    }
}
