//! Mirrored headers, and the refusals of the stateless era.

use crate::messages::*;

fn modern() -> Script {
    Script::http(V2026_07_28).handshake()
}

#[test]
fn headers_mirror_version_method_and_name() {
    let script = modern().post("a", call(1));
    for header in [VERSION, "mcp-method", "mcp-name"] {
        script.clone().without(header).breaks("headers-mirror-body", "client");
        script.clone().header(header, "other").breaks("headers-mirror-body", "client");
    }
    script.header("mcp-name", "=?base64?d29yaw==?=").is_legal();
    let read = modern().post("a", request(1, "resources/read", json!({"uri": "test://é"})));
    read.clone().breaks("headers-mirror-body", "client");
    read.header("mcp-name", "=?base64?dGVzdDovL8Op?=").is_legal();
    modern().client(notification("custom", json!({}))).is_legal();
}

fn list(script: Script, id: i64, header: &str) -> Script {
    let inner = json!({"properties": {"zone": {"x-mcp-header": header}}});
    let tools = json!({"tools": [{"name": "work", "inputSchema": {"properties": {"job": inner}}}]});
    script.post("l", request(id, "tools/list", json!({}))).json("l", cacheable(id, tools))
}

#[test]
fn headers_mirror_marked_arguments() {
    let with_zone = |zone: Value| call(9).with("/params/arguments/job", json!({"zone": zone}));
    let listed = list(modern(), 1, "Zone");
    for (zone, text) in [(json!("west"), "west"), (json!(7), "7"), (json!(true), "true")] {
        let script = listed.clone().post("a", with_zone(zone));
        script.clone().breaks("headers-mirror-body", "client");
        script.header("mcp-param-zone", text).is_legal();
    }
    let absent = listed.clone().post("a", with_zone(Value::Null));
    absent.is_legal();
    absent.header("mcp-param-zone", "west").breaks("headers-mirror-body", "client");
    list(listed, 2, "Region")
        .post("a", with_zone(json!("west")))
        .header("mcp-param-zone", "west")
        .is_legal();
}

#[test]
fn a_header_unlike_the_body_is_refused() {
    let script = modern().ignoring("headers-mirror-body").post("a", call(1));
    let wrong = script.clone().header("mcp-name", "other");
    wrong.clone().json("a", result(1)).breaks("rejects-per-table", "server");
    wrong.clone().body("a", 400, error(1, -32600)).breaks("rejects-per-table", "server");
    wrong.clone().json("a", error(1, -32020)).breaks("rejects-per-table", "server");
    wrong.clone().body("a", 400, error(1, -32020)).is_legal();
    wrong.status("a", 400).is_legal();
    script.without(VERSION).json("a", result(1)).is_legal();
}

#[test]
fn missing_meta_and_an_unsupported_version_are_refused() {
    let bare = modern()
        .ignoring("meta-required")
        .post("a", call(1).with_meta("clientCapabilities", Value::Null));
    bare.clone().json("a", result(1)).breaks("rejects-per-table", "server");
    bare.clone().json("a", error(1, -32602)).breaks("rejects-per-table", "server");
    bare.body("a", 400, error(1, -32602)).is_legal();

    let future = modern().post("a", call(1).with_meta("protocolVersion", "2099-01-01"));
    future.clone().json("a", result(1)).breaks("rejects-per-table", "server");
    future.clone().body("a", 400, error(1, -32022)).breaks("rejects-per-table", "server");
    let data = json!({"supported": [V2026_07_28], "requested": "2099-01-01"});
    future.body("a", 400, error(1, -32022).with("/error/data", data)).is_legal();
}

#[test]
fn each_code_has_its_status_and_data() {
    let script = modern().post("a", call(1));
    script.clone().json("a", error(1, -32601)).breaks("rejects-per-table", "server");
    script.clone().body("a", 404, error(1, -32601)).is_legal();
    script.clone().json("a", error(1, -32602)).is_legal();
    script.clone().body("a", 400, error(1, -32021)).breaks("rejects-per-table", "server");
    let lacking = error(1, -32021).with("/error/data/requiredCapabilities/sampling", json!({}));
    script.stream("a").event("a", lacking).end("a").is_legal();
}

#[test]
fn a_request_about_a_task_names_it_in_a_header() {
    let asked = || {
        Script::http(V2026_07_28)
            .handshake()
            .post("a", request(1, "tasks/get", json!({"taskId": "t"})))
    };
    asked().breaks("headers-mirror-body", "client");
    asked().header("mcp-name", "t").is_legal();
}

#[test]
fn a_server_refuses_a_header_that_is_unlike_its_argument() {
    let job = json!({"type": "integer", "x-mcp-header": "Job"});
    let tools = json!({"tools": [{"name": "work", "inputSchema": {"properties": {"job": job}}}]});
    let script = Script::http(V2026_07_28).ignoring("headers-mirror-body").handshake();
    let script =
        script.post("l", request(1, "tools/list", json!({}))).json("l", cacheable(1, tools));
    let called = |text| script.clone().post("a", call(2)).header("mcp-param-job", text);
    called("3").json("a", result(2)).breaks("rejects-per-table", "server");
    called("3").body("a", 400, error(2, -32020)).is_legal();
    called("2.0").json("a", result(2)).is_legal();
}
