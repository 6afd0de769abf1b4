//! Statuses, sessions and HTTP+SSE.

use futures::{AsyncReadExt, AsyncWriteExt};
use serde_json::{Value, json};
use sim_core::Node;
use sim_mcp::{Revision, Transport};

use crate::kit::*;

#[test]
fn only_local_hosts_and_origins_are_served() {
    calm(async {
        listen(stock().allow_host("mcp.test")).await;
        for (header, value, status) in [
            ("host", "LOCALHOST:1", 200),
            ("host", "10.0.0.9:8000", 200),
            ("host", "mcp.test", 200),
            ("host", "other.test", 403),
            ("origin", "http://[::1]:3000", 200),
            ("origin", "https://mcp.test", 200),
            ("origin", "http://10.0.0.9", 403),
            ("origin", "http://localhost.other.test", 403),
            ("origin", "null", 403),
        ] {
            let reply = exchange("POST /mcp", &[(header, value)], initialize(V2025_11_25)).await;
            assert_eq!(reply.status, status, "{header}: {value}");
        }
    });
}

#[test]
fn a_bad_request_gets_the_status_that_names_its_defect() {
    calm(async {
        listen(stock()).await;
        let session = Session::open(V2025_11_25).await;
        let id = ("mcp-session-id", &*session.0);
        let ping = &request(1, "ping", json!({})).to_string();
        for (line, headers, body, status) in [
            ("POST /mcp", vec![id, ("accept", "*/*")], &**ping, 200),
            ("POST /mcp", vec![], ping, 400),
            ("POST /mcp", vec![("mcp-session-id", "0")], ping, 404),
            ("POST /mcp", vec![id, ("mcp-protocol-version", "0")], ping, 400),
            ("POST /mcp", vec![id, ("accept", "application/json")], ping, 406),
            ("POST /mcp", vec![id, ("content-type", "text/plain")], ping, 415),
            ("POST /mcp", vec![id], "{", 400),
            ("POST /mcp", vec![id], &format!("[{ping}]"), 400),
            ("POST /mcp", vec![], &request(0, "initialize", json!({})).to_string(), 400),
            ("GET /mcp", vec![], "", 400),
            ("GET /mcp", vec![id, ("last-event-id", "7-7")], "", 400),
            ("PUT /mcp", vec![id], "", 405),
            ("POST /sse", vec![], ping, 405),
            ("GET /messages", vec![], "", 405),
            ("GET /", vec![], "", 404),
        ] {
            let mut reply = exchange(line, &headers, body).await;
            assert_eq!(reply.status, status, "{line} {headers:?} {body}");
            assert_eq!(reply.next().await["error"].is_object(), status != 200);
            assert!(!reply.headers.contains_key("date"));
        }
    });
}

#[test]
fn oversized_and_broken_requests_are_refused() {
    calm(async {
        listen(stock()).await;
        for (rest, status) in [
            ("content-length: 99999999\r\n\r\n".to_owned(), "413"),
            ("transfer-encoding: chunked\r\n\r\nnonsense\r\n".to_owned(), "400"),
            (format!("long: {}", "x".repeat(256 << 10)), "431"),
        ] {
            let socket = sim_net::TcpStream::connect("server:8000").await.unwrap();
            let (request, mut line) = (format!("POST /mcp HTTP/1.1\r\n{rest}"), [0; 12]);
            let (mut reader, mut writer) = socket.split();
            let writing = writer.write_all(request.as_bytes());
            futures::join!(writing, reader.read_exact(&mut line)).1.unwrap();
            assert_eq!(&line[9..], status.as_bytes());
        }
    });
}

#[test]
fn an_ended_session_fails_its_calls_closes_its_streams_and_is_gone() {
    calm(async {
        let handle = listen(stock()).await;
        for deleted in [true, false] {
            let session = Session::open(V2025_11_25).await;
            let mut standalone = session.get().await;
            let mut running = session.post(call(1, "silent", json!({"milliseconds": 9000}))).await;
            assert_eq!(handle.sessions(), [&*session.0]);
            assert_eq!((handle.streams(), handle.handlers()), (2, 1));
            if deleted {
                assert_eq!(session.delete().await.status, 200);
            } else {
                handle.end_sessions();
            }
            assert_eq!(running.next().await["error"]["message"], "the session ended");
            assert_eq!([running.next().await, standalone.next().await], [Value::Null, Value::Null]);
            assert_eq!([session.get().await.status, session.delete().await.status], [404, 404]);
            assert_eq!((handle.sessions().len(), handle.streams(), handle.handlers()), (0, 0, 0));
            assert!(!handle.end_session(&session.0));
        }
    });
}

