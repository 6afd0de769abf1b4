//! Sessions of Streamable HTTP, and the headers that carry their id and version.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use sim_core::Level;

use super::evidence::{
    INITIALIZED, LOOK_BACK, SESSION_HEADER, VERSION_HEADER, client_knew, could_not_dial,
    error_code, initialize_response, is_ending, name_exchange, outlasted, quote, streamable,
    succeeded,
};
use crate::Revision;
use crate::check::call::{Operation, Outcome};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::{
    Check, Party, Rule, Source, Transports, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28,
};
use crate::message::RpcError;
use crate::wire::{Exchange, ExitCause, History, Kind, Passage, Session, Side, Stamp, Transport};

const PAGE: Source = Source::Spec("basic/transports");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "session-id-valid",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A session id is made of visible ASCII, so that it survives as a header. Issuing \
                 one twice is a warning: two clients would share a session.",
        check: Check::By(id_valid),
    },
    Rule {
        id: "session-id-echoed",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "Once it has a session id, a client puts it on every POST, GET and DELETE.",
        check: Check::By(id_echoed),
    },
    Rule {
        id: "missing-session-400",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A server that needs a session id refuses a request without one with 400. Other \
                 statuses make a client start over or retry.",
        check: Check::By(missing_400),
    },
    Rule {
        id: "ended-session-404",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "Once a session has ended, its id gets 404 for good. That status is the only thing \
                 that tells a client to initialize again.",
        check: Check::By(ended_404),
    },
    Rule {
        id: "reinitialize-after-404",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "After a 404 for its session, a client that goes on sends `initialize` without the \
                 id. Every further request with the old id must fail too.",
        check: Check::By(reinitialize),
    },
    Rule {
        id: "delete-when-done",
        level: Level::Warning,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A client that leaves in good order sends DELETE, or the server holds the session \
                 until it expires.",
        check: Check::By(delete_when_done),
    },
    Rule {
        id: "version-header-sent",
        level: Level::Error,
        revisions: V2025_06_18..=V2025_11_25,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "Every HTTP request after the handshake has `MCP-Protocol-Version`, or a server \
                 without state assumes 2025-03-26. A value other than the agreed one is a warning.",
        check: Check::By(version_header),
    },
    Rule {
        id: "bad-version-400",
        level: Level::Error,
        revisions: V2025_06_18..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A request whose `MCP-Protocol-Version` names no revision gets 400. To serve it is \
                 to guess what it means.",
        check: Check::By(bad_version),
    },
];

fn is_initialize(exchange: &Exchange) -> bool {
    exchange.rpc_method.as_deref() == Some("initialize")
}

fn id_valid(judge: &mut Judge<'_>) {
    let mut issued = BTreeSet::new();
    for post in streamable(judge).filter(|post| is_initialize(post) && succeeded(post)) {
        let id = post.response.as_ref().and_then(|head| head.headers.get(SESSION_HEADER));
        let Some(id) = id.map(|id| id.as_bytes()) else { continue };
        let text = || quote(String::from_utf8_lossy(id));
        judge.require(id.iter().all(u8::is_ascii_graphic), post.blame(Side::Server), || {
            format!("the session id {} is not all visible ASCII", text())
        });
        let holds = issued.insert((post.hop.server.index(), id))
            || post.request.headers.contains_key(SESSION_HEADER);
        judge.require_at(Level::Warning, holds, post.blame(Side::Server), || {
            format!("the session id {} was issued twice", text())
        });
    }
}

/// The exchanges that the client made when it had surely read the result of `initialize`, with
/// their sessions. Sending `notifications/initialized` proves that it had.
fn after_handshake<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a Session, &'a Exchange)> + use<'a> {
    let history = judge.history;
    let sessions = judge.sessions().filter(move |session| {
        session.transport == Transport::Streamable
            && !session.ambiguous
            && initialize_response(history, session).is_some()
    });
    sessions.flat_map(move |session| {
        let exchanges = history.all(&session.exchanges);
        let proof = exchanges.clone().find(|it| it.rpc_method.as_deref() == Some(INITIALIZED));
        let later = exchanges.filter(move |exchange| {
            proof.is_some_and(|proof| {
                let is_later = proof.request.passage.sent < exchange.request.passage.decided;
                proof.id == exchange.id
                    || (is_later && !precedes_next_session(history, session, exchange))
            })
        });
        later
            .filter(|it| !is_initialize(it) && it.revision != Some(V2026_07_28))
            .map(move |it| (session, it))
    })
}

/// Whether a request without a session id comes from a second transport of the same program, which
/// has yet to shake hands: `session` gets no further POST, and a new session follows.
fn precedes_next_session(history: &History, session: &Session, exchange: &Exchange) -> bool {
    let has_id = |it: &Exchange| it.request.headers.contains_key(SESSION_HEADER);
    if session.key.is_none() || has_id(exchange) {
        return false;
    }
    let mut later = history.all(&session.exchanges).rev().take(LOOK_BACK);
    let is_in_use = later.any(|it| it.id > exchange.id && it.method == Method::POST && has_id(it));
    let mut following = history.exchanges[exchange.id.0..].iter().take(LOOK_BACK);
    !is_in_use && following.any(|it| it.hop == session.hop && is_initialize(it))
}

