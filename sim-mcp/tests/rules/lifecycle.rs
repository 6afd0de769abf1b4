//! The handshake.

use crate::messages::*;

#[test]
fn initialize_comes_first_and_alone() {
    Script::stdio(V2025_11_25)
        .client(call(1))
        .server(error(1, -32600))
        .handshake()
        .breaks("initialize-first", "client");
    Script::http(V2025_11_25)
        .post("a", call(1))
        .status("a", 400)
        .breaks("initialize-first", "client");
    Script::stdio(V2025_03_26)
        .client(json!([initialize(V2025_03_26)]))
        .breaks("initialize-first", "client");
}

#[test]
fn pings_and_probes_may_precede_initialize() {
    Script::stdio(V2025_11_25).client(ping(1)).server(result(1)).handshake().is_legal();
    Script::stdio(V2025_11_25).client(discover(0)).server(error(0, -32601)).handshake().is_legal();
    Script::http(V2025_11_25)
        .post("a", discover(0))
        .body("a", 400, error(Value::Null, -32000))
        .handshake()
        .is_legal();
    Script::sse(V2024_11_05)
        .post("a", initialize(V2024_11_05))
        .target("/sse")
        .status("a", 405)
        .handshake()
        .is_legal();
}

#[test]
fn a_client_waits_for_the_result_of_initialize() {
    let script = Script::stdio(V2025_11_25).client(initialize(V2025_11_25));
    script.clone().client(call(1)).warns("client-waits-for-init", "client");
    script.client(ping(1)).is_legal();
}

#[test]
fn a_request_may_overtake_initialized() {
    Script::http(V2025_11_25)
        .greet(initialize(V2025_11_25), welcome(V2025_11_25))
        .post("a", call(1))
        .client(initialized())
        .is_legal();
}

#[test]
fn a_session_in_use_has_had_initialized() {
    let script = Script::stdio(V2025_11_25).greet(initialize(V2025_11_25), welcome(V2025_11_25));
    script.clone().client(call(1)).server(result(1)).breaks("initialized-sent", "client");
    script.hang_up("server").exit("server", 0).wait(HOUR).is_legal();
    Script::http(V2025_11_25).post("a", initialize(V2025_11_25)).cut().wait(HOUR).is_legal();
}

#[test]
fn a_server_waits_for_initialized() {
    let script = Script::stdio(V2025_11_25).greet(initialize(V2025_11_25), welcome(V2025_11_25));
    script.clone().server(sample(1)).warns("server-waits-for-initialized", "server");
    script
        .clone()
        .client(initialized())
        .at_once()
        .server(sample(1))
        .warns("server-waits-for-initialized", "server");
    script.server(ping(1)).server(log("info")).is_legal();
}

#[test]
fn a_server_request_may_overtake_the_202_for_initialized() {
    let script = Script::sse(V2024_11_05)
        .greet(initialize(V2024_11_05), welcome(V2024_11_05))
        .post("a", initialized());
    script.server(sample(1)).status("a", 202).is_legal();
}

#[test]
fn a_version_that_the_server_speaks_is_echoed() {
    let script = Script::http(V2025_06_18)
        .greet(initialize(V2025_11_25), welcome(V2025_06_18))
        .client(initialized());
    script.is_legal();
    script
        .over_http("other", "server", V2025_11_25)
        .handshake()
        .breaks("version-negotiated", "server");
    let nameless = welcome(V2025_11_25).with("/result/protocolVersion", Value::Null);
    Script::stdio(V2025_11_25)
        .greet(initialize(V2025_11_25), nameless)
        .breaks("version-negotiated", "server");
    Script::stdio(V2025_11_25).greet(initialize(V2025_11_25), error(0, -32602)).is_legal();
}

fn declaring(revision: sim_mcp::Revision, client: Value, server: Value) -> Script {
    let request = initialize(revision).with("/params/capabilities", client);
    let response = welcome(revision).with("/result/capabilities", server);
    Script::stdio(revision).greet(request, response).client(initialized())
}

#[test]
fn only_declared_features_are_used() {
    let bare =
        |revision| declaring(revision, json!({}), json!({"resources": {"subscribe": false}}));
    for method in [
        "tools/list",
        "prompts/get",
        "resources/subscribe",
        "logging/setLevel",
        "completion/complete",
    ] {
        bare(V2025_11_25)
            .client(request(1, method, json!({})))
            .breaks("capability-respected", "client");
    }
    for kind in ["tools", "prompts", "resources"] {
        let notice = notification(&format!("{kind}/list_changed"), json!({}));
        bare(V2025_11_25).server(notice).breaks("capability-respected", "server");
    }
    bare(V2025_11_25)
        .client(notification("roots/list_changed", json!({})))
        .breaks("capability-respected", "client");
    bare(V2025_11_25).server(sample(1)).breaks("capability-respected", "server");
    bare(V2025_03_26)
        .server(request(1, "roots/list", json!({})))
        .warns("capability-respected", "server");
    bare(V2025_11_25).client(request(1, "resources/read", json!({}))).is_legal();
    bare(V2024_11_05).client(request(1, "completion/complete", json!({}))).is_legal();
}

#[test]
fn only_declared_elicitation_modes_are_used() {
    let offering = |modes| declaring(V2025_11_25, json!({"elicitation": modes}), json!({}));
    let elicit = |mode| request(1, "elicitation/create", json!({"mode": mode}));
    offering(json!({})).server(elicit("form")).is_legal();
    offering(json!({})).server(elicit("url")).breaks("capability-respected", "server");
    offering(json!({"url": {}})).server(elicit("url")).is_legal();
    offering(json!({"url": {}})).server(elicit("form")).breaks("capability-respected", "server");
}

#[test]
fn logs_and_sampling_with_tools_need_their_capabilities() {
    declaring(V2024_11_05, json!({}), json!({}))
        .server(log("info"))
        .breaks("capability-respected", "server");
    let with_tools = sample(1).with("/params/tools", json!([]));
    let offering = |sampling| declaring(V2025_11_25, json!({"sampling": sampling}), json!({}));
    offering(json!({})).server(with_tools.clone()).breaks("capability-respected", "server");
    offering(json!({"tools": {}})).server(with_tools).is_legal();
}

#[test]
fn a_server_declares_what_it_has() {
    let listed = |capabilities, tools| {
        let script = Script::stdio(V2026_07_28).client(discover(0));
        let script = script.server(discovered(0).with("/result/capabilities", capabilities));
        let script = script.client(request(1, "tools/list", json!({})));
        script.server(cacheable(1, json!({"tools": tools})))
    };
    listed(json!({}), json!([{"name": "work"}])).breaks("capability-declared", "server");
    listed(json!({"tools": {}}), json!([{"name": "work"}])).is_legal();
    listed(json!({}), json!([])).is_legal();
}
