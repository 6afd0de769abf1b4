//! The faults that stood between one call and the nodes that it depends on. These are facts; the
//! `excuse` module draws the conclusions.

use std::time::Duration;

use sim_core::Node;

use super::trace::CallTrace;
use crate::check::call::{Drivers, Operation, Outcome, Record};
use crate::wire::{History, Obstacle, Stamp};

/// One delay this long may have tripped a timer whose effect outlasts it.
const LASTING: Duration = Duration::from_secs(1);

pub(super) struct Circumstances<'a> {
    pub trace: &'a CallTrace<'a>,
    history: &'a History,
    /// The caller, and all that it reaches, directly or through others.
    pub reach: Vec<Node>,
}

impl Obstacle {
    /// Whether the obstacle loses bytes or state, or lasts long enough to trip a timer.
    pub(crate) fn is_serious(&self) -> bool {
        self.destroys || self.span.end - self.span.start >= LASTING
    }

    /// Whether it is a node's loss of state, by a crash or by an injected end of a session.
    pub(crate) fn is_loss_of_state(&self) -> bool {
        !self.takes_time()
    }
}

impl<'a> Circumstances<'a> {
    pub(super) fn new(trace: &'a CallTrace<'a>) -> Circumstances<'a> {
        let mut reach = vec![trace.call.node];
        let mut index = 0;
        while let Some(&node) = reach.get(index) {
            for hop in trace.history.hops.iter().filter(|hop| hop.client == node) {
                if !reach.contains(&hop.server) {
                    reach.push(hop.server);
                }
            }
            index += 1;
        }
        Circumstances { trace, history: trace.history, reach }
    }

    pub(super) fn is_in_the_way(&self, obstacle: &Obstacle) -> bool {
        // An obstacle on another client's link is not in this call's way. But an end outside
        // `reach` may also be a server that the caller never got through to, and that is therefore
        // in no hop.
        let is_near = |node| {
            self.reach.contains(&node) || self.history.hops.iter().all(|hop| hop.client != node)
        };
        let touches = self.reach.contains(&obstacle.from) || self.reach.contains(&obstacle.to);
        touches
            && is_near(obstacle.from)
            && is_near(obstacle.to)
            && obstacle.span.start <= self.trace.until.time()
    }

    /// Every obstacle on the call's way that began before the call ended.
    pub(super) fn obstacles(&self) -> impl Iterator<Item = &'a Obstacle> + Clone {
        self.history.obstacles.iter().filter(|obstacle| self.is_in_the_way(obstacle))
    }

    /// When the call began. For a client that notes no calls, when its last request did.
    pub(super) fn start(&self) -> Stamp {
        let call = self.trace.call;
        let request = self.trace.request.filter(|_| call.operation == Operation::Program);
        request.map_or(call.start, |request| self.history[request.message].passage.decided)
    }

    /// Whether `obstacle` struck, or still stood, while the call was under way.
    pub(super) fn hit_the_call(&self, obstacle: &Obstacle) -> bool {
        let start = self.start().time();
        match obstacle.is_loss_of_state() {
            true => obstacle.span.start >= start || !obstacle.to.is_up(),
            false => obstacle.span.end >= start,
        }
    }

    /// When the caller last began to connect before the call.
    pub(super) fn connected(&self, calls: &[Record]) -> Stamp {
        let call = self.trace.call;
        let connect = calls.iter().rfind(|other| {
            (other.node, other.operation) == (call.node, Operation::Connect)
                && other.start <= call.start
        });
        connect.map_or(Stamp::default(), |connect| connect.start)
    }

    /// The obstacles whose effect may have lasted until the call.
    pub(super) fn remembered(&self, calls: &[Record]) -> Vec<&'a Obstacle> {
        let (history, call) = (self.history, self.trace.call);
        let session = self.trace.request.filter(|_| !call.is_afresh);
        let opened = session.and_then(|request| history.opened(&history[request.session]));
        let connected = self.connected(calls);
        let born = opened.map_or(connected, |opened| opened.min(connected)).time();
        let is_remembered = |obstacle: &&Obstacle| match call.is_afresh {
            // A node that has restarted needs nothing of what it lost.
            true => obstacle.span.end >= born && (obstacle.takes_time() || !obstacle.to.is_up()),
            // Connecting repaired the caller's own link. Nodes further back may not have noticed.
            false => obstacle.span.end >= born || !obstacle.touches(call.node),
        };
        self.obstacles().filter(is_remembered).collect()
    }

    /// How much of the call's time was taken up by obstacles.
    pub(super) fn delay(&self) -> Duration {
        let span = self.start()..self.trace.until;
        self.history.obstructed(span, |obstacle| self.is_in_the_way(obstacle))
    }

    /// When the last long obstacle on the call's path ended. One that never ends counts from its
    /// start. Short ones, such as delays of keep-alives, are ignored.
    pub(super) fn last_obstacle(&self) -> Duration {
        let serious =
            self.obstacles().filter(|obstacle| obstacle.span.end - obstacle.span.start >= LASTING);
        let over = |obstacle: &Obstacle| {
            if obstacle.span.end == Duration::MAX { obstacle.span.start } else { obstacle.span.end }
        };
        serious.map(over).max().unwrap_or_default()
    }

    /// Names, for a finding, the worst earlier event that can have left the server in a bad state.
    /// It may have happened to any client.
    pub(super) fn earlier_trouble(&self, drivers: &Drivers) -> Option<&'static str> {
        let (start, calls) = (self.start(), &drivers.calls);
        let is_earlier = |obstacle: &&Obstacle| obstacle.span.start < start.time();
        let mut earlier = self.history.obstacles.iter().filter(is_earlier);
        let was_cancelled = |call: &Record| match &call.end {
            Some((end, Outcome::Cancelled | Outcome::TimedOut)) => *end < start,
            _ => false,
        };
        let closed_early = |close: &Record| {
            let interrupts = |call: &Record| {
                (call.node, call.operation) == (close.node, Operation::Request)
                    && call.start < close.start
                    && call.end.as_ref().is_none_or(|(end, _)| *end > close.start)
            };
            close.operation == Operation::Close
                && close.start < start
                && calls.iter().any(interrupts)
        };
        if earlier.clone().any(Obstacle::is_loss_of_state) {
            Some("a crash or a lost session")
        } else if earlier.clone().any(|obstacle| obstacle.destroys) {
            Some("a cut")
        } else if drivers.api_fault_before(start).is_some() {
            Some("a failure of its API")
        } else if calls.iter().any(was_cancelled) {
            Some("a cancelled call")
        } else if calls.iter().any(closed_early) {
            Some("a close with calls in flight")
        } else {
            earlier.any(Obstacle::is_serious).then_some("a long delay")
        }
    }
}