/// Whether a proxy only passed on this header, or its absence, as it came.
fn is_passed_on(history: &History, exchange: &Exchange, header: &str) -> bool {
    let value = exchange.request.headers.get(header);
    exchange.source.is_some_and(|id| history[id].request.headers.get(header) == value)
}

/// Whether the request lacks the id of a live session that it must be meant for.
fn lacks_id(session: &Session, exchange: &Exchange) -> bool {
    let headers = &exchange.request.headers;
    // A bare GET may be another client's attempt at HTTP+SSE.
    let is_probe = exchange.method == Method::GET && !headers.contains_key(VERSION_HEADER);
    !headers.contains_key(SESSION_HEADER)
        && !is_probe
        && session.end.is_none_or(|end| end.passage.sent > exchange.request.passage.sent)
}

fn id_echoed(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (session, exchange) in after_handshake(judge).filter(|(it, _)| it.key.is_some()) {
        let holds = !lacks_id(session, exchange)
            || is_passed_on(history, exchange, SESSION_HEADER)
            // A client may forget the id as soon as it has sent its DELETE.
            || (session.end.is_none() && is_ending(history, session));
        judge.require(holds, exchange.blame(Side::Client), || {
            format!("{} lacks the session id", name_exchange(exchange))
        });
    }
}

fn missing_400(judge: &mut Judge<'_>) {
    for (session, exchange) in after_handshake(judge).filter(|(it, _)| it.key.is_some()) {
        // A server that serves the request does not need the id.
        if let Some(status) = exchange.status.filter(|_| lacks_id(session, exchange)) {
            let holds = !matches!(status, 404 | 409 | 410 | 422 | 500);
            judge.require(holds, exchange.blame(Side::Server), || {
                format!("{} without a session id got {status}, not 400", name_exchange(exchange))
            });
        }
    }
}

/// The 404 by which the server declared the session of a POST gone.
fn not_found(history: &History, exchange: &Exchange) -> Option<Passage> {
    let unknown_method = |reply| error_code(reply) == Some(RpcError::METHOD_NOT_FOUND);
    let is_gone = exchange.method == Method::POST
        && exchange.status == Some(404)
        && !history.all(&exchange.replies).any(unknown_method);
    exchange.response.as_ref().filter(|_| is_gone).map(|head| head.passage)
}

fn names_revision(version: &str) -> bool {
    // SDKs also accept a date before the first revision, and later ones will come.
    let is_date = version.len() == 10 && version.split('-').all(|it| it.parse::<u16>().is_ok());
    version.parse::<Revision>().is_ok() || (is_date && version >= "2024-10-07")
}

fn ended_404(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut ended = BTreeMap::new();
    for exchange in streamable(judge) {
        let server = exchange.hop.server;
        // A balancer's replicas may disagree; each is judged on its own hop.
        let relayed = history.is_proxy(server) && exchange.onward.is_some();
        let Some(id) = exchange.request.header(SESSION_HEADER).filter(|_| !relayed) else {
            continue;
        };
        let key = (server.index(), id, exchange.session);
        if let Some(end) = ended.get(&key).filter(|_| exchange.method != Method::DELETE) {
            let arrived = exchange.request.passage.delivered;
            let knew = arrived.is_some_and(|arrived| history.knows(server, end, arrived));
            let broke_off = exchange.method == Method::POST
                && history.all(&exchange.posted).all(|message| message.passage.delivered.is_none());
            let is_sound =
                !broke_off && exchange.request.header(VERSION_HEADER).is_none_or(names_revision);
            let is_wrong = succeeded(exchange) || (exchange.status == Some(400) && is_sound);
            let holds = !knew || !is_wrong || is_initialize(exchange);
            judge.require(holds, exchange.blame(Side::Server), || {
                let status = exchange.status.unwrap_or_default();
                format!("{} in an ended session got {status}, not 404", name_exchange(exchange))
            });
        }
        let deleted = exchange.method == Method::DELETE && succeeded(exchange);
        let deletion = exchange.response.as_ref().filter(|_| deleted).map(|head| head.passage);
        if let Some(end) = deletion.or(not_found(history, exchange)) {
            // A server knows its own answer from the moment that it writes it.
            ended.entry(key).or_insert(Passage { read: Some(end.sent), ..end });
        }
    }
}

/// When a POST of `initialize` was sent and when it ended, if the client read no result of it.
fn failed_initialize(history: &History, post: &Exchange) -> Option<(Stamp, Stamp)> {
    let mut results = history.all(&post.replies).filter(|it| it.json["result"].is_object());
    let has_result = results.any(|result| result.passage.read.is_some());
    let end = post.end.as_ref().filter(|_| !has_result)?;
    Some((post.request.passage.sent, end.passage.sent))
}

