//! From a path to a file, as one process sees it.

use libc::{ELOOP, ENOENT, ENOTDIR, S_IFDIR};
use sim_posix::Errno;

use super::{Machine, Pid};
use crate::linux::files::{Content, Id, Place, ROOT};
use crate::linux::{Outcome, fail};

const MOST_LINKS: u32 = 40;
const LONGEST_NAME: usize = 255;

/// Where a path leads. Its directory exists.
pub(crate) struct Found {
    pub(crate) place: Place,
    pub(crate) file: Option<Id>,
}

impl Found {
    pub(crate) fn id(&self) -> Outcome<Id> {
        Ok(self.file.ok_or(Errno(ENOENT))?)
    }
}

/// The names in `path`, last first.
fn names(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(<[u8]>::to_vec)
}

impl Machine {
    /// Walks `path` from `start`, or from the working directory. A link at its end is followed only
    /// if `follows`.
    pub(crate) fn find(
        &mut self,
        pid: Pid,
        start: Option<Id>,
        path: &[u8],
        follows: bool,
    ) -> Outcome<Found> {
        let found = self.walk(pid, start, path, follows || path.ends_with(b"/"));
        let is_absent = found.as_ref().map_or(true, |found| found.file.is_none());
        if is_absent && (path.starts_with(b"/proc/") || path.starts_with(b"/sys/")) {
            // Record only the start of the path, so that similar paths make one entry.
            let head = Vec::from_iter(path.split(|byte| *byte == b'/').take(4)).join(&b'/');
            self.refuse(String::from_utf8_lossy(&head));
        }
        let found = found?;
        match found.file {
            Some(id) if path.ends_with(b"/") && self.layer.borrow()[id].kind() != S_IFDIR => {
                fail(ENOTDIR)
            }
            _ => Ok(found),
        }
    }

    fn walk(&mut self, pid: Pid, start: Option<Id>, path: &[u8], follows: bool) -> Outcome<Found> {
        let mut directory = match path.first() {
            None => return fail(ENOENT),
            Some(b'/') => ROOT,
            Some(_) => start.unwrap_or(self.process(pid).folder),
        };
        let (mut rest, mut links) = (Vec::from_iter(names(path)), 0);
        loop {
            let place = Place::new(directory, rest.pop().unwrap_or(b".".into()));
            if place.name.len() > LONGEST_NAME {
                return fail(libc::ENAMETOOLONG);
            }
            let stays = rest.is_empty() && !follows;
            let file = match self.generated_entry(pid, &place, !stays)? {
                Some(id) => Some(id),
                None => self.layer.borrow_mut().lookup(&place)?,
            };
            let layer = self.layer.borrow();
            match file.map(|id| (id, &layer[id].content)) {
                Some((_, Content::Link(target))) if !stays => {
                    links += 1;
                    if links > MOST_LINKS {
                        return fail(ELOOP);
                    }
                    rest.extend(names(target));
                    directory = if target.starts_with(b"/") { ROOT } else { directory };
                }
                _ if rest.is_empty() => return Ok(Found { place, file }),
                Some((id, _)) => directory = id,
                None => return fail(ENOENT),
            }
        }
    }
}
