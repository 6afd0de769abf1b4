//! The HTTP transports: where requests go, and the statuses and types that answer them.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, Uri};
use sim_core::Level;

use super::evidence::{
    DISCOVER, GRACE, INITIALIZED, LOOK_BACK, SESSION_HEADER, VERSION_HEADER, initialize_response,
    name_exchange, quote, resumes, stateless_servers, streamable, subject, succeeded,
};
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, STATELESS_ERA, Source, Transports,
    V2025_03_26, V2025_11_25, V2026_07_28,
};
use crate::wire::{Exchange, Head, History, Kind, Side, StreamKind, Transport};

const PAGE: Source = Source::Spec("basic/transports");
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "endpoint-event-first",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Server,
        transports: Transports::HttpSse,
        source: PAGE,
        reason: "The stream of HTTP+SSE opens with the `endpoint` event. Without it the client has \
                 nowhere to POST, and cannot recognise the transport.",
        check: Check::By(endpoint_first),
    },
    Rule {
        id: "post-to-endpoint",
        level: Level::Error,
        revisions: HANDSHAKE_ERA,
        party: Party::Client,
        transports: Transports::HttpSse,
        source: PAGE,
        reason: "In HTTP+SSE each message is POSTed to the URI from the `endpoint` event, query \
                 included, because that URI names the session.",
        check: Check::By(post_to_endpoint),
    },
    Rule {
        id: "accept-header",
        level: Level::Error,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "`Accept` lists both JSON and event streams on a POST, and event streams on a GET. \
                 The server chooses the form of its answer, and many refuse a client that would \
                 not let them.",
        check: Check::By(accept_header),
    },
    Rule {
        id: "non-request-gets-202",
        level: Level::Error,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A POST of notifications or responses gets 202 with no body, or an HTTP error. \
                 Clients try to read any other success as a message.",
        check: Check::By(non_request_gets_202),
    },
    Rule {
        id: "request-gets-json-or-sse",
        level: Level::Error,
        revisions: V2025_03_26..=V2026_07_28,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "An accepted POST of a request is answered with JSON or an event stream. After a \
                 202 or another type, the response has no way back.",
        check: Check::By(request_gets_json_or_sse),
    },
    Rule {
        id: "get-gets-sse-or-405",
        level: Level::Error,
        revisions: V2025_03_26..=V2025_11_25,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "A GET gets an event stream, or 405 if there is none. A 404 tells the client that \
                 its session is gone. To refuse a second stream in another way is a warning.",
        check: Check::By(get_gets_sse_or_405),
    },
    Rule {
        id: "origin-checked",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Server,
        transports: Transports::Http,
        source: PAGE,
        reason: "A server refuses a foreign `Origin`, from 2025-11-25 with 403, or any web page \
                 can reach it by DNS rebinding. Only an origin under `.invalid` is sure to be \
                 foreign, so only that is judged.",
        check: Check::By(origin_checked),
    },
    Rule {
        id: "buffering-disabled",
        level: Level::Warning,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::StreamableHttp,
        source: PAGE,
        reason: "An event stream has the header `X-Accel-Buffering: no`, or a reverse proxy such as \
                 nginx holds its events back.",
        check: Check::By(buffering_disabled),
    },
];

fn endpoint_first(judge: &mut Judge<'_>) {
    let history = judge.history;
    // The stream opens before any revision is known, so `judge.streams()` might leave it out.
    for stream in history.streams.iter().filter(|stream| stream.kind == StreamKind::Sse) {
        let exchange = &history[stream.exchanges[0]];
        let mut events = history.all(&exchange.events);
        let Some(first) = events.find(|it| !it.messages.is_empty() || !it.text.is_empty()) else {
            continue;
        };
        judge.require(&*first.kind == "endpoint", exchange.blame(Side::Server), || {
            format!("the stream opened with an event of the type {}", quote(&*first.kind))
        });
    }
}

