//! Event ids, polling and resumed streams, and what takes their place in the stateless era.

use std::collections::BTreeMap;

use sim_core::{Level, Node};

use super::evidence::{
    GRACE, LOOK_BACK, MOMENT, call_endings, could_not_dial, has_one_client, is_ending, is_task,
    name, name_exchange, outlasted, quote, resumes, subject, succeeded,
};
use super::routing::{closed_early, is_resumable};
use crate::check::call::{Operation, Outcome};
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, Party, Rule, STATELESS_ERA, Source, Transports, V2025_03_26, V2025_11_25,
};
use crate::wire::{Event, Exchange, History, Side, Stamp, Stream, StreamKind, Transport};

const PAGE: Source = Source::Spec("basic/transports");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "event-id-unique",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "An event id names one event among all the streams of a session or, without \
                 sessions, of a client. It is all that a resuming GET says about which stream \
                 it means.",
        check: Check::By(id_unique),
    },
    Rule {
        id: "priming-event-first",
        level: Level::Warning,
        revisions: V2025_11_25..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A resumable POST stream opens with an id and empty data, so that a cut before the \
                 first message can be resumed. Streams without any ids are not judged.",
        check: Check::By(priming_first),
    },
    Rule {
        id: "retry-before-close",
        level: Level::Warning,
        revisions: V2025_11_25..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A server that closes a connection but keeps its stream has sent `retry`, so that \
                 the client knows when to come back.",
        check: Check::By(retry_before_close),
    },
    Rule {
        id: "retry-respected",
        level: Level::Error,
        revisions: V2025_11_25..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A client waits as long as `retry` says before it resumes a stream that the server \
                 closed.",
        check: Check::By(retry_respected),
    },
    Rule {
        id: "resume-with-last-id",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A client resumes from the last event id that it received on that stream, or it \
                 gets events twice. In 2025-11-25 it also resumes a stream that the server closed \
                 for polling.",
        check: Check::By(resume_with_last_id),
    },
    Rule {
        id: "replay-same-stream",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A resumed stream carries nothing that belongs to another stream.",
        check: Check::By(replay_same_stream),
    },
    Rule {
        id: "replay-after-cursor",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: Source::Hygiene,
        reason: "A resumed stream starts after the event that `Last-Event-ID` names. The client \
                 has acted on that one and on all before it, and would act twice. No MUST of the \
                 specification says so.",
        check: Check::By(replay_after_cursor),
    },
    Rule {
        id: "reissue-with-new-id",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: Source::Spec("changelog"),
        reason: "A request whose stream breaks is lost, and is sent again under a new id, as the \
                 first may still run. To go on without sending it again also breaks a MUST, but is a \
                 warning: the wire does not show whether the caller still wanted the result.",
        check: Check::By(reissue),
    },
];

fn event_name(history: &History, event: &Event) -> String {
    let id = quote(event.event_id.as_deref());
    match history.all(&event.messages).next() {
        Some(message) => format!("the event {id} with {}", name(message)),
        None => format!("the event {id}"),
    }
}

fn id_unique(judge: &mut Judge<'_>) {
    let history = judge.history;
    let sessions = judge.sessions().filter(|it| it.transport == Transport::Streamable);
    for session in sessions.filter(|session| !session.ambiguous && session.initialize.is_some()) {
        let mut firsts = BTreeMap::new();
        for exchange in history.all(&session.exchanges) {
            for event in history.all(&exchange.events) {
                let Some(id) = event.event_id.as_deref().filter(|id| !id.is_empty()) else {
                    continue;
                };
                let first = *firsts.entry(id).or_insert(event);
                let same_stream = history[first.exchange].stream == exchange.stream;
                // An event without data may restate where its stream stands, and a message that
                // comes twice is for other rules to judge.
                let holds = match event.messages.is_empty() {
                    true => same_stream || resumes(exchange),
                    false => first.hash == event.hash,
                };
                judge.require(holds, exchange.blame(Side::Server), || {
                    format!("{} takes the id of another event", event_name(history, event))
                });
            }
        }
    }
}

fn post_streams<'a>(judge: &Judge<'a>) -> impl Iterator<Item = &'a Stream> + use<'a> {
    judge.streams().filter(|stream| stream.kind == StreamKind::Post)
}

fn priming_first(judge: &mut Judge<'_>) {
    let history = judge.history;
    for stream in post_streams(judge) {
        let post = &history[stream.exchanges[0]];
        // Older clients fail on empty data, and before the handshake this one may be such.
        if is_resumable(history, post) && post.rpc_method.as_deref() != Some("initialize") {
            let mut opening = history.all(&post.events).take_while(|it| it.messages.is_empty());
            let holds = opening.any(Event::has_cursor);
            judge.require(holds, post.blame(Side::Server), || {
                format!("the stream for {} has event ids but no priming event", name_exchange(post))
            });
        }
    }
}

