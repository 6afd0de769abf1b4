//! Calls that fail with no excuse: who is to blame, and under which rule.
//!
//! Each is reported once, under the rule that says most about its cause. That is `call-completes`
//! when the run shows no more than that the call failed.

use std::time::Duration;

use sim_core::{Level, Node, ext};

use super::api_evidence::Evidence;
use super::circumstances::Circumstances;
use super::excuse::Excuse;
use super::trace::{CallTrace, Finder};
use crate::check::call::{Drivers, Operation, Outcome, Purpose, Record};
use crate::check::judge::{Blame, Judge};
use crate::check::{Reliability, wording};
use crate::wire::{Fate, Obstacle, SeenMessage, Side};

/// The rules under which a failed call is reported. The last names no cause.
pub(crate) const FAILED_CALL: [&str; 4] = [RECOVERS, ISOLATED, OVERLAP, COMPLETES];
pub(super) const RECOVERS: &str = "recovers-after-healing";
pub(super) const ISOLATED: &str = "clients-isolated";
pub(super) const OVERLAP: &str = "overlap-safe";
pub(super) const COMPLETES: &str = "call-completes";

/// A call that takes this much longer than its work has been held up.
const HELD_UP: Duration = Duration::from_secs(5);

/// What the run shows of why a call failed.
struct Cause {
    rule: &'static str,
    level: Level,
    /// Appended to the finding's message.
    evidence: String,
}

impl Cause {
    fn new(rule: &'static str, level: Level, evidence: impl Into<String>) -> Cause {
        Cause { rule, level, evidence: evidence.into() }
    }
}

/// Reports the failed calls that belong to the judge's rule, which is one of [`FAILED_CALL`].
pub(super) fn judge_failures(judge: &mut Judge<'_>) {
    let (drivers, rule) = (judge.drivers, judge.rule.id);
    let mut finder = Finder::new(judge.history);
    for call in &drivers.calls {
        let Some((end, outcome)) = &call.end else { continue };
        if matches!(call.operation, Operation::Cancel | Operation::Close) {
            continue;
        }
        judge.exercised = judge.exercised || exercises(rule, call, drivers);
        if rule == ISOLATED && *outcome == Outcome::Succeeded {
            judge_holdup(judge, &mut finder, call);
        }
        if matches!(outcome, Outcome::Succeeded | Outcome::Cancelled) {
            continue;
        }
        let trace = finder.trace(call, *end);
        let is_on_error_path = reliability(call) == Some(Reliability::ErrorPath);
        if is_on_error_path && trace.error_answer().is_some() {
            continue;
        }
        let circumstances = Circumstances::new(&trace);
        let culprit = culprit(drivers, &trace, outcome);
        let excuse = circumstances.excuse(drivers);
        let excuse = excuse.or(culprit.is_none().then_some(Excuse::TrustedParty));
        let cause = match excuse {
            Some(excuse) => {
                if rule == COMPLETES {
                    ext::excuse(excuse.name());
                }
                warning_despite_excuse(&trace, excuse, &drivers.calls)
            }
            None => Some(cause(&circumstances, drivers)),
        };
        let Some(cause) = cause.filter(|cause| cause.rule == rule) else { continue };
        let blame = trace.blame(culprit.unwrap_or(call.node), *end);
        judge.require_at(cause.level, false, blame, || {
            let failure = match outcome {
                Outcome::Failed(error) => format!("failed with {error}"),
                _ => format!("timed out after {:.0?}", end.at - call.start.at),
            };
            format!("{trace} {failure}{}{}", trace.whereabouts(), cause.evidence)
        });
    }
}

/// Whether `call` gives `rule` something to judge.
fn exercises(rule: &str, call: &Record, drivers: &Drivers) -> bool {
    let mut overlapping = drivers.calls.iter().filter(|other| other.overlaps(call));
    match rule {
        RECOVERS => call.purpose != Purpose::Workload,
        ISOLATED => overlapping.any(|other| other.node != call.node),
        OVERLAP => call.expected.profile.is_some() && overlapping.next().is_some(),
        _ => true,
    }
}

fn reliability(call: &Record) -> Option<Reliability> {
    call.expected.profile.as_ref().map(|profile| profile.reliability)
}

