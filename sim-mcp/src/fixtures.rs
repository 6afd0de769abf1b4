//! Ready-made tools, resources and prompts for the reference server.

mod conformance;
mod questions;
mod tasks;
mod workload;

use serde_json::{Value, json};

pub(crate) use workload::{STEP, any_tool};

pub(crate) const SAMPLING: &str = "sampling/createMessage";
pub(crate) const ELICITATION: &str = "elicitation/create";
pub(crate) const ROOTS: &str = "roots/list";

/// The listing of a tool without side effects whose arguments are all required.
fn tool(name: &str, description: &str, arguments: &[(&str, &str)]) -> Value {
    json!({
        "name": name,
        "description": description,
        "inputSchema": object_schema(arguments),
        "annotations": {"readOnlyHint": true},
    })
}

/// The schema of an object that has members of these names and types.
fn object_schema(members: &[(&str, &str)]) -> Value {
    let properties = members.iter().map(|&(name, kind)| (name, json!({"type": kind})));
    let required: Value = members.iter().map(|&(name, _)| name).collect();
    json!({"type": "object", "properties": Value::from_iter(properties), "required": required})
}

/// The parameters of a sampling request.
pub(crate) fn sampling(prompt: &str) -> Value {
    let content = json!({"type": "text", "text": prompt});
    json!({"messages": [{"role": "user", "content": content}], "maxTokens": 100})
}

/// The parameters of an elicitation request.
pub(crate) fn form(message: &str, fields: &[(&str, &str)]) -> Value {
    json!({"message": message, "requestedSchema": object_schema(fields)})
}

/// A JSON value as it reads in a sentence: a string without its quotes.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
