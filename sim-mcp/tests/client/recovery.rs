//! Broken streams, lost sessions and dead processes.

use std::io::ErrorKind;

use futures::future::{join, join_all};
use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::sleep;
use sim_mcp::Revision;
use sim_mcp::client::{Client, Error, StandaloneStream};
use sim_mcp::message::{Message, Notification};
use sim_mcp::server::Replies;
use sim_net::link;

use crate::script::{self, Reply, status, stream, usual, whole_stream};
use crate::world::*;

/// Makes a call that takes a second, and does `harm` in the middle of it.
async fn during_a_call(client: &Client, harm: impl FnOnce()) -> (Result<Value, Error>, usize) {
    let (progress, record) = recorder();
    let call = client.call_tool("slow", taking(1000)).on_progress(record).into_future();
    let harm = async {
        sleep(millis(450)).await;
        harm();
    };
    (join(call, harm).await.0, progress.take().len())
}

fn cut(server: Node) {
    link(Node::current(), server).cut();
}

async fn without_standalone_stream() -> Client {
    let builder = Client::builder().revision(SESSIONS).standalone_stream(StandaloneStream::Never);
    builder.connect(SERVER).await.unwrap()
}

#[test]
fn a_cut_stream_is_resumed_with_no_gap_and_no_repeat() {
    for revision in [Revision::V2025_03_26, SESSIONS] {
        calm(async move {
            let node = start_server("server", &server());
            let client = connect(revision, SERVER).await;
            let (result, progress) = during_a_call(&client, || cut(node)).await;
            assert_eq!((&*text(result), progress), ("done", 10));
        });
    }
}

#[test]
fn a_cut_stateless_request_runs_again() {
    calm(async {
        let node = start_server("server", &server());
        let (result, progress) =
            during_a_call(&connect(STATELESS, SERVER).await, || cut(node)).await;
        assert_eq!((&*text(result), progress), ("done", 14));
    });
}

#[test]
fn a_cut_that_cannot_be_repaired_is_a_read_error() {
    for (revision, url, replies, reconnects) in [
        (SESSIONS, SERVER, Replies::Stream, 8),
        (SESSIONS, SERVER, Replies::Resumable, 0),
        (STATELESS, SERVER, Replies::Stream, 0),
        (Revision::V2024_11_05, "http://server:8000/sse", Replies::Stream, 8),
    ] {
        calm(async move {
            let node = start_server("server", &server().replies(replies));
            let builder = Client::builder().revision(revision).reconnects(reconnects);
            let client = builder.connect(url).await.unwrap();
            let (result, _) = during_a_call(&client, || cut(node)).await;
            assert!(matches!(result, Err(Error::Io { kind: ErrorKind::ConnectionReset, .. })));
            assert_echoes(&client).await;
        });
    }
}

#[test]
fn a_read_error_is_reported_even_if_time_runs_out_during_the_repair() {
    for (revision, timeout) in
        [(SESSIONS, 700), (SESSIONS, 60_000), (STATELESS, 700), (STATELESS, 60_000)]
    {
        calm(async move {
            let node = start_server("server", &server());
            let builder = Client::builder().revision(revision).timeout(millis(timeout));
            let client = builder.connect(SERVER).await.unwrap();
            let (result, _) = during_a_call(&client, || node.crash()).await;
            assert!(matches!(result, Err(Error::Io { .. })), "{result:?}");
        });
    }
}

#[test]
fn a_stall_does_not_turn_an_answer_or_a_read_error_into_a_timeout() {
    for is_cut in [false, true] {
        calm(async move {
            let server = start_server("server", &server().replies(Replies::Stream));
            let node = Node::new("client");
            let call = node.spawn(async {
                let client = connect(SESSIONS, SERVER).await;
                client.call_tool("silent", taking(100)).timeout(millis(200)).await
            });
            sleep(millis(50)).await;
            node.stall(millis(250));
            if is_cut {
                link(node, server).cut();
            }
            match call.await.unwrap() {
                Err(error) => assert!(is_cut && matches!(error, Error::Io { .. }), "{error}"),
                Ok(_) => assert!(!is_cut),
            }
        });
    }
}

#[test]
fn resumption_keeps_its_cursor_backs_off_and_ends() {
    calm(async {
        let log = script::serve(|seen, _| match seen.name() {
            "ping" => Reply::Close(stream("id: 7\nretry: 150\ndata:\n\nid: 8\ndata: cut sho")),
            "get" => status(503),
            _ => usual(seen),
        });
        let result = without_standalone_stream().await.request("ping", Value::Null).await;
        assert!(matches!(result, Err(Error::Io { .. })), "{result:?}");
        let attempts = [log.named("ping"), log.named("get")].concat();
        assert!(attempts[1..].iter().all(|get| get.header("last-event-id") == Some("7")));
        let waits = attempts.windows(2).map(|pair| (pair[1].at - pair[0].at).as_millis() / 50 * 50);
        assert_eq!(waits.collect::<Vec<_>>(), [150, 200, 400, 800, 1600, 3200, 6400, 12_800]);
    });
}

#[test]
fn polling_goes_on_for_as_long_as_the_server_asks() {
    calm(async {
        script::serve(|seen, earlier| match seen.name() {
            "get" if earlier == 20 => whole_stream(&format!(
                "data: {}\n\n",
                json!({"jsonrpc": "2.0", "id": 2, "result": {}})
            )),
            "ping" | "get" => whole_stream("id: 1\nretry: 10\ndata:\n\n"),
            _ => usual(seen),
        });
        let client = without_standalone_stream().await;
        assert_eq!(client.request("ping", Value::Null).await, Ok(json!({})));
    });
}

