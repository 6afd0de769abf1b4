//! JSON-RPC messages as MCP uses them.
//!
//! Parameters and results stay [`Value`]s: a test often has to send or inspect something that a
//! typed model would rule out.
//!
//! ```
//! use sim_mcp::message::Message;
//!
//! let ping = Message::parse(br#"{"jsonrpc":"2.0","id":7,"method":"ping"}"#).unwrap();
//! assert_eq!(ping.method(), Some("ping"));
//! assert_eq!(ping.id(), Some(&7.into()));
//! ```

mod error;
pub(crate) mod meta;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

pub use error::RpcError;
pub use parse::Malformed;
pub(crate) use parse::{batch_elements, read_json};

/// The size in bytes of the largest message, or batch, that is accepted from a peer.
pub const MAX_SIZE: usize = 64 << 20;

/// A request id or a progress token. `1` and `"1"` differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "an id is an integer or a string")]
pub enum Id {
    /// An integer.
    Number(i64),
    /// A string.
    String(String),
}

impl Id {
    /// Reads an id from JSON, if it is a string or an integer, which may be written as `4.0`.
    pub(crate) fn from_value(value: &Value) -> Option<Self> {
        let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
        let whole = || value.as_f64().filter(is_exact).map(|number| number as i64);
        value.as_str().map(Self::from).or_else(|| value.as_i64().or_else(whole).map(Self::Number))
    }
}

impl From<i64> for Id {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<Id> for Value {
    fn from(id: Id) -> Self {
        match id {
            Id::Number(number) => number.into(),
            Id::String(text) => text.into(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::String(text) => write!(formatter, "{text:?}"),
        }
    }
}

/// A message that asks for a response.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Chosen by the sender; the response repeats it.
    pub id: Id,
    /// Such as `tools/call`.
    pub method: String,
    /// An object, or null where the message has none.
    pub params: Value,
}

impl Request {
    /// The token under which the sender wants to hear of progress.
    pub(crate) fn progress_token(&self) -> Option<Id> {
        Id::from_value(&self.params["_meta"][meta::PROGRESS_TOKEN])
    }
}

/// A message that gets no response.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    /// Such as `notifications/progress`.
    pub method: String,
    /// An object, or null where the message has none.
    pub params: Value,
}

/// The answer to a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    /// The request's id. Only an error may lack one, when the request was unreadable.
    pub id: Option<Id>,
    /// The `result` or the `error` member.
    pub result: Result<Value, RpcError>,
}

/// One JSON-RPC message.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// Has an id and a method.
    Request(Request),
    /// Has a method and no id.
    Notification(Notification),
    /// Has a result or an error.
    Response(Response),
}

impl Message {
    /// A request. Null `params` are left out on the wire.
    pub fn request(id: impl Into<Id>, method: impl Into<String>, params: Value) -> Self {
        Self::Request(Request { id: id.into(), method: method.into(), params })
    }

    /// A notification. Null `params` are left out on the wire.
    pub fn notification(method: impl Into<String>, params: Value) -> Self {
        Self::Notification(Notification { method: method.into(), params })
    }

    /// The response to the request `id`.
    pub(crate) fn response(id: impl Into<Id>, result: Result<Value, RpcError>) -> Self {
        Self::Response(Response { id: Some(id.into()), result })
    }

    /// The id of a request, or of the request that a response answers.
    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Request(request) => Some(&request.id),
            Self::Notification(_) => None,
            Self::Response(response) => response.id.as_ref(),
        }
    }

    /// The method of a request or a notification.
    pub fn method(&self) -> Option<&str> {
        match self {
            Self::Request(Request { method, .. })
            | Self::Notification(Notification { method, .. }) => Some(method),
            Self::Response(_) => None,
        }
    }

    /// The parameters, or null where there are none, so that indexing always works.
    pub(crate) fn params(&self) -> &Value {
        match self {
            Self::Request(Request { params, .. })
            | Self::Notification(Notification { params, .. }) => params,
            Self::Response(_) => &Value::Null,
        }
    }

    /// The message as compact JSON, which holds no newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("JSON values always serialise")
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("jsonrpc", "2.0")?;
        if let Some(id) = self.id() {
            map.serialize_entry("id", id)?;
        }
        if let Some(method) = self.method() {
            map.serialize_entry("method", method)?;
        }
        match self {
            Self::Response(Response { result: Ok(result), .. }) => {
                map.serialize_entry("result", result)?;
            }
            Self::Response(Response { result: Err(error), .. }) => {
                map.serialize_entry("error", error)?;
            }
            _ if self.params().is_null() => {}
            _ => map.serialize_entry("params", self.params())?,
        }
        map.end()
    }
}

/// What one stdio line, HTTP body or SSE event holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Payload {
    /// One message.
    Single(Message),
    /// An array of at least one message. Only revision 2025-03-26 allows it.
    Batch(Vec<Message>),
}

impl Payload {
    /// The messages, in order.
    pub(crate) fn messages(&self) -> &[Message] {
        match self {
            Self::Single(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }

    /// Takes the messages, in order.
    pub(crate) fn into_messages(self) -> Vec<Message> {
        match self {
            Self::Single(message) => vec![message],
            Self::Batch(messages) => messages,
        }
    }
}
