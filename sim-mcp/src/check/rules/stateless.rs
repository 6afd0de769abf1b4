//! The stateless era: what each request and result carries, and the fallback to `initialize`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http::Method;
use serde_json::Value;
use sim_core::Level;

use super::evidence::{
    DISCOVER, SESSION_HEADER, VERSION_HEADER, carrier, error_code, initialize_response,
    is_stateless_error, meta_of, name, name_exchange, outlasted, quote, stateless_servers,
    succeeded,
};
use crate::check::judge::Judge;
use crate::check::rule::{Check, Party, Rule, STATELESS_ERA, Source, Transports, V2026_07_28};
use crate::message::{RpcError, meta};
use crate::wire::{ConnectionId, History, Kind, Request, SeenMessage, Side, Transport};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "one-way-requests",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("basic/patterns/index"),
        reason: "Servers send no requests and clients no responses. A server asks for input through \
                 an `input_required` result, which any of its instances can continue.",
        check: Check::By(one_way),
    },
    Rule {
        id: "meta-required",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "Each request has its protocol version and the client's capabilities in `_meta`, \
                 as no handshake has told the server.",
        check: Check::By(meta_required),
    },
    Rule {
        id: "result-fields",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "Each result has a `resultType` that the client can know. Complete results of \
                 discovery, lists and reads also have `ttlMs` and `cacheScope`.",
        check: Check::By(result_fields),
    },
    Rule {
        id: "error-code-range",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "The codes from -32020 to -32099 are the specification's to define, and -32002 is \
                 retired. Other codes from -32000 to -32019 are a warning.",
        check: Check::By(error_code_range),
    },
    Rule {
        id: "discover-served",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/discover"),
        reason: "A stateless server answers `server/discover` with its versions and capabilities. \
                 Clients take one that does not for an older server.",
        check: Check::By(discover_served),
    },
    Rule {
        id: "no-connection-state",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "A server takes no context from earlier requests on a connection, which may have \
                 been another client's. We see a breach when it serves a request without the \
                 `_meta` that an earlier one had.",
        check: Check::By(no_connection_state),
    },
    Rule {
        id: "no-session-artifacts",
        level: Level::Warning,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: Source::Spec("basic/transports"),
        reason: "A server issues no session id for a stateless request. If it speaks only this \
                 era, it answers GET and DELETE with 405.",
        check: Check::By(no_session_artifacts),
    },
    Rule {
        id: "era-fallback",
        level: Level::Warning,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: Source::Spec("basic/versioning"),
        reason: "A client falls back to `initialize` only if the server shows no sign of the \
                 stateless era. To fall back on some codes of an older server and not on others is \
                 an error.",
        check: Check::By(era_fallback),
    },
];

fn one_way(judge: &mut Judge<'_>) {
    let history = judge.history;
    let modern = stateless_servers(judge);
    for message in judge.messages().filter(|message| modern.contains(&message.session)) {
        let banned = if message.from == Side::Server { Kind::Request } else { Kind::Response };
        // A client does well to refuse a request that should not have come.
        let is_rebuff = message.request.is_some() && error_code(message).is_some();
        let holds =
            message.kind != banned || is_rebuff || history[message.session].initialize.is_some();
        judge.require(holds, message.blame(), || {
            format!("{} goes the wrong way for the stateless era", name(message))
        });
    }
}

/// The clients' requests that are surely meant for the stateless era.
pub(super) fn stateless_requests<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = &'a Request> + use<'a> {
    let history = judge.history;
    let modern = stateless_servers(judge);
    judge.requests().filter(move |request| {
        let message = &history[request.message];
        let by_context = match carrier(history, message) {
            Some(post) => post.request.header(VERSION_HEADER) == Some(V2026_07_28.as_str()),
            None => {
                modern.contains(&request.session)
                    && history[request.session].initialize.is_none()
                    && &*request.method != "ping"
            }
        };
        request.from == Side::Client
            && &*request.method != "initialize"
            && (by_context || !meta_of(message, meta::VERSION).is_null())
    })
}

/// The required key that the `_meta` of a request lacks.
pub(super) fn missing_meta(request: &SeenMessage) -> Option<&'static str> {
    if !meta_of(request, meta::VERSION).is_string() {
        return Some(meta::VERSION);
    }
    (!meta_of(request, meta::CAPABILITIES).is_object()).then_some(meta::CAPABILITIES)
}

