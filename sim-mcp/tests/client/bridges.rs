//! The bridges between HTTP and stdio.

use futures::future::join_all;
use futures::{AsyncReadExt, AsyncWriteExt};
use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::sleep;
use sim_mcp::Transport;
use sim_mcp::client::{Client, Error, StandaloneStream};
use sim_mcp::message::{Message, Notification, RpcError};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{LogLevel, Server};
use sim_net::TcpStream;
use sim_net::process::{Command, ExitStatus, Process};
use sim_net::tap::{self, Channel, Piece, Side, Tap, Treatment};

use crate::script::fetch;
use crate::world::*;

fn start_bridge(server: &Server) {
    start_proxy("proxy", Proxy::new(command(server)));
}

#[test]
fn clients_with_equal_ids_never_meet() {
    for revision in [SESSIONS, STATELESS] {
        calm(async move {
            start_bridge(&server().tool("log", async |context| {
                sleep(millis(10)).await;
                context.log(LogLevel::Error, context.arguments()["nonce"].clone());
                Ok("logged")
            }));
            let clients = (1..=3).map(async |steps: usize| {
                let ((logs, log), (progress, record)) = (recorder(), recorder());
                let builder = Client::builder().revision(revision);
                let builder =
                    builder.on_notification(move |heard| log(heard.params["data"].clone()));
                let client = builder.connect(PROXY).await.unwrap();
                let arguments = json!({"nonce": steps.to_string(), "steps": steps});
                let call = client.call_tool("progress", arguments.clone()).on_progress(record);
                if steps == 2 {
                    assert_eq!(call.cancel_on(sleep(millis(5))).await, Err(Error::Cancelled));
                } else {
                    assert_eq!(
                        (text(call.await), progress.take().len()),
                        (steps.to_string(), steps)
                    );
                }
                client.set_log_level("error").await.unwrap();
                client.call_tool("log", arguments).await.unwrap();
                assert_eq!(logs.take(), [steps.to_string()]);
            });
            join_all(clients).await;
        });
    }
}

#[test]
fn a_subscription_id_is_mapped_back() {
    calm(async {
        let server = server();
        start_bridge(&server);
        let (tags, record) = recorder();
        let builder = Client::builder().ids(["probe", "mine"]).on_notification(move |heard| {
            record(heard.params["_meta"]["io.modelcontextprotocol/subscriptionId"].clone());
        });
        let client = builder.connect(PROXY).await.unwrap();
        client.watch_lists().await.unwrap();
        server.handle().tools_changed();
        sleep(millis(10)).await;
        assert_eq!(tags.take(), ["mine", "mine"]);
    });
}

/// A stdio server that waits for its first input, says `lines` and then reports what it reads.
fn saying(lines: Vec<Value>, heard: impl Fn(String) + Clone + 'static) -> Command {
    Command::new(move |mut process: Process| {
        let (output, heard) =
            (lines.iter().map(|line| format!("{line}\n")).collect::<String>(), heard.clone());
        async move {
            let mut input = vec![0; 4096];
            assert!(process.stdin.read(&mut input).await.unwrap() > 0);
            process.stdout.write_all(output.as_bytes()).await.unwrap();
            while let Ok(length @ 1..) = process.stdin.read(&mut input).await {
                heard(String::from_utf8_lossy(&input[..length]).into());
            }
            ExitStatus::SUCCESS
        }
    })
}

fn stateless(method: &str, version: &str) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": "mine", "method": method, "params": {"_meta": meta}})
}