fn post_to_endpoint(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut endpoints = BTreeMap::<_, BTreeSet<&str>>::new();
    for session in history.sessions.iter().filter(|it| it.transport == Transport::Sse) {
        endpoints.entry(session.hop.key()).or_default().extend(session.key.as_deref());
    }
    // A client that also speaks Streamable HTTP to this server may POST anywhere.
    for session in history.sessions.iter().filter(|it| it.transport == Transport::Streamable) {
        if initialize_response(history, session).is_some() || session.revision == Some(V2026_07_28)
        {
            endpoints.remove(&session.hop.key());
        }
    }
    for post in history.exchanges.iter().filter(|it| it.method == Method::POST) {
        let Some(issued) = endpoints.get(&post.hop.key()) else { continue };
        let is_probe = matches!(post.rpc_method.as_deref(), Some("initialize" | DISCOVER))
            && accepts(&post.request, EVENTS);
        if post.transport.is_some() && !is_probe && !history.is_proxy(post.hop.client) {
            let holds = post.transport == Some(Transport::Sse) && issued.contains(&*post.target);
            judge.require(holds, post.blame(Side::Client), || {
                let (post, target) = (name_exchange(post), quote(&*post.target));
                format!("{post} went to {target}, which no endpoint event named")
            });
        }
    }
}

fn accepts(request: &Head, media_type: &str) -> bool {
    let values = request.headers.get_all("accept").into_iter().filter_map(|it| it.to_str().ok());
    let mut listed = values.flat_map(|it| it.split(',')).filter_map(|it| it.split(';').next());
    listed.any(|listed| listed.trim().eq_ignore_ascii_case(media_type))
}

fn accept_header(judge: &mut Judge<'_>) {
    for exchange in streamable(judge) {
        let needed: &[&str] = match exchange.method {
            Method::POST => &[JSON, EVENTS],
            Method::GET => &[EVENTS],
            _ => continue,
        };
        let missing = needed.iter().find(|needed| !accepts(&exchange.request, needed));
        judge.require(missing.is_none(), exchange.blame(Side::Client), || {
            format!("{} does not accept {}", name_exchange(exchange), missing.unwrap_or(&""))
        });
    }
}

/// The status and type of a response, for a finding.
fn answer(exchange: &Exchange) -> String {
    let status = exchange.status.unwrap_or_default();
    match exchange.response.as_ref().and_then(|head| head.header("content-type")) {
        Some(media_type) => format!("{status} with the type {}", quote(media_type)),
        None => status.to_string(),
    }
}

fn has_type(exchange: &Exchange, media_type: &str) -> bool {
    exchange.response.as_ref().is_some_and(|head| head.has_type(media_type))
}

fn non_request_gets_202(judge: &mut Judge<'_>) {
    let history = judge.history;
    for post in streamable(judge).filter(|it| succeeded(it) && !it.posted.is_empty()) {
        let mut posted = history.all(&post.posted);
        if posted.all(|message| matches!(message.kind, Kind::Notification | Kind::Response)) {
            let length = post.response.as_ref().map_or(0, |head| head.body_length);
            judge.require(
                post.status == Some(202) && length == 0,
                post.blame(Side::Server),
                || {
                    format!(
                        "{} got {} and {length} bytes of body",
                        name_exchange(post),
                        answer(post)
                    )
                },
            );
        }
    }
}

fn request_gets_json_or_sse(judge: &mut Judge<'_>) {
    let history = judge.history;
    for post in streamable(judge).filter(|post| succeeded(post)) {
        let requests = history.all(&post.posted).filter(|message| message.kind == Kind::Request);
        // A cancelled request is owed no response.
        if requests.filter_map(|it| subject(history, it)).any(|it| it.cancels.is_empty()) {
            let holds =
                post.status != Some(202) && (has_type(post, JSON) || has_type(post, EVENTS));
            judge.require(holds, post.blame(Side::Server), || {
                format!("{} got {}", name_exchange(post), answer(post))
            });
        }
    }
}

fn get_gets_sse_or_405(judge: &mut Judge<'_>) {
    let history = judge.history;
    for get in streamable(judge).filter(|exchange| exchange.method == Method::GET) {
        let (level, holds) = match get.status {
            // This is how SSE tells a client to stop reconnecting.
            Some(204) => (Level::Error, resumes(get)),
            Some(200..300) => (Level::Error, has_type(get, EVENTS)),
            Some(404) => {
                (Level::Error, resumes(get) || !has_id(get) || !session_lived_on(history, get))
            }
            Some(409) if knew_of_no_other_stream(history, get) => (Level::Error, false),
            Some(409) => (Level::Warning, false),
            Some(400 | 500 | 501) if is_due_a_stream(history, get) => {
                let streams = get.session.map_or(&[][..], |session| &history[session].streams);
                let is_second = history.all(streams).any(|it| it.kind == StreamKind::Standalone);
                (if is_second { Level::Warning } else { Level::Error }, false)
            }
            _ => (Level::Error, true),
        };
        judge.require_at(level, holds, get.blame(Side::Server), || {
            format!("a GET in a live session got {}", answer(get))
        });
    }
}

