//! The handshake, and what it agrees on.

use std::collections::BTreeSet;

use serde_json::Value;
use sim_core::Level;

use super::evidence::{
    DISCOVER, INITIALIZED, SESSION_HEADER, carrier, could_not_dial, initialize_response,
    is_stateful, lacking_in_client, meta_of, name, quote,
};
use crate::Revision;
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, Source, Transports, V2025_03_26,
    V2025_06_18, V2026_07_28,
};
use crate::message::meta;
use crate::wire::{Exchange, History, Kind, SeenMessage, Session, Side, Transport};

const LOG: &str = "notifications/message";

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "initialize-first",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "A session opens with `initialize`, alone and not in a batch. Until then the two \
                 sides have agreed on no version.",
        check: Check::By(initialize_first),
    },
    Rule {
        id: "client-waits-for-init",
        level: Level::Warning,
        revisions: HANDSHAKE_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "Until `initialize` is answered, a client sends no request but pings: it does not \
                 yet know what the server can do.",
        check: Check::By(client_waits),
    },
    Rule {
        id: "initialized-sent",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "A client that uses a session has sent `notifications/initialized`. Servers hold \
                 back their own requests, or refuse the client's, until it comes.",
        check: Check::By(initialized_sent),
    },
    Rule {
        id: "server-waits-for-initialized",
        level: Level::Warning,
        revisions: HANDSHAKE_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "Until `notifications/initialized` arrives, a server sends no request but pings: \
                 the client may not be ready for one.",
        check: Check::By(server_waits),
    },
    Rule {
        id: "version-negotiated",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "A server answers `initialize` with a version, and with the offered one if it \
                 speaks that. We know that it does when it agrees to it in another session.",
        check: Check::By(version_negotiated),
    },
    Rule {
        id: "capability-respected",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/lifecycle"),
        reason: "Each side uses only the features and elicitation modes that the handshake \
                 declared. Before 2025-06-18 it is a warning, except for logs.",
        check: Check::By(capability_respected),
    },
    Rule {
        id: "capability-declared",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/tools"),
        reason: "A server that has tools, prompts or resources, or sends logs, declares that. \
                 Clients do not look for what is undeclared.",
        check: Check::By(capability_declared),
    },
];

/// The requests of one side that must wait for the handshake.
fn ordinary_requests<'a>(
    history: &'a History,
    session: &'a Session,
    from: Side,
) -> impl Iterator<Item = &'a SeenMessage> {
    let requests = history.all(&session.requests).filter(move |request| request.from == from);
    requests
        .filter(|request| !matches!(&*request.method, "initialize" | "ping" | DISCOVER))
        .map(|request| &history[request.message])
        .filter(|message| meta_of(message, meta::VERSION).is_null())
}

fn initialize_first(judge: &mut Judge<'_>) {
    let history = judge.history;
    let handshakes = history.sessions.iter().filter(|session| session.initialize.is_some());
    let greeters: BTreeSet<_> = handshakes.map(|session| session.hop.client.index()).collect();
    // A session with no handshake has no revision, so `judge.sessions()` would leave it out.
    for session in history.sessions.iter().filter(|session| session.revision != Some(V2026_07_28)) {
        let initialize = session.initialize.map(|id| &history[history[id].message]);
        if let Some(initialize) = initialize {
            judge.require(!initialize.batched, initialize.blame(), || {
                "initialize was sent in a batch".to_owned()
            });
        }
        let Some(first) = ordinary_requests(history, session, Side::Client).next() else {
            continue;
        };
        // Over HTTP the handshake may have gone to another replica, or predate the run.
        let client = session.hop.client;
        let elsewhere = session.transport == Transport::Streamable
            && (greeters.contains(&client.index())
                || history.is_proxy(client)
                || carrier(history, first)
                    .is_some_and(|post| post.request.headers.contains_key(SESSION_HEADER)));
        let holds = elsewhere
            || (session.transport == Transport::Sse && session.ambiguous)
            || initialize.is_some_and(|it| it.passage.decided < first.passage.sent);
        judge.require(holds, first.blame(), || {
            format!("{} was sent before any initialize", name(first))
        });
    }
}

