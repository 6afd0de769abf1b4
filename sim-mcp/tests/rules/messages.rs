//! Short ways to write what scripted peers say.

use std::time::Duration;

pub(crate) use serde_json::{Value, json};
use sim_mcp::Revision;
pub(crate) use sim_mcp::check::NotedCall;

pub(crate) use crate::script::Script;

pub(crate) const V2024_11_05: Revision = Revision::V2024_11_05;
pub(crate) const V2025_03_26: Revision = Revision::V2025_03_26;
pub(crate) const V2025_06_18: Revision = Revision::V2025_06_18;
pub(crate) const V2025_11_25: Revision = Revision::V2025_11_25;
pub(crate) const V2026_07_28: Revision = Revision::V2026_07_28;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
/// Longer than the checker's patience.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) const SESSION: &str = "mcp-session-id";
pub(crate) const VERSION: &str = "mcp-protocol-version";

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})
}

pub(crate) fn result_with(id: impl Into<Value>, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": result})
}

pub(crate) fn result(id: impl Into<Value>) -> Value {
    result_with(id, json!({}))
}

pub(crate) fn error(id: impl Into<Value>, code: i64) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "error": {"code": code, "message": "no"}})
}

/// A call whose argument differs with its id.
pub(crate) fn call(id: impl Into<Value>) -> Value {
    let id = id.into();
    request(id.clone(), "tools/call", json!({"name": "work", "arguments": {"job": id}}))
}

/// A call that asks for progress.
pub(crate) fn tracked(id: impl Into<Value>, token: impl Into<Value>) -> Value {
    call(id).with("/params/_meta/progressToken", token)
}

/// The call with the id 1, with a nonce that ties it to [`noted`].
pub(crate) fn call_with_nonce() -> Value {
    call(1).with("/params/arguments/job", "nonce-client-1")
}

/// What the driver of [`call_with_nonce`] tells the checker.
pub(crate) fn noted() -> NotedCall {
    NotedCall::request("tools/call", &call_with_nonce()["params"])
}

pub(crate) fn ping(id: impl Into<Value>) -> Value {
    request(id, "ping", json!({}))
}

pub(crate) fn sample(id: impl Into<Value>) -> Value {
    request(id, "sampling/createMessage", json!({"messages": [], "maxTokens": 1}))
}

pub(crate) fn cancel(id: impl Into<Value>) -> Value {
    notification("cancelled", json!({"requestId": id.into()}))
}

pub(crate) fn progress(token: impl Into<Value>, progress: impl Into<Value>) -> Value {
    notification("progress", json!({"progressToken": token.into(), "progress": progress.into()}))
}

pub(crate) fn log(level: &str) -> Value {
    notification("message", json!({"level": level, "data": "text"}))
}

pub(crate) fn tools_changed() -> Value {
    notification("tools/list_changed", json!({}))
}

fn client_capabilities() -> Value {
    json!({"sampling": {}, "elicitation": {}, "roots": {"listChanged": true}})
}

fn server_capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "logging": {},
        "completions": {},
    })
}

/// The request with the id 0 that opens a session, declaring every capability.
pub(crate) fn initialize(revision: Revision) -> Value {
    let params = json!({"protocolVersion": revision, "capabilities": client_capabilities()});
    request(0, "initialize", params)
}

/// The answer to [`initialize`], declaring every capability.
pub(crate) fn welcome(revision: Revision) -> Value {
    result_with(0, json!({"protocolVersion": revision, "capabilities": server_capabilities()}))
        .with("/result/serverInfo", json!({"name": "script", "version": "1"}))
}

pub(crate) fn initialized() -> Value {
    notification("initialized", json!({}))
}

/// The stateless probe, complete enough to be sent in a script of any revision.
pub(crate) fn discover(id: impl Into<Value>) -> Value {
    stateless(request(id, "server/discover", json!({})))
}

pub(crate) fn discovered(id: impl Into<Value>) -> Value {
    cacheable(
        id,
        json!({"supportedVersions": [V2026_07_28], "capabilities": server_capabilities()}),
    )
}

pub(crate) fn cacheable(id: impl Into<Value>, result: Value) -> Value {
    let typed = result_with(id, result).with("/result/resultType", "complete");
    typed.with("/result/ttlMs", 0).with("/result/cacheScope", "public")
}

pub(crate) fn listen(id: impl Into<Value>) -> Value {
    request(id, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
}

pub(crate) fn acknowledged(id: impl Into<Value>) -> Value {
    let granted = json!({"notifications": {"toolsListChanged": true}});
    notification("subscriptions/acknowledged", granted).with_meta("subscriptionId", id)
}

/// Adds what the stateless era wants on a request or result. A null stands for leaving it out.
pub(crate) fn stateless(mut message: Value) -> Value {
    let (target, defaults) = if message.get("result").is_some() {
        (&mut message["result"], vec![("resultType".to_owned(), json!("complete"))])
    } else if message.get("id").is_some() && message.get("method").is_some() {
        let version = (meta_key("protocolVersion"), json!(V2026_07_28));
        let capabilities = (meta_key("clientCapabilities"), client_capabilities());
        (&mut message["params"]["_meta"], vec![version, capabilities])
    } else {
        return message;
    };
    for (key, default) in defaults {
        match target.get(&key) {
            None => target[key] = default,
            Some(Value::Null) => drop(target.as_object_mut().unwrap().remove(&key)),
            Some(_) => {}
        }
    }
    message
}

pub(crate) fn meta_key(name: &str) -> String {
    format!("io.modelcontextprotocol/{name}")
}

pub(crate) trait Amend {
    /// Sets the member at a path such as `/params/name`.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;

    /// Sets one of the protocol's own keys in the parameters' `_meta`.
    fn with_meta(self, name: &str, value: impl Into<Value>) -> Value;
}

impl Amend for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.split('/').skip(1).fold(&mut self, |parent, key| &mut parent[key]) = value.into();
        self
    }

    fn with_meta(mut self, name: &str, value: impl Into<Value>) -> Value {
        self["params"]["_meta"][meta_key(name)] = value.into();
        self
    }
}
