//! The JSON-RPC envelope: well-formed messages, batches, and the ids that tie a response to a
//! request.

use std::collections::BTreeMap;

use serde_json::Value;
use sim_core::Level;

use super::evidence::{
    CANCELLED, DISCOVER, carrier, error_code, has_one_client, id_of, is_refusal, is_stateful,
    may_refer_elsewhere, name, quote, resumes, succeeded, was_open,
};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, STATELESS_ERA, Source, Transports,
    V2025_03_26,
};
use crate::message::RpcError;
use crate::wire::{History, Kind, SeenMessage, Side, Transport};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "message-well-formed",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "Each message is a JSON-RPC 2.0 request, notification or response, with a string \
                 or integer id, objects for parameters and results, and an integer error code. \
                 Strict peers drop anything else, and its caller then waits in vain. What only \
                 some parsers refuse is a warning: an id such as 4.0, or half a surrogate pair.",
        check: Check::By(well_formed),
    },
    Rule {
        id: "stdio-only-messages",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::Stdio,
        source: Source::Spec("basic/transports"),
        reason: "Each line on stdin and stdout is one message. Banners and logs go to stderr, \
                 because the peer parses whatever the pipe holds.",
        check: Check::By(only_messages),
    },
    Rule {
        id: "batch-only-in-b",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/transports"),
        reason: "Only 2025-03-26 has batches. A peer of another revision need not read an array.",
        check: Check::By(no_batches),
    },
    Rule {
        id: "batch-accepted",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_03_26,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: Source::Spec("basic/index"),
        reason: "A server that agrees to 2025-03-26 must be able to receive a batch. It is only a \
                 warning, because the next revision dropped batches and few clients ever sent one.",
        check: Check::By(batch_accepted),
    },
    Rule {
        id: "id-never-reused",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A sender uses each request id once in a session, so that a late response or \
                 cancel cannot hit a newer request.",
        check: Check::By(id_never_reused),
    },
    Rule {
        id: "id-unique-in-flight",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "No two unanswered requests of a client share an id. Taking the id of a cancelled \
                 request is a warning, since its response may still come.",
        check: Check::By(id_unique_in_flight),
    },
    Rule {
        id: "response-matches-request",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A response repeats the id of a request that its sender received, with the same \
                 JSON type. Otherwise it reaches no caller, or the wrong one.",
        check: Check::By(response_matches),
    },
    Rule {
        id: "notification-unanswered",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A notification gets no response, not even an error. Such a response has no id, and \
                 strict peers take it for a broken message.",
        check: Check::By(notification_unanswered),
    },
    Rule {
        id: "response-once",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A request has one outcome, so it gets one response. A resumed stream may replay \
                 that response.",
        check: Check::By(response_once),
    },
];

fn well_formed(judge: &mut Judge<'_>) {
    let history = judge.history;
    for message in judge.messages().filter(|it| !is_refusal(history, it) && !is_noise(it)) {
        let flaw = flaw(message);
        judge.require(flaw.is_none(), message.blame(), || {
            format!("{} is malformed: {}", name(message), flaw.unwrap_or_default())
        });
        judge.require_at(Level::Warning, message.quirk.is_none(), message.blame(), || {
            let quirk = message.quirk.unwrap_or_default();
            format!("{} has {quirk}, which strict parsers refuse", name(message))
        });
    }
    for garbage in &history.garbage {
        let Some(exchange) = garbage.exchange.map(|id| &history[id]) else { continue };
        let is_message = garbage.from == Side::Client
            || exchange.response.is_none()
            || (exchange.status == Some(200)
                && (exchange.stream.is_some() || exchange.transport != Some(Transport::Sse)));
        if exchange.transport.is_some() && is_message {
            judge.require(false, exchange.blame(garbage.from), || {
                format!("{} is no message: {}", quote(&*garbage.text), garbage.reason)
            });
        }
    }
}

