//! A client recovers from a lost stream or session without making things worse.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http::Method;
use sim_core::Level::Warning;

use super::{PROMPT, rule};
use crate::check::call::Operation;
use crate::check::judge::Judge;
use crate::check::rule::{
    HANDSHAKE_ERA, Party::Client, Rule, Transports, V2025_03_26, V2025_11_25,
};
use crate::wire::{Exchange, History, Kind, SeenMessage, Session, Side, Transport, fingerprint};

/// This many GETs within [`BURST`] that bring no message are a reconnect loop with no back-off.
const BURST_LENGTH: usize = 10;
const BURST: Duration = Duration::from_millis(500);

pub(super) const RULES: &[Rule] = &[
    rule(
        "single-reinitialize",
        (Warning, Client),
        V2025_03_26..=V2025_11_25,
        single_reinitialize,
        "However many requests get 404 for one session, the client opens one new session.",
    )
    .over(Transports::StreamableHttp),
    rule(
        "no-blind-retry",
        (Warning, Client),
        HANDSHAKE_ERA,
        no_blind_retry,
        "A call that may have run is not repeated, unless its tool is read-only or idempotent.",
    ),
    rule(
        "session-state-dropped",
        (Warning, Client),
        V2025_03_26..=V2025_11_25,
        state_dropped,
        "The cursors and responses of an old session are not sent to a new one.",
    )
    .over(Transports::StreamableHttp),
    rule(
        "reconnect-bounded",
        (Warning, Client),
        V2025_03_26..=V2025_11_25,
        reconnect_bounded,
        "A client backs off when it reconnects, and stops after a 405 or once it has the response.",
    )
    .over(Transports::StreamableHttp),
];

/// Whether `session` is a Streamable HTTP session of exactly one client, which is not a proxy.
fn is_of_one_client(history: &History, session: &Session) -> bool {
    session.transport == Transport::Streamable
        && !session.ambiguous
        && !history.is_proxy(session.hop.client)
}

fn single_reinitialize(judge: &mut Judge<'_>) {
    let history = judge.history;
    let sessions = judge.sessions().filter(|session| is_of_one_client(history, session));
    let lost = sessions.filter_map(|session| {
        Some((session.hop, session.end.filter(|end| end.by == Side::Server)?.passage.read?))
    });
    let lost: Vec<_> = lost.collect();
    for &(hop, learned) in lost.iter().take(64) {
        let is_near = |at| (learned.at - PROMPT..=learned.at + PROMPT).contains(&at);
        let opened = judge
            .sessions()
            .filter(|session| session.hop == hop && session.key.is_some())
            .filter_map(|session| {
                let initialize = &history[session.initialize?];
                let answered = history.response(initialize)?.passage.read?;
                let message = &history[initialize.message];
                (message.passage.sent > learned && is_near(answered.at)).then_some(message)
            });
        let connects = judge
            .drivers
            .calls
            .iter()
            .filter(|call| call.node == hop.client && call.operation == Operation::Connect);
        let due = lost.iter().filter(|(other, when)| *other == hop && is_near(when.at)).count()
            + connects.filter(|call| call.start > learned && is_near(call.start.at)).count();
        let disturbed = history
            .obstacles
            .iter()
            .any(|obstacle| obstacle.destroys && obstacle.span.start > learned.time());
        for (index, message) in opened.enumerate() {
            judge.require(index < due || disturbed, message.blame(), || {
                "opened several sessions in place of one that had ended".into()
            });
        }
    }
}

fn no_blind_retry(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut sent = BTreeMap::new();
    for call in judge
        .messages()
        .filter(|message| message.is("tools/call") && !history.is_proxy(message.sender()))
    {
        let Some(earlier) =
            call.nonce.as_ref().and_then(|nonce| sent.insert((call.sender(), nonce), call))
        else {
            continue;
        };
        // The client cannot tell a lost answer from a lost request, but it can tell a refusal.
        let answered = earlier
            .request
            .and_then(|request| history.response(&history[request]))
            .and_then(|answer| history.arrival(answer).read);
        let blind = history.may_have_run(earlier)
            && answered.is_none_or(|read| read > call.passage.sent)
            && !is_safe_to_repeat(history, call);
        judge.require(!blind, call.blame(), || {
            format!("repeated a call of {} that may have run", call.params()["name"])
        });
    }
}

