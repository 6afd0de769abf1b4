//! Matches what a proxy wrote with what it had read: by nonce where there is one, else by content.
//!
//! A gateway may rename, remap, filter, answer by itself and keep sessions of its own, so a message
//! with no match is nothing unusual.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use http::Method;
use serde_json::Value;

use crate::wire::content::fingerprint;
use crate::wire::history::{ExchangeId, History, MessageId};
use crate::wire::model::{Kind, SeenMessage, Stamp};

/// How many look-alikes are searched, which keeps the matching linear.
const LOOK_AHEAD: usize = 64;

/// The messages that proxies have been sent, indexed by each of their matching keys.
#[derive(Default)]
struct Inbox {
    waiting: BTreeMap<u64, VecDeque<MessageId>>,
    /// The latest message with each key that has been passed on.
    passed: BTreeMap<u64, MessageId>,
    /// The candidates that were passed over when several fitted. A later match with one of them is
    /// not certain, even if it is the only one left.
    doubtful: BTreeSet<MessageId>,
}

/// A way to recognise a message on the other side of a proxy, surest first.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Likeness {
    Nonce,
    /// The same JSON in a session of the same key.
    Identical,
    /// The same but for ids, names and `_meta`.
    Similar,
}

impl History {
    pub(super) fn match_relays(&mut self) {
        if self.proxies.is_empty() {
            return;
        }
        let mut inbox = Inbox::default();
        for id in (0..self.messages.len()).map(MessageId) {
            let message = &self[id];
            let (sender, receiver) = (message.sender(), message.receiver());
            if message.replay_of.is_some() || !self.is_proxy(sender) && !self.is_proxy(receiver) {
                continue;
            }
            let keys = self.keys(message);
            let found = self.is_proxy(sender).then(|| self.source_of(message, &keys, &mut inbox));
            if self.is_proxy(receiver) {
                for (_, key) in keys.into_iter().flatten() {
                    let key = fingerprint((receiver.index(), key));
                    inbox.waiting.entry(key).or_default().push_back(id);
                }
            }
            if let Some((source, certain)) = found.flatten() {
                (self[id].source, self[id].certain) = (Some(source), certain);
                self[source].onward.push(id);
            }
        }
        self.match_exchanges();
    }

    fn keys(&self, message: &SeenMessage) -> [Option<(Likeness, u64)>; 2] {
        let head = (message.from as u8, message.kind as u8);
        let key = |likeness, hash: u64| Some((likeness, fingerprint((likeness, head, hash))));
        match (&message.nonce, message.kind) {
            (Some(nonce), Kind::Response) => [key(Likeness::Nonce, fingerprint(nonce)), None],
            (Some(nonce), Kind::Request) => {
                [key(Likeness::Nonce, fingerprint((nonce, &message.method))), None]
            }
            (None, Kind::Response) => [None, None],
            _ => {
                let session =
                    self[message.session].key.as_ref().filter(|_| !message.is("initialize"));
                [
                    key(Likeness::Identical, fingerprint((session, &message.json))),
                    key(
                        Likeness::Similar,
                        fingerprint((&message.method, stable_params_hash(message))),
                    ),
                ]
            }
        }
    }

    fn source_of(
        &self,
        message: &SeenMessage,
        keys: &[Option<(Likeness, u64)>],
        inbox: &mut Inbox,
    ) -> Option<(MessageId, bool)> {
        if let Some(found) = self.source_by_request(message) {
            return Some(found);
        }
        let keys = keys.iter().flatten();
        let keys =
            keys.map(|(likeness, key)| (*likeness, fingerprint((message.sender().index(), key))));
        for (likeness, key) in keys.clone() {
            let Some(waiting) = inbox.waiting.get_mut(&key) else { continue };
            while waiting.pop_front_if(|id| self.is_done_with(&self[*id], message)).is_some() {}
            let mut fitting =
                waiting.iter().take(LOOK_AHEAD).map(|&id| &self[id]).filter(|source| {
                    !self.is_done_with(source, message) && self.could_become(source, message)
                });
            if let Some(source) = fitting.next() {
                inbox.passed.insert(key, source.id);
                let rivals: Vec<_> = fitting.map(|rival| rival.id).collect();
                let is_alone = rivals.is_empty() && !inbox.doubtful.contains(&source.id);
                inbox.doubtful.extend(rivals);
                return Some((source.id, likeness != Likeness::Similar && is_alone));
            }
        }
        // A second copy: a retry, a broadcast, or a notification for each of several sessions.
        keys.into_iter().find_map(|(likeness, key)| {
            let source = &self[*inbox.passed.get(&key)?];
            let is_copy = likeness == Likeness::Nonce || message.kind == Kind::Notification;
            (is_copy && self.could_become(source, message))
                .then_some((source.id, likeness == Likeness::Nonce))
        })
    }

