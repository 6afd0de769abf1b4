//! Cancellation, and the races that come with it.

use std::collections::BTreeSet;
use std::time::Duration;

use sim_core::{Level, Node};

use super::evidence::{
    CANCELLED, LISTEN, LOOK_BACK, MOMENT, call_endings, carrier, error_code, first_cancel,
    given_up_in_silence, id_of, is_ending, is_on_abandoned_stream, is_posted, is_stateful, is_task,
    may_have_queued, meta_of, name, outlasted, quote, resumes, sender_knew, stateless_servers,
    subject, succeeded,
};
use super::tasks::cancel_not_task;
use crate::check::call::Outcome;
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, STATELESS_ERA, Source, Transports,
    V2025_03_26, V2025_11_25, V2026_07_28,
};
use crate::message::{Id, meta};
use crate::wire::{ExitCause, History, Request, SeenMessage, Session, Side, Stamp, Transport};

const PAGE: Source = Source::Spec("basic/utilities/cancellation");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "cancel-own-request",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "A cancel names a request that its sender issued. With any other id the work goes \
                 on, or unrelated work stops.",
        check: Check::By(own_request),
    },
    Rule {
        id: "cancel-in-flight",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "A sender cancels only what it believes to be running, so not once it knows the \
                 response. A cancel and a response may cross. It is a warning unless the caller \
                 was seen to get the result, as a slow reader may still hold what it has read.",
        check: Check::By(in_flight),
    },
    Rule {
        id: "cancel-not-initialize",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: PAGE,
        reason: "`initialize` is never cancelled. A client that gives up on it closes the \
                 connection.",
        check: Check::By(not_initialize),
    },
    Rule {
        id: "cancel-not-task",
        level: Level::Error,
        revisions: V2025_11_25..=V2025_11_25,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "A request that has become a task is cancelled with `tasks/cancel`. The notification \
                 does not stop the task.",
        check: Check::By(cancel_not_task),
    },
    Rule {
        id: "cancel-no-response",
        level: Level::Warning,
        revisions: HANDSHAKE_ERA,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "A receiver that knows of a cancel stops the work and sends no response. Work that \
                 cannot be stopped is a fair reason to allow this rule, and so is a slow reader, \
                 which may still hold the cancel that it has read.",
        check: Check::By(no_response),
    },
    Rule {
        id: "cancel-race-survived",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "Latency alone produces cancels for finished requests and responses to cancelled \
                 ones. They are ignored, and cause no error and no exit.",
        check: Check::By(race_survived),
    },
    Rule {
        id: "disconnect-is-not-cancel",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: Source::Spec("basic/transports"),
        reason: "A dropped connection does not cancel its request, since the client may resume. We \
                 see a breach when the resumed stream reports the request as cancelled.",
        check: Check::By(disconnect_is_not_cancel),
    },
    Rule {
        id: "silent-after-cancel",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/transports"),
        reason: "A server that knows of a cancel, or of the closed stream, sends nothing more for \
                 that request. On stdio it is a warning unless the server had answered a later \
                 request, which proves that it had got to the cancel.",
        check: Check::By(silent_after_cancel),
    },
    Rule {
        id: "cancel-by-transport",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: PAGE,
        reason: "Over HTTP a client cancels by closing the response stream, and on stdio by a \
                 notification. A notification on top of the close is a warning.",
        check: Check::By(by_transport),
    },
    Rule {
        id: "server-cancels-only-listen",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "A stateless server has no requests of its own. Its only cancel names the client's \
                 `subscriptions/listen`, to end that subscription.",
        check: Check::By(only_listen),
    },
];

fn cancels<'a>(judge: &Judge<'a>) -> impl Iterator<Item = &'a SeenMessage> + use<'a> {
    judge.messages().filter(|message| message.is(CANCELLED))
}

fn target(cancel: &SeenMessage) -> String {
    quote(&cancel.params()["requestId"])
}

