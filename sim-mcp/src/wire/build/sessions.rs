//! Sorts exchanges and messages into sessions, and joins resumed streams to their beginnings.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;

use crate::Revision;
use crate::http::url::Url;
use crate::wire::content::VERSION_KEY;
use crate::wire::history::{EventId, ExchangeId, History, MessageId, SessionId, StreamId};
use crate::wire::log::{path_of, without_origin};
use crate::wire::model::{
    Ending, Exchange, Hop, SeenMessage, Session, Side, Stream, StreamKind, Transport,
};

const SESSION_HEADER: &str = "mcp-session-id";

/// The HTTP sessions of one hop.
#[derive(Default)]
struct Directory {
    /// By session id, and for HTTP+SSE by endpoint.
    keyed: BTreeMap<Arc<str>, SessionId>,
    /// The latest handshake that was not refused.
    latest: Option<SessionId>,
    latest_sse: Option<SessionId>,
    /// The handshakes that were given no session id.
    keyless: Vec<SessionId>,
    /// For all that belongs to no handshake.
    rest: Option<SessionId>,
}

/// The events that bear each id in each session, without their replays.
type Cursors = BTreeMap<(SessionId, Arc<str>), Vec<EventId>>;

impl History {
    pub(super) fn find_sessions(&mut self) {
        let mut directories: BTreeMap<_, Directory> = BTreeMap::new();
        let mut cursors = Cursors::new();
        for id in (0..self.exchanges.len()).map(ExchangeId) {
            if self[id].transport.is_none() {
                continue;
            }
            let session = self.session_of(id, directories.entry(self[id].hop.key()).or_default());
            self[id].session = Some(session);
            self[id].transport = Some(self[session].transport);
            self[session].exchanges.push(id);
            self.join_stream(id, session, &cursors);
            self.file_events(id, session, &mut cursors);
        }
        for directory in directories.values().filter(|directory| directory.keyless.len() > 1) {
            directory.keyless.iter().for_each(|&session| self[session].ambiguous = true);
        }
        let mut pipes = BTreeMap::new();
        for id in (0..self.messages.len()).map(MessageId) {
            self.file_message(id, &mut pipes);
        }
        for id in (0..self.sessions.len()).map(SessionId) {
            self[id].end = self.end_of(&self[id]);
        }
    }

    fn add_session(&mut self, hop: Hop, transport: Transport, key: Option<Arc<str>>) -> SessionId {
        let id = SessionId(self.sessions.len());
        self.sessions.push(Session {
            id,
            hop,
            transport,
            key,
            revision: None,
            ambiguous: false,
            connection: None,
            initialize: None,
            messages: Vec::new(),
            requests: Vec::new(),
            exchanges: Vec::new(),
            streams: Vec::new(),
            end: None,
        });
        id
    }

    fn session_of(&mut self, id: ExchangeId, directory: &mut Directory) -> SessionId {
        let exchange = &self[id];
        let hop = exchange.hop;
        if let Some(endpoint) = self.endpoint(exchange) {
            let session = self.add_session(hop, Transport::Sse, Some(endpoint.clone()));
            directory.keyed.insert(endpoint, session);
            return *directory.latest_sse.insert(session);
        }
        // A balancer may take a POST to a replica that never issued its endpoint.
        let target = without_origin(&exchange.target);
        let is_of_other_replica = |it: &Session| {
            (it.transport, it.hop.client, it.key.as_deref())
                == (Transport::Sse, hop.client, Some(target))
        };
        if directory.latest_sse.is_some()
            && !directory.keyed.contains_key(target)
            && self.sessions.iter().any(is_of_other_replica)
        {
            let key = Arc::<str>::from(target);
            let session = self.add_session(hop, Transport::Sse, Some(key.clone()));
            self[session].ambiguous = true;
            directory.keyed.insert(key, session);
            return session;
        }
        if let Some(session) = self.sse_session(exchange, directory) {
            return session;
        }
        let named =
            exchange.request.header(SESSION_HEADER).filter(|_| !self.is_stateless(exchange));
        if let Some(&session) = named.and_then(|key| directory.keyed.get(key)) {
            return session;
        }
        if self.all(&exchange.posted).any(|message| message.is("initialize")) {
            return self.open_session(id, directory);
        }
        if let Some(key) = named.map(Arc::<str>::from) {
            let session = self.add_session(hop, Transport::Streamable, Some(key.clone()));
            self[session].ambiguous = true;
            directory.keyed.insert(key, session);
            return session;
        }
        let is_apart = self.is_stateless(exchange)
            || directory.rest.is_some_and(|rest| self.cancels_a_request_of(exchange, rest));
        if let Some(latest) = directory.latest.filter(|_| !is_apart) {
            return latest;
        }
        *directory.rest.get_or_insert_with(|| {
            let session = self.add_session(hop, Transport::Streamable, None);
            self[session].ambiguous = self.is_proxy(hop.client);
            session
        })
    }

