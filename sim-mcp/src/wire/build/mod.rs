//! Builds the history from the log, in passes that each take linear time.

mod faults;
mod pairing;
mod relay;
mod sessions;
mod timing;

use std::time::Duration;

use http::Method;
use sim_core::ext;
use sim_core::time::Instant;

use super::content::Content;
use super::history::{ConnectionId, EventId, ExchangeId, History, MessageId, SessionId};
use super::log::{Entry, INJECTED_HEADER, Item, Log};
use super::model::{
    Connection, Ending, Event, Exchange, Garbage, Head, Kind, Passage, SeenMessage, Side, Stamp,
    Transport,
};
use timing::Timing;

/// The session of a message until the pass that finds it.
const UNASSIGNED: SessionId = SessionId(usize::MAX);

impl History {
    pub(super) fn build(log: &Log, margin: Duration) -> History {
        let mut history = History {
            exits: log.exits.clone(),
            obstacles: log.obstacles.clone(),
            flood: log.flood.clone(),
            stalls: ext::stalls(),
            end: Stamp { step: u64::MAX, at: Instant::now() },
            margin,
            ..History::default()
        };
        history.stalls.sort_by_key(|(_, stall)| stall.start);
        history.add_connections(log);
        let passages = Timing::passages(&history, log);
        for (entry, passage) in log.entries.iter().zip(&passages) {
            history.add_framing(log, entry, *passage);
        }
        for entry in log.entries.iter().filter(|entry| entry.blocked.is_some()) {
            history.connections[entry.link].blocked[entry.from as usize] = true;
        }
        history.end_exchanges();
        history.messages.reserve(log.entries.len() / 2);
        for (entry, passage) in log.entries.iter().zip(&passages) {
            history.add_content(log, entry, *passage);
        }
        history.find_proxies();
        history.find_sessions();
        history.pair();
        history.match_relays();
        history.account_for_faults();
        history
    }

    fn add_connections(&mut self, log: &Log) {
        for link in &log.links {
            let [client, server] =
                link.flows.each_ref().map(|flow| flow.closed.map(|close| close.stamp));
            let is_unused = link.port.is_some() && link.flows[Side::Client as usize].written == 0;
            if !link.opened || is_unused && server.is_some() {
                let over = [link.settled, client, server].into_iter().flatten().max();
                self.failed_dials.push((link.hop.client, link.dialed..over.unwrap_or(self.end)));
            }
            self.connections.push(Connection {
                opened: link.settled.unwrap_or(link.dialed),
                closed: [Side::Client, Side::Server].map(|by| timing::close(link, by)),
                blocked: link.flows.each_ref().map(|flow| flow.blocked.is_some()),
            });
        }
        self.hops = log.links.iter().map(|link| link.hop).collect();
        self.hops.sort_by_key(|hop| hop.key());
        self.hops.dedup();
    }

    fn add_framing(&mut self, log: &Log, entry: &Entry, passage: Passage) {
        let Some(index) = entry.request else { return };
        let request = &log.requests[index];
        match &entry.item {
            Item::Request => self.exchanges.push(Exchange {
                id: ExchangeId(index),
                connection: ConnectionId(entry.link),
                hop: log.links[entry.link].hop,
                method: request.method.clone(),
                target: request.target.clone(),
                request: Head { headers: request.headers.clone(), passage, body_length: 0 },
                status: None,
                response: None,
                posted: Vec::new(),
                replies: Vec::new(),
                events: Vec::new(),
                end: None,
                rpc_method: request.rpc_method.clone(),
                transport: (request.mcp && !request.headers.contains_key(INJECTED_HEADER))
                    .then_some(Transport::Streamable),
                was_turned_away: false,
                session: None,
                revision: None,
                stream: None,
                cursor: None,
                source: None,
                onward: None,
            }),
            Item::Response { status, headers } => {
                let exchange = &mut self.exchanges[index];
                exchange.status = Some(*status);
                exchange.response =
                    Some(Head { headers: headers.clone(), passage, body_length: 0 });
                // A redirected or challenged request never reached MCP, and will be sent again.
                let challenged = *status == 403 && headers.contains_key("www-authenticate");
                if challenged || matches!(status, 300..=399 | 401 | 407) {
                    exchange.was_turned_away |= exchange.transport.take().is_some();
                }
            }
            Item::End(length) if entry.from == Side::Client => {
                self.exchanges[index].request.body_length = *length;
            }
            Item::End(length) => {
                let exchange = &mut self.exchanges[index];
                exchange.response.iter_mut().for_each(|head| head.body_length = *length);
                let injected = exchange.is_rejected_by_fault();
                exchange.end = Some(Ending { by: Side::Server, complete: true, injected, passage });
            }
            Item::Content(_) | Item::Event(_) => {}
        }
    }

    /// Ends each exchange whose connection closed before its response was through.
    fn end_exchanges(&mut self) {
        let mut used = vec![false; self.connections.len()];
        for exchange in &mut self.exchanges {
            let [client, server] = self.connections[exchange.connection.0].closed;
            let close = [server, client].into_iter().flatten().min_by_key(|end| end.passage.sent);
            let reused = std::mem::replace(&mut used[exchange.connection.0], true);
            let Some(mut close) = close else { continue };
            // A cut closes both ends at once, and the client's view of it is the one that counts.
            if close.injected {
                close = server
                    .filter(|server| {
                        server.injected && server.passage.sent.at == close.passage.sent.at
                    })
                    .unwrap_or(close);
            }
            let is_through = |end: Ending| {
                end.passage.sent < close.passage.sent
                    && (end.passage.delivered.is_some() || !close.injected)
            };
            if exchange.end.is_some_and(is_through) {
                continue;
            }
            let unread = exchange.request.passage.read.is_none_or(|read| read > close.passage.sent);
            let announced = exchange
                .response
                .as_ref()
                .is_some_and(|head| head.headers.contains_key(INJECTED_HEADER));
            close.injected |= close.by == Side::Server && (announced || reused && unread);
            exchange.end = Some(close);
        }
    }

