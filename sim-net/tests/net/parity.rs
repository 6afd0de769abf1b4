//! The same bodies on simulated sockets and on real loopback sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, SocketAddr};
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_net::{TcpListener, TcpStream};

trait Socket: Sized {
    type Listener;

    fn bind(address: &str) -> io::Result<(Self::Listener, SocketAddr)>;
    async fn accept(listener: &Self::Listener) -> (Self, SocketAddr);
    async fn connect(address: SocketAddr) -> io::Result<Self>;
    /// Gives what is on its way some time to arrive.
    async fn pause();
    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    async fn look(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn offer(&mut self, bytes: &[u8]) -> io::Result<usize>;
    fn finish(&self);
    fn abort(self);
    fn addresses(&self) -> [SocketAddr; 2];
}

impl Socket for TcpStream {
    type Listener = TcpListener;

    fn bind(address: &str) -> io::Result<(TcpListener, SocketAddr)> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr();
        Ok((listener, address))
    }
    async fn accept(listener: &TcpListener) -> (Self, SocketAddr) {
        listener.accept().await
    }
    async fn connect(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect(address).await
    }
    async fn pause() {
        sim_core::time::sleep(Duration::from_millis(1)).await;
    }
    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read(buffer).await
    }
    async fn look(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::future::poll_fn(|context| self.poll_readable(context)).await;
        self.try_peek(buffer)
    }
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes).await
    }
    fn offer(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.try_write(bytes)
    }
    fn finish(&self) {
        self.shutdown();
    }
    fn abort(self) {
        self.reset();
    }
    fn addresses(&self) -> [SocketAddr; 2] {
        [self.local_addr(), self.peer_addr()]
    }
}

impl Socket for net::TcpStream {
    type Listener = net::TcpListener;

    fn bind(address: &str) -> io::Result<(net::TcpListener, SocketAddr)> {
        let listener = net::TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        Ok((listener, address))
    }
    async fn accept(listener: &net::TcpListener) -> (Self, SocketAddr) {
        listener.accept().unwrap()
    }
    async fn connect(address: SocketAddr) -> io::Result<Self> {
        net::TcpStream::connect(address)
    }
    async fn pause() {
        std::thread::sleep(Duration::from_millis(1));
    }
    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read(buffer)
    }
    async fn look(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.peek(buffer)
    }
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }
    fn offer(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.set_nonblocking(true)?;
        let written = self.write(bytes);
        self.set_nonblocking(false).and(written)
    }
    fn finish(&self) {
        self.shutdown(net::Shutdown::Write).unwrap();
    }
    fn abort(self) {
        rustix::net::sockopt::set_socket_linger(&self, Some(Duration::ZERO)).unwrap();
    }
    fn addresses(&self) -> [SocketAddr; 2] {
        [self.local_addr().unwrap(), self.peer_addr().unwrap()]
    }
}

async fn pair<S: Socket>() -> (S, S) {
    let (listener, address) = S::bind("127.0.0.1:0").unwrap();
    let client = S::connect(address).await.unwrap();
    (client, S::accept(&listener).await.0)
}

/// Reads to the end of the stream, or to an error.
async fn drain(socket: &mut impl Socket) -> (Vec<u8>, Option<ErrorKind>) {
    let (mut bytes, mut buffer) = (Vec::new(), [0; 4096]);
    loop {
        match socket.receive(&mut buffer).await {
            Ok(0) => return (bytes, None),
            Ok(count) => bytes.extend(&buffer[..count]),
            Err(error) => return (bytes, Some(error.kind())),
        }
    }
}

async fn addresses_mirror_each_other<S: Socket>() {
    let (listener, address) = S::bind("127.0.0.1:0").unwrap();
    let client = S::connect(address).await.unwrap();
    let (server, peer) = S::accept(&listener).await;
    assert_ne!(address.port(), 0);
    assert_eq!((client.addresses(), server.addresses()), ([peer, address], [address, peer]));
}

async fn a_port_is_bound_once<S: Socket>() {
    let (_listener, address) = S::bind("127.0.0.1:0").unwrap();
    assert_eq!(S::bind(&address.to_string()).err().unwrap().kind(), ErrorKind::AddrInUse);
    assert_eq!(S::bind("127.0.0.1").err().unwrap().kind(), ErrorKind::InvalidInput);
}

