//! Which stream carries what.

use sim_mcp::Revision;

use crate::messages::*;

/// Two calls with progress tokens, on the streams `a` and `b`.
fn two_calls(revision: Revision) -> Script {
    let script = Script::http(revision).handshake().post("a", tracked(1, 1)).stream("a");
    script.post("b", tracked(2, 2)).stream("b")
}

/// A call on the stream `a`, beside the standalone stream `g`.
fn call_and_get() -> Script {
    Script::http(V2025_06_18).handshake().get("g").stream("g").post("a", tracked(1, 1)).stream("a")
}

#[test]
fn a_response_uses_the_stream_of_its_request() {
    two_calls(V2025_06_18).event("b", result(1)).warns("response-on-own-stream", "server");
    two_calls(V2026_07_28).event("b", result(1)).breaks("response-on-own-stream", "server");
    two_calls(V2025_06_18).post("c", cancel(1)).at_once().event("b", result(1)).is_legal();
}

#[test]
fn a_get_carries_a_response_only_when_it_resumes() {
    call_and_get().event("g", result(1)).breaks("no-response-on-get", "server");
    let script = call_and_get().event_with_id("a", "e1", progress(1, 1)).cut();
    script.resume("r", "e1").stream("r").event("r", result(1)).end("r").is_legal();
}

#[test]
fn a_post_stream_carries_only_its_own_progress() {
    two_calls(V2025_06_18).event("b", progress(1, 1)).warns("post-stream-related", "server");
    two_calls(V2026_07_28).event("b", progress(1, 1)).breaks("post-stream-related", "server");
    two_calls(V2025_06_18).event("a", progress(1, 1)).event("b", log("info")).is_legal();
}

#[test]
fn the_standalone_stream_carries_nothing_of_a_running_call() {
    call_and_get().event("g", progress(1, 1)).warns("get-stream-unrelated", "server");
    let asked = call_and_get().event("g", sample(1)).post("b", result(1));
    asked.clone().wait(SECOND / 1000).event("a", result(1)).warns("get-stream-unrelated", "server");
    asked.wait(SECOND).event("a", result(1)).event("g", tools_changed()).is_legal();
}

#[test]
fn the_progress_of_a_task_may_use_any_stream() {
    let task = tracked(1, 1).with("/params/task", json!({}));
    let script =
        Script::http(V2025_11_25).handshake().get("g").stream("g").post("a", task).stream("a");
    let script = script.ignoring("task-negotiated");
    let script = script.post("b", request(2, "tasks/result", json!({"taskId": "t"}))).stream("b");
    script.event("g", progress(1, 1)).event("b", progress(1, 2)).is_legal();
}

#[test]
fn a_message_goes_on_one_stream() {
    call_and_get().event("a", sample(1)).event("g", sample(1)).breaks("no-broadcast", "server");
    let script = call_and_get().event_with_id("a", "e1", log("info"));
    script.clone().event_with_id("g", "e1", log("info")).breaks("no-broadcast", "server");
    script.event_with_id("g", "e2", log("info")).is_legal();
    let script = call_and_get().ignoring("get-stream-unrelated").event("a", progress(1, 1));
    script.at_once().event("g", progress(1, 1)).breaks("no-broadcast", "server");
}

#[test]
fn each_session_may_get_the_same_message() {
    let script =
        call_and_get().over_http("other", "server", V2025_06_18).handshake().get("h").stream("h");
    script.event("g", ping(1)).event("h", ping(1)).is_legal();
}

#[test]
fn a_stream_stays_open_until_its_response() {
    call_and_get().end("a").warns("no-early-close", "server");
    call_and_get().client(cancel(1)).end("a").is_legal();
    call_and_get().delete("d").end("a").is_legal();
    call_and_get().cut().is_legal();
    let polled = |revision| two_calls(revision).raw("a", "id: e1\nretry: 5\ndata:\n\n").end("a");
    polled(V2025_06_18).warns("no-early-close", "server");
    polled(V2025_11_25).is_legal();
}

#[test]
fn a_stream_ends_after_its_last_response() {
    call_and_get().event("a", result(1)).wait(MINUTE).warns("close-after-response", "server");
    call_and_get().event("a", result(1)).end("a").wait(MINUTE).is_legal();
    let script =
        Script::http(V2025_03_26).handshake().post("a", json!([call(1), call(2)])).stream("a");
    script.event("a", result(1)).wait(MINUTE).event("a", result(2)).end("a").is_legal();
}

#[test]
fn the_refusal_of_a_resuming_get_is_not_on_its_stream() {
    let script = call_and_get().event_with_id("g", "e1", log("info")).end("g").resume("r", "e1");
    script.body("r", 404, error(Value::Null, -32600)).is_legal();
}
