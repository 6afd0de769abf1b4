//! Endpoints, statuses and content types.

use crate::messages::*;

fn session() -> Script {
    Script::http(V2025_11_25).handshake()
}

#[test]
fn the_endpoint_event_opens_the_stream() {
    let script = Script::sse(V2024_11_05).get("g").target("/sse").stream("g");
    let endpoint = "event: endpoint\ndata: /messages\n\n";
    script
        .clone()
        .event("g", log("info"))
        .raw("g", endpoint)
        .breaks("endpoint-event-first", "server");
    script.raw("g", ": hello\n\nretry: 5\n\n").raw("g", endpoint).is_legal();
}

#[test]
fn posts_go_to_the_endpoint() {
    let script = Script::sse(V2024_11_05).handshake();
    script
        .clone()
        .post("a", call(1))
        .target("/messages")
        .status("a", 400)
        .breaks("post-to-endpoint", "client");
    script.cut().at_once().post("a", call(1)).status("a", 404).is_legal();
}

#[test]
fn accept_lists_what_the_server_may_answer_with() {
    session()
        .post("a", call(1))
        .header("accept", "application/json")
        .breaks("accept-header", "client");
    session().get("g").without("accept").breaks("accept-header", "client");
    let accept = "text/html, Text/Event-Stream;q=0.9,application/json";
    session().post("a", call(1)).header("accept", accept).delete("d").is_legal();
}

#[test]
fn a_notification_gets_an_empty_202_or_an_error() {
    let script = session().post("a", notification("roots/list_changed", json!({})));
    script.clone().status("a", 200).breaks("non-request-gets-202", "server");
    script.clone().body("a", 202, "Accepted").breaks("non-request-gets-202", "server");
    script.clone().body("a", 400, error(Value::Null, -32600)).is_legal();
    script.wait(MINUTE).status("a", 202).is_legal();
}

#[test]
fn a_request_gets_json_or_a_stream_or_an_error() {
    let script = session().post("a", call(1));
    script.clone().status("a", 202).breaks("request-gets-json-or-sse", "server");
    let mislabelled = script.clone().json("a", result(1)).header("content-type", "text/plain");
    mislabelled.breaks("request-gets-json-or-sse", "server");
    script.body("a", 502, "Bad Gateway").header("content-type", "text/html").is_legal();
}

#[test]
fn a_get_gets_a_stream_or_405() {
    let script = session().get("g");
    script.clone().status("g", 200).breaks("get-gets-sse-or-405", "server");
    script.clone().status("g", 204).breaks("get-gets-sse-or-405", "server");
    script.clone().status("g", 409).warns("get-gets-sse-or-405", "server");
    let broken = script.clone().stream("g").cut();
    broken.clone().get("h").status("h", 409).warns("get-gets-sse-or-405", "server");
    broken.wait(MINUTE).get("h").status("h", 409).breaks("get-gets-sse-or-405", "server");
    script
        .clone()
        .status("g", 404)
        .post("a", call(1))
        .json("a", result(1))
        .breaks("get-gets-sse-or-405", "server");
    for status in [400, 403, 404, 405] {
        script.clone().status("g", status).is_legal();
    }
}

#[test]
fn a_foreign_origin_is_refused() {
    let from = |revision, origin| {
        Script::http(revision).handshake().post("a", call(1)).header("origin", origin)
    };
    let foreign = "https://rebound.invalid";
    from(V2025_03_26, foreign).json("a", result(1)).breaks("origin-checked", "server");
    from(V2025_11_25, foreign).status("a", 400).breaks("origin-checked", "server");
    from(V2025_06_18, foreign).status("a", 400).is_legal();
    from(V2025_11_25, foreign).status("a", 403).is_legal();
    from(V2025_11_25, "http://localhost:3000").json("a", result(1)).is_legal();
}

#[test]
fn a_sound_get_in_a_live_session_gets_no_other_error() {
    let goes_on = |script: Script| script.post("a", call(1)).json("a", result(1));
    for status in [400, 500, 501] {
        goes_on(session().get("g").status("g", status)).breaks("get-gets-sse-or-405", "server");
    }
    let second = session().get("f").stream("f").get("g").status("g", 400);
    goes_on(second).warns("get-gets-sse-or-405", "server");
    goes_on(session().resume("g", "e1").status("g", 400)).is_legal();
    let early = Script::http(V2025_11_25)
        .greet(initialize(V2025_11_25), welcome(V2025_11_25))
        .get("g")
        .status("g", 400);
    goes_on(early.client(initialized())).is_legal();
}

#[test]
fn no_other_error_stands_for_403() {
    let foreign = || session().post("a", call(1)).header("origin", "https://rebound.invalid");
    foreign().status("a", 500).breaks("origin-checked", "server");
    foreign().status("a", 429).is_legal();
}

#[test]
fn a_stateless_stream_asks_proxies_not_to_buffer_it() {
    let streamed = |revision| Script::http(revision).handshake().post("a", call(1)).stream("a");
    streamed(V2026_07_28).without("x-accel-buffering").warns("buffering-disabled", "server");
    streamed(V2026_07_28).is_legal();
    streamed(V2025_11_25).without("x-accel-buffering").is_legal();
}
