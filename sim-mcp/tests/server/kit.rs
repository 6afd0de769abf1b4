//! Bare clients for stdio and HTTP.

use std::time::Duration;

use futures::io::{BufReader, Lines};
use futures::{AsyncBufReadExt, AsyncWriteExt, StreamExt};
use http::HeaderMap;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use sim_core::time::{sleep, timeout};
use sim_core::{AbortOnDrop, Node};
use sim_mcp::server::{Handle, Server};
use sim_net::process::{Child, Command};
use sim_net::{Stream, TcpStream};

pub(crate) const V2024_11_05: &str = "2024-11-05";
pub(crate) const V2025_03_26: &str = "2025-03-26";
pub(crate) const V2025_06_18: &str = "2025-06-18";
pub(crate) const V2025_11_25: &str = "2025-11-25";
pub(crate) const V2026_07_28: &str = "2026-07-28";

#[track_caller]
pub(crate) fn calm(test: impl Future<Output = ()>) {
    sim_core::block_on(test).unwrap();
}

pub(crate) fn stock() -> Server {
    Server::new().workload_tools().conformance_fixtures()
}

/// Long enough for whatever is in flight to arrive.
pub(crate) async fn settle() {
    sleep(Duration::from_millis(200)).await;
}

pub(crate) async fn stays_pending(future: impl Future) -> bool {
    timeout(Duration::from_secs(5), future).await.is_err()
}

pub(crate) fn request(id: i64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})
}

/// A call with the nonce `n`.
pub(crate) fn call(id: i64, tool: &str, mut arguments: Value) -> Value {
    arguments["nonce"] = "n".into();
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

pub(crate) fn with_progress(mut request: Value) -> Value {
    request["params"]["_meta"]["progressToken"] = "token".into();
    request
}

pub(crate) fn cancel(id: i64) -> Value {
    notification("cancelled", json!({"requestId": id}))
}

pub(crate) fn answer(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

pub(crate) fn sampled() -> Value {
    json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled"}})
}

pub(crate) fn capabilities() -> Value {
    json!({"sampling": {}, "elicitation": {}, "roots": {}})
}

pub(crate) fn initialize(version: &str) -> Value {
    request(0, "initialize", json!({"protocolVersion": version, "capabilities": capabilities()}))
}

pub(crate) fn key(name: &str) -> String {
    format!("io.modelcontextprotocol/{name}")
}

/// The same request in the stateless era.
pub(crate) fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"][key("protocolVersion")] = V2026_07_28.into();
    request["params"]["_meta"][key("clientCapabilities")] = capabilities();
    request
}

pub(crate) fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}

pub(crate) struct Stdio {
    pub(crate) child: Child,
    lines: Lines<BufReader<Stream>>,
}

impl Stdio {
    pub(crate) fn spawn(server: Server) -> Self {
        let mut child = Command::new(server).name("server").spawn();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub(crate) async fn connect(server: Server, version: &str) -> Self {
        let mut client = Self::spawn(server);
        assert_eq!(client.ask(initialize(version)).await["result"]["protocolVersion"], version);
        client.send(notification("initialized", json!({}))).await;
        client
    }

    pub(crate) async fn send(&mut self, line: impl ToString) {
        let line = line.to_string() + "\n";
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    /// The next message, or null at the end.
    pub(crate) async fn next(&mut self) -> Value {
        self.lines.next().await.map_or(Value::Null, |line| line.unwrap().parse().unwrap())
    }

    pub(crate) async fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line).await;
        self.next().await
    }
}

pub(crate) async fn listen(server: Server) -> Handle {
    let handle = server.handle();
    Node::start("server", move || server.serve_http("0.0.0.0:8000"));
    sim_net::listening("server:8000").await.unwrap();
    handle
}

/// One request on a connection of its own, which closes when the reply is dropped.
pub(crate) async fn exchange(line: &str, headers: &[(&str, &str)], body: impl ToString) -> Reply {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = http::Request::builder().method(method).uri(path);
    let usual = [
        ("host", "server:8000"),
        ("content-type", "application/json; charset=utf-8"),
        ("accept", "application/json, text/event-stream"),
    ];
    for (name, value) in usual.iter().chain(headers) {
        let name: http::HeaderName = name.parse().unwrap();
        request.headers_mut().unwrap().insert(name, value.parse().unwrap());
    }
    let socket = sim_net::hyper::Io::new(TcpStream::connect("server:8000").await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
    let _connection = sim_core::spawn(async { drop(connection.await) }).abort_on_drop();
    let response = sender.send_request(request.body(body.to_string()).unwrap()).await.unwrap();
    let (head, body) = response.into_parts();
    let (status, headers) = (head.status.as_u16(), head.headers);
    Reply { status, headers, body, unread: Vec::new(), broken: false, _connection }
}

/// Posts a stateless request with the headers that mirror it, and then `headers`.
pub(crate) async fn post_stateless(request: &Value, headers: &[(&str, &str)]) -> Reply {
    let mut all = vec![
        ("mcp-protocol-version", V2026_07_28),
        ("mcp-method", request["method"].as_str().unwrap()),
    ];
    all.extend(request["params"]["name"].as_str().map(|name| ("mcp-name", name)));
    all.extend(headers);
    exchange("POST /mcp", &all, request).await
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// The body ended without its last chunk.
    pub(crate) broken: bool,
    body: hyper::body::Incoming,
    unread: Vec<u8>,
    _connection: AbortOnDrop<()>,
}

impl Reply {
    pub(crate) fn is_json(&self) -> bool {
        self.headers["content-type"] == "application/json"
    }

    async fn read(&mut self) -> Option<()> {
        let frame = self.body.frame().await?.inspect_err(|_| self.broken = true).ok()?;
        self.unread.extend(frame.into_data().unwrap());
        Some(())
    }

    /// The fields of the next event as an object, or null at the end.
    pub(crate) async fn event(&mut self) -> Value {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let block = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
                return block.lines().filter_map(|line| line.split_once(": ")).collect();
            }
            if self.read().await.is_none() {
                return Value::Null;
            }
        }
    }

    /// The next message, or null at the end.
    pub(crate) async fn next(&mut self) -> Value {
        if self.is_json() {
            while self.read().await.is_some() {}
            return serde_json::from_slice(&std::mem::take(&mut self.unread)).unwrap_or_default();
        }
        loop {
            match self.event().await["data"].as_str() {
                Some("") => {}
                data => return data.map_or(Value::Null, |data| data.parse().unwrap()),
            }
        }
    }
}

/// A session of Streamable HTTP.
pub(crate) struct Session(pub(crate) String);

impl Session {
    pub(crate) async fn open(version: &str) -> Self {
        let reply = exchange("POST /mcp", &[], initialize(version)).await;
        let session = Self(reply.headers["mcp-session-id"].to_str().unwrap().to_owned());
        assert_eq!(session.post(notification("initialized", json!({}))).await.status, 202);
        session
    }

    pub(crate) async fn post(&self, message: Value) -> Reply {
        exchange("POST /mcp", &[("mcp-session-id", &self.0)], message).await
    }

    pub(crate) async fn get(&self) -> Reply {
        exchange("GET /mcp", &[("mcp-session-id", &self.0)], "").await
    }

    pub(crate) async fn resume(&self, event: &Value) -> Reply {
        let headers =
            [("mcp-session-id", &*self.0), ("last-event-id", event["id"].as_str().unwrap())];
        exchange("GET /mcp", &headers, "").await
    }

    pub(crate) async fn delete(&self) -> Reply {
        exchange("DELETE /mcp", &[("mcp-session-id", &self.0)], "").await
    }
}
