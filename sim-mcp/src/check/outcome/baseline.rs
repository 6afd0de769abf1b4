//! `back-to-baseline`: streams, sessions and child processes are released once the clients close.

use std::collections::BTreeMap;
use std::time::Duration;

use sim_core::Node;

use crate::check::call::Operation;
use crate::check::judge::{Blame, Judge};
use crate::wire::{History, Session, Stamp};

/// How long a party may take to release them after the last close.
pub(in crate::check) const RELEASE: Duration = Duration::from_secs(60);

pub(super) fn back_to_baseline(judge: &mut Judge<'_>) {
    let history = judge.history;
    let Some(closed) = all_closed(judge) else { return };
    let bound = RELEASE.min(judge.patience);
    let mut held: BTreeMap<Node, Vec<&Session>> = BTreeMap::new();
    for session in &history.sessions {
        let kept = held.entry(session.hop.client).or_default();
        kept.extend(Some(session).filter(|session| is_held(history, session)));
    }
    for (node, sessions) in held {
        let undisturbed = history.obstacles.iter().all(|obstacle| !obstacle.destroys);
        // A proxy may keep one session with each upstream for its next client. It also cannot know
        // that a client has gone if a fault destroyed the DELETE or the close.
        let is_proxy = history.is_proxy(node);
        let leaked = if is_proxy {
            undisturbed && has_spare(history, node, &sessions)
        } else {
            !sessions.is_empty()
        };
        if history.lingered(node, closed, None, bound) {
            judge.require(!leaked, Blame::node(node, closed), || {
                let children =
                    sessions.iter().filter(|session| session.connection.is_some()).count();
                let others = sessions.len() - children;
                format!(
                    "still holds {children} child processes and {others} HTTP sessions or \
                     streams, though every client has closed"
                )
            });
        }
    }
}

/// When the last client closed, if all that connected have.
fn all_closed(judge: &Judge<'_>) -> Option<Stamp> {
    let mut open: BTreeMap<Node, bool> = BTreeMap::new();
    let mut last = None;
    for call in &judge.drivers.calls {
        let is_over = matches!(call.operation, Operation::Close | Operation::Program);
        last = last.max(Some(call.end.as_ref()?.0));
        open.insert(call.node, !is_over);
    }
    let clients = judge.history.sessions.iter().map(|session| session.hop.client);
    let mut clients = clients.filter(|&node| !judge.history.is_proxy(node));
    last.filter(|_| clients.all(|node| open.get(&node) == Some(&false)))
}

/// Whether the client of `session` has left its stdio server running or a stream open. For a proxy,
/// an HTTP session that it has not deleted counts too.
fn is_held(history: &History, session: &Session) -> bool {
    if let Some(pipes) = session.connection {
        return history.exit_after(session.hop.server, history[pipes].opened).is_none();
    }
    let mut exchanges = history.all(&session.exchanges);
    let deleted = exchanges.clone().any(|exchange| exchange.method == http::Method::DELETE);
    let is_live = history.is_proxy(session.hop.client)
        && session.key.is_some()
        && session.end.is_none()
        && !deleted;
    is_live || exchanges.any(|exchange| exchange.end.is_none())
}

/// Whether a proxy holds more than one session that it opened for a client who has ended theirs.
fn has_spare(history: &History, proxy: Node, sessions: &[&Session]) -> bool {
    let orphans = sessions.iter().filter_map(|session| {
        let source = history[history[session.initialize?].message].source?;
        let front = &history[history[source].session];
        (front.hop.server == proxy && front.end.is_some()).then_some(front.id)
    });
    orphans.collect::<std::collections::BTreeSet<_>>().len() > 1
}
