//! Finding the era, the revision and the transport.

use std::io::ErrorKind;

use futures::io::BufReader;
use futures::{AsyncBufReadExt, AsyncWriteExt, StreamExt};
use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::{Instant, sleep};
use sim_mcp::client::{Client, Endpoint, Error, StandaloneStream};
use sim_mcp::{Revision, Transport};
use sim_net::process::{Command, ExitStatus, Process};

use crate::script::{self, Reply, silence, status, stream, usual};
use crate::world::*;

async fn negotiate(endpoint: impl Into<Endpoint>) -> Result<Client, Error> {
    Client::builder().connect(endpoint).await
}

#[test]
fn the_newest_common_revision_is_found() {
    every_way(async |way| {
        let server =
            server().revisions(Revision::ALL.iter().copied().filter(|r| *r <= way.revision));
        let client = negotiate(way.start(&server).await).await.unwrap();
        let is_stdio = matches!(way.path, Path::Stdio | Path::StdioToHttp | Path::StdioToStdio);
        assert_eq!(client.revision(), way.revision);
        assert_eq!(client.transport(), (!is_stdio).then_some(way.transport));
        assert!(client.server()["capabilities"]["tools"].is_object());
        assert!(format!("{client:?}").contains(&format!("{:?}", way.revision)));
        assert_echoes(&client).await;
    });
}

#[test]
fn http_sse_is_tried_after_405_and_never_after_403() {
    for (code, tried) in
        [(405, &["server/discover", "initialize", "get"][..]), (403, &["server/discover"])]
    {
        calm(async move {
            let log = script::serve(move |_, _| status(code));
            let error = negotiate(SERVER).await.unwrap_err();
            assert!(matches!(error, Error::Status { status, .. } if status == code), "{error}");
            assert_eq!(log.names(), tried);
        });
    }
    calm(async {
        let log = script::serve(|seen, _| script::json(403, seen.error(-32000, Value::Null)));
        let error = Client::builder().revision(SESSIONS).connect(SERVER).await.unwrap_err();
        assert!(matches!(error, Error::Status { status: 403, .. }), "{error}");
        assert_eq!(log.names(), ["initialize"]);
    });
}

#[test]
fn a_stateless_refusal_is_obeyed_and_causes_no_blind_fall_back() {
    for (code, supported, expected) in [
        (-32022, "2026-07-28", Some(STATELESS)),
        (-32022, "2025-06-18", Some(Revision::V2025_06_18)),
        (-32022, "2099-01-01", None),
        (-32021, "2025-06-18", None),
    ] {
        calm(async move {
            script::serve(move |seen, earlier| match (seen.name(), earlier) {
                ("server/discover", 0) => {
                    script::json(400, seen.error(code, json!({"supported": [supported]})))
                }
                _ => usual(seen),
            });
            assert_eq!(negotiate(SERVER).await.ok().map(|client| client.revision()), expected);
        });
    }
}

#[test]
fn a_pinned_revision_takes_no_counter_offer() {
    calm(async {
        let server = server().revisions([Revision::V2025_03_26]);
        start_server("server", &server);
        let error = Client::builder().revision(SESSIONS).connect(SERVER).await.unwrap_err();
        let expected = r#"the server does not support revision 2025-11-25: it offers "2025-03-26""#;
        assert_eq!(error.to_string(), expected);
        sleep(millis(10)).await;
        assert_eq!(server.handle().sessions().len(), 0);
    });
    calm(async {
        script::serve(|seen, _| script::json(200, seen.result(json!({"protocolVersion": "1"}))));
        assert!(matches!(negotiate(SERVER).await, Err(Error::Unsupported(_))));
    });
}

/// A stdio server that knows only `initialize`, and prints a banner.
fn old_server(exits_on_surprise: bool) -> Command {
    Command::new(move |mut process: Process| async move {
        process.stdout.write_all(b"Welcome!\n").await.unwrap();
        let mut lines = BufReader::new(process.stdin).lines();
        while let Some(Ok(line)) = lines.next().await {
            let message: Value = line.parse().unwrap();
            if message["method"] == "initialize" {
                let result = json!({"protocolVersion": "2024-11-05"});
                let response = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
                process.stdout.write_all(format!("{response}\n").as_bytes()).await.unwrap();
            } else if exits_on_surprise && message["method"] == "server/discover" {
                return ExitStatus::Code(1);
            }
        }
        ExitStatus::SUCCESS
    })
}

#[test]
fn over_stdio_the_probe_may_be_ignored_or_fatal() {
    for exits in [false, true] {
        calm(async move {
            assert_eq!(
                negotiate(old_server(exits)).await.unwrap().revision(),
                Revision::V2024_11_05
            );
        });
    }
}

#[test]
fn a_stateless_server_that_starts_slowly_is_still_found() {
    calm(async {
        let slow = command(&server().revisions([STATELESS])).start_delay(millis(15_000));
        assert_eq!(negotiate(slow).await.unwrap().revision(), STATELESS);
    });
}

#[test]
fn a_connect_that_gets_nowhere_says_why() {
    calm(async {
        let refused = Node::new("nobody");
        let error = negotiate("http://nobody:8000/mcp").await.unwrap_err();
        assert!(matches!(error, Error::Connect { kind: ErrorKind::ConnectionRefused, .. }));
        script::serve(|_, _| silence());
        sim_net::link(Node::current(), refused).black_hole();
        for url in [SERVER, "http://nobody:8000/mcp"] {
            for transport in [Transport::StreamableHttp, Transport::HttpSse] {
                let builder = Client::builder().transport(transport).timeout(millis(300));
                assert_eq!(builder.connect(url).await.unwrap_err(), Error::Timeout(millis(300)));
            }
        }
    });
}

#[test]
fn bad_options_are_errors() {
    calm(async {
        for (builder, url) in [
            (Client::builder(), "https://server/mcp"),
            (Client::builder().header("a b", "c"), SERVER),
            (Client::builder().header("key", "secret\n"), SERVER),
            (Client::builder().revision(STATELESS).transport(Transport::HttpSse), SERVER),
        ] {
            let error = builder.connect(url).await.unwrap_err();
            assert!(matches!(&error, Error::Invalid(text) if !text.contains("secret")), "{error}");
        }
    });
}

#[test]
fn http_sse_needs_an_endpoint_on_its_own_origin() {
    for (events, cause) in [
        ("data: {}\n\n", "does not open with `endpoint`"),
        ("event: endpoint\ndata: http://other/post\n\n", "another origin"),
        (": hello\n\n", "ended before `endpoint`"),
    ] {
        calm(async move {
            script::serve(move |_, _| script::whole_stream(events));
            let connecting = Client::builder().transport(Transport::HttpSse).connect(SERVER);
            let error = connecting.await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        });
    }
}

#[test]
fn the_standalone_stream_is_opened_as_chosen() {
    use StandaloneStream::*;
    for (choice, at_connect, later) in [(Background, 0, 1), (Awaited, 1, 1), (Never, 0, 0)] {
        calm(async move {
            let log = script::serve(|seen, _| match seen.name() {
                "get" => Reply::Keep(stream(":\n\n")),
                _ => usual(seen),
            });
            let builder = Client::builder().revision(SESSIONS).standalone_stream(choice);
            let (_client, connected) = (builder.connect(SERVER).await.unwrap(), Instant::now());
            sleep(millis(100)).await;
            let gets = log.named("get");
            let early = gets.iter().filter(|get| get.at < connected).count();
            assert_eq!((early, gets.len()), (at_connect, later));
        });
    }
}
