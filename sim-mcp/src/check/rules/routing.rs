//! Which stream carries which message, and when a stream ends.

use std::collections::BTreeMap;

use sim_core::Level;

use super::evidence::{
    GRACE, LISTEN, MOMENT, PROGRESS, carrier, is_ending, is_task, meta_of, name, name_exchange,
    outlasted, resumes, subject,
};
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, Party, Rule, Source, Transports, V2025_03_26, V2025_11_25, V2026_07_28,
};
use crate::message::meta;
use crate::wire::{
    Exchange, History, Kind, Request, SeenMessage, Side, Stream, StreamKind, Transport,
};

const PAGE: Source = Source::Spec("basic/transports");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "response-on-own-stream",
        level: Level::Warning,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A response travels on its request's POST, or on a GET that resumes that stream, \
                 where the client looks for it. An error in 2026-07-28.",
        check: Check::By(response_on_own_stream),
    },
    Rule {
        id: "no-response-on-get",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "The standalone GET stream carries no responses. A client need not have it open.",
        check: Check::By(no_response_on_get),
    },
    Rule {
        id: "post-stream-related",
        level: Level::Warning,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A POST's stream carries messages about its own request, not progress of another, \
                 since it may end at any time. An error in 2026-07-28.",
        check: Check::By(post_stream_related),
    },
    Rule {
        id: "get-stream-unrelated",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "Progress and requests that belong to a running call go on that call's stream. The \
                 standalone stream may not be open yet; they are then lost and the call hangs.",
        check: Check::By(get_stream_unrelated),
    },
    Rule {
        id: "no-broadcast",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "Each message goes on one of a session's streams. The client would act on every \
                 copy.",
        check: Check::By(no_broadcast),
    },
    Rule {
        id: "no-early-close",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A POST's stream stays open until its response, unless the session ends or the \
                 request is cancelled. In 2025-11-25 an event id to resume from also allows a close.",
        check: Check::By(no_early_close),
    },
    Rule {
        id: "close-after-response",
        level: Level::Warning,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A POST's stream ends after its last response. Each one left open holds a \
                 connection on both sides.",
        check: Check::By(close_after_response),
    },
];

/// The messages that a server sent on streams of one kind.
fn sent_on<'a>(
    judge: &Judge<'a>,
    kind: StreamKind,
) -> impl Iterator<Item = (&'a SeenMessage, &'a Stream)> + use<'a> {
    let history = judge.history;
    let from_servers = judge.messages().filter(|message| message.event.is_some());
    from_servers
        .filter_map(move |message| Some((message, &history[message.stream?])))
        .filter(move |(_, stream)| stream.kind == kind)
}

fn level_in_era(message: &SeenMessage) -> Level {
    if message.revision == Some(V2026_07_28) { Level::Error } else { Level::Warning }
}

fn response_on_own_stream(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|it| it.from == Side::Client && it.cancels.is_empty()) {
        let Some(response) = history.response(request) else { continue };
        // What a GET may carry is for other rules to say.
        let on_post = carrier(history, response).is_some_and(|it| !it.posted.is_empty());
        if on_post && response.transport == Transport::Streamable {
            let holds = response.exchange == history[request.message].exchange;
            judge.require_at(level_in_era(response), holds, response.blame(), || {
                format!("{} was sent in answer to another POST", name(response))
            });
        }
    }
}

fn no_response_on_get(judge: &mut Judge<'_>) {
    for (message, _) in sent_on(judge, StreamKind::Standalone) {
        judge.require(!message.is_response(), message.blame(), || {
            format!("{} was sent on the standalone stream", name(message))
        });
    }
}

fn post_stream_related(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (message, stream) in sent_on(judge, StreamKind::Post).filter(|(it, _)| it.is(PROGRESS)) {
        let Some(owner) = subject(history, message) else { continue };
        let token = &message.params()["progressToken"];
        let holds = is_task(history, owner)
            || history.all(&stream.requests).any(|request| {
                &*request.method == LISTEN
                    || meta_of(&history[request.message], meta::PROGRESS_TOKEN) == token
            });
        judge.require_at(level_in_era(message), holds, message.blame(), || {
            let owner = name(&history[owner.message]);
            format!("progress of {owner} was sent on the stream of another request")
        });
    }
}

fn get_stream_unrelated(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (message, _) in sent_on(judge, StreamKind::Standalone) {
        let owner = match message.method() {
            Some(PROGRESS) => subject(history, message),
            Some("sampling/createMessage" | "elicitation/create") => waiting_on(history, message),
            _ => None,
        };
        let owner = owner.filter(|owner| {
            // A call that is answered with plain JSON, or has lost its stream, has no better one.
            let has_stream = history.exchange_of(owner).is_some_and(|post| {
                post.stream.is_some()
                    && post.end.is_none_or(|end| end.passage.sent > message.passage.sent)
            });
            has_stream && !is_task(history, owner)
        });
        judge.require(owner.is_none(), message.blame(), || {
            let owner = owner.map(|it| name(&history[it.message])).unwrap_or_default();
            format!("{} belongs to {owner} but was sent on the standalone stream", name(message))
        });
    }
}

