//! `exits-on-eof`: how a stdio server behaves when its client closes its input.

use std::time::Duration;

use sim_core::Level;

use crate::check::judge::{Blame, Judge};
use crate::wire::{ExitCause, Request, Side};

/// An idle server that is still running this long after the end of its input has ignored it.
const GRACE: Duration = Duration::from_millis(1500);

pub(super) fn exits_on_eof(judge: &mut Judge<'_>) {
    let history = judge.history;
    for session in &history.sessions {
        let server = session.hop.server;
        let Some(pipes) = session.connection else { continue };
        let Some(close) = history[pipes].closed[Side::Client as usize] else { continue };
        let (Some(closed), Some(exit)) =
            (close.passage.delivered, history.exit_after(server, close.passage.sent))
        else {
            continue;
        };
        let is_disturbed = history.obstacles.iter().any(|it| it.destroys) || close.injected;
        // A client that died closed the server's output too.
        let client_died =
            history.exits.iter().any(|it| it.node == session.hop.client && it.stamp < exit.stamp);
        let requests = history.all(&session.requests).filter(|it| it.from == Side::Client);
        // A process that was only asked for its revision never began to serve.
        let has_served =
            requests.clone().any(|it| !matches!(&*it.method, "server/discover" | "initialize"));
        if is_disturbed || client_died || !has_served || judge.drivers.trusted.contains(&server) {
            continue;
        }
        let is_open = |request: &&Request| {
            history.response(request).is_none_or(|response| response.passage.sent > closed)
        };
        let is_idle = !history.all(&session.requests).any(|request| is_open(&request));
        let blame = Blame::node(server, exit.stamp);
        match exit.cause {
            ExitCause::Signalled if is_idle => {
                let ignored = history.lingered(server, closed, Some(exit.stamp), GRACE);
                judge.require(!ignored, blame, || {
                    "kept running with nothing to do after its input ended, and had to be killed".into()
                });
            }
            ExitCause::Failed => {
                // With open requests, or a server of its own behind it, a failing status may only
                // report that it was interrupted.
                let is_plain = is_idle && !history.is_proxy(server);
                let level = if is_plain { Level::Error } else { Level::Warning };
                let status =
                    exit.status.map(|status| format!(" with {status}")).unwrap_or_default();
                judge.require_at(level, false, blame, || {
                    format!("died{status} when its input ended")
                });
            }
            ExitCause::Finished => {
                let discarded = requests.clone().find(|request| {
                    request.responses.is_empty()
                        && request.cancels.is_empty()
                        && &*request.method == "tools/call"
                        && history[request.message].passage.read.is_some()
                });
                // A server that asked the client something can get no answer any more.
                let waits_for_client = history
                    .all(&session.requests)
                    .any(|request| request.from == Side::Server && is_open(&request));
                let discarded =
                    discarded.filter(|_| !waits_for_client && !history.is_proxy(server));
                let blame =
                    discarded.map_or(blame, |it| history[it.message].blame_side(Side::Server));
                judge.require(discarded.is_none(), blame, || {
                    "exited when its input ended, and discarded a tools/call that it had read"
                        .into()
                });
            }
            ExitCause::Signalled | ExitCause::Injected => {}
        }
    }
}
