//! The hygiene of proxies, and whom a call through one is blamed on.

use sim_mcp::check::NotedCall;

use crate::messages::*;

fn tagged(id: impl Into<Value>, nonce: &str) -> Value {
    request(id, "tools/call", json!({"name": "work", "arguments": {"nonce": nonce}}))
}

fn echo(id: impl Into<Value>, nonce: &str) -> Value {
    result_with(id, json!({"content": [{"type": "text", "text": nonce}]}))
}

const ONE: &str = "nonce-client-1";
const TWO: &str = "nonce-other-1";

trait Relay {
    fn front(self) -> Self;
    fn back(self) -> Self;
    fn other(self) -> Self;
}

impl Relay for Script {
    fn front(self) -> Self {
        self.hop("client", "proxy")
    }

    fn back(self) -> Self {
        self.hop("proxy", "server")
    }

    fn other(self) -> Self {
        self.hop("other", "proxy")
    }
}

/// HTTP in front and stdio behind. The client's call 1 is with the server as 7, asking for progress.
fn bridge() -> Script {
    let tracked = |id, token| tagged(id, ONE).with("/params/_meta/progressToken", token);
    let script = Script::new().over_http("client", "proxy", V2025_06_18).handshake();
    let script = script.over_stdio("proxy", "server", V2025_06_18).handshake();
    script.front().post("a", tracked(1, "p")).stream("a").back().client(tracked(7, "q"))
}

/// [`bridge`], with a second client whose call 1 the proxy has read.
fn shared() -> Script {
    bridge()
        .over_http("other", "proxy", V2025_06_18)
        .handshake()
        .post("b", tagged(1, TWO))
        .stream("b")
        .back()
}

/// HTTP on both sides, with one session id.
fn transparent() -> Script {
    let ask = |script: Script, name| script.post(name, initialize(V2025_06_18));
    let greet = |script: Script, name| script.json(name, welcome(V2025_06_18)).header(SESSION, "s");
    let script = ask(Script::new().over_http("client", "proxy", V2025_06_18), "i").over_http(
        "proxy",
        "server",
        V2025_06_18,
    );
    let script = greet(greet(ask(script, "j"), "j"), "i");
    let script =
        script.front().post("n", initialized()).joined().back().post("m", initialized()).joined();
    script.status("m", 202).status("n", 202)
}

trait Joined {
    /// The last request is part of the session of [`transparent`].
    fn joined(self) -> Self;
    fn both_post(self, message: Value) -> Self;
    fn both_get(self) -> Self;
}

impl Joined for Script {
    fn joined(self) -> Self {
        self.header(SESSION, "s").header(VERSION, V2025_06_18.as_str())
    }

    fn both_post(self, message: Value) -> Self {
        self.front().post("a", message.clone()).joined().back().post("b", message).joined()
    }

    fn both_get(self) -> Self {
        self.front().get("a").joined().back().get("b").joined()
    }
}

#[test]
fn a_proxy_loses_no_answer() {
    let answered = || bridge().server(echo(7, ONE));
    answered().wait(MINUTE).breaks("proxy-no-loss", "proxy");
    answered().event("a", echo(1, ONE)).end("a").wait(MINUTE).is_legal();
    answered().at_once().hang_up("a").wait(MINUTE).is_legal();
    answered().at_once().stall("proxy", HOUR).wait(MINUTE).is_legal();
}

#[test]
fn a_proxy_strands_no_progress_unless_it_filters_it_all() {
    let finish = |script: Script| {
        script.server(progress("q", 2)).server(echo(7, ONE)).event("a", echo(1, ONE)).end("a")
    };
    finish(bridge().server(progress("q", 1)).event("a", progress("p", 1)))
        .breaks("proxy-no-loss", "proxy");
    finish(bridge().server(progress("q", 1))).is_legal();
}

