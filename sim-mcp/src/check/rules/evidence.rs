//! Helpers that several rules share, to name traffic in findings and to prove what a party knew.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Serialize;
use serde_json::Value;
use sim_core::Node;

use crate::check::call::Outcome;
use crate::check::judge::Judge;
use crate::message::{Id, RpcError, meta};
use crate::wire::{
    Ending, Exchange, History, Kind, Passage, Request, SeenMessage, Session, SessionId, Side,
    Stamp, Transport,
};

pub(super) const SESSION_HEADER: &str = "mcp-session-id";
pub(super) const VERSION_HEADER: &str = "mcp-protocol-version";
pub(super) const CANCELLED: &str = "notifications/cancelled";
pub(super) const INITIALIZED: &str = "notifications/initialized";
pub(super) const PROGRESS: &str = "notifications/progress";
pub(super) const DISCOVER: &str = "server/discover";
pub(super) const LISTEN: &str = "subscriptions/listen";

/// Running time within which one thing counts as the direct result of another.
pub(super) const MOMENT: Duration = Duration::from_millis(2);

/// Running time after which a step that needs no work, such as closing a stream, is missing.
pub(crate) const GRACE: Duration = Duration::from_secs(10);

/// How far back a search for a cause goes, so that no peer can make a rule quadratic.
pub(super) const LOOK_BACK: usize = 256;

/// A peer's value as JSON, cut to a length that suits a finding.
pub(super) fn quote(value: impl Serialize) -> String {
    let text = serde_json::json!(value).to_string();
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text,
    }
}

/// Names a message in a finding, as in "the response to tools/call #2".
pub(super) fn name(message: &SeenMessage) -> String {
    let id = quote(&message.json["id"]);
    match (message.kind, message.method()) {
        (Kind::Request, Some(method)) => format!("{method} #{id}"),
        (Kind::Notification, Some(method)) => method.to_owned(),
        (Kind::Response, Some(method)) => format!("the response to {method} #{id}"),
        _ => quote(&message.json),
    }
}

/// Names an HTTP request in a finding, as in "the POST of tools/call".
pub(super) fn name_exchange(exchange: &Exchange) -> String {
    match &exchange.rpc_method {
        Some(method) => format!("the {} of {method}", exchange.method),
        None => format!("a {}", exchange.method),
    }
}

pub(super) fn id_of(message: &SeenMessage) -> Option<Id> {
    Id::from_value(&message.json["id"])
}

pub(super) fn error_code(message: &SeenMessage) -> Option<i64> {
    message.json["error"]["code"].as_i64()
}

pub(super) fn meta_of<'a>(message: &'a SeenMessage, key: &str) -> &'a Value {
    &message.params()["_meta"][key]
}

pub(super) fn succeeded(exchange: &Exchange) -> bool {
    matches!(exchange.status, Some(200..300))
}

pub(super) fn resumes(exchange: &Exchange) -> bool {
    exchange.method == Method::GET && exchange.request.headers.contains_key("last-event-id")
}

/// The HTTP exchange that carried `message`, or `None` on stdio.
pub(super) fn carrier<'a>(history: &'a History, message: &SeenMessage) -> Option<&'a Exchange> {
    message.exchange.map(|id| &history[id])
}

/// Whether it is the body of an HTTP error, which may be an OAuth error or any other JSON.
pub(super) fn is_refusal(history: &History, message: &SeenMessage) -> bool {
    message.from == Side::Server && carrier(history, message).is_some_and(|it| !succeeded(it))
}

/// Whether it travelled as a POST, and so in no order with the sender's other messages.
pub(super) fn is_posted(message: &SeenMessage) -> bool {
    message.from == Side::Client && message.transport != Transport::Stdio
}

/// The request that a message answers, cancels or reports on.
pub(super) fn subject<'a>(history: &'a History, message: &SeenMessage) -> Option<&'a Request> {
    message.request.map(|id| &history[id])
}

/// The requester's first cancel, unless another client of the session may have sent it.
pub(super) fn first_cancel<'a>(
    history: &'a History,
    request: &'a Request,
) -> Option<&'a SeenMessage> {
    let own = history.all(&request.cancels).filter(|cancel| cancel.from == request.from);
    own.min_by_key(|cancel| cancel.passage.decided).filter(|_| !history[request.session].ambiguous)
}

/// Whether the request starts or serves a task, whose messages outlive the response.
pub(super) fn is_task(history: &History, request: &Request) -> bool {
    let result = history.response(request).map_or(&Value::Null, |it| &it.json["result"]);
    request.method.starts_with("tasks/")
        || history[request.message].params()["task"].is_object()
        || result["resultType"] == "task"
}

/// Whether the request stays open by design.
pub(super) fn is_long_lived(request: &Request) -> bool {
    matches!(&*request.method, LISTEN | "tasks/result")
}