    fn open_session(&mut self, id: ExchangeId, directory: &mut Directory) -> SessionId {
        let exchange = &self[id];
        let key = exchange.response.as_ref().and_then(|head| head.header(SESSION_HEADER));
        let (key, accepted) = (key.map(Arc::<str>::from), exchange.status == Some(200));
        let session = self.add_session(exchange.hop, Transport::Streamable, key.clone());
        match key {
            Some(key) => drop(directory.keyed.insert(key, session)),
            None if accepted => {
                // A balancer may send it the traffic of clients that shook hands elsewhere.
                self[session].ambiguous = self.is_proxy(self[session].hop.client);
                directory.keyless.push(session);
            }
            None => {}
        }
        if accepted {
            directory.latest = Some(session);
        }
        session
    }

    /// The cancel of a stateless request, such as the probe, does not say which era it is of.
    fn cancels_a_request_of(&self, exchange: &Exchange, session: SessionId) -> bool {
        const LOOK_BACK: usize = 64;
        let Some(cancel) = self.all(&exchange.posted).find(|it| it.is("notifications/cancelled"))
        else {
            return false;
        };
        let recent = self.all(&self[session].exchanges).rev().take(LOOK_BACK);
        let mut posted = recent.flat_map(|post| self.all(&post.posted));
        posted.any(|it| {
            (it.is("server/discover") || it.stated_revision().is_some())
                && it.json["id"] == cancel.params()["requestId"]
        })
    }

    fn is_stateless(&self, exchange: &Exchange) -> bool {
        self.all(&exchange.posted).any(|message| message.stated_revision().is_some())
            || exchange.stated_revision().is_some_and(Revision::is_stateless)
                && !self.all(&exchange.posted).any(|message| message.is("initialize"))
    }

    /// Where to POST, if `exchange` is the stream of HTTP+SSE.
    fn endpoint(&self, exchange: &Exchange) -> Option<Arc<str>> {
        let event = self.all(&exchange.events).find(|event| &*event.kind == "endpoint")?;
        if exchange.method != Method::GET {
            return None;
        }
        // Only the path and the query count, so any origin will do as the base.
        let stream = Url::parse("http://server").ok()?.join(&exchange.target).ok()?;
        let reference = event.text.trim();
        Some(match stream.join(without_origin(reference)) {
            Ok(endpoint) => endpoint.target.as_str().into(),
            Err(_) => reference.into(),
        })
    }

    /// The HTTP+SSE session that a POST is for, also if it goes to the wrong place.
    fn sse_session(&self, exchange: &Exchange, directory: &Directory) -> Option<SessionId> {
        let latest = directory.latest_sse.filter(|_| exchange.method == Method::POST)?;
        if let Some(&session) = directory.keyed.get(without_origin(&exchange.target)) {
            return Some(session);
        }
        let stream = &self[self[latest].exchanges[0]];
        let is_probe = exchange.rpc_method.as_deref() == Some("initialize")
            && path_of(&exchange.target) == path_of(&stream.target);
        let is_streamable = directory.latest.is_some()
            || exchange.status == Some(200) && !exchange.replies.is_empty()
            || exchange.request.headers.contains_key(SESSION_HEADER)
            || self.is_stateless(exchange);
        (!is_probe && !is_streamable).then_some(latest)
    }

    fn join_stream(&mut self, id: ExchangeId, session: SessionId, cursors: &Cursors) {
        let exchange = &self[id];
        let named =
            exchange.request.header("last-event-id").filter(|_| exchange.method == Method::GET);
        let events = named.and_then(|name| cursors.get(&(session, name.into())));
        let sent_before =
            |event: &&EventId| self[**event].passage.sent < exchange.request.passage.sent;
        let cursor = events.and_then(|events| events.iter().rev().find(sent_before)).copied();
        if let Some(stream) = cursor.and_then(|cursor| self[self[cursor].exchange].stream) {
            (self[id].cursor, self[id].stream) = (cursor, Some(stream));
            return self[stream].exchanges.push(id);
        }
        let streams =
            exchange.response.as_ref().is_some_and(|head| head.has_type("text/event-stream"));
        if !streams || exchange.status != Some(200) {
            return;
        }
        let kind = match (&exchange.method, self[session].transport, named) {
            (&Method::POST, ..) => StreamKind::Post,
            (_, Transport::Sse, _) => StreamKind::Sse,
            (_, _, None) => StreamKind::Standalone,
            (_, _, Some(_)) => StreamKind::Unknown,
        };
        let (stream, hop) = (StreamId(self.streams.len()), exchange.hop);
        let (exchanges, requests) = (vec![id], Vec::new());
        self.streams.push(Stream {
            id: stream,
            hop,
            session,
            revision: None,
            kind,
            exchanges,
            requests,
        });
        self[id].stream = Some(stream);
        self[session].streams.push(stream);
    }