/// Who made a call fail. `None` if a trusted node did so on purpose.
fn culprit(drivers: &Drivers, trace: &CallTrace<'_>, outcome: &Outcome) -> Option<Node> {
    let (history, call) = (trace.history, trace.call);
    let is_trusted = |node: &Node| drivers.trusted.contains(node);
    let Some(trail) = trace.trail else { return Some(trace.in_the_way.unwrap_or(call.node)) };
    if let Some(answer) = trace.error_answer() {
        // A trusted node refuses only a bad request, so the request's sender is to blame.
        let sender = history[answer.request.message].sender();
        return Some(if is_trusted(&answer.origin) { sender } else { answer.origin });
    }
    let is_own = trace.request.is_some_and(|request| request.id == trail.request);
    let gave_up = *outcome != Outcome::TimedOut && call.operation != Operation::Program;
    match trail.fate {
        // Its polls were answered, but the task failed or went on and on.
        Fate::Answered | Fate::InTransit if &*history[trail.request].method == "tasks/get" => {
            Some(history[trail.request].hop.server)
        }
        // Nothing on the wire had told the caller to fail.
        Fate::Held if gave_up && is_own => Some(call.node),
        // The answer was still in transit at the timeout, so it was sent too late, unless delays
        // excuse that.
        Fate::InTransit if *outcome == Outcome::TimedOut => Some(
            history.response(&history[trail.request]).map_or(trail.holder, SeenMessage::sender),
        ),
        // The handshake goes on after its result, with a notification that may have been dropped.
        Fate::Answered if call.operation == Operation::Connect => {
            let own = history.exchanges.iter().filter(|it| it.hop.client == call.node);
            let mut dropped = own.filter(|it| {
                it.request.passage.sent > call.start
                    && it.status.is_none_or(|status| status >= 400)
                    && it.method == http::Method::POST
                    && it
                        .end
                        .is_some_and(|end| end.by == Side::Server && end.passage.sent < trace.until)
                    && it.request.passage.sent > trail.since
            });
            Some(dropped.next().map_or(trail.holder, |post| post.hop.server))
        }
        // A trusted node stalls only when its peer does not read its output, which includes stderr.
        Fate::Held if is_trusted(&trail.holder) => {
            Some(history[history[trail.request].message].sender())
        }
        Fate::Abandoned if is_trusted(&trail.holder) => None,
        _ => Some(trail.holder),
    }
}

/// The warning for a failure that has an excuse, and that its program's author should still hear of.
fn warning_despite_excuse(
    trace: &CallTrace<'_>,
    excuse: Excuse,
    calls: &[Record],
) -> Option<Cause> {
    let call = trace.call;
    let is_last_try = call.purpose == Purpose::Recheck { is_last_try: true };
    // A tool may rightly start to fail as the state changes, so warn only if its failures began
    // right after a cancel.
    let mut earlier = calls.iter().filter(|it| it.is_like(call) && it.start < call.start).rev();
    let last_unfailed = earlier.find(|it| !matches!(it.outcome(), Some(Outcome::Failed(_))));
    let broke_at_cancel = last_unfailed.is_some_and(|it| it.outcome() == Some(&Outcome::Cancelled));
    let warning = |rule, evidence| Some(Cause::new(rule, Level::Warning, evidence));
    match (excuse, call.outcome()?) {
        (Excuse::UpstreamLost, _) if is_last_try => {
            warning(RECOVERS, "; the session stays open and broken since a fault behind the proxy")
        }
        (Excuse::RateLimit, _) if is_last_try => {
            warning(RECOVERS, "; the limit did not lift while the client waited")
        }
        (Excuse::DependsOnState, _) if is_last_try && broke_at_cancel => warning(
            RECOVERS,
            "; it may depend on what other calls have written, but it has failed ever since a cancel",
        ),
        (Excuse::Busy | Excuse::DependsOnState, Outcome::Failed(text))
            if wording::names_exception(text) =>
        {
            warning(COMPLETES, "; that may be meant, but it reads like an uncaught exception")
        }
        (Excuse::UnusualArguments, Outcome::Failed(text)) if wording::names_exception(text) => {
            warning(COMPLETES, "; the arguments are unusual, but they fit the tool's schema")
        }
        _ => None,
    }
}

