//! Tasks.

use serde_json::{Value, json};

use crate::messages::*;

pub(crate) fn about(status: &str) -> Value {
    json!({"taskId": "a", "status": status, "createdAt": "x", "lastUpdatedAt": "x", "ttl": 60_000})
}

fn ask(id: u32, method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"taskId": "a"}})
}

fn answer(id: u32, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn unknown(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32602, "message": "no such task"}})
}

fn opened(tasks: Value) -> Script {
    let (revision, who) = ("2025-11-25", json!({"name": "a", "version": "1"}));
    let offer = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": who});
    let capabilities = json!({"tools": {}, "tasks": tasks});
    Script::stdio(V2025_11_25)
        .client(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": offer}))
        .server(answer(
            0,
            json!({"protocolVersion": revision, "capabilities": capabilities, "serverInfo": who}),
        ))
        .client(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
}

pub(crate) fn declared() -> Script {
    opened(json!({"cancel": {}, "requests": {"tools": {"call": {}}}}))
}

fn task_call(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "a", "task": {}}})
}

fn working() -> Script {
    declared().client(task_call(1)).server(answer(1, json!({"task": about("working")})))
}

fn completed() -> Script {
    working().client(ask(2, "tasks/get")).server(answer(2, about("completed")))
}

#[test]
fn both_ends_must_want_a_task() {
    working().is_legal();
    opened(json!({})).client(task_call(1)).breaks("task-negotiated", "client");
    let plain = task_call(1).with("/params", json!({"name": "a"}));
    let unasked = declared().client(plain).server(answer(1, json!({"task": about("working")})));
    unasked.breaks("task-negotiated", "server");
}

#[test]
fn a_task_is_described_in_full_under_an_id_of_its_own() {
    let poll = |task| working().client(ask(2, "tasks/get")).server(answer(2, task));
    poll(about("paused")).breaks("task-well-formed", "server");
    poll(json!({"taskId": "a", "status": "working"})).breaks("task-well-formed", "server");
    let second =
        working().client(task_call(2)).server(answer(2, json!({"task": about("working")})));
    second.breaks("task-well-formed", "server");
}

#[test]
fn an_end_is_final_unless_the_polls_crossed() {
    let again = |status| completed().client(ask(3, "tasks/get")).server(answer(3, about(status)));
    again("completed").is_legal();
    again("cancelled").breaks("task-stays-final", "server");
    let crossing = working().client(ask(2, "tasks/get")).client(ask(3, "tasks/get"));
    crossing.server(answer(3, about("completed"))).server(answer(2, about("working"))).is_legal();
}

#[test]
fn a_task_is_found_while_it_lives() {
    let lost = |script: Script| script.client(ask(2, "tasks/get")).server(unknown(2));
    lost(working()).breaks("task-found", "server");
    lost(working().wait(std::time::Duration::from_secs(61))).is_legal();
}

#[test]
fn a_cancel_cancels_or_is_refused() {
    let cancel = |script: Script, answer| script.client(ask(3, "tasks/cancel")).server(answer);
    cancel(working(), answer(3, about("cancelled"))).is_legal();
    cancel(completed(), unknown(3)).is_legal();
    cancel(working(), answer(3, about("working"))).breaks("task-cancel-answered", "server");
    cancel(completed(), answer(3, about("completed"))).breaks("task-cancel-answered", "server");
}

#[test]
fn a_result_names_its_task() {
    let fetch = |result| completed().client(ask(3, "tasks/result")).server(answer(3, result));
    fetch(json!({"content": []})).breaks("task-result-related", "server");
    let meta = json!({"io.modelcontextprotocol/related-task": {"taskId": "a"}});
    fetch(json!({"content": [], "_meta": meta})).is_legal();
}

#[test]
fn a_tool_may_return_a_task_of_its_own_kind() {
    let todo = json!({"content": [], "task": {"id": 1, "title": "x"}});
    Script::stdio(V2025_11_25).handshake().client(call(1)).server(answer(1, todo)).is_legal();
}
