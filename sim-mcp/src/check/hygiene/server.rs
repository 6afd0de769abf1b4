//! A server keeps its streams whole and lets go of what is over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sim_core::Level::{Error, Warning};

use super::{PROMPT, rule};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::Party::{Any, Server};
use crate::check::rule::{A, B, D, E, Rule};
use crate::wire::{
    Event, Exchange, History, Kind, Request, Side, Stamp, Stream, StreamKind, Transport,
};

/// How long a stream that is no longer needed may drain.
const DRAINING: Duration = Duration::from_secs(60);

pub(super) const RULES: &[Rule] = &[
    rule(
        "server-request-reachable",
        (Warning, Server),
        B..=D,
        request_reachable,
        "A server's request is written to a live or resumable stream, queued, or failed at once. \
         One that is dropped shows when the server cancels it, having waited in vain.",
    ),
    rule(
        "replay-complete",
        (Error, Server),
        B..=D,
        replay_complete,
        "A server that accepts a resumption goes on from the cursor with no gap, repeat or swap. \
         If it cannot, it refuses.",
    ),
    rule(
        "nested-request-cancelled",
        (Warning, Server),
        B..=D,
        nested_cancelled,
        "Cancelling a call cancels the requests that the server made for it.",
    ),
    rule(
        "no-head-of-line-block",
        (Warning, Any),
        A..=E,
        no_head_of_line_block,
        "A party keeps reading its pipe while one of its handlers waits.",
    ),
    rule(
        "streams-released",
        (Warning, Any),
        B..=E,
        streams_released,
        "The streams of an ended session, and of a cancelled request, close in the end.",
    ),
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

/// Events are told apart by their data, since a server may replay them under new ids.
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
    for stream in judge.streams().filter(|stream| stream.kind != StreamKind::Sse) {
        let cancel = |request: &Request| {
            history.all(&request.cancels).find_map(|cancel| cancel.passage.read)
        };
        let cancels: Option<Vec<_>> = history.all(&stream.requests).map(cancel).collect();
        let cancelled = cancels.and_then(|cancels| cancels.into_iter().max());
        let ended = history[stream.session].end.map(|end| end.passage.sent);
        let (Some(since), Some(last)) =
            (ended.or(cancelled), history.all(&stream.exchanges).next_back())
        else {
            continue;
        };
        let since = since.max(last.request.passage.sent);
        let is_open = last.end.is_none() && last.response.is_some();
        let kept = is_open
            && history.lingered(stream.hop.server, since, None, DRAINING.min(judge.patience));
        judge.require(!kept, last.blame(Side::Server), || {
            format!(
                "a stream stayed open after its {}",
                if ended.is_some() { "session had ended" } else { "request was cancelled" }
            )
        });
    }
}