fn cause(circumstances: &Circumstances<'_>, drivers: &Drivers) -> Cause {
    let call = circumstances.trace.call;
    let known = || {
        other_client(circumstances)
            .or_else(|| overlap(circumstances.trace, &drivers.calls))
            .or_else(|| lasting_damage(circumstances, drivers))
    };
    if let Some(Evidence::SentTwice(refused)) =
        drivers.api_evidence(call, circumstances.trace.history)
    {
        let evidence = format!(
            "; two overlapping calls each sent the same {}, which the API accepts only once",
            refused.name()
        );
        return Cause::new(
            if drivers.names_causes { OVERLAP } else { COMPLETES },
            Level::Error,
            evidence,
        );
    }
    if met_size_limit(circumstances.trace) {
        let evidence =
            "; it had been sent a message of over 64 KiB, and may have a limit on purpose";
        return Cause::new(COMPLETES, Level::Warning, evidence);
    }
    // A tool that failed in the survey needs no fault and no other call to fail.
    let can_tell = drivers.names_causes
        && call.operation != Operation::Program
        && reliability(call) != Some(Reliability::Broken)
        && !call.expected.has_unusual_arguments;
    can_tell.then(known).flatten().unwrap_or(Cause::new(COMPLETES, Level::Error, ""))
}

/// MCP sets no size that a client must accept, so one may give up on a large message and say so.
fn met_size_limit(trace: &CallTrace<'_>) -> bool {
    const COMMON_LIMIT: usize = 64 << 10;
    let client = trace.call.node;
    let is_large =
        |it: &SeenMessage| it.receiver() == client && it.json.to_string().len() > COMMON_LIMIT;
    trace.call.operation == Operation::Program
        && trace.trail.is_none_or(|trail| trail.holder == client)
        && trace.history.messages.iter().any(is_large)
        && !wording::is_about_encoding(&sim_net::process::output(client))
}

/// The cause `recovers-after-healing`, if the call failed after an earlier fault or cancel was
/// over.
fn lasting_damage(circumstances: &Circumstances<'_>, drivers: &Drivers) -> Option<Cause> {
    let (call, calls) = (circumstances.trace.call, &drivers.calls);
    let is_later_answer = circumstances.trace.error_answer().is_some_and(|answer| {
        !circumstances.trace.history.is_proxy(answer.origin)
            && circumstances.obstacles().any(|obstacle| obstacle.destroys)
    });
    // A server that fails even the last probe has stopped altogether, which `call-completes` says.
    let is_down = calls.iter().any(|probe| {
        probe.is_afresh
            && probe.purpose == Purpose::Workload
            && probe.outcome() != Some(&Outcome::Succeeded)
    });
    // A timeout with no fault is itself the bug, not trouble to recover from, unless a cancel or a
    // close came before it.
    let has_timed_out =
        |it: &Record| it.outcome() == Some(&Outcome::TimedOut) && it.start < call.start;
    if calls.iter().any(has_timed_out) && !circumstances.trace.history.had_serious_fault() {
        let was_cancelled = |it: &Record| it.outcome() == Some(&Outcome::Cancelled);
        calls
            .iter()
            .take_while(|it| !has_timed_out(it))
            .find(|it| was_cancelled(it) || it.operation == Operation::Close)?;
    }
    let is_after = call.purpose != Purpose::Workload
        || (is_later_answer && call.operation == Operation::Request && !is_down);
    let trouble = circumstances.earlier_trouble(drivers).filter(|_| is_after)?;
    let session = if call.is_afresh { ", even on a new session" } else { "" };
    let evidence = format!("; it has not recovered from {trouble} earlier in the run{session}");
    Some(Cause::new(RECOVERS, Level::Error, evidence))
}

