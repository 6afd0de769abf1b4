//! Real loopback sockets and real processes, spliced in.

use std::io::{ErrorKind, Read, Write};
use std::net::{self, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Level, Node, time};
use sim_net::bridge::{self, Live};
use sim_net::process::{Child, Command, ExitStatus, Process};
use sim_net::tap::Treatment;
use sim_net::{TcpListener, TcpStream};

use crate::support::*;

const INNER: &str = "SIM_NET_INNER_TEST";

fn any_port() -> SocketAddr {
    (net::Ipv4Addr::LOCALHOST, 0).into()
}

fn payload() -> Vec<u8> {
    (0..=250).cycle().take(BUFFER * 8).collect()
}

/// Runs blocking code on a thread while the simulation goes on.
async fn outside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let thread = thread::spawn(work);
    while !thread.is_finished() {
        time::sleep(Duration::from_millis(2)).await;
    }
    thread.join().unwrap()
}

/// Starts a simulated server that returns all it was sent, and gives its real address.
fn exposed_echo() -> SocketAddr {
    Node::new("server").spawn(async {
        let (mut stream, _) = TcpListener::bind("0.0.0.0:80").unwrap().accept().await;
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).await.unwrap();
        stream.write_all(&bytes).await.unwrap();
    });
    bridge::listen(any_port(), "server:80").unwrap()
}

fn ask(address: SocketAddr, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let (mut stream, mut answer) = (net::TcpStream::connect(address)?, Vec::new());
    stream.write_all(bytes)?;
    stream.shutdown(net::Shutdown::Write)?;
    stream.read_to_end(&mut answer).map(|_| answer)
}

#[test]
fn a_paced_timer_takes_real_time() {
    let start = std::time::Instant::now();
    calm(async {
        bridge::pace();
        time::sleep(SECOND / 20).await;
    });
    assert!(start.elapsed() >= SECOND / 20);
}

#[test]
fn a_real_client_reaches_a_simulated_server() {
    calm(async {
        let address = exposed_echo();
        assert!(outside(move || ask(address, &payload())).await.unwrap() == payload());
    });
}

