//! Progress.

use crate::messages::*;

fn running() -> Script {
    Script::stdio(V2025_11_25).handshake().client(tracked(1, "t"))
}

#[test]
fn a_token_is_unique_among_active_requests() {
    running().client(tracked(2, "t")).breaks("progress-token-unique", "client");
    running().client(tracked(2, true)).breaks("progress-token-unique", "client");
    running().server(result(1)).client(tracked(2, "t")).is_legal();
    running().server(sample(1).with("/params/_meta/progressToken", "t")).is_legal();
}

#[test]
fn progress_names_a_token_that_was_supplied() {
    running().server(progress("other", 1)).breaks("progress-token-known", "server");
    running().client(cancel(1)).at_once().server(progress("t", 1)).is_legal();
}

#[test]
fn progress_rises() {
    let script = running().server(progress("t", 1));
    script.clone().server(progress("t", 1)).breaks("progress-increases", "server");
    script
        .server(progress("t", 1.5))
        .server(progress("t", 90).with("/params/total", 99))
        .is_legal();
}

#[test]
fn progress_of_a_cancelled_request_may_meet_its_token_in_use_again() {
    let script =
        running().server(progress("t", 7)).client(cancel(1)).at_once().client(tracked(2, "t"));
    script.at_once().server(progress("t", 8)).server(progress("t", 1)).is_legal();
}

#[test]
fn replayed_progress_does_not_fall() {
    let script = Script::http(V2025_06_18).handshake().post("a", tracked(1, "t")).stream("a");
    let script = script.event_with_id("a", "e1", progress("t", 1)).link(|link| link.hold());
    let script = script.event_with_id("a", "e2", progress("t", 2)).event_with_id(
        "a",
        "e3",
        progress("t", 3),
    );
    let script = script.cut().link(|link| link.repair()).resume("r", "e1").stream("r");
    script
        .event_with_id("r", "e2", progress("t", 2))
        .event_with_id("r", "e3", progress("t", 3))
        .is_legal();
}

#[test]
fn posts_have_an_order_only_if_one_waited_for_the_other() {
    let asked = sample(1).with("/params/_meta/progressToken", "t");
    let script = Script::sse(V2024_11_05).handshake().server(asked).post("a", progress("t", 2));
    script.clone().status("a", 202).client(progress("t", 1)).breaks("progress-increases", "client");
    script.at_once().post("b", progress("t", 1)).is_legal();
}

#[test]
fn progress_stops_at_the_response() {
    running()
        .server(result(1))
        .at_once()
        .server(progress("t", 1))
        .breaks("progress-stops", "server");
}

#[test]
fn progress_may_wait_for_a_stream_to_open() {
    let script = Script::http(V2025_06_18).handshake().post("a", tracked(1, "t"));
    script
        .clone()
        .json("a", result(1))
        .get("g")
        .stream("g")
        .event("g", progress("t", 1))
        .is_legal();
    let script = script.get("g").stream("g").json("a", result(1));
    script.event("g", progress("t", 1)).breaks("progress-stops", "server");
}

#[test]
fn a_task_reports_progress_after_its_response() {
    let script = crate::tasks::declared().client(tracked(1, "t").with("/params/task", json!({})));
    script
        .server(result_with(1, json!({"task": crate::tasks::about("working")})))
        .server(progress("t", 1))
        .is_legal();
}
