//! The calls that read or change a file's metadata.

use libc::{EINVAL, S_IFREG};
use rustix::process::geteuid;
use sim_posix::{File, FileKind};

use super::paths::At;
use super::time::{Unit, nanoseconds};
use super::{Caller, done, has};
use crate::linux::files::{Id, Inode, OpenFile, Status};
use crate::linux::{Outcome, SECOND, fail};

const BLOCK: u64 = 4096;
/// The major number of `/dev/null` and its like, and the minor number of our one file system.
const MAJOR: u64 = 1;
const FILE_SYSTEM: u64 = 1;

impl Caller<'_> {
    fn status(&mut self, at: At, flags: u64) -> Outcome<Status> {
        if at.0 as i32 != libc::AT_FDCWD && self.is_descriptor(at, flags)? {
            return self.file(at.0).map(|file| self.status_of(&file, at.0));
        }
        let id = self.existing(at, flags)?;
        match self.reopen(id)? {
            Some(file) if !has(flags, libc::AT_SYMLINK_NOFOLLOW) => Ok(self.status_of(&file, id.0)),
            _ => Ok(self.machine.layer.borrow()[id].status(id)),
        }
    }

    fn status_of(&self, file: &File, number: u64) -> Status {
        let kind = match (file.as_device::<OpenFile>(), file.kind()) {
            (Some(open), _) => return self.machine.layer.borrow()[open.id].status(open.id),
            (_, FileKind::Pipe) => libc::S_IFIFO,
            (_, FileKind::Socket { .. }) => libc::S_IFSOCK,
            (_, FileKind::Other) => 0,
        };
        // The offset avoids the small inode numbers that the layer reserves.
        Status { number: number + 100, mode: kind | 0o600, links: 1, ..Status::default() }
    }

    pub(super) fn stat(&mut self, at: At, address: u64, flags: u64) -> Outcome {
        let Status { number, mode, links, user, group, device, size, modified } =
            self.status(at, flags)?;
        let device = device.map_or(0, |minor| MAJOR << 8 | minor as u64);
        let owner = [u64::from(mode) | u64::from(user) << 32, group.into()];
        let time = [modified / SECOND, modified % SECOND];
        let fields = [
            &[FILE_SYSTEM, number, links.into()][..],
            &owner,
            &[device, size, BLOCK, size.div_ceil(512)],
            &time,
            &time,
            &time,
            &[0; 3],
        ];
        done(self.memory.write(address, bytemuck::cast_slice(&fields.concat())))
    }

    pub(super) fn statx(&mut self, at: At, flags: u64, address: u64) -> Outcome {
        let Status { number, mode, links, user, group, device, size, modified } =
            self.status(at, flags)?;
        let head = [libc::STATX_BASIC_STATS, BLOCK as u32, 0, 0, links, user, group, mode];
        let time = [modified / SECOND, modified % SECOND];
        let devices = [device.map_or(0, |minor| MAJOR | (minor as u64) << 32), FILE_SYSTEM << 32];
        let head: [u64; 4] = bytemuck::cast(head);
        let fields = [
            &head[..],
            &[number, size, size.div_ceil(512), 0],
            &time,
            &time,
            &time,
            &time,
            &devices,
            &[0; 14],
        ];
        done(self.memory.write(address, bytemuck::cast_slice(&fields.concat())))
    }

    /// `statfs`: a tmpfs of 64 GiB, half full.
    pub(super) fn file_system(&self, address: u64) -> Outcome {
        let (all, free) = (1 << 24, 1 << 23);
        let fields = [
            libc::TMPFS_MAGIC as u64,
            BLOCK,
            all,
            free,
            free,
            all,
            free,
            0,
            255,
            BLOCK,
            0,
            0,
            0,
            0,
            0,
        ];
        done(self.memory.put(address, fields))
    }

    pub(super) fn access(&mut self, at: At, access: u64, flags: u64) -> Outcome {
        let id = self.existing(at, flags)?;
        done(self.machine.layer.borrow()[id].permit(access as i32))
    }

    /// Changes a file that our user owns.
    fn change(&mut self, at: At, flags: u64, change: impl FnOnce(&mut Inode)) -> Outcome {
        let id = self.existing(at, flags)?;
        let mut layer = self.machine.layer.borrow_mut();
        if ![0, layer[id].user].contains(&geteuid().as_raw()) {
            return fail(libc::EPERM);
        }
        layer.change_attributes(id, change);
        Ok(0)
    }

    pub(super) fn change_mode(&mut self, at: At, mode: u64) -> Outcome {
        self.change(at, 0, |inode| inode.mode = mode as u32 & 0o7777)
    }

    pub(super) fn change_owner(&mut self, at: At, ids: [u64; 2], flags: u64) -> Outcome {
        let [user, group] = ids.map(|id| Some(id as u32).filter(|id| *id != u32::MAX));
        if !geteuid().is_root() && user.is_some_and(|user| user != geteuid().as_raw()) {
            return fail(libc::EPERM);
        }
        self.change(at, flags, |inode| {
            (inode.user, inode.group) = (user.unwrap_or(inode.user), group.unwrap_or(inode.group));
        })
    }

    pub(super) fn change_time(&mut self, at: At, times: u64, flags: u64) -> Outcome {
        let time = match self.memory.get_optional::<[[i64; 2]; 2]>(times)? {
            None | Some([_, [_, libc::UTIME_NOW]]) => Some(self.machine.clock.wall()),
            Some([_, [_, libc::UTIME_OMIT]]) => None,
            Some([_, time]) => Some(nanoseconds(time, Unit::Nanos)?),
        };
        self.change(at, flags, |inode| inode.modified = time.unwrap_or(inode.modified))
    }

    /// The file of a descriptor that is open for writing.
    pub(super) fn writable(&mut self, descriptor: u64) -> Outcome<Id> {
        let open = self.open_file(descriptor, EINVAL)?;
        if open.is_writable() { Ok(open.id) } else { fail(EINVAL) }
    }

    pub(super) fn truncate(&mut self, id: Id, size: u64) -> Outcome {
        if self.machine.layer.borrow()[id].kind() != S_IFREG || size.cast_signed() < 0 {
            return fail(EINVAL);
        }
        self.offer_delay()?;
        done(self.machine.layer.borrow_mut().truncate(id, size, self.machine.clock.wall()))
    }

    /// `fallocate`.
    pub(super) fn allocate(&mut self, descriptor: u64, mode: u64, end: u64) -> Outcome {
        let id = self.writable(descriptor)?;
        let size = self.machine.layer.borrow()[id].size();
        match mode as i32 {
            0 => self.truncate(id, size.max(end)),
            libc::FALLOC_FL_KEEP_SIZE => Ok(0),
            _ => self.refuse("holes in files", libc::EOPNOTSUPP),
        }
    }
}
