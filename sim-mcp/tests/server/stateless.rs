//! The stateless era.

use serde_json::{Value, json};
use sim_core::time::timeout;
use sim_mcp::Revision;
use sim_mcp::server::{Replies, Routing, Server};

use crate::kit::*;

#[test]
fn a_bad_request_is_rejected_with_its_status_and_code() {
    calm(async {
        let schema = json!({"type": "object", "properties": {"nonce": {"type": "string", "x-mcp-header": "Nonce"}}});
        let mirrored = json!({"name": "mirrored", "inputSchema": schema});
        listen(stock().tool(mirrored, |_| async { Ok("") })).await;
        let good = |tool| stateless(call(1, tool, json!({})));
        let with = |tool, name, value| {
            let mut request = good(tool);
            request["params"]["_meta"][key(name)] = value;
            request
        };
        let version = "mcp-protocol-version";
        for (request, headers, status, code) in [
            (good("mirrored"), vec![("mcp-param-nonce", "=?base64?bg==?=")], 200, None),
            (good("echo"), vec![("mcp-session-id", "stale")], 200, None),
            (good("mirrored"), vec![], 400, Some(-32020)),
            (good("echo"), vec![("mcp-name", "other")], 400, Some(-32020)),
            (good("echo"), vec![(version, V2025_11_25)], 400, Some(-32020)),
            (with("sampling", "clientCapabilities", json!({})), vec![], 400, Some(-32021)),
            (with("echo", "protocolVersion", json!("0")), vec![(version, "0")], 400, Some(-32022)),
            (with("echo", "clientCapabilities", Value::Null), vec![], 400, Some(-32602)),
            (with("echo", "logLevel", json!("loud")), vec![], 400, Some(-32602)),
            (call(1, "echo", json!({})), vec![], 400, Some(-32602)),
            (good("nothing"), vec![], 200, Some(-32602)),
            (stateless(request(1, "ping", json!({}))), vec![], 404, Some(-32601)),
        ] {
            let mut reply = post_stateless(&request, &headers).await;
            let response = reply.next().await;
            assert_eq!(
                (reply.status, response["error"]["code"].as_i64()),
                (status, code),
                "{request}"
            );
            assert_eq!(response["id"], 1);
        }
        assert_eq!(post_stateless(&cancel(1), &[]).await.status, 202);
        let response = json!({"jsonrpc": "2.0", "id": 1, "result": {}});
        assert_eq!(exchange("POST /mcp", &[(version, V2026_07_28)], response).await.status, 400);
    });
}

#[test]
fn a_stateless_server_has_no_sessions_and_names_its_version() {
    calm(async {
        let server = stock().revisions([Revision::V2026_07_28]);
        listen(server.clone()).await;
        for line in ["GET /mcp", "DELETE /mcp"] {
            assert_eq!(exchange(line, &[], "").await.status, 405);
        }
        let over_http = exchange("POST /mcp", &[], initialize(V2025_11_25)).await.next().await;
        assert_eq!(
            over_http["error"]["data"],
            json!({"supported": [V2026_07_28], "requested": V2025_11_25})
        );
        assert_eq!(Stdio::spawn(server).ask(initialize(V2025_11_25)).await, over_http);
    });
}

#[test]
fn a_disconnect_cancels_before_and_after_the_head() {
    calm(async {
        let handle = listen(stock().replies(Replies::Json)).await;
        let slow = stateless(call(1, "slow", json!({"milliseconds": 600_000})));
        let reply = post_stateless(&with_progress(slow.clone()), &[]).await;
        assert_eq!((handle.handlers(), handle.streams()), (1, 1));
        drop(reply);
        assert!(
            timeout(std::time::Duration::from_secs(1), post_stateless(&slow, &[])).await.is_err()
        );
        settle().await;
        assert_eq!((handle.handlers(), handle.streams()), (0, 0));
    });
}

#[test]
fn results_carry_their_type_and_logs_need_a_level() {
    calm(async {
        let mut client = Stdio::spawn(stock());
        let result =
            &client.ask(stateless(request(1, "server/discover", json!({})))).await["result"];
        assert_eq!(
            result["supportedVersions"],
            json!([V2026_07_28, V2025_11_25, V2025_06_18, V2025_03_26, V2024_11_05])
        );
        assert_eq!((&result["resultType"], &result["ttlMs"]), (&json!("complete"), &json!(0)));
        let mut logging = stateless(call(2, "test_logging_tool", json!({})));
        assert_eq!(client.ask(&logging).await["result"].get("ttlMs"), None);
        logging["params"]["_meta"][key("logLevel")] = "info".into();
        assert_eq!(client.ask(logging).await["method"], "notifications/message");
    });
}

