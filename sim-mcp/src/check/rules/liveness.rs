//! Requests and pings get answers, and a sender cancels a request that gets none.

use sim_core::Level;

use super::evidence::{
    DISCOVER, GRACE, LOOK_BACK, MOMENT, carrier, could_not_dial, error_code, given_up_in_silence,
    is_long_lived, is_refusal, name, quote, resumes,
};
use super::routing::is_resumable;
use crate::check::call::Outcome;
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, Source, Transports, V2025_03_26, V2026_07_28,
};
use crate::message::RpcError;
use crate::wire::{History, Request, SeenMessage, Side, Stamp, Transport};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "request-answered",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A request that was received is answered in the end, unless it was cancelled, was \
                 lost to a fault or waits on the requester.",
        check: Check::By(request_answered),
    },
    Rule {
        id: "ping-answered",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/utilities/ping"),
        reason: "A ping gets an empty result promptly, also while other requests run. Peers take \
                 anything else for a dead connection. An error other than \"method not found\" is a \
                 warning, since a rate limit may give one.",
        check: Check::By(ping_answered),
    },
    Rule {
        id: "timeout-then-cancel",
        level: Level::Warning,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "A sender cancels a request that has gone silent for long, so that neither side \
                 holds it for ever.",
        check: Check::By(timeout_then_cancel),
    },
];

/// When the receiver read `request`, or last sent progress for it.
fn last_activity(history: &History, request: &Request) -> Option<Stamp> {
    let progress = history.all(&request.progress).next_back().map(|it| it.passage.sent);
    Some(history.arrival(&history[request.message]).read?).max(progress)
}

/// Whether the response has no connection to travel on, because the server closed a resumable
/// stream and the client did not, or could not, come back to it.
fn awaits_resumption(history: &History, request: &Request) -> bool {
    let post = history.exchange_of(request).filter(|_| request.from == Side::Client);
    let Some(stream) = post.and_then(|post| post.stream) else { return false };
    let last = history.all(&history[stream].exchanges).next_back();
    last.filter(|last| is_resumable(history, last)).is_some_and(|last| {
        last.end.is_some_and(|end| {
            let stayed_away = !resumes(last)
                || !end.complete
                || could_not_dial(history, request.hop.client, end.passage.sent);
            stayed_away && history[request.session].end.is_none()
        })
    })
}

fn require_answer(judge: &mut Judge<'_>, request: &Request) {
    let history = judge.history;
    let message = &history[request.message];
    let Some(since) = last_activity(history, request) else { return };
    // An HTTP error is an answer, whether or not it arrives.
    let refused = carrier(history, message).is_some_and(|post| post.status >= Some(300));
    let holds = !request.responses.is_empty()
        || refused
        || !judge.overdue(message.receiver(), since)
        || history.excused(request)
        || awaits_resumption(history, request);
    judge.require(holds, message.blame_side(request.from.other()), || {
        format!("{} was received and never answered", name(message))
    });
}

fn request_answered(judge: &mut Judge<'_>) {
    for request in judge.requests().filter(|request| !is_long_lived(request)) {
        // Pings have their own rule, and an older server may ignore `server/discover`.
        if !matches!(&*request.method, "ping" | DISCOVER) {
            require_answer(judge, request);
        }
    }
}

fn ping_answered(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|it| &*it.method == "ping") {
        require_answer(judge, request);
        // Only a server must answer promptly. A client may have to wait for a connection, and a
        // proxy for the next hop.
        if request.from == Side::Client && !history.is_proxy(request.hop.server) {
            require_prompt_pong(judge, request);
        }
        let Some(response) = history.response(request) else { continue };
        let members = response.json["result"].as_object().into_iter().flatten();
        let is_empty = members.into_iter().all(|(key, _)| key == "_meta" || key == "resultType");
        let (level, holds) = match error_code(response) {
            None => (Level::Error, is_empty),
            Some(RpcError::METHOD_NOT_FOUND) => (Level::Error, false),
            // A proxy's error may tell of its upstream, and an HTTP error is about the request.
            Some(_) => {
                let is_own = !history.is_proxy(response.sender()) && !is_refusal(history, response);
                (Level::Warning, !is_own || has_ended_by(history, request, response))
            }
        };
        judge.require_at(level, holds, response.blame(), || {
            format!("a ping was answered with {}", quote(&response.json))
        });
    }
}

