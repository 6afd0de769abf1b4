//! TCP sockets and name look-ups, on the simulated network.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use libc::{EINVAL, SOCK_CLOEXEC, SOCK_NONBLOCK, SOL_SOCKET};
use sim_net::{TcpListener, TcpStream};

use super::descriptor::{self, Description, Object};
use super::{Answer, clock, errno, unsupported};

/// Socket options, as the program set them. Few have any effect.
#[derive(Default)]
pub(super) struct Options(RefCell<BTreeMap<(c_int, c_int), Vec<u8>>>);

impl Options {
    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    pub(super) fn timeout(&self, name: c_int) -> Option<Duration> {
        let options = self.0.borrow();
        let ([seconds, micros], _) = options.get(&(SOL_SOCKET, name))?.as_chunks() else {
            return None;
        };
        let timeout = Duration::from_secs(u64::from_ne_bytes(*seconds))
            .saturating_add(Duration::from_micros(u64::from_ne_bytes(*micros)));
        (!timeout.is_zero()).then_some(timeout)
    }

    pub(super) fn resets_on_close(&self) -> bool {
        let options = self.0.borrow();
        let linger = options.get(&(SOL_SOCKET, libc::SO_LINGER)).map(|value| value.as_chunks().0);
        matches!(linger, Some([on, [0, 0, 0, 0]]) if *on != [0; 4])
    }
}

pub(crate) fn create(domain: c_int, kind: c_int) -> Answer<c_int> {
    let any: IpAddr = match (domain, kind & !(SOCK_NONBLOCK | SOCK_CLOEXEC)) {
        (libc::AF_INET, libc::SOCK_STREAM) => Ipv4Addr::UNSPECIFIED.into(),
        (libc::AF_INET6, libc::SOCK_STREAM) => Ipv6Addr::UNSPECIFIED.into(),
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) => {
            return unsupported(
                "UDP is not simulated: use TCP, and the system resolver in place of a DNS client",
            );
        }
        (libc::AF_UNIX, _) => return unsupported("Unix sockets are not simulated: use TCP"),
        (_, kind) => {
            return unsupported(format_args!(
                "sockets of domain {domain} and type {kind} are not simulated: use TCP"
            ));
        }
    };
    Ok(descriptor::open(Object::Unconnected(SocketAddr::new(any, 0)), kind & SOCK_NONBLOCK != 0))
}

/// Resolves a host name. Only a caller that can wait sees the look-up take time.
pub(crate) async fn resolve(name: &str, may_wait: bool) -> Option<Vec<IpAddr>> {
    if !may_wait {
        return sim_net::resolve(name).ok();
    }
    let mut lookup = pin!(sim_net::lookup_host(name));
    clock::wait(None, true, |context| lookup.as_mut().poll(context)).await?.ok()
}

impl Description {
    fn unconnected(&self) -> Answer<SocketAddr> {
        match *self.object.borrow() {
            Object::Unconnected(address) => Ok(address),
            _ => Err(EINVAL),
        }
    }

    fn with_connection<T>(&self, action: impl FnOnce(&TcpStream) -> T) -> Answer<T> {
        match &*self.object.borrow() {
            Object::Connection(stream) => Ok(action(stream)),
            _ => Err(libc::ENOTCONN),
        }
    }

    /// The address is claimed by `listen`, as it is on Linux with `SO_REUSEADDR`.
    pub(crate) fn bind(&self, address: SocketAddr) -> Answer<()> {
        self.unconnected().map(|_| self.turn_into(Object::Unconnected(address)))
    }

    pub(crate) fn listen(&self) -> Answer<()> {
        let listener = TcpListener::bind(self.unconnected()?).map_err(errno)?;
        self.turn_into(Object::Listener(listener));
        Ok(())
    }

    pub(crate) async fn accept(&self, flags: c_int) -> Answer<(c_int, SocketAddr)> {
        let attempt = || match &*self.object.borrow() {
            Object::Listener(listener) => listener.try_accept().ok_or(libc::EAGAIN),
            _ => Err(EINVAL),
        };
        let (stream, peer) = self.retry(true, None, attempt).await?;
        Ok((descriptor::open(Object::Connection(stream), flags & SOCK_NONBLOCK != 0), peer))
    }

    pub(crate) async fn connect(&self, address: SocketAddr) -> Answer<()> {
        if self.unconnected()?.port() != 0 {
            return unsupported("connecting from a chosen port is not simulated: bind to port 0");
        }
        self.turn_into(Object::Connection(TcpStream::start_connect(address).map_err(errno)?));
        if self.nonblocking.get() {
            return Err(libc::EINPROGRESS);
        }
        let attempt = || match self.error() {
            0 if self.events() & libc::EPOLLOUT == 0 => Err(libc::EAGAIN),
            0 => Ok(()),
            error => Err(error),
        };
        self.retry(true, None, attempt).await
    }

    pub(crate) fn shutdown(&self, how: c_int) -> Answer<()> {
        if how == libc::SHUT_RD {
            return unsupported("shutting down only the reading half of a socket is not simulated");
        }
        self.with_connection(|stream| stream.shutdown())
    }

    pub(crate) fn local_address(&self) -> Answer<SocketAddr> {
        match &*self.object.borrow() {
            Object::Listener(listener) => Ok(listener.local_addr()),
            Object::Connection(stream) => Ok(stream.local_addr()),
            _ => self.unconnected(),
        }
    }

    pub(crate) fn peer_address(&self) -> Answer<SocketAddr> {
        self.with_connection(TcpStream::peer_addr)
    }

    pub(crate) fn set_option(&self, level: c_int, name: c_int, value: &[u8]) {
        self.options.0.borrow_mut().insert((level, name), value.to_vec());
    }

    /// The option's value in `length` bytes. One that was never set reads as zero.
    pub(crate) fn option(&self, level: c_int, name: c_int, length: usize) -> Vec<u8> {
        let mut value = match (level, name) {
            (SOL_SOCKET, libc::SO_ERROR) => self.error().to_ne_bytes().to_vec(),
            option => self.options.0.borrow().get(&option).cloned().unwrap_or_default(),
        };
        value.resize(length, 0);
        value
    }

    fn error(&self) -> c_int {
        let error = self.with_connection(|stream| stream.readiness().error);
        error.ok().flatten().map_or(0, |kind| errno(kind.into()))
    }
}
