//! A server loses nothing from its streams, and releases the streams and requests that are over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sim_core::Level::{Error, Warning};

use super::{PROMPT, rule};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::Party::{Any, Server};
use crate::check::rule::{EVERY_REVISION, Rule, Transports, V2025_03_26, V2025_11_25, V2026_07_28};
use crate::wire::{
    Event, Exchange, History, Kind, Request, Side, Stamp, Stream, StreamKind, Transport,
};

/// How long a stream that is no longer needed may drain.
pub(crate) const DRAINING: Duration = Duration::from_secs(60);

pub(super) const RULES: &[Rule] = &[
    rule(
        "server-request-reachable",
        (Warning, Server),
        V2025_03_26..=V2025_11_25,
        request_reachable,
        "A server's request is written to a live or resumable stream, queued, or failed at once. \
         One that is dropped shows when the server cancels it, having waited in vain.",
    )
    .over(Transports::StreamableHttp),
    rule(
        "replay-complete",
        (Error, Server),
        V2025_03_26..=V2025_11_25,
        replay_complete,
        "A server that accepts a resumption goes on from the cursor with no gap, repeat or swap. \
         If it cannot, it refuses.",
    )
    .over(Transports::StreamableHttp),
    rule(
        "nested-request-cancelled",
        (Warning, Server),
        V2025_03_26..=V2025_11_25,
        nested_cancelled,
        "Cancelling a call cancels the requests that the server made for it.",
    )
    .over(Transports::StreamableHttp),
    rule(
        "no-head-of-line-block",
        (Warning, Any),
        EVERY_REVISION,
        no_head_of_line_block,
        "A party keeps reading its pipe while one of its handlers waits.",
    )
    .over(Transports::Stdio),
    rule(
        "streams-released",
        (Warning, Any),
        V2025_03_26..=V2026_07_28,
        streams_released,
        "The streams of an ended session, and of a cancelled request, close within a minute, \
         beyond the time that such a request usually takes.",
    )
    .over(Transports::StreamableHttp),
];

fn request_reachable(judge: &mut Judge<'_>) {
    let history = judge.history;
    let own =
        judge.messages().filter(|message| message.from == Side::Server && message.source.is_none());
    for message in own.filter(|message| message.transport == Transport::Streamable) {
        if message.is("notifications/cancelled") && !history[message.session].ambiguous {
            judge.require(message.request.is_some(), message.blame(), || {
                format!(
                    "gave up on its request {}, which it never wrote to any stream",
                    message.params()["requestId"]
                )
            });
        } else if let (Kind::Request, Some(event)) =
            (message.kind, message.event.map(|event| &history[event]))
        {
            let closed = history[event.exchange].end.filter(|end| end.by == Side::Client);
            let dead = event.event_id.is_none()
                && closed.is_some_and(|end| history.knew(&end.passage, message));
            judge.require(!dead, message.blame(), || {
                format!("wrote {} to a stream that it knew was closed", message.describe())
            });
        }
    }
}

fn replay_complete(judge: &mut Judge<'_>) {
    let history = judge.history;
    for stream in judge.streams().filter(|stream| stream.exchanges.len() > 1) {
        let mut sent: Vec<_> = history
            .all(&stream.exchanges)
            .flat_map(|exchange| carried(history, exchange))
            .collect();
        sent.retain(|event| event.replay_of.is_none());
        sent.sort_by_key(|event| event.id);
        for exchange in
            history.all(&stream.exchanges).filter(|exchange| exchange.status == Some(200))
        {
            let (Some(cursor), Some(asked)) = (exchange.cursor, exchange.request.passage.read)
            else {
                continue;
            };
            let owed = &sent[sent.partition_point(|event| event.id <= cursor)..];
            let owed = &owed[..owed.partition_point(|event| event.passage.sent < asked)];
            let flaw = repeat(history, exchange).or_else(|| gap(history, stream, exchange, owed));
            let mut blame = exchange.blame(Side::Server);
            blame.method.clone_from(&history[stream.exchanges[0]].rpc_method);
            judge.require(flaw.is_none(), blame, || {
                format!("a resumed stream {}", flaw.unwrap_or_default())
            });
        }
    }
}

/// The events of `exchange` that hold a message and can be replayed.
fn carried<'a>(history: &'a History, exchange: &'a Exchange) -> impl Iterator<Item = &'a Event> {
    history
        .all(&exchange.events)
        .filter(|event| event.event_id.is_some() && !event.messages.is_empty())
}

/// Describes the first event that a resumed stream repeats or sends out of order.
fn repeat(history: &History, exchange: &Exchange) -> Option<String> {
    let mut position = exchange.cursor?;
    for event in carried(history, exchange) {
        let original = event.replay_of.unwrap_or(event.id);
        if original <= position && history[history[original].exchange].stream == exchange.stream {
            return Some(format!("went back to {}", history[event.messages[0]].describe()));
        }
        position = position.max(original);
    }
    None
}

/// Describes the first event of `owed` that a resumed stream leaves out. Events are compared by
/// their data, since a server may replay them under new ids.
fn gap(history: &History, stream: &Stream, exchange: &Exchange, owed: &[&Event]) -> Option<String> {
    let is_cancelled = |event: &Event| {
        history[event.messages[0]]
            .request
            .is_some_and(|request| !history[request].cancels.is_empty())
    };
    if history.all(&stream.requests).any(|request| !request.cancels.is_empty()) {
        return None;
    }
    let mut replayed = carried(history, exchange).filter(|event| !is_cancelled(event));
    let is_last = stream.exchanges.last() == Some(&exchange.id) || exchange.events.is_empty();
    let ended = exchange.end.is_some_and(|end| end.complete && !end.injected)
        && history[stream.session]
            .end
            .is_none_or(|end| Some(end.passage.sent) > exchange.end.map(|end| end.passage.sent));
    for event in owed.iter().filter(|event| !is_cancelled(event)) {
        let skipped = match replayed.next() {
            Some(next) => next.hash != event.hash,
            // A server that polls may end the connection before it has caught up.
            None => {
                ended
                    && is_last
                    && !history
                        .all(&event.messages)
                        .any(|message| history.arrival(message).delivered.is_some())
            }
        };
        if skipped {
            return Some(format!("left out {}", history[event.messages[0]].describe()));
        }
    }
    None
}