#[test]
fn a_proxy_does_not_repeat_a_call_that_may_have_run() {
    bridge().client(tagged(8, ONE)).breaks("proxy-no-duplicate", "proxy");
    let again = |script: Script| script.post("c", tagged(2, ONE)).joined();
    again(transparent().both_post(tagged(1, ONE)).status("b", 429)).is_legal();
    let twice =
        bridge().server(progress("q", 1)).event("a", progress("p", 1)).event("a", progress("p", 1));
    twice.ignoring("progress-increases").breaks("proxy-no-duplicate", "proxy");
}

#[test]
fn a_list_change_may_go_to_every_session() {
    let listening = shared().front().get("g").stream("g").other().get("h").stream("h");
    listening
        .back()
        .server(tools_changed())
        .event("g", tools_changed())
        .event("h", tools_changed())
        .is_legal();
}

#[test]
fn a_proxy_keeps_progress_before_its_response() {
    let sent = bridge().server(progress("q", 1)).server(echo(7, ONE));
    let swapped = sent.event("a", echo(1, ONE)).event("a", progress("p", 1)).end("a");
    swapped.ignoring("progress-stops").warns("proxy-keeps-order", "proxy");
    let both = shared().client(tagged(8, TWO)).server(echo(7, ONE)).server(echo(8, TWO));
    both.event("b", echo(1, TWO)).end("b").event("a", echo(1, ONE)).end("a").is_legal();
}

#[test]
fn a_transparent_proxy_changes_nothing() {
    let asked = || transparent().both_post(tagged(1, ONE));
    let streamed =
        || asked().stream("b").stream("a").event_with_id("b", "e1", echo(1, ONE)).end("b");
    streamed().event_with_id("a", "e1", echo(1, ONE)).end("a").is_legal();
    streamed().event("a", echo(1, ONE)).end("a").warns("proxy-faithful", "proxy");
    streamed()
        .event_with_id("a", "e1", result(1))
        .end("a")
        .breaks("proxy-preserves-results", "proxy");
    asked().status("b", 429).status("a", 400).warns("proxy-faithful", "proxy");
    asked().status("b", 429).status("a", 502).is_legal();
    let stripped =
        transparent().front().post("a", call(1)).joined().header("mcp-param-region", "eu");
    stripped.back().post("b", call(1)).joined().warns("proxy-faithful", "proxy");
}

#[test]
fn a_gateway_may_rename_filter_and_answer_by_itself() {
    let renamed = shared().client(tagged("x", TWO).with("/params/name", "inner"));
    let script =
        renamed.server(log("info")).server(echo("x", TWO)).event("b", echo(1, TWO)).end("b");
    let script = script.front().post("own", call(2)).json("own", result(2));
    script.back().client(ping(9)).server(result(9)).wait(MINUTE).is_legal();
}

#[test]
fn a_proxy_maps_the_id_in_a_cancel() {
    let cancelled = || bridge().front().client(cancel(1)).end("a").back();
    cancelled().client(cancel(7)).is_legal();
    cancelled().is_legal();
    cancelled().client(cancel(1)).ignoring("cancel-own-request").breaks("proxy-maps-ids", "proxy");
}

#[test]
fn a_proxy_keeps_the_ids_of_its_clients_apart() {
    shared().client(tagged(7, TWO)).ignoring("id-never-reused").breaks("proxy-maps-ids", "proxy");
}

#[test]
fn an_answer_or_a_request_reaches_only_its_own_client() {
    let both = || shared().client(tagged(8, TWO));
    let broadcast = both()
        .server(echo(7, ONE))
        .event("a", echo(1, ONE))
        .end("a")
        .event("b", echo(1, ONE))
        .end("b");
    broadcast.breaks("proxy-isolates-clients", "proxy");
    let asks = sample(0).with("/params/systemPrompt", ONE);
    both().server(asks.clone()).event("a", asks.clone()).is_legal();
    both().server(asks.clone()).event("b", asks).breaks("proxy-isolates-clients", "proxy");
    // The server itself remembers the other call.
    both().server(echo(8, ONE)).event("b", echo(1, ONE)).end("b").is_legal();
}

