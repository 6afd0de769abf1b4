//! `no-crash`, for programs that exit, and `no-flood`.

use sim_core::Node;

use crate::check::call::{Operation, Outcome};
use crate::check::judge::{Blame, Judge};
use crate::wire::{Exit, ExitCause, History, Session, Side};

pub(super) fn no_crash(judge: &mut Judge<'_>) {
    let history = judge.history;
    for exit in &history.exits {
        let is_judged_as_call = judge.drivers.programs.iter().any(|(node, _)| *node == exit.node);
        let Some(status) = exit.status.filter(|_| !is_judged_as_call) else { continue };
        let served = history.sessions.iter().filter(|session| session.hop.server == exit.node);
        let crashed = match exit.cause {
            ExitCause::Failed => is_reportable(judge, exit),
            ExitCause::Finished => served.clone().any(|session| is_busy(history, session, exit)),
            ExitCause::Signalled | ExitCause::Injected => false,
        };
        let holds = !crashed
            || served.clone().any(|session| had_pipes_closed(history, session, exit))
            || follows_a_fault(history, exit);
        judge.require(holds, Blame::node(exit.node, exit.stamp), || match exit.cause {
            ExitCause::Finished => format!("left with {status} while requests were waiting"),
            _ => format!("died with {status}"),
        });
    }
}

/// Whether a failed exit is a finding. It is for a client or a server, even one that died before
/// its first message, but not for a helper process that a program spawned.
fn is_reportable(judge: &Judge<'_>, exit: &Exit) -> bool {
    let speaks = judge
        .history
        .sessions
        .iter()
        .any(|session| [session.hop.client, session.hop.server].contains(&exit.node));
    let never_connected = judge.drivers.calls.iter().any(|call| {
        let failed = call
            .end
            .as_ref()
            .is_some_and(|(end, outcome)| *end > exit.stamp && *outcome != Outcome::Succeeded);
        call.operation == Operation::Connect
            && Some(call.node) == exit.parent
            && call.start < exit.stamp
            && failed
    });
    speaks || never_connected || exit.parent.is_none()
}

fn is_busy(history: &History, session: &Session, exit: &Exit) -> bool {
    history.all(&session.requests).any(|request| {
        let read = history[request.message].passage.read.is_some_and(|read| read < exit.stamp);
        let is_open = match history.exchange_of(request) {
            Some(post) => post
                .end
                .is_none_or(|end| end.passage.sent.at >= exit.stamp.at && end.by == Side::Server),
            None => true,
        };
        let is_waiting = request.responses.is_empty() && request.cancels.is_empty();
        read && is_open
            && is_waiting
            && request.from == Side::Client
            && &*request.method != "subscriptions/listen"
    })
}

/// Whether the server's pipes had been closed before its exit, by its parent or by a fault.
fn had_pipes_closed(history: &History, session: &Session, exit: &Exit) -> bool {
    let closes = session.connection.into_iter().flat_map(|pipes| history[pipes].closed).flatten();
    closes.into_iter().any(|end| {
        (end.by == Side::Client || end.injected)
            && end.passage.delivered.unwrap_or(end.passage.sent) < exit.stamp
    })
}

/// Whether a fault explains the exit. A client or a stdio bridge may exit when it loses its server.
/// A proxy that listens on a port may exit only when it loses a stdio child.
fn follows_a_fault(history: &History, exit: &Exit) -> bool {
    let on_stdio = history
        .sessions
        .iter()
        .any(|session| session.hop.server == exit.node && session.connection.is_some());
    let upstream = history.sessions.iter().filter(|session| session.hop.client == exit.node);
    let is_client = upstream.count() > 0 && (on_stdio || !history.is_proxy(exit.node));
    let broken = history
        .obstacles
        .iter()
        .any(|obstacle| obstacle.destroys && obstacle.span.start <= exit.stamp.time());
    // A long delay may time out the handshake without which it cannot start.
    let held_up = history
        .obstacles
        .iter()
        .any(|it| it.is_serious() && it.touches(exit.node) && it.span.start <= exit.stamp.time());
    lost_child(history, exit)
        || is_client && broken
        || on_stdio && never_got_through(history, exit.node) && (broken || held_up)
}

/// Whether a fault had ended one of the stdio servers of the program that exited.
pub(super) fn lost_child(history: &History, exit: &Exit) -> bool {
    history.sessions.iter().filter(|session| session.hop.client == exit.node).any(|session| {
        session.connection.is_some()
            && session.end.is_some_and(|end| end.injected && end.passage.sent < exit.stamp)
    })
}

/// Whether `node` dialled out and never sent a result. It may be a bridge that never reached its
/// upstream, which the wire cannot tell from a server.
fn never_got_through(history: &History, node: Node) -> bool {
    let dialled = history.hops.iter().any(|hop| hop.client == node)
        || history.failed_dials.iter().any(|(dialler, _)| *dialler == node);
    let mut sent = history.messages.iter().filter(|message| message.sender() == node);
    dialled && sent.all(|message| message.json.get("result").is_none())
}

pub(super) fn no_flood(judge: &mut Judge<'_>) {
    let history = judge.history;
    match &history.flood {
        Some((party, limit)) => {
            judge.require(false, Blame::node(*party, history.end), || limit.clone())
        }
        None => judge.exercised |= !history.messages.is_empty(),
    }
}
