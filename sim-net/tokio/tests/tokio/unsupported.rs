//! What cannot be simulated says so, and reaches nothing real.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::Stdio;

use sim_net::process::{self, Command};
use sim_tokio::{Tokio, isolate};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{SECOND, assert_unsupported, finding_of, finding_on_node};

async fn connection() -> (TcpStream, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:1").await.unwrap();
    (TcpStream::connect("127.0.0.1:1").await.unwrap(), listener)
}

/// Each program must end in an `unsupported` finding about its node, which names the cause.
macro_rules! refused {
    ($($name:ident: $naming:literal => $program:expr;)*) => {$(
        #[test]
        fn $name() {
            isolate(|| {
                let finding = finding_on_node(|| async { $program });
                assert_unsupported(&finding, $naming);
                assert_eq!(finding.party.as_deref(), Some("node"));
            });
        }
    )*};
}

/// Makes a C call on a connected socket.
async fn on_socket(call: fn(i32) -> isize) {
    let (stream, _listener) = connection().await;
    assert_eq!(call(stream.as_raw_fd()), -1);
}

refused! {
    udp: "UDP" => tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    unix_sockets: "Unix sockets" => tokio::net::UnixListener::bind(process::scratch().unwrap().join("socket"));
    a_real_descriptor: "can be awaited" => tokio::net::UnixStream::pair();
    a_real_child: "simulated PATH" => tokio::process::Command::new("true").status().await;
    a_child_that_needs_fork: "`fork`" => tokio::process::Command::new("true").env_clear().status().await;
    a_pipe_to_nobody: "no child process" => std::io::pipe().unwrap().1.write(b"x");
    exiting: "process::exit(3)" => std::process::exit(3) as ();
    block_in_place: "`block_in_place`" => tokio::spawn(async { tokio::task::block_in_place(|| ()) }).await;
    an_endless_wait_in_a_task: "never returns" => {
        let (_sender, receiver) = std::sync::mpsc::channel::<()>();
        receiver.recv()
    };
    joining_an_endless_thread_in_a_task: "joining a thread" => {
        std::thread::spawn(|| loop { std::thread::sleep(SECOND) }).join()
    };
    a_blocking_read_in_a_task: "reading a socket" => {
        let (stream, _listener) = connection().await;
        let mut stream = stream.into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.read(&mut [0])
    };
    shutting_down_reads: "reading half" => {
        let (stream, _listener) = connection().await;
        stream.into_std().unwrap().shutdown(std::net::Shutdown::Read)
    };
    connecting_from_a_chosen_port: "chosen port" => {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:2".parse().unwrap()).unwrap();
        socket.connect("127.0.0.1:1".parse().unwrap()).await
    };
    a_child_writing_to_a_file: "lead to a file" => {
        process::install("idle", Tokio::new(std::future::pending::<()>));
        let file = std::fs::File::create(process::scratch().unwrap().join("log")).unwrap();
        tokio::process::Command::new("idle").stdout(Stdio::from(file)).spawn()
    };
    // SAFETY: the call takes no pointers.
    other_kinds_of_socket: "type 5" => unsafe { libc::socket(libc::AF_INET, libc::SOCK_SEQPACKET, 0) };
    // SAFETY: the call takes no pointers.
    a_raw_socket_call: "raw system call" => unsafe { libc::syscall(libc::SYS_socket, libc::AF_INET, libc::SOCK_STREAM, 0) };
    // SAFETY: signal 0 does nothing, and the target is the caller.
    signalling_oneself: "signal 0" => unsafe { libc::kill(libc::getpid(), 0) };
    // SAFETY: there is nothing to read into.
    recvmsg: "`recvmsg`" => on_socket(|socket| unsafe { libc::recvmsg(socket, &mut std::mem::zeroed(), 0) }).await;
    // SAFETY: there is nothing to read into.
    recvfrom: "`recvfrom`" => on_socket(|socket| unsafe { libc::recvfrom(socket, [0u8; 0].as_mut_ptr().cast(), 0, 0, std::ptr::null_mut(), std::ptr::null_mut()) }).await;
    // SAFETY: there is nothing to send.
    sendto: "`sendto`" => on_socket(|socket| unsafe { libc::sendto(socket, b"".as_ptr().cast(), 0, 0, std::ptr::null(), 0) }).await;
    // SAFETY: there is nothing to read into.
    urgent_data: "flags 0x1" => on_socket(|socket| unsafe { libc::recv(socket, [0u8; 0].as_mut_ptr().cast(), 0, libc::MSG_OOB) }).await;
    // SAFETY: the command takes no argument.
    other_fcntl_commands: "`fcntl`" => on_socket(|socket| unsafe { libc::fcntl(socket, libc::F_GETOWN) as isize }).await;
    // SAFETY: the request stores one integer.
    other_ioctl_requests: "`ioctl`" => on_socket(|socket| unsafe { libc::ioctl(socket, libc::FIONREAD, &mut 0) as isize }).await;
}

#[test]
fn a_signal_for_a_handler() {
    isolate(|| {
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
fn a_tokio_node_outside_isolation() {
    let finding =
        sim_core::block_on(async { sim_tokio::spawn("node", async {}).await }).unwrap_err();
    assert_unsupported(&finding, "#[sim_tokio::test]");
}