fn retry_before_close(judge: &mut Judge<'_>) {
    let history = judge.history;
    for stream in post_streams(judge) {
        let Some(closed) = closed_early(history, stream).find(|it| is_resumable(history, it))
        else {
            continue;
        };
        let so_far = history.all(&stream.exchanges).take_while(|it| it.id <= closed.id);
        let holds = so_far.flat_map(|it| history.all(&it.events)).any(|it| it.retry.is_some());
        judge.require(holds, closed.blame(Side::Server), || {
            let post = name_exchange(&history[stream.exchanges[0]]);
            format!("the stream for {post} was closed for polling without a retry field")
        });
    }
}

/// Each connection of a stream with the GET that came next, unless a proxy made them.
fn resumptions<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a Exchange, &'a Exchange)> + use<'a> {
    let history = judge.history;
    let streams = judge.streams().filter(move |stream| !history.is_proxy(stream.hop.client));
    streams.flat_map(move |stream| {
        stream.exchanges.windows(2).map(move |pair| (&history[pair[0]], &history[pair[1]]))
    })
}

/// The events that the client must have dealt with when the connection ended, latest first. A
/// broken connection may take with it what was read just before.
fn processed_events<'a>(
    history: &'a History,
    exchange: &'a Exchange,
) -> impl Iterator<Item = &'a Event> {
    history.all(&exchange.events).rev().filter(move |event| {
        exchange.end.is_some_and(|end| match end.passage.read {
            Some(_) if end.complete => event.passage.read.is_some(),
            _ => history.knows(exchange.hop.client, &event.passage, end.passage.sent),
        })
    })
}

fn retry_respected(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (before, get) in resumptions(judge) {
        let end = before.end.filter(|end| end.by == Side::Server && end.complete);
        // A `retry` holds for the later connections of its stream too.
        let connections = get.stream.map_or(&[][..], |stream| &history[stream].exchanges);
        let so_far = history.all(&connections[..connections.partition_point(|id| *id < get.id)]);
        let latest = so_far.rev().take(LOOK_BACK).find_map(|connection| {
            let sent = history.all(&connection.events).rfind(|event| event.retry.is_some())?;
            Some((connection, sent))
        });
        let retry = latest.and_then(|(connection, sent)| {
            processed_events(history, connection).find(|event| event.id == sent.id)?.retry
        });
        let Some((end, retry)) = end.zip(retry) else { continue };
        let (closed, back) = (end.passage.sent.at, get.request.passage.sent.at);
        // A GET that was decided on before the client read the close is no reaction to that close.
        if end.passage.read.is_some_and(|read| read < get.request.passage.decided) {
            let waited = back.since_start() - closed.since_start();
            // Some clients keep one `retry` for all the streams of a session.
            let session = get.session.map_or(&[][..], |session| &history[session].exchanges);
            let mut events = history.all(session).flat_map(|it| history.all(&it.events));
            let is_kept = |retry| waited + MOMENT >= retry;
            let keeps_another = !is_kept(retry) && events.any(|it| it.retry.is_some_and(is_kept));
            let level = if keeps_another { Level::Warning } else { Level::Error };
            judge.require_at(level, is_kept(retry), get.blame(Side::Client), || {
                format!("it resumed after {waited:?}, though retry asked for {retry:?}")
            });
        }
    }
}

fn resume_with_last_id(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (before, get) in resumptions(judge) {
        let ended = before.end.is_some_and(|end| end.passage.sent < get.request.passage.decided);
        let last = processed_events(history, before).find(|event| event.event_id.is_some());
        let Some((cursor, last)) = get.cursor.zip(last).filter(|_| ended) else { continue };
        let is_stale = cursor < last.replay_of.unwrap_or(last.id)
            && history
                .all(&before.events)
                .all(|it| it.id < last.id || it.event_id != history[cursor].event_id);
        judge.require(!is_stale, get.blame(Side::Client), || {
            let named = quote(history[cursor].event_id.as_deref());
            format!("it resumed from {named} though it had read {}", event_name(history, last))
        });
    }
    for stream in post_streams(judge).filter(|stream| stream.revision == Some(V2025_11_25)) {
        let (client, post) = (stream.hop.client, &history[stream.exchanges[0]]);
        let closed = closed_early(history, stream).next().filter(|it| is_resumable(history, it));
        let seen = closed.and_then(|it| it.end.filter(|end| end.complete)?.passage.read);
        if let Some(seen) = seen.filter(|_| !history.is_proxy(client)) {
            let holds = stream.exchanges.len() > 1
                || !judge.overdue(client, seen)
                || is_ending(history, &history[stream.session])
                || could_not_dial(history, client, seen);
            judge.require(holds, post.blame(Side::Client), || {
                format!(
                    "the stream for {} was closed for polling and never resumed",
                    name_exchange(post)
                )
            });
        }
    }
}