#[test]
fn the_end_of_a_subscription_reaches_its_client_under_its_own_id() {
    let tag = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": 1}});
    for (ending, expected) in [
        (json!({"jsonrpc": "2.0", "id": 1, "result": tag}), r#"subscriptionId":"mine""#),
        (
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
            r#""requestId":"mine""#,
        ),
    ] {
        calm(async move {
            let (heard, record) = recorder();
            let ping = json!({"jsonrpc": "2.0", "id": 9, "method": "ping"});
            start_proxy("proxy", Proxy::new(saying(vec![ping, ending], record)));
            let headers = ["mcp-protocol-version: 2026-07-28", "mcp-method: subscriptions/listen"];
            let listen = stateless("subscriptions/listen", "2026-07-28");
            let response = fetch("POST /mcp", &headers, listen).await;
            assert!(response.contains(expected) && !response.contains("ping"), "{response}");
            assert!(heard.take().concat().contains(r#""id":9,"error""#));
        });
    }
}

#[test]
fn news_waits_for_the_standalone_stream() {
    calm(async {
        let server = server();
        start_bridge(&server);
        let (heard, record) = recorder();
        let builder = Client::builder().revision(SESSIONS);
        let builder = builder.on_notification(move |Notification { method, .. }| record(method));
        let _client = builder.connect(PROXY).await.unwrap();
        server.handle().tools_changed();
        sleep(millis(10)).await;
        assert_eq!(heard.take(), ["notifications/tools/list_changed"]);
    });
}

#[test]
fn server_requests_find_a_call_stream_when_there_is_no_other() {
    calm(async {
        start_bridge(&server());
        let builder =
            Client::builder().revision(SESSIONS).standalone_stream(StandaloneStream::Never);
        let client = builder.connect(PROXY).await.unwrap();
        let sample =
            async |nonce| text(client.call_tool("sampling", json!({"nonce": nonce})).await);
        assert_eq!(join_all(["a", "b", "c"].map(sample)).await, ["a a", "b b", "c c"]);
    });
}

#[test]
fn a_backend_that_dies_fails_every_waiting_call() {
    calm(async {
        start_bridge(&server());
        let clients = [connect(STATELESS, PROXY).await, connect(STATELESS, PROXY).await];
        sim_core::spawn(async {
            sleep(millis(50)).await;
            Node::find("server").unwrap().crash();
        });
        let calls =
            clients.iter().map(|client| client.call_tool("silent", taking(100)).into_future());
        for result in join_all(calls).await {
            assert!(matches!(result, Err(Error::Rpc(RpcError { code: -32603, .. }))), "{result:?}");
        }
    });
}

#[test]
fn the_http_front_refuses_what_a_server_must() {
    calm(async {
        start_bridge(&server());
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        let (current, session) = ("mcp-protocol-version: 2026-07-28", "mcp-session-id: unknown");
        let cases: [(&str, &[&str], Value, &str); 14] = [
            ("POST /mcp", &["origin: http://elsewhere"], ping.clone(), "403"),
            ("POST /mcp", &["origin: http://localhost:1"], ping.clone(), "400"),
            ("POST /mcp", &["origin: http://proxy", session], ping.clone(), "404"),
            ("POST /mcp", &[session, "mcp-protocol-version: 1"], ping.clone(), "400"),
            ("POST /mcp", &[session, "mcp-protocol-version: 2025-06-18"], json!([ping]), "400"),
            ("POST /mcp", &[], json!(7), "400"),
            ("POST /mcp", &[current], ping.clone(), "-32602"),
            ("POST /mcp", &[current], stateless("a", "2026-07-28"), "-32020"),
            ("POST /mcp", &[current, "mcp-method: a"], stateless("a", "2026-07-28"), "404"),
            (
                "POST /mcp",
                &["mcp-protocol-version: 1", "mcp-method: a"],
                stateless("a", "1"),
                "400",
            ),
            ("POST /mcp", &[current], json!({"jsonrpc": "2.0", "method": "a"}), "202"),
            ("POST /messages?session=1", &[], ping.clone(), "404"),
            ("PUT /mcp", &[], ping.clone(), "405"),
            ("GET /other", &[], ping.clone(), "404"),
        ];
        for (line, headers, body, expected) in cases {
            let response = fetch(line, headers, &body).await;
            assert!(response.contains(expected), "{line} {headers:?} {body}: {response}");
        }
    });
}

#[test]
fn a_refused_handshake_leaves_no_process() {
    calm(async {
        start_bridge(&server().revisions([STATELESS]));
        let error = Client::builder().revision(SESSIONS).connect(PROXY).await.unwrap_err();
        assert!(matches!(error, Error::Rpc(_)), "{error}");
        sleep(millis(100)).await;
        assert!(!Node::find("server").unwrap().is_up());
    });
}

#[test]
fn the_stdio_front_answers_bad_lines_and_unreachable_upstreams_with_errors() {
    calm(async {
        let mut child = Command::new(Proxy::new(SERVER)).spawn();
        let input = format!("oops\n{}\n", stateless("tools/list", "2026-07-28"));
        child.stdin.as_mut().unwrap().write_all(input.as_bytes()).await.unwrap();
        sleep(millis(100)).await;
        child.stdin = None;
        let mut output = String::new();
        child.stdout.as_mut().unwrap().read_to_string(&mut output).await.unwrap();
        assert!(output.contains("-32700") && output.contains("could not connect"), "{output}");
        assert_eq!(child.wait().await, ExitStatus::SUCCESS);
    });
}

#[test]
fn the_stdio_front_says_why_it_cannot_start() {
    calm(async {
        let mut child = Command::new(Proxy::new(SERVER).buffer(1)).pipe_stderr().spawn();
        let mut errors = String::new();
        child.stderr.as_mut().unwrap().read_to_string(&mut errors).await.unwrap();
        assert_eq!(errors, "the proxy's option `buffer` needs an HTTP front\n");
        assert_eq!(child.wait().await, ExitStatus::Code(2));

        let unreachable = Command::new(Proxy::new(SERVER).transport(Transport::HttpSse));
        let error = Client::builder().connect(unreachable).await.unwrap_err();
        assert!(error.to_string().contains("could not connect"), "{error}");
    });
}

#[test]
fn the_stdio_front_says_no_more_of_a_request_that_it_has_failed() {
    calm(async {
        let node = start_server("server", &server());
        let proxy = Proxy::new("http://server:8000/sse").transport(Transport::HttpSse);
        let mut child = Command::new(proxy).spawn();
        let opening =
            json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {}});
        let call = json!({"name": "slow", "arguments": taking(100), "_meta": {"progressToken": 1}});
        let lines = [
            Message::request(1, "initialize", opening),
            Message::notification("notifications/initialized", Value::Null),
            Message::request(2, "tools/call", call),
        ];
        let stdin = child.stdin.as_mut().unwrap();
        for line in lines {
            if line.method() == Some("tools/call") {
                sleep(millis(50)).await;
                tap::install(LoseNextReply(node, false));
            }
            stdin.write_all(format!("{}\n", line.to_json()).as_bytes()).await.unwrap();
        }
        sleep(millis(500)).await;
        child.stdin = None;
        let mut output = String::new();
        child.stdout.as_mut().unwrap().read_to_string(&mut output).await.unwrap();
        let lines: Vec<_> = output.lines().collect();
        assert!(lines.len() == 2 && lines[1].contains("-32603"), "{output}");
    });
}

/// Resets the connection on which the node next writes.
struct LoseNextReply(Node, bool);

impl Tap for LoseNextReply {
    fn written(&mut self, channel: Channel, from: Side, bytes: &[u8]) -> Vec<Piece> {
        let strikes = channel.node(from) == self.0 && !std::mem::replace(&mut self.1, true);
        Vec::from_iter(strikes.then(|| Piece::new(bytes.len()).verdict(Treatment::Reset { at: 0 })))
    }
}

#[test]
fn a_message_counts_even_if_its_sender_hangs_up_at_once() {
    calm(async {
        let (heard, record) = recorder();
        start_proxy("proxy", Proxy::new(saying(Vec::new(), record)));
        let mut events = TcpStream::connect("proxy:8000").await.unwrap();
        events.write_all(b"GET /sse HTTP/1.1\r\n\r\n").await.unwrap();
        sleep(millis(10)).await;
        let mut opening = [0; 1024];
        let length = events.read(&mut opening).await.unwrap();
        let opening = String::from_utf8_lossy(&opening[..length]);
        let target = opening.lines().find_map(|line| line.strip_prefix("data: ")).unwrap();
        for method in ["first", "second"] {
            let body = Message::notification(method, Value::Null).to_json();
            let head = format!("POST {target} HTTP/1.1\r\ncontent-length: {}", body.len());
            let mut stream = TcpStream::connect("proxy:8000").await.unwrap();
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        }
        sleep(millis(10)).await;
        assert!(heard.take().concat().contains("second"));
    });
}