/// The exchanges of Streamable HTTP. A POST of HTTP+SSE looks like one after a balancer has sent
/// it to the wrong replica, so its origin counts too.
pub(super) fn streamable<'a>(judge: &Judge<'a>) -> impl Iterator<Item = &'a Exchange> + use<'a> {
    let history = judge.history;
    judge.exchanges().filter(move |exchange| {
        std::iter::successors(Some(*exchange), |it| it.source.map(|id| &history[id]))
            .all(|it| it.transport == Some(Transport::Streamable))
    })
}

/// The successful answer to a session's `initialize`.
pub(super) fn initialize_response<'a>(
    history: &'a History,
    session: &Session,
) -> Option<&'a SeenMessage> {
    history.response(&history[session.initialize?]).filter(|it| it.json["result"].is_object())
}

/// Whether the server keeps state for this session, and all of its traffic is in view.
pub(super) fn is_stateful(session: &Session) -> bool {
    !session.ambiguous && (session.transport != Transport::Streamable || session.key.is_some())
}

/// Whether the session ended, or its client asked for that.
pub(super) fn is_ending(history: &History, session: &Session) -> bool {
    let mut latest = history.all(&session.exchanges).rev().take(LOOK_BACK);
    session.end.is_some() || latest.any(|exchange| exchange.method == Method::DELETE)
}

/// Whether one client, with one supply of ids, sent all the requests of the session.
///
/// Stateless HTTP does not say, but a second client on a node would discover the server again, or
/// start its ids where the first did.
pub(super) fn has_one_client(history: &History, session: &Session) -> bool {
    if session.transport != Transport::Streamable || session.initialize.is_some() {
        return !session.ambiguous;
    }
    let mut requests = history.all(&session.requests).map(|request| &history[request.message]);
    let first = requests.next().map(|message| &message.json["id"]);
    !history.is_proxy(session.hop.client)
        && session.key.is_none()
        && requests.all(|later| !later.is(DISCOVER) && Some(&later.json["id"]) != first)
}

/// The sessions whose server showed that it speaks the stateless era. An older server may answer
/// a stateless request in any way.
pub(super) fn stateless_servers(judge: &Judge<'_>) -> BTreeSet<SessionId> {
    let proofs = judge.messages().filter(|message| {
        let result = &message.json["result"];
        message.from == Side::Server
            && (result["resultType"].is_string()
                || result["supportedVersions"].is_array()
                || is_stateless_error(message)
                || !meta_of(message, meta::SUBSCRIPTION_ID).is_null())
    });
    proofs.map(|message| message.session).collect()
}

/// Whether it is an error that only the stateless era defines.
pub(super) fn is_stateless_error(message: &SeenMessage) -> bool {
    let codes = RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH;
    error_code(message).is_some_and(|code| codes.contains(&code))
}

/// Whether a dial by `node` failed after `since`, so that a message may have been lost before it
/// reached the wire.
pub(super) fn could_not_dial(history: &History, node: Node, since: Stamp) -> bool {
    history.failed_dials.iter().any(|(dialler, span)| *dialler == node && span.end >= since)
}

/// Whether the client knew `fact` when it decided to send the request of `exchange`.
pub(super) fn client_knew(history: &History, fact: &Passage, exchange: &Exchange) -> bool {
    let client = exchange.hop.client;
    !history.is_proxy(client)
        && history.knows(client, fact, exchange.request.passage.decided)
        && !could_not_dial(history, client, fact.sent)
}

/// Whether the sender of `act` knew `fact` when it decided to send `act`. This is never true of a
/// proxy, which need not understand what it carries.
pub(super) fn sender_knew(history: &History, fact: &Passage, act: &SeenMessage) -> bool {
    match carrier(history, act) {
        Some(exchange) if is_posted(act) => client_knew(history, fact, exchange),
        // What such a stream carries may have been stored long ago.
        Some(exchange) if resumes(exchange) || is_get_opened_after(exchange, fact) => false,
        _ => !history.is_proxy(act.sender()) && history.knew(fact, act),
    }
}

fn is_get_opened_after(exchange: &Exchange, fact: &Passage) -> bool {
    exchange.method == Method::GET && fact.read.is_none_or(|read| !exchange.opened_before(read))
}

/// Whether `act` is a POST that may have been waiting behind an unanswered one since before `fact`.
pub(super) fn may_have_queued(history: &History, fact: &Passage, act: &SeenMessage) -> bool {
    let Some(known) = fact.read.filter(|_| is_posted(act)) else { return false };
    history.all(&history[act.session].exchanges).any(|post| {
        let answered = post.response.as_ref().and_then(|head| head.passage.read);
        let over = answered.or(post.end.map(|end| end.passage.sent));
        post.method == Method::POST
            && post.request.passage.decided < known
            && over.is_none_or(|over| over > known)
    })
}

/// Whether it came on the stream of a call that the client had cancelled, and so need not heed.
pub(super) fn is_on_abandoned_stream(history: &History, message: &SeenMessage) -> bool {
    let calls = message.stream.into_iter().flat_map(|it| history.all(&history[it].requests));
    let mut cancels = calls.flat_map(|call| history.all(&call.cancels));
    cancels.any(|cancel| message.passage.read.is_some_and(|read| cancel.passage.decided < read))
}

