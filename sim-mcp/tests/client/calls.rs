//! What a call does, in every revision and over every path.

use futures::future::{join, join_all};
use serde_json::{Value, json};
use sim_core::time::{Instant, sleep, timeout};
use sim_mcp::Revision;
use sim_mcp::client::{Client, Error};
use sim_mcp::message::{Id, Notification, RpcError};
use sim_mcp::server::{Replies, Server};

use crate::script::{self, usual};
use crate::world::*;

#[test]
fn concurrent_calls_get_their_own_results_and_progress() {
    every_way(async |way| {
        let client = way.connect(&server()).await;
        assert_eq!(client.revision(), way.revision);
        let started = Instant::now();
        let calls = (1..=4).rev().map(async |steps| {
            let (progress, record) = recorder();
            let call =
                client.call_tool("progress", json!({"nonce": steps.to_string(), "steps": steps}));
            let call = call.on_progress(move |params| record(params["progress"].as_f64().unwrap()));
            assert_eq!(text(call.await), steps.to_string());
            assert_eq!(progress.take(), (1..=steps).map(f64::from).collect::<Vec<_>>());
        });
        join_all(calls).await;
        assert!(started.elapsed() < millis(100), "one after another they take that long");
        assert_eq!(client.close().await, Ok(()));
    });
}

#[test]
fn every_style_of_reply_is_understood() {
    for replies in [Replies::Json, Replies::Stream, Replies::Resumable, Replies::Polling] {
        calm(async move {
            start_server("server", &server().replies(replies));
            let client = connect(SESSIONS, SERVER).await;
            assert_echoes(&client).await;
            assert_eq!(text(client.call_tool("sampling", json!({"nonce": "a"})).await), "a a");
        });
    }
}

#[test]
fn the_server_gets_stock_answers() {
    every_way(async |way| {
        let client = way.connect(&server()).await;
        assert_eq!(text(client.call_tool("sampling", json!({"nonce": "a"})).await), "a a");
        let elicited = client.call_tool("elicitation", json!({"nonce": "b"})).await;
        if way.revision >= Revision::V2025_06_18 {
            assert_eq!(text(elicited), "b accept");
        } else {
            assert!(matches!(elicited, Err(Error::Rpc(_))), "{elicited:?}");
        }
    });
}

/// A server whose tool `ask` makes the request in its arguments, and returns the answer.
fn asking() -> Server {
    Server::new().tool("ask", async |context| {
        let (method, params) = (&context.arguments()["method"], &context.arguments()["params"]);
        Ok(context.ask("key", method.as_str().unwrap(), params.clone()).await?.to_string())
    })
}

async fn ask(client: &Client, method: &str, params: Value) -> Result<Value, Error> {
    let result = client.call_tool("ask", json!({"method": method, "params": params})).await?;
    Ok(text(Ok(result)).parse().unwrap())
}

#[test]
fn a_form_is_filled_with_defaults_and_with_values_that_fit() {
    calm(async {
        let client = connect(SESSIONS, command(&asking())).await;
        let string = |format| json!({"type": "string", "format": format});
        let properties = json!({
            "given": {"type": "string", "default": "x"}, "optional": {"type": "string"},
            "flag": {"type": "boolean"}, "age": {"type": "integer", "minimum": 18},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2},
            "pin": {"type": "string", "maxLength": 4},
            "mail": string("email"), "home": string("uri"),
            "day": string("date"), "time": string("date-time"),
        });
        let required = ["given", "flag", "age", "tags", "pin", "mail", "home", "day", "time"];
        let form = json!({"requestedSchema": {"properties": properties, "required": required}});
        let content = json!({
            "given": "x", "flag": true, "age": 18, "tags": ["a", "b"], "pin": "mple",
            "mail": "user0@example.com", "home": "http://example.invalid/0",
            "day": "2025-01-01", "time": "2025-01-01T12:00:00Z",
        });
        assert_eq!(ask(&client, "elicitation/create", form).await.unwrap()["content"], content);
        let impossible =
            json!({"requestedSchema": {"properties": {"a": false}, "required": ["a"]}});
        let answer = ask(&client, "elicitation/create", impossible).await;
        assert_eq!(answer, Ok(json!({"action": "decline"})));
        assert_eq!(ask(&client, "ping", json!({})).await, Ok(json!({})));
        assert!(
            ask(&client, "roots/list", json!({})).await.unwrap()["roots"][0]["uri"].is_string()
        );
        assert!(matches!(ask(&client, "other", json!({})).await, Err(Error::Rpc(_))));
    });
}