/// A line that happens to be JSON, such as a structured log.
fn is_noise(message: &SeenMessage) -> bool {
    message.transport == Transport::Stdio
        && message.kind == Kind::Invalid
        && message.json.get("jsonrpc").is_none()
}

fn flaw(message: &SeenMessage) -> Option<&'static str> {
    let json = &message.json;
    let is_integer = |value: &Value| value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let has_id = json["id"].is_string() || is_integer(&json["id"]);
    let bad_id = "its id is neither a string nor an integer";
    Some(match (json.get("method"), json.get("result"), json.get("error")) {
        _ if json["jsonrpc"] != "2.0" => "\"jsonrpc\" is not \"2.0\"",
        (None, None, None) => "it has no method, result or error",
        (None, Some(_), Some(_)) => "it has both a result and an error",
        (Some(method), ..) if !method.is_string() => "its method is not a string",
        (Some(_), ..) if json.get("id").is_some() && !has_id => bad_id,
        (Some(_), ..) if json.get("params").is_some_and(|params| !params.is_object()) => {
            "its params are not an object"
        }
        (None, Some(_), None) if !has_id => bad_id,
        (None, Some(result), None) if !result.is_object() => "its result is not an object",
        (None, None, Some(_)) if !has_id && !json["id"].is_null() => bad_id,
        (None, None, Some(error)) if !is_integer(&error["code"]) => "its code is not an integer",
        (None, None, Some(error)) if !error["message"].is_string() => "its error has no message",
        _ => return None,
    })
}

fn only_messages(judge: &mut Judge<'_>) {
    for message in judge.messages().filter(|it| it.transport == Transport::Stdio) {
        judge.require(!is_noise(message), message.blame(), || {
            format!("the line {} is JSON but no message", name(message))
        });
    }
    for garbage in judge.history.garbage.iter().filter(|it| it.exchange.is_none()) {
        let blame = Blame::node(garbage.hop.node(garbage.from), garbage.passage.sent);
        judge.require(false, blame, || {
            format!("the line {} is no message: {}", quote(&*garbage.text), garbage.reason)
        });
    }
}

fn no_batches(judge: &mut Judge<'_>) {
    let history = judge.history;
    let bound = judge.messages().filter(|it| it.revision.is_some_and(|known| known != V2025_03_26));
    for message in bound.filter(|it| !is_refusal(history, it)) {
        judge.require(!message.batched, message.blame(), || {
            format!("{} was sent in a batch", name(message))
        });
    }
}

fn batch_accepted(judge: &mut Judge<'_>) {
    let history = judge.history;
    for post in judge.exchanges().filter(|post| !post.posted.is_empty()) {
        let is_sound = |it: &SeenMessage| it.batched && flaw(it).is_none() && !it.is("initialize");
        if let Some(status) = post.status.filter(|_| history.all(&post.posted).all(is_sound)) {
            judge.require(!matches!(status, 400 | 422 | 500), post.blame(Side::Server), || {
                format!("a batch got HTTP {status}")
            });
        }
    }
}

fn id_never_reused(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|it| !it.ambiguous) {
        let mut used = BTreeMap::new();
        for request in history.all(&session.requests).filter(|it| &*it.method != DISCOVER) {
            let message = &history[request.message];
            // Without a session id, a server has no session to count in.
            if request.from == Side::Server && !is_stateful(session) {
                continue;
            }
            let Some(id) = id_of(message) else { continue };
            let earlier = used.insert((request.from, id), message);
            let holds = earlier.is_none_or(|earlier| is_resent(history, earlier, message));
            judge.require(holds, message.blame(), || {
                format!("{} takes an id that this session has already seen", name(message))
            });
        }
    }
}

