//! Timing, addresses, readiness and crashes.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Wake;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Node, time};
use sim_net::{
    BindOptions, Stream, TcpListener, TcpSocket, TcpStream, listening, lookup_host, resolve,
    share_host,
};

use crate::support::*;

#[test]
fn a_connection_takes_a_lookup_and_a_round_trip() {
    calm(async {
        let (Pair { client, server, .. }, set_up) = timed(pair()).await;
        assert_eq!(set_up, LATENCY * 3);
        send(&client, "ping");
        assert_eq!(timed(receive(&server)).await, (Ok("ping".into()), LATENCY));
        assert_eq!(timed(TcpStream::connect(client.peer_addr())).await.1, LATENCY * 2);
        assert_eq!(client.id(), server.id());
        assert_eq!(format!("{:?}", Stream::from(server)), "Stream(0, Tcp { port: 80 }, Server)");
    });
}

#[sim_core::test(seeds = 30)]
async fn a_large_transfer_arrives_whole_and_in_order() {
    let Pair { mut client, mut server, .. } = pair().await;
    let sent: Vec<u8> = (0..=250).cycle().take(BUFFER * 3).collect();
    let mut received = Vec::new();
    let sending = async {
        for chunk in sent.chunks(40_000) {
            client.write_all(chunk).await?;
            client.flush().await?;
        }
        client.close().await
    };
    futures::try_join!(sending, server.read_to_end(&mut received)).unwrap();
    assert!(received == sent);
}

#[test]
fn names_give_both_families() {
    calm(async {
        let node = Node::new("api.example.com");
        let addresses = lookup_host("API.example.com.").await.unwrap();
        assert!(addresses[0].is_ipv4() && addresses[1].is_ipv6());
        assert_eq!(resolve("api.example.com").unwrap(), addresses);
        let listener = bind_on(node, "[::]:443").await;
        assert_eq!(format!("{listener:?}"), "TcpListener([::]:443)");
        for ip in addresses {
            let client = TcpStream::connect(SocketAddr::new(ip, 443)).await.unwrap();
            assert_eq!(client.local_addr().is_ipv6(), ip.is_ipv6());
            assert_eq!(listener.accept().await.1, client.local_addr());
        }
    });
}

#[test]
fn a_name_reaches_a_listener_of_either_family() {
    calm(async {
        let _listener = TcpListener::bind("[::1]:80").unwrap();
        assert!(TcpStream::connect("localhost:80").await.unwrap().peer_addr().is_ipv6());
        assert!(TcpStream::connect("[::]:80").await.is_ok());
        assert_eq!(connect_error("127.0.0.1:80").await, ErrorKind::ConnectionRefused);
    });
}

#[test]
fn each_bad_address_has_its_own_error() {
    calm(async {
        Node::new("server");
        assert_eq!(connect_error("server").await, ErrorKind::InvalidInput);
        assert_eq!(connect_error("server:99999").await, ErrorKind::InvalidInput);
        assert_eq!(connect_error("nobody:80").await, ErrorKind::NotFound);
        assert_eq!(connect_error("192.0.2.1:80").await, ErrorKind::HostUnreachable);
        assert_eq!(connect_error("server:80").await, ErrorKind::ConnectionRefused);
        assert_eq!(TcpListener::bind("server:80").unwrap_err().kind(), ErrorKind::AddrNotAvailable);
        assert_eq!(listening("192.0.2.1:80").await.unwrap_err().kind(), ErrorKind::HostUnreachable);
    });
}

#[test]
fn only_nodes_on_one_host_share_localhost() {
    calm(async {
        let (apart, beside) = (Node::new("apart"), Node::new("beside"));
        share_host(beside, Node::current());
        let _listeners =
            (bind_on(apart, "localhost:1").await, bind_on(beside, "localhost:2").await);
        assert_eq!(connect_error("localhost:1").await, ErrorKind::ConnectionRefused);
        assert_eq!(connect_error("apart:1").await, ErrorKind::ConnectionRefused);
        assert!(TcpStream::connect("localhost:2").await.is_ok());
        assert_eq!(TcpListener::bind("0.0.0.0:2").unwrap_err().kind(), ErrorKind::AddrInUse);
    });
}

#[test]
fn a_listener_that_appears_during_the_handshake_takes_it() {
    calm(async {
        let beside = Node::new("beside");
        share_host(beside, Node::current());
        let client = TcpStream::start_connect("127.0.0.1:80".parse().unwrap()).unwrap();
        let listener = bind_on(beside, "0.0.0.0:80").await;
        let _accepted = listener.accept().await;
        beside.crash();
        assert_eq!(receive(&client).await, Ok(String::new()));
    });
}

