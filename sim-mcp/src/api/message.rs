//! Requests to an API and its replies, each with its whole body.

use serde_json::Value;

/// The headers that describe one connection or one encoding, and not the message.
const FRAMING: [&str; 6] =
    ["connection", "content-length", "expect", "keep-alive", "transfer-encoding", "upgrade"];

/// What a program sent to an [`Api`](super::Api).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiRequest {
    /// Such as `POST`.
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// With their names in lower case, and without those that frame the body.
    pub headers: Vec<(String, String)>,
    /// Empty if it has none.
    pub body: Vec<u8>,
}

/// What an [`Api`](super::Api) answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiReply {
    /// Such as 200.
    pub status: u16,
    /// With their names in lower case. Those that frame the body are ignored.
    pub headers: Vec<(String, String)>,
    /// Empty if it has none.
    pub body: Vec<u8>,
}

impl ApiRequest {
    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// Whether its method promises to change nothing.
    pub(crate) fn is_safe(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD" | "OPTIONS")
    }

    /// Whether the two ask for the same thing, whatever their headers.
    pub(crate) fn repeats(&self, other: &ApiRequest) -> bool {
        (&self.method, &self.target, &self.body) == (&other.method, &other.target, &other.body)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.target.contains(text) || memchr::memmem::find(&self.body, text.as_bytes()).is_some()
    }

    /// The method and the path without its ids, so that a departure keeps its target.
    pub(crate) fn label(&self) -> String {
        let is_id = |part: &str| part.len() > 2 && part.bytes().any(|byte| byte.is_ascii_digit());
        let parts = crate::wire::shorten(self.path(), 100).split('/');
        let parts =
            parts.map(|part| if is_id(part) || part.parse::<u8>().is_ok() { "*" } else { part });
        format!("{} {}", self.method, Vec::from_iter(parts).join("/"))
    }
}

impl ApiReply {
    /// A reply with no headers.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> ApiReply {
        ApiReply { status, headers: Vec::new(), body: body.into() }
    }

    /// A reply of JSON.
    pub fn json(status: u16, body: &Value) -> ApiReply {
        ApiReply::new(status, body.to_string()).with_header("content-type", "application/json")
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> ApiReply {
        self.headers.push((name.to_lowercase(), value.into()));
        self
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }
}

fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
}

pub(super) fn headers_of(headers: &http::HeaderMap) -> Vec<(String, String)> {
    let kept = headers.iter().filter(|(name, _)| !FRAMING.contains(&name.as_str()));
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    kept.map(|(name, value)| (name.to_string(), text(value))).collect()
}

/// It leaves out what HTTP/1.1 cannot carry, such as the `:status` of a recording of HTTP/2.
pub(super) fn header_map(headers: &[(String, String)]) -> http::HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !FRAMING.contains(&name.as_str()));
    let parse = |(name, value): &(String, String)| {
        Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?))
    };
    kept.filter_map(parse).collect()
}
