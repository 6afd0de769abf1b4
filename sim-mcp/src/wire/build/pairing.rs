//! Ties responses, cancels and progress to their requests, and gives everything its revision.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

use crate::Revision;
use crate::wire::content::fingerprint;
use crate::wire::history::{History, MessageId, RequestId, SessionId};
use crate::wire::model::{Kind, Request, SeenMessage, Session, Side, Transport};

/// A hash of a scope, a requester, and an id or a progress token.
type Key = u64;

#[derive(Default)]
struct Tables {
    unanswered: BTreeMap<Key, VecDeque<RequestId>>,
    latest: BTreeMap<Key, RequestId>,
    tokens: BTreeMap<Key, RequestId>,
    /// Cancels that came before any request with their id.
    early: BTreeMap<Key, Vec<MessageId>>,
}

impl History {
    pub(super) fn pair(&mut self) {
        let mut tables = Tables::default();
        for id in (0..self.messages.len()).map(MessageId) {
            match self[id].kind {
                _ if self[id].replay_of.is_some() => {}
                Kind::Request => self.add_request(id, &mut tables),
                Kind::Response => self.pair_response(id, &mut tables),
                _ if self[id].is("notifications/cancelled") => self.pair_cancel(id, &mut tables),
                _ if self[id].is("notifications/progress") => self.pair_progress(id, &tables),
                _ => {}
            }
        }
        for id in (0..self.messages.len()).map(MessageId) {
            if let Some(first) = self[id].replay_of {
                (self[id].request, self[id].method) =
                    (self[first].request, self[first].method.clone());
            }
        }
        self.spread_revisions();
    }

    /// The lookup key of a request id or a progress token. Without session ids, the sessions of one
    /// hop cannot be told apart, so they share one scope.
    fn key(&self, message: &SeenMessage, requester: Side, id: &Value) -> Key {
        let session = &self[message.session];
        let is_apart = session.key.is_some() || session.transport == Transport::Stdio;
        fingerprint((is_apart.then_some(session.id.0), message.hop.key(), requester as u8, id))
    }

    fn add_request(&mut self, id: MessageId, tables: &mut Tables) {
        let (message, request) = (&self[id], RequestId(self.requests.len()));
        let key = self.key(message, message.from, &message.json["id"]);
        tables.unanswered.entry(key).or_default().push_back(request);
        tables.latest.insert(key, request);
        if let Some(token) = message.params()["_meta"].get("progressToken") {
            tables.tokens.insert(self.key(message, message.from, token), request);
        }
        let SeenMessage { hop, from, session, exchange, .. } = *message;
        let method = message.method.clone().unwrap_or_default();
        if &*method == "initialize" && from == Side::Client {
            self[session].initialize.get_or_insert(request);
        }
        let cancels = tables.early.remove(&key).unwrap_or_default();
        cancels.iter().chain([&id]).for_each(|&message| self[message].request = Some(request));
        self[session].requests.push(request);
        if let Some(stream) =
            exchange.filter(|_| from == Side::Client).and_then(|id| self[id].stream)
        {
            self[stream].requests.push(request);
        }
        self.requests.push(Request {
            id: request,
            message: id,
            hop,
            from,
            method,
            session,
            revision: None,
            responses: Vec::new(),
            cancels,
            progress: Vec::new(),
        });
    }

    /// The request that `fits`, among those in the POST whose response carries `message`.
    fn posted(
        &self,
        message: &SeenMessage,
        fits: impl Fn(&SeenMessage) -> bool,
    ) -> Option<RequestId> {
        let opener = message.stream.map(|stream| self[stream].exchanges[0]).or(message.exchange);
        let opener = &self[opener.filter(|_| message.from == Side::Server)?];
        let posted = self.all(&opener.posted).take(64);
        posted.filter(|posted| posted.kind == Kind::Request).find(|posted| fits(posted))?.request
    }

