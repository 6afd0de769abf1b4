//! Messages and ids.

use crate::messages::*;

#[test]
fn a_malformed_request_is_blamed_on_its_sender() {
    for request in [
        call(1).with("/jsonrpc", "1.0"),
        call(1.5),
        call(Value::Null),
        call(1).with("/method", 7),
        call(1).with("/params", json!([])),
        json!({"jsonrpc": "2.0", "id": 1}),
    ] {
        Script::stdio(V2025_11_25)
            .handshake()
            .client(request)
            .breaks("message-well-formed", "client");
    }
}

#[test]
fn a_malformed_response_is_blamed_on_its_sender() {
    for response in [
        result(1).with("/error", json!({"code": 1, "message": ""})),
        result_with(1, json!([])),
        result(Value::Null),
        error(true, 1),
        error(1, 1).with("/error/code", "bad"),
        error(1, 1).with("/error/message", Value::Null),
    ] {
        let script = Script::stdio(V2025_11_25).handshake().client(call(1));
        script.server(response).breaks("message-well-formed", "server");
    }
}

#[test]
fn a_body_or_event_that_is_no_json_is_malformed() {
    let script = Script::http(V2025_11_25).handshake();
    script.clone().post_text("a", "{oops").status("a", 400).breaks("message-well-formed", "client");
    script.get("g").stream("g").raw("g", "data: {oops\n\n").breaks("message-well-formed", "server");
}

#[test]
fn unknown_fields_priming_events_comments_and_oauth_errors_are_well_formed() {
    Script::http(V2025_11_25)
        .handshake()
        .post("a", call(1).with("/extra", true))
        .body("a", 401, json!({"error": "invalid_token"}))
        .post("b", call(1).with("/extra", true))
        .stream("b")
        .prime("b", "e1")
        .raw("b", ": keep-alive\n\n")
        .event("b", result(1))
        .end("b")
        .is_legal();
}

#[test]
fn a_banner_or_a_json_log_on_stdout_is_no_message() {
    for line in ["Listening on stdio\n", "{\"level\":\"info\"}\n"] {
        Script::stdio(V2025_11_25)
            .server_text(line)
            .handshake()
            .breaks("stdio-only-messages", "server");
    }
}

#[test]
fn half_a_line_before_a_crash_is_no_line() {
    Script::stdio(V2025_11_25)
        .handshake()
        .client(call(1))
        .server_text("{\"jsonrpc\"")
        .crash("server")
        .is_legal();
}

#[test]
fn batches_exist_in_one_revision() {
    let batch = json!([call(1), call(2)]);
    Script::stdio(V2025_06_18)
        .handshake()
        .client(batch.clone())
        .breaks("batch-only-in-b", "client");
    Script::stdio(V2025_03_26)
        .handshake()
        .client(batch)
        .server(result(2))
        .server(json!([result(1)]))
        .is_legal();
}

#[test]
fn an_id_is_used_once_in_a_session() {
    let script = Script::stdio(V2025_11_25).handshake().client(call(1)).server(result(1));
    script.clone().client(call(1)).breaks("id-never-reused", "client");
    script.client(call("1")).server(sample(1)).is_legal();

    let script = Script::http(V2025_11_25).handshake().post("a", call(1)).json("a", result(1));
    script.clone().post("b", call(1)).breaks("id-never-reused", "client");
    script.delete("d").status("d", 200).handshake().post("b", call(1)).is_legal();
}

#[test]
fn a_stateless_id_is_free_once_it_is_answered() {
    let script = Script::stdio(V2026_07_28).handshake().client(call(1));
    script.clone().client(call(1)).breaks("id-unique-in-flight", "client");
    script.clone().client(cancel(1)).client(call(1)).warns("id-unique-in-flight", "client");
    script.server(result(1)).client(call(1)).is_legal();
}

#[test]
fn stateless_clients_may_have_the_same_ids() {
    let script = Script::http(V2026_07_28).handshake().post("a", call(1));
    script.clone().post("b", call(1)).breaks("id-unique-in-flight", "client");
    script.clone().handshake().post("b", call(1)).is_legal();
    script.over_http("other", "server", V2026_07_28).post("b", call(1)).is_legal();
}