fn own_request(judge: &mut Judge<'_>) {
    let history = judge.history;
    let (mut issued, mut unsent) = (None, None);
    for cancel in
        cancels(judge).filter(|it| it.revision != Some(V2026_07_28) || it.from == Side::Client)
    {
        let holds = cancel.request.is_some() || {
            let issued = issued.get_or_insert_with(|| issued_ids(history));
            let unsent = unsent.get_or_insert_with(|| nodes_with_unsent_calls(judge));
            may_be_unseen(history, cancel, issued, unsent.contains(&cancel.sender()))
        };
        judge.require(holds, cancel.blame(), || {
            format!("a cancel names the request {}, which it never sent", target(cancel))
        });
    }
}

/// Every request id by sender and role, whatever the session.
fn issued_ids(history: &History) -> BTreeSet<(usize, Side, Id)> {
    let requests = history.requests.iter().map(|request| &history[request.message]);
    requests.filter_map(|it| Some((it.sender().index(), it.from, id_of(it)?))).collect()
}

/// The clients with a noted call whose request never appeared in full on the wire.
fn nodes_with_unsent_calls(judge: &Judge<'_>) -> BTreeSet<Node> {
    let sent: BTreeSet<_> = judge.messages().filter_map(|it| it.nonce.as_ref()).collect();
    let calls = judge.drivers.calls.iter();
    let unsent = calls.filter(|call| call.nonce.as_ref().is_some_and(|it| !sent.contains(it)));
    unsent.map(|call| call.node).collect()
}

/// Whether a cancel that matches no request may still name a real one that the wire did not show.
fn may_be_unseen(
    history: &History,
    cancel: &SeenMessage,
    issued: &BTreeSet<(usize, Side, Id)>,
    has_unsent_call: bool,
) -> bool {
    let session = &history[cancel.session];
    let named = &cancel.params()["requestId"];
    // From 2025-11-25 the schema makes the id optional.
    let Some(id) = Id::from_value(named) else { return cancel.revision >= Some(V2025_11_25) };
    if let Some(source) = cancel.source {
        // A proxy is at fault only if it gave this peer the request under another id.
        let original = subject(history, &history[source]).map(|it| &history[it.message]);
        let Some(original) = original else { return true };
        // If the true copy was turned away, a later request that looks the same is taken for it.
        let since_original = original.passage.sent..cancel.passage.sent;
        let mut refused = history.turned_away(cancel.hop, original.method.as_deref().unwrap_or(""));
        let was_refused = refused.any(|it| since_original.contains(&it.request.passage.sent));
        let mut copies = history.all(&original.onward).filter(|it| it.certain || !was_refused);
        return !copies.any(|copy| copy.session == cancel.session);
    }
    let was_issued = |id| issued.contains(&(cancel.sender().index(), cancel.from, id));
    let retyped = match &id {
        Id::Number(number) => Some(Id::String(number.to_string())),
        Id::String(text) => text.parse().ok().map(Id::Number),
    };
    // A cancel may overtake a request that is still queued, and a close then drops that request.
    if session.ambiguous || was_issued(id) || has_unsent_call {
        true
    } else if is_posted(cancel) {
        // A POST may be aborted before its first byte. So the only provable mistake is an id that
        // was issued with the other JSON type.
        !retyped.is_some_and(was_issued)
    } else {
        // The request may have been meant for a stream that had lost its connection.
        let mut exchanges = history.all(&session.exchanges).rev().take(LOOK_BACK);
        exchanges.any(|it| {
            it.end.is_some_and(|end| !end.complete && end.passage.sent < cancel.passage.sent)
        })
    }
}

fn in_flight(judge: &mut Judge<'_>) {
    let history = judge.history;
    let outcomes = call_endings(judge);
    for request in judge.requests() {
        let Some(cancel) = first_cancel(history, request) else { continue };
        let message = &history[request.message];
        let read = history.response(request).filter(|response| {
            // A server drops a POST that it has read if the connection breaks first.
            !is_task(history, request)
                && (!is_posted(response) || carrier(history, response).is_some_and(succeeded))
                && sender_knew(history, &history.arrival(response), cancel)
        });
        // A slow reader may hold what it has read, so only the caller's outcome settles it.
        let nonce = message.nonce.as_ref().filter(|_| request.from == Side::Client);
        let (level, holds) = match nonce.and_then(|it| outcomes.get(&(cancel.sender().index(), it)))
        {
            Some((end, Outcome::Succeeded)) if *end < cancel.passage.decided => {
                (Level::Error, false)
            }
            Some(_) => (Level::Error, true),
            None => (Level::Warning, false),
        };
        judge.require_at(level, holds || read.is_none(), cancel.blame(), || {
            format!("{} was cancelled after its response was read", name(message))
        });
    }
}

