//! The points at which the seed may inject a network fault. A fault on a write becomes the same
//! `Treatment` that a tap could script.

use std::fmt::Display;
use std::time::Duration;

use sim_core::Node;
use sim_core::choice::Kind;

use crate::fault::{Fault, Faults};
use crate::network::Network;
use crate::tap::{self, Channel, Side, Treatment};

const SHORTEST: Duration = Duration::from_millis(1);
/// The longest delay that counts as timing.
const SHORT: Duration = Duration::from_millis(20);
/// Enough for the receiver to run between the parts of a split.
const SPLIT_GAP: Duration = Duration::from_micros(100);

static SLOW_DNS: Kind = Kind::timing("slow-dns");
static SLOW_CONNECT: Kind = Kind::timing("slow-connect");
static SLOW_CONNECTION: Kind = Kind::timing("slow-connection");
static SLOW_START: Kind = Kind::timing("slow-start");
static DELAY: Kind = Kind::timing("delay");
static SPLIT: Kind = Kind::timing("split").in_family("framing");
static MERGE: Kind = Kind::timing("merge").in_family("framing");
static LONG_DELAY: Kind = Kind::fault("long-delay");
static STOP_READING: Kind = Kind::fault("stop-reading");
static RESET: [Kind; 3] = [cut("reset-before"), cut("reset-inside"), cut("reset-after")];
static CLOSE: [Kind; 3] = [cut("close-before"), cut("close-inside"), cut("close-after")];
static OUTAGE: [Kind; 2] = pair("outage", "refusing-outage", "silent-outage");
static STALL: [Kind; 2] = pair("stall", "stall-receiver", "stall-sender");
static CRASH: [Kind; 2] = pair("crash", "crash-receiver", "crash-sender");
static KILL: [Kind; 2] = pair("kill", "kill-receiver", "kill-sender");

const fn cut(name: &'static str) -> Kind {
    Kind::fault(name).in_family("cut")
}

const fn pair(family: &'static str, one: &'static str, other: &'static str) -> [Kind; 2] {
    [Kind::fault(one).in_family(family), Kind::fault(other).in_family(family)]
}

/// Something that travels from one node to another, which a seed may hit.
pub(crate) struct Target<'a> {
    pub(crate) faults: &'a Faults,
    pub(crate) from: Node,
    pub(crate) to: Node,
    pub(crate) label: &'a dyn Display,
}

/// Where a piece lies in its write.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) length: usize,
    pub(crate) first: bool,
    pub(crate) last: bool,
}