/// Whether their sender must have meant `second` to follow `first`.
pub(super) fn follows(history: &History, first: &SeenMessage, second: &SeenMessage) -> bool {
    let same_channel = first.exchange == second.exchange && first.session == second.session;
    let sources = first.source.zip(second.source).map(|(a, b)| (&history[a], &history[b]));
    match sources {
        _ if first.id >= second.id => false,
        // A proxy that merges two channels into one has no order to keep.
        Some((first, second)) => {
            same_channel && first.exchange == second.exchange && first.session == second.session
        }
        None if same_channel => true,
        None => {
            // A stream that opened later may begin with what had been waiting for it.
            let was_open =
                carrier(history, second).is_some_and(|it| it.opened_before(first.passage.sent));
            let written = Passage { read: Some(first.passage.sent), ..first.passage };
            (is_posted(second) || was_open) && sender_knew(history, &written, second)
        }
    }
}

/// Whether `party` was free to act for [`GRACE`] after `since`, before `end` came if it ever did.
pub(super) fn outlasted(history: &History, party: Node, since: Stamp, end: Option<Ending>) -> bool {
    history.lingered(party, since, end.map(|end| end.passage.decided), GRACE)
}

/// When and how each call with a nonce ended, by its node and nonce.
pub(super) fn call_endings<'a>(
    judge: &Judge<'a>,
) -> BTreeMap<(usize, &'a Arc<str>), &'a (Stamp, Outcome)> {
    let calls = judge.drivers.calls.iter();
    calls
        .filter_map(|call| Some(((call.node.index(), call.nonce.as_ref()?), call.end.as_ref()?)))
        .collect()
}

/// The requests whose calls ended with `outcome`, and for which the client sent no cancel within
/// [`GRACE`], although the server had read them and the session was still open.
pub(super) fn given_up_in_silence<'a>(judge: &Judge<'a>, outcome: &Outcome) -> Vec<&'a Request> {
    let history = judge.history;
    let ends = call_endings(judge);
    let untold = judge.requests().filter(|request| {
        let (message, client) = (&history[request.message], request.hop.client);
        let end = message.nonce.as_ref().and_then(|nonce| ends.get(&(client.index(), nonce)));
        let end = end.filter(|(_, actual)| actual == outcome && request.from == Side::Client);
        let Some(&&(end, _)) = end else { return false };
        let answered = history.response(request).map(|response| response.passage.sent);
        request.cancels.is_empty()
            && message.passage.read.is_some_and(|read| read < end)
            && history.lingered(client, end, answered, GRACE)
            && outlasted(history, client, end, history[request.session].end)
            && !could_not_dial(history, client, end)
    });
    untold.collect()
}

/// Whether the requester still awaited `request` at `stamp`, unless it had cancelled it.
pub(super) fn was_open(history: &History, request: &Request, stamp: Stamp) -> bool {
    let answer = history.response(request).and_then(|it| history.arrival(it).read);
    let post = history.exchange_of(request).filter(|_| request.from == Side::Client);
    // The POST of HTTP+SSE ends at once, and the request lives on if it was accepted.
    let is_over = |post: &Exchange| {
        let accepted = post.status == Some(202) && post.transport == Some(Transport::Sse);
        !accepted && post.end.is_some_and(|end| end.passage.sent < stamp)
    };
    answer.is_none_or(|read| read > stamp) && !post.is_some_and(is_over)
}

/// Whether `message`, which matches no request of its session, may refer to one that we cannot
/// see there: it went through another replica, or belonged to the session before.
pub(super) fn may_refer_elsewhere(history: &History, message: &SeenMessage) -> bool {
    let session = &history[message.session];
    if message.from == Side::Server {
        return session.ambiguous && carrier(history, message).is_some_and(resumes);
    }
    let mut earlier = history.sessions[..session.id.0].iter().rev().take(LOOK_BACK);
    session.ambiguous
        || earlier.any(|other| other.hop.client == session.hop.client && other.end.is_some())
}

/// The capability that a request to the client needs and `declared` lacks.
pub(super) fn lacking_in_client(
    declared: &Value,
    method: &str,
    params: &Value,
) -> Option<&'static str> {
    let needed = match method {
        "sampling/createMessage" => "sampling",
        "roots/list" => "roots",
        "elicitation/create" => "elicitation",
        _ => return None,
    };
    let modes = &declared["elicitation"];
    match needed {
        _ if declared[needed].is_null() => Some(needed),
        "sampling" if !params["tools"].is_null() => {
            declared["sampling"]["tools"].is_null().then_some("sampling.tools")
        }
        "elicitation" if params["mode"] == "url" => {
            modes["url"].is_null().then_some("elicitation.url")
        }
        // A declaration that names no mode means forms.
        "elicitation" => {
            (modes["form"].is_null() && !modes["url"].is_null()).then_some("elicitation.form")
        }
        _ => None,
    }
}