/// Whether the end of each earlier stream of the session had reached the server long before `get`.
fn knew_of_no_other_stream(history: &History, get: &Exchange) -> bool {
    let Some(session) = get.session.map(|session| &history[session]) else { return false };
    let is_stream = |it: &&Exchange| {
        it.method == Method::GET && it.id < get.id && it.status.is_none_or(|it| it < 300)
    };
    let mut earlier = history.all(&session.exchanges).filter(is_stream).peekable();
    let is_long_over = |stream: &Exchange| {
        let heard = stream.end.and_then(|end| end.passage.delivered);
        heard.is_some_and(|heard| {
            heard < get.request.passage.sent
                && history.lingered(get.hop.server, heard, Some(get.request.passage.sent), GRACE)
        })
    };
    !resumes(get) && !session.ambiguous && earlier.peek().is_some() && earlier.all(is_long_over)
}

fn has_id(exchange: &Exchange) -> bool {
    exchange.request.headers.contains_key(SESSION_HEADER)
}

/// Whether `get` asks for a standalone stream as it should, in a session whose handshake is over.
fn is_due_a_stream(history: &History, get: &Exchange) -> bool {
    let Some(session) = get.session.map(|session| &history[session]) else { return false };
    let initialized =
        history.all(&session.exchanges).find(|it| it.rpc_method.as_deref() == Some(INITIALIZED));
    let Some(initialized) = initialized.filter(|post| succeeded(post)) else { return false };
    let accepted = initialized.response.as_ref().map(|head| head.passage.sent);
    let is_like = |name: &&str| get.request.header(name) == initialized.request.header(name);
    !resumes(get)
        // A fault may have cut the request short.
        && get.request.passage.read.is_some()
        && accepted < Some(get.request.passage.sent)
        && [SESSION_HEADER, VERSION_HEADER].iter().all(is_like)
        && accepts(&get.request, EVENTS)
        && session_lived_on(history, get)
}

/// Whether the server went on to accept a POST in the session that `get` named.
fn session_lived_on(history: &History, get: &Exchange) -> bool {
    let key = get.request.headers.get(SESSION_HEADER);
    let refused = get.response.as_ref().map(|head| head.passage.sent);
    let mut later = history.exchanges[get.id.0..].iter().take(LOOK_BACK);
    !history.is_proxy(get.hop.server)
        && later.any(|post| {
            (post.hop, &post.method) == (get.hop, &Method::POST)
                && succeeded(post)
                && post.request.headers.get(SESSION_HEADER) == key
                && post.request.passage.delivered > refused
        })
}

fn buffering_disabled(judge: &mut Judge<'_>) {
    let modern = stateless_servers(judge);
    for stream in judge.streams().filter(|stream| modern.contains(&stream.session)) {
        let post = &judge.history[stream.exchanges[0]];
        let value = post.response.as_ref().and_then(|head| head.header("x-accel-buffering"));
        judge.require(
            value.is_some_and(|it| it.eq_ignore_ascii_case("no")),
            post.blame(Side::Server),
            || format!("the stream for {} lacks X-Accel-Buffering: no", name_exchange(post)),
        );
    }
}

fn origin_checked(judge: &mut Judge<'_>) {
    let modern = stateless_servers(judge);
    for exchange in judge.exchanges().filter(|exchange| exchange.status.is_some()) {
        let Some(origin) = exchange.request.header("origin") else { continue };
        let uri = origin.parse::<Uri>().unwrap_or_default();
        if uri.host().is_some_and(|host| host.ends_with(".invalid")) {
            // Before the handshake ends we do not know that the server is bound to 403.
            let is_bound = exchange.revision >= Some(V2025_11_25)
                && exchange.session.is_some_and(|id| {
                    modern.contains(&id)
                        || initialize_response(judge.history, &judge.history[id]).is_some()
                });
            // These statuses say that the request never got as far as the check.
            let is_unchecked = matches!(exchange.status, Some(404 | 408 | 429 | 502..));
            let is_wrong =
                succeeded(exchange) || (is_bound && exchange.status != Some(403) && !is_unchecked);
            judge.require(!is_wrong, exchange.blame(Side::Server), || {
                let (request, origin) = (name_exchange(exchange), quote(origin));
                format!("{request} from the origin {origin} got {}, not 403", answer(exchange))
            });
        }
    }
}
