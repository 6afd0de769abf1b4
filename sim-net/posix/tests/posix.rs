//! The model against what Linux does.

#![cfg(target_os = "linux")]

use std::ffi::c_int;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use libc::*;
use sim_core::Node;
use sim_net::process::{Command, ExitStatus, Process};
use sim_posix::{Address, Copier, Device, Errno, Error, File, Result, Table};
use simple_dns::{CLASS, Name, Packet, Question, RCODE, TYPE};

fn simulate(body: impl Future<Output = Result<()>>) {
    sim_core::block_on(body).unwrap().unwrap();
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, errno: c_int) {
    assert_eq!(result.err(), Some(Errno(errno).into()));
}

#[track_caller]
fn assert_unsupported<T>(result: Result<T>, words: &str) {
    assert!(matches!(result, Err(Error::Unsupported(message)) if message.contains(words)));
}

async fn ready(file: &File, events: c_int) {
    poll_fn(|context| {
        file.wake_at_change(context.waker());
        if file.events() & events == 0 { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
}

fn read(file: &File) -> Result<Vec<u8>> {
    let mut buffer = vec![0; 1 << 20];
    let count = file.read(&mut buffer)?;
    Ok(buffer[..count].to_vec())
}

fn ip(text: &str) -> Address {
    Address::Ip(text.parse().unwrap())
}

async fn connected_pair() -> Result<[Rc<File>; 2]> {
    let listener = File::socket(AF_INET6, SOCK_STREAM)?;
    listener.bind(ip("[::]:80"))?;
    listener.listen()?;
    listener.listen()?;
    assert_eq!(listener.option(SOL_SOCKET, SO_ACCEPTCONN), 1_i32.to_ne_bytes());
    assert_eq!(listener.local_address()?, ip("[::]:80"));
    assert_fails(listener.accept(), EAGAIN);
    assert_fails(listener.connect(ip("[::1]:80")), EISCONN);
    let client = File::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)?;
    assert_fails(client.connect(ip("127.0.0.1:80")), EINPROGRESS);
    assert_fails(client.connect(ip("127.0.0.1:80")), EALREADY);
    assert_fails(client.peer_address(), ENOTCONN);
    ready(&client, EPOLLOUT).await;
    assert_eq!(client.option(SOL_SOCKET, SO_ERROR), [0; 4]);
    client.connect(ip("127.0.0.1:80"))?;
    assert_fails(client.connect(ip("127.0.0.1:80")), EISCONN);
    ready(&listener, EPOLLIN).await;
    Ok([client, listener.accept()?])
}

#[test]
fn a_table_gives_the_lowest_free_number_and_closes_on_exec() -> Result<()> {
    let mut table = Table::starting_at(10);
    let numbers = [true, false, false].map(|flag| table.insert(File::counter(0, false), flag));
    assert_eq!(numbers, [10, 11, 12]);
    table.remove(11)?;
    assert_fails(table.remove(11), EBADF);
    assert_eq!(table.insert(File::epoll(), false), 11);
    *table.closes_on_exec(12)? = true;
    table.exec();
    assert_eq!(Vec::from_iter(table.iter().map(|(number, _)| number)), [11]);
    assert_fails(table.get(10), EBADF);
    Ok(())
}

#[test]
fn tcp_carries_bytes_and_half_closes() {
    simulate(async {
        let [client, server] = connected_pair().await?;
        assert_eq!(server.local_address()?, ip("[::ffff:127.0.0.1]:80"));
        assert_eq!(client.peer_address()?, ip("127.0.0.1:80"));
        assert_fails(read(&server), EAGAIN);
        client.send_to(b"hello", ip("10.9.9.9:1"))?;
        client.shutdown(SHUT_WR)?;
        assert_fails(client.write(b"more"), EPIPE);
        ready(&server, EPOLLRDHUP).await;
        assert_eq!((server.available(), server.peek(&mut [0; 2])?), (5, 2));
        assert_eq!([read(&server)?, read(&server)?], [&b"hello"[..], b""]);
        assert_eq!(server.events() & EPOLLHUP, 0);
        Ok(())
    });
}

#[test]
fn lingering_for_no_time_resets_the_peer() {
    simulate(async {
        let [client, server] = connected_pair().await?;
        assert_eq!(client.option(SOL_SOCKET, SO_LINGER), [0; 8]);
        client.set_option(SOL_SOCKET, SO_LINGER, &[1, 0, 0, 0, 0, 0, 0, 0]);
        drop(client);
        ready(&server, EPOLLERR).await;
        assert_fails(read(&server), ECONNRESET);
        // The error is reported once.
        assert_eq!((server.option(SOL_SOCKET, SO_ERROR), read(&server)?), (vec![0; 4], vec![]));
        assert_fails(server.write(b"x"), EPIPE);
        Ok(())
    });
}

#[test]
fn sockets_fail_as_on_linux_or_say_what_is_not_simulated() {
    simulate(async {
        let tcp = || File::socket(AF_INET, SOCK_STREAM);
        let refused = tcp()?;
        assert_fails(refused.connect(ip("127.0.0.1:1")), EINPROGRESS);
        ready(&refused, EPOLLOUT).await;
        assert_eq!(refused.option(SOL_SOCKET, SO_ERROR), ECONNREFUSED.to_ne_bytes());
        assert_fails(refused.connect(ip("127.0.0.1:1")), ECONNREFUSED);
        assert_fails(refused.bind(ip("127.0.0.1:1")), EINVAL);
        assert_fails(refused.listen(), EINVAL);
        assert_fails(tcp()?.connect(ip("192.0.2.1:80")), EHOSTUNREACH);
        assert_fails(tcp()?.connect(Address::Unspecified), EAFNOSUPPORT);
        assert_fails(tcp()?.accept(), EINVAL);
        assert_fails(tcp()?.shutdown(SHUT_WR), ENOTCONN);
        assert_fails(read(&*tcp()?), ENOTCONN);
        assert_fails(tcp()?.write(b"x"), EPIPE);
        assert_fails(File::epoll().listen(), ENOTSOCK);
        assert_unsupported(File::socket(AF_PACKET, SOCK_RAW), "domain 17");
        Ok(())
    });
}

#[test]
fn a_bound_port_is_taken_unless_both_sockets_share_it() {
    simulate(async {
        let bound = |shares: c_int| {
            let socket = File::socket(AF_INET, SOCK_STREAM)?;
            socket.set_option(SOL_SOCKET, SO_REUSEADDR, &shares.to_ne_bytes());
            socket.bind(ip("127.0.0.1:81")).map(|()| socket)
        };
        let (first, _second) = (bound(1)?, bound(1)?);
        assert_fails(bound(0), EADDRINUSE);
        let listener = File::socket(AF_INET, SOCK_STREAM)?;
        listener.listen()?;
        assert_fails(first.connect(listener.local_address()?), EINPROGRESS);
        assert_eq!(first.local_address()?, ip("127.0.0.1:81"));
        Ok(())
    });
}

#[test]
fn options_read_back_or_have_defaults() -> Result<()> {
    let socket = File::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC)?;
    assert_eq!(socket.option(SOL_SOCKET, SO_TYPE), SOCK_STREAM.to_ne_bytes());
    assert_eq!(socket.option(SOL_SOCKET, SO_DOMAIN), AF_INET.to_ne_bytes());
    assert_eq!(socket.option(IPPROTO_TCP, TCP_NODELAY), [0; 4]);
    assert_eq!(socket.option(SOL_SOCKET, SO_RCVTIMEO), [0; 16]);
    assert_eq!(socket.timeout(SO_RCVTIMEO), None);
    let time = [2_u64.to_ne_bytes(), 500_000_u64.to_ne_bytes()].concat();
    socket.set_option(SOL_SOCKET, SO_RCVTIMEO, &time);
    assert_eq!(socket.timeout(SO_RCVTIMEO), Some(Duration::from_millis(2500)));
    Ok(())
}

#[test]
fn addresses_survive_a_round_trip() {
    let unix = |name: &[u8]| Address::Unix(name.to_vec());
    let all = [ip("10.0.0.1:80"), ip("[fd00::1]:443"), unix(b"/a"), unix(b"\0a\0"), unix(b"")];
    for address in all.into_iter().chain([Address::Unspecified]) {
        assert_eq!(Address::from_bytes(&address.to_bytes()), Ok(address));
    }
    assert_eq!(ip("1.2.3.4:258").to_bytes()[2..8], [1, 2, 1, 2, 3, 4]);
    assert_fails(Address::from_bytes(&ip("1.2.3.4:5").to_bytes()[..6]), EINVAL);
    assert_fails(Address::from_bytes(&[99, 0]), EAFNOSUPPORT);
}

#[test]
fn a_pipe_fills_up_and_keeps_small_writes_whole() -> Result<()> {
    let [reader, writer] = File::pipe();
    assert_fails(reader.write(b"x"), EBADF);
    assert_fails(read(&writer), EBADF);
    assert_eq!(writer.write(&[0; 65_530])?, 65_530);
    assert_eq!(writer.events(), 0);
    assert_fails(writer.write(&[0; 7]), EAGAIN);
    assert_eq!(writer.write(&[0; 5000])?, 6);
    assert_eq!(read(&reader)?.len(), 65_536);
    drop(reader);
    assert_eq!(writer.events(), EPOLLOUT | EPOLLERR);
    assert_fails(writer.write(b"x"), EPIPE);
    Ok(())
}

#[test]
fn a_packet_socket_keeps_messages_apart() -> Result<()> {
    let [left, right] = File::socket_pair(SOCK_SEQPACKET)?;
    left.write(b"one")?;
    left.write(b"two")?;
    assert_fails(right.write(&vec![0; 1 << 20]), EMSGSIZE);
    assert_eq!(right.read(&mut [0; 1])?, 1);
    assert_eq!(read(&right)?, b"two");
    left.shutdown(SHUT_WR)?;
    assert_fails(left.write(b"x"), EPIPE);
    assert_eq!(right.events(), EPOLLIN | EPOLLOUT | EPOLLRDHUP);
    Ok(())
}

#[test]
fn unix_sockets_meet_by_name_within_the_run() {
    simulate(async {
        let (name, unix) = (Address::Unix(b"\0name".into()), || File::socket(AF_UNIX, SOCK_STREAM));
        let (listener, client) = (unix()?, unix()?);
        assert_fails(client.connect(name.clone()), ECONNREFUSED);
        listener.bind(name.clone())?;
        assert_fails(listener.bind(name.clone()), EINVAL);
        assert_fails(unix()?.bind(name.clone()), EADDRINUSE);
        assert_fails(client.connect(name.clone()), ECONNREFUSED);
        assert_eq!(listener.events(), EPOLLOUT | EPOLLHUP);
        listener.listen()?;
        client.connect(name.clone())?;
        client.write(b"hi")?;
        assert_eq!((listener.events(), listener.local_address()?), (EPOLLIN, name));
        assert_eq!(read(&*listener.accept()?)?, b"hi");
        assert_eq!(client.peer_address()?, client.local_address()?);
        Ok(())
    });
}

#[test]
fn a_counter_is_drained_at_once_or_one_by_one() -> Result<()> {
    let (plain, semaphore) = (File::counter(2, false), File::counter(2, true));
    plain.write(&3_u64.to_ne_bytes())?;
    assert_fails(plain.write(&[1]), EINVAL);
    assert_fails(plain.read(&mut [0]), EINVAL);
    assert_eq!(read(&plain)?, 5_u64.to_ne_bytes());
    assert_fails(read(&plain), EAGAIN);
    assert_eq!(read(&semaphore)?, 1_u64.to_ne_bytes());
    assert_eq!(semaphore.available(), 8);
    Ok(())
}

#[test]
fn epoll_reports_levels_edges_and_single_shots() -> Result<()> {
    let (epoll, [reader, writer]) = (File::epoll().as_epoll()?, File::pipe());
    for (number, mode) in [0, EPOLLET, EPOLLONESHOT].into_iter().enumerate() {
        epoll.control(EPOLL_CTL_ADD, number as c_int, &reader, EPOLLIN | mode, number as u64)?;
    }
    let tokens = || Vec::from_iter(epoll.take_ready(9).into_iter().map(|(_, token)| token));
    assert!(!epoll.has_changes());
    writer.write(b"a")?;
    assert_eq!([tokens(), tokens()], [vec![0, 1, 2], vec![0]]);
    writer.write(b"b")?;
    assert_eq!(tokens(), [0, 1]);
    epoll.control(EPOLL_CTL_MOD, 2, &reader, EPOLLIN, 7)?;
    epoll.control(EPOLL_CTL_DEL, 0, &reader, 0, 0)?;
    assert_eq!((tokens(), epoll.interest_count()), (vec![7], 2));
    assert_fails(epoll.control(EPOLL_CTL_ADD, 1, &reader, 0, 0), EEXIST);
    assert_fails(epoll.control(EPOLL_CTL_MOD, 1, &writer, 0, 0), ENOENT);
    assert_fails(epoll.control(99, 1, &reader, 0, 0), EINVAL);
    assert_fails(reader.as_epoll(), EINVAL);
    drop(reader);
    assert!(tokens().is_empty());
    Ok(())
}

#[test]
fn an_epoll_set_can_watch_another_but_not_itself() -> Result<()> {
    let (outer, inner, counter) = (File::epoll(), File::epoll(), File::counter(0, false));
    outer.as_epoll()?.control(EPOLL_CTL_ADD, 1, &inner, EPOLLIN, 1)?;
    inner.as_epoll()?.control(EPOLL_CTL_ADD, 2, &counter, EPOLLIN, 2)?;
    assert_fails(inner.as_epoll()?.control(EPOLL_CTL_ADD, 0, &outer, EPOLLIN, 0), ELOOP);
    for _ in 0..2 {
        assert_eq!(outer.events(), 0);
        counter.write(&1_u64.to_ne_bytes())?;
        assert_eq!(outer.as_epoll()?.take_ready(9), [(EPOLLIN, 1)]);
        read(&counter)?;
    }
    Ok(())
}

async fn query(name: &str) -> Result<(RCODE, usize)> {
    let mut packet = Packet::new_query(7);
    let name = Name::new(name).unwrap();
    packet.questions.push(Question::new(name, TYPE::A.into(), CLASS::IN.into(), false));
    let socket = File::socket(AF_INET, SOCK_DGRAM)?;
    socket.bind(ip("0.0.0.0:0"))?;
    socket.connect(ip("127.0.0.53:53"))?;
    assert_eq!(socket.local_address()?, ip("127.0.0.1:0"));
    socket.write(b"not a query")?;
    socket.write(&packet.build_bytes_vec().unwrap())?;
    ready(&socket, EPOLLIN).await;
    let bytes = read(&socket)?;
    let reply = Packet::parse(&bytes).unwrap();
    assert_eq!(reply.id(), 7);
    Ok((reply.rcode(), reply.answers.len()))
}

#[test]
fn udp_serves_dns_and_nothing_else() {
    let outcome = sim_core::run(0, || async {
        Node::new("server");
        assert_eq!(query("server").await, Ok((RCODE::NoError, 1)));
        assert_eq!(query("example.test").await, Ok((RCODE::NameError, 0)));
        assert_eq!(query("example.test").await, Ok((RCODE::NameError, 0)));
        let socket = File::socket(AF_INET, SOCK_DGRAM).unwrap();
        assert_fails(socket.write(b"x"), EDESTADDRREQ);
        assert_unsupported(socket.send_to(b"x", ip("127.0.0.1:8125")), "UDP");
        assert_unsupported(socket.bind(ip("0.0.0.0:8125")), "UDP");
    });
    let rules = Vec::from_iter(outcome.findings.iter().map(|finding| finding.rule.as_str()));
    assert_eq!(rules, ["outside-host"]);
}

async fn echo(mut process: Process) -> ExitStatus {
    let mut input = Vec::new();
    process.stdin.read_to_end(&mut input).await.unwrap();
    process.stdout.write_all(&input).await.unwrap();
    ExitStatus::SUCCESS
}

#[test]
fn local_pipes_are_handed_to_a_child_with_what_they_hold() {
    simulate(async {
        let [child_input, input] = File::socket_pair(SOCK_STREAM)?;
        let [output, child_output] = File::pipe();
        input.write(b"early ")?;
        let mut child = Command::new(echo).spawn();
        child_input.hand_over(child.stdin.take().unwrap())?;
        child_output.hand_over(child.stdout.take().unwrap())?;
        assert!(!input.is_local_pipe() && input.as_stream().is_some());
        input.write(b"late")?;
        input.shutdown(SHUT_WR)?;
        ready(&output, EPOLLHUP).await;
        assert_eq!((output.available(), read(&output)?), (10, b"early late".into()));
        let other = Command::new(echo).spawn().stdin.unwrap();
        assert_unsupported(File::epoll().hand_over(other), "give it a pipe");
        Ok(())
    });
}

struct Idle;

impl Device for Idle {
    fn events(&self, _: &Waker) -> c_int {
        EPOLLPRI
    }

    fn copy(self: Rc<Self>) -> Rc<dyn Device> {
        self
    }
}

#[test]
fn copies_refer_to_each_other_and_leave_the_originals_alone() -> Result<()> {
    let mut table = Table::default();
    let (epoll, [reader, writer]) = (File::epoll(), File::pipe());
    epoll.as_epoll()?.control(EPOLL_CTL_ADD, 1, &reader, EPOLLIN, 5)?;
    writer.write(b"a")?;
    writer.set_nonblocking(true);
    let others = [File::device(Idle), File::counter(1, false), File::socket(AF_INET, SOCK_STREAM)?];
    for file in [epoll, reader, writer].into_iter().chain(others) {
        table.insert(file, false);
    }
    let copy = Copier::default().table(&table).unwrap();
    copy.get(2)?.write(b"b")?;
    assert!(copy.get(2)?.is_nonblocking() && copy.get(3)?.as_device::<Idle>().is_some());
    assert_eq!(copy.get(0)?.as_epoll()?.take_ready(9), [(EPOLLIN, 5)]);
    assert_eq!([read(&*copy.get(1)?)?, read(&*table.get(1)?)?], [&b"ab"[..], b"a"]);
    assert_eq!(copy.get(3)?.events(), EPOLLPRI);
    table.insert(File::socket(AF_INET, SOCK_DGRAM)?, false);
    assert!(Copier::default().table(&table).is_none());
    Ok(())
}

#[test]
fn an_error_of_the_network_has_the_number_that_std_reads_as_its_kind() {
    use std::io::ErrorKind::{InvalidInput, NetworkDown, Other, TimedOut};
    for kind in [InvalidInput, NetworkDown, TimedOut] {
        assert_eq!(std::io::Error::from_raw_os_error(Errno::from(kind).0).kind(), kind);
    }
    assert_eq!(Errno::from(Other), Errno(EIO));
}