fn meta_required(judge: &mut Judge<'_>) {
    for request in stateless_requests(judge) {
        let message = &judge.history[request.message];
        let missing = missing_meta(message);
        judge.require(missing.is_none(), message.blame(), || {
            format!("{} lacks {} in _meta", name(message), missing.unwrap_or_default())
        });
    }
}

/// Each stateless request that a stateless server answered, with its response.
pub(super) fn answered<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a SeenMessage, &'a SeenMessage)> + use<'a> {
    let history = judge.history;
    let modern = stateless_servers(judge);
    stateless_requests(judge)
        .filter(move |request| modern.contains(&request.session))
        .filter_map(move |request| Some((&history[request.message], history.response(request)?)))
}

fn result_fields(judge: &mut Judge<'_>) {
    for (request, response) in answered(judge).filter(|(_, it)| it.json["result"].is_object()) {
        let flaw = result_flaw(request, &response.json["result"]);
        judge.require(flaw.is_none(), response.blame(), || {
            format!("{} has no valid {}", name(response), flaw.unwrap_or_default())
        });
    }
}

fn result_flaw(request: &SeenMessage, result: &Value) -> Option<&'static str> {
    const CACHED: [&str; 6] = [
        DISCOVER,
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
    ];
    let params = request.params();
    let extensions = meta_of(request, meta::CAPABILITIES)["extensions"].as_object();
    // What took a client's input to produce is not for caching.
    let is_cached = CACHED.iter().any(|method| request.is(method))
        && params["inputResponses"].is_null()
        && params["requestState"].is_null();
    match result["resultType"].as_str() {
        Some("complete")
            if is_cached && !result["ttlMs"].as_f64().is_some_and(|ttl| ttl >= 0.0) =>
        {
            Some("ttlMs")
        }
        Some("complete") if is_cached => {
            (!matches!(result["cacheScope"].as_str(), Some("public" | "private")))
                .then_some("cacheScope")
        }
        Some("complete" | "input_required") => None,
        Some(_) if extensions.is_some_and(|declared| !declared.is_empty()) => None,
        _ => Some("resultType"),
    }
}

fn error_code_range(judge: &mut Judge<'_>) {
    for (_, response) in answered(judge) {
        let Some(code) = error_code(response) else { continue };
        let (level, holds) = match code {
            RpcError::RESOURCE_NOT_FOUND | -32099..=-32023 => (Level::Error, false),
            _ => (Level::Warning, !(-32019..=-32000).contains(&code)),
        };
        judge.require_at(level, holds, response.blame(), || {
            format!("{} has the reserved error code {code}", name(response))
        });
    }
}

fn discover_served(judge: &mut Judge<'_>) {
    for (_, response) in answered(judge).filter(|(request, _)| request.is(DISCOVER)) {
        let result = &response.json["result"];
        let holds = match error_code(response) {
            // The replicas behind a proxy may be of both eras.
            Some(code) => {
                code != RpcError::METHOD_NOT_FOUND || judge.history.is_proxy(response.sender())
            }
            None => result["supportedVersions"].is_array() && result["capabilities"].is_object(),
        };
        judge.require(holds, response.blame(), || {
            format!("{DISCOVER} was answered with {}", quote(&response.json))
        });
    }
}

/// The requests that lack `_meta` which an earlier one on their connection had.
pub(super) fn requests_omitting_meta<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a SeenMessage, &'a SeenMessage)> + use<'a> {
    let history = judge.history;
    let mut informed = BTreeSet::<Option<ConnectionId>>::new();
    answered(judge).filter(move |(request, _)| {
        let connection = carrier(history, request).map(|post| post.connection);
        let connection = connection.or(history[request.session].connection);
        if missing_meta(request).is_none() {
            informed.insert(connection);
            return false;
        }
        informed.contains(&connection)
    })
}

fn no_connection_state(judge: &mut Judge<'_>) {
    for (request, response) in requests_omitting_meta(judge) {
        judge.require(error_code(response).is_some(), response.blame(), || {
            format!("{} was served on the _meta of an earlier request", name(request))
        });
    }
}

/// Whether a list of versions names only stateless ones.
fn all_stateless(versions: &Value) -> bool {
    versions
        .as_array()
        .is_some_and(|all| all.iter().all(|it| it.as_str() >= Some(V2026_07_28.as_str())))
}

