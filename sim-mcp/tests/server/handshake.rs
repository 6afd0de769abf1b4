//! The handshake era, over stdio.

use std::time::Duration;

use serde_json::{Value, json};
use sim_core::time::Instant;
use sim_mcp::Revision;
use sim_mcp::server::{Routing, Server};

use crate::kit::*;

#[test]
fn a_spoken_version_is_echoed_and_any_other_is_countered() {
    calm(async {
        let older = || Server::default().revisions([Revision::V2025_06_18, Revision::V2024_11_05]);
        for (server, offer, agreed) in [
            (stock(), V2025_03_26, V2025_03_26),
            (stock(), V2026_07_28, V2025_11_25),
            (older(), V2024_11_05, V2024_11_05),
            (older(), V2025_11_25, V2025_06_18),
            (older(), "0", V2025_06_18),
        ] {
            let result = &Stdio::spawn(server).ask(initialize(offer)).await["result"];
            assert_eq!(result["protocolVersion"], agreed);
            assert_eq!(result["capabilities"]["completions"].is_object(), agreed != V2024_11_05);
        }
    });
}

#[test]
fn only_pings_come_before_initialize_which_comes_once() {
    calm(async {
        let mut client = Stdio::spawn(stock());
        assert_eq!(client.ask(request(1, "ping", json!({}))).await["result"], json!({}));
        assert_eq!(client.ask(call(2, "echo", json!({}))).await["error"]["code"], -32600);
        assert!(client.ask(initialize(V2025_11_25)).await["result"].is_object());
        assert_eq!(client.ask(initialize(V2025_11_25)).await["error"]["code"], -32600);
        assert_eq!(client.ask(request(3, "nothing", json!({}))).await["error"]["code"], -32601);
    });
}

#[test]
fn bad_lines_get_an_error_and_the_server_goes_on() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        assert_eq!(client.ask("\n{oops").await["error"]["code"], -32700);
        assert_eq!(client.ask(json!([call(1, "echo", json!({}))])).await["error"]["code"], -32600);
        client.send(cancel(99)).await;
        client.send(json!({"jsonrpc": "2.0", "id": 99, "result": {}})).await;
        client.send(notification("progress", json!({"progressToken": 99, "progress": 1}))).await;
        assert_eq!(text(&client.ask(call(2, "echo", json!({}))).await), "n");
    });
}

#[test]
fn requests_run_concurrently_but_not_under_one_id() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_03_26).await;
        let silent = call(1, "silent", json!({"milliseconds": 1000}));
        client.send(&silent).await;
        assert_eq!(client.ask(call(2, "echo", json!({}))).await["id"], 2);
        assert_eq!(client.ask(&silent).await["error"]["code"], -32600);
        assert_eq!(text(&client.next().await), "n");
    });
}

#[test]
fn cancelling_a_call_stops_it_and_the_request_that_it_made() {
    calm(async {
        let server = stock();
        let handle = server.handle();
        let mut client = Stdio::connect(server, V2025_11_25).await;
        let nested = client.ask(call(7, "sampling", json!({}))).await;
        assert_eq!(handle.handlers(), 1);
        assert_eq!(client.ask(cancel(7)).await["params"]["requestId"], nested["id"]);
        client.send(answer(&nested, sampled())).await;
        assert!(stays_pending(client.next()).await);
        assert_eq!(handle.handlers(), 0);
    });
}

#[test]
fn a_request_to_the_client_waits_for_initialized_and_times_out() {
    calm(async {
        let mut client = Stdio::spawn(stock().request_timeout(Duration::from_secs(30)));
        client.ask(initialize(V2025_11_25)).await;
        let failure = client.ask(call(1, "sampling", json!({}))).await;
        assert!(failure["error"]["message"].as_str().unwrap().contains("handshake"));
        client.send(call(2, "sampling", json!({}))).await;
        assert!(stays_pending(client.next()).await);
        let nested = client.ask(notification("initialized", json!({}))).await;
        let asked = Instant::now();
        assert_eq!(client.next().await["params"]["requestId"], nested["id"]);
        assert_eq!(asked.elapsed().as_secs_f64().round(), 30.0);
        assert_eq!(client.next().await["error"]["code"], -32603);
    });
}