fn client_waits(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| !session.ambiguous) {
        let Some(initialize) = session.initialize.map(|id| &history[id]) else { continue };
        let mut requests = ordinary_requests(history, session, Side::Client);
        let Some(first) = requests.find(|it| it.id > initialize.message) else { continue };
        let answered = history.response(initialize).and_then(|it| history.arrival(it).delivered);
        let holds = answered.is_some_and(|stamp| stamp < first.passage.sent);
        judge.require(holds, first.blame(), || {
            format!("{} was sent before initialize had been answered", name(first))
        });
    }
}

fn initialized<'a>(history: &'a History, session: &'a Session) -> Option<&'a SeenMessage> {
    history.all(&session.messages).find(|message| message.is(INITIALIZED))
}

fn initialized_sent(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| !session.ambiguous) {
        let (Some(id), Some(initialize_response)) =
            (session.initialize, initialize_response(history, session))
        else {
            continue;
        };
        // A proxy that relays its client's `initialize` depends on that client for the notification
        // too.
        let initialize = &history[history[id].message];
        let original = initialize.source.map(|source| &history[source]);
        if original.is_some_and(|original| original.onward.first() == Some(&initialize.id)) {
            continue;
        }
        let mut requests = ordinary_requests(history, session, Side::Client);
        let Some(used) = requests.find(|request| request.id > initialize_response.id) else {
            continue;
        };
        // A client that does not wait for that POST may lose the session before it has gone out.
        let was_lost_at_once = session.end.is_some_and(|end| {
            let (client, lost) =
                (session.hop.client, Some(end.passage.sent.max(initialize_response.passage.sent)));
            end.by == Side::Server
                && !history.lingered(client, initialize_response.passage.sent, lost, super::GRACE)
        });
        // The client has sent it, even if the server first wants another token.
        let is_in_session = |it: &Exchange| {
            it.request.header(SESSION_HEADER) == session.key.as_deref()
                && it.request.passage.sent > initialize_response.passage.sent
        };
        let holds = initialized(history, session).is_some()
            || history.turned_away(session.hop, INITIALIZED).any(is_in_session)
            || was_lost_at_once
            || could_not_dial(history, session.hop.client, initialize_response.passage.sent);
        judge.require(holds, initialize.blame(), || {
            format!("{} was sent in a session that never got {INITIALIZED}", name(used))
        });
    }
}

fn server_waits(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| is_stateful(session)) {
        let Some(first) = ordinary_requests(history, session, Side::Server).next() else {
            continue;
        };
        let holds = match initialized(history, session) {
            Some(it) => it.passage.delivered.is_some_and(|stamp| stamp < first.passage.sent),
            // A balancer may have taken it to a replica that shares the session.
            None => session.transport != Transport::Stdio && history.is_proxy(session.hop.client),
        };
        judge.require(holds, first.blame(), || {
            format!("{} was sent before {INITIALIZED} had arrived", name(first))
        });
    }
}

fn version_negotiated(judge: &mut Judge<'_>) {
    let history = judge.history;
    // One node may serve each transport with a different program.
    let key = |session: &Session, version| {
        (session.hop.server.index(), session.transport as usize, version)
    };
    let handshakes = history.sessions.iter().filter_map(|session| {
        let offer = history[history[session.initialize?].message].params();
        let initialize_response = initialize_response(history, session)?;
        let agreed = initialize_response.json["result"]["protocolVersion"].as_str();
        Some((session, initialize_response, offer["protocolVersion"].as_str(), agreed))
    });
    let spoken: BTreeSet<_> =
        handshakes.clone().map(|(session, _, _, agreed)| key(session, agreed)).collect();
    for (session, initialize_response, offered, agreed) in handshakes {
        // The replicas behind a proxy may differ.
        let speaks_it =
            spoken.contains(&key(session, offered)) && !history.is_proxy(session.hop.server);
        judge.require(
            agreed.is_some() && (agreed == offered || !speaks_it),
            initialize_response.blame(),
            || {
                let (offered, answer) = (quote(offered), quote(agreed));
                match agreed {
                    Some(_) => {
                        format!("it speaks {offered}, yet answered that offer with {answer}")
                    }
                    None => "the result of initialize names no version".to_owned(),
                }
            },
        );
    }
}

