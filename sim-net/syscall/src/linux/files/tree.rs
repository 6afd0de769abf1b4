//! Directories: looking up, listing and changing names.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::{fs, io};

use libc::{EEXIST, EISDIR, ENOENT, ENOTDIR, IN_CREATE, S_IFDIR};

use super::{Content, Id, Inode, Layer, ROOT};
use crate::linux::{Outcome, fail, real_error};

/// A name in a directory.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) directory: Id,
    pub(crate) name: Rc<[u8]>,
}

/// What `getdents` reports.
pub(crate) struct Entry {
    pub(crate) name: Rc<[u8]>,
    pub(crate) id: Id,
    pub(crate) kind: u32,
}

impl Place {
    pub(crate) fn new(directory: Id, name: impl AsRef<[u8]>) -> Place {
        Place { directory, name: name.as_ref().into() }
    }
}

impl Layer {
    /// The file at `place`, if there is one.
    pub(crate) fn lookup(&mut self, place: &Place) -> Outcome<Option<Id>> {
        let directory = &self[place.directory];
        let Content::Directory { real, entries } = &directory.content else { return fail(ENOTDIR) };
        let path = match (&*place.name, entries.get(&place.name), real) {
            (b".", ..) => return Ok(Some(place.directory)),
            (b"..", ..) => return Ok(Some(directory.place.directory)),
            (_, Some(known), _) => return Ok(*known),
            (_, None, None) => return Ok(None),
            (name, None, Some(real)) => real.join(OsStr::from_bytes(name)),
        };
        let found = match fs::symlink_metadata(&path) {
            Ok(real) => {
                let id = place.directory.child(&place.name);
                let is_fresh = self.scratch.as_ref().is_some_and(|it| path.starts_with(it));
                let mut inode = Inode::of_real(place.clone(), path, &real).map_err(real_error)?;
                if is_fresh {
                    // A scratch file's real modification time differs in every run, so use the
                    // run's start.
                    inode.modified = sim_net::wall_clock::start().as_nanos() as u64;
                }
                self.inodes.entry(id).or_insert(inode);
                Some(id)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(real_error(error)),
        };
        self.set_entry(place, found);
        Ok(found)
    }

    /// A directory's entries, sorted by name, with `.` and `..`.
    pub(crate) fn list(&mut self, directory: Id) -> Outcome<Vec<Entry>> {
        let Content::Directory { real, entries } = &self[directory].content else {
            return fail(ENOTDIR);
        };
        let mut names = BTreeSet::from_iter(entries.keys().cloned());
        names.extend([&b"."[..], b".."].map(Rc::from));
        if let Some(real) = real {
            let listed = fs::read_dir(real).map_err(real_error)?.flatten();
            names.extend(listed.map(|entry| Rc::from(entry.file_name().as_bytes())));
        }
        let entries = names.into_iter().filter_map(|name| {
            let id = self.lookup(&Place { directory, name: Rc::clone(&name) }).ok()??;
            Some(Entry { name, id, kind: self[id].kind() })
        });
        Ok(entries.collect())
    }

    /// The absolute path of the file's latest name.
    pub(crate) fn path(&self, id: Id) -> Vec<u8> {
        match &self[id].place {
            _ if id == ROOT => b"/".to_vec(),
            Place { directory: ROOT, name } => [b"/", &**name].concat(),
            Place { directory, name } => [&self.path(*directory)[..], b"/", name].concat(),
        }
    }

    fn set_entry(&mut self, place: &Place, id: Option<Id>) {
        if let Content::Directory { entries, .. } = &mut self[place.directory].content {
            entries.insert(Rc::clone(&place.name), id);
        }
    }

    /// Adds a synthetic file, without a directory entry. This does not count as a change by the
    /// run.
    pub(crate) fn provide_unlisted(&mut self, place: Place, content: Content, mode: u32) -> Id {
        let id = place.directory.child(&place.name);
        self.inodes.insert(id, Inode::new(place, content, mode, 0));
        id
    }

    /// Like [`provide_unlisted`](Self::provide_unlisted), but it is listed.
    pub(crate) fn provide(&mut self, place: Place, content: Content, mode: u32) -> Id {
        let id = self.provide_unlisted(place.clone(), content, mode);
        self.set_entry(&place, Some(id));
        id
    }

    /// Adds a file that has no name.
    pub(crate) fn create_unnamed(&mut self, inode: Inode) -> Id {
        let id = Id(0).child(&self.journal.len().to_le_bytes());
        self.inodes.insert(id, Inode { links: 0, ..inode });
        self.record(id, 0, 0);
        id
    }

    /// Adds a file at its place.
    pub(crate) fn create(&mut self, inode: Inode) -> Outcome<Id> {
        let (place, now) = (inode.place.clone(), inode.modified);
        self.permit_new(&place)?;
        let id = self.create_unnamed(inode);
        self.link(id, place, now).map(|()| id)
    }

    /// Gives a file another name.
    pub(crate) fn link(&mut self, id: Id, place: Place, now: u64) -> Outcome<()> {
        self.permit_new(&place)?;
        self[id].links += 1;
        self.attach(id, place, now);
        self.record(id, IN_CREATE, 0);
        Ok(())
    }

    fn permit_new(&mut self, place: &Place) -> Outcome<()> {
        match self.lookup(place)? {
            Some(_) => fail(EEXIST),
            None if self[place.directory].links == 0 => fail(ENOENT),
            None => self[place.directory].permit(libc::W_OK),
        }
    }

    fn attach(&mut self, id: Id, place: Place, now: u64) {
        self.set_entry(&place, Some(id));
        self[place.directory].modified = now;
        self[id].place = place;
    }

    fn detach(&mut self, id: Id, place: &Place, now: u64) {
        self.set_entry(place, None);
        self[place.directory].modified = now;
        self[id].place = place.clone();
    }

    /// The file at `place`, if it may be taken from there.
    fn removable(&mut self, place: &Place) -> Outcome<Id> {
        let Some(id) = self.lookup(place)? else { return fail(ENOENT) };
        if matches!(&*place.name, b"." | b"..") {
            return fail(libc::EINVAL);
        }
        self[place.directory].permit(libc::W_OK).map(|()| id)
    }

    /// `rmdir` if `is_directory`, and otherwise `unlink`.
    pub(crate) fn remove(&mut self, place: &Place, is_directory: bool, now: u64) -> Outcome<()> {
        let id = self.removable(place)?;
        match (is_directory, self[id].kind() == S_IFDIR) {
            (true, false) => return fail(ENOTDIR),
            (false, true) => return fail(EISDIR),
            (true, true) if self.list(id)?.len() > 2 => return fail(libc::ENOTEMPTY),
            _ => {}
        }
        self.detach(id, place, now);
        self[id].links = self[id].links.saturating_sub(1);
        self.record(id, libc::IN_DELETE, 0);
        Ok(())
    }

    pub(crate) fn rename(&mut self, from: &Place, to: Place, now: u64) -> Outcome<()> {
        let id = self.removable(from)?;
        let parent = |inner: &Id| (*inner != ROOT).then(|| self[*inner].place.directory);
        if std::iter::successors(Some(to.directory), parent).any(|outer| outer == id) {
            return fail(libc::EINVAL);
        }
        match self.lookup(&to)? {
            Some(same) if same == id => return Ok(()),
            Some(_) => {
                self.remove(&to, self[id].kind() == S_IFDIR, now)?;
                self.journal.last_mut().expect("it was just recorded").hide_from_directory();
            }
            None => self.permit_new(&to)?,
        }
        let cookie = self.journal.len() as u32 + 1;
        self.detach(id, from, now);
        self.record(id, libc::IN_MOVED_FROM, cookie);
        self.attach(id, to, now);
        self.record(id, libc::IN_MOVED_TO, cookie);
        Ok(())
    }

    /// Changes a file's mode, owner or time.
    pub(crate) fn change_attributes(&mut self, id: Id, change: impl FnOnce(&mut Inode)) {
        change(&mut self[id]);
        self.record(id, libc::IN_ATTRIB, 0);
    }
}
