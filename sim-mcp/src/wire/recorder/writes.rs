//! Decodes each write into log entries, and divides it into labelled pieces.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method};
use sim_core::Finding;
use sim_net::tap::{Channel, Piece};

use super::Recorder;
use crate::codec::{MESSAGE_LIMIT, sse};
use crate::wire::content::{Content, announced_method, excerpt, fingerprint, shorten};
use crate::wire::framing::{Frame, is_event_stream};
use crate::wire::label::{Label, Topic, WrittenPiece};
use crate::wire::log::{Entry, EventFields, HttpRequest, INJECTED_HEADER, Item};
use crate::wire::model::{Kind, Side};

/// The most that the log of one run may take.
const SIZE_LIMIT: usize = 1 << 30;
/// What an entry takes in the log and in the history, beside its content.
const ENTRY_SIZE: usize = 1 << 10;
/// How much garbage, or traffic not known to be MCP, is kept of one link.
const UNRECOGNISED_LIMIT: usize = 32;

/// A piece of the current write, up to the offset `end`.
struct Span {
    end: usize,
    label: Label,
    request: Option<usize>,
    opens: bool,
    first: bool,
    last: bool,
}

impl Recorder {
    pub(super) fn write(
        &mut self,
        channel: Channel,
        link: usize,
        from: Side,
        bytes: &[u8],
    ) -> Vec<Piece> {
        let start = self.log.links[link].flows[from as usize].written;
        self.log.links[link].flows[from as usize].written += bytes.len() as u64;
        if self.log.flood.is_some()
            || self.decoders[link].directions[from as usize].framer.is_opaque()
        {
            return Vec::new();
        }
        let mut spans = self.decode(link, from, start, bytes);
        self.announce(link, from, bytes, &mut spans);
        let (sender, receiver) = {
            let hop = self.log.links[link].hop;
            (hop.node(from), hop.node(from.other()))
        };
        let mut pieces = Vec::with_capacity(spans.len().max(1));
        let streaming = from == Side::Server && self.decoders[link].streaming;
        let mut done = 0;
        for Span { end, label, request, opens, first, last } in spans {
            let request = request.map(|request| &self.log.requests[request]);
            if request.is_some_and(|request| request.headers.contains_key(INJECTED_HEADER)) {
                continue;
            }
            let is_event =
                streaming && !matches!(label, Label::ResponseHead(_) | Label::StreamEnd(_));
            let (length, end) = (end - std::mem::replace(&mut done, end), start + end as u64);
            let written = WrittenPiece {
                channel,
                sender,
                receiver,
                label: &label,
                opens,
                http: request,
                is_event,
                length,
                end,
                first,
                last,
            };
            let verdicts = self.watchers.iter_mut().flat_map(|watcher| watcher.see(&written));
            let piece = verdicts.fold(Piece::new(length), Piece::verdict);
            pieces.push(piece.label(label));
        }
        if pieces.is_empty() && !self.decoders[link].directions[from as usize].framer.is_opaque() {
            pieces.push(Piece::new(bytes.len()));
        }
        pieces
    }

    /// The writer closed in good order, which may complete a body.
    pub(super) fn finish(&mut self, link: usize, from: Side) {
        self.decoders[link].directions[from as usize].framer.close();
        let past_the_close = self.log.links[link].flows[from as usize].written + 1;
        self.decode(link, from, past_the_close, &[]);
    }