#[test]
fn a_proxy_passes_headers_and_events_on_at_once() {
    transparent().both_get().stream("b").wait(MINUTE).warns("proxy-flushes", "proxy");
    let late = |script: Script| script.wait(MINUTE).event("a", progress("p", 1));
    late(bridge().server(progress("q", 1))).warns("proxy-flushes", "proxy");
    late(bridge().server(progress("q", 1)).stall("proxy", 59 * SECOND)).is_legal();
}

#[test]
fn a_close_reaches_the_other_side() {
    let open = || transparent().both_get().stream("b").stream("a");
    open().hang_up("a").wait(MINUTE).warns("proxy-propagates-close", "proxy");
    open().end("b").wait(MINUTE).warns("proxy-propagates-close", "proxy");
    open().hang_up("a").wait(SECOND).hang_up("b").wait(MINUTE).is_legal();
    bridge().hang_up("a").wait(MINUTE).is_legal();
    let resumable = || bridge().event_with_id("a", "e1", log("info")).hang_up("a");
    resumable().wait(SECOND / 1000).client(cancel(7)).warns("proxy-propagates-close", "proxy");
    resumable().wait(MINUTE).client(cancel(7)).is_legal();
}

#[test]
fn a_stateless_close_becomes_a_cancel_on_stdio() {
    let script = Script::new().over_http("client", "proxy", V2026_07_28).post("a", tagged(1, ONE));
    let closed =
        script.over_stdio("proxy", "server", V2026_07_28).client(tagged(7, ONE)).hang_up("a");
    closed.clone().wait(MINUTE).warns("proxy-propagates-close", "proxy");
    closed.client(cancel(7)).wait(MINUTE).is_legal();
}

#[test]
fn a_proxy_tells_of_its_dead_backend() {
    let dead = || bridge().crash("server");
    dead().wait(MINUTE).warns("proxy-fails-pending", "proxy");
    dead().end("a").warns("proxy-fails-pending", "proxy");
    dead().event("a", error(1, -32603)).end("a").wait(MINUTE).is_legal();
}

#[test]
fn a_timeout_behind_a_silent_proxy_is_the_proxys_although_we_killed_the_server() {
    let script = Script::new()
        .over_http("client", "proxy", V2025_06_18)
        .handshake()
        .over_stdio("proxy", "server", V2025_06_18)
        .handshake();
    let script = script
        .front()
        .calls(|| NotedCall::request("tools/call", &json!([ONE])))
        .post("a", tagged(1, ONE));
    let dead = script.back().client(tagged(7, ONE)).crash("server").ignoring("proxy-fails-pending");
    dead.clone().wait(MINUTE).returns(NotedCall::timed_out).breaks("call-completes", "proxy");
    dead.clone().status("a", 502).returns(|call| call.failed("502")).is_legal();
    dead.wait(HOUR)
        .ignoring("request-answered")
        .ignoring("timeout-then-cancel")
        .breaks("call-settles", "proxy");
}

#[test]
fn a_proxy_that_times_out_a_silent_server_is_not_blamed() {
    let script = transparent()
        .front()
        .calls(|| NotedCall::request("tools/call", &json!([ONE])))
        .both_post(tagged(1, ONE));
    let fails = |script: Script| script.status("a", 504).returns(|call| call.failed("504"));
    fails(script.clone().wait(MINUTE)).breaks("call-completes", "server");
    fails(script).breaks("call-completes", "proxy");
}

#[test]
fn a_proxy_lets_go_of_the_children_of_clients_that_have_left() {
    let visit = |script: Script, child| {
        let script = script
            .over_http("client", "proxy", V2025_06_18)
            .calls(NotedCall::connect)
            .post("i", initialize(V2025_06_18));
        let script = script
            .over_stdio("proxy", child, V2025_06_18)
            .handshake()
            .json("i", welcome(V2025_06_18))
            .header(SESSION, child);
        let joined =
            |script: Script| script.header(SESSION, child).header(VERSION, V2025_06_18.as_str());
        let script = joined(script.front().post("n", initialized()))
            .status("n", 202)
            .returns(NotedCall::succeeded);
        joined(script.calls(NotedCall::close).delete("d"))
            .status("d", 200)
            .returns(NotedCall::succeeded)
    };
    visit(Script::new(), "first").wait(HOUR).is_legal();
    let twice = || visit(visit(Script::new(), "first"), "second");
    twice().wait(HOUR).warns("back-to-baseline", "proxy");
    twice().exit("first", 0).exit("second", 0).wait(HOUR).is_legal();
}

