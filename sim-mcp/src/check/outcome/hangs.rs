//! `call-settles`: every operation of a client returns.

use std::time::Duration;

use sim_core::Node;
use sim_net::process::ExitStatus;

use super::circumstances::Circumstances;
use super::trace::Finder;
use crate::check::call::{Operation, Outcome, Record};
use crate::check::judge::Judge;
use crate::wire::{ExitCause, Fate, History, Side, Stamp, Trail, Transport};

/// How long past its deadline a call may take to clean up.
const CLEAN_UP: Duration = Duration::from_secs(10);

/// The record for a client that notes no calls: its whole life is one call, which succeeds if it
/// exits with `expected`.
pub(in crate::check) fn life(history: &History, node: Node, expected: ExitStatus) -> Record {
    let mut record = Record::new(node, Operation::Program, "exit", Stamp::default());
    record.end = history.exit_after(node, record.start).map(|exit| {
        let outcome = match (exit.cause, exit.status) {
            (ExitCause::Injected | ExitCause::Signalled, _) => Outcome::Cancelled,
            (_, Some(status)) if status != expected => {
                Outcome::Failed(format!("{status} instead of {expected}"))
            }
            _ => Outcome::Succeeded,
        };
        (exit.stamp, outcome)
    });
    record
}

pub(super) fn settles(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut finder = Finder::new(history);
    for call in &judge.drivers.calls {
        let until = call.end.as_ref().map_or(history.end, |(end, _)| *end);
        let died = history.exit_after(call.node, call.start).is_some_and(|exit| exit.stamp < until);
        let ran = history.running_time(call.node, call.start.at..until.at);
        let late = call.deadline.filter(|deadline| ran > deadline.saturating_add(CLEAN_UP));
        if died || call.end.is_some() && late.is_none() {
            judge.exercised = true;
            continue;
        }
        let trace = finder.trace(call, until);
        let calm_since = Circumstances::new(&trace).last_obstacle().max(trace.last_sign_of_life());
        let overdue =
            until.time().saturating_sub(calm_since) >= judge.patience.saturating_add(call.work);
        let culprit = trace.trail.filter(|trail| late.is_none() && owes_the_caller(judge, *trail));
        let blame = trace.blame(culprit.map_or(call.node, |trail| trail.holder), until);
        judge.require(late.is_none() && !overdue && !judge.drivers.stuck, blame, || match late {
            Some(deadline) => {
                format!("{trace} was still waiting {ran:.0?} into its deadline of {deadline:?}")
            }
            None if call.operation == Operation::Program => {
                format!("{trace} never exited{}", trace.whereabouts())
            }
            None => format!("{trace} never returned{}", trace.whereabouts()),
        });
    }
}

/// Whether the party that last held the request is to blame for a hang. If the caller was told of a
/// failure, or its request was lost, the caller is to blame for waiting on.
fn owes_the_caller(judge: &Judge<'_>, trail: Trail) -> bool {
    let history = judge.history;
    let session = &history[history[trail.request].session];
    let owes = match trail.fate {
        Fate::Held => !history.may_have_lost_traffic(trail),
        // To accept a resumption is to promise an answer, whatever else was lost.
        Fate::NotReplayed | Fate::Broken | Fate::Answered => true,
        Fate::Abandoned => {
            session.transport == Transport::Streamable
                && session.end.is_some_and(|end| end.by == Side::Server)
        }
        Fate::InTransit | Fate::Refused(_) | Fate::Rejected => false,
    };
    owes && !judge.drivers.trusted.contains(&trail.holder)
}
