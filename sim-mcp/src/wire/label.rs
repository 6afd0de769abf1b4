//! Names for pieces of traffic. They hold no ids, so that a departure keeps its target while the
//! rest of a case shrinks.

use std::fmt;
use std::sync::Arc;

use http::Method;
use serde_json::Value;
use sim_core::Node;
use sim_net::tap::Channel;

use super::content::shorten;
use super::log::HttpRequest;
use super::model::{Kind, Side};

/// What an HTTP exchange is called: its JSON-RPC method, or else its HTTP method and path.
#[derive(Clone, Debug)]
pub(crate) enum Topic {
    Rpc(Arc<str>),
    Http(Method, String),
}

impl Topic {
    pub(super) fn new(rpc_method: Option<&Arc<str>>, method: &Method, path: &str) -> Topic {
        match rpc_method {
            Some(rpc_method) => Topic::Rpc(rpc_method.clone()),
            None => Topic::Http(method.clone(), path.to_owned()),
        }
    }

    pub(super) fn of(request: &HttpRequest) -> Topic {
        Topic::new(request.rpc_method.as_ref(), &request.method, request.path())
    }

    /// What the event stream that answers it is called.
    pub(super) fn stream(&self) -> String {
        match self {
            Topic::Rpc(method) => format!("{method} stream"),
            Topic::Http(method, _) => format!("{method} stream"),
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (method, path) = match self {
            Topic::Rpc(method) => return formatter.write_str(method),
            Topic::Http(method, path) => (method, shorten(path, 100)),
        };
        let is_key = |part: &str| part.len() >= 8 && part.bytes().any(|byte| byte.is_ascii_digit());
        let parts: Vec<_> =
            path.split('/').map(|part| if is_key(part) { "*" } else { part }).collect();
        write!(formatter, "{method} {}", parts.join("/"))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Label {
    RequestHead(Topic),
    ResponseHead(Topic),
    /// A body that holds no JSON-RPC.
    Body(Side, Topic),
    /// For a response, `method` is its request's.
    Message {
        kind: Kind,
        method: Option<Arc<str>>,
        failed: bool,
    },
    /// The first write of a long message whose method is not yet known.
    Opening,
    /// A line on a pipe that holds no message.
    Line,
    /// An event that holds no message.
    Event(Topic),
    StreamEnd(Topic),
}

impl Label {
    pub(super) fn message(kind: Kind, method: Option<Arc<str>>, json: &Value) -> Label {
        Label::Message { kind, method, failed: json.get("error").is_some() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Label::RequestHead(topic) => write!(formatter, "{topic}"),
            Label::ResponseHead(topic) => write!(formatter, "response headers of {topic}"),
            Label::Body(Side::Client, topic) => write!(formatter, "body of {topic}"),
            Label::Body(Side::Server, topic) => write!(formatter, "response body of {topic}"),
            Label::Message { kind: Kind::Response, method, failed } => {
                let outcome = if *failed { "error" } else { "result" };
                write!(formatter, "{outcome} of {}", method.as_deref().unwrap_or("no request"))
            }
            Label::Message { method, .. } => {
                formatter.write_str(method.as_deref().unwrap_or("invalid message"))
            }
            Label::Opening => formatter.write_str("start of a message"),
            Label::Line => formatter.write_str("a line"),
            Label::Event(topic) => write!(formatter, "event on the {}", topic.stream()),
            Label::StreamEnd(topic) => write!(formatter, "end of the {}", topic.stream()),
        }
    }
}

/// A labelled piece of one write, as a fault sees it.
pub(crate) struct WrittenPiece<'a> {
    pub channel: Channel,
    pub sender: Node,
    pub receiver: Node,
    pub label: &'a Label,
    /// The piece holds the head of a request, whatever else it holds.
    pub opens: bool,
    /// The HTTP request that it is part of, or answers.
    pub http: Option<&'a HttpRequest>,
    pub is_event: bool,
    pub length: usize,
    /// The offset just past it on its channel.
    pub end: u64,
    /// A long message takes several writes. This is the first that tells what it is.
    pub first: bool,
    pub last: bool,
}
