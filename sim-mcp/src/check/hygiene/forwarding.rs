//! A proxy passes on what its two sides say to each other: results, cancels and a server's requests.

use std::time::Duration;

use serde_json::Value;
use sim_core::Level::{self, Error, Warning};
use sim_core::Node;

use super::{PROMPT, rule};
use crate::check::judge::Judge;
use crate::check::rule::{
    EVERY_REVISION, HANDSHAKE_ERA, Party::Proxy, Rule, V2025_06_18, V2026_07_28,
};
use crate::wire::{History, Kind, Request, SeenMessage, Side, Stamp, StreamKind, Transport};

/// How many reaction times a proxy gets to pass on a cancel, if the upstream request ends without
/// one.
const CANCEL_MARGINS: u32 = 10;
/// How long a proxy may hold a server's request. It allows for a gateway that answers sampling with
/// a model of its own.
const ANSWERING: Duration = Duration::from_secs(30);

pub(super) const RULES: &[Rule] = &[
    rule(
        "proxy-preserves-results",
        (Error, Proxy),
        EVERY_REVISION,
        preserves_results,
        "A proxy passes on the result of a tool with its content intact, and keeps `isError`. It may \
         add blocks. To rewrite some of the content is a warning, since a gateway may redact.",
    ),
    rule(
        "proxy-forwards-requests",
        (Error, Proxy),
        HANDSHAKE_ERA,
        forwards_requests,
        "A proxy passes a server's request on to a client, or answers it. Otherwise the call that \
         waits for the answer hangs.",
    ),
    rule(
        "proxy-forwards-cancel",
        (Warning, Proxy),
        EVERY_REVISION,
        forwards_cancel,
        "A proxy passes on the cancel of a request that it has passed on. Otherwise the server \
         goes on with work that its client has called off.",
    ),
];

fn preserves_results(judge: &mut Judge<'_>) {
    let history = judge.history;
    let results =
        judge.messages().filter(|it| it.is_response() && it.method() == Some("tools/call"));
    for passed in results.filter(|passed| passed.certain) {
        let Some(source) = passed.source.map(|source| &history[source]) else { continue };
        let (given, result) = (&source.json["result"], &passed.json["result"]);
        // A proxy may turn a result into a task or a question, or the other way round.
        let is_final = |result: &Value| {
            result["task"].is_null()
                && result.get("resultType").is_none_or(|kind| kind == "complete")
        };
        if !given["content"].is_array() || !is_final(given) || !is_final(result) {
            continue;
        }
        let change = change(given, result, passed.revision >= Some(V2025_06_18));
        let (level, what) = change.unwrap_or((Error, ""));
        judge.require_at(level, change.is_none(), passed.blame(), || {
            let call = passed.request.map(|request| &history[history[request].message]);
            format!("{what} the result of {}", call.map_or(&Value::Null, |it| &it.params()["name"]))
        });
    }
}

/// The most serious change between the result that a proxy was `given` and the one it `passed` on.
fn change(given: &Value, passed: &Value, has_structure: bool) -> Option<(Level, &'static str)> {
    fn blocks(result: &Value) -> impl Iterator<Item = &Value> {
        result["content"].as_array().into_iter().flatten()
    }
    let holds_something = |block: &Value| block["type"] != "text" || block["text"] != "";
    let is_garbled =
        |block: &Value| block["text"].as_str().is_some_and(|it| it.contains('\u{FFFD}'));
    let is_same = |one: &Value, other: &Value| {
        ["type", "text", "data", "uri", "resource"].iter().all(|key| one[key] == other[key])
    };
    let mut remaining = blocks(passed);
    let is_intact = blocks(given).all(|block| remaining.any(|other| is_same(block, other)));
    let structure = &given["structuredContent"];
    Some(if blocks(given).any(holds_something) && !blocks(passed).any(holds_something) {
        (Error, "dropped the content of")
    } else if given["isError"] == true && passed["isError"] != true {
        (Error, "dropped isError from")
    } else if !is_intact && blocks(passed).any(is_garbled) && !blocks(given).any(is_garbled) {
        (Error, "garbled characters in")
    } else if !is_intact {
        (Warning, "changed the content of")
    } else if has_structure
        && !structure.is_null()
        && !is_equal(structure, &passed["structuredContent"])
    {
        (Warning, "changed the structuredContent of")
    } else {
        return None;
    })
}

/// Equality in which 1 and 1.0 are one number, since a proxy writes numbers in its own way.
fn is_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| is_equal(one, other))
        }
        (Value::Object(one), Value::Object(others)) => {
            let is_kept = |(key, one): (&String, _)| {
                others.get(key).is_some_and(|other| is_equal(one, other))
            };
            one.len() == others.len() && one.iter().all(is_kept)
        }
        _ => one == other,
    }
}

