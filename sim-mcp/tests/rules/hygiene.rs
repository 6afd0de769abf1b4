//! The hygiene of servers and clients.

use sim_mcp::check::NotedCall;

use crate::messages::*;

fn session() -> Script {
    Script::http(V2025_06_18).handshake()
}

#[test]
fn a_servers_request_is_not_dropped() {
    let listening = || session().get("g").stream("g");
    listening()
        .event("g", cancel(5))
        .ignoring("cancel-own-request")
        .warns("server-request-reachable", "server");
    listening().event("g", ping(5)).event("g", cancel(5)).is_legal();
    listening().hang_up("g").event("g", ping(5)).warns("server-request-reachable", "server");
    listening().hang_up("g").at_once().event("g", ping(5)).is_legal();
}

/// Three steps of progress were sent on a stream that was then cut, and resumed after the first.
fn resumed() -> Script {
    let script = session()
        .calls(|| NotedCall::request("tools/call", &json!({})))
        .post("a", tracked(1, "p"))
        .stream("a");
    let script = step(script, "a", 1).link(|link| link.hold());
    step(step(script, "a", 2), "a", 3).cut().link(|link| link.release()).resume("r", "e1")
}

fn step(script: Script, stream: &str, number: u8) -> Script {
    script.event_with_id(stream, &format!("e{number}"), progress("p", number))
}

fn replaying(numbers: &[u8]) -> Script {
    numbers.iter().fold(resumed().stream("r"), |script, number| step(script, "r", *number))
}

#[test]
fn a_resumed_stream_has_no_gap_repeat_or_swap() {
    replaying(&[2, 3, 4]).is_legal();
    replaying(&[2]).is_legal();
    resumed().status("r", 400).is_legal();
    for numbers in [&[1, 2, 3][..], &[2, 2, 3], &[3, 2], &[2, 4], &[4]] {
        replaying(numbers).ignoring("replay-after-cursor").breaks("replay-complete", "server");
    }
    replaying(&[]).end("r").breaks("replay-complete", "server");
}

#[test]
fn a_result_lost_in_a_disconnect_is_the_servers_only_if_it_accepts_the_resumption() {
    let hangs = |script: Script| {
        script.wait(HOUR).ignoring("request-answered").ignoring("timeout-then-cancel")
    };
    hangs(replaying(&[2, 3]).end("r").resume("s", "e3").stream("s").end("s"))
        .breaks("call-settles", "server");
    hangs(resumed().status("r", 400)).breaks("call-settles", "client");
    resumed().status("r", 400).returns(|call| call.failed("400")).is_legal();
}

#[test]
fn a_server_may_end_an_idle_session_and_not_a_busy_one() {
    let calling = |script: Script| {
        script.calls(|| NotedCall::request("tools/call", &json!({}))).post("a", call(1))
    };
    let fails = |script: Script| script.returns(|call| call.failed("404"));
    fails(calling(session().wait(5 * MINUTE)).status("a", 404)).is_legal();
    fails(calling(session()).status("a", 404)).breaks("call-completes", "server");
    let ended = calling(session())
        .stream("a")
        .prime("a", "e1")
        .wait(5 * MINUTE)
        .end("a")
        .resume("r", "e1")
        .status("r", 404);
    fails(ended.clone()).breaks("call-completes", "server");
    ended
        .wait(HOUR)
        .ignoring("request-answered")
        .ignoring("timeout-then-cancel")
        .breaks("call-settles", "server");
}

#[test]
fn a_request_that_crosses_the_close_of_an_idle_connection_is_nobodys_fault() {
    let body = call(2).to_string();
    let head = format!(
        "POST /mcp HTTP/1.1\r\naccept: application/json, text/event-stream\r\n{SESSION}: s1\r\n{VERSION}: {V2025_06_18}"
    );
    let again = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let script = session()
        .post("server", call(1))
        .json("server", result(1))
        .calls(|| NotedCall::request("tools/call", &json!({})));
    script
        .client_text(&again)
        .at_once()
        .abort("server")
        .returns(|call| call.failed("reset"))
        .is_legal();
}

#[test]
fn cancelling_a_call_cancels_its_nested_requests() {
    let asked = |script: Script| {
        script.post("a", call(1)).stream("a").event("a", sample(5)).client(cancel(1)).end("a")
    };
    let cancelled = || asked(session().get("g").stream("g"));
    cancelled().wait(MINUTE).warns("nested-request-cancelled", "server");
    cancelled().event("g", cancel(5)).wait(MINUTE).is_legal();
    cancelled().client(result(5)).wait(MINUTE).is_legal();
    asked(session()).wait(MINUTE).is_legal();
}

#[test]
fn a_party_keeps_reading_while_a_handler_waits() {
    let busy = || {
        Script::stdio(V2025_06_18)
            .handshake()
            .client(call(1))
            .stop_reading("server")
            .client(call(2))
    };
    busy().wait(MINUTE).warns("no-head-of-line-block", "server");
    busy().server(result(1)).wait(MINUTE).is_legal();
    Script::stdio(V2025_06_18)
        .handshake()
        .client(call(1))
        .stall("server", HOUR)
        .client(call(2))
        .wait(MINUTE)
        .is_legal();
}

