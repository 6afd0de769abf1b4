//! Subscriptions and change notifications, in both eras.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_core::Level;

use super::evidence::{
    CANCELLED, LISTEN, PROGRESS, carrier, follows, id_of, initialize_response, is_stateful,
    meta_of, name, outlasted, quote, stateless_servers, subject, succeeded,
};
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, HANDSHAKE_ERA, Party, Rule, STATELESS_ERA, Source, Transports,
    V2026_07_28,
};
use crate::message::{Id, meta};
use crate::wire::{
    Ending, ExitCause, History, Kind, Passage, Request, SeenMessage, Session, Side, Stamp,
    StreamKind, Transport,
};

const PAGE: Source = Source::Spec("basic/patterns/subscriptions");
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const UPDATED: &str = "notifications/resources/updated";

/// A list that can change.
struct List {
    /// Its capability, and the member of a result that holds it.
    key: &'static str,
    method: &'static str,
    notice: &'static str,
    filter: &'static str,
}

const LISTS: [List; 3] = [
    List {
        key: "tools",
        method: "tools/list",
        notice: "notifications/tools/list_changed",
        filter: "toolsListChanged",
    },
    List {
        key: "prompts",
        method: "prompts/list",
        notice: "notifications/prompts/list_changed",
        filter: "promptsListChanged",
    },
    List {
        key: "resources",
        method: "resources/list",
        notice: "notifications/resources/list_changed",
        filter: "resourcesListChanged",
    },
];

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "listen-ack-first",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "A subscription opens with its acknowledgement, which tells the client from when \
                 on it hears of which changes.",
        check: Check::By(ack_first),
    },
    Rule {
        id: "listen-tagged",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/index"),
        reason: "Each notification of a subscription has the id of its `subscriptions/listen` in \
                 `_meta`. On stdio nothing else tells subscriptions apart.",
        check: Check::By(tagged),
    },
    Rule {
        id: "listen-filtered",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "A subscription carries only the kinds of change that were asked for, and never \
                 progress or logs. An update of another resource is a warning, since only the server \
                 knows which resources are part of which.",
        check: Check::By(filtered),
    },
    Rule {
        id: "listen-ends-cleanly",
        level: Level::Warning,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "A server that ends a subscription says so, with a result or a cancel. A bare close \
                 looks like a fault, and the client listens again.",
        check: Check::By(ends_cleanly),
    },
    Rule {
        id: "listen-again-after-restart",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::Stdio,
        source: PAGE,
        reason: "A restarted stdio server knows no subscriptions, so a client that still wants \
                 them listens again.",
        check: Check::Impossible(
            "A client that forgot to listen again writes the same bytes as one that has lost \
             interest.",
        ),
    },
    Rule {
        id: "list-change-announced",
        level: Level::Warning,
        revisions: EVERY_REVISION,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/tools"),
        reason: "A server that promised to announce changes to a list does so, or clients keep a \
                 stale one. We see a breach when two listings differ while a client was listening.",
        check: Check::By(change_announced),
    },
    Rule {
        id: "update-needs-subscription",
        level: Level::Warning,
        revisions: HANDSHAKE_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/resources"),
        reason: "A session hears of updates only to the resources that it is subscribed to, and to \
                 what lies below them.",
        check: Check::By(update_needs_subscription),
    },
];

/// The notifications of stateless servers, each with the listen request whose stream or tag it has.
pub(super) fn notifications<'a>(judge: &Judge<'a>) -> Vec<(&'a SeenMessage, Option<&'a Request>)> {
    let history = judge.history;
    let modern = stateless_servers(judge);
    // An id that two listens have had in turn could mean either.
    let mut listens = BTreeMap::new();
    let mut found = Vec::new();
    for message in judge.messages().filter(|it| history[it.session].initialize.is_none()) {
        if message.is(LISTEN) {
            let entry = listens.entry((message.session, id_of(message)));
            entry.and_modify(|listen| *listen = None).or_insert(subject(history, message));
        } else if (message.from, message.kind) == (Side::Server, Kind::Notification) {
            let tag = Id::from_value(meta_of(message, meta::SUBSCRIPTION_ID));
            // The one stream of HTTP+SSE is shared, as a pipe is.
            let post = carrier(history, message).filter(|_| message.transport != Transport::Sse);
            let listen = match (post, listens.get(&(message.session, tag))) {
                (Some(post), _) => history
                    .all(&post.posted)
                    .find(|it| it.is(LISTEN))
                    .and_then(|it| subject(history, it)),
                (None, Some(None)) => continue,
                (None, listen) => listen.copied().flatten(),
            };
            if listen.is_some() || modern.contains(&message.session) {
                found.push((message, listen));
            }
        }
    }
    found
}

