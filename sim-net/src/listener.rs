//! The accepting side of TCP, and each host's ports.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use sim_core::Node;

use crate::connection::Connection;
use crate::dns::{self, resolve};
use crate::network::Network;
use crate::tap::Side;
use crate::tcp::TcpStream;

const EPHEMERAL: RangeInclusive<u16> = 49152..=65535;

/// A listening TCP socket. Dropping it resets the connections that it has not accepted.
pub struct TcpListener {
    network: Rc<Network>,
    listening: Rc<Listening>,
}

pub(crate) struct Listening {
    pub(crate) node: Node,
    host: Node,
    address: SocketAddr,
    backlog: RefCell<VecDeque<TcpStream>>,
    acceptors: RefCell<Vec<Waker>>,
    watcher: RefCell<Option<Waker>>,
}

impl TcpListener {
    /// Listens on the current node's host. Port 0 picks a free port, and `[::]` takes IPv4 too.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a malformed address, `AddrNotAvailable` for one that is not this
    /// host's, and `AddrInUse`.
    pub fn bind(address: impl Display) -> io::Result<Self> {
        let (network, node) = (Network::current(), dns::running_node()?);
        let (host, text) = (network.host(node), address.to_string());
        let (name, port) = dns::split(&text)?;
        let ip = resolve(name)?[0];
        if network.host_of(dns::destination(ip)).ok() != Some(host) {
            let message = format!("cannot listen on {text}: not an address of {}", node.name());
            return Err(io::Error::new(ErrorKind::AddrNotAvailable, message));
        }
        let port = if port == 0 { network.ports.borrow_mut().ephemeral(host)? } else { port };
        let listening = Rc::new(Listening {
            node,
            host,
            address: SocketAddr::new(ip, port),
            backlog: RefCell::default(),
            acceptors: RefCell::default(),
            watcher: RefCell::default(),
        });
        let waiting = network.ports.borrow_mut().add(&listening)?;
        waiting.into_iter().for_each(Waker::wake);
        network.member(node).listeners.push(Rc::clone(&listening));
        Ok(Self { network, listening })
    }

    /// Waits for a connection, and returns it with its peer's address.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        poll_fn(|context| self.poll_accept(context)).await
    }

    /// Ready with a connection once there is one.
    fn poll_accept(&self, context: &mut Context<'_>) -> Poll<(TcpStream, SocketAddr)> {
        if let Some(accepted) = self.try_accept() {
            return Poll::Ready(accepted);
        }
        remember(&mut self.listening.acceptors.borrow_mut(), context.waker());
        Poll::Pending
    }

    /// Takes a connection if one is waiting.
    pub fn try_accept(&self) -> Option<(TcpStream, SocketAddr)> {
        let stream = self.listening.backlog.borrow_mut().pop_front()?;
        let peer = stream.peer_addr();
        Some((stream, peer))
    }

    /// How many connections are waiting to be accepted.
    pub fn pending(&self) -> usize {
        self.listening.backlog.borrow().len()
    }

    /// Wakes `waker` at every new connection from now on, in place of any earlier watcher.
    pub fn watch(&self, waker: Waker) {
        self.listening.watcher.replace(Some(waker));
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.listening.address
    }
}

impl Drop for TcpListener {
    fn drop(&mut self) {
        self.network.ports.borrow_mut().remove(&self.listening);
        let is_other = |other: &Rc<Listening>| !Rc::ptr_eq(other, &self.listening);
        self.network.member(self.listening.node).listeners.retain(is_other);
        self.listening.backlog.take().iter().for_each(|stream| stream.reset());
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "TcpListener({})", self.local_addr())
    }
}

impl Listening {
    pub(crate) fn offer(&self, connection: &Rc<Connection>, addresses: [SocketAddr; 2]) {
        let stream = TcpStream::new(connection, Side::Server, addresses);
        self.backlog.borrow_mut().push_back(stream);
        let watcher = self.watcher.borrow().clone();
        self.acceptors.take().into_iter().chain(watcher).for_each(Waker::wake);
    }

