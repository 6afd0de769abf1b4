//! The socket calls that may block, and name look-ups.

use std::ffi::c_int;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;

use libc::{EAGAIN, EALREADY, EINPROGRESS, SOCK_CLOEXEC, SOCK_NONBLOCK};
use sim_posix::{Address, Errno, Error, File, Result};

use super::{clock, descriptor, fail, unsupported};

pub(crate) fn create(domain: c_int, kind: c_int) -> Result<c_int> {
    match (domain, kind & !(SOCK_NONBLOCK | SOCK_CLOEXEC)) {
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) => unsupported(
            "UDP is not simulated: use TCP, and the system resolver in place of a DNS client",
        ),
        (libc::AF_UNIX, _) => unsupported("Unix sockets with names are not simulated: use TCP"),
        _ => File::socket(domain, kind).map(descriptor::insert),
    }
}

/// Resolves a host name. Only a caller that can wait sees the look-up take time.
pub(crate) async fn resolve(name: &str, may_wait: bool) -> Option<Vec<IpAddr>> {
    if !may_wait {
        return sim_net::resolve(name).ok();
    }
    let mut lookup = pin!(sim_net::lookup_host(name));
    clock::wait(None, true, |context| lookup.as_mut().poll(context)).await?.ok()
}

pub(crate) async fn accept(listener: &File, flags: c_int) -> Result<(c_int, Address)> {
    let timeout = listener.timeout(libc::SO_RCVTIMEO);
    let connection = descriptor::retry(listener, true, timeout, || listener.accept()).await?;
    let peer = connection.peer_address()?;
    Ok((descriptor::open(connection, flags & SOCK_NONBLOCK != 0), peer))
}

pub(crate) async fn connect(socket: &Rc<File>, address: Address) -> Result<()> {
    let attempt = || match socket.connect(address.clone()) {
        Err(Error::Errno(Errno(EINPROGRESS | EALREADY))) if !socket.is_nonblocking() => {
            fail(EAGAIN)
        }
        result => result,
    };
    descriptor::retry(socket, true, None, attempt).await
}