#[test]
fn streams_close_when_their_session_or_request_is_over() {
    let deleted = || session().get("g").stream("g").delete("d").status("d", 200);
    deleted().wait(2 * MINUTE).warns("streams-released", "server");
    deleted().wait(30 * SECOND).end("g").wait(2 * MINUTE).is_legal();
    session()
        .post("a", call(1))
        .stream("a")
        .client(cancel(1))
        .wait(2 * MINUTE)
        .warns("streams-released", "server");
}

#[test]
fn a_cancelled_call_may_keep_its_connection_for_as_long_as_its_work_takes() {
    let cancelled = |script: Script| script.post("b", call(2)).client(cancel(2));
    cancelled(session()).wait(2 * MINUTE).hang_up("b").warns("streams-released", "server");
    cancelled(session()).wait(SECOND).hang_up("b").wait(2 * MINUTE).is_legal();
    let slow = session().post("a", call(1)).wait(5 * MINUTE).json("a", result(1));
    cancelled(slow).wait(5 * MINUTE).hang_up("b").is_legal();
}

#[test]
fn many_404s_lead_to_one_new_session() {
    let lost = || {
        session()
            .post("a", call(1))
            .post("b", call(2))
            .status("a", 404)
            .status("b", 404)
            .handshake()
    };
    lost().is_legal();
    lost().handshake().warns("single-reinitialize", "client");
    lost().post("c", call(3)).status("c", 404).handshake().is_legal();
}

#[test]
fn a_call_that_may_have_run_is_not_repeated() {
    let tagged = |id| call(id).with("/params/arguments/job", "nonce-client-1");
    let retried = |script: Script| script.post("a", tagged(2)).cut().post("b", tagged(3));
    retried(session()).warns("no-blind-retry", "client");
    session().post("a", tagged(2)).status("a", 400).post("b", tagged(3)).is_legal();
    let tools = json!({"tools": [{"name": "work", "annotations": {"readOnlyHint": true}}]});
    retried(
        session().post("l", request(1, "tools/list", json!({}))).json("l", result_with(1, tools)),
    )
    .is_legal();
}

#[test]
fn a_new_session_gets_nothing_of_the_old() {
    let old = || {
        session()
            .get("g")
            .stream("g")
            .event_with_id("g", "e1", ping(5))
            .end("g")
            .post("a", call(1))
            .status("a", 404)
    };
    old()
        .handshake()
        .resume("r", "e1")
        .ignoring("resume-with-last-id")
        .warns("session-state-dropped", "client");
    old().handshake().client(result(5)).warns("session-state-dropped", "client");
    old().handshake().get("h").is_legal();
}

#[test]
fn a_client_stops_reconnecting_when_there_is_no_point() {
    session().get("g").status("g", 405).wait(SECOND).get("h").warns("reconnect-bounded", "client");
    let answered =
        session().post("a", call(1)).stream("a").event_with_id("a", "e1", result(1)).end("a");
    answered.wait(SECOND).resume("r", "e1").warns("reconnect-bounded", "client");
}

#[test]
fn a_client_backs_off() {
    let attempts = |pause| {
        (0..10).fold(session(), |script, _| script.get("g").stream("g").end("g").wait(pause))
    };
    attempts(SECOND / 100).warns("reconnect-bounded", "client");
    attempts(SECOND).is_legal();
}

#[test]
fn a_client_that_saw_a_stream_die_does_not_wait_for_its_timeout() {
    let streaming = || session().post("a", call(1)).stream("a");
    for dead in [streaming().cut(), session().post("a", call(1)).status("a", 500)] {
        dead.clone().wait(MINUTE).client(cancel(1)).breaks("acts-on-stream-end", "client");
        let failed = dead.clone().ignoring("no-crash").wait(MINUTE).exit("client", 1);
        failed.breaks("acts-on-stream-end", "client");
        dead.clone().wait(SECOND).client(cancel(1)).is_legal();
        dead.clone().wait(MINUTE).post("b", call(2)).is_legal();
        dead.stall("client", MINUTE).wait(MINUTE).client(cancel(1)).is_legal();
    }
    let resumable = || streaming().prime("a", "e1").cut();
    resumable().wait(20 * SECOND).client(cancel(1)).is_legal();
    resumable().wait(MINUTE).client(cancel(1)).breaks("acts-on-stream-end", "client");
    resumable().resume("r", "e1").stream("r").wait(MINUTE).client(cancel(1)).is_legal();
    let deferred = session().post("a", call(1)).status("a", 429).header("retry-after", "90");
    deferred.wait(MINUTE).client(cancel(1)).is_legal();
}

#[test]
fn a_noted_call_shows_how_long_it_waited_after_its_pipe_closed() {
    let script = Script::stdio(V2025_06_18).ignoring("call-completes").handshake().calls(noted);
    let dead = script.client(call_with_nonce()).crash("server");
    dead.clone().wait(MINUTE).returns(NotedCall::timed_out).breaks("acts-on-stream-end", "client");
    dead.returns(|call| call.failed("exited")).wait(MINUTE).is_legal();
}
