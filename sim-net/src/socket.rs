//! A TCP socket that holds a port, and each host's ports.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::task::Waker;

use sim_core::Node;

use crate::dns::{self, resolve};
use crate::listener::TcpListener;
use crate::network::Network;
use crate::tcp::TcpStream;

const EPHEMERAL: RangeInclusive<u16> = 49152..=65535;

/// The socket options that decide which sockets may share a port. All are off by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BindOptions {
    /// `SO_REUSEADDR`: sockets that all set it may share a port until one of them listens.
    pub reuse_address: bool,
    /// `SO_REUSEPORT`: sockets that all set it may listen on one port, and share its connections.
    pub reuse_port: bool,
    /// `IPV6_V6ONLY`: `[::]` does not take IPv4.
    pub ipv6_only: bool,
}

/// A TCP socket that is bound and does not listen: it holds its port, and connections are refused.
///
/// ```
/// use sim_net::{BindOptions, TcpSocket, TcpStream};
///
/// # sim_core::block_on(async {
/// let socket = TcpSocket::bind("127.0.0.1:80", BindOptions::default()).unwrap();
/// assert!(TcpStream::connect("127.0.0.1:80").await.is_err());
/// let _listener = socket.listen().unwrap();
/// assert!(TcpStream::connect("127.0.0.1:80").await.is_ok());
/// # }).unwrap();
/// ```
pub struct TcpSocket {
    pub(crate) network: Rc<Network>,
    pub(crate) binding: Rc<Binding>,
}

/// A socket's hold on a port.
pub(crate) struct Binding {
    pub(crate) node: Node,
    host: Node,
    pub(crate) address: SocketAddr,
    options: BindOptions,
    pub(crate) listens: Cell<bool>,
    /// How many `TcpSocket` and `TcpListener` handles share this binding.
    handles: Cell<usize>,
    pub(crate) backlog: RefCell<VecDeque<TcpStream>>,
    pub(crate) acceptors: RefCell<Vec<Waker>>,
    pub(crate) watcher: RefCell<Option<Waker>>,
}

impl TcpSocket {
    /// Binds on the current node's host. Port 0 picks a free port.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a malformed address, `AddrNotAvailable` for one that is not this
    /// host's, and `AddrInUse`.
    pub fn bind(address: impl Display, options: BindOptions) -> io::Result<Self> {
        let (network, node) = (Network::current(), dns::running_node()?);
        let (host, text) = (network.host(node), address.to_string());
        let (name, port) = dns::split(&text)?;
        let ip = resolve(name)?[0];
        if network.host_of(dns::destination(ip)).ok() != Some(host) {
            let message = format!("cannot listen on {text}: not an address of {}", node.name());
            return Err(io::Error::new(ErrorKind::AddrNotAvailable, message));
        }
        let port = if port == 0 { network.ports.borrow_mut().ephemeral(host)? } else { port };
        let binding = Rc::new(Binding {
            node,
            host,
            address: SocketAddr::new(ip, port),
            options,
            listens: Cell::new(false),
            handles: Cell::new(1),
            backlog: RefCell::default(),
            acceptors: RefCell::default(),
            watcher: RefCell::default(),
        });
        network.ports.borrow_mut().add(&binding)?;
        network.member(node).bindings.push(Rc::clone(&binding));
        Ok(Self { network, binding })
    }

    /// Starts to take connections. The port is held until the socket and the listener are dropped.
    ///
    /// # Errors
    ///
    /// `AddrInUse` if a socket that shares the port has begun to listen first.
    pub fn listen(&self) -> io::Result<TcpListener> {
        let waiting = self.network.ports.borrow_mut().listen(&self.binding)?;
        waiting.into_iter().for_each(Waker::wake);
        self.binding.handles.set(self.binding.handles.get() + 1);
        let socket = Self { network: Rc::clone(&self.network), binding: Rc::clone(&self.binding) };
        Ok(TcpListener { socket })
    }

    /// Like [`TcpStream::start_connect`], from this socket's port.
    pub fn start_connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::dial(Some(self.local_addr().port()), address)
    }

    /// The address that it is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.binding.address
    }
}

impl Drop for TcpSocket {
    fn drop(&mut self) {
        if self.binding.handles.replace(self.binding.handles.get() - 1) == 1 {
            self.network.ports.borrow_mut().remove(&self.binding);
            let is_other = |other: &Rc<Binding>| !Rc::ptr_eq(other, &self.binding);
            self.network.member(self.binding.node).bindings.retain(is_other);
            self.binding.backlog.take().iter().for_each(|stream| stream.reset());
        }
    }
}