#[test]
fn listening_waits_for_the_bind() {
    calm(async {
        let bound = Node::new("server").spawn(async {
            time::sleep(SECOND).await;
            TcpListener::bind("0.0.0.0:80")
        });
        assert_eq!(timed(listening("server:80")).await.1, SECOND);
        assert!(bound.await.unwrap().is_ok());
    });
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_watcher_hears_of_every_change() {
    calm(async {
        let (listener, wakes) = (TcpListener::bind("0.0.0.0:80").unwrap(), Arc::<Wakes>::default());
        let woken = || wakes.0.swap(0, Ordering::Relaxed);
        let client = TcpStream::start_connect(listener.local_addr()).unwrap();
        listener.watch(Arc::clone(&wakes).into());
        client.watch(Arc::clone(&wakes).into());
        assert!(!client.readiness().writable && listener.try_accept().is_none());
        assert_eq!(client.try_write(b"early").unwrap_err().kind(), ErrorKind::WouldBlock);
        time::sleep(SECOND).await;
        assert_eq!((woken(), listener.pending(), client.readiness().writable), (2, 1, true));

        let (server, _) = listener.try_accept().unwrap();
        assert_eq!(client.try_write(&vec![0; LOOPBACK_BUFFER + 1]).unwrap(), LOOPBACK_BUFFER);
        time::sleep(SECOND).await;
        assert_eq!(
            (client.readiness().writable, server.readiness().available),
            (false, LOOPBACK_BUFFER)
        );
        server.try_read(&mut vec![0; LOOPBACK_BUFFER]).unwrap();
        assert_eq!((woken(), client.readiness().writable), (1, true));

        server.reset();
        time::sleep(SECOND).await;
        let readiness = client.readiness();
        assert!(readiness.readable && readiness.read_closed && readiness.write_closed);
        assert_eq!((woken(), readiness.changes), (1, 3));
        assert_eq!(readiness.error, Some(ErrorKind::ConnectionReset));
    });
}

#[test]
fn a_crash_closes_sockets_and_frees_ports() {
    calm(async {
        let Pair { client, server, node, listener } = pair().await;
        send(&server, "before");
        node.crash();
        assert_eq!(server.try_write(b"after").unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(receive(&client).await, Ok("before".into()));
        assert_eq!(receive(&client).await, Ok(String::new()));
        assert_eq!(connect_error("server:80").await, ErrorKind::ConnectionRefused);

        node.restart();
        let _restarted = bind_on(node, "0.0.0.0:80").await;
        drop(listener);
        assert!(TcpStream::connect("server:80").await.is_ok());
    });
}

#[test]
fn a_crash_resets_what_was_unread_or_unaccepted() {
    calm(async {
        let Pair { client, server: _server, node, listener: _listener } = pair().await;
        send(&client, "unread");
        let unaccepted = TcpStream::connect("server:80").await.unwrap();
        node.crash();
        assert_eq!(receive(&client).await, Err(ErrorKind::ConnectionReset));
        assert_eq!(receive(&unaccepted).await, Err(ErrorKind::ConnectionReset));
    });
}

#[test]
fn options_decide_who_shares_a_port() {
    calm(async {
        let bind = |address, set: fn(&mut BindOptions)| {
            let mut options = BindOptions::default();
            set(&mut options);
            TcpSocket::bind(address, options).map_err(|error| error.kind())
        };
        let _dual_stack = bind("[::]:1", |_| {}).unwrap();
        assert_eq!(bind("127.0.0.1:1", |_| {}).unwrap_err(), ErrorKind::AddrInUse);

        let _v6 = bind("[::]:2", |it| it.ipv6_only = true).unwrap().listen().unwrap();
        assert_eq!(connect_error("127.0.0.1:2").await, ErrorKind::ConnectionRefused);
        assert!(bind("127.0.0.1:2", |_| {}).is_ok());

        let both = [(); 2].map(|()| bind("0.0.0.0:3", |it| it.reuse_address = true).unwrap());
        let _first = both[0].listen().unwrap();
        assert_eq!(both[1].listen().unwrap_err().kind(), ErrorKind::AddrInUse);

        let shared = || bind("0.0.0.0:4", |it| it.reuse_port = true).unwrap().listen().unwrap();
        let listeners = [shared(), shared()];
        let _clients =
            [TcpStream::connect("localhost:4").await, TcpStream::connect("localhost:4").await];
        assert_eq!(listeners.each_ref().map(TcpListener::pending), [1, 1]);

        let source = bind("127.0.0.1:5", |_| {}).unwrap();
        let client = source.start_connect("127.0.0.1:4".parse().unwrap()).unwrap();
        assert_eq!(client.local_addr().port(), 5);
    });
}