fn not_initialize(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests() {
        if let Some(cancel) = first_cancel(history, request) {
            judge.require(&*request.method != "initialize", cancel.blame(), || {
                format!("{} was cancelled", name(&history[request.message]))
            });
        }
    }
}

/// The cancel of `request`, if its receiver accepted it when it already had the request.
fn effective_cancel<'a>(history: &'a History, request: &'a Request) -> Option<&'a SeenMessage> {
    let message = &history[request.message];
    let received = history.arrival(message).read?;
    first_cancel(history, request).filter(|cancel| {
        // What is read from two streams at once may be handled in either order.
        let lead =
            if cancel.exchange == message.exchange { Duration::ZERO } else { history.margin };
        let read = history.arrival(cancel).read;
        read.is_some_and(|read| read > received && read.at - received.at >= lead)
            && carrier(history, cancel).is_none_or(succeeded)
            && !is_on_abandoned_stream(history, cancel)
    })
}

fn no_response(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|it| is_stateful(&history[it.session])) {
        let Some(cancel) = effective_cancel(history, request) else { continue };
        // A POST that is answered with plain JSON has to be answered with something.
        let response = history.response(request).filter(|response| {
            let is_body = response.exchange.is_some() && response.event.is_none();
            (is_posted(response) || !is_body)
                && sender_knew(history, &history.arrival(cancel), response)
                && !may_have_queued(history, &history.arrival(cancel), response)
        });
        let blame = response.map_or(cancel.blame_side(request.from.other()), SeenMessage::blame);
        judge.require(response.is_none(), blame, || {
            format!("{} was answered after its cancel was read", name(&history[request.message]))
        });
    }
}

/// Whether `message` came late: a cancel of an answered or unknown request, or a response to a
/// cancelled one.
fn is_stray(history: &History, message: &SeenMessage) -> bool {
    let Some(read) = message.passage.read else { return false };
    let request = subject(history, message);
    let before = |other: &SeenMessage| other.passage.sent < read;
    if message.is(CANCELLED) {
        request.is_none_or(|request| history.response(request).is_some_and(before))
    } else {
        message.is_response() && request.is_some_and(|it| history.all(&it.cancels).any(before))
    }
}

/// The stray message that `side` read just before `stamp`, if it read nothing else just then.
fn stray_before<'a>(
    history: &'a History,
    session: &'a Session,
    side: Side,
    stamp: Stamp,
) -> Option<&'a SeenMessage> {
    let is_recent = |read: Stamp| {
        read < stamp && history.running_time(session.hop.node(side), read.at..stamp.at) < MOMENT
    };
    let sent = session.messages.partition_point(|id| history[*id].passage.sent < stamp);
    let earlier = history.all(&session.messages[..sent]).rev().take(LOOK_BACK);
    let mut recent = earlier.filter(|it| it.from != side && it.passage.read.is_some_and(is_recent));
    recent.next().filter(|message| recent.next().is_none() && is_stray(history, message))
}