#[test]
fn a_handler_replaces_the_stock_answer_and_holds_up_nothing() {
    for revision in [SESSIONS, STATELESS] {
        calm(async move {
            let builder = Client::builder().revision(revision).capabilities(json!({"roots": {}}));
            let builder = builder.on_request("roots/list", async |_| {
                sleep(millis(500)).await;
                Ok(json!({"roots": []}))
            });
            let client = builder.connect(command(&asking().workload_tools())).await.unwrap();
            let meanwhile = async {
                sleep(millis(100)).await;
                timeout(millis(10), assert_echoes(&client)).await.unwrap();
            };
            let (roots, ()) = join(ask(&client, "roots/list", json!({})), meanwhile).await;
            assert_eq!(roots, Ok(json!({"roots": []})));
            let undeclared = client.call_tool("sampling", json!({"nonce": "a"})).await;
            assert!(matches!(undeclared, Err(Error::Rpc(_))), "{undeclared:?}");
        });
    }
}

#[test]
fn a_timeout_a_trigger_and_a_drop_each_cancel_the_handler() {
    every_way(async |way| {
        let server = server();
        let client = way.connect(&server).await;
        let call = || client.call_tool("silent", taking(10_000));
        let running = async {
            sleep(millis(50)).await;
            server.handle().handlers()
        };
        let timed_out = call().timeout(millis(100)).into_future();
        let cancelled = call().cancel_on(sleep(millis(100))).into_future();
        let dropped = timeout(millis(100), call().into_future());
        let (timed_out, cancelled, dropped, running) =
            futures::join!(timed_out, cancelled, dropped, running);
        assert_eq!(timed_out, Err(Error::Timeout(millis(100))));
        assert_eq!((cancelled, dropped.is_err(), running), (Err(Error::Cancelled), true, 3));
        sleep(millis(50)).await;
        assert_eq!(server.handle().handlers(), 0);
        assert_echoes(&client).await;
    });
}

#[test]
fn the_default_timeout_can_be_lifted() {
    calm(async {
        let client = connect(SESSIONS, command(&server())).await;
        let call = || client.call_tool("silent", taking(90_000));
        assert_eq!(call().await, Err(Error::Timeout(millis(60_000))));
        assert_eq!(text(call().timeout(None).await), "done");
    });
}

#[test]
fn a_request_that_never_left_is_not_cancelled_on_the_wire() {
    calm(async {
        let log = script::serve(|seen, _| usual(seen));
        let client = connect(SESSIONS, SERVER).await;
        sleep(millis(5000)).await;
        let dialling = client.request("ping", Value::Null).cancel_on(sleep(millis(1) / 10));
        assert_eq!(dialling.await, Err(Error::Cancelled));
        client.notify("notifications/roots/list_changed", Value::Null).await.unwrap();
        assert_eq!(log.names()[3..], ["notifications/roots/list_changed"]);
    });
}

#[test]
fn lists_are_read_to_their_last_page() {
    every_way(async |way| {
        let client = way.connect(&Server::new().workload_tools().page_size(2)).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 7);
        let unknown = client.call_tool("unknown", Value::Null).await;
        assert!(matches!(unknown, Err(Error::Rpc(RpcError { code: -32602, .. }))), "{unknown:?}");
    });
}

#[test]
fn lists_and_rounds_without_an_end_are_errors() {
    calm(async {
        script::serve(|seen, _| match seen.name() {
            "resources/templates/list" => {
                script::json(200, seen.result(json!({"resourceTemplates": [], "nextCursor": "a"})))
            }
            "tools/call" => {
                script::json(200, seen.result(json!({"resultType": seen.body["params"]["name"]})))
            }
            _ => usual(seen),
        });
        let client = connect(STATELESS, SERVER).await;
        for method in ["resources/templates/list", "prompts/list"] {
            assert!(matches!(client.list(method).await, Err(Error::Protocol(_))));
        }
        for kind in ["input_required", "task"] {
            assert!(matches!(client.call_tool(kind, json!({})).await, Err(Error::Protocol(_))));
        }
        let extended = Client::builder().capabilities(json!({"extensions": {}}));
        let result = extended.connect(SERVER).await.unwrap().call_tool("task", json!({})).await;
        assert_eq!(result.unwrap()["resultType"], "task");
    });
}