    fn pair_response(&mut self, id: MessageId, tables: &mut Tables) {
        let message = &self[id];
        let key = self.key(message, message.from.other(), &message.json["id"]);
        let own = self.posted(message, |posted| posted.json["id"] == message.json["id"]);
        let request = own.or_else(|| {
            let waiting = tables.unanswered.get_mut(&key)?;
            // An id that is used again means the later request, if the earlier was given up.
            let is_over = |request: &Request| {
                let refused =
                    self.exchange_of(request).is_some_and(|post| post.status >= Some(400));
                !request.responses.is_empty() || !request.cancels.is_empty() || refused
            };
            while waiting.pop_front_if(|request| is_over(&self[*request])).is_some() {}
            waiting.front().or(tables.latest.get(&key)).copied()
        });
        if let Some(request) = request {
            self[request].responses.push(id);
            (self[id].request, self[id].method) =
                (Some(request), Some(self[request].method.clone()));
        }
    }

    fn pair_cancel(&mut self, id: MessageId, tables: &mut Tables) {
        let message = &self[id];
        let key = |requester| self.key(message, requester, &message.params()["requestId"]);
        let names = |posted: &SeenMessage| posted.json["id"] == message.params()["requestId"];
        let clients =
            self.posted(message, names).or_else(|| tables.latest.get(&key(Side::Client)).copied());
        let stateless =
            clients.filter(|&request| self[self[request].message].stated_revision().is_some());
        match tables.latest.get(&key(message.from)).copied().or(stateless) {
            Some(request) => {
                self[request].cancels.push(id);
                self[id].request = Some(request);
            }
            None => tables.early.entry(key(message.from)).or_default().push(id),
        }
    }

    fn pair_progress(&mut self, id: MessageId, tables: &Tables) {
        let message = &self[id];
        let Some(token) = message.params().get("progressToken") else { return };
        let own =
            self.posted(message, |posted| posted.params()["_meta"]["progressToken"] == *token);
        let key = self.key(message, message.from.other(), token);
        if let Some(request) = own.or_else(|| tables.tokens.get(&key).copied()) {
            self[request].progress.push(id);
            self[id].request = Some(request);
        }
    }

    fn spread_revisions(&mut self) {
        for id in (0..self.sessions.len()).map(SessionId) {
            self[id].revision = self.revision_of(&self[id]);
        }
        // On stdio a stateless probe may precede a handshake, so a request's own revision comes
        // before its session's.
        for index in 0..self.requests.len() {
            let request = &self.requests[index];
            let stated = self[request.message].stated_revision();
            self.requests[index].revision = stated.or(self[request.session].revision);
        }
        for message in &mut self.messages {
            let own = message.request.and_then(|request| self.requests[request.0].revision);
            message.revision = own.or(self.sessions[message.session.0].revision);
        }
        for exchange in &mut self.exchanges {
            let own = exchange.posted.first().and_then(|first| self.messages[first.0].revision);
            exchange.revision = own.or_else(|| self.sessions[exchange.session?.0].revision);
        }
        for stream in &mut self.streams {
            stream.revision = self.exchanges[stream.exchanges[0].0].revision;
        }
    }

    fn revision_of(&self, session: &Session) -> Option<Revision> {
        let parse =
            |version: &Value| version["protocolVersion"].as_str().map(|text| text.parse().ok());
        let stateless = || self.all(&session.messages).find_map(SeenMessage::stated_revision);
        let Some(initialize) = session.initialize.map(|request| &self[request]) else {
            return stateless().or_else(|| {
                self.all(&session.exchanges).find_map(|exchange| exchange.stated_revision())
            });
        };
        let answer = self.response(initialize).and_then(|response| parse(&response.json["result"]));
        let revision: Option<Revision> =
            answer.or_else(|| parse(self[initialize.message].params()))?;
        // A handshake is of the handshake era, whatever it offers.
        revision.map(|revision| revision.min(Revision::V2025_11_25))
    }
}
