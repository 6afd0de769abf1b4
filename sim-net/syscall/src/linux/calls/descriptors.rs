//! Closing, duplicating and controlling descriptors.

use std::ops::RangeInclusive;
use std::rc::Rc;

use libc::{EBADF, EINVAL, O_APPEND, O_NONBLOCK};
use sim_posix::File;

use super::{Caller, done, has};
use crate::linux::files::OpenFile;
use crate::linux::{Outcome, fail, unsupported};

const PIPE_CAPACITY: i64 = 65_536;

impl Caller<'_> {
    /// Gives two files descriptors, and puts those at `address`.
    pub(super) fn install_pair(
        &mut self,
        files: [Rc<File>; 2],
        address: u64,
        flags: u64,
    ) -> Outcome {
        let descriptors = files.map(|file| self.install(file, flags) as i32);
        done(self.memory.put(address, descriptors))
    }

    pub(super) fn close(&mut self, descriptor: i32) -> Outcome {
        let id = self
            .process()
            .descriptors
            .remove(descriptor)?
            .as_device::<OpenFile>()
            .map(|open| open.id);
        if id.is_some() {
            self.machine.layer.borrow_mut().release_locks(self.pid, id);
        }
        Ok(0)
    }

    pub(super) fn close_range(&mut self, range: RangeInclusive<u32>, flags: u64) -> Outcome {
        let open = self.process().descriptors.iter().map(|(number, _)| number);
        for number in Vec::from_iter(open.filter(|number| range.contains(&number.cast_unsigned())))
        {
            if has(flags, libc::CLOSE_RANGE_CLOEXEC as i32) {
                *self.process().descriptors.closes_on_exec(number)? = true;
            } else {
                self.close(number)?;
            }
        }
        Ok(0)
    }

    /// Gives the file the first free number from `lowest` on.
    pub(super) fn duplicate(
        &mut self,
        descriptor: u64,
        lowest: i32,
        closes_on_exec: bool,
    ) -> Outcome {
        let (file, table) = (self.file(descriptor)?, &mut self.process().descriptors);
        let Some(free @ 0..) = (lowest..i32::MAX).find(|it| table.get(*it).is_err()) else {
            return fail(EINVAL);
        };
        table.insert_at(free, file, closes_on_exec);
        Ok(free.into())
    }

    pub(super) fn duplicate_onto(&mut self, descriptor: u64, number: i32, flags: u64) -> Outcome {
        let file = self.file(descriptor)?;
        if number < 0 || number == descriptor as i32 {
            return fail(if number < 0 { EBADF } else { EINVAL });
        }
        let _ = self.close(number);
        self.process().descriptors.insert_at(number, file, has(flags, libc::O_CLOEXEC));
        Ok(number.into())
    }

    /// `fcntl`.
    pub(super) fn control(&mut self, descriptor: u64, command: i32, argument: u64) -> Outcome {
        let file = self.file(descriptor)?;
        let open = file.as_device::<OpenFile>();
        match command {
            libc::F_DUPFD => self.duplicate(descriptor, argument as i32, false),
            libc::F_DUPFD_CLOEXEC => self.duplicate(descriptor, argument as i32, true),
            libc::F_GETFD => {
                Ok((*self.process().descriptors.closes_on_exec(descriptor as i32)?).into())
            }
            libc::F_SETFD => self.set_closes_on_exec(descriptor, has(argument, libc::FD_CLOEXEC)),
            libc::F_GETFL => {
                let flags = open.map_or(libc::O_RDWR, |open| open.flags.get());
                Ok((flags | if file.is_nonblocking() { O_NONBLOCK } else { 0 }).into())
            }
            libc::F_SETFL => {
                file.set_nonblocking(has(argument, O_NONBLOCK));
                if let Some(open) = open {
                    open.flags.update(|flags| (flags & !O_APPEND) | (argument as i32 & O_APPEND));
                }
                Ok(0)
            }
            libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => Ok(PIPE_CAPACITY),
            libc::F_GETLK
            | libc::F_SETLK
            | libc::F_SETLKW
            | libc::F_OFD_GETLK
            | libc::F_OFD_SETLK
            | libc::F_OFD_SETLKW => self.lock_range(descriptor, command, argument),
            _ => {
                unsupported(format!("it calls fcntl with command {command}, which is not modelled"))
            }
        }
    }

    fn set_closes_on_exec(&mut self, descriptor: u64, closes: bool) -> Outcome {
        *self.process().descriptors.closes_on_exec(descriptor as i32)? = closes;
        Ok(0)
    }

    /// `ioctl`.
    pub(super) fn control_device(
        &mut self,
        descriptor: u64,
        request: u32,
        argument: u64,
    ) -> Outcome {
        let file = self.file(descriptor)?;
        match request as libc::Ioctl {
            libc::FIOCLEX => self.set_closes_on_exec(descriptor, true),
            libc::FIONCLEX => self.set_closes_on_exec(descriptor, false),
            libc::FIONBIO => {
                file.set_nonblocking(self.memory.get::<i32>(argument)? != 0);
                Ok(0)
            }
            libc::FIONREAD => {
                self.machine.stage.need_run_for(&file)?;
                let layer = self.machine.layer.borrow();
                let left =
                    |open: Rc<OpenFile>| layer[open.id].size().saturating_sub(open.offset.get());
                done(
                    self.memory.put(
                        argument,
                        file.as_device().map_or(file.available() as u64, left) as i32,
                    ),
                )
            }
            // Nothing is a terminal.
            _ if (request >> 8) as u8 == b'T' => fail(libc::ENOTTY),
            _ => self.refuse(format!("ioctl {request:#x}"), libc::ENOTTY),
        }
    }
}