impl Target<'_> {
    fn name(&self) -> String {
        format!("{} -> {}: {}", self.from.name(), self.to.name(), self.label)
    }

    /// Asks how long a fault lasts here, if it is allowed and strikes.
    fn duration(&self, fault: Fault, kind: &'static Kind) -> Option<Duration> {
        if !self.faults.has(fault) {
            return None;
        }
        let longest = self.faults.longest;
        let (least, most) = match fault {
            Fault::LongDelay => (SHORT, longest),
            _ if fault.is_timing() => (SHORTEST, SHORT.min(longest)),
            _ => (SHORTEST, longest),
        };
        if most.is_zero() {
            return None;
        }
        kind.duration(least.min(most)..=most, || self.name())
    }

    /// Asks for a position strictly inside a piece.
    fn inside(&self, kind: &'static Kind, length: usize) -> Option<usize> {
        let last = Some(length as u64 - 1).filter(|last| *last > 0)?;
        kind.number(1..=last, || self.name()).map(|at| at as usize)
    }

    pub(crate) fn slow_dns(&self) -> Option<Duration> {
        self.duration(Fault::SlowDns, &SLOW_DNS)
    }

    pub(crate) fn slow_start(&self) -> Option<Duration> {
        self.duration(Fault::SlowStart, &SLOW_START)
    }

    /// The faults that may hit a new connection, each with its delay if it does.
    pub(crate) fn connection(&self) -> [(Fault, Option<Duration>); 3] {
        [
            (Fault::SlowConnect, &SLOW_CONNECT),
            (Fault::LongDelay, &LONG_DELAY),
            (Fault::SlowConnection, &SLOW_CONNECTION),
        ]
        .map(|(fault, kind)| (fault, self.duration(fault, kind)))
    }

    /// Offers a piece to the seed, and adds what it chooses to `verdicts`.
    pub(crate) fn piece(
        &self,
        network: &Network,
        channel: Channel,
        place: Place,
        verdicts: &mut Vec<(Option<Fault>, Treatment)>,
    ) {
        let mut add = |fault, verdict: Option<Treatment>| {
            verdicts.extend(verdict.map(|verdict| (fault, verdict)));
        };
        add(None, self.duration(Fault::Delay, &DELAY).map(Treatment::Delay));
        if self.faults.has(Fault::Split) {
            let at = self.inside(&SPLIT, place.length);
            add(None, at.map(|at| Treatment::Split { at, gap: SPLIT_GAP }));
        }
        if place.last {
            add(None, self.duration(Fault::Merge, &MERGE).map(Treatment::Merge));
        }
        // A pipe is neither slow nor cut. On a socket, a long delay and a receiver that stops
        // reading look the same from both ends, so only one of them is offered.
        let is_socket = matches!(channel.kind, tap::ChannelKind::Tcp { .. });
        if is_socket && self.faults.has(Fault::LongDelay) {
            let delay = self.duration(Fault::LongDelay, &LONG_DELAY);
            add(Some(Fault::LongDelay), delay.map(Treatment::Delay));
        } else {
            add(None, self.duration(Fault::StopReading, &STOP_READING).map(Treatment::StopReading));
        }
        if is_socket {
            add(None, self.cut(Fault::Reset, &RESET, place).map(|at| Treatment::Reset { at }));
            add(None, self.cut(Fault::Close, &CLOSE, place).map(|at| Treatment::Close { at }));
            for (kind, refuse) in OUTAGE.iter().zip([true, false]) {
                let duration = self.duration(Fault::Outage, kind);
                add(None, duration.map(|duration| Treatment::Outage { duration, refuse }));
            }
        }
        let victims = if self.from == self.to { 1 } else { 2 };
        for (role, node) in [self.to, self.from].into_iter().enumerate().take(victims) {
            if !self.faults.spared.contains(&node) {
                let stall = self.duration(Fault::Stall, &STALL[role]);
                add(None, stall.map(|duration| Treatment::Stall(node, duration)));
                add(None, self.crash(network, role, node));
            }
        }
    }

    fn cut(&self, fault: Fault, kinds: &'static [Kind; 3], place: Place) -> Option<usize> {
        if !self.faults.has(fault) {
            return None;
        }
        let [before, inside, after] = kinds;
        // Only a write's first piece offers "before": for the others it equals "after" the previous
        // piece.
        let before = (place.first && before.happens(|| self.name())).then_some(0);
        let inside = self.inside(inside, place.length);
        let after = after.happens(|| self.name()).then_some(place.length);
        before.or(inside).or(after)
    }

    fn crash(&self, network: &Network, role: usize, node: Node) -> Option<Treatment> {
        if self.faults.crashing.contains(&node) {
            let downtime = self.duration(Fault::Crash, &CRASH[role])?;
            return Some(Treatment::Crash { node, restart: Some(downtime) });
        }
        let is_child =
            || network.member(node).process.as_ref().is_some_and(|life| life.parent.is_some());
        (self.faults.has(Fault::Kill) && is_child() && KILL[role].happens(|| self.name()))
            .then_some(Treatment::Crash { node, restart: None })
    }
}

impl<'a> Target<'a> {
    /// Something that `from` sends on a channel.
    pub(crate) fn on(
        faults: &'a Faults,
        channel: Channel,
        from: Side,
        label: &'a dyn Display,
    ) -> Self {
        Self { faults, from: channel.node(from), to: channel.node(from.other()), label }
    }
}