/// The cause `overlap-safe`, if the call overlapped another, and its tool worked alone both in the
/// survey and later in this run.
fn overlap(trace: &CallTrace<'_>, calls: &[Record]) -> Option<Cause> {
    let (call, answer) = (trace.call, trace.error_answer()?);
    let Some(Outcome::Failed(text)) = call.outcome() else { return None };
    // A tool that sends requests to the client may have failed in a race with the session's streams
    // instead.
    call.expected.profile.as_ref().filter(|profile| !profile.asks_client)?;
    let other = calls.iter().find(|other| other.overlaps(call))?;
    let works_alone = |later: &Record| {
        later.is_like(call)
            && later.start > trace.until
            && later.outcome() == Some(&Outcome::Succeeded)
    };
    if !calls.iter().any(works_alone) {
        return None;
    }
    // A correct server may turn down the later of two calls, in any words.
    let may_be_refusal = other.start < call.start
        && !answer.is_internal()
        && !wording::names_exception(text)
        && other.end.as_ref().is_none_or(|(end, _)| *end > trace.until);
    let level = if may_be_refusal { Level::Warning } else { Level::Error };
    let name = other.name.as_deref().unwrap_or(&other.method);
    let evidence = format!("; it works alone, and here it overlapped a call of {name:?}");
    Some(Cause::new(OVERLAP, level, evidence))
}

/// The cause `clients-isolated`, if another client's cancel, new session or slow link explains the
/// failure.
fn other_client(circumstances: &Circumstances<'_>) -> Option<Cause> {
    let trace = circumstances.trace;
    let (history, request) = (trace.history, trace.request?);
    let opened = history.opened(&history[request.session])?;
    let by_others = history.messages.iter().filter(|message| {
        (message.from, message.hop.server) == (Side::Client, request.hop.server)
            && message.sender() != trace.call.node
            && message.passage.sent < trace.until
    });
    let id = &history[request.message].json["id"];
    let same_id = by_others.clone().find(|message| {
        message.is("notifications/cancelled")
            && message.params()["requestId"] == *id
            && message.passage.delivered > Some(trace.call.start)
    });
    let was_thrown_out = history[request.session].end.is_some_and(|end| {
        end.by == Side::Server && !end.injected && end.passage.sent < trace.until
    });
    let newcomer = by_others.clone().find(|message| {
        was_thrown_out && message.is("initialize") && message.passage.delivered > Some(opened)
    });
    let evidence = if let Some(cancel) = same_id {
        format!("; {} had cancelled a call of its own with the same id", cancel.sender().name())
    } else if let Some(initialize) = newcomer {
        format!("; the session ended when {} connected", initialize.sender().name())
    } else {
        format!("; meanwhile the link of {} was slow", slow_neighbour(circumstances)?.name())
    };
    Some(Cause::new(ISOLATED, Level::Error, evidence))
}

/// Another client of the call's server whose link was blocked for most of the call's time.
fn slow_neighbour(circumstances: &Circumstances<'_>) -> Option<Node> {
    let trace = circumstances.trace;
    // Only a survey shows that the call is prompt by itself.
    trace.call.expected.profile.as_ref()?;
    let (history, server) = (trace.history, trace.request?.hop.server);
    let spare = (trace.until.at - trace.call.start.at).saturating_sub(trace.call.work);
    let others = history.hops.iter().filter(|hop| hop.server == server).map(|hop| hop.client);
    others.filter(|&other| other != trace.call.node && spare >= HELD_UP).find(|&other| {
        let blocks = |obstacle: &Obstacle| obstacle.touches(other) && !obstacle.destroys;
        history.obstructed(trace.call.start..trace.until, blocks) >= spare / 10 * 9
    })
}

/// Warns of a call that succeeded only once another client's link was clear again.
fn judge_holdup<'a>(judge: &mut Judge<'a>, finder: &mut Finder<'a>, call: &'a Record) {
    let Some((end, _)) = call.end else { return };
    if end.at - call.start.at < call.work + HELD_UP {
        return;
    }
    let trace = finder.trace(call, end);
    let circumstances = Circumstances::new(&trace);
    let neighbour = slow_neighbour(&circumstances).filter(|_| circumstances.delay() < HELD_UP / 5);
    if let Some((neighbour, request)) = neighbour.zip(trace.request) {
        let blame: Blame = trace.blame(request.hop.server, end);
        judge.require_at(Level::Warning, false, blame, || {
            let waited = end.at - call.start.at;
            format!("{trace} waited {waited:.0?}, while the link of {} was slow", neighbour.name())
        });
    }
}