    /// Whether it takes connections to `address`, within its own address family.
    fn covers(&self, address: SocketAddr) -> bool {
        let ip = self.address.ip();
        ip == address.ip() || (ip.is_unspecified() && ip.is_ipv4() == address.is_ipv4())
    }
}

/// Waits until something listens at `"host:port"`, without any traffic.
///
/// # Errors
///
/// As [`TcpStream::connect`], for an address that is malformed or outside the simulation.
pub async fn listening(address: impl Display) -> io::Result<()> {
    let (network, text) = (Network::current(), address.to_string());
    let (name, port) = dns::split(&text)?;
    let ips: Vec<_> = resolve(name)?.into_iter().map(dns::destination).collect();
    network.host_of(ips[0])?;
    poll_fn(|context| {
        if ips.iter().any(|ip| network.listener_at(SocketAddr::new(*ip, port)).is_some()) {
            return Poll::Ready(Ok(()));
        }
        remember(network.ports.borrow_mut().waiting.entry(port).or_default(), context.waker());
        Poll::Pending
    })
    .await
}

/// The addresses at which `node` listens now.
pub fn listening_at(node: Node) -> Vec<SocketAddr> {
    Network::current().member(node).listeners.iter().map(|listener| listener.address).collect()
}

/// Adds a waker unless it is there already, so that polling again costs no memory.
pub(crate) fn remember(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

/// The ports of every host.
#[derive(Default)]
pub(crate) struct Ports {
    /// By host and port.
    listeners: BTreeMap<(usize, u16), Vec<Rc<Listening>>>,
    /// How many ephemeral ports each host has given out.
    given: BTreeMap<usize, usize>,
    /// Callers of [`listening`], by port.
    waiting: BTreeMap<u16, Vec<Waker>>,
}

impl Ports {
    pub(crate) fn ephemeral(&mut self, host: Node) -> io::Result<u16> {
        let given = self.given.entry(host.index()).or_default();
        let mut ports = EPHEMERAL.map(|_| {
            *given += 1;
            EPHEMERAL.start() + ((*given - 1) % EPHEMERAL.len()) as u16
        });
        let free = ports.find(|port| !self.listeners.contains_key(&(host.index(), *port)));
        free.ok_or(ErrorKind::AddrInUse.into())
    }

    /// Adds a listener, and returns who waits for its port.
    fn add(&mut self, new: &Rc<Listening>) -> io::Result<Vec<Waker>> {
        let others = self.listeners.entry((new.host.index(), new.address.port())).or_default();
        if let Some(old) =
            others.iter().find(|old| old.covers(new.address) || new.covers(old.address))
        {
            let message = format!("cannot listen on {}: {} does", new.address, old.node.name());
            return Err(io::Error::new(ErrorKind::AddrInUse, message));
        }
        others.push(Rc::clone(new));
        Ok(self.waiting.remove(&new.address.port()).unwrap_or_default())
    }

    pub(crate) fn remove(&mut self, old: &Rc<Listening>) {
        let key = (old.host.index(), old.address.port());
        if let Some(listeners) = self.listeners.get_mut(&key) {
            listeners.retain(|listener| !Rc::ptr_eq(listener, old));
            if listeners.is_empty() {
                self.listeners.remove(&key);
            }
        }
    }

    pub(crate) fn find(&self, host: Node, address: SocketAddr) -> Option<Rc<Listening>> {
        let listeners = self.listeners.get(&(host.index(), address.port()))?;
        let dual_stack = |listener: &&Rc<Listening>| {
            listener.address.is_ipv6() && listener.address.ip().is_unspecified()
        };
        let exact = listeners.iter().find(|listener| listener.covers(address));
        exact.or_else(|| listeners.iter().find(dual_stack)).cloned()
    }
}

impl Network {
    /// Who takes the current node's connections to `address`.
    pub(crate) fn listener_at(&self, address: SocketAddr) -> Option<Rc<Listening>> {
        let host = self.host_of(address.ip()).ok()?;
        self.ports.borrow().find(host, address)
    }
}