    fn add_content(&mut self, log: &Log, entry: &Entry, passage: Passage) {
        let link = &log.links[entry.link];
        let exchange = entry.request.map(ExchangeId);
        let Some(transport) =
            exchange.map_or(link.mcp.then_some(Transport::Stdio), |id| self[id].transport)
        else {
            return;
        };
        let event = self.add_event(entry, passage);
        let (hop, from) = (link.hop, entry.from);
        let must_be_rpc = event.is_some() || exchange.is_none_or(|id| self[id].must_be_rpc(from));
        let (values, batched) = match entry.item.content() {
            Some(Content::Json { values, batched }) => (values, *batched),
            Some(Content::Garbage { text, reason }) if must_be_rpc => {
                let (text, reason) = (text.clone(), reason.clone());
                return self.garbage.push(Garbage { hop, from, exchange, passage, text, reason });
            }
            _ => return,
        };
        for value in values {
            if !must_be_rpc && (value.kind == Kind::Invalid || value.json.get("jsonrpc").is_none())
            {
                continue;
            }
            let id = MessageId(self.messages.len());
            match (exchange, from) {
                (Some(exchange), Side::Client) => self[exchange].posted.push(id),
                (Some(exchange), Side::Server) => self[exchange].replies.push(id),
                (None, _) => {}
            }
            event.into_iter().for_each(|event| self[event].messages.push(id));
            self.messages.push(SeenMessage {
                id,
                connection: ConnectionId(entry.link),
                hop,
                from,
                kind: value.kind,
                json: value.json.clone(),
                method: value.method.clone(),
                nonce: value.nonce.clone(),
                quirk: value.quirk,
                batched,
                passage,
                transport,
                exchange,
                event,
                stream: None,
                session: UNASSIGNED,
                revision: None,
                request: None,
                replay_of: None,
                replays: Vec::new(),
                source: None,
                certain: false,
                onward: Vec::new(),
            });
        }
    }

    fn add_event(&mut self, entry: &Entry, passage: Passage) -> Option<EventId> {
        let Item::Event(fields) = &entry.item else { return None };
        let (id, exchange) = (EventId(self.events.len()), ExchangeId(entry.request?));
        self[exchange].events.push(id);
        self.events.push(Event {
            id,
            exchange,
            kind: fields.kind.clone(),
            event_id: fields.id.clone(),
            retry: fields.retry,
            text: fields.text.clone(),
            hash: fields.hash,
            messages: Vec::new(),
            passage,
            replay_of: None,
        });
        Some(id)
    }

    fn find_proxies(&mut self) {
        // A proxy whose every request was turned away, as for want of a token, is still a proxy.
        let tries = self.exchanges.iter().filter(|it| it.turned_away_method().is_some());
        let hops = self.messages.iter().map(|message| message.hop);
        let mut hops: Vec<_> = hops.chain(tries.map(|exchange| exchange.hop)).collect();
        hops.sort_by_key(|hop| hop.key());
        hops.dedup_by_key(|hop| hop.key());
        hops.retain(|hop| hop.client != hop.server);
        let mut servers: Vec<_> = hops.iter().map(|hop| hop.server.index()).collect();
        servers.sort_unstable();
        hops.retain(|hop| servers.binary_search(&hop.client.index()).is_ok());
        self.proxies = hops.iter().map(|hop| hop.client).collect();
        self.proxies.dedup();
    }
}

impl Exchange {
    /// The method of an attempt that never reached MCP, such as one that got a 401 or a redirect.
    pub(crate) fn turned_away_method(&self) -> Option<&str> {
        self.rpc_method.as_deref().filter(|_| self.was_turned_away)
    }

    /// Whether the body that `from` sent must be JSON-RPC. Error pages and the bodies of
    /// acknowledgements may hold anything.
    fn must_be_rpc(&self, from: Side) -> bool {
        let answers = |head: &Head| self.status == Some(200) && head.has_type("application/json");
        let posts_request =
            self.rpc_method.as_ref().is_some_and(|method| !method.starts_with("notifications/"));
        match (from, &self.response) {
            (Side::Client, _) => self.method == Method::POST,
            (Side::Server, Some(head)) => {
                head.has_type("text/event-stream") || posts_request && answers(head)
            }
            (Side::Server, None) => true,
        }
    }

    /// Whether our server turned the request away as an injected fault, here or behind a proxy.
    pub(crate) fn is_rejected_by_fault(&self) -> bool {
        let is_marked = |head: &Head| head.headers.contains_key(INJECTED_HEADER);
        self.status >= Some(400) && self.response.as_ref().is_some_and(is_marked)
    }

    /// How the request or the response is compressed, if that cannot be decoded.
    pub(crate) fn encoding(&self) -> Option<&str> {
        let heads = [&self.request].into_iter().chain(&self.response);
        let mut names = heads.filter_map(|head| head.header("content-encoding"));
        names.find(|name| !["identity", "gzip"].iter().any(|read| name.eq_ignore_ascii_case(read)))
    }
}
