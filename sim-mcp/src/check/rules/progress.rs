//! Progress tokens and notifications.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_core::Level;

use super::evidence::{
    PROGRESS, follows, has_one_client, is_posted, is_stateful, is_task, may_refer_elsewhere,
    meta_of, name, quote, was_open,
};
use crate::check::judge::Judge;
use crate::check::rule::{Check, EVERY_REVISION, Party, Rule, Source, Transports};
use crate::message::{Id, meta};
use crate::wire::{History, Request, Side};

const PAGE: Source = Source::Spec("basic/utilities/progress");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "progress-token-unique",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "A progress token is a string or an integer that none of its sender's other active \
                 requests has. Nothing else ties progress to a request.",
        check: Check::By(token_unique),
    },
    Rule {
        id: "progress-token-known",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "Progress names a token that one of the peer's requests supplied, with the same \
                 JSON type. Otherwise it reaches no caller, or the wrong one.",
        check: Check::By(token_known),
    },
    Rule {
        id: "progress-increases",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "Each progress value is greater than the one before it for that token, even when \
                 the total is unknown.",
        check: Check::By(increases),
    },
    Rule {
        id: "progress-stops",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: PAGE,
        reason: "No progress follows the response, because the requester has by then forgotten the \
                 token or given it to another request.",
        check: Check::By(stops),
    },
];

fn token<'a>(history: &'a History, request: &Request) -> &'a Value {
    meta_of(&history[request.message], meta::PROGRESS_TOKEN)
}

fn token_unique(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions() {
        let one_sender = [has_one_client(history, session), is_stateful(session)];
        let mut latest = BTreeMap::new();
        for request in history.all(&session.requests) {
            let (message, token) = (&history[request.message], token(history, request));
            if token.is_null() {
                continue;
            }
            let is_integer = token.as_f64().is_some_and(|number| number.fract() == 0.0);
            judge.require(token.is_string() || is_integer, message.blame(), || {
                format!("{} has the progress token {}", name(message), quote(token))
            });
            // A proxy may still hold a POST that its client has lost.
            let relayed = is_posted(message) && history.is_proxy(message.sender());
            let key = Id::from_value(token).filter(|_| one_sender[request.from as usize]);
            let earlier = key.and_then(|key| latest.insert((request.from, key), request));
            let rival = earlier.filter(|earlier| {
                earlier.cancels.is_empty()
                    && history[earlier.message].json != message.json
                    && was_open(history, earlier, message.passage.sent)
            });
            judge.require(rival.is_none() || relayed, message.blame(), || {
                let token = quote(token);
                format!("{} takes the progress token {token} of an active request", name(message))
            });
        }
    }
}

fn token_known(judge: &mut Judge<'_>) {
    let history = judge.history;
    for message in judge.messages().filter(|message| message.is(PROGRESS)) {
        let holds = message.request.is_some() || may_refer_elsewhere(history, message);
        judge.require(holds, message.blame(), || {
            let token = quote(&message.params()["progressToken"]);
            format!("progress names the token {token}, which no request supplied")
        });
    }
}

/// The requests with progress that is surely their own. After a cancel its token may be taken
/// again, while the first request's progress is still coming.
fn reported<'a>(judge: &Judge<'a>) -> Vec<&'a Request> {
    let history = judge.history;
    let mut abandoned = BTreeSet::<(_, Side, _)>::new();
    let with_token = judge.requests().filter(|request| {
        let Some(token) = Id::from_value(token(history, request)) else { return false };
        let key = (request.session, request.from, token);
        let is_sure = !abandoned.contains(&key);
        if !request.cancels.is_empty() {
            abandoned.insert(key);
        }
        is_sure && !request.progress.is_empty()
    });
    with_token.collect()
}

fn increases(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in reported(judge) {
        let reports = history.all(&request.progress);
        for (earlier, later) in reports.clone().zip(reports.skip(1)) {
            let (from, to) = (&earlier.params()["progress"], &later.params()["progress"]);
            let holds = to.as_f64() > from.as_f64() || !follows(history, earlier, later);
            judge.require(holds, later.blame(), || {
                let (from, to) = (quote(from), quote(to));
                format!("progress of {} went from {from} to {to}", name(&history[request.message]))
            });
        }
    }
}

fn stops(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in reported(judge).into_iter().filter(|request| !is_task(history, request)) {
        let Some(response) = history.response(request) else { continue };
        for report in history.all(&request.progress) {
            judge.require(!follows(history, response, report), report.blame(), || {
                format!("progress was sent after {}", name(response))
            });
        }
    }
}
