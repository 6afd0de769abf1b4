//! Whether the faults of a run could really account for a call's failure.

use std::time::Duration;

use sim_core::Node;

use super::crash::lost_child;
use crate::check::call::{Drivers, Operation, Outcome, Record};
use crate::wire::{Fate, History, Obstacle, Request, Side, Stamp, Trail};

/// Delays account for a timeout if they took one part in this many of the time it allowed.
const SHARE: u32 = 10;
/// Less delay than this trips no reasonable timer other than the caller's own.
const NOTICEABLE: Duration = Duration::from_millis(100);
/// One delay this long may have tripped a timer whose effect outlasts it.
const LASTING: Duration = Duration::from_secs(1);
/// A party that could have spoken for this long, or for half the call, has sat on it.
const AMPLE: Duration = Duration::from_secs(5);

/// The obstacles that stood between one call and the nodes that it depends on.
pub(super) struct Circumstances<'a> {
    history: &'a History,
    call: &'a Record,
    until: Stamp,
    /// The caller, and all that it reaches, directly or through others.
    reach: Vec<Node>,
}

impl<'a> Circumstances<'a> {
    pub(super) fn new(history: &'a History, call: &'a Record, until: Stamp) -> Circumstances<'a> {
        let mut reach = vec![call.node];
        let mut index = 0;
        while let Some(&node) = reach.get(index) {
            for hop in history.hops.iter().filter(|hop| hop.client == node) {
                if !reach.contains(&hop.server) {
                    reach.push(hop.server);
                }
            }
            index += 1;
        }
        Circumstances { history, call, until, reach }
    }

    fn is_in_the_way(&self, obstacle: &Obstacle) -> bool {
        // A link on which no dial got started has an end that is no node's client or server.
        let is_near = |node| {
            self.reach.contains(&node) || self.history.hops.iter().all(|hop| hop.client != node)
        };
        let touches = self.reach.contains(&obstacle.from) || self.reach.contains(&obstacle.to);
        touches
            && is_near(obstacle.from)
            && is_near(obstacle.to)
            && obstacle.span.start <= self.until.time()
    }

    fn obstacles(&self) -> impl Iterator<Item = &'a Obstacle> {
        self.history.obstacles.iter().filter(|obstacle| self.is_in_the_way(obstacle))
    }

    /// When the way was last clear again. What never clears counts from its start, and the small
    /// delays of keep-alives do not count.
    pub(super) fn last_obstacle(&self) -> Duration {
        let serious =
            self.obstacles().filter(|obstacle| obstacle.span.end - obstacle.span.start >= LASTING);
        let over = |obstacle: &Obstacle| {
            if obstacle.span.end == Duration::MAX { obstacle.span.start } else { obstacle.span.end }
        };
        serious.map(over).max().unwrap_or_default()
    }

    pub(super) fn excuse(
        &self,
        drivers: &Drivers,
        request: Option<&Request>,
        trail: Option<Trail>,
    ) -> bool {
        let (history, call) = (self.history, self.call);
        let earlier = drivers.calls.iter().filter(|other| other.node == call.node);
        let connect = earlier
            .clone()
            .rfind(|other| other.operation == Operation::Connect && other.start <= call.start);
        let connected = connect.map_or(Stamp::default(), |connect| connect.start);
        let closed = |other: &Record| {
            other.operation == Operation::Close && (connected..self.until).contains(&other.start)
        };
        if earlier.clone().any(closed) {
            return true;
        }
        // The caller's own link was repaired by connecting afresh. Nodes behind it may remember.
        let session = request.filter(|_| !call.is_afresh).map(|request| &history[request.session]);
        let opened = session.and_then(|session| history.opened(session));
        let born = opened.map_or(connected, |opened| opened.min(connected)).time();
        let mut since_birth = self.obstacles().filter(|obstacle| match call.is_afresh {
            // A node that has restarted needs nothing of what it lost.
            true => obstacle.span.end >= born && (obstacle.takes_time() || !obstacle.to.is_up()),
            false => obstacle.span.end >= born || !obstacle.touches(call.node),
        });
        let start = request.filter(|_| call.operation == Operation::Program);
        let start = start.map_or(call.start, |request| history[request.message].passage.decided);
        let delay = history.obstructed(start..self.until, |obstacle| self.is_in_the_way(obstacle));
        let lasted = self.until.at - start.at;
        let slow = !delay.is_zero() && delay * SHARE >= lasted.saturating_sub(call.work);
        match call.end {
            Some((_, Outcome::TimedOut)) => {
                slow || since_birth.any(|obstacle| obstacle.destroys)
                    && !trail.is_some_and(|trail| self.sat_on(trail, lasted))
            }
            _ => {
                slow && delay >= NOTICEABLE
                    || self.awaits_supervisor()
                    || since_birth.any(|obstacle| {
                        obstacle.destroys || obstacle.span.end - obstacle.span.start >= LASTING
                    })
            }
        }
    }

    /// A bridge may exit with its child and leave the restart to a supervisor, which we do not play.
    fn awaits_supervisor(&self) -> bool {
        self.history.exits.iter().any(|exit| {
            // A stdio bridge is its client's to start again.
            let is_gone = exit.parent.is_none() && !exit.node.is_up() && exit.stamp < self.until;
            is_gone && self.reach.contains(&exit.node) && lost_child(self.history, exit)
        })
    }

    /// A cut or a crash may make a call fail, but it does not excuse a party that knew where the
    /// call stood and said nothing until it timed out.
    fn sat_on(&self, trail: Trail, lasted: Duration) -> bool {
        let history = self.history;
        let request = &history[trail.request];
        let sent = history[request.message].passage.sent;
        // A bridge may wait for a server that is down, to resume the stream.
        let may_recover = || {
            history.exchange_of(request).is_some_and(|post| history.is_resumable(post))
                && history.crashed(request.hop.server, sent..self.until)
        };
        let could_speak = match trail.fate {
            Fate::Held | Fate::NotReplayed => !history.may_have_lost_traffic(trail),
            Fate::Broken => trail.holder != self.call.node && !may_recover(),
            Fate::Answered | Fate::Abandoned => true,
            Fate::InTransit | Fate::Refused(_) | Fate::Rejected => false,
        };
        could_speak
            && request.from == Side::Client
            && !history.crashed(trail.holder, sent..self.until)
            && history.lingered(trail.holder, trail.since, Some(self.until), AMPLE.min(lasted / 2))
    }
}