#[test]
fn any_instance_takes_the_next_round_if_the_state_is_intact() {
    calm(async {
        let round = async |nonce: &str, state: &Value, answers: Value| {
            let mut call = stateless(call(1, "test_input_required_result_multi_round", json!({})));
            call["params"]["arguments"]["nonce"] = nonce.into();
            call["params"]["inputResponses"] = answers;
            if !state.is_null() {
                call["params"]["requestState"] = state.clone();
            }
            Stdio::spawn(stock()).ask(call).await
        };
        let second = round("a", &Value::Null, json!({"step1": {"name": "Ann"}, "extra": {}})).await;
        let state = &second["result"]["requestState"];
        assert!(round("a", state, json!({})).await["result"]["inputRequests"]["step2"].is_object());
        let last = json!({"step2": {"color": "red"}});
        assert_eq!(
            text(&round("a", state, last.clone()).await),
            r#"[{"name":"Ann"},{"color":"red"}]"#
        );
        let changed = json!(format!("e30{}", state.as_str().unwrap()));
        for (nonce, state, answers) in
            [("b", state, &last), ("a", &changed, &last), ("a", state, &json!(1))]
        {
            assert_eq!(round(nonce, state, answers.clone()).await["error"]["code"], -32602);
        }
    });
}

#[test]
fn a_handler_cannot_send_a_request() {
    calm(async {
        let server = Server::new().tool("ping", |context| async move {
            context.request(Routing::CallStream, "ping", json!({})).await
        });
        let response = Stdio::spawn(server).ask(stateless(call(1, "ping", json!({})))).await;
        assert_eq!(response["error"]["code"], -32603);
    });
}

#[test]
fn a_subscription_is_acknowledged_filtered_tagged_and_ended_cleanly() {
    calm(async {
        let handle = listen(stock()).await;
        let subscribe = |filter| {
            stateless(request(5, "subscriptions/listen", json!({"notifications": filter})))
        };
        assert_eq!(
            post_stateless(&subscribe(json!(1)), &[]).await.next().await["error"]["code"],
            -32602
        );
        let filter = json!({"promptsListChanged": true, "resourceSubscriptions": ["a:"]});
        let mut stream = post_stateless(&subscribe(filter.clone()), &[]).await;
        assert_eq!(stream.next().await["params"]["notifications"], filter);
        handle.tools_changed();
        handle.resources_changed();
        handle.resource_updated("b:");
        handle.resource_updated("a:");
        handle.prompts_changed();
        handle.end_sessions();
        let tag = json!({key("subscriptionId"): 5});
        assert_eq!(stream.next().await["params"], json!({"uri": "a:", "_meta": tag}));
        assert_eq!(stream.next().await["params"], json!({"_meta": tag}));
        assert_eq!(stream.next().await["result"]["_meta"][key("subscriptionId")], 5);
        assert_eq!((stream.next().await, handle.handlers()), (Value::Null, 0));
    });
}

#[test]
fn on_stdio_a_subscription_ends_in_silence_or_with_both_announcements() {
    calm(async {
        let server = stock();
        let handle = server.handle();
        let mut client = Stdio::spawn(server);
        let filter = json!({"notifications": {"toolsListChanged": true}});
        for id in [1, 2] {
            client.ask(stateless(request(id, "subscriptions/listen", filter.clone()))).await;
        }
        client.send(cancel(1)).await;
        settle().await;
        handle.tools_changed();
        assert_eq!(client.next().await["params"]["_meta"][key("subscriptionId")], 2);
        client.child.stdin = None;
        assert_eq!(client.next().await["params"]["requestId"], 2);
        assert_eq!(client.next().await["result"]["resultType"], "complete");
        assert_eq!(client.next().await, Value::Null);
    });
}

#[test]
fn a_mirrored_integer_is_compared_as_a_number() {
    calm(async {
        let count = json!({"type": "integer", "x-mcp-header": "Count"});
        let tool =
            json!({"name": "count", "inputSchema": {"type": "object", "properties": {"n": count}}});
        listen(stock().tool(tool, |_| async { Ok("counted") })).await;
        let request = stateless(call(1, "count", json!({"n": 42})));
        for (text, status) in [("42", 200), ("42.0", 200), ("43", 400)] {
            assert_eq!(post_stateless(&request, &[("mcp-param-count", text)]).await.status, status);
        }
    });
}
