//! Cancellation.

use sim_mcp::Revision;

use crate::messages::*;

fn running(revision: Revision) -> Script {
    Script::stdio(revision).handshake().client(tracked(1, "t"))
}

#[test]
fn a_cancel_names_a_request_of_its_sender() {
    running(V2025_11_25).client(cancel(2)).breaks("cancel-own-request", "client");
    running(V2025_11_25).server(cancel(1)).breaks("cancel-own-request", "server");
    running(V2025_06_18).client(cancel(Value::Null)).breaks("cancel-own-request", "client");
    let script = Script::http(V2025_11_25).ignoring("server-request-reachable").handshake();
    script.clone().post("a", call(1)).client(cancel("1")).breaks("cancel-own-request", "client");
    script.get("g").stream("g").event("g", cancel(1)).breaks("cancel-own-request", "server");
}

#[test]
fn a_cancel_may_overtake_its_request_or_outlive_it() {
    let script = Script::http(V2025_11_25).ignoring("server-request-reachable").handshake();
    script.clone().client(cancel(1)).post("a", call(1)).json("a", result(1)).is_legal();
    script.clone().client(cancel(1)).is_legal();
    script
        .post("a", call(1))
        .stream("a")
        .cut()
        .get("g")
        .stream("g")
        .event("g", cancel(7))
        .is_legal();
}

#[test]
fn a_cancel_may_name_a_request_that_never_left_its_queue() {
    let script = Script::stdio(V2025_11_25).handshake().calls(noted);
    script.clone().client(cancel(1)).returns(NotedCall::cancelled).is_legal();
    let sent = script.client(call_with_nonce()).client(cancel(2)).server(result(1));
    sent.returns(NotedCall::cancelled).breaks("cancel-own-request", "client");
}

#[test]
fn a_bridge_maps_the_id_in_a_cancel() {
    let script = Script::new()
        .over_http("client", "proxy", V2025_11_25)
        .handshake()
        .over_stdio("proxy", "server", V2025_11_25)
        .handshake();
    let script = script.hop("client", "proxy").post("a", call(1)).stream("a");
    let script = script.hop("proxy", "server").client(call(1).with("/id", "s1:1"));
    let script = script.hop("client", "proxy").client(cancel(1)).hop("proxy", "server");
    script.clone().client(cancel("s1:1")).is_legal();
    script.ignoring("proxy-maps-ids").client(cancel(1)).breaks("cancel-own-request", "proxy");
}

#[test]
fn a_cancel_may_cross_the_response_but_not_follow_it() {
    running(V2025_11_25).server(result(1)).client(cancel(1)).warns("cancel-in-flight", "client");
    running(V2025_11_25).server(result(1)).at_once().client(cancel(1)).client(cancel(1)).is_legal();
    running(V2025_11_25)
        .stall("client", SECOND)
        .at_once()
        .server(result(1))
        .wait(SECOND)
        .client(cancel(1))
        .is_legal();
}

#[test]
fn a_cancel_may_have_waited_behind_another_post() {
    let script =
        Script::http(V2025_11_25).handshake().post("a", call(1)).stream("a").post("b", call(2));
    let script = script.event("a", result(1)).end("a").json("b", result(2));
    script.clone().wait(SECOND / 1000).client(cancel(1)).is_legal();
    script.client(cancel(1)).warns("cancel-in-flight", "client");
}

#[test]
fn initialize_is_dropped_and_not_cancelled() {
    Script::stdio(V2025_11_25)
        .client(initialize(V2025_11_25))
        .client(cancel(0))
        .breaks("cancel-not-initialize", "client");
    Script::http(V2025_11_25).post("a", initialize(V2025_11_25)).hang_up("a").is_legal();
}

#[test]
fn a_cancelled_request_gets_no_response() {
    running(V2025_11_25).client(cancel(1)).server(result(1)).warns("cancel-no-response", "server");
    running(V2025_11_25).client(cancel(1)).at_once().server(result(1)).is_legal();
    let script = Script::http(V2025_11_25).handshake();
    script
        .clone()
        .client(cancel(1))
        .post("a", call(1))
        .stream("a")
        .event("a", result(1))
        .is_legal();
    let answered = |script: Script| script.client(cancel(1)).stream("a").event("a", result(1));
    let posted = script.clone().post("a", call(1));
    answered(posted.clone()).warns("cancel-no-response", "server");
    answered(posted.at_once()).is_legal();
    script.post("a", call(1)).client(cancel(1)).json("a", error(1, -32603)).is_legal();
}

/// A call on whose stream the server has asked its question 7.
fn asked() -> Script {
    Script::http(V2025_11_25).handshake().post("a", call(1)).stream("a").event("a", sample(7))
}

#[test]
fn an_answer_may_have_waited_behind_a_post_or_missed_a_cancel_on_an_abandoned_stream() {
    asked().event("a", cancel(7)).client(result(7)).warns("cancel-no-response", "client");
    let queued = asked().post("b", call(2)).event("a", cancel(7));
    queued.json("b", result(2)).client(result(7)).is_legal();
    asked().client(cancel(1)).at_once().event("a", cancel(7)).client(result(7)).is_legal();
}

#[test]
fn an_answer_whose_post_broke_was_not_received() {
    let answered = asked().post("b", result(7));
    let cancelled = |script: Script| script.event("a", cancel(7));
    cancelled(answered.clone().status("b", 202)).warns("cancel-in-flight", "server");
    cancelled(answered.abort("b")).is_legal();
}

#[test]
fn a_cancel_may_have_waited_for_the_standalone_stream() {
    let answer = |script: Script| script.client(result(7));
    let open = |script: Script| script.get("g").stream("g");
    answer(open(asked())).event("g", cancel(7)).warns("cancel-in-flight", "server");
    open(answer(asked())).event("g", cancel(7)).is_legal();
}