#[test]
fn a_response_has_the_id_and_type_of_a_request() {
    let script = Script::stdio(V2025_11_25).handshake().client(call(1)).client(call(2));
    script.clone().server(result("1")).breaks("response-matches-request", "server");
    script.clone().client(result(1)).breaks("response-matches-request", "client");
    script.server(result(2)).server(error(Value::Null, -32700)).server(result(1)).is_legal();
}

#[test]
fn a_response_may_stray_into_the_next_session() {
    let script = Script::http(V2025_11_25).handshake().get("g").stream("g").event("g", sample(1));
    let script = script.delete("d").status("d", 200).end("g").handshake().client(result(1));
    script.ignoring("session-state-dropped").is_legal();
}

#[test]
fn a_request_gets_one_response() {
    let script = Script::stdio(V2025_11_25).handshake().client(call(1)).server(result(1));
    script.server(error(1, -32603)).breaks("response-once", "server");
}

#[test]
fn a_replayed_response_is_not_a_second_one() {
    let script =
        Script::http(V2025_11_25).handshake().post("a", call(1)).stream("a").prime("a", "e1");
    let script =
        script.event_with_id("a", "e2", result(1)).at_once().cut().resume("r", "e1").stream("r");
    script.event_with_id("r", "e2", result(1)).end("r").is_legal();
}

#[test]
fn a_request_is_answered_in_the_end() {
    let script = Script::stdio(V2024_11_05).handshake().client(call(1));
    script.clone().wait(HOUR).breaks("request-answered", "server");
    script.clone().wait(MINUTE).is_legal();
    script.clone().client(cancel(1)).wait(HOUR).is_legal();
    script.clone().crash("server").wait(HOUR).is_legal();
    script.clone().stall("server", HOUR).wait(HOUR).is_legal();
    script.server(sample(1)).wait(HOUR).breaks("request-answered", "client");
}

#[test]
fn an_http_error_a_listen_and_a_task_result_need_no_response() {
    Script::http(V2025_11_25).handshake().post("a", call(1)).status("a", 503).wait(HOUR).is_legal();
    Script::stdio(V2026_07_28)
        .handshake()
        .client(listen(1))
        .server(acknowledged(1))
        .wait(HOUR)
        .is_legal();
    let wait_for_task = request(1, "tasks/result", json!({"taskId": "t"}));
    Script::stdio(V2025_11_25).handshake().client(wait_for_task).wait(HOUR).is_legal();
}

#[test]
fn a_ping_gets_an_empty_result_promptly() {
    let script = Script::stdio(V2024_11_05).handshake().client(call(1)).client(ping(2));
    script.clone().server(result(2)).is_legal();
    script.clone().server(result(1)).wait(HOUR).breaks("ping-answered", "server");
    script
        .clone()
        .wait(MINUTE)
        .server(result(1))
        .server(result(2))
        .breaks("ping-answered", "server");
    script.clone().server(result_with(2, json!({"pong": true}))).breaks("ping-answered", "server");
    script.server(ping(1)).client(error(1, -32601)).breaks("ping-answered", "client");
}

