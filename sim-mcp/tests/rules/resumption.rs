//! Event ids, polling and resumed streams.

use crate::messages::*;

/// A call on the stream `a`, primed with `e1`.
fn primed() -> Script {
    Script::http(V2025_11_25).handshake().post("a", tracked(1, 1)).stream("a").prime("a", "e1")
}

/// The same after the server has closed the connection, asking for a second's wait.
fn polled() -> Script {
    primed().raw("a", "retry: 1000\n\n").end("a")
}

/// The same with progress in `e2` and `e3`.
fn advanced() -> Script {
    primed().event_with_id("a", "e2", progress(1, 1)).event_with_id("a", "e3", progress(1, 2))
}

#[test]
fn an_event_id_is_unique_in_its_session() {
    primed().post("b", call(2)).stream("b").prime("b", "e1").breaks("event-id-unique", "server");
    advanced().event_with_id("a", "e3", result(1)).breaks("event-id-unique", "server");
    primed().event_with_id("a", "0", log("info")).event("a", result(1)).is_legal();
    primed().cut().resume("r", "e1").stream("r").prime("r", "e1").is_legal();
}

#[test]
fn a_resumable_stream_is_primed() {
    let script = Script::http(V2025_11_25).handshake().post("a", call(1));
    script
        .clone()
        .stream("a")
        .event_with_id("a", "e1", result(1))
        .warns("priming-event-first", "server");
    script.clone().stream("a").event("a", result(1)).is_legal();
    script
        .json("a", result(1))
        .get("g")
        .stream("g")
        .event_with_id("g", "e1", log("info"))
        .is_legal();
}

#[test]
fn retry_precedes_a_polling_close() {
    primed().end("a").warns("retry-before-close", "server");
    polled().wait(SECOND * 2).resume("r", "e1").stream("r").end("r").is_legal();
    primed().cut().is_legal();
}

#[test]
fn a_client_waits_as_long_as_retry_says() {
    polled().resume("r", "e1").breaks("retry-respected", "client");
    polled().post("b", call(2)).get("g").wait(MINUTE).resume("r", "e1").is_legal();
    let script = primed().link(|link| link.hold()).raw("a", "retry: 1000\n\n").end("a");
    script.cut().link(|link| link.repair()).resume("r", "e1").is_legal();
}

#[test]
fn a_client_resumes_from_the_last_id_that_it_received() {
    advanced().cut().resume("r", "e2").warns("resume-with-last-id", "client");
    advanced().at_once().cut().resume("r", "e2").is_legal();
    advanced().cut().wait(HOUR).is_legal();
}

#[test]
fn a_client_comes_back_after_a_polling_close() {
    polled().wait(HOUR).warns("resume-with-last-id", "client");
    polled().client(cancel(1)).wait(HOUR).is_legal();
}

#[test]
fn a_resumed_stream_carries_nothing_of_another() {
    let script = primed().post("b", call(2)).stream("b").prime("b", "f1").event_with_id(
        "b",
        "f2",
        log("info"),
    );
    let script = script.cut().resume("r", "e1").stream("r");
    script.clone().event_with_id("r", "f2", log("info")).breaks("replay-same-stream", "server");
    script.clone().event_with_id("r", "f3", result(2)).breaks("replay-same-stream", "server");
    script.event_with_id("r", "e2", result(1)).is_legal();
}

#[test]
fn a_stream_may_be_resumed_while_its_old_connection_looks_open() {
    primed().resume("r", "e1").stream("r").event_with_id("r", "e2", result(1)).end("r").is_legal();
}

#[test]
fn a_replay_starts_after_the_cursor() {
    let script = advanced().at_once().cut().resume("r", "e2").stream("r");
    let repeated =
        script.clone().ignoring("replay-complete").event_with_id("r", "e2", progress(1, 1));
    repeated.breaks("replay-after-cursor", "server");
    let script = script.event_with_id("r", "e3", progress(1, 2)).at_once().cut();
    script.resume("s", "e2").stream("s").event_with_id("s", "e3", progress(1, 2)).is_legal();
}

#[test]
fn a_broken_stateless_request_is_sent_again_under_a_new_id() {
    let broken = Script::http(V2026_07_28).handshake().post("a", call(1)).stream("a").cut();
    broken.clone().post("b", call(1)).breaks("reissue-with-new-id", "client");
    broken.clone().post("b", call(1).with("/id", 2)).wait(MINUTE).is_legal();
    broken.clone().post("b", call(2)).wait(MINUTE).warns("reissue-with-new-id", "client");
    broken.handshake().post("b", call(1)).is_legal();
}

#[test]
fn a_stream_that_never_reached_the_client_did_not_break() {
    let script =
        Script::http(V2026_07_28).handshake().post("a", call(1)).stream("a").at_once().cut();
    script.post("b", call(2)).wait(MINUTE).is_legal();
}

#[test]
fn a_client_that_keeps_coming_back_is_owed_its_response() {
    let script = polled().wait(MINUTE).resume("r", "e1").stream("r").end("r");
    script.wait(HOUR).breaks("request-answered", "server");
}

#[test]
fn an_empty_id_is_no_cursor() {
    let script = Script::http(V2025_11_25).handshake().post("a", call(1)).stream("a");
    script.event_with_id("a", "", result(1)).end("a").is_legal();
}

#[test]
fn retry_holds_from_its_own_line_and_for_later_connections() {
    let unfinished = || primed().raw("a", "retry: 1000\n").end("a");
    unfinished().wait(2 * SECOND).resume("r", "e1").is_legal();
    unfinished().resume("r", "e1").breaks("retry-respected", "client");
    let again = polled().wait(2 * SECOND).resume("r", "e1").stream("r").end("r");
    again.resume("s", "e1").breaks("retry-respected", "client");
}

#[test]
fn event_ids_are_unique_for_a_client_that_has_no_session() {
    let script = Script::http(V2025_03_26)
        .post("i", initialize(V2025_03_26))
        .json("i", welcome(V2025_03_26))
        .client(initialized());
    let answer = |script: Script, id: i64, event| {
        script.post("a", call(id)).stream("a").event_with_id("a", event, result(id)).end("a")
    };
    answer(answer(script.clone(), 1, "e1"), 2, "e1").breaks("event-id-unique", "server");
    answer(answer(script, 1, "e1"), 2, "e2").is_legal();
}