    fn file_events(&mut self, id: ExchangeId, session: SessionId, cursors: &mut Cursors) {
        let resumes = self[id].request.headers.contains_key("last-event-id");
        for index in 0..self[id].events.len() {
            let event = self[id].events[index];
            let Some(name) = self[event].event_id.clone() else { continue };
            let namesakes = cursors.entry((session, name)).or_default();
            let is_original = |other: &&EventId| resumes && self[**other].hash == self[event].hash;
            let Some(&original) = namesakes.iter().rev().take(8).find(is_original) else {
                namesakes.push(event);
                continue;
            };
            self[event].replay_of = Some(original);
            for (copy, first) in
                self[event].messages.clone().into_iter().zip(self[original].messages.clone())
            {
                self[copy].replay_of = Some(first);
                self[first].replays.push(copy);
            }
        }
    }

    fn file_message(&mut self, id: MessageId, pipes: &mut BTreeMap<usize, SessionId>) {
        let SeenMessage { hop, connection, exchange, event, .. } = self[id];
        let session = exchange.and_then(|exchange| self[exchange].session).unwrap_or_else(|| {
            *pipes.entry(connection.0).or_insert_with(|| {
                let session = self.add_session(hop, Transport::Stdio, None);
                self[session].connection = Some(connection);
                session
            })
        });
        self[id].session = session;
        self[id].transport = self[session].transport;
        self[id].stream = event.and(exchange).and_then(|id| self[id].stream);
        self[session].messages.push(id);
    }

    fn end_of(&self, session: &Session) -> Option<Ending> {
        if let Some(pipes) = session.connection {
            return self[pipes].closed.into_iter().flatten().min_by_key(|end| end.passage.sent);
        }
        if session.transport == Transport::Sse {
            let mut posts = self.all(&session.exchanges);
            let is_lost = posts.any(|post| post.status == Some(404) && post.is_rejected_by_fault());
            let end = self[session.exchanges[0]].end?;
            return Some(Ending { injected: end.injected || is_lost, ..end });
        }
        let endings = self.all(&session.exchanges).filter_map(|exchange| {
            exchange.request.header(SESSION_HEADER).filter(|_| session.key.is_some())?;
            let by = match (&exchange.method, exchange.status?) {
                (&Method::DELETE, 200..300) => Side::Client,
                (_, 404) if !self.spares_session(exchange) => Side::Server,
                _ => return None,
            };
            Some(Ending {
                by,
                complete: true,
                injected: exchange.is_rejected_by_fault(),
                passage: exchange.response.as_ref()?.passage,
            })
        });
        endings.min_by_key(|end| end.passage.sent)
    }

    /// Whether a 404 to a GET left the session alive, as a later success shows. Frameworks answer
    /// 404 to an HTTP method that has no route.
    fn spares_session(&self, exchange: &Exchange) -> bool {
        let Some(session) = exchange.session.filter(|_| exchange.method == Method::GET) else {
            return false;
        };
        let last_served = self
            .all(&self[session].exchanges)
            .rfind(|later| later.status.is_some_and(|status| status < 300));
        let answered = exchange.response.as_ref().map(|head| head.passage.sent);
        last_served.is_some_and(|later| Some(later.request.passage.sent) > answered)
    }
}

impl SeenMessage {
    /// The revision in a stateless request's `_meta`. One that we do not know counts as the newest.
    pub(super) fn stated_revision(&self) -> Option<Revision> {
        let stated = self.params()["_meta"].get(VERSION_KEY).filter(|_| !self.is("initialize"))?;
        let known = stated.as_str().and_then(|text| text.parse().ok());
        Some(known.filter(|known: &Revision| known.is_stateless()).unwrap_or(Revision::V2026_07_28))
    }
}

impl Exchange {
    pub(super) fn stated_revision(&self) -> Option<Revision> {
        self.request.header("mcp-protocol-version")?.parse().ok()
    }
}
