//! Each probe runs as a simulated program and then on the real machine, and must see the same.
//! The real sockets are on loopback.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use sim_core::Finding;
use sim_net::process::{self, Command};
use sim_tokio::Tokio;

/// Long enough for bytes or a close to cross the simulated loopback. The real one takes no time.
const MOMENT: Duration = Duration::from_millis(50);

fn compare<T: Debug + 'static>(probe: fn(&Path) -> io::Result<T>) {
    sim_tokio::isolate(|| {
        let summary = sim_tokio::sweep().seeds(0..1).run(|| async {
            let folder = process::scratch().unwrap();
            let program = Tokio::from_main(move || print!("{:?}", probe(&folder).unwrap()));
            let child = Command::new(program).start();
            child.wait().await;
            Finding::warning("seen", process::output(child.node())).report();
        });
        assert!(summary.failures.is_empty(), "{summary}");
        let real = probe(tempfile::tempdir().unwrap().path()).unwrap();
        assert_eq!(
            summary.warnings[0].finding.message,
            format!("{real:?}"),
            "simulated, then real"
        );
    });
}

macro_rules! probes {
    ($(fn $name:ident($folder:pat) $body:block)*) => {$(
        #[test]
        fn $name() {
            compare(|$folder| Ok($body));
        }
    )*};
}

fn connection() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err().and_then(|error| error.raw_os_error())
}

/// The result of a C call, or its negated error number.
fn c_result(result: isize) -> isize {
    if result < 0 { -(io::Error::last_os_error().raw_os_error().unwrap() as isize) } else { result }
}

fn poll_events(file: &impl AsRawFd) -> i16 {
    let events = libc::POLLIN | libc::POLLOUT | libc::POLLRDHUP;
    let mut entry = libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, 0) };
    entry.revents
}