fn capability_respected(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| !session.ambiguous) {
        let (Some(id), Some(initialize_response)) =
            (session.initialize, initialize_response(history, session))
        else {
            continue;
        };
        let client = &history[history[id].message].params()["capabilities"];
        let server = &initialize_response.json["result"]["capabilities"];
        let level =
            if session.revision >= Some(V2025_06_18) { Level::Error } else { Level::Warning };
        let agreed =
            history.all(&session.messages).filter(|message| message.id > initialize_response.id);
        for message in agreed.filter(|it| !it.is_response() && it.revision != Some(V2026_07_28)) {
            let method = message.method().unwrap_or_default();
            let lacking = match (message.from, message.kind) {
                (Side::Server, Kind::Request) => {
                    lacking_in_client(client, method, message.params())
                }
                (Side::Client, Kind::Notification) => lacking(client, method, session.revision),
                _ => lacking(server, method, session.revision),
            };
            let level = if message.is(LOG) { Level::Error } else { level };
            judge.require_at(level, lacking.is_none(), message.blame(), || {
                let capability = lacking.unwrap_or_default();
                format!("{} needs the capability {capability}, which is undeclared", name(message))
            });
        }
    }
}

fn capability_declared(judge: &mut Judge<'_>) {
    let history = judge.history;
    // The replicas behind a proxy may differ.
    for session in judge.sessions().filter(|it| !it.ambiguous && !history.is_proxy(it.hop.server)) {
        let messages = history.all(&session.messages).filter(|it| it.from == Side::Server);
        let introduction = initialize_response(history, session).or_else(|| {
            messages
                .clone()
                .find(|it| it.method() == Some(DISCOVER) && it.json["result"].is_object())
        });
        let Some(declared) = introduction.map(|it| &it.json["result"]["capabilities"]) else {
            continue;
        };
        for message in messages {
            let result = &message.json["result"];
            let shown = match message.method() {
                Some("tools/list") if result["tools"].get(0).is_some() => "tools",
                Some("prompts/list") if result["prompts"].get(0).is_some() => "prompts",
                Some("resources/list") if result["resources"].get(0).is_some() => "resources",
                // After a handshake, an undeclared log breaks `capability-respected`.
                Some(LOG) if session.initialize.is_none() => "logging",
                _ => continue,
            };
            judge.require(!declared[shown].is_null(), message.blame(), || {
                format!("{} shows the capability {shown}, which is undeclared", name(message))
            });
        }
    }
}

/// The capability that a client's request, or a notification, needs and `declared` lacks.
fn lacking(declared: &Value, method: &str, revision: Option<Revision>) -> Option<&'static str> {
    let needed = match method {
        "tools/list" | "tools/call" => "tools",
        "prompts/list" | "prompts/get" => "prompts",
        "resources/list" | "resources/templates/list" | "resources/read" => "resources",
        "resources/subscribe" | "resources/unsubscribe" => "resources.subscribe",
        "logging/setLevel" | "notifications/message" => "logging",
        "completion/complete" if revision >= Some(V2025_03_26) => "completions",
        "notifications/tools/list_changed" => "tools.listChanged",
        "notifications/prompts/list_changed" => "prompts.listChanged",
        "notifications/resources/list_changed" => "resources.listChanged",
        "notifications/roots/list_changed" => "roots.listChanged",
        _ => return None,
    };
    let value = needed.split('.').fold(declared, |value, key| &value[key]);
    matches!(value, Value::Null | Value::Bool(false)).then_some(needed)
}
