//! One message as it was seen on one hop.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;
use sim_core::Node;
use sim_core::time::Instant;

use super::history::{
    ConnectionId, EventId, ExchangeId, MessageId, RequestId, SessionId, StreamId,
};
use super::label::Label;
use super::model::{Hop, Passage, Side, Transport};
use crate::Revision;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Has `method` and `id`.
    Request,
    /// Has `method` and no `id`.
    Notification,
    /// Has `result` or `error` and no `method`.
    Response,
    /// JSON that is none of these.
    Invalid,
}

/// One JSON-RPC message on one hop.
#[derive(Debug)]
pub struct SeenMessage {
    pub(crate) id: MessageId,
    pub(crate) connection: ConnectionId,
    pub(crate) hop: Hop,
    pub(crate) from: Side,
    pub(crate) kind: Kind,
    pub(crate) json: Rc<Value>,
    /// Its method; for a response, that of its request.
    pub(crate) method: Option<Arc<str>>,
    /// The first nonce in it.
    pub(crate) nonce: Option<Arc<str>>,
    /// Describes a quirk of the text that parsing normalised away, such as the id `4.0`.
    pub(crate) quirk: Option<&'static str>,
    /// It was an element of an array.
    pub(crate) batched: bool,
    pub(crate) passage: Passage,
    pub(crate) transport: Transport,
    pub(crate) exchange: Option<ExchangeId>,
    pub(crate) event: Option<EventId>,
    pub(crate) stream: Option<StreamId>,
    pub(crate) session: SessionId,
    pub(crate) revision: Option<Revision>,
    /// The request that it is, answers, cancels or reports progress on.
    pub(crate) request: Option<RequestId>,
    /// The first copy, if this one is a replayed event.
    pub(crate) replay_of: Option<MessageId>,
    pub(crate) replays: Vec<MessageId>,
    /// The message on the neighbouring hop that a proxy passed on as this one.
    pub(crate) source: Option<MessageId>,
    /// Whether the match with `source` is certain, because no other message fits.
    pub(crate) certain: bool,
    /// The copies of this message that a proxy sent on its other hop.
    pub(crate) onward: Vec<MessageId>,
}

impl SeenMessage {
    /// The node that wrote it.
    pub fn sender(&self) -> Node {
        self.hop.node(self.from)
    }

    /// The node that it was written to.
    pub fn receiver(&self) -> Node {
        self.hop.node(self.from.other())
    }

    /// The message as it was written.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Its method; for a response, the method of its request.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// Whether it is a result or an error.
    pub fn is_response(&self) -> bool {
        self.kind == Kind::Response
    }

    /// When its last byte was written.
    pub fn sent(&self) -> Instant {
        self.passage.sent.at
    }

    /// When its last byte arrived, unless it was lost on the way.
    pub fn delivered(&self) -> Option<Instant> {
        self.passage.delivered.map(|stamp| stamp.at)
    }

    /// Whether it is a request or notification with this method.
    pub(crate) fn is(&self, method: &str) -> bool {
        self.kind != Kind::Response && self.method() == Some(method)
    }

    /// Whether two requests ask for the same thing, whatever their ids and `_meta`.
    pub(crate) fn asks_the_same_as(&self, other: &SeenMessage) -> bool {
        let same = |key: &&str| self.params()[key] == other.params()[key];
        self.method == other.method && ["name", "uri", "arguments", "cursor"].iter().all(same)
    }

    /// What it is, for a finding: its method, or "result of" its request's.
    pub(crate) fn describe(&self) -> String {
        Label::message(self.kind, self.method.clone(), &self.json).to_string()
    }

    /// `Null` if there are none.
    pub(crate) fn params(&self) -> &Value {
        &self.json["params"]
    }
}
