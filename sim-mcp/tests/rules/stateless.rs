//! Stateless requests and results, and the way between the eras.

use crate::messages::*;

fn modern() -> Script {
    Script::stdio(V2026_07_28).handshake()
}

#[test]
fn requests_go_one_way() {
    modern().server(sample(1)).client(error(1, -32601)).breaks("one-way-requests", "server");
    modern()
        .ignoring("response-matches-request")
        .client(result(1))
        .breaks("one-way-requests", "client");
    let two_eras =
        Script::http(V2026_07_28).handshake().over_http("other", "server", V2025_11_25).handshake();
    two_eras.get("g").stream("g").event("g", sample(1)).client(result(1)).is_legal();
}

#[test]
fn each_request_has_version_and_capabilities() {
    for key in ["protocolVersion", "clientCapabilities"] {
        modern().client(call(1).with_meta(key, Value::Null)).breaks("meta-required", "client");
    }
    modern()
        .client(call(1).with_meta("clientCapabilities", json!({})))
        .client(cancel(1))
        .is_legal();
}

#[test]
fn a_result_has_a_known_type() {
    let typed = |kind: Value| result(1).with("/result/resultType", kind);
    modern().client(call(1)).server(typed(Value::Null)).breaks("result-fields", "server");
    let unasked = modern().client(call(1)).server(typed(json!("task")));
    unasked.ignoring("task-well-formed").breaks("result-fields", "server");
    let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    modern()
        .client(call(1).with_meta("clientCapabilities", tasks))
        .server(typed(json!("task")))
        .ignoring("task-well-formed")
        .is_legal();
}

#[test]
fn a_complete_read_has_cache_hints() {
    let script = modern().client(request(1, "resources/read", json!({"uri": "test://a"})));
    let read = cacheable(1, json!({"contents": []}));
    script.clone().server(read.clone().with("/result/ttlMs", -1)).breaks("result-fields", "server");
    script
        .clone()
        .server(read.clone().with("/result/cacheScope", "all"))
        .breaks("result-fields", "server");
    script.clone().server(read).is_legal();
    script
        .server(result_with(1, json!({"resultType": "input_required", "requestState": "s"})))
        .is_legal();
}

#[test]
fn an_older_server_may_answer_a_stateless_request_its_own_way() {
    let untyped = result(1).with("/result/resultType", Value::Null);
    let script = Script::stdio(V2026_07_28).client(discover(0)).server(error(0, -32002));
    script.client(call(1)).server(log("info")).server(ping(1)).server(untyped).is_legal();
}

#[test]
fn reserved_error_codes_are_left_alone() {
    let failing = |code| modern().client(call(1)).server(error(1, code));
    for code in [-32002, -32042, -32023] {
        failing(code).breaks("error-code-range", "server");
    }
    failing(-32000).warns("error-code-range", "server");
    failing(-32603).is_legal();
}

fn unsupported(id: i64, supported: Value) -> Value {
    error(id, -32022).with("/error/data", json!({"supported": supported, "requested": V2026_07_28}))
}

#[test]
fn discovery_is_served() {
    let script = Script::stdio(V2026_07_28).client(call(1)).server(result(1));
    script.is_legal();
    let script = script.client(discover(2));
    script.clone().server(error(2, -32601)).breaks("discover-served", "server");
    script.clone().server(cacheable(2, json!({}))).breaks("discover-served", "server");
    script.server(unsupported(2, json!(["2027-01-01"]))).is_legal();
}

#[test]
fn earlier_requests_lend_no_context() {
    let script = modern()
        .ignoring("meta-required")
        .client(call(1).with_meta("clientCapabilities", Value::Null));
    script.clone().server(result(1)).breaks("no-connection-state", "server");
    script.server(error(1, -32602)).is_legal();
}

#[test]
fn a_stateless_server_has_no_trace_of_sessions() {
    let script = Script::http(V2026_07_28).handshake();
    let answered = script.clone().post("a", call(1)).json("a", result(1));
    answered.header(SESSION, "s1").warns("no-session-artifacts", "server");
    script.clone().get("g").stream("g").warns("no-session-artifacts", "server");
    script.clone().delete("d").status("d", 405).is_legal();
    script.over_http("other", "server", V2025_11_25).handshake().get("g").stream("g").is_legal();
}

#[test]
fn a_client_falls_back_only_from_an_older_server() {
    let probed = Script::stdio(V2025_11_25).client(discover(1));
    probed.clone().server(discovered(1)).handshake().warns("era-fallback", "client");
    probed
        .clone()
        .server(unsupported(1, json!(["2027-01-01"])))
        .handshake()
        .warns("era-fallback", "client");
    probed.clone().server(unsupported(1, json!([V2025_11_25]))).handshake().is_legal();
    probed
        .wait(MINUTE)
        .client(initialize(V2025_11_25))
        .server(discovered(1))
        .server(welcome(V2025_11_25))
        .is_legal();
}

#[test]
fn a_client_falls_back_on_any_code() {
    let script =
        Script::stdio(V2025_11_25).client(discover(1)).server(error(1, -32601)).handshake();
    let script = script
        .over_stdio("client", "other", V2025_11_25)
        .client(discover(1))
        .server(error(1, -32602));
    script.clone().wait(MINUTE).breaks("era-fallback", "client");
    script.handshake().wait(MINUTE).is_legal();
}
