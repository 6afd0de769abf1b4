//! The transparent proxy.

use std::io::ErrorKind;

use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::{Instant, sleep};
use sim_mcp::client::{Client, Error};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::Replies;

use crate::script::{self, Reply, fetch, silence, status, usual};
use crate::world::*;

#[test]
fn end_to_end_headers_pass_and_hop_by_hop_ones_do_not() {
    calm(async {
        let head = "HTTP/1.1 418 X\r\nx-kept: 1\r\nkeep-alive: timeout=5\r\ncontent-length: 3";
        let log = script::serve(move |_, _| Reply::Keep(format!("{head}\r\n\r\ntea")));
        start_proxy("proxy", Proxy::new(SERVER).header("x-added", "a"));
        let headers = ["mcp-param-x: 1", "connection: x-hop", "x-hop: 1"];
        let response = fetch("PUT /any?q=1", &headers, "[1]").await;
        assert!(response.starts_with("HTTP/1.1 418") && response.ends_with("\r\n\r\ntea"));
        assert!(response.contains("x-kept: 1") && !response.contains("keep-alive"), "{response}");
        let seen = &log.named("put")[0];
        assert!(seen.head.starts_with("put /any?q=1 ") && seen.body == json!([1]));
        let passed = ["host", "mcp-param-x", "x-added", "x-hop"].map(|name| seen.header(name));
        assert_eq!(passed, [Some("server:8000"), Some("1"), Some("a"), None]);
    });
}

#[test]
fn a_post_that_may_have_run_is_not_repeated() {
    calm(async {
        let log = script::serve(|_, earlier| match earlier {
            0 => status(202),
            _ => Reply::Close(String::new()),
        });
        start_proxy("proxy", Proxy::new(SERVER).replica(SERVER).replica(SERVER));
        assert!(fetch("POST /mcp", &[], "").await.starts_with("HTTP/1.1 202"));
        assert!(fetch("POST /mcp", &[], "").await.starts_with("HTTP/1.1 502"));
        assert_eq!(log.names().len(), 2);
    });
}

#[test]
fn posts_reuse_a_warm_connection_and_a_get_takes_its_own() {
    calm(async {
        let log = script::serve(|_, _| status(202));
        start_proxy("proxy", Proxy::new(SERVER));
        for line in ["POST /", "POST /", "GET /"] {
            fetch(line, &[], "").await;
        }
        sleep(millis(1500)).await;
        fetch("POST /", &[], "").await;
        let seen = [log.named("post"), log.named("get")].concat();
        assert_eq!(seen.iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 0, 2, 1]);
    });
}

#[test]
fn standby_connections_spare_every_get_the_dial() {
    let times = [0, 1].map(|standby| {
        let run = sim_core::block_on(async move {
            script::serve(|_, _| status(202));
            start_proxy("proxy", Proxy::new(SERVER).standby(standby));
            let started = Instant::now();
            for _ in 0..3 {
                sleep(millis(10)).await;
                fetch("GET /", &[], "").await;
            }
            started.elapsed()
        });
        run.unwrap()
    });
    assert!(times[1] + millis(3) <= times[0], "{times:?}");
}

#[test]
fn a_balancer_that_is_not_sticky_serves_only_stateless_clients() {
    calm(async {
        start_server("server", &server());
        start_server("replica", &server());
        start_proxy("proxy", Proxy::new(SERVER).replica("http://replica:8000").sticky(false));
        let error = Client::builder().revision(SESSIONS).connect(PROXY).await.unwrap_err();
        assert_eq!(error, Error::SessionExpired);
        let client = connect(STATELESS, PROXY).await;
        assert_eq!(text(client.call_tool("sampling", json!({"nonce": "a"})).await), "a a");
    });
}

#[test]
fn sessions_are_spread_over_the_replicas_that_are_up() {
    calm(async {
        let servers = [server(), server()];
        start_server("server", &servers[0]);
        start_server("replica", &servers[1]);
        Node::new("down");
        let proxy = Proxy::new(SERVER).replica("http://replica:8000").replica("http://down:8000");
        start_proxy("proxy", proxy);
        let mut clients = Vec::new();
        for _ in 0..3 {
            clients.push(connect(SESSIONS, PROXY).await);
        }
        assert_eq!(servers.map(|server| server.handle().sessions().len()), [2, 1]);
    });
}

#[test]
fn buffering_holds_progress_back() {
    for (buffer, first_at) in [(0, 100), (4096, 1000)] {
        calm(async move {
            start_server("server", &server());
            start_proxy("proxy", Proxy::new(SERVER).buffer(buffer));
            let (client, (times, record)) = (connect(SESSIONS, PROXY).await, recorder());
            let started = Instant::now();
            let call = client.call_tool("slow", taking(1000));
            assert_eq!(text(call.on_progress(move |_| record(started.elapsed())).await), "done");
            assert_eq!(times.take()[0].as_millis() / 100 * 100, first_at);
        });
    }
}

#[test]
fn the_idle_limit_breaks_only_silent_streams() {
    for replies in [Replies::Stream, Replies::Resumable] {
        calm(async move {
            start_server("server", &server().replies(replies));
            start_proxy("proxy", Proxy::new(SERVER).idle_timeout(millis(600)));
            let client = connect(SESSIONS, PROXY).await;
            assert_eq!(
                text(client.call_tool("slow", taking(5000)).on_progress(drop).await),
                "done"
            );
            match client.call_tool("silent", taking(20_000)).await {
                Err(Error::Io { .. }) => assert_eq!(replies, Replies::Stream),
                result => assert_eq!((&*text(result), replies), ("done", Replies::Resumable)),
            }
        });
    }
}

#[test]
fn a_head_that_never_comes_is_a_504() {
    calm(async {
        script::serve(|seen, _| if seen.name() == "ping" { silence() } else { usual(seen) });
        start_proxy("proxy", Proxy::new(SERVER).idle_timeout(millis(600)));
        let result = connect(SESSIONS, PROXY).await.request("ping", Value::Null).await;
        assert!(matches!(result, Err(Error::Status { status: 504, .. })), "{result:?}");
    });
}

#[test]
fn options_that_cannot_apply_are_errors() {
    calm(async {
        for (proxy, cause) in [
            (Proxy::new("server:8000"), "must start with http://"),
            (Proxy::new(SERVER).header("a b", ""), "header \"a b\""),
            (Proxy::new(command(&server())).standby(1), "`standby` needs"),
        ] {
            let error = proxy.serve_http("0.0.0.0:8000").await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(cause), "{error}");
        }
    });
}

#[test]
fn an_oversized_request_is_refused_unread() {
    calm(async {
        let log = script::serve(|_, _| status(202));
        start_proxy("proxy", Proxy::new(SERVER));
        let mut stream = sim_net::TcpStream::connect("proxy:8000").await.unwrap();
        let head = b"POST / HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n";
        futures::AsyncWriteExt::write_all(&mut stream, head).await.unwrap();
        let mut line = [0; 12];
        futures::AsyncReadExt::read_exact(&mut stream, &mut line).await.unwrap();
        assert_eq!((&line, log.names().len()), (b"HTTP/1.1 413", 0));
    });
}
