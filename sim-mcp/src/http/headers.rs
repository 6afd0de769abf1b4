//! MCP's HTTP headers, and how a stateless request mirrors its body in them.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

pub(crate) const JSON: &str = "application/json";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const JSON_OR_EVENT_STREAM: &str = "application/json, text/event-stream";

const ANNOTATION: &str = "x-mcp-header";

/// Whether the `Content-Type` is `media_type`, with whatever parameters.
pub(crate) fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = value.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media_type))
}

/// How long `Retry-After` asks a client to wait. A date counts from the response's own `Date`.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    if let Ok(seconds) = text(RETRY_AFTER)?.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    Some(date(RETRY_AFTER)?.duration_since(date(DATE)?).unwrap_or_default())
}

/// The headers, other than the version, that a stateless request must carry, not yet encoded.
///
/// `input_schema` is that of the tool being called, if any and if known.
pub(crate) fn mirror(
    method: &str,
    params: &Value,
    input_schema: Option<&Value>,
) -> Vec<(HeaderName, String)> {
    let name = match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        _ => None,
    };
    let mut headers = vec![(METHOD, method.to_owned())];
    headers.extend(name.map(|name| (NAME, name.to_owned())));
    for Parameter { header, path } in input_schema.and_then(parameters).unwrap_or_default() {
        match path.iter().fold(&params["arguments"], |value, key| &value[key]) {
            Value::String(text) => headers.push((header, text.clone())),
            value @ (Value::Bool(_) | Value::Number(_)) => {
                headers.push((header, value.to_string()))
            }
            _ => {}
        }
    }
    headers
}

/// Whether `header` mirrors an argument that is a number, and `text` is that number, such as `42.0`.
pub(crate) fn is_same_number(
    header: &HeaderName,
    text: &str,
    params: &Value,
    input_schema: Option<&Value>,
) -> bool {
    let parameters = input_schema.and_then(parameters).unwrap_or_default();
    parameters.iter().filter(|parameter| parameter.header == header).any(
        |Parameter { path, .. }| {
            let argument = path.iter().fold(&params["arguments"], |value, key| &value[key]);
            argument.as_f64().is_some_and(|number| text.parse() == Ok(number))
        },
    )
}

/// A tool argument that is mirrored in a header.
pub(crate) struct Parameter<'a> {
    header: HeaderName,
    path: Vec<&'a str>,
}

/// The arguments of a tool that have an `x-mcp-header` annotation. `None` if an annotation is
/// invalid, which makes the whole tool invalid.
pub(crate) fn parameters(input_schema: &Value) -> Option<Vec<Parameter<'_>>> {
    let mut found = Vec::new();
    collect(input_schema, &mut Vec::new(), &mut found)?;
    found.sort_by(|left, right| left.header.as_str().cmp(right.header.as_str()));
    found.windows(2).all(|pair| pair[0].header != pair[1].header).then_some(found)
}

fn collect<'a>(
    schema: &'a Value,
    path: &mut Vec<&'a str>,
    found: &mut Vec<Parameter<'a>>,
) -> Option<()> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let name = value.as_str().filter(|name| !name.is_empty() && !path.is_empty())?;
                let header = format!("mcp-param-{name}").parse().ok();
                let header = header.filter(|_| is_primitive(&schema["type"]))?;
                found.push(Parameter { header, path: path.clone() });
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    path.push(name);
                    collect(property, path, found)?;
                    path.pop();
                }
            }
            // These hold JSON values and not schemas, so `x-mcp-header` in them is just data.
            "const" | "default" | "enum" | "examples" => {}
            _ if is_annotated(value) => return None,
            _ => {}
        }
    }
    Some(())
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => kinds.iter().all(|kind| kind == "null" || is_primitive(kind)),
        _ => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}

fn is_annotated(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            members.get(ANNOTATION).is_some_and(Value::is_string)
                || members.values().any(is_annotated)
        }
        Value::Array(items) => items.iter().any(is_annotated),
        _ => false,
    }
}

fn unwrap_base64(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Encodes a mirrored value for a header. It uses Base64 if plain text would not arrive unchanged.
pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && unwrap_base64(text).is_none();
    let text = match is_plain {
        true => text.to_owned(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    text.try_into().expect("printable ASCII is a valid header value")
}

/// The text of a mirrored value, or `None` if it is malformed.
pub(crate) fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match unwrap_base64(text) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_values_that_would_not_survive_are_wrapped() {
        for (text, wrapped) in
            [("a b", false), ("", false), (" a", true), ("é\n", true), ("=?base64?YQ==?=", true)]
        {
            assert_eq!(encode(text) != text, wrapped, "{text:?}");
            assert_eq!(decode(&encode(text)).as_deref(), Some(text));
        }
        assert_eq!(decode(&HeaderValue::from_static("=?base64?!?=")), None);
    }

    #[test]
    fn present_arguments_are_mirrored_from_any_depth() {
        let schema = json!({"default": {ANNOTATION: "data"}, "properties": {
            "absent": {"type": ["string", "null"], ANNOTATION: "Absent"},
            "outer": {"properties": {"inner": {"type": "integer", ANNOTATION: "Inner"}}},
            "text": {"type": "string", ANNOTATION: "Text"},
        }});
        let params = json!({"name": "tool", "arguments": {"outer": {"inner": 7}, "text": "a"}});
        let headers = mirror("tools/call", &params, Some(&schema));
        let lines: Vec<_> = headers.iter().map(|(name, text)| format!("{name}: {text}")).collect();
        let expected =
            "mcp-method: tools/call, mcp-name: tool, mcp-param-inner: 7, mcp-param-text: a";
        assert_eq!(lines.join(", "), expected);
    }

    #[test]
    fn a_bad_annotation_makes_the_tool_invalid() {
        let text = |name: &str| json!({"type": "string", ANNOTATION: name});
        for properties in [
            json!({"a": text("")}),
            json!({"a": text("two words")}),
            json!({"a": text("Same"), "b": text("same")}),
            json!({"a": {"type": "number", ANNOTATION: "A"}}),
            json!({"a": {"anyOf": [text("A")]}}),
        ] {
            assert!(parameters(&json!({"properties": properties})).is_none(), "{properties}");
        }
    }
}