    /// Finds the source of a response, progress or cancel among the messages of the same request on
    /// the proxy's other hop. The flag says whether the match is certain.
    fn source_by_request(&self, message: &SeenMessage) -> Option<(MessageId, bool)> {
        let request =
            &self[self[message.request.filter(|_| message.kind != Kind::Request)?].message];
        let is_cancel = message.is("notifications/cancelled") && message.from == request.from;
        let twins = if is_cancel { request.source.as_slice() } else { &request.onward };
        self.all(twins).rev().find_map(|twin| {
            let certain = if is_cancel { request.certain } else { twin.certain };
            let twin = &self[twin.request?];
            let candidates = match message.kind {
                Kind::Response => &twin.responses,
                _ if message.is("notifications/cancelled") => &twin.cancels,
                _ => &twin.progress,
            };
            let passed =
                self[message.request?].progress.partition_point(|&other| other < message.id);
            let near = if message.is("notifications/progress") {
                passed.saturating_sub(LOOK_AHEAD / 2)
            } else {
                0
            };
            let fitting = self.all(candidates).skip(near).take(LOOK_AHEAD).filter(|source| {
                self.was_read(source, message.passage.sent)
                    && source.json.get("error").is_some() == message.json.get("error").is_some()
                    && source.params()["progress"].as_f64() == message.params()["progress"].as_f64()
                    && (source.nonce == message.nonce || message.nonce.is_none())
            });
            Some((fitting.min_by_key(|source| source.onward.len())?.id, certain))
        })
    }

    fn was_read(&self, message: &SeenMessage, by: Stamp) -> bool {
        self.arrival(message).read.is_some_and(|read| read < by)
    }

    /// Whether the proxy had passed `source` on, or answered it, before it wrote `message`.
    fn is_done_with(&self, source: &SeenMessage, message: &SeenMessage) -> bool {
        let request = source.request.filter(|_| source.kind == Kind::Request);
        let answer = request.and_then(|request| self.response(&self[request]));
        !source.onward.is_empty() && source.kind != Kind::Response
            || answer.is_some_and(|answer| answer.id < message.id)
    }

    fn could_become(&self, source: &SeenMessage, message: &SeenMessage) -> bool {
        // A nonce in a result may be quoted from an earlier call.
        let same_result = message.kind != Kind::Response
            || ["result", "error"].iter().all(|key| source.json[key] == message.json[key]);
        same_result && self.was_read(source, message.passage.sent)
    }

    fn match_exchanges(&mut self) {
        let mut waiting: BTreeMap<u64, VecDeque<ExchangeId>> = BTreeMap::new();
        for id in (0..self.exchanges.len()).map(ExchangeId) {
            let exchange = &self[id];
            let named =
                ["mcp-session-id", "last-event-id"].map(|name| exchange.request.headers.get(name));
            let key = |proxy: sim_core::Node| fingerprint((proxy.index(), &exchange.method, named));
            let source = if exchange.transport.is_none() {
                None
            } else if exchange.method == Method::POST {
                self.all(&exchange.posted).find_map(|message| self[message.source?].exchange)
            } else {
                waiting.entry(key(exchange.hop.server)).or_default().push_back(id);
                let sent = exchange.request.passage.sent;
                waiting.get_mut(&key(exchange.hop.client)).and_then(|waiting| {
                    let answered = |other: &mut ExchangeId| {
                        self[*other].status >= Some(300)
                            && self[*other].end.is_some_and(|end| end.passage.sent < sent)
                    };
                    while waiting.pop_front_if(answered).is_some() {}
                    let read = |other: &ExchangeId| {
                        self[*other].request.passage.read.is_some_and(|read| read < sent)
                    };
                    waiting.remove(waiting.iter().take(LOOK_AHEAD).position(read)?)
                })
            };
            if let Some(source) = source {
                (self[id].source, self[source].onward) = (Some(source), Some(id));
            }
        }
    }
}

/// A hash of the params that a gateway has no reason to change.
fn stable_params_hash(message: &SeenMessage) -> u64 {
    let Value::Object(params) = message.params() else { return 0 };
    if message.is("initialize") {
        return 0;
    }
    let kept = params.iter().filter(|(key, _)| !matches!(key.as_str(), "_meta" | "name" | "uri"));
    kept.map(fingerprint).fold(0, u64::wrapping_add)
}
