//! A client stops waiting for an answer once it sees the stream or pipe for that answer close.

use std::time::Duration;

use sim_core::Level::Error;

use super::rule;
use crate::check::GRACE;
use crate::check::call::{Operation, Outcome};
use crate::check::judge::Judge;
use crate::check::rule::{EVERY_REVISION, Party::Client, Rule, V2026_07_28};
use crate::http::headers::retry_after;
use crate::wire::{Exchange, ExitCause, History, Request, Side, Stamp, Transport};

/// The longest pause that clients commonly make between two tries.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// How many later requests are searched for a second try.
const LOOK_AHEAD: usize = 256;

pub(super) const RULES: &[Rule] = &[rule(
    "acts-on-stream-end",
    (Error, Client),
    EVERY_REVISION,
    acts_on_stream_end,
    "A client that sees a call's stream or pipe end, or its POST refused, resumes the stream, sends \
     the call again or fails it, within 10 s beyond any back-off. It does not leave its caller \
     waiting for a timeout.",
)];

/// The client's reading of a close or a refusal, after which no answer can come on that connection.
struct Notice {
    read: Stamp,
    /// How long it may wait before it tries again, if trying again is the way to recover.
    back_off: Option<Duration>,
}

fn acts_on_stream_end(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|request| request.from == Side::Client) {
        let client = request.hop.client;
        let is_answered =
            history.response(request).is_some_and(|it| history.arrival(it).read.is_some());
        let is_a_call = !matches!(&*request.method, "subscriptions/listen" | "server/discover");
        if is_answered || !is_a_call || history.is_proxy(client) {
            continue;
        }
        let Some(Notice { read, back_off }) = notice(history, request) else { continue };
        let Some((gave_up, work)) = waited_until(judge, request, read) else { continue };
        let acted = sent_again(history, request, read).map_or(gave_up, |again| again.min(gave_up));
        let was_dialling = back_off.is_some()
            && history.failed_dials.iter().any(|(node, span)| *node == client && span.end >= read);
        let bound = GRACE + back_off.unwrap_or_default() + work;
        let idled =
            acted > read && !was_dialling && history.lingered(client, read, Some(acted), bound);
        judge.require(!idled, history[request.message].blame(), || {
            let (method, waited) = (&request.method, acted.at - read.at);
            format!(
                "saw that no answer to {method} could come, and went on waiting for {waited:.0?}"
            )
        });
    }
}

fn notice(history: &History, request: &Request) -> Option<Notice> {
    let session = &history[request.session];
    let post = history.exchange_of(request);
    let Some(post) =
        post.filter(|it| session.transport == Transport::Streamable || it.status != Some(202))
    else {
        let end =
            session.connection.map_or(session.end, |it| history[it].closed[Side::Server as usize]);
        let read = end.filter(|end| end.by == Side::Server || end.injected)?.passage.read?;
        return Some(Notice {
            read: read.max(history[request.message].passage.sent),
            back_off: None,
        });
    };
    let attempts = post.stream.map_or(std::slice::from_ref(&post.id), |it| &history[it].exchanges);
    let last = history.all(attempts).next_back().filter(|last| last.status != Some(202))?;
    let read = last.end.filter(|end| end.by == Side::Server || end.injected)?.passage.read?;
    let events = history.all(attempts).flat_map(|attempt| history.all(&attempt.events));
    let retry = events.filter_map(|event| event.retry).max();
    let may_try_again = history.is_resumable(post)
        || request.revision == Some(V2026_07_28)
        || matches!(last.status, Some(429 | 503));
    let asked = retry.max(deferral(last)).unwrap_or_default();
    Some(Notice { read, back_off: may_try_again.then(|| LONGEST_BACK_OFF.max(asked)) })
}

/// How long the response asks its client to wait.
pub(super) fn deferral(exchange: &Exchange) -> Option<Duration> {
    retry_after(&exchange.response.as_ref()?.headers)
}

/// A time at which the client was certainly still waiting, and how long the call's own work takes.
fn waited_until(judge: &Judge<'_>, request: &Request, since: Stamp) -> Option<(Stamp, Duration)> {
    let (history, client) = (judge.history, request.hop.client);
    let calls = judge.drivers.calls.iter();
    let mut noted =
        calls.filter(|it| it.node == client && it.operation != Operation::Program).peekable();
    if noted.peek().is_some() {
        let nonce = history[request.message].nonce.as_ref()?;
        let call = noted.find(|call| call.nonce.as_ref() == Some(nonce))?;
        let (end, _) = call.end.as_ref().filter(|(_, outcome)| *outcome != Outcome::Succeeded)?;
        return Some((*end, call.work));
    }
    // A program shows that it waited when it cancels, or fails having sent nothing else.
    let cancel = history.all(&request.cancels).find(|cancel| cancel.from == Side::Client);
    let failure = || {
        let exit =
            history.exit_after(client, since).filter(|exit| exit.cause == ExitCause::Failed)?;
        let mut later = history.messages.iter().rev().take_while(|it| it.passage.sent > since);
        later.all(|message| message.sender() != client).then_some(exit.stamp)
    };
    Some((cancel.map(|cancel| cancel.passage.decided).or_else(failure)?, Duration::ZERO))
}

/// When the client next sent the same call, or began a new session for it.
fn sent_again(history: &History, request: &Request, since: Stamp) -> Option<Stamp> {
    let first = &history[request.message];
    let later = history.requests[request.id.0..].iter().map(|later| &history[later.message]);
    let own = later.filter(|it| it.sender() == first.sender() && it.id > first.id);
    // An `initialize` counts even before `since`: the client may react to the headers of a refusal,
    // or to the failure of another call.
    let again = own
        .take(LOOK_AHEAD)
        .find(|it| it.is("initialize") || it.passage.sent > since && it.asks_the_same_as(first));
    // Over HTTP+SSE a new session begins with a GET, which a fault may hold up.
    let exchanges = history.exchanges.iter().filter(|_| first.transport == Transport::Sse);
    let mut gets =
        exchanges.filter(|it| it.hop.client == first.sender() && it.method == http::Method::GET);
    let reopened = gets
        .find(|get| get.request.passage.sent > first.passage.sent)
        .map(|get| get.request.passage);
    let tries = history.exchanges.iter().filter(|it| it.hop == first.hop);
    let turned_away = tries
        .filter(|it| {
            [Some(&*request.method), Some("initialize")].contains(&it.turned_away_method())
        })
        .map(|it| it.request.passage)
        .find(|it| it.sent > since);
    let all = [again.map(|again| again.passage), reopened, turned_away];
    all.into_iter().flatten().map(|it| it.decided).min()
}