/// Each event with messages on a resumed connection, with that connection and its cursor. A cursor
/// whose id several streams have used could mean any of them, and is left out.
fn replayed<'a>(judge: &Judge<'a>) -> Vec<(&'a Exchange, &'a Event, &'a Event)> {
    let history = judge.history;
    let mut found = Vec::new();
    for session in judge.sessions().filter(|session| !session.ambiguous) {
        let exchanges = history.all(&session.exchanges);
        if exchanges.clone().all(|exchange| exchange.cursor.is_none()) {
            continue;
        }
        // For each id, the hash and stream of its event, unless they conflict.
        let mut meanings = BTreeMap::new();
        for exchange in exchanges.clone() {
            for event in history
                .all(&exchange.events)
                .filter(|it| !resumes(exchange) || it.replay_of.is_none())
            {
                let meaning = meanings.entry(&event.event_id).or_insert(Some(exchange.stream));
                *meaning = meaning.filter(|stream| *stream == exchange.stream);
            }
        }
        for get in exchanges {
            let cursor = get.cursor.map(|id| &history[id]);
            let is_clear = |it: &&Event| meanings.get(&it.event_id).is_some_and(Option::is_some);
            if let Some(cursor) = cursor.filter(is_clear) {
                let events = history.all(&get.events).filter(|event| !event.messages.is_empty());
                found.extend(events.map(|event| (get, cursor, event)));
            }
        }
    }
    found
}

fn replay_same_stream(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (get, _, event) in replayed(judge) {
        let message = &history[event.messages[0]];
        // A message's home is where it first appeared; a response's is its request's stream.
        let request =
            subject(history, message).filter(|it| message.is_response() && !is_task(history, it));
        let home = match event.replay_of {
            Some(first) => history[history[first].exchange].stream,
            None => request.and_then(|request| history.exchange_of(request)?.stream),
        };
        let holds = home.is_none_or(|home| {
            Some(home) == get.stream || history[home].kind == StreamKind::Unknown
        });
        judge.require(holds, message.blame(), || {
            format!("{} belongs to another stream than the one resumed", event_name(history, event))
        });
    }
}

fn replay_after_cursor(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (get, cursor, event) in replayed(judge) {
        let first =
            event.replay_of.filter(|id| history[history[*id].exchange].stream == get.stream);
        let holds = first.is_none_or(|first| first > cursor.replay_of.unwrap_or(cursor.id));
        judge.require(holds, history[event.messages[0]].blame(), || {
            let named = quote(cursor.event_id.as_deref());
            format!(
                "{} was replayed to a client that resumed from {named}",
                event_name(history, event)
            )
        });
    }
}

/// Whether `client` began to close within [`GRACE`] of `since`, and so had no need to send a broken
/// request again.
fn closed_soon(judge: &Judge<'_>, client: Node, since: Stamp) -> bool {
    judge.drivers.calls.iter().any(|call| {
        (call.node, call.operation) == (client, Operation::Close)
            && call.start > since
            && !judge.history.lingered(client, since, Some(call.start), GRACE)
    })
}

fn reissue(judge: &mut Judge<'_>) {
    let (history, endings) = (judge.history, call_endings(judge));
    let sessions = judge.sessions().filter(|it| it.transport == Transport::Streamable);
    for session in sessions.filter(|session| has_one_client(history, session)) {
        let client = session.hop.client;
        for (index, request) in history.all(&session.requests).enumerate() {
            let post = history.exchange_of(request).filter(|post| {
                succeeded(post)
                    && post.response.as_ref().is_some_and(|it| it.passage.read.is_some())
            });
            let end =
                post.and_then(|post| post.end).filter(|it| it.by == Side::Server || it.injected);
            let answered = history.response(request).is_some_and(|it| it.passage.read.is_some());
            let Some(broke) = end.and_then(|end| end.passage.read).filter(|_| !answered) else {
                continue;
            };
            let broken = &history[request.message];
            let following = history.all(&session.requests[index + 1..]).take(LOOK_BACK);
            let later =
                following.map(|it| &history[it.message]).filter(|it| it.passage.sent > broke);
            match later.clone().find(|again| again.asks_the_same_as(broken)) {
                Some(again) => {
                    judge.require(again.json["id"] != broken.json["id"], again.blame(), || {
                        format!("{} was sent again under the id of the broken request", name(again))
                    })
                }
                // Only a client that goes on with other requests has given this one up.
                None => {
                    let nonce = broken.nonce.as_ref();
                    let ending = nonce.and_then(|nonce| endings.get(&(client.index(), nonce)));
                    let gave_up = (1..LOOK_BACK).contains(&later.count())
                        && !closed_soon(judge, client, broke)
                        && !matches!(ending, Some((_, Outcome::Cancelled | Outcome::TimedOut)))
                        && outlasted(history, client, broke, None)
                        && !could_not_dial(history, client, broke);
                    judge.require_at(Level::Warning, !gave_up, broken.blame(), || {
                        format!("{} lost its stream and was never sent again", name(broken))
                    });
                }
            }
        }
    }
}