#[test]
fn a_late_cancel_or_response_is_survived() {
    let crossed =
        running(V2025_11_25).server(result(1)).at_once().client(cancel(1)).wait(SECOND / 1000);
    crossed.clone().server(error(Value::Null, -32602)).breaks("cancel-race-survived", "server");
    let crossed = crossed.ignoring("no-crash");
    crossed.clone().exit("server", 1).breaks("cancel-race-survived", "server");
    crossed.clone().exit("client", 1).breaks("cancel-race-survived", "client");
    crossed.wait(SECOND).exit("server", 1).is_legal();
}

#[test]
fn a_late_cancel_is_not_refused() {
    let script = Script::http(V2025_11_25).handshake().post("a", call(1)).json("a", result(1));
    let script = script.at_once().post("b", cancel(1)).status("b", 500).post("c", call(2));
    script.clone().json("c", result(2)).breaks("cancel-race-survived", "server");
    script.status("c", 500).is_legal();
}

#[test]
fn work_survives_a_dropped_connection() {
    let script =
        Script::http(V2025_11_25).handshake().post("a", call(1)).stream("a").prime("a", "e1");
    let script = script.cut().resume("r", "e1").stream("r");
    script.clone().event("r", error(1, -32800)).warns("disconnect-is-not-cancel", "server");
    script.event("r", error(1, -32603)).is_legal();
}

#[test]
fn a_stateless_server_falls_silent_once_it_knows_of_the_cancel() {
    let cancelled = running(V2026_07_28).client(cancel(1));
    cancelled.clone().at_once().server(result(1)).is_legal();
    cancelled.clone().server(result(1)).warns("silent-after-cancel", "server");
    let script = cancelled.client(call(2)).server(result(2));
    script.server(progress("t", 1)).breaks("silent-after-cancel", "server");
}

#[test]
fn a_stateless_server_falls_silent_once_it_has_seen_the_close() {
    let script = Script::http(V2026_07_28).handshake().post("a", call(1)).stream("a");
    script.clone().hang_up("a").event("a", result(1)).breaks("silent-after-cancel", "server");
    script.clone().hang_up("a").at_once().event("a", result(1)).is_legal();
    script.stop_reading("server").hang_up("a").event("a", result(1)).is_legal();
}

#[test]
fn over_stateless_http_closing_the_stream_is_the_cancel() {
    let script = Script::http(V2026_07_28).handshake().post("a", call(1)).stream("a");
    let left_open = script.clone().ignoring("streams-released").client(cancel(1));
    left_open.wait(MINUTE).breaks("cancel-by-transport", "client");
    script
        .clone()
        .client(cancel(1))
        .hang_up("a")
        .wait(MINUTE)
        .warns("cancel-by-transport", "client");
    script.hang_up("a").abort("a").wait(HOUR).is_legal();
}

#[test]
fn a_stateless_server_cancels_only_a_listen() {
    running(V2026_07_28).server(cancel(1)).breaks("server-cancels-only-listen", "server");
    running(V2026_07_28).client(listen(2)).server(acknowledged(2)).server(cancel(2)).is_legal();
}

#[test]
fn a_stateless_server_is_told_that_the_caller_has_cancelled() {
    let piped = Script::stdio(V2026_07_28)
        .handshake()
        .calls(noted)
        .client(call_with_nonce())
        .returns(NotedCall::cancelled);
    piped.clone().wait(MINUTE).breaks("cancel-by-transport", "client");
    piped.client(cancel(1)).wait(MINUTE).is_legal();
    let posted = Script::http(V2026_07_28)
        .handshake()
        .calls(noted)
        .post("a", call_with_nonce())
        .returns(NotedCall::cancelled);
    posted.clone().wait(MINUTE).breaks("cancel-by-transport", "client");
    posted.hang_up("a").wait(MINUTE).is_legal();
}

#[test]
fn the_outcome_of_the_call_tells_whether_a_response_that_was_read_was_known() {
    let read = Script::stdio(V2025_11_25)
        .handshake()
        .calls(noted)
        .client(call_with_nonce())
        .server(result(1));
    read.clone()
        .returns(NotedCall::succeeded)
        .client(cancel(1))
        .breaks("cancel-in-flight", "client");
    read.returns(NotedCall::cancelled).client(cancel(1)).is_legal();
}

#[test]
fn a_client_that_fails_because_of_its_own_timeout_did_not_die_of_the_late_response() {
    let cancelled = || {
        running(V2025_11_25).ignoring("no-crash").ignoring("cancel-no-response").client(cancel(1))
    };
    let late = |script: Script| script.server(result(1)).wait(SECOND / 1000).exit("client", 1);
    late(cancelled()).breaks("cancel-race-survived", "client");
    let script =
        Script::http(V2025_11_25).ignoring("no-crash").ignoring("cancel-no-response").handshake();
    let leaving = script.post("a", call(1)).stream("a").client(cancel(1)).delete("d");
    leaving.event("a", result(1)).wait(SECOND / 1000).exit("client", 1).is_legal();
}

#[test]
fn a_task_is_not_cancelled_by_a_notification() {
    let asked = || crate::tasks::declared().client(call(1).with("/params/task", json!({})));
    let created = result_with(1, json!({"task": crate::tasks::about("working")}));
    asked().server(created.clone()).client(cancel(1)).warns("cancel-not-task", "client");
    let polled = asked().server(created).client(request(2, "tasks/get", json!({"taskId": "a"})));
    let polled = polled.server(result_with(2, crate::tasks::about("working")));
    polled.client(cancel(1)).breaks("cancel-not-task", "client");
    asked().client(cancel(1)).is_legal();
}