fn nested_cancelled(judge: &mut Judge<'_>) {
    let history = judge.history;
    for nested in judge.requests().filter(|request| request.from == Side::Server) {
        let message = &history[nested.message];
        let Some(&[call]) = message.stream.map(|stream| &history[stream].requests[..]) else {
            continue;
        };
        let Some(cancelled) =
            history.all(&history[call].cancels).find_map(|cancel| cancel.passage.read)
        else {
            continue;
        };
        let session = &history[nested.session];
        let standalone =
            history.all(&session.streams).filter(|stream| stream.kind == StreamKind::Standalone);
        let could_tell =
            standalone.flat_map(|stream| history.all(&stream.exchanges)).any(|exchange| {
                exchange.opened_before(cancelled)
                    && exchange.end.is_none_or(|end| end.passage.sent.at > cancelled.at + PROMPT)
            });
        let over = [history.settled(nested), session.end.map(|end| end.passage.sent)]
            .into_iter()
            .flatten()
            .min();
        let left = could_tell
            && message.source.is_none()
            && history.lingered(nested.hop.server, cancelled, over, PROMPT);
        judge.require(!left, message.blame(), || {
            format!("left {} waiting after its call was cancelled", nested.method)
        });
    }
}

fn no_head_of_line_block(judge: &mut Judge<'_>) {
    let history = judge.history;
    // For each pipe, the request already sent on it that keeps its receiver busy for longest.
    let mut busy: BTreeMap<_, (Stamp, Option<Arc<str>>)> = BTreeMap::new();
    for message in judge.messages().filter(|message| message.transport == Transport::Stdio) {
        let pipe = (message.connection, message.from);
        if let (Some(&(free, _)), Some(delivered)) = (busy.get(&pipe), message.passage.delivered) {
            let until = message.passage.read.unwrap_or(history.end).min(free);
            let blocked = history.lingered(message.receiver(), delivered, Some(until), PROMPT);
            let blame =
                Blame { method: busy[&pipe].1.clone(), ..message.blame_side(message.from.other()) };
            judge.require(!blocked, blame, || {
                format!("left {} unread while a handler was waiting", message.describe())
            });
        }
        let Some(request) = message
            .request
            .filter(|_| message.kind == Kind::Request && message.passage.read.is_some())
        else {
            continue;
        };
        let answered = history.response(&history[request]).map(|response| response.passage.decided);
        let free = (answered.unwrap_or(history.end), message.method.clone());
        if busy.get(&pipe).is_none_or(|known| *known < free) {
            busy.insert(pipe, free);
        }
    }
}

fn streams_released(judge: &mut Judge<'_>) {
    let history = judge.history;
    let usual = usual_times(history);
    for exchange in judge.exchanges().filter(|it| it.transport == Some(Transport::Streamable)) {
        // A POST that has no head yet holds a connection just as a stream does.
        let opener = match exchange.stream {
            Some(stream) => &history[history[stream].exchanges[0]],
            None if exchange.response.is_none() => exchange,
            None => continue,
        };
        let posted = history.all(&opener.posted).filter(|message| message.kind == Kind::Request);
        let requests = posted.filter_map(|message| Some(&history[message.request?]));
        // A server that cannot stop the work may keep the stream until that is done.
        let cancel = |request: &Request| {
            let read = history.all(&request.cancels).find_map(|cancel| cancel.passage.read)?;
            Some((read, usual.get(&kind_of_work(history, request)).copied().unwrap_or_default()))
        };
        let cancels: Option<Vec<_>> = requests.map(cancel).collect();
        let cancelled = cancels.and_then(|cancels| cancels.into_iter().max());
        let end =
            exchange.session.filter(|_| exchange.stream.is_some()).and_then(|id| history[id].end);
        let ended = end.map(|end| (end.passage.sent, Duration::ZERO));
        for (cause, what) in [(cancelled, "request was cancelled"), (ended, "session had ended")] {
            let Some((since, work)) = cause else { continue };
            let since = since.max(exchange.request.passage.sent);
            let closed = exchange.end.map(|end| end.passage.decided.max(since));
            let bound = DRAINING.min(judge.patience) + work;
            let kept = history.lingered(exchange.hop.server, since, closed, bound);
            judge.require(!kept, exchange.blame(Side::Server), || {
                format!("a stream stayed open for {bound:.0?} after its {what}")
            });
        }
    }
}

/// The server, method and tool of a request.
fn kind_of_work<'a>(
    history: &'a History,
    request: &'a Request,
) -> (usize, &'a str, Option<&'a str>) {
    let tool = history[request.message].params()["name"].as_str();
    (request.hop.server.index(), &request.method, tool)
}

/// The longest that each kind of work took to be answered.
fn usual_times(history: &History) -> BTreeMap<(usize, &str, Option<&str>), Duration> {
    let mut times = BTreeMap::new();
    for request in &history.requests {
        if let Some(response) = history.response(request) {
            let longest: &mut Duration = times.entry(kind_of_work(history, request)).or_default();
            *longest = (response.sent() - history[request.message].sent()).max(*longest);
        }
    }
    times
}
