//! `sim-mcp serve`, on real pipes and loopback sockets.

mod conformance;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

fn serve(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sim-mcp"));
    command.arg("serve").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// A server on a free port, killed on drop.
struct Listening {
    child: Child,
    url: String,
}

impl Listening {
    fn start(arguments: &[&str]) -> Self {
        let child = serve(&["--http", "0"]).args(arguments).spawn().unwrap();
        let mut server = Self { child, url: String::new() };
        let stdout = BufReader::new(server.child.stdout.take().unwrap());
        server.url = stdout.lines().next().unwrap().unwrap();
        server
    }

    /// The first event of an HTTP+SSE stream, or the refusal.
    fn greeting(&self, host: &str) -> String {
        let address = self.url.strip_prefix("http://").unwrap().strip_suffix("/mcp").unwrap();
        let mut socket = TcpStream::connect(address).unwrap();
        write!(socket, "GET /sse HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n").unwrap();
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        lines.find(|line| line.starts_with("data:") || line.starts_with('{')).unwrap()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn stdio_is_served_until_the_input_ends() {
    for proxy in [&[][..], &["--proxy"]] {
        let mut child = serve(&["--protocol", "2025-03-26"]).args(proxy).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut ask = |id: u32, method: &str, params: Value| -> Value {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            writeln!(stdin, "{request}").unwrap();
            stdout.by_ref().lines().next().unwrap().unwrap().parse().unwrap()
        };
        let agreed = ask(1, "initialize", json!({"protocolVersion": "2025-11-25"}));
        assert_eq!(agreed["result"]["protocolVersion"], "2025-03-26");
        let echo = ask(2, "tools/call", json!({"name": "echo", "arguments": {"nonce": "n"}}));
        assert_eq!(echo["result"]["content"][0]["text"], "n");
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn http_is_served_on_loopback_to_the_allowed_hosts() {
    let server = Listening::start(&["--allow-host", "mcp.test"]);
    assert!(server.url.starts_with("http://127.0.0.1:"), "{}", server.url);
    assert!(server.greeting("mcp.test").contains("sessionId="));
    assert!(server.greeting("other.test").contains("is not allowed"));
}

#[test]
fn each_launch_has_session_ids_of_its_own() {
    let [first, second] = [(); 2].map(|()| Listening::start(&[]).greeting("localhost"));
    assert_ne!(first, second);
}

#[test]
fn a_bad_address_is_named_and_is_a_usage_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for address in ["nowhere", &taken] {
        let output = serve(&["--http", address]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(address));
    }
}
