//! The socket calls, and TCP on the simulated network.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use libc::{AF_INET, AF_INET6, AF_UNIX, EINVAL, ENOTCONN, SOCK_DGRAM, SOCK_STREAM};
use libc::{EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP};
use sim_net::{TcpSocket, TcpStream};

use crate::address::in_domain;
use crate::datagram::Datagram;
use crate::error::{fail, unsupported};
use crate::file::{Object, bits_if};
use crate::{Address, Errno, File, FileKind, Result, unix};

pub(crate) struct Connection {
    pub(crate) stream: Rc<TcpStream>,
    /// Remembered, because the stream alone cannot tell a full buffer from a handshake under way.
    established: Cell<bool>,
    /// Whether `connect` has returned success, after which it fails with `EISCONN`.
    reported: Cell<bool>,
    /// Whether the error that broke it has been reported, which Linux does once.
    error_reported: Cell<bool>,
    /// Holds the port that it was bound to.
    _bound: Option<TcpSocket>,
}

impl Connection {
    fn new(stream: TcpStream, established: bool, bound: Option<TcpSocket>) -> Connection {
        Connection {
            stream: Rc::new(stream),
            established: established.into(),
            reported: established.into(),
            error_reported: false.into(),
            _bound: bound,
        }
    }

    fn handshake(&self) -> Poll<std::result::Result<(), Errno>> {
        if self.established.get() {
            return Poll::Ready(Ok(()));
        }
        let state = self.stream.poll_connected(&mut Context::from_waker(Waker::noop()));
        self.established.set(matches!(state, Poll::Ready(Ok(()))));
        state.map_err(|error| error.kind().into())
    }

    /// Notes a finished handshake. Call it before a write, which may fill the buffer.
    pub(crate) fn note_handshake(&self) {
        let _ = self.handshake();
    }

    pub(crate) fn events(&self) -> c_int {
        let state = self.stream.readiness();
        bits_if(state.readable, EPOLLIN)
            | bits_if(state.writable, EPOLLOUT)
            | bits_if(state.read_closed, EPOLLRDHUP)
            | bits_if(state.read_closed && state.write_closed, EPOLLHUP)
            | bits_if(state.error.is_some() && !self.error_reported.get(), EPOLLERR)
    }
}