fn reinitialize(judge: &mut Judge<'_>) {
    let history = judge.history;
    let (mut gone, mut last_failure) = (BTreeMap::<_, (_, Passage)>::new(), BTreeMap::new());
    for post in streamable(judge) {
        // Cancels and responses belong to the old session, and nobody waits on their status.
        if !history.all(&post.posted).any(|message| message.kind == Kind::Request) {
            continue;
        }
        let Some(id) = post.request.header(SESSION_HEADER) else {
            if is_initialize(post) {
                last_failure.insert(post.hop.key(), failed_initialize(history, post));
            }
            continue;
        };
        let key = (post.hop.key(), id);
        // A client whose fresh `initialize` failed did as it must, and has no other id. Its next
        // 404 obliges it again.
        let failure = last_failure.get(&post.hop.key()).copied().flatten();
        let has_tried = |notice: &Passage| {
            failure.is_some_and(|(sent, end)| notice.sent < sent && end < post.request.passage.sent)
        };
        // A server that restarts may issue the same id again, for another session.
        let notice = gone.get(&key).filter(|(old, notice)| {
            (*old == post.session && !has_tried(notice)) || is_initialize(post)
        });
        if let Some((_, notice)) = notice {
            judge.require(!client_knew(history, notice, post), post.blame(Side::Client), || {
                format!("{} names a session that it knew had got 404", name_exchange(post))
            });
        } else if let Some(notice) = not_found(history, post).filter(|it| it.read.is_some()) {
            gone.insert(key, (post.session, notice));
        }
    }
}

/// When each node closed the last of its clients, unless it has connected again since.
fn last_closes(judge: &Judge<'_>) -> BTreeMap<usize, Stamp> {
    let (mut done, mut open) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    for call in &judge.drivers.calls {
        let (node, open) = (call.node.index(), open.entry(call.node.index()).or_default());
        match (call.operation, &call.end) {
            (Operation::Connect, Some((_, Outcome::Succeeded)) | None) => {
                *open += 1;
                done.remove(&node);
            }
            (Operation::Close, Some((end, Outcome::Succeeded))) => {
                *open = open.saturating_sub(1);
                done.extend((*open == 0).then_some((node, *end)));
            }
            _ => {}
        }
    }
    done
}

fn delete_when_done(judge: &mut Judge<'_>) {
    let history = judge.history;
    let done = last_closes(judge);
    let sessions = || judge.sessions().filter(|it| it.transport == Transport::Streamable);
    let latest: BTreeMap<_, _> = sessions().map(|it| (it.hop.client.index(), it.id)).collect();
    for session in sessions().filter(|session| session.key.is_some() && !session.ambiguous) {
        let client = session.hop.client;
        let Some(opened) = initialize_response(history, session).and_then(|it| it.passage.read)
        else {
            continue;
        };
        let exit = history.exit_after(client, opened).filter(|it| it.cause == ExitCause::Finished);
        let closed = done.get(&client.index()).copied().filter(|closed| *closed > opened);
        // A close that gave up waiting may leave its DELETE to follow.
        let closed = closed.filter(|closed| outlasted(history, client, *closed, None));
        if let Some(left) = exit.map(|exit| exit.stamp).or(closed) {
            // Of several sessions, the client may have replaced the earlier ones as lost.
            let holds = latest.get(&client.index()) != Some(&session.id)
                || is_ending(history, session)
                || could_not_dial(history, client, opened)
                || history.crashed(client, opened..left);
            judge.require(holds, Blame::node(client, left), || {
                "it left without a DELETE for its session".to_owned()
            });
        }
    }
}

fn version_header(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (session, exchange) in after_handshake(judge) {
        let is_bare_get = exchange.method == Method::GET
            && !exchange.request.headers.contains_key(SESSION_HEADER);
        let agreed = initialize_response(history, session)
            .and_then(|it| it.json["result"]["protocolVersion"].as_str());
        let sent = exchange.request.header(VERSION_HEADER);
        let level = if sent.is_none() { Level::Error } else { Level::Warning };
        let holds =
            sent == agreed || is_bare_get || is_passed_on(history, exchange, VERSION_HEADER);
        judge.require_at(level, holds, exchange.blame(Side::Client), || {
            let (request, agreed) = (name_exchange(exchange), quote(agreed));
            match sent {
                Some(sent) => format!("{request} names the version {}, not {agreed}", quote(sent)),
                None => format!("{request} has no MCP-Protocol-Version"),
            }
        });
    }
}

fn bad_version(judge: &mut Judge<'_>) {
    for exchange in streamable(judge).filter(|it| it.status.is_some() && !is_initialize(it)) {
        let version = exchange.request.header(VERSION_HEADER);
        if let Some(version) = version.filter(|version| !names_revision(version)) {
            judge.require(!succeeded(exchange), exchange.blame(Side::Server), || {
                format!(
                    "{} with the version {} was served",
                    name_exchange(exchange),
                    quote(version)
                )
            });
        }
    }
}