fn race_survived(judge: &mut Judge<'_>) {
    let history = judge.history;
    for message in judge.messages().filter(|message| is_stray(history, message)) {
        // A refusal counts only if the session turns out to have been in order.
        let session = &history[message.session];
        let refused = carrier(history, message).is_some_and(|post| {
            let mut later = history.all(&session.exchanges).rev().take(LOOK_BACK);
            message.is(CANCELLED)
                && matches!(post.status, Some(400 | 500))
                && is_stateful(session)
                && !history.is_proxy(post.hop.server)
                && !is_ending(history, session)
                && later.any(|it| it.id > post.id && succeeded(it))
        });
        judge.require(!refused, message.blame_side(message.from.other()), || {
            format!("the cancel of {}, which was over, got an HTTP error", target(message))
        });
    }
    let errors = judge.messages().filter(|it| error_code(it).is_some() && it.json["id"].is_null());
    for error in errors.filter(|error| error.transport == Transport::Stdio) {
        let stray = stray_before(history, &history[error.session], error.from, error.passage.sent);
        if let Some(stray) = stray {
            judge.require(false, stray.blame_side(error.from), || {
                format!("{} came late and drew the error {}", name(stray), name(error))
            });
        }
    }
    for exit in history.exits.iter().filter(|exit| exit.cause == ExitCause::Failed) {
        for session in judge.sessions() {
            let side = if session.hop.client == exit.node { Side::Client } else { Side::Server };
            let is_cause = session.hop.node(side) == exit.node
                && session.end.is_none_or(|end| end.by == side || end.passage.sent > exit.stamp);
            if let Some(stray) = stray_before(history, session, side, exit.stamp)
                .filter(|stray| is_cause && !was_leaving(history, stray, exit.stamp))
            {
                judge.require(false, stray.blame_side(side), || {
                    format!("{} came late, and it died of that", name(stray))
                });
            }
        }
    }
}

/// Whether the reader of a late response had its own reason to fail at `exit`: it had begun to close,
/// or had only just given up on the request.
fn was_leaving(history: &History, stray: &SeenMessage, exit: Stamp) -> bool {
    let (reader, session) = (stray.receiver(), &history[stray.session]);
    let is_before = |stamp: Stamp| Some(stamp) < stray.passage.read;
    let is_recent = |stamp: Stamp| history.running_time(reader, stamp.at..exit.at) < MOMENT;
    let has_closed =
        session.end.is_some_and(|end| end.by != stray.from && is_before(end.passage.sent))
            || history.all(&session.exchanges).rev().take(LOOK_BACK).any(|exchange| {
                let is_own = exchange.method == http::Method::DELETE && stray.from == Side::Server;
                is_own && is_before(exchange.request.passage.sent)
            });
    let cancel = subject(history, stray).filter(|_| stray.is_response());
    let just_gave_up =
        cancel.and_then(|request| first_cancel(history, request)).is_some_and(|cancel| {
            let accepted =
                carrier(history, cancel).and_then(|post| post.response.as_ref()?.passage.read);
            // After a stall, its timeout and the response are ready at once.
            let was_stalled =
                history.running_time(reader, cancel.sent()..exit.at) < exit.at - cancel.sent();
            let crossed = stray.passage.delivered.is_some_and(|it| it < cancel.passage.sent);
            accepted.is_some_and(is_recent)
                || (is_recent(cancel.passage.sent) && (crossed || was_stalled))
        });
    has_closed || just_gave_up
}

fn disconnect_is_not_cancel(judge: &mut Judge<'_>) {
    /// The code for a cancelled request that SDKs borrow from the Language Server Protocol.
    const REQUEST_CANCELLED: i64 = -32800;
    let history = judge.history;
    for request in judge.requests().filter(|request| request.cancels.is_empty()) {
        let dropped = history.exchange_of(request).and_then(|post| post.end);
        let Some(response) = history.response(request) else { continue };
        if dropped.is_some_and(|end| !end.complete)
            && carrier(history, response).is_some_and(resumes)
        {
            let text = response.json["error"]["message"].as_str().unwrap_or_default();
            let cancelled = error_code(response) == Some(REQUEST_CANCELLED)
                || text.eq_ignore_ascii_case("request cancelled");
            let holds = !cancelled || history[request.session].ambiguous;
            judge.require(holds, response.blame(), || {
                format!("{} ended as cancelled after a disconnect", name(&history[request.message]))
            });
        }
    }
}