#[test]
fn a_fault_on_the_simulated_leg_reaches_the_real_client() {
    calm(async {
        aim("cut me", Treatment::Reset { at: 0 });
        let _listener = TcpListener::bind("0.0.0.0:81").unwrap();
        let address = bridge::listen(any_port(), "localhost:81").unwrap();
        let answer = outside(move || {
            let mut stream = net::TcpStream::connect(address)?;
            stream.write_all(b"cut me")?;
            stream.read(&mut [0])
        });
        assert_eq!(answer.await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_refusal_shows_as_a_reset_on_the_other_side() {
    calm(async {
        let address = bridge::listen(any_port(), "localhost:80").unwrap();
        let read = outside(move || net::TcpStream::connect(address)?.read(&mut [0])).await;
        assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);

        // A client's own port is taken, so nobody else can be listening there.
        let listener = net::TcpListener::bind(any_port()).unwrap();
        let client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        bridge::forward("0.0.0.0:81", client.local_addr().unwrap()).unwrap();
        let read = async { TcpStream::connect("localhost:81").await?.read(&mut [0]).await };
        assert_eq!(read.await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_simulated_client_reaches_a_real_server() {
    let listener = net::TcpListener::bind(any_port()).unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(&payload()).unwrap();
        stream.shutdown(net::Shutdown::Write).unwrap();
        std::io::read_to_string(stream).unwrap()
    });
    calm(async move {
        bridge::forward("0.0.0.0:80", address).unwrap();
        let mut stream = TcpStream::connect("localhost:80").await.unwrap();
        let mut received = Vec::new();
        stream.read_to_end(&mut received).await.unwrap();
        assert!(received == payload());
        send(&stream, "thanks");
        drop(stream);
        assert_eq!(outside(move || server.join().unwrap()).await, "thanks");
    });
}

#[test]
fn bad_addresses_are_errors() {
    calm(async {
        let taken = bridge::listen(any_port(), "server:80").unwrap();
        assert_eq!(bridge::listen(taken, "server:80").unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(bridge::listen(taken, "server").unwrap_err().kind(), ErrorKind::InvalidInput);
        let unspecified = SocketAddr::from((net::Ipv4Addr::UNSPECIFIED, taken.port()));
        let error = bridge::forward("0.0.0.0:80", unspecified).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    });
}

fn shell(script: &str) -> Command {
    Command::new(Live::new("/bin/sh")).args(["-c", script])
}

async fn read_all(child: &mut Child) -> String {
    let mut output = String::new();
    child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
    output
}

#[test]
fn a_live_program_has_simulated_pipes() {
    calm(async {
        let command = shell("read line; echo $line $WORD $HOME $PWD; echo oops >&2; exit 7");
        let mut child = command.env_clear().env("WORD", "two").current_dir("/").spawn();
        send(&child.stdin.take().unwrap(), "one\n");
        assert_eq!(read_all(&mut child).await, "one two /\n");
        assert_eq!(child.wait().await, ExitStatus::Code(7));
        assert_eq!(sim_net::process::output(child.node()), "oops\n");
    });
}

#[test]
fn a_live_program_gets_real_signals() {
    calm(async {
        let child = shell("echo up; read line").spawn();
        receive(child.stdout.as_ref().unwrap()).await.unwrap();
        child.terminate();
        assert_eq!(child.wait().await, ExitStatus::Signal(15));
    });
}

/// A script that leaves a descendant, and a thread that ends only once that is dead: the descendant
/// holds the writing end of a named pipe.
fn watched_script(folder: &Path) -> (String, thread::JoinHandle<Vec<u8>>) {
    let path = folder.join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let script = format!("exec 3>'{}'; sleep 1000 & echo up; read line", path.display());
    (script, thread::spawn(move || std::fs::read(path).unwrap()))
}

async fn started(script: &str) -> Child {
    let child = shell(script).spawn();
    assert_eq!(receive(child.stdout.as_ref().unwrap()).await, Ok("up\n".into()));
    child
}

#[test]
fn descendants_die_with_an_exit_or_a_kill() {
    for ending in [|child: &Child| child.stdin.as_ref().unwrap().shutdown(), Child::kill] {
        let folder = tempfile::tempdir().unwrap();
        let (script, watcher) = watched_script(folder.path());
        calm(async move {
            let child = started(&script).await;
            ending(&child);
            assert_eq!(outside(move || watcher.join().unwrap()).await, b"");
        });
    }
}

#[test]
fn descendants_die_with_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let (script, watcher) = watched_script(folder.path());
    drop(calm(async move { started(&script).await }));
    assert_eq!(watcher.join().unwrap(), b"");
}

/// Runs one test of this binary as a process of its own, with `INNER` set to a value.
fn again(test: &str, value: &str) -> std::process::Child {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("bridge::{test}")]).env(INNER, value);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn descendants_die_with_the_simulator() {
    if let Ok(script) = std::env::var(INNER) {
        calm(async move {
            let _child = started(&script).await;
            // No destructor runs.
            std::process::exit(42);
        })
    }
    let folder = tempfile::tempdir().unwrap();
    let (script, watcher) = watched_script(folder.path());
    let inner = again("descendants_die_with_the_simulator", &script).wait_with_output();
    assert_eq!(inner.unwrap().status.code(), Some(42));
    assert_eq!(watcher.join().unwrap(), b"");
}

#[test]
fn a_missing_executable_is_unsupported() {
    let outcome = sim_core::run(0, || async {
        Command::new(Live::new("/no/such/program")).spawn().wait().await;
    });
    let finding = &outcome.findings[0];
    assert_eq!(finding.level, Level::Unsupported);
    assert!(finding.message.starts_with("cannot run \"/no/such/program\""), "{finding:?}");
}

#[test]
fn real_stdio_serves_a_program() {
    async fn shout(mut process: Process) -> ExitStatus {
        let mut text = String::new();
        process.stdin.read_to_string(&mut text).await.unwrap();
        process.stdout.write_all(text.to_uppercase().as_bytes()).await.unwrap();
        send(&process.stderr, "done");
        ExitStatus::Code(4)
    }

    if std::env::var_os(INNER).is_some() {
        let status = calm(async { bridge::stdio(&Command::new(shout)).await.unwrap() });
        return assert_eq!(status, ExitStatus::Code(4));
    }
    let (mut inner, text) = (again("real_stdio_serves_a_program", ""), "word ".repeat(BUFFER));
    inner.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = inner.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr == b"done");
    assert!(String::from_utf8(output.stdout).unwrap().contains(&text.to_uppercase()));
}
