//! Puts the traffic into the trace, from which every diagram and comparison is drawn.

use std::collections::BTreeMap;

use http::Method;
use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use sim_core::{ext, trace};

use super::content::{fingerprint, shorten};
use super::history::{ExchangeId, History, MessageId};
use super::label::Topic;
use super::log::{INJECTED_HEADER, path_of};
use super::model::{
    Ending, Exchange, Head, Hop, Kind, Passage, SeenMessage, Side, Stamp, StreamKind,
};

/// The most of one body that goes into the trace.
const BODY_LIMIT: usize = 16 << 10;

/// The piece of traffic that broke a rule, which reports highlight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Message(MessageId),
    /// The request's head for the client, the response's for the server.
    Head(ExchangeId, Side),
    None,
}

/// The arrows of the diagram, each with when it set out and from where.
struct Arrows<'a> {
    history: &'a History,
    rules: &'a BTreeMap<Subject, String>,
    drawn: Vec<(Stamp, trace::Event)>,
}

impl History {
    /// Adds each message to the trace, and each HTTP head or close that is not routine.
    pub(crate) fn annotate(&self, rules: &BTreeMap<Subject, String>) {
        let mut arrows = Arrows { history: self, rules, drawn: Vec::new() };
        self.messages.iter().for_each(|message| arrows.message(message));
        self.exchanges.iter().for_each(|exchange| arrows.exchange(exchange));
        for garbage in &self.garbage {
            let mut arrow = arrow(garbage.hop, garbage.from, "garbage".to_owned(), "");
            arrow.body = format!("{}: {}", garbage.reason, garbage.text);
            arrows.draw(garbage.hop, garbage.from, garbage.passage, arrow);
        }
        for session in &self.sessions {
            let closes = session.connection.into_iter().flat_map(|pipes| self[pipes].closed);
            closes.flatten().for_each(|end| arrows.close(session.hop, end, "stdio"));
        }
        arrows.drawn.sort_by_key(|(stamp, _)| *stamp);
        arrows.drawn.into_iter().for_each(|(_, event)| ext::annotate(event));
    }

    /// Tells the sweep in which order the messages arrived.
    pub(crate) fn report_order(&self) {
        let messages = self.messages.iter().map(|message| {
            (
                message.passage.delivered,
                (message.hop.key(), message.from, message.method(), message.kind as u8),
            )
        });
        let heads =
            self.exchanges.iter().filter(|exchange| exchange.posted.is_empty()).map(|exchange| {
                (
                    exchange.request.passage.delivered,
                    (exchange.hop.key(), Side::Client, Some(exchange.method.as_str()), 0),
                )
            });
        let mut arrivals: Vec<_> =
            messages.chain(heads).filter(|(arrived, _)| arrived.is_some()).collect();
        arrivals.sort_unstable_by_key(|(arrived, _)| *arrived);
        ext::order(arrivals.iter().fold(0, |hash, (_, what)| fingerprint((hash, what))));
    }

    /// The name of the stream that carries the response of `exchange`, or else its HTTP method.
    fn stream_name(&self, exchange: &Exchange) -> String {
        match exchange.stream {
            Some(stream) => topic(&self[self[stream].exchanges[0]]).stream(),
            None if exchange.method == Method::GET => topic(exchange).stream(),
            None => exchange.method.to_string(),
        }
    }

    /// Names a request by its first sender, so that it has one name on every hop.
    fn request_name(&self, message: &SeenMessage) -> Option<String> {
        let mut first = &self[self[message.request?].message];
        while let Some(source) = first.source {
            first = &self[source];
        }
        Some(format!("{} #{}", first.sender().name(), shorten(&first.json["id"].to_string(), 40)))
    }
}

fn topic(exchange: &Exchange) -> Topic {
    Topic::new(exchange.rpc_method.as_ref(), &exchange.method, path_of(&exchange.target))
}

fn headers(head: &Head) -> Vec<(String, String)> {
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let shown = |(name, value): (&http::HeaderName, _)| {
        let is_secret = [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, SET_COOKIE].contains(name);
        if [AUTHORIZATION, PROXY_AUTHORIZATION].contains(name) {
            // The trace has the raw bytes too.
            sim_core::ext::secret(text(value));
        }
        (name.to_string(), if is_secret { "[redacted]".to_owned() } else { text(value) })
    };
    head.headers.iter().map(shown).collect()
}