#[test]
fn the_standalone_stream_is_reopened_until_it_is_refused() {
    calm(async {
        let log = script::serve(|seen, earlier| match (seen.name(), earlier) {
            ("get", 0) => whole_stream("id: 1\ndata:\n\n"),
            ("get", 1) => status(409),
            ("get", 2) => status(400),
            _ => usual(seen),
        });
        let _client = connect(SESSIONS, SERVER).await;
        sleep(millis(600_000)).await;
        let gets = log.named("get");
        let cursors: Vec<_> = gets.iter().map(|get| get.header("last-event-id")).collect();
        assert_eq!(cursors, [None, Some("1"), Some("1"), None]);
    });
}

#[test]
fn a_reply_without_a_response_fails_the_call_at_once() {
    let replies: [(fn() -> Reply, _); 6] = [
        (|| status(202), "HTTP 202 Accepted but no response"),
        (|| script::json(200, "{"), "protocol error"),
        (|| script::json(500, "oops"), "HTTP status 500: oops"),
        (|| whole_stream("data: {\n\n"), "protocol error"),
        (|| whole_stream(":\n\n"), "ended before the response"),
        (|| Reply::Close("nonsense\r\n\r\n".into()), "protocol error"),
    ];
    for (reply, cause) in replies {
        calm(async move {
            let log = script::serve(move |seen, _| match seen.name() {
                "ping" => reply(),
                _ => usual(seen),
            });
            let client = connect(SESSIONS, SERVER).await;
            let error = client.request("ping", Value::Null).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert_eq!(log.named("ping").len(), 1, "a call that may have run is not repeated");
        });
    }
}

#[test]
fn many_404s_lead_to_one_new_session() {
    calm(async {
        let server = server();
        start_server("server", &server);
        let client = without_standalone_stream().await;
        server.handle().end_sessions();
        join_all((0..5).map(|_| assert_echoes(&client))).await;
        assert_eq!(server.handle().sessions().len(), 1);
    });
}

#[test]
fn a_server_that_forgets_every_session_is_given_up() {
    calm(async {
        let log =
            script::serve(|seen, _| if seen.name() == "ping" { status(404) } else { usual(seen) });
        let result = connect(SESSIONS, SERVER).await.request("ping", Value::Null).await;
        assert_eq!(result, Err(Error::SessionExpired));
        let handshakes = log.named("initialize");
        assert_eq!((handshakes.len(), handshakes[1].header("mcp-session-id")), (2, None));
    });
}

#[test]
fn after_a_crash_the_call_fails_and_the_next_finds_its_subscriptions_restored() {
    const URI: &str = "test://watched-resource";
    every_way(async |way| {
        let ((heard, record), server) = (recorder(), server());
        let builder =
            way.client().on_notification(move |Notification { method, .. }| record(method));
        let client = builder.connect(way.start(&server).await).await.unwrap();
        client.subscribe(URI).await.unwrap();
        client.set_log_level("error").await.unwrap();
        let is_process = matches!(way.path, Path::Stdio | Path::HttpToStdio | Path::StdioToStdio);
        let crash = || {
            for node in ["server", "replica"].into_iter().filter_map(Node::find) {
                node.crash();
                if !is_process {
                    node.restart();
                }
            }
        };
        let (result, _) = during_a_call(&client, crash).await;
        let is_reissued =
            way.revision.is_stateless() && !is_process && way.path != Path::StdioToHttp;
        assert_eq!(result.is_ok(), is_reissued, "{result:?}");
        assert!(!matches!(result, Err(Error::Timeout(_))));
        sleep(millis(1000)).await;
        assert_echoes(&client).await;
        sleep(millis(100)).await;
        heard.take();
        server.handle().resource_updated(URI);
        sleep(millis(100)).await;
        assert_eq!(heard.take(), ["notifications/resources/updated"]);
    });
}

#[test]
fn without_reconnects_a_dead_process_stays_dead() {
    calm(async {
        let client = Client::builder().reconnects(0).connect(command(&server())).await.unwrap();
        let (result, _) = during_a_call(&client, || Node::find("server").unwrap().crash()).await;
        assert!(matches!(result, Err(Error::Exited(_))), "{result:?}");
        assert_eq!(client.list_tools().await.err(), result.err());
    });
}

#[test]
fn a_subscription_that_breaks_before_its_acknowledgement_is_asked_for_again() {
    calm(async {
        let log = script::serve(|seen, earlier| match (seen.name(), earlier) {
            ("subscriptions/listen", 0) => Reply::Close(String::new()),
            ("subscriptions/listen", _) => {
                let tag =
                    json!({"_meta": {"io.modelcontextprotocol/subscriptionId": seen.body["id"]}});
                let acknowledged =
                    Message::notification("notifications/subscriptions/acknowledged", tag);
                whole_stream(&format!(
                    "data: {}\n\ndata: {}\n\n",
                    acknowledged.to_json(),
                    seen.result(json!({}))
                ))
            }
            _ => usual(seen),
        });
        let client = connect(STATELESS, SERVER).await;
        assert_eq!(client.watch_lists().await, Ok(()));
        sleep(millis(60_000)).await;
        assert_eq!(log.named("subscriptions/listen").len(), 2, "a clean end is final");
    });
}

#[test]
fn an_event_past_the_limit_fails_its_call() {
    calm(async {
        script::serve(|seen, _| match seen.name() {
            "tools/list" => whole_stream(&format!("data: {}", "x".repeat(65 << 20))),
            _ => usual(seen),
        });
        let error = connect(STATELESS, SERVER).await.list_tools().await.unwrap_err();
        assert!(error.to_string().contains("longer than the limit"), "{error}");
    });
}
