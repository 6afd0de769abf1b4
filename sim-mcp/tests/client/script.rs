//! HTTP peers that say exactly what a test tells them to.

use std::cell::RefCell;
use std::rc::Rc;

use futures::io::BufReader;
use futures::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::Instant;
use sim_net::{TcpListener, TcpStream};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// In lower case.
    pub(crate) head: String,
    pub(crate) body: Value,
    pub(crate) at: Instant,
    /// The number of its connection.
    pub(crate) connection: usize,
}

impl Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub(crate) fn name(&self) -> &str {
        self.body["method"].as_str().unwrap_or(self.head.split(' ').next().unwrap())
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn result(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }

    pub(crate) fn error(&self, code: i64, data: Value) -> Value {
        let error = json!({"code": code, "message": "no", "data": data});
        json!({"jsonrpc": "2.0", "id": self.body["id"], "error": error})
    }
}

pub(crate) enum Reply {
    /// Writes this, and waits for the next request.
    Keep(String),
    /// Writes this, and closes the connection.
    Close(String),
    /// Writes this JSON, compressed, and waits for the next request.
    Gzip(Value),
}

impl Reply {
    fn bytes(&self) -> Vec<u8> {
        let body = match self {
            Reply::Keep(text) | Reply::Close(text) => return text.clone().into(),
            Reply::Gzip(body) => body,
        };
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        serde_json::to_writer(&mut encoder, body).unwrap();
        let body = encoder.finish().unwrap();
        let headers = "content-type: application/json\r\ncontent-encoding: gzip";
        let head =
            format!("HTTP/1.1 200 OK\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len());
        [head.into(), body].concat()
    }
}

pub(crate) fn silence() -> Reply {
    Reply::Keep(String::new())
}

pub(crate) fn status(code: u16) -> Reply {
    Reply::Keep(format!("HTTP/1.1 {code} X\r\ncontent-length: 0\r\n\r\n"))
}

pub(crate) fn json(code: u16, body: impl ToString) -> Reply {
    let body = body.to_string();
    let headers = "content-type: application/json; charset=utf-8\r\nmcp-session-id: s1";
    let length = body.len();
    Reply::Keep(format!("HTTP/1.1 {code} X\r\n{headers}\r\ncontent-length: {length}\r\n\r\n{body}"))
}

/// The head of a stream, and `events`, with no end.
pub(crate) fn stream(events: &str) -> String {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    format!("{head}\r\n\r\n{:x}\r\n{events}\r\n", events.len())
}

pub(crate) fn whole_stream(events: &str) -> Reply {
    Reply::Keep(stream(events) + "0\r\n\r\n")
}

/// What a minimal server of either era answers.
pub(crate) fn usual(seen: &Seen) -> Reply {
    let version = &seen.body["params"]["protocolVersion"];
    match seen.name() {
        "initialize" => {
            let info = json!({"name": "script", "version": "1"});
            let result =
                json!({"protocolVersion": version, "capabilities": {}, "serverInfo": info});
            json(200, seen.result(result))
        }
        "server/discover" => json(200, seen.result(json!({"supportedVersions": ["2026-07-28"]}))),
        "get" | "delete" => status(405),
        _ if seen.body["id"].is_null() => status(202),
        _ => json(200, seen.result(json!({}))),
    }
}

#[derive(Clone, Default)]
pub(crate) struct Log(Rc<RefCell<Vec<Seen>>>);

impl Log {
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.borrow().iter().map(|seen| seen.name().to_owned()).collect()
    }

    pub(crate) fn named(&self, name: &str) -> Vec<Seen> {
        self.0.borrow().iter().filter(|seen| seen.name() == name).cloned().collect()
    }
}

/// Serves on the node "server". The script also learns how many such requests came before.
pub(crate) fn serve(script: impl Fn(&Seen, usize) -> Reply + 'static) -> Log {
    let (log, script) = (Log::default(), Rc::new(script));
    let kept = log.clone();
    Node::new("server").spawn(async move {
        let listener = TcpListener::bind("0.0.0.0:8000").unwrap();
        for connection in 0.. {
            let mut stream = BufReader::new(listener.accept().await.0);
            let (log, script) = (log.clone(), script.clone());
            sim_core::spawn(async move {
                while let Some(seen) = read_request(&mut stream, connection).await {
                    let reply = script(&seen, log.named(seen.name()).len());
                    log.0.borrow_mut().push(seen);
                    let written = stream.write_all(&reply.bytes()).await;
                    if written.is_err() || matches!(reply, Reply::Close(_)) {
                        break;
                    }
                }
            });
        }
    });
    kept
}

async fn read_request(stream: &mut BufReader<TcpStream>, connection: usize) -> Option<Seen> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    let seen =
        Seen { head: head.to_lowercase(), body: Value::Null, at: Instant::now(), connection };
    let mut body = vec![0; seen.header("content-length").map_or(0, |text| text.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    Some(Seen { body: serde_json::from_slice(&body).unwrap_or_default(), ..seen })
}

/// Sends `line` (such as `POST /mcp`) to the node "proxy", and returns the whole response.
pub(crate) async fn fetch(line: &str, headers: &[&str], body: impl ToString) -> String {
    let mut stream = TcpStream::connect("proxy:8000").await.unwrap();
    let body = body.to_string();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let framing = format!("host: proxy\r\nconnection: close\r\ncontent-length: {}", body.len());
    let request = format!("{line} HTTP/1.1\r\n{headers}{framing}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}
