//! Reads a line, a body or an event's data as JSON-RPC.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use memchr::memmem;
use serde_json::Value;

use super::model::Kind;
use crate::message::{Id, read_json};

const EXCERPT_LENGTH: usize = 300;

/// The key in `_meta` that marks a request of the stateless era.
pub(super) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

#[derive(Debug)]
pub(super) enum Content {
    Json { values: Vec<Parsed>, batched: bool },
    Garbage { text: String, reason: String },
}

/// A JSON value that stands where a message should.
#[derive(Clone, Debug)]
pub(super) struct Parsed {
    pub json: Rc<Value>,
    pub kind: Kind,
    pub method: Option<Arc<str>>,
    pub nonce: Option<Arc<str>>,
    /// See [`SeenMessage::quirk`](super::SeenMessage).
    pub quirk: Option<&'static str>,
}

impl Content {
    pub(super) fn parse(bytes: &[u8]) -> Content {
        match read_json(bytes) {
            Ok((Value::Array(values), was_mended)) if !values.is_empty() => {
                let parse = |json: Value| {
                    let nonce = nonce(json.to_string().as_bytes());
                    Parsed::new(json, nonce, was_mended)
                };
                Content::Json { values: values.into_iter().map(parse).collect(), batched: true }
            }
            Ok((json, was_mended)) => Content::Json {
                values: vec![Parsed::new(json, nonce(bytes), was_mended)],
                batched: false,
            },
            Err(error) => {
                Content::Garbage { text: excerpt(bytes), reason: format!("not JSON: {error}") }
            }
        }
    }

    /// Roughly the memory that parsing `bytes` takes, which for dense JSON is many times its size.
    pub(super) fn cost(bytes: &[u8]) -> usize {
        // In a batch, each element may become a message.
        let element = if bytes.trim_ascii_start().starts_with(b"[") { 640 } else { 48 };
        bytes.len()
            + element * memchr::memchr_iter(b',', bytes).count()
            + 640 * memchr::memchr2_iter(b'{', b'[', bytes).count()
    }

    pub(super) fn values(&self) -> &[Parsed] {
        match self {
            Content::Json { values, .. } => values,
            Content::Garbage { .. } => &[],
        }
    }
}

impl Parsed {
    fn new(mut json: Value, nonce: Option<Arc<str>>, was_mended: bool) -> Parsed {
        let mut quirk = was_mended.then_some("half a surrogate pair in a string");
        if let Some(id) = Id::from_value(&json["id"]).filter(|_| json["id"].is_f64()) {
            (json["id"], quirk) =
                (id.into(), Some("an integer id that is written with a fraction"));
        }
        let method = json["method"].as_str().map(|method| shorten(method, 100).into());
        let has = |key| json.get(key).is_some();
        let kind = match method {
            Some(_) if has("id") => Kind::Request,
            Some(_) => Kind::Notification,
            None if !has("method") && (has("result") || has("error")) => Kind::Response,
            None => Kind::Invalid,
        };
        Parsed { json: Rc::new(json), kind, method, nonce, quirk }
    }

    /// Whether this can only be MCP, and not another protocol on JSON-RPC such as LSP.
    pub(super) fn is_mcp(&self) -> bool {
        const FAMILIES: [&str; 10] = [
            "tools/",
            "resources/",
            "prompts/",
            "notifications/",
            "completion/",
            "logging/",
            "subscriptions/",
            "sampling/",
            "elicitation/",
            "server/discover",
        ];
        match self.method.as_deref() {
            Some("initialize") => self.json["params"]["protocolVersion"].is_string(),
            Some("ping") => self.json["jsonrpc"] == "2.0",
            Some(method) => {
                FAMILIES.iter().any(|family| method.starts_with(family))
                    || self.json["params"]["_meta"].get(VERSION_KEY).is_some()
            }
            None => false,
        }
    }
}

/// The first `nonce-<client>-<number>` in `bytes`.
pub(crate) fn nonce(bytes: &[u8]) -> Option<Arc<str>> {
    memmem::find_iter(bytes, b"nonce-").find_map(|start| {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let length = bytes[start..].iter().take(100).take_while(is_part).count();
        let word = std::str::from_utf8(&bytes[start..start + length]).ok()?;
        word.rsplit('-').next()?.parse::<u64>().is_ok().then(|| word.into())
    })
}

/// The method of a message of which only the beginning has been written.
pub(super) fn announced_method(bytes: &[u8]) -> Option<Arc<str>> {
    let window = &bytes[..bytes.len().min(200)];
    let start = memmem::find(window, b"\"method\"")?;
    let nested = memchr::memchr_iter(b'{', &window[..start]).count() > 1;
    let mut parts = window[start..].split(|byte| *byte == b'"').skip(3);
    let (method, _closed) = (parts.next()?, parts.next()?);
    (!nested).then(|| String::from_utf8_lossy(method).into())
}

pub(super) fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_LENGTH)]).into_owned()
}

pub(crate) fn shorten(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

/// A hash for telling values apart within one run.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