#[test]
fn ids_at_the_edges_work_everywhere() {
    every_way(async |way| {
        let ids = [Id::from(0), "".into(), "1".into(), 1.into(), (-1).into(), i64::MAX.into()];
        let client = way.client().ids(ids).connect(way.start(&server()).await).await.unwrap();
        let calls = (0..7).map(|_| client.call_tool("slow", taking(10)).on_progress(drop));
        let results = join_all(calls.map(IntoFuture::into_future)).await;
        assert!(results.into_iter().all(|result| text(result) == "done"));
    });
}

#[test]
fn chosen_ids_and_headers_reach_the_wire() {
    calm(async {
        let log = script::serve(|seen, _| usual(seen));
        let builder = Client::builder().revision(SESSIONS).ids(["first"]);
        let builder = builder.header("Host", "localhost").header("X-Key", "k");
        builder.connect(SERVER).await.unwrap().request("ping", Value::Null).await.unwrap();
        assert_eq!(log.named("initialize")[0].body["id"], "first");
        let ping = &log.named("ping")[0];
        let headers = ["host", "x-key", "mcp-session-id", "mcp-protocol-version"];
        let expected = ["localhost", "k", "s1", "2025-11-25"];
        assert_eq!(headers.map(|name| ping.header(name)), expected.map(Some));
    });
}

#[test]
fn annotated_arguments_are_mirrored_and_invalid_tools_hidden() {
    calm(async {
        let tool = |name, header| {
            let region = json!({"type": "string", "x-mcp-header": header});
            json!({"name": name, "inputSchema": {"type": "object", "properties": {"region": region}}})
        };
        let server = Server::new().tool(tool("good", "Region"), async |_| Ok("ran"));
        start_server("server", &server.tool(tool("bad", "a b"), async |_| Ok("ran")));
        let client = connect(STATELESS, SERVER).await;
        assert_eq!(text(client.call_tool("good", json!({"region": " é"})).await), "ran");
        assert_eq!(client.list_tools().await.unwrap(), [tool("good", "Region")]);
    });
}

#[test]
fn changes_and_logs_are_heard_when_asked_for() {
    const URI: &str = "test://watched-resource";
    every_way(async |way| {
        let (heard, record) = recorder();
        let server = server().tool("log", async |context| {
            context.log(sim_mcp::server::LogLevel::Info, "quiet");
            context.log(sim_mcp::server::LogLevel::Error, "loud");
            Ok("logged")
        });
        let builder = way.client().on_notification(move |Notification { method, .. }| {
            record(method.trim_start_matches("notifications/").to_owned());
        });
        let client = builder.connect(way.start(&server).await).await.unwrap();
        client.watch_lists().await.unwrap();
        client.subscribe(URI).await.unwrap();
        client.set_log_level("warning").await.unwrap();
        sleep(millis(20)).await;
        heard.take();
        server.handle().tools_changed();
        sleep(millis(20)).await;
        server.handle().resource_updated(URI);
        sleep(millis(20)).await;
        client.call_tool("log", json!({})).await.unwrap();
        client.unsubscribe(URI).await.unwrap();
        sleep(millis(20)).await;
        server.handle().resource_updated(URI);
        sleep(millis(20)).await;
        assert_eq!(heard.take(), ["tools/list_changed", "resources/updated", "message"]);
    });
}

#[test]
fn what_the_server_lacks_is_not_asked_for() {
    calm(async {
        script::serve(|seen, _| usual(seen));
        let client = connect(SESSIONS, SERVER).await;
        assert!(matches!(client.subscribe("a:b").await, Err(Error::Unsupported(_))));
        assert!(matches!(client.set_log_level("info").await, Err(Error::Unsupported(_))));
        let unacknowledged = connect(STATELESS, SERVER).await.watch_lists().await;
        assert!(matches!(unacknowledged, Err(Error::Protocol(_))), "{unacknowledged:?}");
    });
}

#[test]
fn a_slow_reader_gets_everything_late() {
    for way in Way::all().into_iter().filter(|way| way.revision >= SESSIONS) {
        calm(async move {
            let client = way.connect(&server()).await;
            let started = Instant::now();
            client.pause_reading(millis(3000));
            let result = client.call_tool("large", json!({"nonce": "n", "bytes": 300_000})).await;
            assert_eq!((text(result).len(), started.elapsed().as_secs()), (300_002, 3), "{way:?}");
        });
    }
}