probes! {
    fn a_port_that_is_taken_or_closed(_) {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let taken = (errno(TcpListener::bind(address)), errno(listener.accept()));
        drop(listener);
        (taken, errno(TcpStream::connect(address)))
    }

    fn a_port_that_is_bound_but_not_listening(_) {
        let bound = tokio::net::TcpSocket::new_v4()?;
        bound.bind(([127, 0, 0, 1], 0).into())?;
        let address = bound.local_addr()?;
        let early = (errno(TcpStream::connect(address)), errno(TcpListener::bind(address)));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _client = runtime.block_on(bound.connect(listener.local_addr()?))?;
        (early, listener.accept()?.1 == address)
    }

    fn the_addresses_and_options_of_a_connection(_) {
        let (client, server) = connection()?;
        let before = (client.nodelay()?, client.read_timeout()?, client.take_error()?.is_some());
        client.set_nodelay(true)?;
        (before, client.nodelay()?, client.local_addr()? == server.peer_addr()?, client.peer_addr()?.ip())
    }

    fn a_large_write_that_nobody_reads(_) {
        let (mut client, _server) = connection()?;
        client.write(&[0; 200_000])?
    }

    fn a_read_that_times_out(_) {
        let (mut client, _server) = connection()?;
        client.set_read_timeout(Some(MOMENT))?;
        errno(client.read(&mut [0]))
    }

    fn a_half_close(_) {
        let (mut client, mut server) = connection()?;
        client.write_all(b"question")?;
        client.shutdown(Shutdown::Write)?;
        let question = io::read_to_string(&server)?;
        let events = poll_events(&server);
        server.write_all(b"answer")?;
        drop(server);
        (question, events, errno(client.write(b"more")), io::read_to_string(&client)?)
    }

    fn writing_to_a_peer_that_has_closed(_) {
        let (mut client, server) = connection()?;
        drop(server);
        let end = client.read(&mut [0])?;
        let first = errno(client.write(b"one"));
        sleep(MOMENT);
        (end, first, errno(client.write(b"two")))
    }

    fn a_close_with_unread_bytes(_) {
        let (mut client, server) = connection()?;
        client.write_all(b"unread")?;
        server.peek(&mut [0])?;
        drop(server);
        [errno(client.read(&mut [0])), errno(client.read(&mut [0])), errno(client.write(b"more"))]
    }

    fn the_socket_calls_of_c(_) {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        let (mut bytes, mut waiting, mut length) = ([0_u8; 4], 0, 16);
        // SAFETY: each call gets buffers of the lengths that it is told, or null for an address.
        unsafe {
            let server = libc::accept(listener.as_raw_fd(), std::ptr::null_mut(), &mut 0);
            let send = move |text: &[u8]| {
                libc::sendto(client.as_raw_fd(), text.as_ptr().cast(), text.len(), 0, std::ptr::null(), 0)
            };
            let buffer = bytes.as_mut_ptr().cast();
            let early = c_result(libc::recv(server, buffer, 4, libc::MSG_DONTWAIT));
            send(b"ab");
            let peeked = libc::recv(server, buffer, 4, libc::MSG_PEEK);
            libc::ioctl(libc::dup(server), libc::FIONREAD, &mut waiting);
            std::thread::spawn(move || (sleep(MOMENT), send(b"cdef")));
            let mut peer = std::mem::zeroed();
            let read = libc::recvfrom(server, buffer, 4, libc::MSG_WAITALL, &mut peer, &mut length);
            (early, peeked, waiting, read, length, bytes)
        }
    }

    fn a_pipe(_) {
        let (mut reader, mut writer) = io::pipe()?;
        // SAFETY: the command takes a number.
        unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
        let filled = (writer.write(&[0; 100_000])?, errno(writer.write(&[0])), poll_events(&writer));
        drop(writer);
        let drained = (poll_events(&reader), reader.read_to_end(&mut Vec::new())?, poll_events(&reader));
        let (_, mut unread) = io::pipe()?;
        (filled, drained, errno(unread.write(&[0])))
    }

    fn a_socket_pair(_) {
        let (mut one, other) = UnixStream::pair()?;
        one.write_all(b"text")?;
        drop(one);
        (poll_events(&other), io::read_to_string(&other)?, errno((&other).write(b"late")))
    }

    fn file_locks(folder) {
        let [one, other] = [(); 2].map(|()| File::create(folder.join("lock")).unwrap());
        one.lock_shared()?;
        let shared = (other.try_lock().is_ok(), other.try_lock_shared().is_ok(), one.try_lock().is_ok());
        drop(other);
        (shared, one.try_lock().is_ok())
    }

    fn record_locks_belong_to_the_process(folder) {
        let [one, other, observer] = [(); 3].map(|()| File::create(folder.join("lock")).unwrap());
        // SAFETY: `fcntl` gets a lock, for which all zeros is valid, and `lockf` no pointers.
        unsafe {
            let is_locked = || {
                let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
                libc::fcntl(observer.as_raw_fd(), libc::F_OFD_GETLK, &mut lock);
                lock.l_type != libc::F_UNLCK as i16
            };
            let lock = |file: &File, command| libc::lockf(file.as_raw_fd(), command, 0);
            let own = [lock(&one, libc::F_TLOCK), lock(&other, libc::F_TEST), lock(&other, libc::F_TLOCK)];
            let before = is_locked();
            drop(other);
            (own, before, is_locked(), lock(&one, libc::F_ULOCK))
        }
    }

    fn the_sleeps_and_clocks_of_c(_) {
        let (start, mut stored) = (Instant::now(), 0);
        // SAFETY: `poll` gets no entries, and `time` a place.
        let (results, time) = unsafe {
            let poll = libc::poll(std::ptr::null_mut(), 0, 10);
            ([libc::usleep(10_000), libc::sleep(1) as i32, poll], libc::time(&mut stored))
        };
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        (results, start.elapsed().as_millis() >= 1020, time == stored, (0..600).contains(&(since_epoch - time)))
    }

    fn the_environment(_) {
        let ours = || Vec::from_iter(std::env::vars().filter(|it| it.0.starts_with("PROBE_")));
        // SAFETY: no other thread uses the environment, and the strings are static.
        unsafe {
            std::env::set_var("PROBE_A", "1");
            std::env::set_var("PROBE_A", "2");
            libc::setenv(c"PROBE_A".as_ptr(), c"3".as_ptr(), 0);
            libc::putenv(c"PROBE_B=4".as_ptr().cast_mut());
            let (both, bad) = (ours(), c_result(libc::setenv(c"=".as_ptr(), c"".as_ptr(), 1) as _));
            std::env::remove_var("PROBE_A");
            (both, bad, ours())
        }
    }

    fn a_process_and_its_parent(_) {
        // SAFETY: the calls take no pointers, and signal 0 does nothing.
        unsafe {
            let (own, parent) = (libc::getpid(), libc::getppid());
            (parent == 1, parent == own, libc::kill(own, 0), libc::kill(parent, 0), libc::getpgrp() > 0)
        }
    }

    fn a_signal_to_oneself(_) {
        use tokio::signal::unix::{SignalKind, signal};
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (mut hangup, mut other) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
            // SAFETY: the signal has a handler.
            let sent = unsafe { libc::raise(libc::SIGHUP) };
            io::Result::Ok((sent, hangup.recv().await, tokio::time::timeout(MOMENT, other.recv()).await))
        })?
    }
}
