//! Requests that the server sends elsewhere, or asks to have again later.

use std::time::Duration;

use serde_json::{Value, json};
use sim_core::time::sleep;
use sim_mcp::Transport;
use sim_mcp::check::Checker;
use sim_mcp::client::{Client, Error};

use crate::script::{self, Reply, Seen, status, stream, usual};
use crate::world::*;

fn status_with(code: u16, headers: &str) -> Reply {
    Reply::Keep(format!("HTTP/1.1 {code} X\r\n{headers}\r\ncontent-length: 0\r\n\r\n"))
}

fn target(seen: &Seen) -> &str {
    seen.head.split(' ').nth(1).unwrap()
}

#[test]
fn a_redirect_on_the_same_origin_is_followed_and_breaks_no_rule() {
    for location in ["/mcp/", "mcp/", "http://server:8000/mcp/", "http://localhost/mcp/"] {
        let outcome = sim_core::run(0, || async move {
            Checker::new().start();
            let log = script::serve(move |seen, _| match target(seen) {
                "/mcp" => status_with(307, &format!("location: {location}")),
                _ => usual(seen),
            });
            let builder = Client::builder().revision(SESSIONS).header("host", "localhost");
            let client = builder.connect(SERVER).await.unwrap();
            assert_eq!(client.request("ping", Value::Null).await, Ok(json!({})));
            client.close().await.unwrap();
            assert_eq!(
                log.named("delete").iter().map(target).collect::<Vec<_>>(),
                ["/mcp", "/mcp/"]
            );
        });
        assert_eq!(outcome.findings, []);
    }
}

#[test]
fn a_redirect_that_cannot_be_followed_is_named() {
    for (code, location, problem) in [
        (307, "http://server:8001/mcp", "is on another origin"),
        (308, "https://server:8000/mcp", "is on another origin"),
        (302, "/mcp/", "would turn the request into a GET"),
        (307, "/mcp", "is one redirect too many"),
    ] {
        calm(async move {
            script::serve(move |_, _| status_with(code, &format!("location: {location}")));
            let error = Client::builder().connect(SERVER).await.unwrap_err().to_string();
            assert_eq!(
                error,
                format!("HTTP status {code}: the redirect to {location:?} {problem}")
            );
        });
    }
}

#[test]
fn an_endpoint_is_resolved_against_the_stream_that_named_it() {
    let outcome = sim_core::run(0, || async {
        Checker::new().start();
        let log = script::serve(|seen, _| match target(seen) {
            "/mcp" => status_with(302, "location: /a/b/sse"),
            "/a/b/sse" => Reply::Keep(stream("event: endpoint\ndata: ../messages?s=1\n\n")),
            _ => status(202),
        });
        let builder = Client::builder().transport(Transport::HttpSse).timeout(millis(100));
        builder.connect(SERVER).await.unwrap_err();
        assert_eq!(target(&log.named("initialize")[0]), "/a/messages?s=1");
    });
    assert_eq!(outcome.findings, []);
}

#[test]
fn a_deferred_request_is_sent_again_when_the_server_asks() {
    let dates = "date: Sun, 06 Nov 1994 08:49:37 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:42 GMT";
    for (code, headers, pause) in [
        (429, "retry-after: 2", 2000),
        (503, "retry-after: 0", 100),
        (503, dates, 5000),
        (429, "retry-after: soon", 100),
    ] {
        let outcome = sim_core::run(0, || async move {
            Checker::new().start();
            let log = script::serve(move |seen, earlier| match earlier {
                0 => status_with(code, headers),
                _ => usual(seen),
            });
            let client = connect(SESSIONS, SERVER).await;
            client.request("ping", Value::Null).await.unwrap();
            let pings = log.named("ping");
            let waited = pings[1].at - pings[0].at;
            assert!((millis(pause)..millis(pause + 10)).contains(&waited), "{waited:?}");
        });
        assert_eq!(outcome.findings, []);
    }
}

#[test]
fn a_call_that_is_deferred_past_its_timeout_says_so_and_sends_nothing_more() {
    calm(async {
        let log = script::serve(|seen, _| match seen.name() {
            "ping" => status_with(429, "retry-after: 90"),
            _ => usual(seen),
        });
        let client = connect(SESSIONS, SERVER).await;
        let error = client.request("ping", Value::Null).await.unwrap_err();
        assert!(matches!(error, Error::Status { status: 429, .. }), "{error}");
        sleep(Duration::from_secs(100)).await;
        assert_eq!((log.named("ping").len(), log.named("notifications/cancelled").len()), (1, 0));
    });
}

#[test]
fn a_503_without_retry_after_may_have_run_and_is_not_repeated() {
    calm(async {
        let log = script::serve(|_, _| status(503));
        let error = Client::builder().connect(SERVER).await.unwrap_err();
        assert!(matches!(error, Error::Status { status: 503, .. }), "{error}");
        assert_eq!(log.names(), ["server/discover"]);
    });
}

#[test]
fn a_server_that_fails_on_the_probe_gets_the_handshake() {
    calm(async {
        script::serve(|seen, _| match seen.name() {
            "server/discover" => script::json(500, seen.error(-32603, Value::Null)),
            _ => usual(seen),
        });
        assert_eq!(Client::builder().connect(SERVER).await.unwrap().revision(), SESSIONS);
    });
}
