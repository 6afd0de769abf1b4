//! What cannot be simulated says so, and reaches nothing real.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::process::Stdio;

use sim_net::process::{self, Command};
use sim_tokio::{Tokio, isolate};
use tokio::net::{TcpListener, TcpStream};

use crate::{SECOND, assert_unsupported, finding_of, finding_on_node};

async fn connection() -> (TcpStream, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:1").await.unwrap();
    (TcpStream::connect("127.0.0.1:1").await.unwrap(), listener)
}

/// `program` must end in an `unsupported` finding about its node, which names the cause.
fn refused<F: Future + 'static>(naming: &str, program: fn() -> F) {
    isolate(|| {
        let finding = finding_on_node(program);
        assert_unsupported(&finding, naming);
        assert_eq!(finding.party.as_deref(), Some("node"));
    });
}

/// Makes a C call on a connected socket.
async fn on_socket(call: fn(i32) -> isize) {
    let (stream, _listener) = connection().await;
    assert_eq!(call(stream.as_raw_fd()), -1);
}

#[test]
fn udp() {
    refused("UDP", || async { tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap() });
}

#[test]
fn unix_sockets() {
    refused("Unix sockets", || async {
        tokio::net::UnixListener::bind(process::scratch().unwrap().join("socket"))
    });
}

#[test]
#[allow(deprecated, reason = "the oldest tokio that is supported has no other way")]
fn a_real_descriptor() {
    refused("can be awaited", || async {
        tokio::io::unix::AsyncFd::new(std::fs::File::open("/dev/null").unwrap())
    });
}

#[test]
fn a_real_child() {
    refused("simulated PATH", || async { tokio::process::Command::new("true").status().await });
}

#[test]
fn a_child_that_needs_fork() {
    refused("`fork`", || async { tokio::process::Command::new("true").env_clear().status().await });
}

#[test]
fn exiting() {
    refused("process::exit(3)", || async { std::process::exit(3) as () });
}

#[test]
fn exiting_while_a_child_is_about_to_start() {
    refused("process::exit(3)", || async {
        process::install("idle", Tokio::new(std::future::pending::<()>));
        let _child = tokio::process::Command::new("idle").spawn().unwrap();
        std::process::exit(3) as ()
    });
}

#[test]
fn block_in_place() {
    refused("`block_in_place`", || async {
        tokio::spawn(async { tokio::task::block_in_place(|| ()) }).await
    });
}

#[test]
fn an_endless_wait_in_a_task() {
    refused("never returns", || async {
        let (_sender, receiver) = std::sync::mpsc::channel::<()>();
        receiver.recv()
    });
}

#[test]
fn joining_an_endless_thread_in_a_task() {
    refused("joining a thread", || async {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(SECOND)
            }
        })
        .join()
    });
}

#[test]
fn a_blocking_read_in_a_task() {
    refused("reading a socket", || async {
        let (stream, _listener) = connection().await;
        let mut stream = stream.into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.read(&mut [0])
    });
}

#[test]
fn shutting_down_reads() {
    refused("reading half", || async {
        let (stream, _listener) = connection().await;
        stream.into_std().unwrap().shutdown(std::net::Shutdown::Read)
    });
}

#[test]
fn a_child_writing_to_a_file() {
    refused("lead to a file", || async {
        process::install("idle", Tokio::new(std::future::pending::<()>));
        let file = std::fs::File::create(process::scratch().unwrap().join("log")).unwrap();
        tokio::process::Command::new("idle").stdout(Stdio::from(file)).spawn()
    });
}

#[test]
fn other_kinds_of_socket() {
    refused("type 5", || async {
        // SAFETY: the call takes no pointers.
        unsafe { libc::socket(libc::AF_INET, libc::SOCK_SEQPACKET, 0) }
    });
}

#[test]
fn a_raw_socket_call() {
    refused("raw system call", || async {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_socket, libc::AF_INET, libc::SOCK_STREAM, 0) }
    });
}

#[test]
fn other_signals() {
    refused("signal 10", || async {
        // SAFETY: the call takes no pointers.
        unsafe { libc::raise(libc::SIGUSR1) }
    });
}

#[test]
fn a_signal_for_a_handler_after_tokio_was_used_outside_the_nodes() {
    isolate(|| {
        drop(tokio::runtime::Builder::new_current_thread().enable_all().build());
        let finding = finding_of(async || {
            let child = Command::new(Tokio::new(tokio::signal::ctrl_c)).spawn();
            sim_core::time::sleep(SECOND).await;
            child.signal(process::Signal::Interrupt);
            child.wait().await;
        });
        assert_unsupported(&finding, "signal 2");
    });
}

#[test]
fn recvmsg() {
    refused("`recvmsg`", || async {
        // SAFETY: there is nothing to read into.
        on_socket(|socket| unsafe { libc::recvmsg(socket, &mut std::mem::zeroed(), 0) }).await
    });
}

#[test]
fn urgent_data() {
    refused("flags 0x1", || async {
        // SAFETY: there is nothing to read into.
        on_socket(|socket| unsafe {
            libc::recv(socket, [0u8; 0].as_mut_ptr().cast(), 0, libc::MSG_OOB)
        })
        .await
    });
}

#[test]
fn other_fcntl_commands() {
    refused("`fcntl`", || async {
        // SAFETY: the command takes no argument.
        on_socket(|socket| unsafe { libc::fcntl(socket, libc::F_GETOWN) as isize }).await
    });
}

#[test]
fn other_ioctl_requests() {
    refused("`ioctl`", || async {
        // SAFETY: the request stores one integer.
        on_socket(|socket| unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &mut 0) as isize }).await
    });
}

#[test]
fn a_shell_command() {
    refused("`system`", || async {
        // SAFETY: the command is a string.
        unsafe { libc::system(c"true".as_ptr()) }
    });
}

#[test]
fn polling_real_descriptors_too() {
    refused("together", || async {
        // SAFETY: there are two entries.
        on_socket(|socket| unsafe {
            libc::poll(
                [0, socket].map(|fd| libc::pollfd { fd, events: 0, revents: 0 }).as_mut_ptr(),
                2,
                0,
            ) as isize
        })
        .await
    });
}

#[test]
fn a_tokio_node_outside_isolation() {
    let finding =
        sim_core::block_on(async { sim_tokio::spawn("node", async {}).await }).unwrap_err();
    assert_unsupported(&finding, "#[sim_tokio::test]");
}