fn any_address(domain: c_int) -> SocketAddr {
    let any: IpAddr = match domain {
        AF_INET6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(any, 0)
}

pub(crate) fn without_flags(kind: c_int) -> c_int {
    kind & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

impl File {
    /// A new socket: TCP, Unix, or UDP for DNS. `kind` may include `SOCK_NONBLOCK`.
    pub fn socket(domain: c_int, kind: c_int) -> Result<Rc<File>> {
        let (nonblocking, kind) = (kind & libc::SOCK_NONBLOCK != 0, without_flags(kind));
        let new = |object| File::new(FileKind::Socket { domain, kind }, object);
        let file = match (domain, kind) {
            (AF_INET | AF_INET6, SOCK_STREAM) => new(Object::Unconnected(None)),
            (AF_INET | AF_INET6, SOCK_DGRAM) => {
                new(Object::Datagram(Datagram::new(any_address(domain))))
            }
            (AF_UNIX, SOCK_STREAM | SOCK_DGRAM | libc::SOCK_SEQPACKET) => unix::new(kind),
            _ => {
                return unsupported(format!(
                    "sockets of domain {domain} and type {kind} are not simulated: use TCP"
                ));
            }
        };
        file.set_nonblocking(nonblocking);
        Ok(file)
    }

    /// The socket's domain and type, or `ENOTSOCK`.
    fn socket_kind(&self) -> Result<(c_int, c_int)> {
        match self.kind() {
            FileKind::Socket { domain, kind } => Ok((domain, kind)),
            _ => fail(libc::ENOTSOCK),
        }
    }

    fn claim(&self, address: SocketAddr) -> Result<TcpSocket> {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        Ok(TcpSocket::bind(address, self.options.borrow().for_binding())?)
    }

    /// `bind`.
    pub fn bind(self: &Rc<Self>, address: Address) -> Result<()> {
        self.socket_kind()?;
        match (&mut *self.object.borrow_mut(), address) {
            (Object::Unconnected(bound @ None), Address::Ip(address)) => {
                *bound = Some(self.claim(address)?)
            }
            (Object::Datagram(socket), Address::Ip(address)) => socket.bind(address)?,
            (Object::Unix(socket), Address::Unix(name)) => socket.bind(self, name)?,
            _ => return fail(EINVAL),
        }
        Ok(())
    }

    /// `listen`. The backlog has no limit.
    pub fn listen(&self) -> Result<()> {
        let (domain, _) = self.socket_kind()?;
        let listener = match &mut *self.object.borrow_mut() {
            Object::Unconnected(Some(bound)) => bound.listen()?,
            Object::Unconnected(None) => self.claim(any_address(domain))?.listen()?,
            Object::Listener(_) => return Ok(()),
            Object::Unix(socket) if !socket.name.is_empty() => {
                socket.backlog.get_or_insert_default();
                return Ok(());
            }
            _ => return fail(EINVAL),
        };
        self.turn_into(Object::Listener(listener));
        Ok(())
    }

    /// `accept`. Returns a pending connection as a blocking file, or fails with `EAGAIN`.
    pub fn accept(&self) -> Result<Rc<File>> {
        self.socket_kind()?;
        let accepted = match &mut *self.object.borrow_mut() {
            Object::Listener(listener) => listener.try_accept().map(|(stream, _)| {
                File::new(self.kind(), Object::Connection(Connection::new(stream, true, None)))
            }),
            Object::Unix(unix::Socket { backlog: Some(backlog), .. }) => backlog.pop_front(),
            _ => return fail(EINVAL),
        };
        Ok(accepted.ok_or(Errno(libc::EAGAIN))?)
    }

    /// `connect`. For TCP the first call fails with `EINPROGRESS`. Later calls fail with `EALREADY`
    /// until the handshake has ended, and then give its result.
    pub fn connect(self: &Rc<Self>, address: Address) -> Result<()> {
        let (_, kind) = self.socket_kind()?;
        let mut object = self.object.borrow_mut();
        match (&mut *object, address) {
            (Object::Unconnected(bound), Address::Ip(address)) => {
                let bound = bound.take();
                drop(object);
                let stream = match &bound {
                    Some(bound) => bound.start_connect(address)?,
                    None => TcpStream::start_connect(address)?,
                };
                self.turn_into(Object::Connection(Connection::new(stream, false, bound)));
                fail(libc::EINPROGRESS)
            }
            (Object::Connection(connection), _) => match connection.handshake()? {
                Poll::Pending => fail(libc::EALREADY),
                Poll::Ready(()) if connection.reported.replace(true) => fail(libc::EISCONN),
                Poll::Ready(()) => Ok(()),
            },
            (Object::Datagram(socket), Address::Ip(address)) => socket.connect(Some(address)),
            (Object::Datagram(socket), Address::Unspecified) => socket.connect(None),
            (Object::Unix(_), Address::Unix(name)) => {
                drop(object);
                unix::connect(self, kind, &name)
            }
            (Object::Listener(_) | Object::Pipe(_), _) => fail(libc::EISCONN),
            _ => fail(libc::EAFNOSUPPORT),
        }
    }

    /// `sendto`. A connection ignores the address.
    pub fn send_to(self: &Rc<Self>, bytes: &[u8], address: Address) -> Result<usize> {
        match (&mut *self.object.borrow_mut(), address) {
            (Object::Datagram(socket), Address::Ip(to)) => {
                return socket.send(self, bytes, Some(to));
            }
            (Object::Unix(_), _) => return fail(libc::ECONNREFUSED),
            _ => {}
        }
        self.write(bytes)
    }

    /// `shutdown`. `SHUT_RDWR` ends the writing half alone.
    pub fn shutdown(&self, how: c_int) -> Result<()> {
        self.socket_kind()?;
        let mut object = self.object.borrow_mut();
        match &mut *object {
            Object::Pipe(end) if how == libc::SHUT_RD => {
                end.stop_reading();
                drop(object);
                self.notify();
            }
            _ if how == libc::SHUT_RD => {
                return unsupported(
                    "shutting down only the reading half of a connection to another node is not \
                     simulated",
                );
            }
            Object::Connection(connection) => {
                let stream = Rc::clone(&connection.stream);
                drop(object);
                stream.shutdown();
            }
            Object::Stream(stream) => {
                let stream = Rc::clone(stream);
                drop(object);
                stream.shutdown();
            }
            Object::Pipe(end) => end.shut_down(),
            _ => return fail(ENOTCONN),
        }
        Ok(())
    }

    /// `getsockname`.
    pub fn local_address(&self) -> Result<Address> {
        let (domain, _) = self.socket_kind()?;
        Ok(match &*self.object.borrow() {
            Object::Unconnected(None) => Address::Ip(any_address(domain)),
            Object::Unconnected(Some(bound)) => in_domain(bound.local_addr(), domain),
            Object::Listener(listener) => in_domain(listener.local_addr(), domain),
            Object::Connection(connection) => in_domain(connection.stream.local_addr(), domain),
            Object::Datagram(socket) => in_domain(socket.local, domain),
            Object::Unix(socket) => Address::Unix(socket.name.clone()),
            _ => Address::Unix(Vec::new()),
        })
    }

    /// `getpeername`. For a datagram socket it is where it last connected or sent to.
    pub fn peer_address(&self) -> Result<Address> {
        let (domain, _) = self.socket_kind()?;
        match &*self.object.borrow() {
            Object::Connection(connection) if connection.handshake() == Poll::Ready(Ok(())) => {
                Ok(in_domain(connection.stream.peer_addr(), domain))
            }
            Object::Datagram(Datagram { peer: Some(peer), .. }) => Ok(in_domain(*peer, domain)),
            Object::Pipe(_) | Object::Stream(_) => Ok(Address::Unix(Vec::new())),
            _ => fail(ENOTCONN),
        }
    }

    /// `SO_ERROR`. The first look after a handshake gives the handshake's own result.
    pub(crate) fn pending_error(&self) -> Option<Errno> {
        let Object::Connection(connection) = &*self.object.borrow() else { return None };
        let error = match (connection.established.get(), connection.handshake()) {
            (true, _) => connection.stream.readiness().error.map(Errno::from),
            (false, Poll::Ready(Err(errno))) => Some(errno),
            (false, _) => None,
        };
        error.filter(|_| !connection.error_reported.replace(true))
    }

    /// Returns `result`, except that a connection reports its error only once, as on Linux. After
    /// that it gives `later`.
    pub(crate) fn report_once(
        &self,
        result: io::Result<usize>,
        later: Result<usize>,
    ) -> Result<usize> {
        match (&*self.object.borrow(), result) {
            (Object::Connection(connection), Err(error))
                if ![io::ErrorKind::WouldBlock, io::ErrorKind::BrokenPipe]
                    .contains(&error.kind())
                    && connection.error_reported.replace(true) =>
            {
                later
            }
            (_, result) => Ok(result?),
        }
    }
}