fn ack_first(judge: &mut Judge<'_>) {
    let mut opened = BTreeSet::new();
    for (message, listen) in notifications(judge) {
        if listen.is_some_and(|listen| opened.insert(listen.id)) {
            judge.require(
                message.is(ACKNOWLEDGED) || message.is(CANCELLED),
                message.blame(),
                || format!("{} came before the subscription's acknowledgement", name(message)),
            );
        }
    }
}

fn tagged(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (message, listen) in notifications(judge) {
        let mut kinds = LISTS.iter().map(|list| list.notice).chain([UPDATED, ACKNOWLEDGED]);
        if kinds.any(|kind| message.is(kind)) {
            let tag = meta_of(message, meta::SUBSCRIPTION_ID);
            let holds = listen.is_some_and(|listen| history[listen.message].json["id"] == *tag);
            judge.require(holds, message.blame(), || {
                let tag = quote(tag);
                format!("{} has the subscription id {tag}, not that of its listen", name(message))
            });
        }
    }
}

/// Whether a subscription to `subscribed` covers the resource in an update.
fn covers(subscribed: &str, update: &SeenMessage) -> bool {
    update.params()["uri"].as_str().is_some_and(|uri| uri.starts_with(subscribed))
}

fn filtered(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (message, listen) in notifications(judge) {
        let Some(listen) = listen else { continue };
        let filter = &history[listen.message].params()["notifications"];
        let mut uris = filter["resourceSubscriptions"].as_array().into_iter().flatten();
        let holds = match message.method() {
            Some(PROGRESS | "notifications/message") => false,
            Some(UPDATED) => uris.any(|uri| uri.as_str().is_some_and(|uri| covers(uri, message))),
            _ => LISTS.iter().all(|list| !message.is(list.notice) || filter[list.filter] == true),
        };
        let wants_updates = filter["resourceSubscriptions"].get(0).is_some();
        let level =
            if message.is(UPDATED) && wants_updates { Level::Warning } else { Level::Error };
        judge.require_at(level, holds, message.blame(), || {
            format!("{} was sent on a subscription that did not ask for it", name(message))
        });
    }
}

/// The end of the stream or pipe that carries the answer to `request`.
fn channel_end(history: &History, request: &Request) -> Option<Ending> {
    history.exchange_of(request).map_or(history[request.session].end, |post| post.end)
}

fn ends_cleanly(judge: &mut Judge<'_>) {
    let history = judge.history;
    for (ack, listen) in notifications(judge).into_iter().filter(|(it, _)| it.is(ACKNOWLEDGED)) {
        let server = ack.sender();
        let Some(listen) = listen.filter(|_| !history.is_proxy(server)) else { continue };
        if channel_end(history, listen).is_some_and(|end| end.by == Side::Server && !end.injected) {
            let exit = history.exit_after(server, ack.passage.sent);
            let holds = !listen.responses.is_empty()
                || !listen.cancels.is_empty()
                || exit.is_some_and(|exit| exit.cause != ExitCause::Finished);
            let message = &history[listen.message];
            judge.require(holds, message.blame_side(Side::Server), || {
                format!("{} was ended with neither a result nor a cancel", name(message))
            });
        }
    }
}

fn change_announced(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| !history.is_proxy(session.hop.server)) {
        for list in &LISTS {
            let pages = history.all(&session.requests).filter(|it| &*it.method == list.method);
            let listings = pages.filter_map(|request| listing(history, request, list));
            let listings: Vec<_> = listings.collect();
            // One change is enough to judge by, and keeps the rule linear.
            let Some([(first, ..), (second, response, _)]) =
                listings.array_windows().find(|[one, other]| one.2 != other.2)
            else {
                continue;
            };
            let credentials =
                |it| carrier(history, it).map(|it| it.request.headers.get("authorization"));
            let since = first.passage.sent;
            let announced = history
                .all(&session.messages)
                .any(|it| it.is(list.notice) && it.passage.sent > since);
            let holds = announced
                || credentials(first) != credentials(second)
                || !was_listening(history, session, list, since, response.passage.sent);
            judge.require(holds, response.blame(), || {
                format!("the result of {} changed, and {} never came", list.method, list.notice)
            });
        }
    }
}

