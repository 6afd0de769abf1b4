//! What the recorder keeps while the run goes on. [`History`](super::History) is built from it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use sim_core::Node;
use sim_net::tap::Channel;

use super::content::Content;
use super::model::{Exit, Hop, Obstacle, Side, Stamp};

#[derive(Debug, Default)]
pub(super) struct Log {
    pub links: Vec<Link>,
    pub requests: Vec<HttpRequest>,
    pub entries: Vec<Entry>,
    pub exits: Vec<Exit>,
    pub obstacles: Vec<Obstacle>,
    /// The node that exceeded a limit, and a description of that limit. Nothing is logged after
    /// that.
    pub flood: Option<(Node, String)>,
}

/// A connection or a pair of pipes.
#[derive(Debug)]
pub(super) struct Link {
    pub hop: Hop,
    /// For pipes, either of the two.
    pub channel: Channel,
    /// `None` for pipes.
    pub port: Option<u16>,
    /// When the client began to look up the name or to dial.
    pub dialed: Stamp,
    /// When the dial succeeded, failed or was given up.
    pub settled: Option<Stamp>,
    pub opened: bool,
    /// The pipes have carried a message that only MCP has.
    pub mcp: bool,
    pub flows: [Flow; 2],
}

/// One direction of a link.
#[derive(Debug, Default)]
pub(super) struct Flow {
    pub written: u64,
    pub delivered: Progress,
    pub read: Progress,
    /// Where its latest entry ends. Progress beyond that is of no interest.
    pub logged: u64,
    /// When a write first found the buffer full, since the latest entry.
    pub blocked: Option<Stamp>,
    pub closed: Option<Close>,
    /// When the close or reset arrived.
    pub ended: Option<Stamp>,
    pub end_read: Option<Stamp>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Close {
    pub stamp: Stamp,
    pub injected: bool,
}

/// How far a flow has been delivered or read.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub offset: u64,
    marks: Vec<(u64, Stamp)>,
}

impl Progress {
    pub(super) fn advance(&mut self, offset: u64, stamp: Stamp, logged: u64) {
        if self.offset < logged {
            self.marks.push((offset, stamp));
        }
        self.offset = offset;
    }

    pub(super) fn reached(&self, offset: u64) -> Option<Stamp> {
        let index = self.marks.partition_point(|(reached, _)| *reached < offset);
        self.marks.get(index).map(|(_, stamp)| *stamp)
    }
}

/// An HTTP request.
#[derive(Debug)]
pub(crate) struct HttpRequest {
    /// Its index in the log, which is also the id of its exchange in the history.
    pub index: usize,
    pub method: Method,
    pub target: String,
    pub headers: Rc<HeaderMap>,
    pub rpc_method: Option<Arc<str>>,
    pub mcp: bool,
}

/// The header that marks an injected fault: a request that ends a session, or a response that
/// refuses a valid request or will be cut short.
pub(crate) const INJECTED_HEADER: &str = "sim-mcp-fault";

impl HttpRequest {
    /// The target without its query, and without the scheme and host that a forward proxy gets.
    pub(super) fn path(&self) -> &str {
        path_of(&self.target)
    }
}

pub(super) fn path_of(target: &str) -> &str {
    without_origin(target).split('?').next().unwrap_or_default()
}

pub(super) fn without_origin(url: &str) -> &str {
    match url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")) {
        Some(rest) => rest.find('/').map_or("/", |start| &rest[start..]),
        None => url,
    }
}

/// One frame, in the order written.
#[derive(Debug)]
pub(super) struct Entry {
    pub link: usize,
    pub from: Side,
    pub request: Option<usize>,
    /// The offset just past it in its flow.
    pub end: u64,
    pub began: Stamp,
    pub sent: Stamp,
    /// When its writer first had to wait for room.
    pub blocked: Option<Stamp>,
    pub item: Item,
}

#[derive(Debug)]
pub(super) enum Item {
    Request,
    Response { status: u16, headers: Rc<HeaderMap> },
    Content(Content),
    Event(Box<EventFields>),
    End(usize),
}

#[derive(Debug)]
pub(super) struct EventFields {
    pub kind: Arc<str>,
    pub id: Option<Arc<str>>,
    pub retry: Option<Duration>,
    pub text: String,
    pub hash: u64,
    pub content: Option<Content>,
}

impl Item {
    pub(super) fn content(&self) -> Option<&Content> {
        match self {
            Item::Content(content) => Some(content),
            Item::Event(event) => event.content.as_ref(),
            _ => None,
        }
    }
}
