//! Reading messages from JSON.

use serde_json::{Map, Value};

use super::{Id, MAX_SIZE, Message, Notification, Payload, Request, Response, RpcError};

/// Why some bytes are not a message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", error.message)]
#[non_exhaustive]
pub struct Malformed {
    /// The id of the request, if it was meant as one and that much could be read.
    pub id: Option<Id>,
    /// A parse error or an invalid request.
    pub error: RpcError,
}

impl Malformed {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        RpcError::invalid_request(reason).into()
    }

    /// The error response that tells the sender.
    pub(crate) fn into_response(self) -> Message {
        Message::Response(Response { id: self.id, result: Err(self.error) })
    }
}

impl From<RpcError> for Malformed {
    fn from(error: RpcError) -> Self {
        Self { id: None, error }
    }
}

impl Payload {
    /// Parses a message or a batch, with the limits of [`Message::parse`].
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        match json(bytes)? {
            Value::Array(items) if items.is_empty() => Err(Malformed::new("the batch is empty")),
            Value::Array(items) => {
                let messages = items.into_iter().map(Message::from_value);
                messages.collect::<Result<_, _>>().map(Self::Batch)
            }
            value => Message::from_value(value).map(Self::Single),
        }
    }
}

/// The elements of a batch, each parsed on its own. `None` unless `bytes` are a batch.
pub(crate) fn batch_elements(bytes: &[u8]) -> Option<Vec<Result<Message, Malformed>>> {
    if !bytes.trim_ascii_start().starts_with(b"[") {
        return None;
    }
    let Ok(Value::Array(items)) = json(bytes) else { return None };
    (!items.is_empty()).then(|| items.into_iter().map(Message::from_value).collect())
}

impl Message {
    /// Parses one message, of at most [`MAX_SIZE`] bytes and 128 levels of nesting.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        Self::from_value(json(bytes)?)
    }

    /// Checks the envelope of a message. Unknown members are dropped.
    pub(crate) fn from_value(value: Value) -> Result<Self, Malformed> {
        let Value::Object(mut object) = value else {
            return Err(Malformed::new("a message must be a JSON object"));
        };
        let (id, method) = (object.remove("id"), object.remove("method"));
        // Keep the id only for a request. The id of a broken response is one of ours, and an error
        // sent under it would seem to answer an unrelated request of the peer.
        let request = method.as_ref().and(id.as_ref()).and_then(Id::from_value);
        let message = match method {
            _ if object.get("jsonrpc").and_then(Value::as_str) != Some("2.0") => {
                Err("\"jsonrpc\" must be \"2.0\"")
            }
            Some(method) => call(id, method, object),
            None => response(id, object),
        };
        message.map_err(|reason| Malformed { id: request, ..Malformed::new(reason) })
    }
}

const BAD_ID: &str = "\"id\" must be a string or an integer";

fn json(bytes: &[u8]) -> Result<Value, Malformed> {
    if bytes.len() > MAX_SIZE {
        return Err(Malformed::new("the message is larger than 64 MiB"));
    }
    read_json(bytes).map(|(value, _)| value).map_err(|error| Malformed {
        id: None,
        error: RpcError::new(RpcError::PARSE_ERROR, format!("not JSON: {error}")),
    })
}

/// Parses JSON, and says whether a string held half a surrogate pair. JSON's grammar allows that
/// and a Rust string cannot hold it, so it reads as U+FFFD.
pub(crate) fn read_json(bytes: &[u8]) -> serde_json::Result<(Value, bool)> {
    let error = match serde_json::from_slice(bytes) {
        Ok(value) => return Ok((value, false)),
        Err(error) => error,
    };
    let unit_at = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (bytes.to_vec(), 0);
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    serde_json::from_slice(&mended).map(|value| (value, true)).map_err(|_| error)
}

fn call(
    id: Option<Value>,
    method: Value,
    mut object: Map<String, Value>,
) -> Result<Message, &'static str> {
    let Value::String(method) = method else { return Err("\"method\" must be a string") };
    let params = object.remove("params").unwrap_or_default();
    if !params.is_object() && !params.is_null() {
        return Err("\"params\" must be an object");
    }
    Ok(match id {
        Some(id) => {
            Message::Request(Request { id: Id::from_value(&id).ok_or(BAD_ID)?, method, params })
        }
        None => Message::Notification(Notification { method, params }),
    })
}

fn response(id: Option<Value>, mut object: Map<String, Value>) -> Result<Message, &'static str> {
    let result = match (object.remove("result"), object.remove("error")) {
        (Some(result), None) if result.is_object() => Ok(result),
        (Some(_), None) => return Err("\"result\" must be an object"),
        (None, Some(value)) => Err(error(value)?),
        (Some(_), Some(_)) => return Err("a response cannot have both \"result\" and \"error\""),
        (None, None) => return Err("a message needs \"method\", \"result\" or \"error\""),
    };
    let id = match id.unwrap_or_default() {
        Value::Null if result.is_err() => None,
        id => Some(Id::from_value(&id).ok_or(BAD_ID)?),
    };
    Ok(Message::Response(Response { id, result }))
}

fn error(mut value: Value) -> Result<RpcError, &'static str> {
    let code = value["code"].as_i64().ok_or("\"error.code\" must be an integer")?;
    let message = value["message"].as_str().ok_or("\"error.message\" must be a string")?.to_owned();
    Ok(RpcError { code, message, data: value.get_mut("data").map(Value::take) })
}
