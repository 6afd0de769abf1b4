//! Tasks. Polls may overtake each other, so two states are compared only if the client had the first
//! before it asked for the second.

use std::time::Duration;

use serde_json::Value;
use sim_core::Level;

use super::evidence::{first_cancel, name, sender_knew};
use crate::check::judge::Judge;
use crate::check::rule::{Check, Party, Rule, Source, Transports, V2025_11_25, V2026_07_28};
use crate::message::{RpcError, meta};
use crate::task::{self, RELATED};
use crate::wire::{History, Request, SeenMessage};

const STATES: [&str; 5] = ["working", "input_required", "completed", "failed", "cancelled"];

const fn rule(
    id: &'static str,
    party: Party,
    reason: &'static str,
    check: fn(&mut Judge<'_>),
) -> Rule {
    Rule {
        id,
        level: Level::Error,
        revisions: V2025_11_25..=V2026_07_28,
        party,
        transports: Transports::All,
        source: Source::Spec("basic/utilities/tasks"),
        reason,
        check: Check::By(check),
    }
}

pub(super) const RULES: &[Rule] = &[
    rule(
        "task-negotiated",
        Party::Any,
        "In 2025-11-25 a call asks for a task only of a server that has declared them. A server \
         answers with a task only if the call asked for one, or declared the extension.",
        negotiated,
    ),
    rule(
        "task-well-formed",
        Party::Server,
        "A task has an id of its own, a known status, both timestamps and a time to live. With the \
         extension, a poll holds the result, the error or the questions that its status implies.",
        well_formed,
    ),
    rule(
        "task-stays-final",
        Party::Server,
        "A task that has completed, failed or been cancelled keeps that status, and `tasks/result` \
         is not answered before it has one.",
        stays_final,
    ),
    rule(
        "task-found",
        Party::Server,
        "From the moment that a task is announced until its time to live is over, `tasks/get` finds it.",
        found,
    ),
    Rule {
        revisions: V2025_11_25..=V2025_11_25,
        ..rule(
            "task-cancel-answered",
            Party::Server,
            "`tasks/cancel` returns the task as cancelled, or -32602 if it had ended already.",
            cancel_answered,
        )
    },
    Rule {
        revisions: V2025_11_25..=V2025_11_25,
        ..rule(
            "task-result-related",
            Party::Server,
            "The answer to `tasks/result` names its task in `_meta`, since nothing else in it does.",
            result_related,
        )
    },
];

/// A request that began a task or was about one, with its answer.
struct TaskAnswer<'a> {
    request: &'a Request,
    answer: &'a SeenMessage,
    id: &'a Value,
    /// The task as the answer describes it, or null.
    task: &'a Value,
    is_creation: bool,
}

impl TaskAnswer<'_> {
    /// Whether the client had this answer when it sent the request of `later`, about the same task.
    fn precedes(&self, later: &TaskAnswer<'_>, history: &History) -> bool {
        let asked = history[later.request.message].passage.sent;
        (self.id, self.request.hop) == (later.id, later.request.hop)
            && (self.is_stateless() || self.request.session == later.request.session)
            && self.answer.passage.delivered.is_some_and(|had| had < asked)
    }

    fn is_stateless(&self) -> bool {
        self.request.revision.is_some_and(|revision| revision.is_stateless())
    }

    /// Whether it shows that the task has ended.
    fn is_final(&self) -> bool {
        let has_result =
            &*self.request.method == "tasks/result" && self.answer.json.get("result").is_some();
        has_result || task::is_final(&self.task["status"])
    }
}

fn task_answers<'a>(judge: &Judge<'a>) -> Vec<TaskAnswer<'a>> {
    let history = judge.history;
    let task_answer = |request: &'a Request| {
        let answer = history.response(request)?;
        let (result, asked) =
            (&answer.json["result"], &history[request.message].params()["taskId"]);
        let (id, task, is_creation) = match &*request.method {
            "tools/call" => task::created(result).map(|task| (&task["taskId"], task, true))?,
            "tasks/get" | "tasks/cancel" => (asked, result, false),
            "tasks/result" => (asked, &Value::Null, false),
            _ => return None,
        };
        Some(TaskAnswer { request, answer, id, task, is_creation })
    };
    judge.requests().filter_map(task_answer).collect()
}

fn negotiated(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|request| &*request.method == "tools/call") {
        let (message, is_stateless) =
            (&history[request.message], request.revision == Some(V2026_07_28));
        let asks = match is_stateless {
            true => task::has_extension(&message.params()["_meta"][meta::CAPABILITIES]),
            false => message.params()["task"].is_object(),
        };
        let handshake =
            history[request.session].initialize.and_then(|it| history.response(&history[it]));
        if let Some(handshake) = handshake.filter(|_| asks && !is_stateless) {
            let is_declared = task::takes_tool_calls(&handshake.json["result"]["capabilities"]);
            judge.require(is_declared, message.blame(), || {
                "asked for a task, although the server has not declared tasks for tool calls".into()
            });
        }
        // An ordinary result may have a field called `task`.
        let is_task = |it: &&SeenMessage| {
            task::created(&it.json["result"]).is_some_and(|it| it["taskId"].is_string())
        };
        if let Some(answer) = history
            .response(request)
            .filter(is_task)
            .filter(|it| it.json["result"]["content"].is_null())
        {
            judge.require(asks, answer.blame(), || {
                "answered with a task, which the call did not allow".into()
            });
        }
    }
}

