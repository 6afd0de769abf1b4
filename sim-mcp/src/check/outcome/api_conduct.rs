//! How a server treats the APIs that it calls.

use std::time::Duration;

use serde_json::Value;
use sim_core::Level;

use super::rule;
use crate::api::log::Exchange;
use crate::api::{ApiFault, ApiRequest};
use crate::check::call::{Drivers, Operation, Outcome, Record};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::{Check, Party, Rule};
use crate::fields;

/// A wait this long for an API is a warning. It is just under five minutes, which is the default
/// timeout of some HTTP libraries and longer than most callers wait.
const LONG_TIMEOUT: Duration = Duration::from_secs(295);
/// A wait this long for an API is an error. It is just over ten minutes, the longest default
/// timeout of common libraries.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(615);
/// A retry that follows its failure sooner than this has not backed off.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// How many such retries in a row are reported. A connection pool may make one or two by itself, on
/// stale connections.
const STORM: usize = 3;
/// How long a request to an API may stay open after its call was cancelled.
const GRACE: Duration = Duration::from_secs(2);
/// If an API request stays open this long after a list or ping began, that should be answered
/// first.
const HELD_UP: Duration = Duration::from_secs(1);
/// The names under which APIs take an idempotency key contain one of these.
const KEY_NAMES: [&str; 6] =
    ["idempoten", "requestid", "clienttoken", "requesttoken", "dedup", "transactionid"];

pub(in crate::check) const RULES: &[Rule] = &[
    rule(
        "api-timeout",
        Level::Error,
        Party::Server,
        "A request to an API has a timeout. A call does not wait over ten minutes for a reply that \
         never comes. Five minutes or more is a warning.",
        Check::By(timeout),
    ),
    rule(
        "api-once",
        Level::Warning,
        Party::Server,
        "A tool that is neither read-only nor idempotent does not send a POST or a PATCH again \
         after its reply was lost, unless both carry one idempotency key. The API has acted twice.",
        Check::By(once),
    ),
    rule(
        "api-back-off",
        Level::Warning,
        Party::Server,
        "A request that an API failed is not tried again and again without a pause, nor before \
         the time that Retry-After asked for.",
        Check::By(back_off),
    ),
    rule(
        "api-cancel",
        Level::Warning,
        Party::Server,
        "When a call is cancelled, its GET to an API is given up. A write may be left to finish.",
        Check::By(cancel),
    ),
    rule(
        "api-blocking",
        Level::Warning,
        Party::Server,
        "While one call waits for an API, the server still answers lists and pings. One that does \
         not has made a blocking request on its event loop.",
        Check::By(blocking),
    ),
];

fn blame(exchange: &Exchange) -> Blame {
    Blame::node(exchange.caller, exchange.start)
}

fn tool(call: &Record) -> &str {
    call.name.as_deref().unwrap_or(&call.method)
}

/// The calls that may have made `exchange`.
fn possible_callers<'a>(drivers: &'a Drivers, exchange: &Exchange) -> Vec<&'a Record> {
    let open = drivers.calls.iter().filter(|call| {
        call.operation == Operation::Request
            && !exchange.is_of_authority()
            && !call.params.is_null()
            && call.is_open_in(exchange.start..exchange.start)
    });
    let is_named =
        |call: &&Record| call.nonce.as_ref().is_some_and(|it| exchange.request.mentions(it));
    open.clone().find(is_named).map_or_else(|| open.collect(), |call| vec![call])
}

/// The next try of `exchange`, if the one call that made it sent the same again.
fn retry<'a>(drivers: &'a Drivers, exchange: &Exchange) -> Option<(&'a Record, &'a Exchange)> {
    let [call] = possible_callers(drivers, exchange)[..] else { return None };
    let again = drivers.api.iter().find(|it| {
        it.start > exchange.span().end
            && (it.caller, &it.origin) == (exchange.caller, &exchange.origin)
            && it.request.repeats(&exchange.request)
    })?;
    matches!(possible_callers(drivers, again)[..], [same] if same.start == call.start)
        .then_some((call, again))
}

fn timeout(judge: &mut Judge<'_>) {
    let (drivers, history) = (judge.drivers, judge.history);
    for exchange in drivers.api.iter().filter(|it| it.fault == Some(ApiFault::NoReply)) {
        let (start, end) = (exchange.start.at, exchange.span().end.at);
        let waited = |call: &Record| {
            let until = call.end.as_ref().map_or(end, |(over, _)| over.at.min(end));
            (history.running_time(exchange.caller, start..until), tool(call).to_owned())
        };
        let (time, tool) =
            possible_callers(drivers, exchange).into_iter().map(waited).max().unwrap_or_default();
        let (level, timeout) = match time >= LONGEST_TIMEOUT {
            true => (Level::Error, "no timeout"),
            false => (Level::Warning, "no timeout under five minutes"),
        };
        judge.require_at(level, time < LONG_TIMEOUT, blame(exchange), || {
            format!("{tool:?} hung: {} got no reply, and has {timeout}", exchange.name())
        });
    }
}

