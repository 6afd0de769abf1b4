//! A proxy is transparent: it preserves order, headers and closes, and reports upstream failures.

use std::collections::BTreeMap;

use http::Method;
use sim_core::Level::Warning;

use super::stream_end::deferral;
use super::{PROMPT, rule};
use crate::check::judge::Judge;
use crate::check::rule::{
    EVERY_REVISION, Party::Proxy, Rule, Transports, V2025_03_26, V2026_07_28,
};
use crate::wire::{Exchange, Fate, History, Request, SeenMessage, Side, Transport};

pub(super) const RULES: &[Rule] = &[
    rule(
        "proxy-keeps-order",
        (Warning, Proxy),
        EVERY_REVISION,
        keeps_order,
        "Between one stream or pipe and another, notifications keep their order, and so do the \
         messages of one request: its progress stays before its response.",
    ),
    rule(
        "proxy-faithful",
        (Warning, Proxy),
        EVERY_REVISION,
        faithful,
        "A proxy that passes a request on unchanged also keeps its MCP headers, and the status, \
         event ids and `retry` of the answer.",
    ).over(Transports::StreamableHttp),
    rule(
        "proxy-flushes",
        (Warning, Proxy),
        EVERY_REVISION,
        flushes,
        "The headers and events of a stream are passed on at once, not when a buffer fills.",
    ),
    rule(
        "proxy-propagates-close",
        (Warning, Proxy),
        V2025_03_26..=V2026_07_28,
        propagates_close,
        "When a stream closes on one side of a proxy it closes on the other. From 2026-07-28 a \
         close cancels the request, so towards stdio it becomes a cancel; before that, it must not.",
    ).over(Transports::StreamableHttp),
    rule(
        "proxy-fails-pending",
        (Warning, Proxy),
        EVERY_REVISION,
        fails_pending,
        "When its upstream dies or refuses a request, a proxy tries again or sends the waiting client \
         an error. Ending a 200 stream as if all were well is not enough, unless the stream can \
         be resumed.",
    ),
];

fn keeps_order(judge: &mut Judge<'_>) {
    let history = judge.history;
    let lane = |message: &SeenMessage| (message.connection, message.exchange);
    let mut latest = BTreeMap::new();
    for message in judge.messages().filter(|message| message.certain) {
        let Some(source) = message.source.map(|source| &history[source]) else { continue };
        let ahead = latest.entry((lane(source), lane(message), source.request)).or_insert(source);
        judge.require(ahead.id <= source.id, message.blame(), || {
            format!("let {} overtake {}", ahead.describe(), source.describe())
        });
        *ahead = if ahead.id < source.id { source } else { ahead };
    }
}

/// The exchange that a proxy passed `front` on as, if it changed neither body nor session.
fn unchanged<'a>(history: &'a History, front: &Exchange) -> Option<&'a Exchange> {
    let back = &history[front.onward?];
    let keys = [front, back].map(|exchange| exchange.request.header("mcp-session-id"));
    let is_stateless = front.revision.is_some_and(|revision| revision.is_stateless());
    let bodies = history.all(&front.posted).zip(history.all(&back.posted));
    let same_body =
        bodies.into_iter().all(|(sent, passed)| passed.certain && sent.json == passed.json);
    (keys[0] == keys[1] && (keys[0].is_some() || is_stateless) && same_body).then_some(back)
}

fn faithful(judge: &mut Judge<'_>) {
    let history = judge.history;
    for front in judge.exchanges() {
        let Some(back) = unchanged(history, front) else { continue };
        let headers =
            front.request.headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-"));
        let dropped = headers
            .into_iter()
            .find(|(name, _)| back.request.headers.get(*name) != front.request.headers.get(*name));
        judge.require(dropped.is_none(), back.blame(Side::Client), || {
            format!("did not pass on the header {}", dropped.map_or("", |(name, _)| name.as_str()))
        });
        // Without a session id that both sides share, it may be a gateway that makes its own
        // responses.
        if front.request.header("mcp-session-id").is_none() {
            continue;
        }
        if let (Some(passed @ ..500), Some(given)) = (front.status, back.status) {
            judge.require(passed == given, front.blame(Side::Server), || {
                format!("turned status {given} into {passed}")
            });
        }
        for reply in history.all(&front.replies).filter(|reply| reply.certain) {
            let Some(source) = reply.source.map(|source| &history[source]) else { continue };
            let fields = |message: &SeenMessage| {
                message.event.map(|event| (&history[event].event_id, history[event].retry))
            };
            let same_fields = fields(source)
                .zip(fields(reply))
                .is_none_or(|(given, passed)| given == passed || source.exchange != Some(back.id));
            judge.require(same_fields, reply.blame(), || {
                format!("changed the event id or retry of {}", source.describe())
            });
        }
    }
}

fn flushes(judge: &mut Judge<'_>) {
    let history = judge.history;
    for front in judge.exchanges().filter(|front| front.method == Method::GET) {
        let back = unchanged(history, front).filter(|back| back.stream.is_some());
        let Some(read) = back.and_then(|back| back.response.as_ref()?.passage.read) else {
            continue;
        };
        let passed =
            front.response.as_ref().map(|head| head.passage).or(front.end.map(|end| end.passage));
        let held =
            history.lingered(front.hop.server, read, passed.map(|passed| passed.decided), PROMPT);
        judge.require(!held, front.blame(Side::Server), || {
            "held back the headers of a stream".into()
        });
    }
    for message in
        judge.messages().filter(|message| message.certain && message.from == Side::Server)
    {
        let Some(read) = message.source.and_then(|source| history.arrival(&history[source]).read)
        else {
            continue;
        };
        let had_a_way =
            message.exchange.is_none_or(|exchange| history[exchange].request.passage.sent < read);
        let held = had_a_way
            && history.lingered(message.sender(), read, Some(message.passage.decided), PROMPT);
        judge.require(!held, message.blame(), || {
            format!("held {} for {:.0?}", message.describe(), message.sent() - read.at)
        });
    }
}