fn well_formed(judge: &mut Judge<'_>) {
    let all = task_answers(judge);
    let described = all.iter().enumerate().filter(|(_, it)| it.task.is_object());
    for (index, seen) in
        described.filter(|(_, it)| it.is_creation || &*it.request.method == "tasks/get")
    {
        let (task, is_stateless) = (seen.task, seen.is_stateless());
        let status = task["status"].as_str().unwrap_or_default();
        let detail = match status {
            _ if seen.is_creation || !is_stateless => None,
            "completed" => Some("result"),
            "failed" => Some("error"),
            "input_required" => Some("inputRequests"),
            _ => None,
        };
        let needed =
            ["taskId", "createdAt", "lastUpdatedAt", if is_stateless { "ttlMs" } else { "ttl" }];
        let missing = needed.into_iter().chain(detail).find(|name| task.get(name).is_none());
        let is_reused = seen.is_creation
            && !judge.history.had_serious_fault()
            && all[..index].iter().any(|it| {
                it.is_creation && (it.id, it.request.session) == (seen.id, seen.request.session)
            });
        let problem = match missing {
            Some(name) => Some(format!("described a task that is {status:?} without `{name}`")),
            None if !STATES.contains(&status) => Some(format!("gave a task the status {status:?}")),
            None => is_reused.then(|| format!("gave two tasks the id {}", seen.id)),
        };
        judge.require(problem.is_none(), seen.answer.blame(), || problem.unwrap_or_default());
    }
}

fn stays_final(judge: &mut Judge<'_>) {
    let (history, all) = (judge.history, task_answers(judge));
    for seen in all.iter().filter(|it| !it.is_creation && it.task["status"].is_string()) {
        let ended = all.iter().filter(|it| it.is_final() && it.precedes(seen, history));
        for earlier in ended.filter(|_| !history.lost_state_before(seen.answer.passage.sent)) {
            let (was, is) = (&earlier.task["status"], &seen.task["status"]);
            judge.require(
                was == is || (was.is_null() && task::is_final(is)),
                seen.answer.blame(),
                || match was {
                    Value::Null => format!("answered tasks/result for a task that was still {is}"),
                    _ => format!("moved a task from {was} to {is}"),
                },
            );
        }
    }
}

fn found(judge: &mut Judge<'_>) {
    let (history, all) = (judge.history, task_answers(judge));
    for poll in all.iter().filter(|it| &*it.request.method == "tasks/get") {
        let Some(creation) = all.iter().find(|it| it.is_creation && it.precedes(poll, history))
        else {
            continue;
        };
        let life = creation.task["ttl"].as_u64().or(creation.task["ttlMs"].as_u64());
        let answered = poll.answer.passage.sent;
        let age = answered.at - history[creation.request.message].passage.sent.at;
        let is_cancel = |it: &Request| {
            &*it.method == "tasks/cancel" && history[it.message].params()["taskId"] == *poll.id
        };
        let may_be_gone = life.is_some_and(|life| age >= Duration::from_millis(life))
            || poll.request.session != creation.request.session
            || history.requests.iter().any(is_cancel)
            || history.lost_state_before(answered);
        let is_unknown = poll.answer.json["error"]["code"] == RpcError::INVALID_PARAMS;
        judge.require(!is_unknown || may_be_gone, poll.answer.blame(), || {
            format!("did not know a task {age:.0?} after it had announced it")
        });
    }
}

fn cancel_answered(judge: &mut Judge<'_>) {
    let (history, all) = (judge.history, task_answers(judge));
    for cancel in
        all.iter().filter(|it| &*it.request.method == "tasks/cancel" && it.task.is_object())
    {
        let had_ended = all.iter().any(|it| it.is_final() && it.precedes(cancel, history))
            && !history.lost_state_before(cancel.answer.passage.sent);
        let status = &cancel.task["status"];
        judge.require(
            !had_ended && status == "cancelled",
            cancel.answer.blame(),
            || match had_ended {
                true => "accepted the cancel of a task that had ended".into(),
                false => format!("answered a cancel with the task as {status}"),
            },
        );
    }
}

fn result_related(judge: &mut Judge<'_>) {
    for seen in task_answers(judge).iter().filter(|it| &*it.request.method == "tasks/result") {
        if let Some(result) = seen.answer.json.get("result") {
            judge.require(
                result["_meta"][RELATED]["taskId"] == *seen.id,
                seen.answer.blame(),
                || format!("answered tasks/result without its task in _meta[{RELATED:?}]"),
            );
        }
    }
}

/// Judges `cancel-not-task`, which the catalogue lists among the rules of cancellation.
pub(super) fn cancel_not_task(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in judge.requests().filter(|it| history[it.message].params()["task"].is_object()) {
        let Some(cancel) = first_cancel(history, request) else { continue };
        // Until it has the task's id, a requester has no other way to cancel.
        let created = history.response(request).filter(|it| it.json["result"]["task"].is_object());
        // A cancel that was refused, as with 401, is resent unchanged, so it may predate the task's
        // id.
        let since_call = history[request.message].passage.sent..cancel.passage.sent;
        let mut refused = history.turned_away(cancel.hop, "notifications/cancelled");
        let is_repeated = refused.any(|it| since_call.contains(&it.request.passage.sent));
        let knew = !is_repeated
            && created.is_some_and(|it| sender_knew(history, &history.arrival(it), cancel));
        // The response may still be in the client's buffer. An earlier request about the task
        // proves that the client had processed it.
        let id = created.map(|created| &created.json["result"]["task"]["taskId"]);
        let has_shown = history.messages.iter().any(|it| {
            it.hop == cancel.hop
                && it.id < cancel.id
                && it.params().get("taskId") == id
                && it.from == cancel.from
        });
        let level = if has_shown { Level::Error } else { Level::Warning };
        judge.require_at(level, !knew, cancel.blame(), || {
            format!(
                "the task of {} was cancelled by a notification",
                name(&history[request.message])
            )
        });
    }
}
