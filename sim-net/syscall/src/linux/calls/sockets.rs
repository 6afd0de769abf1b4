//! The socket calls.

use std::ffi::c_int;
use std::rc::Rc;

use libc::{EAGAIN, EALREADY, EHOSTUNREACH, EINPROGRESS, ENOTSOCK, SO_RCVTIMEO, SO_SNDTIMEO};
use sim_posix::{Address, File, FileKind, report_outside_host};

use super::transfer::Buffers;
use super::{Caller, done, has};
use crate::linux::files::{Content, Inode};
use crate::linux::{Outcome, Stop, fail, unsupported};

const LONGEST_DATAGRAM: u64 = 65_536;
/// The size of an `mmsghdr`, and where its result goes.
const MESSAGE_SIZE: u64 = 64;
const MESSAGE_LENGTH: u64 = 56;

fn is_path(name: &[u8]) -> bool {
    name.first().is_some_and(|first| *first != 0)
}

impl Caller<'_> {
    pub(super) fn socket(&mut self, domain: c_int, kind: u64, protocol: c_int) -> Outcome {
        match (domain, protocol) {
            (libc::AF_NETLINK, _) => return self.refuse("netlink sockets", libc::EAFNOSUPPORT),
            (_, libc::IPPROTO_MPTCP) => return fail(libc::EPROTONOSUPPORT),
            _ => {}
        }
        let file = File::socket(domain, kind as c_int)?;
        if matches!(file.kind(), FileKind::Socket { kind: libc::SOCK_DGRAM, .. }) {
            self.machine.stage.need_run()?;
        }
        Ok(self.install(file, kind))
    }

    fn address(&self, address: u64, length: u64) -> Outcome<Address> {
        Ok(Address::from_bytes(&self.memory.array(address, (length as u32).into())?)?)
    }

    /// Fills a buffer whose size is at `length`, and puts the full size there.
    pub(super) fn put_sized(&self, address: u64, length: u64, bytes: &[u8]) -> Outcome {
        if address != 0 {
            let room = self.memory.get::<u32>(length)? as usize;
            self.memory.write(address, &bytes[..room.min(bytes.len())])?;
            self.memory.put(length, bytes.len() as u32)?;
        }
        Ok(0)
    }

    pub(super) fn bind(&mut self, descriptor: u64, address: u64, length: u64) -> Outcome {
        let (file, address) = (self.file(descriptor)?, self.address(address, length)?);
        self.machine.stage.need_run()?;
        if let Address::Unix(name) = &address
            && is_path(name)
        {
            let found = self.machine.find(self.pid, None, name, false)?;
            if found.file.is_some() {
                return fail(libc::EADDRINUSE);
            }
            let (mode, now) = (0o777 & !self.process().umask, self.machine.clock.wall());
            let inode = Inode::new(found.place, Content::Socket(name.clone()), mode, now);
            self.machine.layer.borrow_mut().create(inode)?;
        }
        done(file.bind(address))
    }

    pub(super) fn accept(
        &mut self,
        descriptor: u64,
        address: u64,
        length: u64,
        flags: u64,
    ) -> Outcome {
        let listener = self.file(descriptor)?;
        let connection = match listener.accept().map_err(Stop::from) {
            Err(Stop::Errno(EAGAIN)) => return self.wait_for_file(&listener, 0, SO_RCVTIMEO),
            accepted => accepted?,
        };
        self.put_sized(address, length, &connection.peer_address()?.to_bytes())?;
        Ok(self.install(connection, flags))
    }

    pub(super) fn connect(&mut self, descriptor: u64, address: u64, length: u64) -> Outcome {
        let file = self.file(descriptor)?;
        let address = match self.address(address, length)? {
            Address::Unix(path) if is_path(&path) => self.socket_at(&path)?,
            other => other,
        };
        self.machine.stage.need_run()?;
        match (done(file.connect(address.clone())), address) {
            (Err(Stop::Errno(EINPROGRESS | EALREADY)), _) if !file.is_nonblocking() => {
                match self.wait_for_file(&file, 0, SO_SNDTIMEO) {
                    Err(Stop::Errno(EAGAIN)) => fail(EINPROGRESS),
                    other => other,
                }
            }
            (Err(Stop::Errno(EHOSTUNREACH)), Address::Ip(outside)) => {
                report_outside_host(&outside.ip().to_string());
                fail(EHOSTUNREACH)
            }
            (outcome, _) => outcome,
        }
    }

    /// The address of the socket that the run has bound at `path`.
    fn socket_at(&mut self, path: &[u8]) -> Outcome<Address> {
        let id = self.machine.find(self.pid, None, path, true)?.id()?;
        match &self.machine.layer.borrow()[id].content {
            Content::Socket(name) => Ok(Address::Unix(name.clone())),
            _ => {
                self.refuse(format!("the real socket {}", path.escape_ascii()), libc::ECONNREFUSED)
            }
        }
    }

    fn socket_file(&mut self, descriptor: u64) -> Outcome<Rc<File>> {
        let file = self.file(descriptor)?;
        if matches!(file.kind(), FileKind::Socket { .. }) { Ok(file) } else { fail(ENOTSOCK) }
    }

    pub(super) fn get_option(
        &mut self,
        descriptor: u64,
        level: c_int,
        name: c_int,
        value: u64,
        length: u64,
    ) -> Outcome {
        let mut bytes = self.socket_file(descriptor)?.option(level, name);
        bytes.truncate(self.memory.get::<u32>(length)? as usize);
        self.put_sized(value, length, &bytes)
    }

    pub(super) fn set_option(
        &mut self,
        descriptor: u64,
        level: c_int,
        name: c_int,
        value: u64,
        length: u64,
    ) -> Outcome {
        let value = self.memory.array(value, (length as u32).into())?;
        self.socket_file(descriptor)?.set_option(level, name, &value);
        Ok(0)
    }

    pub(super) fn send_to(
        &mut self,
        descriptor: u64,
        buffers: &Buffers,
        flags: u64,
        address: u64,
        length: u64,
    ) -> Outcome {
        let file = self.socket_file(descriptor)?;
        if has(flags, libc::MSG_OOB) {
            return unsupported("it sends urgent data, which is not simulated");
        }
        if address == 0 || matches!(file.kind(), FileKind::Socket { kind: libc::SOCK_STREAM, .. }) {
            return self.write(descriptor, buffers, flags, None);
        }
        Ok(file.send_to(&self.gather(buffers, LONGEST_DATAGRAM)?, self.address(address, length)?)?
            as i64)
    }

    pub(super) fn send_message(&mut self, descriptor: u64, message: u64, flags: u64) -> Outcome {
        let [address, length, buffers, count, _, control_length]: [u64; 6] =
            self.memory.get(message)?;
        if control_length > 0 {
            return unsupported(
                "it sends descriptors or credentials over a socket, which is not simulated",
            );
        }
        self.send_to(descriptor, &self.memory.array(buffers, count)?, flags, address, length)
    }

    /// Where a message may have to wait, only the first is sent, which Linux may do too.
    pub(super) fn send_messages(
        &mut self,
        descriptor: u64,
        messages: u64,
        count: u64,
        flags: u64,
    ) -> Outcome {
        let is_datagram = matches!(self.file(descriptor)?.kind(), FileKind::Socket { kind: libc::SOCK_DGRAM, domain } if domain != libc::AF_UNIX);
        let count = if is_datagram { count as u32 } else { (count as u32).min(1) };
        for message in (0..count).map(|index| messages + u64::from(index) * MESSAGE_SIZE) {
            let length = self.send_message(descriptor, message, flags)?;
            self.memory.put(message + MESSAGE_LENGTH, length as u32)?;
            self.call.progress = 0;
        }
        Ok(count.into())
    }

    pub(super) fn receive_from(
        &mut self,
        descriptor: u64,
        buffers: &Buffers,
        flags: u64,
        address: u64,
        length: u64,
    ) -> Outcome {
        let file = self.socket_file(descriptor)?;
        let count = self.read(descriptor, buffers, flags, None)?;
        let is_stream = matches!(file.kind(), FileKind::Socket { kind: libc::SOCK_STREAM, .. });
        let sender = if is_stream { Vec::new() } else { file.peer_address()?.to_bytes() };
        self.put_sized(address, length, &sender).and(Ok(count))
    }

    pub(super) fn receive_message(&mut self, descriptor: u64, message: u64, flags: u64) -> Outcome {
        let [address, _, buffers, count]: [u64; 4] = self.memory.get(message)?;
        let count = self.receive_from(
            descriptor,
            &self.memory.array(buffers, count)?,
            flags,
            address,
            message + 8,
        )?;
        // No control data, and no flags.
        done(self.memory.put(message + 40, [0_u32; 3])).and(Ok(count))
    }
}