/// Whether the server lists the tool of `call` as read-only or idempotent.
fn is_safe_to_repeat(history: &History, call: &SeenMessage) -> bool {
    let lists = history
        .messages
        .iter()
        .filter(|message| message.hop == call.hop && message.method() == Some("tools/list"));
    let mut tools = lists.filter_map(|list| list.json["result"]["tools"].as_array()).flatten();
    tools.any(|tool| {
        tool["name"] == call.params()["name"]
            && ["readOnlyHint", "idempotentHint"]
                .iter()
                .any(|hint| tool["annotations"][hint] == true)
    })
}

fn state_dropped(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut cursors = BTreeSet::new();
    let mut asked = BTreeSet::new();
    for session in judge.sessions().filter(|session| is_of_one_client(history, session)) {
        let hop = session.hop.key();
        for exchange in history.all(&session.exchanges) {
            let Some(cursor) = exchange.request.header("last-event-id") else { continue };
            let is_old = exchange.cursor.is_none() && cursors.contains(&(hop, cursor));
            judge.require(!is_old, exchange.blame(Side::Client), || {
                format!("resumed from event {cursor:?} of an earlier session")
            });
        }
        let responses = history
            .all(&session.messages)
            .filter(|message| message.from == Side::Client && message.kind == Kind::Response);
        for response in responses {
            let is_old = response.request.is_none()
                && asked.contains(&(hop, fingerprint(&response.json["id"])));
            judge.require(!is_old, response.blame(), || {
                format!("answered request {} of an earlier session", response.json["id"])
            });
        }
        let events =
            history.all(&session.exchanges).flat_map(|exchange| history.all(&exchange.events));
        cursors.extend(events.filter_map(|event| Some((hop, event.event_id.as_deref()?))));
        let requests =
            history.all(&session.requests).filter(|request| request.from == Side::Server);
        asked.extend(
            requests.map(|request| (hop, fingerprint(&history[request.message].json["id"]))),
        );
    }
}

fn reconnect_bounded(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| is_of_one_client(history, session)) {
        let gets: Vec<_> = history
            .all(&session.exchanges)
            .filter(|exchange| exchange.method == Method::GET)
            .collect();
        let refusal = gets
            .iter()
            .find(|get| get.status == Some(405) && get.cursor.is_none())
            .and_then(|get| get.response.as_ref());
        for get in &gets {
            let knew = |fact| history.knows(session.hop.client, &fact, get.request.passage.decided);
            let refused =
                get.cursor.is_none() && refusal.is_some_and(|refusal| knew(refusal.passage));
            let requests = get
                .stream
                .filter(|_| get.cursor.is_some())
                .map_or(&[][..], |stream| &history[stream].requests);
            let answered = |request| {
                history.response(request).is_some_and(|answer| knew(history.arrival(answer)))
            };
            let done = !requests.is_empty() && history.all(requests).all(answered);
            judge.require(!refused && !done, get.blame(Side::Client), || {
                format!(
                    "reconnected after it had {}",
                    if refused { "been refused with 405" } else { "the response" }
                )
            });
        }
        let events =
            history.all(&session.exchanges).flat_map(|exchange| history.all(&exchange.events));
        let was_hurried = events.filter_map(|event| event.retry).any(|retry| retry < BURST);
        for burst in gets.windows(BURST_LENGTH).filter(|_| !was_hurried) {
            let last = burst[BURST_LENGTH - 1];
            judge.require(!is_loop(burst), last.blame(Side::Client), || {
                format!("reconnected {BURST_LENGTH} times within {BURST:?}")
            });
        }
    }
}

/// Whether each GET was sent after the one before had ended with no message, all within [`BURST`].
fn is_loop(gets: &[&Exchange]) -> bool {
    let sent = |get: &Exchange| get.request.passage.sent;
    let follows = |pair: &[&Exchange]| {
        pair[0].replies.is_empty()
            && pair[0].cursor == pair[1].cursor
            && pair[0].end.is_some_and(|end| end.passage.sent < sent(pair[1]))
    };
    gets.windows(2).all(follows) && sent(gets[gets.len() - 1]).at - sent(gets[0]).at < BURST
}
