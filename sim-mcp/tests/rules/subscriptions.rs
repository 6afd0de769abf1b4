//! Subscriptions and change notifications.

use crate::messages::*;

fn listening() -> Script {
    Script::stdio(V2026_07_28).handshake().client(listen(1)).server(acknowledged(1))
}

fn listening_over_http() -> Script {
    Script::http(V2026_07_28)
        .handshake()
        .post("l", listen(1))
        .stream("l")
        .event("l", acknowledged(1))
}

fn on(id: i64, message: Value) -> Value {
    message.with_meta("subscriptionId", id)
}

fn updated(uri: &str) -> Value {
    notification("resources/updated", json!({"uri": uri}))
}

#[test]
fn the_acknowledgement_comes_first() {
    let script = listening().client(listen(2));
    script
        .clone()
        .server(on(2, tools_changed()))
        .server(acknowledged(2))
        .breaks("listen-ack-first", "server");
    script.clone().server(on(1, tools_changed())).server(acknowledged(2)).is_legal();
    script.server(error(2, -32603)).is_legal();
}

#[test]
fn each_notification_bears_its_listen_id() {
    listening().server(tools_changed()).breaks("listen-tagged", "server");
    listening_over_http().event("l", on(2, tools_changed())).breaks("listen-tagged", "server");
    let two = listening().client(listen(2)).server(acknowledged(2));
    two.server(on(1, tools_changed()))
        .client(cancel(2))
        .at_once()
        .server(on(2, tools_changed()))
        .is_legal();
}

#[test]
fn a_subscription_carries_only_what_was_asked_for() {
    let prompts = notification("prompts/list_changed", json!({}));
    listening().server(on(1, prompts)).breaks("listen-filtered", "server");
    listening_over_http().event("l", log("info")).breaks("listen-filtered", "server");
    let folder = listen(2).with("/params/notifications/resourceSubscriptions", json!(["test://a"]));
    let script = listening().client(folder).server(acknowledged(2));
    script.clone().server(on(2, updated("test://b"))).warns("listen-filtered", "server");
    script.server(on(2, updated("test://a/part"))).is_legal();
}

#[test]
fn a_server_announces_the_end_of_a_subscription() {
    listening_over_http().end("l").warns("listen-ends-cleanly", "server");
    listening().ignoring("no-crash").exit("server", 0).warns("listen-ends-cleanly", "server");
    listening_over_http().event("l", result(1)).end("l").is_legal();
    listening_over_http().event("l", cancel(1)).end("l").is_legal();
    listening().server(result(1)).server(cancel(1)).is_legal();
    listening().crash("server").is_legal();
}

fn tools(id: i64, name: &str) -> Value {
    cacheable(id, json!({"tools": [{"name": name}]}))
}

fn list_tools(id: i64) -> Value {
    request(id, "tools/list", json!({}))
}

fn change(script: Script) -> Script {
    script
        .client(list_tools(7))
        .server(tools(7, "old"))
        .client(list_tools(8))
        .server(tools(8, "new"))
}

#[test]
fn a_changed_list_is_announced() {
    let script = change(Script::stdio(V2025_11_25).handshake());
    script.clone().wait(MINUTE).warns("list-change-announced", "server");
    script.server(tools_changed()).wait(MINUTE).is_legal();
    change(listening()).wait(MINUTE).warns("list-change-announced", "server");
    change(listening().client(cancel(1))).wait(MINUTE).is_legal();
}

#[test]
fn a_change_needs_no_notice_without_a_stream() {
    let change = |script: Script| {
        let script = script.post("a", list_tools(7)).json("a", tools(7, "old"));
        script.post("b", list_tools(8)).json("b", tools(8, "new")).wait(MINUTE)
    };
    change(Script::http(V2025_11_25).handshake()).is_legal();
    change(Script::http(V2025_11_25).handshake().get("g").stream("g"))
        .warns("list-change-announced", "server");
}

#[test]
fn updates_need_a_subscription() {
    let about = |id, method| request(id, method, json!({"uri": "test://a"}));
    let script = Script::stdio(V2025_11_25).handshake().client(about(1, "resources/subscribe"));
    let script = script.server(updated("test://a")).server(result(1));
    script.clone().server(updated("test://b")).warns("update-needs-subscription", "server");
    let script = script.server(updated("test://a/part")).client(about(2, "resources/unsubscribe"));
    let script = script.server(updated("test://a")).server(result(2));
    script.clone().at_once().server(updated("test://a")).is_legal();
    script.server(updated("test://a")).warns("update-needs-subscription", "server");
}