/// A request for a whole list, its response, and the names in it.
fn listing<'a>(
    history: &'a History,
    request: &'a Request,
    list: &List,
) -> Option<(&'a SeenMessage, &'a SeenMessage, BTreeSet<Option<&'a str>>)> {
    let (message, response) = (&history[request.message], history.response(request)?);
    let result = &response.json["result"];
    let is_whole = message.params()["cursor"].is_null() && result["nextCursor"].is_null();
    let items = result[list.key].as_array().filter(|_| is_whole)?;
    Some((message, response, items.iter().map(|item| item["name"].as_str()).collect()))
}

/// Whether the server promised `list_changed` notifications, and had a stream or pipe to send them
/// on from `since` until well after `until`.
fn was_listening(
    history: &History,
    session: &Session,
    list: &List,
    since: Stamp,
    until: Stamp,
) -> bool {
    let lasted = |end| outlasted(history, session.hop.server, until, end);
    let Some(initialize_response) = initialize_response(history, session) else {
        let acks = history
            .all(&session.messages)
            .filter(|it| it.is(ACKNOWLEDGED) && it.passage.sent < since);
        let mut granted = acks.filter(|ack| ack.params()["notifications"][list.filter] == true);
        return granted.any(|ack| {
            let tag = meta_of(ack, meta::SUBSCRIPTION_ID);
            let mut listens = history.all(&session.requests).filter(|it| &*it.method == LISTEN);
            listens.all(|listen| {
                history[listen.message].json["id"] != *tag
                    || (listen.responses.is_empty()
                        && listen.cancels.is_empty()
                        && lasted(channel_end(history, listen)))
            })
        });
    };
    let standalone = history.all(&session.streams).filter(|it| it.kind == StreamKind::Standalone);
    let has_way = session.transport != Transport::Streamable
        || standalone
            .flat_map(|stream| history.all(&stream.exchanges))
            .any(|get| get.opened_before(since) && succeeded(get) && lasted(get.end));
    initialize_response.json["result"]["capabilities"][list.key]["listChanged"] == true
        && is_stateful(session)
        && has_way
        && lasted(session.end)
}

/// What a session's requests have done to its subscription to one URI.
#[derive(Default)]
struct Subscription<'a> {
    /// Subscribe requests that are not answered yet.
    pending: usize,
    /// When the last of them was answered.
    confirmed: Option<Stamp>,
    /// The answer to an unsubscribe that no subscribe can have crossed.
    ended: Option<&'a SeenMessage>,
}

fn update_needs_subscription(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| is_stateful(session)) {
        let mut subscriptions = BTreeMap::<&str, Subscription<'_>>::new();
        for message in history.all(&session.messages).filter(|it| it.replay_of.is_none()) {
            if message.is(UPDATED) && message.revision != Some(V2026_07_28) {
                let mut covering = subscriptions.iter().filter(|(uri, _)| covers(uri, message));
                let holds = covering
                    .any(|(_, it)| it.ended.is_none_or(|end| !settled(history, end, message)));
                judge.require(holds, message.blame(), || {
                    let uri = quote(&message.params()["uri"]);
                    format!("an update of {uri} was sent without a subscription to it")
                });
            }
            let Some(request) = subject(history, message).map(|it| &history[it.message]) else {
                continue;
            };
            let Value::String(uri) = &request.params()["uri"] else { continue };
            match (message.method(), message.kind) {
                (Some("resources/subscribe"), Kind::Request) => {
                    let subscription = subscriptions.entry(uri).or_default();
                    subscription.pending += 1;
                    subscription.ended = None;
                }
                (Some("resources/subscribe"), _) => {
                    let subscription = subscriptions.entry(uri).or_default();
                    subscription.pending = subscription.pending.saturating_sub(1);
                    subscription.confirmed = Some(message.passage.sent);
                }
                (Some("resources/unsubscribe"), Kind::Response)
                    if message.json["result"].is_object() =>
                {
                    let subscription = subscriptions.get_mut(uri.as_str());
                    if let Some(it) = subscription
                        .filter(|it| it.pending == 0 && it.confirmed < Some(request.passage.sent))
                    {
                        it.ended = Some(message);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether the server certainly produced `later` after it had applied the setting that `response`
/// confirms. A message that was already queued by then does not count.
pub(super) fn settled(history: &History, response: &SeenMessage, later: &SeenMessage) -> bool {
    let written = Passage { read: Some(response.passage.sent), ..response.passage };
    // What answers a later POST cannot have been waiting since before that POST.
    let post = carrier(history, later).filter(|post| !post.posted.is_empty());
    let asked = post.and_then(|post| post.request.passage.read);
    let is_for_later_post = asked.is_some_and(|at| history.knows(later.sender(), &written, at));
    (is_for_later_post || follows(history, response, later))
        && !history.is_proxy(later.sender())
        && history.knew(&written, later)
}
