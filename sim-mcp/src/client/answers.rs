//! The client's answers to the server's sampling, elicitation, roots and ping requests.

use serde_json::{Value, json};

use super::Builder;
use crate::Revision;
use crate::arguments::{Arguments, Style, Tag};
use crate::message::RpcError;

impl Builder {
    /// The capabilities to declare, without those that `revision` does not define.
    pub(super) fn capabilities_in(&self, revision: Revision) -> Value {
        let mut capabilities = self.capabilities.clone();
        if let Some(members) = capabilities.as_object_mut()
            && revision < Revision::V2025_06_18
        {
            members.remove("elicitation");
        }
        capabilities
    }

    /// Answers a request from the server, or one of the `inputRequests` of a result.
    pub(crate) async fn answer(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        if let Some(handler) = self.handlers.get(method) {
            return handler(params).await;
        }
        let declares = |capability| self.capabilities.get(capability).is_some();
        match method {
            "ping" => Ok(json!({})),
            "sampling/createMessage" if declares("sampling") => Ok(sample(&params)),
            "elicitation/create" if declares("elicitation") => Ok(elicit(&params)),
            "roots/list" if declares("roots") => {
                Ok(json!({"roots": [{"uri": "file:///workspace", "name": "workspace"}]}))
            }
            _ => Err(RpcError::method_not_found(method)),
        }
    }
}

/// Repeats the last text of the prompt, so that a test can tell whose answer it got.
fn sample(params: &Value) -> Value {
    let last = params["messages"].as_array().and_then(|messages| messages.last());
    let content = last.map_or(&Value::Null, |message| &message["content"]);
    let text = content["text"].as_str().or(content[0]["text"].as_str()).unwrap_or_default();
    json!({
        "role": "assistant",
        "content": {"type": "text", "text": text},
        "model": "sim-mcp",
        "stopReason": "endTurn",
    })
}

/// Fills in each field that has a default or is required. Declines a form that cannot be filled.
fn elicit(params: &Value) -> Value {
    let Some(schema) = params.get("requestedSchema") else {
        return json!({"action": "accept"});
    };
    let tag = Tag { text: "example".into(), number: 0 };
    match Arguments::new(schema).ok().and_then(|form| form.generate(Style::Suggested, &tag)) {
        Some(content) => json!({"action": "accept", "content": content}),
        None => json!({"action": "decline"}),
    }
}