fn has_ended_by(history: &History, request: &Request, response: &SeenMessage) -> bool {
    let end = history[request.session].end;
    end.is_some_and(|end| end.passage.sent.at <= response.sent() + history.margin)
}

fn require_prompt_pong(judge: &mut Judge<'_>, request: &Request) {
    let history = judge.history;
    let (ping, session) = (&history[request.message], &history[request.session]);
    let Some(read) = history.receipt(ping).and_then(|receipt| receipt.read) else { return };
    let post = history.exchange_of(request);
    if post.is_some_and(|post| post.status >= Some(300)) {
        return;
    }
    let ways = [
        post.filter(|_| ping.transport == Transport::Streamable).and_then(|it| it.end),
        session.end,
    ];
    let closes = ways.into_iter().flatten().map(|end| end.passage.decided);
    let answered = history.response(request).map(|response| response.passage.decided);
    let until = closes.chain(answered).chain(history.settled(request)).min();
    // A server that takes one line at a time holds the rest of a read in its buffer, unseen.
    let earlier = &session.requests[..session.requests.partition_point(|id| *id < request.id)];
    let is_buffered = ping.transport == Transport::Stdio
        && history.all(earlier).rev().take(LOOK_BACK).any(|other| {
            let other_read = history[other.message].passage.read;
            other.from == Side::Client
                && other_read.is_some_and(|it| it.at + MOMENT > read.at)
                && history.response(other).is_none_or(|it| it.sent() > read.at + MOMENT)
        });
    let is_late = !is_buffered
        && history.lingered(request.hop.server, read, until, GRACE)
        && !history.is_backed_up(request);
    judge.require(!is_late, ping.blame_side(Side::Server), || match answered {
        Some(answered) => {
            format!("{} was answered only after {:.0?}", name(ping), answered.at - read.at)
        }
        None => format!("{} was read and not answered within {GRACE:?}", name(ping)),
    });
}

/// Whether the response can still arrive: the request went over a pipe, or its exchange is still
/// open or got a 202.
fn has_way_back(history: &History, request: &Request) -> bool {
    history.exchange_of(request).is_none_or(|it| it.end.is_none() || it.status == Some(202))
}

fn timeout_then_cancel(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in given_up_in_silence(judge, &Outcome::TimedOut) {
        // Only in the stateless era does closing the stream cancel the request.
        let dropped = history.exchange_of(request).and_then(|post| post.end);
        let is_mere_close = request.revision != Some(V2026_07_28)
            && dropped.is_some_and(|end| end.by == Side::Client && !end.injected);
        let message = &history[request.message];
        judge.require(!has_way_back(history, request) && !is_mere_close, message.blame(), || {
            format!("{} timed out and was never cancelled", name(message))
        });
    }
    for request in judge.requests().filter(|it| !is_long_lived(it)) {
        let message = &history[request.message];
        let sender = message.sender();
        let Some(since) = last_activity(history, request) else { continue };
        if matches!(&*request.method, "initialize" | DISCOVER) || history.is_proxy(sender) {
            continue;
        }
        let is_alive = history[request.session].end.is_none() && has_way_back(history, request);
        let is_stuck = request.responses.is_empty() && is_alive && judge.overdue(sender, since);
        let holds =
            !is_stuck || !request.cancels.is_empty() || could_not_dial(history, sender, since);
        judge.require(holds, message.blame(), || {
            format!("{} got no answer and was never cancelled", name(message))
        });
    }
}