fn arrow(hop: Hop, from: Side, label: String, stream: &str) -> trace::TracedMessage {
    let mut arrow = trace::TracedMessage::new(hop.node(from.other()).name(), label);
    arrow.stream = stream.to_owned();
    arrow
}

impl Arrows<'_> {
    fn draw(&mut self, hop: Hop, from: Side, passage: Passage, mut arrow: trace::TracedMessage) {
        arrow.arrived = passage.delivered.map(|stamp| stamp.at);
        let event = trace::Event::message(passage.sent.at, hop.node(from).name(), arrow);
        self.drawn.push((passage.sent, event));
    }

    fn message(&mut self, message: &SeenMessage) {
        let history = self.history;
        let exchange = message.exchange.map(|exchange| &history[exchange]);
        let mut label = message.describe();
        if let Some(name) =
            message.params()["name"].as_str().filter(|_| message.kind == Kind::Request)
        {
            label = format!("{label} {}", shorten(name, 40));
        }
        let stream = match (exchange, message.from) {
            (None, _) => "stdio".to_owned(),
            (Some(_), Side::Client) => "POST".to_owned(),
            (Some(exchange), Side::Server) => history.stream_name(exchange),
        };
        let mut arrow = arrow(message.hop, message.from, label, &stream);
        arrow.request = history.request_name(message);
        arrow.body = shorten(&message.json.to_string(), BODY_LIMIT).to_owned();
        arrow.headers = match message.event.map(|event| &history[event].event_id) {
            Some(id) => id.iter().map(|id| ("event id".to_owned(), id.to_string())).collect(),
            None => exchange
                .and_then(|exchange| exchange.head(message.from))
                .map(headers)
                .unwrap_or_default(),
        };
        let head = exchange
            .filter(|_| message.from == Side::Client)
            .map(|post| Subject::Head(post.id, Side::Client));
        arrow.rule = [Subject::Message(message.id)]
            .iter()
            .chain(&head)
            .find_map(|subject| self.rules.get(subject))
            .cloned();
        self.draw(message.hop, message.from, message.passage, arrow);
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let history = self.history;
        let stream = history.stream_name(exchange);
        let status = exchange.status.unwrap_or_default();
        let is_routine = exchange.posted.len() + exchange.replies.len() > 0
            && exchange.method == Method::POST
            && status < 300;
        for side in [Side::Client, Side::Server] {
            let rule = self.rules.get(&Subject::Head(exchange.id, side));
            let label = match side {
                Side::Client if !exchange.posted.is_empty() => continue,
                Side::Client if exchange.request.headers.contains_key(INJECTED_HEADER) => {
                    "end the session".to_owned()
                }
                Side::Client if exchange.cursor.is_some() => {
                    format!("{} (resume)", topic(exchange))
                }
                Side::Client => topic(exchange).to_string(),
                Side::Server if is_routine && rule.is_none() => continue,
                Side::Server => format!("{status} to {}", topic(exchange)),
            };
            let Some(head) = exchange.head(side) else { continue };
            let mut arrow = arrow(exchange.hop, side, label, &stream);
            (arrow.headers, arrow.rule) = (headers(head), rule.cloned());
            self.draw(exchange.hop, side, head.passage, arrow);
        }
        let is_post_stream = exchange.stream.map(|stream| history[stream].kind == StreamKind::Post);
        let answered = history.all(&exchange.replies).any(SeenMessage::is_response);
        let tells = |end: &Ending| match is_post_stream {
            Some(true) => !answered || end.injected,
            Some(false) => true,
            None => !end.complete,
        };
        if let Some(end) = exchange.end.filter(tells) {
            self.close(exchange.hop, end, &stream);
        }
    }

    fn close(&mut self, hop: Hop, end: Ending, stream: &str) {
        let verb = match end {
            Ending { complete: true, .. } => "ends",
            Ending { injected: true, .. } => "breaks",
            Ending { .. } => "closes",
        };
        let arrow = arrow(hop, end.by, format!("{stream} {verb}"), stream);
        self.draw(hop, end.by, end.passage, arrow);
    }
}

impl Exchange {
    pub(crate) fn head(&self, side: Side) -> Option<&Head> {
        match side {
            Side::Client => Some(&self.request),
            Side::Server => self.response.as_ref(),
        }
    }

    /// Whether the head of its response was sent before `stamp`.
    pub(crate) fn opened_before(&self, stamp: Stamp) -> bool {
        self.response.as_ref().is_some_and(|head| head.passage.sent < stamp)
    }
}