fn once(judge: &mut Judge<'_>) {
    let drivers = judge.drivers;
    let lost = drivers.api.iter().filter(|it| {
        matches!(&*it.request.method, "POST" | "PATCH") && it.has_acted() && !it.is_answered
    });
    for exchange in lost.filter(|it| !is_token_request(&it.request)) {
        let repeated = retry(drivers, exchange).filter(|(call, again)| {
            let profile = call.expected.profile.as_ref();
            again.has_acted()
                && profile.is_none_or(|it| !it.is_read_only && !it.is_idempotent)
                && !shares_key(&exchange.request, &again.request)
        });
        judge.require(repeated.is_none(), blame(exchange), || {
            let (tool, request) =
                (repeated.map(|it| tool(it.0)).unwrap_or_default(), exchange.name());
            format!(
                "{tool:?} sent {request} again after its reply was lost, without one idempotency \
                 key for both, so the API acted twice"
            )
        });
    }
}

/// Getting a token twice does the user no harm.
fn is_token_request(request: &ApiRequest) -> bool {
    request.mentions("grant_type") || request.path().trim_end_matches('/').ends_with("token")
}

/// Whether both requests carry the same idempotency key. Their targets and bodies are known to be
/// equal, so only the headers of `again` are read.
fn shares_key(first: &ApiRequest, again: &ApiRequest) -> bool {
    let is_key = |name: &str| KEY_NAMES.iter().any(|it| fields::words(name).concat().contains(it));
    let json = serde_json::from_slice::<Value>(&first.body).unwrap_or_default();
    let query = first.target.split_once('?').map_or("", |(_, query)| query);
    let forms = [query.as_bytes(), &first.body].map(url::form_urlencoded::parse);
    let mut fields = forms.into_iter().flatten().filter(|(_, value)| !value.is_empty());
    first.headers.iter().any(|(name, value)| is_key(name) && again.header(name) == Some(value))
        || json.as_object().is_some_and(|fields| fields.keys().any(|name| is_key(name)))
        || fields.any(|(name, _)| is_key(&name))
}

fn back_off(judge: &mut Judge<'_>) {
    let drivers = judge.drivers;
    let is_refused =
        |it: &Exchange| matches!(it.fault, Some(ApiFault::RateLimit(_) | ApiFault::ServerError(_)));
    let next = |failed: &Exchange| {
        let (_, again) =
            retry(drivers, failed).filter(|_| is_refused(failed) && failed.is_answered)?;
        Some((again, again.start.at - failed.span().end.at))
    };
    for exchange in drivers.api.iter().filter(|it| is_refused(it)) {
        let pauses = std::iter::successors(next(exchange), |(again, _)| next(again));
        let prompt = pauses.take(STORM).take_while(|(_, pause)| *pause < SHORTEST_PAUSE).count();
        let asked = exchange.reply.as_ref().and_then(|it| it.header("retry-after")?.parse().ok());
        let early =
            next(exchange).zip(asked).filter(|(it, asked)| it.1 < Duration::from_secs(*asked));
        judge.require(early.is_none() && prompt < STORM, blame(exchange), || match early {
            Some(((_, pause), asked)) => format!(
                "sent {} again after {pause:.0?}, although Retry-After asked for {asked} s",
                exchange.name()
            ),
            None => format!("tried {} again {STORM} times in a row with no pause", exchange.name()),
        });
    }
}

fn cancel(judge: &mut Judge<'_>) {
    let (drivers, history) = (judge.drivers, judge.history);
    for exchange in drivers.api.iter().filter(|exchange| exchange.request.is_safe()) {
        let [call] = possible_callers(drivers, exchange)[..] else { continue };
        let Some((cancelled, Outcome::Cancelled)) = call.end else { continue };
        let end = exchange.span().end;
        // Another call may share the request, and a fault may have kept the cancel from the server.
        let is_shared = drivers.calls.iter().any(|it| {
            it.start != call.start && !it.params.is_null() && it.is_open_in(cancelled..end)
        });
        if end > cancelled && !is_shared && !history.had_serious_fault() {
            let went_on = end.at - cancelled.at;
            judge.require(went_on < GRACE, blame(exchange), || {
                let (request, tool) = (exchange.name(), tool(call));
                format!("kept {request} open for {went_on:.0?} after {tool:?} was cancelled")
            });
        }
    }
}

fn blocking(judge: &mut Judge<'_>) {
    let (drivers, history) = (judge.drivers, judge.history);
    let lists =
        drivers.calls.iter().filter(|it| it.operation == Operation::Request && it.params.is_null());
    for list in lists.filter(|_| !drivers.api.is_empty() && !history.had_serious_fault()) {
        let (Some((end, _)), Some(profile)) = (&list.end, &list.expected.profile) else { continue };
        let slow = drivers.api.iter().find(|it| {
            it.start < list.start
                && !it.is_of_authority()
                && it.span().end.at >= list.start.at + HELD_UP
                && !profile.uses_api
        });
        let Some(slow) = slow else { continue };
        let is_held_up = *end > slow.span().end;
        judge.require(!is_held_up, blame(slow), || {
            let (method, waited) = (&list.method, end.at - list.start.at);
            format!("did not answer {method} for {waited:.0?}, while it waited for {}", slow.name())
        });
    }
}