/// The call that was running when the server sent `nested`, and ended as soon as that was answered.
fn waiting_on<'a>(history: &'a History, nested: &SeenMessage) -> Option<&'a Request> {
    let server = nested.sender();
    // Behind a proxy there may be a pipe, which does not say whose request this is.
    if nested.kind != Kind::Request || history.is_proxy(server) {
        return None;
    }
    let answered = history.response(subject(history, nested)?)?.passage.read?;
    let messages = &history[nested.session].messages;
    let earlier = messages.partition_point(|id| history[*id].passage.sent < answered);
    history
        .all(&messages[earlier..])
        .take_while(|it| history.running_time(server, answered.at..it.passage.sent.at) < MOMENT)
        .filter(|message| message.from == Side::Server && message.is_response())
        .filter_map(|response| subject(history, response))
        .find(|call| history[call.message].passage.read.is_some_and(|it| it < nested.passage.sent))
}

fn no_broadcast(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|it| it.key.is_some() && it.streams.len() > 1) {
        let mut latest = BTreeMap::new();
        for message in history.all(&session.messages) {
            let Some(event) = message.event.map(|id| &history[id]) else { continue };
            // Two notifications may look alike by chance; an id or a token makes them one.
            let identity = match message.kind {
                Kind::Request => Some((None, message.json["id"].to_string())),
                _ if message.is(PROGRESS) => {
                    Some((message.request, message.params()["progress"].to_string()))
                }
                _ => event.event_id.as_ref().map(|id| (None, format!("event {id}"))),
            };
            let first = identity.and_then(|identity| latest.insert(identity, message));
            let is_copy = first.is_some_and(|first| {
                first.json == message.json && were_both_open(history, first, message)
            });
            judge.require(!is_copy, message.blame(), || {
                format!("{} was sent on two streams", name(message))
            });
        }
    }
}

/// Whether two messages went on different streams that were open side by side.
fn were_both_open(history: &History, first: &SeenMessage, second: &SeenMessage) -> bool {
    carrier(history, first).zip(carrier(history, second)).is_some_and(|(one, other)| {
        first.stream != second.stream
            && !resumes(other)
            && one.end.is_none_or(|end| end.passage.sent > second.passage.sent)
            && other.response.as_ref().is_some_and(|it| it.passage.sent < first.passage.sent)
    })
}

/// The connections of a POST's stream that the server chose to close while it owed a response.
pub(super) fn closed_early<'a>(
    history: &'a History,
    stream: &'a Stream,
) -> impl Iterator<Item = &'a Exchange> {
    history.all(&stream.exchanges).filter(move |exchange| {
        let end = exchange.end.filter(|end| end.by == Side::Server && !end.injected);
        let Some(closed) = end.map(|end| end.passage.sent) else { return false };
        let is_owed = |request: &Request| {
            request.cancels.is_empty()
                && history.response(request).is_none_or(|it| it.passage.sent > closed)
        };
        let server = stream.hop.server;
        // A proxy's close is its own choice only if the stream on the next hop was still open.
        let onward = exchange.onward.map(|id| &history[id]);
        let chose = !history.is_proxy(server)
            || onward.is_some_and(|it| it.end.is_none_or(|end| end.passage.sent > closed));
        exchange.status == Some(200)
            && history.all(&stream.requests).any(is_owed)
            && chose
            && !is_ending(history, &history[stream.session])
            && history
                .exit_after(server, exchange.request.passage.sent)
                .is_none_or(|exit| history.running_time(server, closed.at..exit.stamp.at) >= GRACE)
    })
}

/// Whether the client has an event id from which to resume `exchange`.
pub(super) fn is_resumable(history: &History, exchange: &Exchange) -> bool {
    resumes(exchange) || history.is_resumable(exchange)
}

fn no_early_close(judge: &mut Judge<'_>) {
    let history = judge.history;
    for stream in judge.streams().filter(|stream| stream.kind == StreamKind::Post) {
        let may_poll =
            |it: &Exchange| stream.revision == Some(V2025_11_25) && is_resumable(history, it);
        let post = &history[stream.exchanges[0]];
        // A resuming GET may replay what there is and leave it at that.
        let holds = may_poll(post) || closed_early(history, stream).all(|it| it.id != post.id);
        judge.require(holds, post.blame(Side::Server), || {
            format!("the stream for {} was closed before its response", name_exchange(post))
        });
    }
}

fn close_after_response(judge: &mut Judge<'_>) {
    let history = judge.history;
    for stream in judge.streams().filter(|stream| stream.kind == StreamKind::Post) {
        let responses = history.all(&stream.requests).map(|request| history.response(request));
        let last =
            responses.reduce(|one, other| Some(std::cmp::max_by_key(one?, other?, |it| it.id)));
        let Some(last) = last.flatten().filter(|it| it.stream == Some(stream.id)) else { continue };
        let exchange = carrier(history, last).filter(|exchange| exchange.onward.is_none());
        if let Some((exchange, read)) = exchange.zip(last.passage.read) {
            let lingers = outlasted(history, stream.hop.server, read, exchange.end);
            judge.require(!lingers, last.blame(), || {
                format!("the stream was still open {GRACE:?} after {}", name(last))
            });
        }
    }
}
