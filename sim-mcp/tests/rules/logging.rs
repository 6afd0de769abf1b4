//! Log messages.

use crate::messages::*;

fn set_level(id: i64, level: &str) -> Value {
    request(id, "logging/setLevel", json!({"level": level}))
}

#[test]
fn nothing_is_logged_below_the_level() {
    let script =
        Script::stdio(V2025_11_25).handshake().server(log("debug")).client(set_level(1, "error"));
    let set = script.clone().server(log("debug")).server(result(1));
    set.clone().server(log("error")).server(log("alert")).is_legal();
    set.server(log("warning")).warns("log-level-honoured", "server");
    script
        .client(set_level(2, "debug"))
        .server(result(2))
        .server(result(1))
        .server(log("info"))
        .is_legal();
}

fn verbose(id: i64) -> Value {
    call(id).with_meta("logLevel", "debug")
}

#[test]
fn on_stdio_some_open_request_has_asked_for_logs() {
    let script = Script::stdio(V2026_07_28).handshake().client(call(1));
    script.clone().server(log("info")).breaks("log-only-on-request", "server");
    let asked = script.client(verbose(2));
    asked.clone().server(log("info")).server(result(2)).is_legal();
    asked.server(result(2)).server(log("info")).breaks("log-only-on-request", "server");
}

#[test]
fn over_http_a_log_is_on_the_stream_that_asked() {
    let script = Script::http(V2026_07_28)
        .handshake()
        .post("a", call(1))
        .stream("a")
        .post("b", verbose(2))
        .stream("b");
    script.clone().event("a", log("info")).breaks("log-only-on-request", "server");
    script.event("b", log("info")).event("b", result(2)).is_legal();
}