impl fmt::Debug for TcpSocket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "TcpSocket({})", self.local_addr())
    }
}

impl Binding {
    fn key(&self) -> (usize, u16) {
        (self.host.index(), self.address.port())
    }

    /// Whether connections to `ip` are this socket's.
    fn covers(&self, ip: IpAddr) -> bool {
        match self.address.ip() {
            own if !own.is_unspecified() => own == ip,
            IpAddr::V4(_) => ip.is_ipv4(),
            IpAddr::V6(_) => ip.is_ipv6() || !self.options.ipv6_only,
        }
    }

    /// Whether `other`, on the same port, keeps this socket from binding or listening.
    fn conflicts_with(&self, other: &Binding) -> bool {
        let (ours, theirs) = (self.options, other.options);
        let overlaps = self.covers(other.address.ip()) || other.covers(self.address.ip());
        let may_share = (ours.reuse_port && theirs.reuse_port)
            || (ours.reuse_address && theirs.reuse_address && !other.listens.get());
        overlaps && !may_share
    }
}

/// The ports of every host.
#[derive(Default)]
pub(crate) struct Ports {
    /// By host and port.
    bindings: BTreeMap<(usize, u16), Vec<Rc<Binding>>>,
    /// Who listened last on each host and port.
    last_listeners: BTreeMap<(usize, u16), Node>,
    /// How many ephemeral ports each host has given out.
    given: BTreeMap<usize, usize>,
    /// Callers of [`listening`](crate::listening), by port.
    pub(crate) waiting: BTreeMap<u16, Vec<Waker>>,
}

impl Ports {
    pub(crate) fn ephemeral(&mut self, host: Node) -> io::Result<u16> {
        let given = self.given.entry(host.index()).or_default();
        let mut ports = EPHEMERAL.map(|_| {
            *given += 1;
            EPHEMERAL.start() + ((*given - 1) % EPHEMERAL.len()) as u16
        });
        let free = ports.find(|port| !self.bindings.contains_key(&(host.index(), *port)));
        free.ok_or(ErrorKind::AddrInUse.into())
    }

    fn check_free(&self, new: &Rc<Binding>) -> io::Result<()> {
        let mut others = self.bindings.get(&new.key()).into_iter().flatten();
        let Some(old) = others.find(|old| !Rc::ptr_eq(old, new) && new.conflicts_with(old)) else {
            return Ok(());
        };
        let message = format!("cannot listen on {}: {} does", new.address, old.node.name());
        Err(io::Error::new(ErrorKind::AddrInUse, message))
    }

    fn add(&mut self, new: &Rc<Binding>) -> io::Result<()> {
        self.check_free(new)?;
        self.bindings.entry(new.key()).or_default().push(Rc::clone(new));
        Ok(())
    }

    /// Makes `binding` listen, and returns who waits for its port.
    fn listen(&mut self, binding: &Rc<Binding>) -> io::Result<Vec<Waker>> {
        self.check_free(binding)?;
        binding.listens.set(true);
        self.last_listeners.insert(binding.key(), binding.node);
        Ok(self.waiting.remove(&binding.address.port()).unwrap_or_default())
    }

    pub(crate) fn remove(&mut self, old: &Rc<Binding>) {
        if let Some(bindings) = self.bindings.get_mut(&old.key()) {
            bindings.retain(|binding| !Rc::ptr_eq(binding, old));
            if bindings.is_empty() {
                self.bindings.remove(&old.key());
            }
        }
    }

    /// The node that last listened on this host and port. A refused connection is attributed to it.
    pub(crate) fn last_listener(&self, host: Node, port: u16) -> Option<Node> {
        self.last_listeners.get(&(host.index(), port)).copied()
    }

    /// The listener for a connection to `address`. Among listeners that share the port, the
    /// client's port picks one.
    pub(crate) fn find(
        &self,
        host: Node,
        address: SocketAddr,
        client_port: u16,
    ) -> Option<Rc<Binding>> {
        let bindings = self.bindings.get(&(host.index(), address.port()))?.iter();
        let listeners = bindings.filter(|it| it.listens.get() && it.covers(address.ip()));
        let index = usize::from(client_port).checked_rem(listeners.clone().count())?;
        listeners.clone().nth(index).cloned()
    }
}