/// Whether a fault may have taken something that `proxy` sent, or had to send, from `since` on.
fn was_disturbed(history: &History, proxy: Node, since: Stamp) -> bool {
    let mut faults =
        history.obstacles.iter().filter(|it| it.destroys && it.span.end >= since.time());
    faults.any(|obstacle| obstacle.touches(proxy))
        || history.failed_dials.iter().any(|(node, span)| *node == proxy && span.end >= since)
}

fn forwards_requests(judge: &mut Judge<'_>) {
    let history = judge.history;
    let asked =
        judge.requests().filter(|it| it.from == Side::Server && history.is_proxy(it.hop.client));
    for request in asked.filter(|request| &*request.method != "ping") {
        let (message, proxy) = (&history[request.message], request.hop.client);
        let Some(read) = history.arrival(message).read else { continue };
        let ended = history[request.session].end.map(|end| end.passage.sent);
        let until = [history.settled(request), ended].into_iter().flatten().min();
        let swallowed = message.onward.is_empty()
            && request.responses.is_empty()
            && history.lingered(proxy, read, until, ANSWERING)
            && !was_disturbed(history, proxy, read)
            && !history.messages[message.id.0..].iter().any(|it| may_stand_for(it, message))
            && had_a_client_to_ask(history, proxy, read);
        judge.require(!swallowed, message.blame_side(Side::Client), || {
            format!("read the server's {} and neither passed it on nor answered it", request.method)
        });
    }
}

/// Whether the receiver of `request` may have passed it on as `later`, in a changed form.
fn may_stand_for(later: &SeenMessage, request: &SeenMessage) -> bool {
    let asks =
        later.kind == Kind::Request && later.method == request.method && later.source.is_none();
    later.sender() == request.receiver()
        && (asks || later.json["result"]["resultType"] == "input_required")
}

/// Whether every client that waited for the proxy at `since` could be sent a request, and went on
/// waiting. The proxy need not know whose call the request belongs to.
fn had_a_client_to_ask(history: &History, proxy: Node, since: Stamp) -> bool {
    let lasts = |end: Option<Stamp>| end.is_none_or(|end| end.at >= since.at + PROMPT);
    let can_be_asked = |call: &Request| {
        let session = &history[call.session];
        let standalone =
            history.all(&session.streams).filter(|it| it.kind == StreamKind::Standalone);
        let mut connections = standalone.flat_map(|stream| history.all(&stream.exchanges));
        let listens = session.transport != Transport::Streamable
            || connections
                .any(|get| get.opened_before(since) && lasts(get.end.map(|it| it.passage.sent)));
        listens && !history.is_backed_up(call)
    };
    let calls =
        history.requests.iter().filter(|it| it.from == Side::Client && it.hop.server == proxy);
    let mut waiting = calls
        .filter(|call| history[call.message].passage.sent < since)
        .filter(|call| history.settled(call).is_none_or(|settled| settled > since))
        .peekable();
    waiting.peek().is_some()
        && waiting.all(|call| can_be_asked(call) && lasts(history.out_of_reach(call)))
}

fn forwards_cancel(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in
        judge.requests().filter(|it| it.from == Side::Client && !history[it.session].ambiguous)
    {
        let cancel = history.all(&request.cancels).find(|cancel| cancel.from == Side::Client);
        let (Some(cancel), Some(twin)) = (cancel, history.twin(request)) else { continue };
        let sent = history[twin.message].passage.sent;
        let is_accepted = cancel.exchange.is_none_or(|post| history[post].status == Some(202));
        // A cancel that overtakes its request names nothing that the proxy knows.
        let read = history.receipt(cancel).and_then(|receipt| receipt.read);
        let Some(read) = read.filter(|read| is_accepted && *read > sent) else { continue };
        let is_closed = history.exchange_of(twin).is_some_and(|post| {
            twin.revision == Some(V2026_07_28) && post.end.is_some_and(|end| end.by == Side::Client)
        });
        let over = [history.settled(twin), history.out_of_reach(twin)].into_iter().flatten().min();
        // Until the work is over, the cancel may yet follow.
        let bound =
            if is_closed || over.is_none() { PROMPT } else { CANCEL_MARGINS * history.margin };
        let dropped = twin.cancels.is_empty()
            && cancel.onward.is_empty()
            && over.is_none_or(|over| over > read)
            && history.lingered(twin.hop.client, read, over, bound)
            && !was_disturbed(history, twin.hop.client, read);
        judge.require(!dropped, cancel.blame_side(Side::Server), || {
            format!(
                "read the cancel of {} and let {} go on with it",
                twin.method,
                twin.hop.server.name()
            )
        });
    }
}