#[test]
fn a_breach_behind_a_proxy_hides_no_other_breach_of_its_own() {
    let front = Script::new().over_stdio("client", "proxy", V2025_11_25).handshake();
    let findings = front
        .over_stdio("proxy", "server", V2025_11_25)
        .handshake()
        .client(call(1))
        .server(result(1))
        .server(result(1))
        .hop("client", "proxy")
        .client(request(5, "ping", serde_json::json!({})))
        .server(result(5))
        .server(result(5))
        .findings();
    let twice = findings.iter().filter(|finding| finding.rule == "response-once");
    let parties: Vec<_> = twice.filter_map(|finding| finding.party.as_deref()).collect();
    assert_eq!(parties, ["server", "proxy"]);
}

#[test]
fn a_proxy_keeps_a_result_intact() {
    let text = |text: &str| json!({"type": "text", "text": text});
    let given = json!({"content": [text("é")], "structuredContent": {"n": [1.0]}, "isError": true});
    let passing = |path: &str, value: Value| {
        let passed = result_with(1, given.clone()).with(&format!("/result/{path}"), value);
        bridge().server(result_with(7, given.clone())).event("a", passed).end("a")
    };
    passing("content", json!([])).breaks("proxy-preserves-results", "proxy");
    passing("content", json!([text("\u{FFFD}")])).breaks("proxy-preserves-results", "proxy");
    passing("isError", json!(false)).breaks("proxy-preserves-results", "proxy");
    passing("content", json!([text("redacted")])).warns("proxy-preserves-results", "proxy");
    passing("structuredContent", json!({"n": [2]})).warns("proxy-preserves-results", "proxy");
    passing("structuredContent", json!({"n": [1]})).is_legal();
    passing("content", json!([text("from the gateway"), text("é")])).is_legal();
}

#[test]
fn a_proxy_passes_a_cancel_on() {
    let cancelled = || bridge().front().client(cancel(1)).end("a").back();
    cancelled().wait(SECOND).server(echo(7, ONE)).warns("proxy-forwards-cancel", "proxy");
    cancelled().wait(SECOND).client(cancel(7)).wait(MINUTE).is_legal();
    cancelled().at_once().stall("proxy", HOUR).wait(MINUTE).is_legal();
    let crossed = bridge().front().post("c", cancel(1)).at_once().status("c", 202).at_once();
    crossed.back().server(echo(7, ONE)).end("a").wait(MINUTE).is_legal();
}

#[test]
fn a_proxy_passes_a_servers_request_on_or_answers_it() {
    let asked = || bridge().front().get("g").stream("g").back().server(sample(5));
    asked().wait(MINUTE).breaks("proxy-forwards-requests", "proxy");
    asked().event("g", sample(9)).wait(MINUTE).is_legal();
    asked().event("g", sample(9).with("/params/maxTokens", 2)).wait(MINUTE).is_legal();
    asked().client(error(5, -32601)).wait(MINUTE).is_legal();
    bridge().server(sample(5)).wait(MINUTE).is_legal();
}

#[test]
fn a_proxy_tells_its_client_of_a_refusal() {
    let script =
        Script::new().over_stdio("client", "proxy", V2025_06_18).handshake().client(tagged(1, ONE));
    let sent =
        script.over_http("proxy", "server", V2025_06_18).handshake().post("a", tagged(1, ONE));
    sent.clone().status("a", 404).wait(MINUTE).warns("proxy-fails-pending", "proxy");
    sent.clone().status("a", 404).front().server(error(1, -32603)).wait(MINUTE).is_legal();
    sent.status("a", 429).header("retry-after", "120").wait(MINUTE).is_legal();
}