#[test]
fn a_server_that_calls_another_kind_of_service_is_no_proxy_and_must_be_prompt() {
    let script = Script::stdio(V2025_11_25).handshake().over_http("server", "shop", V2025_11_25);
    let script = script.post_text("pay", r#"{"method": "card"}"#).body("pay", 200, "{}");
    let script = script.hop("client", "server").client(ping(1)).wait(MINUTE).server(result(1));
    script.breaks("ping-answered", "server");
}

#[test]
fn a_ping_may_be_held_up_by_a_stall_or_the_link() {
    let script = Script::sse(V2024_11_05).handshake();
    script
        .clone()
        .client(ping(1))
        .stall("server", MINUTE)
        .wait(MINUTE)
        .server(result(1))
        .is_legal();
    script.link(|link| link.hold()).server(ping(1)).wait(HOUR).is_legal();
}

#[test]
fn a_stuck_request_is_cancelled_in_the_end() {
    let script =
        Script::stdio(V2025_11_25).ignoring("request-answered").handshake().client(tracked(1, 1));
    script.clone().wait(HOUR).warns("timeout-then-cancel", "client");
    script.clone().wait(HOUR).client(cancel(1)).is_legal();
    script.clone().wait(HOUR).server(progress(1, 1)).is_legal();
    script.crash("server").wait(HOUR).is_legal();
    Script::stdio(V2025_11_25)
        .ignoring("request-answered")
        .client(initialize(V2025_11_25))
        .wait(HOUR)
        .is_legal();
}

#[test]
fn a_timeout_is_followed_by_a_cancel() {
    let timed_out = |revision| {
        let script = Script::http(revision).ignoring("call-completes").handshake().calls(noted);
        script.post("a", call_with_nonce()).returns(NotedCall::timed_out).hang_up("a")
    };
    timed_out(V2025_11_25).wait(MINUTE).warns("timeout-then-cancel", "client");
    timed_out(V2025_11_25).client(cancel(1)).wait(MINUTE).is_legal();
    timed_out(V2026_07_28).wait(MINUTE).is_legal();
}

#[test]
fn a_refusal_that_never_arrives_is_still_an_answer() {
    let script = Script::sse(V2024_11_05).handshake().post("a", call(1)).end("server to client");
    script.hang_up("a").status("a", 404).wait(HOUR).is_legal();
}

#[test]
fn a_transcript_shows_refusals_and_garbage() {
    let refused =
        Script::http(V2025_11_25).handshake().post("a", call(1)).status("a", 503).transcript();
    assert!(refused.contains("server -> client: HTTP 503\n"), "{refused}");
    let noisy = Script::stdio(V2025_11_25).handshake().server_text("ready\u{1b}\n").transcript();
    assert!(noisy.contains(r#"server -> client: garbage "ready\u{1b}""#), "{noisy}");
}

#[test]
fn an_endpoint_may_be_named_by_a_whole_url() {
    let script = Script::sse(V2024_11_05).get("g").stream("g");
    let script = script.raw("g", "event: endpoint\ndata: http://server:8000/messages?s=1\n\n");
    let posted = script.post("a", initialize(V2024_11_05)).target("/messages?s=1").status("a", 202);
    posted.event("g", welcome(V2024_11_05)).is_legal();
}

#[test]
fn a_ping_that_its_sender_gives_up_on_was_still_ignored() {
    let pinged = || Script::stdio(V2025_11_25).handshake().client(ping(1));
    pinged().wait(MINUTE).client(cancel(1)).breaks("ping-answered", "server");
    pinged().wait(SECOND).client(cancel(1)).wait(MINUTE).is_legal();
    pinged().server(error(1, -32603)).warns("ping-answered", "server");
}

#[test]
fn a_ping_that_was_read_together_with_a_long_call_may_wait_for_it() {
    let both =
        Script::stdio(V2025_11_25).handshake().client_text(&format!("{}\n{}\n", call(1), ping(2)));
    both.wait(MINUTE).server(result(1)).server(result(2)).is_legal();
}

#[test]
fn a_notification_is_not_answered() {
    let script = Script::stdio(V2025_11_25).handshake();
    script.clone().server(error(Value::Null, -32601)).breaks("notification-unanswered", "server");
    let garbled = script.client_text("oops\n").server(error(Value::Null, -32600));
    garbled.breaks("stdio-only-messages", "client");
}

#[test]
fn what_only_some_parsers_refuse_is_a_warning_and_still_an_answer() {
    let called = || Script::stdio(V2025_11_25).handshake().client(call(4));
    called().server(result(4.0)).wait(HOUR).warns("message-well-formed", "server");
    let text =
        |escaped| result_with(4, json!({"text": "?"})).to_string().replace('?', escaped) + "\n";
    called().server_text(&text(r"cut \ud83d")).wait(HOUR).warns("message-well-formed", "server");
    called().server_text(&text(r"\ud83d\ude00 \\ud83d")).wait(HOUR).is_legal();
}

#[test]
fn params_are_an_object_or_absent() {
    let script = Script::stdio(V2025_11_25).handshake();
    script.server(log("info").with("/params", Value::Null)).breaks("message-well-formed", "server");
}

#[test]
fn a_batch_is_accepted_in_its_revision_and_not_sent_before_it() {
    let batch = json!([ping(1), ping(2)]);
    Script::stdio(V2024_11_05)
        .handshake()
        .client(batch.clone())
        .breaks("batch-only-in-b", "client");
    let posted = Script::http(V2025_03_26).handshake().post("a", batch);
    posted.clone().status("a", 400).warns("batch-accepted", "server");
    posted.json("a", json!([result(1), result(2)])).is_legal();
}