/// The versions that a response says its server speaks.
pub(super) fn advertised(response: &SeenMessage) -> &Value {
    match error_code(response) {
        Some(_) => &response.json["error"]["data"]["supported"],
        None => &response.json["result"]["supportedVersions"],
    }
}

fn no_session_artifacts(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut only_stateless = BTreeSet::new();
    for (request, response) in answered(judge) {
        let Some(post) = carrier(history, request) else { continue };
        let issued =
            post.response.as_ref().is_some_and(|it| it.headers.contains_key(SESSION_HEADER));
        let holds = !issued || post.request.headers.contains_key(SESSION_HEADER);
        judge.require(holds, post.blame(Side::Server), || {
            format!("{} was given a session id", name_exchange(post))
        });
        if all_stateless(advertised(response)) && !history.is_proxy(post.hop.server) {
            only_stateless.insert((post.hop.server.index(), &post.target));
        }
    }
    let greeted =
        history.sessions.iter().filter(|session| initialize_response(history, session).is_some());
    let two_eras: BTreeSet<_> = greeted.map(|session| session.hop.server.index()).collect();
    // These are requests of the handshake era, so `judge.exchanges()` would leave them out.
    let leftovers =
        history.exchanges.iter().filter(|it| matches!(it.method, Method::GET | Method::DELETE));
    for exchange in leftovers.filter(|it| !two_eras.contains(&it.hop.server.index())) {
        if only_stateless.contains(&(exchange.hop.server.index(), &exchange.target)) {
            let holds = !succeeded(exchange) && !matches!(exchange.status, Some(400 | 404));
            judge.require(holds, exchange.blame(Side::Server), || {
                let status = exchange.status.unwrap_or_default();
                format!("{} got {status}, not 405", name_exchange(exchange))
            });
        }
    }
}

fn era_fallback(judge: &mut Judge<'_>) {
    let history = judge.history;
    if stateless_requests(judge).next().is_none() {
        return;
    }
    let mut probes = BTreeMap::new();
    let mut fallen_back = BTreeMap::new();
    for request in history.requests.iter().filter(|it| it.from == Side::Client) {
        let message = &history[request.message];
        let pipe = history[request.session].connection;
        let previous = probes.insert((request.hop.key(), pipe), request);
        let answer = previous.and_then(|probe| prompt_answer(history, probe));
        let answer = answer.filter(|it| it.passage.read < Some(message.passage.decided));
        let Some(answer) = answer.filter(|_| message.is("initialize")) else { continue };
        // A server that lists an older version invites the handshake.
        let versions = advertised(answer);
        let is_modern =
            all_stateless(versions) || (versions.is_null() && is_stateless_error(answer));
        judge.require(!is_modern, message.blame(), || {
            format!("it fell back to initialize after {}, which is stateless", name(answer))
        });
        if let Some(code) = error_code(answer).filter(|_| !is_stateless_error(answer)) {
            fallen_back.insert(request.hop.client.index(), code);
        }
    }
    // What is left is each client's last request; one that is a refused probe was not followed up.
    for probe in probes.into_values() {
        let (session, client) = (&history[probe.session], probe.hop.client);
        let answer = prompt_answer(history, probe).filter(|it| !is_stateless_error(it));
        let Some((answer, other)) = answer.zip(fallen_back.get(&client.index())) else { continue };
        if let Some((code, read)) = error_code(answer).zip(answer.passage.read) {
            let holds = code == *other
                || session.transport != Transport::Stdio
                || session.end.is_some_and(|end| end.by == Side::Server || end.injected)
                || !outlasted(history, client, read, None);
            judge.require_at(Level::Error, holds, history[probe.message].blame(), || {
                format!("it falls back to initialize after the error {other} but not after {code}")
            });
        }
    }
}

/// The answer to a probe for the stateless era, if it was read before any timeout could fire.
fn prompt_answer<'a>(history: &'a History, probe: &'a Request) -> Option<&'a SeenMessage> {
    const PROMPT: Duration = Duration::from_millis(100);
    let asked = history[probe.message].passage.decided.at;
    history.response(probe).filter(|answer| {
        &*probe.method == DISCOVER
            && !history.is_proxy(probe.hop.client)
            && answer.passage.read.is_some_and(|read| read.at < asked + PROMPT)
    })
}