/// Whether `again` is the same request, sent anew over HTTP because it may not have got through.
fn is_resent(history: &History, first: &SeenMessage, again: &SeenMessage) -> bool {
    carrier(history, first).is_some_and(|exchange| {
        let heard = exchange.response.as_ref().is_some_and(|head| head.passage.read.is_some());
        let whole = exchange.end.is_none_or(|end| end.complete);
        let unsure = match first.from {
            Side::Client => !(succeeded(exchange) && heard && whole),
            Side::Server => first.exchange != again.exchange,
        };
        unsure && first.json == again.json
    })
}

fn id_unique_in_flight(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|it| has_one_client(history, it)) {
        let mut latest = BTreeMap::new();
        for request in history.all(&session.requests).filter(|it| it.from == Side::Client) {
            let message = &history[request.message];
            let earlier = id_of(message).and_then(|id| latest.insert(id, request));
            let rival = earlier.filter(|it| was_open(history, it, message.passage.sent));
            let (level, state) = match rival {
                Some(rival) if !rival.cancels.is_empty() => (Level::Warning, "cancelled"),
                _ => (Level::Error, "unanswered"),
            };
            judge.require_at(level, rival.is_none(), message.blame(), || {
                format!("{} takes the id of a request that is {state}", name(message))
            });
        }
    }
}

fn response_matches(judge: &mut Judge<'_>) {
    let history = judge.history;
    for message in judge.messages().filter(|it| it.is_response() && !is_refusal(history, it)) {
        // These errors answer something too broken to count as a request.
        let unreadable = [RpcError::PARSE_ERROR, RpcError::INVALID_REQUEST];
        let holds = message.request.is_some()
            || id_of(message).is_none()
            || error_code(message).is_some_and(|code| unreadable.contains(&code))
            || may_refer_elsewhere(history, message);
        judge.require(holds, message.blame(), || {
            let id = quote(&message.json["id"]);
            format!("a response has the id {id}, which no request to it had")
        });
    }
}

fn notification_unanswered(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions() {
        // For each side, its latest notification, and whether it has sent anything unreadable.
        let mut latest: [Option<&SeenMessage>; 2] = [None; 2];
        let mut is_garbled = [Side::Client, Side::Server].map(|side| {
            history.garbage.iter().any(|garbage| garbage.hop == session.hop && garbage.from == side)
        });
        for message in history.all(&session.messages).filter(|it| !is_refusal(history, it)) {
            let (own, peer) = (message.from as usize, message.from.other() as usize);
            if message.is_response() && message.json["id"].is_null() && !is_garbled[peer] {
                // A parse error may tell of a line that a fault cut short.
                let is_answer =
                    error_code(message).is_some_and(|code| code != RpcError::PARSE_ERROR);
                // A late cancel that draws an error breaks a rule of its own.
                let cause = latest[peer].filter(|it| is_answer && !it.is(CANCELLED));
                judge.require(cause.is_none(), message.blame(), || {
                    let cause = cause.map(name).unwrap_or_default();
                    format!("{cause} was answered with {}", quote(&message.json["error"]))
                });
            } else if message.kind == Kind::Notification {
                judge.require(true, message.blame_side(message.from.other()), String::new);
                latest[own] = Some(message);
            }
            is_garbled[own] |=
                message.batched || message.quirk.is_some() || flaw(message).is_some();
        }
    }
}

fn response_once(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests() {
        let mut responses = history.all(&request.responses);
        let Some(first) = responses.next() else { continue };
        let mut repeats = responses.filter(|again| {
            // A server may replay under a new event id, and a client may POST again.
            let replayed = first.json == again.json && carrier(history, again).is_some_and(resumes);
            let posted_again = first.from == Side::Client && is_resent(history, first, again);
            let same_client =
                !history[request.session].ambiguous || first.exchange == again.exchange;
            same_client && !replayed && !posted_again
        });
        let repeat = repeats.next();
        judge.require(repeat.is_none(), repeat.unwrap_or(first).blame(), || {
            format!("{} was answered twice", name(&history[request.message]))
        });
    }
}