    fn decode(&mut self, link: usize, from: Side, start: u64, bytes: &[u8]) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        let mut input = bytes;
        loop {
            let sent = self.stamp();
            let direction = &mut self.decoders[link].directions[from as usize];
            let began = direction.began.take().unwrap_or(sent);
            let Some(frame) = direction.framer.next(&mut input) else {
                direction.began = direction.framer.is_inside_payload().then_some(began);
                return spans;
            };
            let first = !std::mem::take(&mut direction.announced);
            let end = bytes.len() - input.len();
            let Some((request, item)) = self.interpret(link, from, frame) else { continue };
            if let Some(label) = self.label(link, from, request, &item) {
                let opens = matches!(item, Item::Request);
                push_span(&mut spans, Span { end, label, request, opens, first, last: true });
            }
            if self.is_worth_keeping(link, request, &item) && self.spend(link, from, ENTRY_SIZE) {
                let flow = &mut self.log.links[link].flows[from as usize];
                flow.logged = start + end as u64;
                let (end, blocked) = (flow.logged, flow.blocked.take());
                self.log.entries.push(Entry {
                    link,
                    from,
                    request,
                    end,
                    began,
                    sent,
                    blocked,
                    item,
                });
            }
        }
    }

    /// Labels the beginning of a message that this write leaves unfinished.
    fn announce(&mut self, link: usize, from: Side, bytes: &[u8], spans: &mut Vec<Span>) {
        let request = self.current_request(link, from);
        let direction = &mut self.decoders[link].directions[from as usize];
        let rest = &bytes[spans.last().map_or(0, |span| span.end)..];
        let is_new = direction.began.is_some_and(|began| began.step == self.steps);
        if !is_new || rest.is_empty() {
            return;
        }
        let method = announced_method(rest);
        direction.announced = method.is_some();
        let label = match method {
            Some(_) => Label::Message { kind: Kind::Request, method, failed: false },
            None => Label::Opening,
        };
        push_span(
            spans,
            Span { end: bytes.len(), label, request, opens: false, first: true, last: false },
        );
    }

    fn current_request(&self, link: usize, from: Side) -> Option<usize> {
        match from {
            Side::Client => self.decoders[link].writing,
            Side::Server => self.decoders[link].unanswered.front().copied(),
        }
    }

    fn interpret(
        &mut self,
        link: usize,
        from: Side,
        frame: Frame,
    ) -> Option<(Option<usize>, Item)> {
        let request = self.current_request(link, from);
        let item = match frame {
            Frame::Request { method, target, headers } => {
                return Some((
                    Some(self.add_request(link, method, target, headers)),
                    Item::Request,
                ));
            }
            // HTTP that answers no request, as a 408 on an idle connection, or TLS.
            _ if request.is_none() && self.log.links[link].port.is_some() => return None,
            Frame::Response { status, headers } => {
                self.size += weight(&headers);
                self.decoders[link].streaming = is_event_stream(&headers);
                Item::Response { status, headers: Rc::new(headers) }
            }
            Frame::Payload(bytes) if bytes.trim_ascii().is_empty() => return None,
            Frame::Payload(bytes) => Item::Content(self.parse(link, from, request, &bytes)?),
            Frame::Event(event) => self.interpret_event(link, request, event)?,
            Frame::End(length) => {
                match from {
                    Side::Client => self.decoders[link].writing = None,
                    Side::Server => drop(self.decoders[link].unanswered.pop_front()),
                }
                Item::End(length)
            }
            // It may never end, and neither would the run.
            Frame::TooLong => {
                if self.is_mcp(link, request) {
                    self.flood(link, from, "one message", MESSAGE_LIMIT);
                }
                return None;
            }
            Frame::Broken(reason) => {
                Item::Content(Content::Garbage { text: String::new(), reason })
            }
        };
        Some((request, item))
    }

    fn add_request(
        &mut self,
        link: usize,
        method: Method,
        target: String,
        headers: HeaderMap,
    ) -> usize {
        self.size += target.len() + weight(&headers);
        let index = self.log.requests.len();
        let mut request = HttpRequest {
            index,
            method,
            target,
            headers: Rc::new(headers),
            rpc_method: None,
            mcp: false,
        };
        request.mcp = matches!(request.method, Method::GET | Method::POST | Method::DELETE)
            && (request.headers.contains_key("mcp-session-id")
                || self.is_endpoint(link, request.path()));
        let decoder = &mut self.decoders[link];
        decoder.directions[Side::Server as usize].framer.expect(&request.method);
        decoder.writing = Some(index);
        decoder.unanswered.push_back(index);
        self.log.requests.push(request);
        index
    }

    fn is_endpoint(&self, link: usize, path: &str) -> bool {
        let link = &self.log.links[link];
        self.endpoints.iter().rev().take(64).any(|(server, port, known)| {
            (*server, Some(*port), known.as_str()) == (link.hop.server, link.port, path)
        })
    }

    fn interpret_event(
        &mut self,
        link: usize,
        request: Option<usize>,
        event: sse::Event,
    ) -> Option<Item> {
        if event == sse::Event::default() {
            return None;
        }
        let kind = event.name.as_deref().filter(|name| !name.is_empty()).unwrap_or("message");
        if kind == "endpoint" {
            self.log.requests[request?].mcp |= self.log.requests[request?].method == Method::GET;
        }
        let content =
            event.payload().and_then(|data| self.parse(link, Side::Server, request, data));
        let data = event.data.as_deref().unwrap_or_default();
        self.size += event.id.as_ref().map_or(0, String::len);
        Some(Item::Event(Box::new(EventFields {
            kind: shorten(kind, 100).into(),
            id: event.id.as_deref().map(Arc::from),
            retry: event.retry,
            text: if content.is_none() { excerpt(data) } else { String::new() },
            hash: if event.id.is_some() { fingerprint(data) } else { 0 },
            content,
        })))
    }

    /// Parses a payload, and learns from it which traffic is MCP.
    fn parse(
        &mut self,
        link: usize,
        from: Side,
        request: Option<usize>,
        bytes: &[u8],
    ) -> Option<Content> {
        let known = self.is_mcp(link, request);
        if !known && memchr::memmem::find(bytes, b"\"method\"").is_none() {
            return Some(Content::Garbage { text: excerpt(bytes), reason: "not JSON-RPC".into() });
        }
        if !self.spend(link, from, Content::cost(bytes)) {
            return None;
        }
        let content = Content::parse(bytes);
        let is_mcp = known || content.values().iter().any(|value| value.is_mcp());
        if is_mcp && from == Side::Client {
            // Each call is a new reason for a server to dial.
            self.refusals.remove(&self.log.links[link].hop.server);
        }
        let Some(index) = request else {
            self.log.links[link].mcp = is_mcp;
            return Some(content);
        };
        let request = &mut self.log.requests[index];
        if from == Side::Client {
            request.rpc_method = content.values().iter().find_map(|value| value.method.clone());
        }
        if is_mcp && !known && (from == Side::Client || self.decoders[link].streaming) {
            request.mcp = true;
            let link = &self.log.links[link];
            self.endpoints.push((link.hop.server, link.port?, request.path().to_owned()));
        }
        Some(content)
    }

    fn is_mcp(&self, link: usize, request: Option<usize>) -> bool {
        request.map_or(self.log.links[link].mcp, |request| self.log.requests[request].mcp)
    }

    fn is_worth_keeping(&mut self, link: usize, request: Option<usize>, item: &Item) -> bool {
        let mcp = self.is_mcp(link, request);
        let is_unrecognised = match item {
            Item::Request | Item::Response { .. } | Item::End(_) => false,
            Item::Content(_) if request.is_some() => return mcp,
            _ => !mcp || matches!(item.content(), Some(Content::Garbage { .. })),
        };
        self.decoders[link].unrecognised += usize::from(is_unrecognised);
        !is_unrecognised || self.decoders[link].unrecognised <= UNRECOGNISED_LIMIT
    }

    /// Adds `size` to the size of the log, and returns whether the log is still within its limit.
    fn spend(&mut self, link: usize, from: Side, size: usize) -> bool {
        self.size = self.size.saturating_add(size);
        if self.size > SIZE_LIMIT {
            self.flood(link, from, "the decoded traffic of one run", SIZE_LIMIT);
        }
        self.log.flood.is_none()
    }

    /// Ends the run, since half a history cannot be judged.
    fn flood(&mut self, link: usize, from: Side, what: &str, limit: usize) {
        let party = self.log.links[link].hop.node(from);
        self.end_flood(party, format!("wrote past the limit of {} MiB on {what}", limit >> 20));
    }

    pub(super) fn end_flood(&mut self, party: sim_core::Node, message: String) {
        self.log.flood.get_or_insert_with(|| {
            Finding::unsupported(&message).with_party(party.name()).fail();
            (party, message)
        });
    }

    fn label(
        &mut self,
        link: usize,
        from: Side,
        request: Option<usize>,
        item: &Item,
    ) -> Option<Label> {
        if let Some(label) = self.label_messages(link, from, request, item) {
            return Some(label);
        }
        let Some(request) = request else { return Some(Label::Line) };
        let topic = Topic::of(&self.log.requests[request]);
        match item {
            Item::Request => Some(Label::RequestHead(topic)),
            Item::Response { .. } => Some(Label::ResponseHead(topic)),
            Item::Content(_) => Some(Label::Body(from, topic)),
            Item::Event(_) => Some(Label::Event(topic)),
            Item::End(_) => (from == Side::Server && self.decoders[link].streaming)
                .then_some(Label::StreamEnd(topic)),
        }
    }

    /// Labels a payload of JSON-RPC. A batch gets the label of its first message.
    fn label_messages(
        &mut self,
        link: usize,
        from: Side,
        request: Option<usize>,
        item: &Item,
    ) -> Option<Label> {
        let values = item.content()?.values();
        let request = request.map(|request| &self.log.requests[request]);
        let session = request.and_then(|request| request.headers.get("mcp-session-id"));
        let scope = (self.log.links[link].hop.key(), session);
        let mut first = None;
        for value in values {
            let key = |requester: Side| fingerprint((scope, requester as u8, &value.json["id"]));
            let method = match (value.kind, &value.method) {
                (Kind::Request, Some(method)) => {
                    self.methods.insert(key(from), method.clone());
                    value.method.clone()
                }
                (Kind::Response, _) => {
                    let posted = request
                        .filter(|_| from == Side::Server)
                        .and_then(|request| request.rpc_method.clone());
                    posted.or_else(|| self.methods.get(&key(from.other())).cloned())
                }
                _ => value.method.clone(),
            };
            first.get_or_insert_with(|| Label::message(value.kind, method, &value.json));
        }
        first
    }
}

/// A request's head and body are one piece when they are written together.
fn push_span(spans: &mut Vec<Span>, mut span: Span) {
    let is_its_head = |last: &mut Span| {
        matches!(last.label, Label::RequestHead(_)) && last.request == span.request
    };
    if let Some(head) = spans.pop_if(is_its_head) {
        span.opens = true;
        if matches!(span.label, Label::Body(..) | Label::Opening) {
            span.label = head.label;
        }
    }
    if span.end > spans.last().map_or(0, |last| last.end) {
        spans.push(span);
    }
}

fn weight(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| 2 * name.as_str().len() + value.len() + 100).sum()
}