fn propagates_close(judge: &mut Judge<'_>) {
    let history = judge.history;
    for front in judge.exchanges().filter(|front| front.method == Method::GET) {
        let Some(back) = unchanged(history, front).filter(|back| back.stream.is_some()) else {
            continue;
        };
        for (closed, other, side) in [(front, back, Side::Client), (back, front, Side::Server)] {
            let Some(seen) =
                closed.end.filter(|end| end.by == side).and_then(|end| end.passage.read)
            else {
                continue;
            };
            let kept = history.lingered(
                front.hop.server,
                seen,
                other.end.map(|end| end.passage.decided),
                PROMPT,
            );
            judge.require(!kept, other.blame(side), || {
                "kept a stream open whose other side had closed".into()
            });
        }
    }
    for request in judge.requests() {
        match request.revision {
            Some(V2026_07_28) => close_cancels(judge, request),
            _ => close_does_not_cancel(judge, request),
        }
    }
}

fn close_does_not_cancel(judge: &mut Judge<'_>, request: &Request) {
    let history = judge.history;
    let (Some(post), Some(twin)) = (history.exchange_of(request), history.twin(request)) else {
        return;
    };
    let Some(seen) = post.end.filter(|end| !end.complete).map(|end| end.passage.sent) else {
        return;
    };
    let is_resumable = history.is_resumable(post);
    let is_wanted = request.cancels.is_empty()
        && request.responses.is_empty()
        && history[request.session].end.is_none();
    for cancel in history.all(&twin.cancels).filter(|cancel| cancel.from == Side::Client) {
        let follows = cancel.passage.sent > seen && cancel.sent() - seen.at < history.margin;
        judge.require(!(is_resumable && is_wanted && follows), cancel.blame(), || {
            format!(
                "cancelled {} because a connection closed, though its stream can be resumed",
                twin.method
            )
        });
    }
}

fn close_cancels(judge: &mut Judge<'_>, request: &Request) {
    let history = judge.history;
    let end =
        history.exchange_of(request).and_then(|post| post.end).filter(|end| end.by == Side::Client);
    let (Some(seen), Some(twin)) =
        (end.and_then(|end| end.passage.delivered), history.twin(request))
    else {
        return;
    };
    let over = [history.settled(twin), history.out_of_reach(twin)].into_iter().flatten().min();
    let sent = &history[twin.message];
    let kept = history.lingered(twin.hop.client, seen.max(sent.passage.sent), over, PROMPT);
    judge.require(!kept, sent.blame(), || {
        format!("let {} run on after its client had closed the stream", twin.method)
    });
}

fn fails_pending(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|request| request.from == Side::Client) {
        let Some(twin) = history.twin(request) else { continue };
        // The body of a refusal may hold an error, which is no answer that could be passed on.
        let refusal =
            history.exchange_of(twin).and_then(|post| post.status).filter(|it| *it >= 400);
        if !twin.responses.is_empty() && refusal.is_none() {
            continue;
        }
        let until =
            [history.settled(request), history.out_of_reach(request)].into_iter().flatten().min();
        let mut trail = history.trail(twin, until.unwrap_or(history.end));
        if let Some(status) = refusal.filter(|_| trail.fate == Fate::Rejected) {
            trail.fate = Fate::Refused(status);
        }
        // If the client got an answer, the proxy may have retried in a form that we could not
        // match.
        let is_refused = matches!(trail.fate, Fate::Refused(_)) && request.responses.is_empty();
        let is_lost = is_refused || matches!(trail.fate, Fate::Broken | Fate::Abandoned);
        if trail.request != twin.id || !is_lost {
            continue;
        }
        let post = history
            .exchange_of(request)
            .filter(|post| post.transport == Some(Transport::Streamable));
        let ended_well = |exchange: &Exchange| {
            exchange.status == Some(200) && exchange.end.is_some_and(|end| end.complete)
        };
        let is_resumable = post.is_some_and(|post| history.is_resumable(post));
        // A bridge may still be trying to resume its own stream.
        let may_recover = history.exchange_of(twin).is_some_and(|post| history.is_resumable(post));
        let only_mirrored = history.exchange_of(twin).is_some_and(ended_well);
        let is_wanted = request.responses.is_empty()
            && request.cancels.is_empty()
            && history[request.session].end.is_none();
        let bare_close =
            post.is_some_and(ended_well) && is_wanted && !is_resumable && !only_mirrored;
        let bound = PROMPT + history.exchange_of(twin).and_then(deferral).unwrap_or_default();
        let silent =
            !may_recover && history.lingered(request.hop.server, trail.since, until, bound);
        judge.require(
            !bare_close && !silent,
            history[request.message].blame_side(Side::Server),
            || match trail.fate {
                Fate::Refused(status) => {
                    format!("got HTTP {status} for {} and sent no error", request.method)
                }
                _ => format!(
                    "lost {} and sent no error for {}",
                    twin.hop.server.name(),
                    request.method
                ),
            },
        );
    }
}
