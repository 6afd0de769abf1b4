//! Unix sockets with names. The names are the run's own, so no real socket is ever reached.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use libc::{EINVAL, EPOLLHUP, EPOLLIN, EPOLLOUT};
use sim_core::ext;

use crate::error::fail;
use crate::file::{Object, bits_if};
use crate::{File, FileKind, Result, pipe};

#[derive(Default)]
struct Names(RefCell<BTreeMap<Vec<u8>, Weak<File>>>);

/// A Unix socket that is not connected.
#[derive(Default)]
pub(crate) struct Socket {
    pub(crate) name: Vec<u8>,
    /// The connections that wait to be accepted, once it listens.
    pub(crate) backlog: Option<VecDeque<Rc<File>>>,
}

impl Socket {
    pub(crate) fn events(&self) -> c_int {
        match &self.backlog {
            Some(backlog) => bits_if(!backlog.is_empty(), EPOLLIN),
            None => EPOLLOUT | EPOLLHUP,
        }
    }

    pub(crate) fn bind(&mut self, file: &Rc<File>, name: Vec<u8>) -> Result<()> {
        if !self.name.is_empty() {
            return fail(EINVAL);
        }
        // Only abstract names are checked here. A path is in use while its file exists, which the
        // host checks.
        if is_abstract(&name) && find(&name).is_some() {
            return fail(libc::EADDRINUSE);
        }
        ext::local::<Names>().0.borrow_mut().insert(name.clone(), Rc::downgrade(file));
        self.name = name;
        Ok(())
    }
}

fn is_abstract(name: &[u8]) -> bool {
    name.first() == Some(&0)
}

fn find(name: &[u8]) -> Option<Rc<File>> {
    ext::local::<Names>().0.borrow().get(name)?.upgrade()
}

/// Connects `client`, a Unix socket of the type `kind`, to the socket that listens at `name`.
pub(crate) fn connect(client: &Rc<File>, kind: c_int, name: &[u8]) -> Result<()> {
    let Some(listener) = find(name).filter(|listener| !Rc::ptr_eq(listener, client)) else {
        return fail(libc::ECONNREFUSED);
    };
    match &mut *listener.object.borrow_mut() {
        Object::Unix(Socket { backlog: Some(backlog), .. }) => {
            let server = new(kind);
            pipe::join_sockets([client, &server], kind);
            backlog.push_back(server);
        }
        _ => return fail(libc::ECONNREFUSED),
    }
    listener.notify();
    Ok(())
}

pub(crate) fn new(kind: c_int) -> Rc<File> {
    File::new(FileKind::Socket { domain: libc::AF_UNIX, kind }, Object::Unix(Socket::default()))
}

impl File {
    /// Two connected Unix sockets of the type `kind`, which may include `SOCK_NONBLOCK`.
    pub fn socket_pair(kind: c_int) -> Result<[Rc<File>; 2]> {
        let files = [File::socket(libc::AF_UNIX, kind)?, File::socket(libc::AF_UNIX, kind)?];
        pipe::join_sockets(files.each_ref(), crate::socket::without_flags(kind));
        Ok(files)
    }
}