async fn a_port_without_a_listener_refuses<S: Socket>() {
    // A client's own port is taken, so nobody else can be listening there.
    let (client, _server) = pair::<S>().await;
    let error = S::connect(client.addresses()[0]).await.err().unwrap();
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
}

async fn bytes_can_be_sent_before_the_accept<S: Socket>() {
    let (listener, address) = S::bind("127.0.0.1:0").unwrap();
    let mut client = S::connect(address).await.unwrap();
    client.send(b"early").await.unwrap();
    drop(client);
    assert_eq!(drain(&mut S::accept(&listener).await.0).await, (b"early".to_vec(), None));
}

async fn a_half_closed_socket_still_reads<S: Socket>() {
    let (mut client, mut server) = pair::<S>().await;
    client.send(b"ask").await.unwrap();
    client.finish();
    assert_eq!(client.send(b"more").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    assert_eq!(drain(&mut server).await, (b"ask".to_vec(), None));
    server.send(b"answer").await.unwrap();
    drop(server);
    assert_eq!(drain(&mut client).await, (b"answer".to_vec(), None));
}

async fn a_peek_leaves_the_bytes<S: Socket>() {
    let (mut client, mut server) = pair::<S>().await;
    client.send(b"ab").await.unwrap();
    drop(client);
    let mut first = [0];
    assert_eq!((server.look(&mut first).await.unwrap(), first), (1, *b"a"));
    assert_eq!(drain(&mut server).await, (b"ab".to_vec(), None));
}

async fn an_abort_resets_the_peer<S: Socket>() {
    let (client, mut server) = pair::<S>().await;
    client.abort();
    assert_eq!(drain(&mut server).await, (vec![], Some(ErrorKind::ConnectionReset)));
}

async fn closing_with_bytes_unread_resets_the_peer<S: Socket>() {
    let (mut client, mut server) = pair::<S>().await;
    client.send(b"unread").await.unwrap();
    server.look(&mut [0]).await.unwrap();
    drop(server);
    assert_eq!(drain(&mut client).await, (vec![], Some(ErrorKind::ConnectionReset)));
}

async fn only_a_later_write_to_a_closed_peer_fails<S: Socket>() {
    let (mut client, server) = pair::<S>().await;
    drop(server);
    assert_eq!(drain(&mut client).await, (vec![], None));
    client.send(b"lost").await.unwrap();
    let error = loop {
        S::pause().await;
        if let Err(error) = client.send(b"lost").await {
            break error;
        }
    };
    assert_eq!(error.kind(), ErrorKind::BrokenPipe);
}

async fn closing_a_listener_resets_its_backlog<S: Socket>() {
    let (listener, address) = S::bind("127.0.0.1:0").unwrap();
    let mut client = S::connect(address).await.unwrap();
    drop(listener);
    assert_eq!(drain(&mut client).await, (vec![], Some(ErrorKind::ConnectionReset)));
}

async fn a_full_buffer_blocks_and_loses_nothing<S: Socket>() {
    let (mut client, mut server) = pair::<S>().await;
    let (chunk, mut sent) = (Vec::from_iter((0..=250).cycle().take(10_000)), Vec::new());
    let error = loop {
        match client.offer(&chunk) {
            Ok(count) => sent.extend_from_slice(&chunk[..count]),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    client.finish();
    assert!(drain(&mut server).await == (sent, None));
}

macro_rules! on_both {
    ($($body:ident,)*) => {
        mod simulated {$(
            #[sim_core::test(seeds = 20)]
            async fn $body() {
                super::$body::<sim_net::TcpStream>().await;
            }
        )*}

        mod real {$(
            #[test]
            fn $body() {
                futures::executor::block_on(super::$body::<std::net::TcpStream>());
            }
        )*}
    };
}

on_both! {
    addresses_mirror_each_other,
    a_port_is_bound_once,
    a_port_without_a_listener_refuses,
    bytes_can_be_sent_before_the_accept,
    a_half_closed_socket_still_reads,
    a_peek_leaves_the_bytes,
    an_abort_resets_the_peer,
    closing_with_bytes_unread_resets_the_peer,
    only_a_later_write_to_a_closed_peer_fails,
    closing_a_listener_resets_its_backlog,
    a_full_buffer_blocks_and_loses_nothing,
}
