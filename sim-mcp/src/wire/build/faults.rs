//! Completes the list of obstacles, and marks the endings that follow from them.

use std::ops::Range;
use std::time::Duration;

use sim_core::Node;

use crate::wire::history::{History, SessionId};
use crate::wire::log::INJECTED_HEADER;
use crate::wire::model::{Ending, ExitCause, Hop, Obstacle, Session, Side, Stamp};

/// A message that is under way for longer has met an obstacle, whether or not a fault names it.
const SLOW: Duration = Duration::from_millis(10);
/// A server that ends a session after this much silence has let it expire.
const IDLE: Duration = Duration::from_secs(20);

impl History {
    pub(super) fn account_for_faults(&mut self) {
        let mut found = self.node_obstacles();
        found.extend(self.wire_obstacles());
        found.extend(self.sessions.iter().filter_map(|session| self.expiry(session)));
        self.obstacles.extend(found);
        self.obstacles.sort_by_key(|obstacle| obstacle.span.start);
        let destructive: Vec<_> =
            self.obstacles.iter().filter(|obstacle| obstacle.destroys).cloned().collect();
        if !destructive.is_empty() {
            self.mark_consequences(&destructive);
        }
    }

    fn node_obstacles(&self) -> Vec<Obstacle> {
        let on = |node: Node, span: Range<Duration>, destroys| Obstacle {
            from: node,
            to: node,
            span,
            destroys,
        };
        let stalls = self.stalls.iter();
        let stalls = stalls.map(|(node, stall)| {
            on(*node, stall.start.since_start()..stall.end.since_start(), false)
        });
        // What a crash destroys may be missed at any later time.
        let crashes = self.exits.iter().filter(|exit| exit.cause == ExitCause::Injected);
        let crashes = crashes.map(|exit| on(exit.node, exit.stamp.time()..Duration::MAX, true));
        stalls.chain(crashes).collect()
    }

    fn wire_obstacles(&self) -> Vec<Obstacle> {
        let heads = self.exchanges.iter().flat_map(|exchange| {
            [Some(&exchange.request), exchange.response.as_ref()]
                .into_iter()
                .flatten()
                .map(|head| (exchange.hop, head.passage))
        });
        let passages =
            heads.chain(self.messages.iter().map(|message| (message.hop, message.passage)));
        let slow = passages.filter_map(|(hop, passage)| {
            let span = passage.sent.time()..passage.delivered?.time();
            (span.end - span.start >= SLOW).then(|| between(hop, span, false))
        });
        let losses = self.exchanges.iter().filter_map(|exchange| {
            let sent = exchange.request.passage.sent.time();
            if exchange.request.headers.contains_key(INJECTED_HEADER) {
                let server = exchange.hop.server;
                return Some(Obstacle {
                    from: server,
                    to: server,
                    span: sent..Duration::MAX,
                    destroys: true,
                });
            }
            let end = exchange.end.filter(|end| end.injected)?.passage;
            let seen = end.delivered.unwrap_or(end.sent).time();
            Some(between(exchange.hop, end.sent.time()..seen.max(sent), true))
        });
        slow.chain(losses).collect()
    }

    /// An obstacle for a session that the server ended after it had been idle for [`IDLE`]. A
    /// server may let sessions expire, so that excuses later failures as a fault does.
    fn expiry(&self, session: &Session) -> Option<Obstacle> {
        let end =
            session.end.filter(|end| end.by == Side::Server && session.connection.is_none())?;
        let end = end.passage.sent;
        let mut busy_until = Duration::ZERO;
        let mut expired = false;
        for request in self.all(&session.requests).filter(|request| request.from == Side::Client) {
            let passage = self[request.message].passage;
            let refused = self.exchange_of(request).is_some_and(|post| post.status == Some(404));
            let Some(read) = passage.read.filter(|read| *read < end && !refused) else { continue };
            let over = self
                .all(&request.responses)
                .chain(self.all(&request.cancels))
                .map(|message| message.passage.sent)
                .min();
            let is_open_ended = &*request.method == "subscriptions/listen";
            busy_until =
                busy_until.max(over.unwrap_or(if is_open_ended { read } else { end }).time());
            expired = true;
        }
        expired &= end.time().saturating_sub(busy_until) >= IDLE;
        expired.then(|| between(session.hop, busy_until + IDLE..end.time(), true))
    }

    /// Marks as injected the endings that follow from a destructive fault: what a proxy closed
    /// after the fault, and the sessions and streams of a server that lost its state.
    fn mark_consequences(&mut self, destructive: &[Obstacle]) {
        let broke = |since: Stamp, end: &Ending, on: &dyn Fn(&Obstacle) -> bool| {
            let span = since.time()..=end.passage.sent.time();
            destructive.iter().any(|obstacle| {
                on(obstacle)
                    && obstacle.span.start <= *span.end()
                    && obstacle.span.end >= *span.start()
            })
        };
        // A close that comes from a service's own crash is not excused as a reaction to a fault.
        let deaths =
            self.exits.iter().filter(|it| it.cause == ExitCause::Failed && it.parent.is_none());
        let deaths: Vec<_> = deaths.map(|exit| (exit.node, exit.stamp.at)).collect();
        let chose = |node: Node, end: &Ending| !deaths.contains(&(node, end.passage.sent.at));
        for exchange in &mut self.exchanges {
            let Some(end) = &mut exchange.end else { continue };
            let closer = exchange.hop.node(end.by);
            let by_proxy = self.proxies.contains(&closer) && chose(closer, end);
            let session_lost = |obstacle: &Obstacle| {
                obstacle.span.end == Duration::MAX && obstacle.to == exchange.hop.server
            };
            let since = exchange.request.passage.decided;
            end.injected |=
                broke(since, end, &|obstacle| by_proxy || session_lost(obstacle) && !end.complete);
        }
        for id in (0..self.sessions.len()).map(SessionId) {
            let session = &self[id];
            let (Some(mut end), Some(since)) = (session.end, self.opened(session)) else {
                continue;
            };
            let closer = session.hop.node(end.by);
            let by_proxy = self.is_proxy(closer) && chose(closer, &end);
            let hit_server = |obstacle: &Obstacle| {
                (obstacle.from, obstacle.to) == (session.hop.server, session.hop.server)
            };
            end.injected |= broke(since, &end, &|obstacle| {
                by_proxy || end.by == Side::Server && hit_server(obstacle)
            });
            self[id].end = Some(end);
            // Its streams go with it.
            for exchange in if end.injected { self[id].exchanges.clone() } else { Vec::new() } {
                let since = self[exchange].request.passage.decided;
                self[exchange]
                    .end
                    .iter_mut()
                    .for_each(|end| end.injected |= broke(since, end, &|_| true));
            }
        }
    }

    /// When the client decided on the first request of `session`, or when its pipes opened.
    pub(crate) fn opened(&self, session: &Session) -> Option<Stamp> {
        let head =
            self.all(&session.exchanges).next().map(|exchange| exchange.request.passage.decided);
        head.or_else(|| Some(self[session.connection?].opened))
    }
}

fn between(hop: Hop, span: Range<Duration>, destroys: bool) -> Obstacle {
    Obstacle { from: hop.client, to: hop.server, span, destroys }
}