#[test]
fn only_declared_capabilities_are_used() {
    calm(async {
        let relay = Server::new().tool("relay", |context| async move {
            let arguments = context.arguments();
            let method = arguments["method"].as_str().unwrap();
            context.request(Routing::CallStream, method, arguments["params"].clone()).await
        });
        let (form, url) = (json!({}), json!({"mode": "url"}));
        for (version, declared, method, params, sent) in [
            (V2025_11_25, json!({}), "ping", &form, true),
            (V2025_11_25, json!({}), "roots/list", &form, false),
            (
                V2025_11_25,
                json!({"sampling": {}}),
                "sampling/createMessage",
                &json!({"tools": []}),
                false,
            ),
            (V2025_03_26, json!({"elicitation": {}}), "elicitation/create", &form, false),
            (V2025_11_25, json!({"elicitation": {}}), "elicitation/create", &url, false),
            (V2025_11_25, json!({"elicitation": {"url": {}}}), "elicitation/create", &url, true),
            (V2025_11_25, json!({"elicitation": {"url": {}}}), "elicitation/create", &form, false),
        ] {
            let mut client = Stdio::spawn(relay.clone());
            let offer = json!({"protocolVersion": version, "capabilities": declared});
            client.ask(request(0, "initialize", offer)).await;
            client.send(notification("initialized", json!({}))).await;
            let next =
                client.ask(call(1, "relay", json!({"method": method, "params": params}))).await;
            assert_eq!(next["method"] == method, sent, "{declared}: {next}");
        }
    });
}

#[test]
fn logs_below_the_set_level_are_not_sent() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        let set = |level| request(1, "logging/setLevel", json!({"level": level}));
        assert_eq!(client.ask(set("loud")).await["error"]["code"], -32602);
        client.ask(set("notice")).await;
        assert_eq!(client.ask(call(2, "test_tool_with_logging", json!({}))).await["id"], 2);
        client.ask(set("info")).await;
        let log = client.ask(call(3, "test_tool_with_logging", json!({}))).await;
        assert_eq!(log["params"]["level"], "info");
    });
}

#[test]
fn updates_go_to_subscribers_and_list_changes_to_all() {
    calm(async {
        let server = stock();
        let handle = server.handle();
        let mut client = Stdio::connect(server, V2025_06_18).await;
        client.ask(request(1, "resources/subscribe", json!({"uri": "a:"}))).await;
        handle.resource_updated("b:");
        handle.resource_updated("a:");
        assert_eq!(client.next().await["params"]["uri"], "a:");
        client.ask(request(2, "resources/unsubscribe", json!({"uri": "a:"}))).await;
        handle.resource_updated("a:");
        handle.resources_changed();
        assert_eq!(client.next().await["method"], "notifications/resources/list_changed");
    });
}

#[test]
fn at_the_end_of_input_short_calls_finish_and_long_ones_fail() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        client.send(call(1, "silent", json!({"milliseconds": 600_000}))).await;
        client.send(call(2, "silent", json!({"milliseconds": 100}))).await;
        client.child.stdin = None;
        assert_eq!(text(&client.next().await), "n");
        assert_eq!(client.next().await["error"]["message"], "the session ended");
        assert_eq!(client.next().await, Value::Null);
        assert!(client.child.wait().await.success());
    });
}

#[test]
fn ending_the_session_of_a_process_ends_the_process() {
    calm(async {
        let server = stock();
        let handle = server.handle();
        let client = Stdio::connect(server, V2025_11_25).await;
        assert!(handle.end_session(&handle.sessions()[0]));
        assert!(client.child.wait().await.success());
        assert!(handle.sessions().is_empty());
    });
}

#[test]
fn a_batch_on_stdio_gets_one_array_and_a_bad_element_spoils_only_itself() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_03_26).await;
        let slow = call(1, "silent", json!({"milliseconds": 50}));
        let responses =
            client.ask(json!([slow, 7, request(2, "ping", json!({})), cancel(9)])).await;
        let ids: Vec<_> = responses.as_array().unwrap().iter().map(|it| it.get("id")).collect();
        assert_eq!(ids, [Some(&json!(null)), Some(&json!(2)), Some(&json!(1))]);
        client.send(json!([cancel(9)])).await;
        assert_eq!(client.ask("{oops").await.get("id"), Some(&json!(null)));
        assert_eq!(Stdio::connect(stock(), V2025_11_25).await.ask("{oops").await.get("id"), None);
    });
}

#[test]
fn an_id_with_a_fraction_and_half_a_surrogate_pair_are_read() {
    calm(async {
        let line = call(4, "echo", json!({})).to_string().replace(":4,", ":4.0,");
        let response = Stdio::connect(stock(), V2025_11_25)
            .await
            .ask(line.replace(r#""n""#, r#""\ud83d""#))
            .await;
        assert_eq!((&response["id"], text(&response)), (&json!(4), "\u{FFFD}"));
    });
}