fn silent_after_cancel(judge: &mut Judge<'_>) {
    let history = judge.history;
    let modern = stateless_servers(judge);
    for request in judge.requests().filter(|request| modern.contains(&request.session)) {
        let message = &history[request.message];
        let (signal, last) = match carrier(history, message) {
            Some(post) => {
                let close = post.end.filter(|end| end.by == Side::Client && !end.complete);
                (close.map(|end| end.passage), history.all(&post.replies).next_back())
            }
            None => {
                let cancel = effective_cancel(history, request);
                (
                    cancel.map(|it| it.passage),
                    cancel.and_then(|_| last_message_for(history, request)),
                )
            }
        };
        let Some(signal) = signal else { continue };
        let late = last.filter(|last| sender_knew(history, &signal, last));
        let proven = message.exchange.is_some()
            || late.is_some_and(|late| answered_since(history, request, signal.sent, late));
        let level = if proven { Level::Error } else { Level::Warning };
        let blame = late.map_or(message.blame_side(Side::Server), SeenMessage::blame);
        judge.require_at(level, late.is_none(), blame, || {
            let late = late.map(name).unwrap_or_default();
            format!("{late} was sent after it knew that {} was cancelled", name(message))
        });
    }
}

/// The last message for a request on stdio, as long as no later request took its id.
fn last_message_for<'a>(history: &'a History, request: &'a Request) -> Option<&'a SeenMessage> {
    let id = &history[request.message].json["id"];
    let messages = &history[request.session].messages;
    let later = &messages[messages.partition_point(|other| *other <= request.message)..];
    let window = history.all(later).take(LOOK_BACK);
    let until_reuse = window.take_while(|it| it.from == Side::Server || it.json["id"] != *id);
    let own = until_reuse.filter(|message| {
        message.from == Side::Server
            && (message.request == Some(request.id)
                || meta_of(message, meta::SUBSCRIPTION_ID) == id)
    });
    own.last()
}

/// Whether, before it decided on `late`, the server answered a request that was sent after
/// `cancel`. On a pipe, that proves that it had got to the cancel.
fn answered_since(history: &History, request: &Request, cancel: Stamp, late: &SeenMessage) -> bool {
    let requests = &history[request.session].requests;
    let earlier =
        requests.partition_point(|id| history[history[*id].message].passage.sent < cancel);
    let mut answers =
        history.all(&requests[earlier..]).take(LOOK_BACK).filter_map(|it| history.response(it));
    answers.any(|answer| answer.passage.sent < late.passage.decided)
}

fn by_transport(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in given_up_in_silence(judge, &Outcome::Cancelled) {
        let message = &history[request.message];
        let closed = history.exchange_of(request).is_some_and(|post| post.end.is_some());
        judge.require(closed, message.blame(), || {
            format!("its caller cancelled {}, and the server was never told", name(message))
        });
    }
    for cancel in cancels(judge).filter(|cancel| is_posted(cancel)) {
        let client = cancel.sender();
        let post = subject(history, cancel).and_then(|request| history.exchange_of(request));
        let receipt = carrier(history, cancel).and_then(|it| it.response.as_ref()?.passage.read);
        let left_open = post.zip(receipt).is_some_and(|(post, receipt)| {
            !history.is_proxy(client) && outlasted(history, client, receipt, post.end)
        });
        let (level, flaw) = match left_open {
            true => (Level::Error, "and its stream was left open"),
            false => (Level::Warning, "though closing its stream is enough"),
        };
        judge.require_at(level, false, cancel.blame(), || {
            format!("the request {} was cancelled by a notification, {flaw}", target(cancel))
        });
    }
}

fn only_listen(judge: &mut Judge<'_>) {
    let history = judge.history;
    let modern = stateless_servers(judge);
    let from_servers = cancels(judge).filter(|cancel| cancel.from == Side::Server);
    for cancel in from_servers.filter(|cancel| modern.contains(&cancel.session)) {
        let holds = subject(history, cancel).is_some_and(|request| &*request.method == LISTEN);
        judge.require(holds, cancel.blame(), || {
            format!("it cancelled the request {}, which is no {LISTEN}", target(cancel))
        });
    }
}
