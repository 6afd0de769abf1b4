//! What was seen on the wire: the records that the decoder writes and the rules read.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use sim_core::Node;
use sim_core::time::Instant;
use sim_net::process::ExitStatus;
pub(crate) use sim_net::tap::Side;

use super::history::{
    ConnectionId, EventId, ExchangeId, MessageId, RequestId, SessionId, StreamId,
};
pub(crate) use super::message::{Kind, SeenMessage};
use crate::Revision;

/// A point in the run. Much happens in one instant, so `step` orders what `at` cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    pub step: u64,
    pub at: Instant,
}

impl Stamp {
    /// Since the start of the run.
    pub(crate) fn time(self) -> Duration {
        self.at.since_start()
    }
}

/// The times at which a message, head or close crossed a hop, each taken at its last byte.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passage {
    /// The earliest that the sender may have committed to it: before the dial that it waited for,
    /// or before the full buffer that held it back.
    pub decided: Stamp,
    pub sent: Stamp,
    pub delivered: Option<Stamp>,
    pub read: Option<Stamp>,
}

/// Two nodes that speak MCP directly. A proxy is the server of one hop and the client of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub client: Node,
    pub server: Node,
}

impl Hop {
    pub(crate) fn node(self, side: Side) -> Node {
        match side {
            Side::Client => self.client,
            Side::Server => self.server,
        }
    }

    /// A key for ordered maps.
    pub(crate) fn key(self) -> (usize, usize) {
        (self.client.index(), self.server.index())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Stdio,
    /// HTTP+SSE, whichever revision it carries.
    Sse,
    /// Streamable HTTP, with or without sessions.
    Streamable,
}

/// How an exchange, or one direction of a connection, came to an end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub by: Side,
    /// The HTTP response was whole. Otherwise the connection or pipe was closed or broke.
    pub complete: bool,
    /// Nobody is to blame: a fault that we injected did it, here or on the far side of a proxy, or
    /// a request crossed the close of an idle connection.
    pub injected: bool,
    /// When it happened, and when the other side saw it.
    pub passage: Passage,
}

/// A TCP connection, or the stdin and stdout of a child process.
#[derive(Debug)]
pub(crate) struct Connection {
    pub opened: Stamp,
    /// When each side stopped writing, indexed by `Side as usize`.
    pub closed: [Option<Ending>; 2],
    /// Whether each side ever found its buffer full.
    pub blocked: [bool; 2],
}

/// The head of an HTTP request or response.
#[derive(Debug)]
pub(crate) struct Head {
    pub headers: Rc<HeaderMap>,
    pub passage: Passage,
    /// The bytes of body that followed, without chunk framing.
    pub body_length: usize,
}

impl Head {
    /// The first value of a header, if it is UTF-8.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// Whether `Content-Type` is this media type, whatever its parameters and case.
    pub(crate) fn has_type(&self, media_type: &str) -> bool {
        let found = self.header("content-type").and_then(|value| value.split(';').next());
        found.is_some_and(|found| found.trim().eq_ignore_ascii_case(media_type))
    }
}

/// One HTTP request and its response.
#[derive(Debug)]
pub(crate) struct Exchange {
    pub id: ExchangeId,
    pub connection: ConnectionId,
    pub hop: Hop,
    pub method: Method,
    /// Path and query.
    pub target: String,
    pub request: Head,
    pub status: Option<u16>,
    pub response: Option<Head>,
    /// The messages in the request's body.
    pub posted: Vec<MessageId>,
    /// The messages in the response's body or events.
    pub replies: Vec<MessageId>,
    pub events: Vec<EventId>,
    /// `None` while it is open when the run ends.
    pub end: Option<Ending>,
    /// The JSON-RPC method of the first posted message.
    pub rpc_method: Option<Arc<str>>,
    /// `None` for traffic that is not MCP, and for what we injected. No rule sees those.
    pub transport: Option<Transport>,
    /// It was meant for MCP, but got a redirect or a challenge, and so has no transport.
    pub was_turned_away: bool,
    /// The session that it names, opens, or must be meant for although it names none.
    pub session: Option<SessionId>,
    pub revision: Option<Revision>,
    /// The stream that its response opens or resumes.
    pub stream: Option<StreamId>,
    /// The event that its `Last-Event-ID` names, if the session had one with that id.
    pub cursor: Option<EventId>,
    /// The same exchange on the hop before, if a proxy passed it on.
    pub source: Option<ExchangeId>,
    /// The same exchange on the next hop.
    pub onward: Option<ExchangeId>,
}

/// One SSE event, also if it has only an id or a `retry`. Comments are not events.
#[derive(Debug)]
pub(crate) struct Event {
    pub id: EventId,
    pub exchange: ExchangeId,
    /// The `event` field; `message` by default.
    pub kind: Arc<str>,
    /// The `id` field of this very event.
    pub event_id: Option<Arc<str>>,
    pub retry: Option<Duration>,
    /// The data if it held no message (an endpoint, or nothing), cut to a few hundred bytes.
    pub text: String,
    /// A hash of the whole data.
    pub hash: u64,
    pub messages: Vec<MessageId>,
    pub passage: Passage,
    /// The first event of the session with the same id and data, if this is a later one.
    pub replay_of: Option<EventId>,
}

