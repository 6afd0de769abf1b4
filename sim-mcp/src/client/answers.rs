//! What the client says when the server asks.

use serde_json::{Map, Value, json};

use super::Builder;
use crate::Revision;
use crate::message::RpcError;

impl Builder {
    /// The capabilities to declare, less those that `revision` does not have.
    pub(super) fn capabilities_in(&self, revision: Revision) -> Value {
        let mut capabilities = self.capabilities.clone();
        if let Some(members) = capabilities.as_object_mut()
            && revision < Revision::V2025_06_18
        {
            members.remove("elicitation");
        }
        capabilities
    }

    /// Answers a request of the server, or one of the inputs that a result asks for.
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

/// Accepts, and fills in each field that has a default or is required.
fn elicit(params: &Value) -> Value {
    let schema = &params["requestedSchema"];
    let Some(properties) = schema["properties"].as_object() else {
        return json!({"action": "accept"});
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let required = required.filter_map(|name| Some((name.into(), example(properties.get(name)?))));
    let defaults = properties
        .iter()
        .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())));
    json!({"action": "accept", "content": required.chain(defaults).collect::<Map<_, _>>()})
}

/// A value that fits a field of a form.
fn example(field: &Value) -> Value {
    let choices = [&field["enum"][0], &field["oneOf"][0]["const"], &field["anyOf"][0]["const"]];
    if let Some(choice) = choices.into_iter().find(|choice| !choice.is_null()) {
        return choice.clone();
    }
    match (field["type"].as_str(), field["format"].as_str()) {
        (Some("boolean"), _) => true.into(),
        (Some("integer" | "number"), _) => {
            field.get("minimum").or(field.get("maximum")).cloned().unwrap_or(1.into())
        }
        (Some("array"), _) => json!([example(&field["items"])]),
        (_, Some("email")) => "user@example.com".into(),
        (_, Some("uri")) => "https://example.com/".into(),
        (_, Some("date")) => "2025-01-01".into(),
        (_, Some("date-time")) => "2025-01-01T00:00:00Z".into(),
        _ => "example".into(),
    }
}
