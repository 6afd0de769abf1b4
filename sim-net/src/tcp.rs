//! The connecting side of TCP.

use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use crate::connection::{Connection, Medium};
use crate::dns::{self, lookup_host};
use crate::network::Network;
use crate::stream::Stream;
use crate::tap::{Channel, ChannelKind, Side};

/// How many unread bytes a connection within one host holds. Linux grows a loopback send buffer to
/// this size at once.
const LOOPBACK_CAPACITY: usize = 4 * 1024 * 1024;
/// The same between two hosts: about what Linux's send and receive buffers start with.
const REMOTE_CAPACITY: usize = 208 * 1024;

/// A TCP connection: a [`Stream`] with addresses.
///
/// ```
/// use futures::AsyncWriteExt;
/// use sim_net::{TcpListener, TcpStream};
///
/// # sim_core::block_on(async {
/// let _listener = TcpListener::bind("127.0.0.1:8000").unwrap();
/// let mut stream = TcpStream::connect("localhost:8000").await.unwrap();
/// stream.write_all(b"ping").await.unwrap();
/// # }).unwrap();
/// ```
#[derive(Debug)]
pub struct TcpStream {
    stream: Stream,
    local: SocketAddr,
    peer: SocketAddr,
}

impl TcpStream {
    pub(crate) fn new(connection: &Rc<Connection>, side: Side, addresses: [SocketAddr; 2]) -> Self {
        let stream = Stream::new(connection, side, connection.channel().node(side));
        Self { stream, local: addresses[side as usize], peer: addresses[side.other() as usize] }
    }

    /// Connects the current node to `"host:port"` or a [`SocketAddr`]. A lookup and a handshake
    /// take their time.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a malformed address, `NotFound` for an unknown name, `HostUnreachable`
    /// for an address outside the simulation, and `ConnectionRefused` if nothing listens.
    pub async fn connect(address: impl Display) -> io::Result<Self> {
        let address = address.to_string();
        let (name, port) = dns::split(&address)?;
        let candidates = lookup_host(name).await?;
        // Trying each address in turn would end at the same one, after more choice points.
        let network = Network::current();
        let address = |ip: &std::net::IpAddr| SocketAddr::new(*ip, port);
        let listened = candidates.iter().map(address).find(|to| network.listener_at(*to).is_some());
        let stream = Self::start_connect(listened.unwrap_or(address(&candidates[0])))?;
        poll_fn(|context| stream.poll_connected(context)).await?;
        Ok(stream)
    }

    /// Starts a handshake from the current node. The stream turns writable when it ends.
    ///
    /// # Errors
    ///
    /// `HostUnreachable` for an address outside the simulation.
    pub fn start_connect(address: SocketAddr) -> io::Result<Self> {
        Self::dial(None, address)
    }

    /// Starts a handshake from `port`, or else from a free one.
    pub(crate) fn dial(port: Option<u16>, address: SocketAddr) -> io::Result<Self> {
        let (network, client) = (Network::current(), dns::running_node()?);
        let peer = SocketAddr::new(dns::destination(address.ip()), address.port());
        let host = network.host_of(peer.ip())?;
        let server = network.listener_at(peer).map_or(host, |listener| listener.node);
        let own_host = network.host(client);
        let port = port.map_or_else(|| network.ports.borrow_mut().ephemeral(own_host), Ok)?;
        let addresses = [SocketAddr::new(dns::source(own_host, peer.ip()), port), peer];
        let kind = ChannelKind::Tcp { port: peer.port() };
        let channel = Channel { id: network.next_channel(), kind, client, server };
        let capacity = if host == own_host { LOOPBACK_CAPACITY } else { REMOTE_CAPACITY };
        let connection = Connection::new(network, channel, Medium::Socket(addresses), capacity);
        let stream = Self::new(&connection, Side::Client, addresses);
        connection.dial();
        Ok(stream)
    }

    /// Ready once the handshake has ended, with `ConnectionRefused` or a reset if it failed.
    pub fn poll_connected(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(context));
        let readiness = self.readiness();
        // If data or the end of the stream arrived before a reset, the handshake succeeded. Reads
        // and writes report what happened after it.
        let failure =
            |error: &ErrorKind| *error != ErrorKind::BrokenPipe && readiness.available == 0;
        Poll::Ready(readiness.error.filter(failure).map_or(Ok(()), |error| {
            Err(io::Error::new(error, format!("cannot connect to {}: {error}", self.peer)))
        }))
    }

    /// The address of this end.
    pub fn local_addr(&self) -> SocketAddr {
        self.local
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }
}

impl Deref for TcpStream {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        socket.stream
    }
}