impl Event {
    /// Whether a client can resume from it. An empty id only clears the last one.
    pub(crate) fn has_cursor(&self) -> bool {
        self.event_id.as_ref().is_some_and(|id| !id.is_empty())
    }
}

/// A logical SSE stream: the response that opened it and every GET that resumed it.
#[derive(Debug)]
pub(crate) struct Stream {
    pub id: StreamId,
    pub hop: Hop,
    pub session: SessionId,
    pub revision: Option<Revision>,
    pub kind: StreamKind,
    /// Never empty. Includes resuming GETs that were refused.
    pub exchanges: Vec<ExchangeId>,
    /// The requests of the POST that opened it.
    pub requests: Vec<RequestId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamKind {
    /// The answer to a POST.
    Post,
    /// Opened by a GET with no cursor.
    Standalone,
    /// Opened by a GET whose cursor we never saw, so it may continue anything.
    Unknown,
    /// The one stream of HTTP+SSE.
    Sse,
}

/// A line, body or event that should have been JSON and was not, or that broke a limit.
#[derive(Debug)]
pub(crate) struct Garbage {
    pub hop: Hop,
    pub from: Side,
    /// `None` for a line on stdio.
    pub exchange: Option<ExchangeId>,
    pub passage: Passage,
    /// Its first few hundred bytes.
    pub text: String,
    pub reason: String,
}

/// A request on one hop, with all that refers to it. Replayed copies are left out.
#[derive(Debug)]
pub(crate) struct Request {
    pub id: RequestId,
    pub message: MessageId,
    pub hop: Hop,
    pub from: Side,
    pub method: Arc<str>,
    pub session: SessionId,
    pub revision: Option<Revision>,
    pub responses: Vec<MessageId>,
    /// The requester's cancels, also those that overtook it; in 2026-07-28 the server's too.
    pub cancels: Vec<MessageId>,
    pub progress: Vec<MessageId>,
}

/// The scope of request ids: a child process, an HTTP+SSE stream, or an `Mcp-Session-Id`.
///
/// Each `initialize` over HTTP opens one, also if it fails. HTTP traffic of a hop that belongs to
/// no handshake, as in 2026-07-28, shares one.
#[derive(Debug)]
pub(crate) struct Session {
    pub id: SessionId,
    pub hop: Hop,
    pub transport: Transport,
    /// The `Mcp-Session-Id`, or the endpoint of HTTP+SSE as path and query.
    pub key: Option<Arc<str>>,
    /// The negotiated revision; failing that the offered one, or that of its stateless requests.
    pub revision: Option<Revision>,
    /// Nothing on the wire tells its clients apart, so it may hold the traffic of several. Also
    /// set for a session id that we never saw issued on this hop.
    pub ambiguous: bool,
    /// The pipes, on stdio.
    pub connection: Option<ConnectionId>,
    /// The first `initialize`.
    pub initialize: Option<RequestId>,
    /// In the order sent, replays included.
    pub messages: Vec<MessageId>,
    pub requests: Vec<RequestId>,
    pub exchanges: Vec<ExchangeId>,
    pub streams: Vec<StreamId>,
    /// The first sign that it is over: a DELETE that succeeded, a 404, a closed pipe or HTTP+SSE
    /// stream, or the server's exit.
    pub end: Option<Ending>,
}

/// A program's exit or a node's crash.
#[derive(Clone, Debug)]
pub(crate) struct Exit {
    pub node: Node,
    /// Who spawned it, unless the test did.
    pub parent: Option<Node>,
    pub stamp: Stamp,
    pub cause: ExitCause,
    /// `None` for a node that is no process.
    pub status: Option<ExitStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExitCause {
    /// It left with status 0.
    Finished,
    /// It left with another status, or died.
    Failed,
    /// Its parent sent a signal.
    Signalled,
    /// We crashed it.
    Injected,
}

/// Something outside the parties' control that stood in the way of traffic between two nodes, or
/// of one node, which is then both `from` and `to`.
#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub from: Node,
    pub to: Node,
    /// Since the start of the run. It ends at `Duration::MAX` if it was never repaired.
    pub span: Range<Duration>,
    /// It loses bytes or state. Otherwise it only costs time.
    pub destroys: bool,
}

impl Obstacle {
    pub(crate) fn touches(&self, node: Node) -> bool {
        self.from == node || self.to == node
    }

    /// Whether the obstacle delays traffic. A node's loss of state lasts for ever but delays
    /// nothing.
    pub(crate) fn takes_time(&self) -> bool {
        !(self.destroys && self.from == self.to)
    }
}
