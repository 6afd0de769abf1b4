//! The accepting side of TCP.

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use sim_core::Node;

use crate::connection::Connection;
use crate::dns::{self, resolve};
use crate::network::Network;
use crate::socket::{BindOptions, Binding, TcpSocket};
use crate::tap::Side;
use crate::tcp::TcpStream;

/// A listening TCP socket. Dropping it resets the connections that it has not accepted.
///
/// ```
/// use sim_net::{TcpListener, TcpStream};
///
/// # sim_core::block_on(async {
/// let listener = TcpListener::bind("127.0.0.1:8000").unwrap();
/// let client = TcpStream::connect("127.0.0.1:8000").await.unwrap();
/// let (_server, peer) = listener.accept().await;
/// assert_eq!(peer, client.local_addr());
/// # }).unwrap();
/// ```
pub struct TcpListener {
    pub(crate) socket: TcpSocket,
}

impl TcpListener {
    /// Listens on the current node's host. Port 0 picks a free port, and `[::]` takes IPv4 too.
    ///
    /// # Errors
    ///
    /// Those of [`TcpSocket::bind`].
    pub fn bind(address: impl Display) -> io::Result<Self> {
        TcpSocket::bind(address, BindOptions { reuse_address: true, ..BindOptions::default() })?
            .listen()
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
        remember(&mut self.socket.binding.acceptors.borrow_mut(), context.waker());
        Poll::Pending
    }

    /// Takes a connection if one is waiting.
    pub fn try_accept(&self) -> Option<(TcpStream, SocketAddr)> {
        let stream = self.socket.binding.backlog.borrow_mut().pop_front()?;
        let peer = stream.peer_addr();
        Some((stream, peer))
    }

    /// How many connections are waiting to be accepted.
    pub fn pending(&self) -> usize {
        self.socket.binding.backlog.borrow().len()
    }

    /// Wakes `waker` at every new connection from now on, in place of any earlier watcher.
    pub fn watch(&self, waker: Waker) {
        self.socket.binding.watcher.replace(Some(waker));
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.socket.binding.address
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "TcpListener({})", self.local_addr())
    }
}

impl Binding {
    pub(crate) fn offer(&self, connection: &Rc<Connection>, addresses: [SocketAddr; 2]) {
        let stream = TcpStream::new(connection, Side::Server, addresses);
        self.backlog.borrow_mut().push_back(stream);
        let watcher = self.watcher.borrow().clone();
        self.acceptors.take().into_iter().chain(watcher).for_each(Waker::wake);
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
    let bindings = Network::current().member(node).bindings.clone();
    bindings.iter().filter(|it| it.listens.get()).map(|listener| listener.address).collect()
}

/// Adds a waker unless it is there already, so that polling again costs no memory.
pub(crate) fn remember(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

impl Network {
    /// The listener that would accept a connection from the current node to `address`.
    pub(crate) fn listener_at(&self, address: SocketAddr) -> Option<Rc<Binding>> {
        let host = self.host_of(address.ip()).ok()?;
        self.ports.borrow().find(host, address, 0)
    }
}