#[test]
fn a_restart_forgets_every_session_and_reuses_no_id() {
    calm(async {
        let handle = listen(stock()).await;
        let old = Session::open(V2025_11_25).await;
        let _running = old.post(call(1, "silent", json!({"milliseconds": 9000}))).await;
        let node = Node::find("server").unwrap();
        node.crash();
        assert_eq!((handle.sessions().len(), handle.streams(), handle.handlers()), (0, 0, 0));
        node.restart();
        settle().await;
        let new = Session::open(V2025_11_25).await;
        assert_eq!(old.get().await.status, 404);
        assert_eq!(handle.sessions(), [new.0]);
    });
}

#[test]
fn dropping_the_server_stops_its_work() {
    calm(async {
        let server = stock();
        let serving = Node::new("server").spawn(server.serve_http("0.0.0.0:8000"));
        settle().await;
        let session = Session::open(V2025_11_25).await;
        let mut running = session.post(call(1, "silent", json!({"milliseconds": 9000}))).await;
        serving.abort();
        settle().await;
        assert_eq!((running.next().await, server.handle().handlers()), (Value::Null, 0));
    });
}

#[test]
fn with_http_sse_the_stream_is_the_session() {
    calm(async {
        let handle = listen(stock().transport(Transport::HttpSse)).await;
        assert_eq!(exchange("POST /mcp", &[], initialize(V2024_11_05)).await.status, 404);
        for client_leaves in [true, false] {
            let mut stream = exchange("GET /sse", &[], "").await;
            let endpoint = stream.event().await;
            assert_eq!(endpoint["event"], "endpoint");
            let post = format!("POST {}", endpoint["data"].as_str().unwrap());
            assert_eq!(exchange(&post, &[], initialize(V2024_11_05)).await.status, 202);
            assert_eq!(stream.next().await["result"]["protocolVersion"], V2024_11_05);
            exchange(&post, &[], call(1, "silent", json!({"milliseconds": 9000}))).await;
            if !client_leaves {
                handle.end_sessions();
                assert_eq!(stream.next().await["error"]["message"], "the session ended");
                assert_eq!(stream.next().await, Value::Null);
            }
            drop(stream);
            settle().await;
            assert_eq!(exchange(&post, &[], cancel(1)).await.status, 404);
            assert_eq!((handle.sessions().len(), handle.streams(), handle.handlers()), (0, 0, 0));
        }
    });
}

#[test]
fn a_handshake_server_lets_a_stateless_client_fall_back() {
    calm(async {
        let server =
            stock().revisions([Revision::V2025_11_25]).transport(Transport::StreamableHttp);
        listen(server.clone()).await;
        let discover = stateless(request(1, "server/discover", json!({})));
        let mut reply = post_stateless(&discover, &[]).await;
        assert_eq!((reply.status, &reply.next().await["error"]["code"]), (400, &json!(-32600)));
        assert_eq!(Stdio::spawn(server).ask(discover).await["error"]["code"], -32600);
        assert_eq!(exchange("GET /sse", &[], "").await.status, 404);
    });
}

#[test]
fn a_run_that_ends_in_the_middle_of_everything_frees_the_server() {
    let witness = std::rc::Rc::new(());
    let held = witness.clone();
    calm(async move {
        let server = stock().tool("hold", move |_| std::future::ready(Ok(format!("{held:?}"))));
        listen(server.clone()).await;
        let session = Session::open(V2025_11_25).await;
        let subscribe = stateless(request(1, "subscriptions/listen", json!({"notifications": {}})));
        let mut stdio = Stdio::connect(server, V2025_11_25).await;
        stdio.ask(&subscribe).await;
        stdio.ask(call(2, "sampling", json!({}))).await;
        let _open = [
            session.get().await,
            session.post(call(1, "sampling", json!({}))).await,
            exchange("GET /sse", &[], "").await,
            post_stateless(&subscribe, &[]).await,
        ];
    });
    assert_eq!(std::rc::Rc::strong_count(&witness), 1);
}
