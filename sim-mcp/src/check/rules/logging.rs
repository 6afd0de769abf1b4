//! Log messages: at which level, and for which request.

use std::collections::BTreeMap;

use serde_json::Value;
use sim_core::Level;

use super::evidence::{carrier, is_stateful, meta_of, quote, subject};
use super::subscriptions::{notifications, settled};
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, HANDSHAKE_ERA, Party, Rule, STATELESS_ERA, Source, Transports, V2026_07_28,
};
use crate::message::meta;
use crate::wire::{History, Kind, Request, SeenMessage};

const PAGE: Source = Source::Spec("server/utilities/logging");
const LOG: &str = "notifications/message";

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "log-level-honoured",
        level: Level::Warning,
        revisions: HANDSHAKE_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "Once it has accepted `logging/setLevel`, a server sends no logs below that level.",
        check: Check::By(level_honoured),
    },
    Rule {
        id: "log-only-on-request",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "A stateless server logs only for a request that set a log level, on that request's \
                 stream and before its response.",
        check: Check::By(only_on_request),
    },
];

fn severity(level: &Value) -> Option<usize> {
    let rising = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    rising.iter().position(|name| level == name)
}

fn level_honoured(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in judge.sessions().filter(|session| is_stateful(session)) {
        // The level in force with the response that confirmed it. Overlapping requests may take
        // effect in any order, and so leave it unknown.
        let mut current: Option<(&Value, &SeenMessage)> = None;
        let (mut pending, mut overlapped) = (0_usize, false);
        for message in history.all(&session.messages).filter(|it| it.replay_of.is_none()) {
            match (message.method(), message.kind, current) {
                (Some("logging/setLevel"), Kind::Request, _) => {
                    (current, overlapped) = (None, pending > 0);
                    pending += 1;
                }
                (Some("logging/setLevel"), Kind::Response, _) => {
                    pending = pending.saturating_sub(1);
                    let accepted = !overlapped && message.json["result"].is_object();
                    let request = subject(history, message).filter(|_| accepted);
                    current = request.map(|it| (&history[it.message].params()["level"], message));
                }
                (Some(LOG), _, Some((set, response))) if message.revision != Some(V2026_07_28) => {
                    let level = &message.params()["level"];
                    let holds = severity(level).is_none_or(|it| Some(it) >= severity(set))
                        || !settled(history, response, message);
                    judge.require(holds, message.blame(), || {
                        let (level, set) = (quote(level), quote(set));
                        format!("a log at the level {level} was sent, though {set} is set")
                    });
                }
                _ => {}
            }
        }
    }
}

fn wants_logs(history: &History, request: &Request) -> bool {
    !meta_of(&history[request.message], meta::LOG_LEVEL).is_null()
}

fn only_on_request(judge: &mut Judge<'_>) {
    let history = judge.history;
    let end = |request| history.response(request).map_or(usize::MAX, |response| response.id.0);
    // On stdio any open request that asked may be the source, so the last to end decides.
    let mut asking = judge.requests().filter(|request| wants_logs(history, request)).peekable();
    let mut open_until = BTreeMap::new();
    // A log on a subscription breaks another rule.
    for (log, _) in notifications(judge).into_iter().filter(|(it, on)| it.is(LOG) && on.is_none()) {
        while let Some(request) = asking.next_if(|request| request.message < log.id) {
            let until = open_until.entry(request.session).or_insert(0);
            *until = end(request).max(*until);
        }
        let holds = match carrier(history, log) {
            Some(post) => {
                let mut requests = history.all(&post.posted).filter_map(|it| subject(history, it));
                requests.any(|request| wants_logs(history, request) && end(request) > log.id.0)
            }
            None => open_until.get(&log.session).is_some_and(|until| *until > log.id.0),
        };
        judge.require(holds, log.blame(), || {
            "a log was sent for no open request that had asked for logs".to_owned()
        });
    }
}
