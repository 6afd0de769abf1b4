use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{Fallible, SECOND};

async fn echo() -> io::Result<()> {
    let listener = TcpListener::bind("[::]:7").await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        tokio::spawn(async move {
            let (mut reader, mut writer) = stream.split();
            tokio::io::copy(&mut reader, &mut writer).await
        });
    }
}

async fn start_echo() -> sim_core::Node {
    let node = sim_tokio::start("server", echo);
    sim_net::listening("server:7").await.unwrap();
    node
}

async fn round_trip(stream: &mut TcpStream) -> io::Result<()> {
    stream.write_u8(7).await?;
    assert_eq!(stream.read_u8().await?, 7);
    Ok(())
}

#[sim_tokio::test(seeds = 8)]
async fn a_megabyte_arrives_whole_and_in_order() -> Fallible {
    start_echo().await;
    sim_tokio::spawn("client", async {
        let sent: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(4000);
        let (mut reader, mut writer) = TcpStream::connect("server:7").await?.into_split();
        let mut received = Vec::new();
        let write = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
        tokio::try_join!(write, reader.read_to_end(&mut received))?;
        assert!(received == sent);
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 3)]
async fn a_writer_waits_until_its_peer_reads() -> Fallible {
    const LENGTH: usize = 2 << 20;
    let listener = sim_net::TcpListener::bind("0.0.0.0:1")?;
    let writer = sim_tokio::spawn("writer", async {
        TcpStream::connect("main:1").await?.write_all(&vec![1; LENGTH]).await
    });
    let (mut stream, _) = listener.accept().await;
    sim_core::time::sleep(60 * SECOND).await;
    assert!(!writer.is_finished());
    assert_eq!(stream.read_to_end(&mut Vec::new()).await?, LENGTH);
    Ok(writer.await??)
}

#[sim_tokio::test(seeds = 10)]
async fn both_address_families_and_localhost_work() -> Fallible {
    start_echo().await;
    sim_tokio::spawn("client", async {
        let addresses: Vec<SocketAddr> = tokio::net::lookup_host("server:7").await?.collect();
        assert!(matches!(addresses[..], [SocketAddr::V4(_), SocketAddr::V6(_)]));
        for address in addresses {
            let mut stream = TcpStream::connect(address).await?;
            assert_eq!(stream.peer_addr()?, address);
            round_trip(&mut stream).await?;
        }
        for host in ["127.0.0.1", "::1"] {
            let listener = TcpListener::bind((host, 0)).await?;
            let stream = TcpStream::connect(("localhost", listener.local_addr()?.port())).await?;
            assert_eq!(listener.accept().await?.1, stream.local_addr()?);
        }
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 5)]
async fn failures_are_those_of_a_real_network() -> Fallible {
    start_echo().await;
    sim_tokio::spawn("client", async {
        let refusal =
            |address| async move { TcpStream::connect(address).await.unwrap_err().kind() };
        assert_eq!(refusal("server:8").await, ErrorKind::ConnectionRefused);
        assert_eq!(refusal("localhost:7").await, ErrorKind::ConnectionRefused);
        assert!(tokio::net::lookup_host("nobody.invalid:1").await.is_err());
        let _taken = TcpListener::bind("0.0.0.0:9").await?;
        assert_eq!(TcpListener::bind("0.0.0.0:9").await.unwrap_err().kind(), ErrorKind::AddrInUse);
        let foreign = TcpListener::bind("server:9").await.unwrap_err();
        assert_eq!(foreign.kind(), ErrorKind::AddrNotAvailable);
        let mut closed = TcpStream::connect("server:7").await?;
        closed.shutdown().await?;
        assert_eq!(closed.write_u8(7).await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 5)]
async fn options_peeking_and_vectored_writes_work() -> Fallible {
    let listener = sim_net::TcpListener::bind("0.0.0.0:1")?;
    let client = sim_tokio::spawn("client", async {
        let socket = TcpSocket::new_v4()?;
        socket.bind("0.0.0.0:0".parse()?)?;
        assert_ne!(socket.local_addr()?.port(), 0);
        let address =
            std::net::ToSocketAddrs::to_socket_addrs("main:1")?.next().ok_or("no address")?;
        let mut stream = socket.connect(address).await?;
        assert!(!stream.nodelay()?);
        stream.set_nodelay(true)?;
        assert!(stream.nodelay()?);
        assert_eq!(stream.write_vectored(&[IoSlice::new(b"a"), IoSlice::new(b"b")]).await?, 2);
        let mut peeked = [0];
        stream.peek(&mut peeked).await?;
        assert_eq!((peeked, stream.read_u8().await?), (*b"c", b'c'));
        #[allow(deprecated)]
        stream.set_linger(Some(Duration::ZERO))?;
        Fallible::Ok(())
    });
    let (mut stream, _) = listener.accept().await;
    let mut received = [0; 2];
    stream.read_exact(&mut received).await?;
    assert_eq!(&received, b"ab");
    stream.write_all(b"c").await?;
    assert_eq!(stream.read(&mut received).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    client.await?
}

#[sim_tokio::test(seeds = 10)]
async fn blocking_sockets_work_on_threads() -> Fallible {
    start_echo().await;
    let talk = || {
        let refused = std::net::TcpStream::connect("server:8").unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
        let address = std::net::TcpStream::connect("server:7")?.peer_addr()?;
        let mut stream = std::net::TcpStream::connect_timeout(&address, 60 * SECOND)?;
        stream.try_clone()?.write_all(b"x")?;
        assert_eq!(stream.read_vectored(&mut [io::IoSliceMut::new(&mut [0; 4])])?, 1);
        stream.set_read_timeout(Some(30 * SECOND))?;
        let start = Instant::now();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        io::Result::Ok(start.elapsed())
    };
    let waited = sim_tokio::spawn("client", async move { tokio::task::spawn_blocking(talk).await });
    assert_eq!(waited.await???.as_secs(), 30);
    Ok(())
}

#[sim_tokio::test(seeds = 20)]
async fn a_stalled_server_answers_late() -> Fallible {
    let server = start_echo().await;
    sim_tokio::spawn("client", async move {
        let mut stream = TcpStream::connect("server:7").await?;
        server.stall(90 * SECOND);
        let start = Instant::now();
        round_trip(&mut stream).await?;
        assert_eq!(start.elapsed().as_secs(), 90);
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 20)]
async fn a_crashed_server_loses_its_connections_and_restarts() -> Fallible {
    let server = start_echo().await;
    sim_tokio::spawn("client", async move {
        let mut stream = TcpStream::connect("server:7").await?;
        round_trip(&mut stream).await?;
        server.crash();
        assert!(round_trip(&mut stream).await.is_err());
        assert!(TcpStream::connect("server:7").await.is_err());
        server.restart();
        sim_net::listening("server:7").await?;
        Ok(round_trip(&mut TcpStream::connect("server:7").await?).await?)
    })
    .await?
}

#[sim_tokio::test(seeds = 10)]
async fn what_follows_a_blocking_sleep_reaches_the_peer_after_it() -> Fallible {
    let listener = sim_net::TcpListener::bind("0.0.0.0:1")?;
    sim_tokio::spawn("client", async {
        let mut stream = TcpStream::connect("main:1").await?;
        stream.writable().await?;
        std::thread::sleep(10 * SECOND);
        stream.write_u8(1).await?;
        std::thread::sleep(10 * SECOND);
        io::Result::Ok(())
    });
    let (mut stream, _) = listener.accept().await;
    for (length, second) in [(1, 10), (0, 20)] {
        assert_eq!(stream.read(&mut [0]).await?, length);
        assert!(sim_core::time::Instant::now().since_start() >= second * SECOND);
    }
    Ok(())
}
