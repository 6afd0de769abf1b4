//! Scripted faults between two nodes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim_core::Node;
use sim_core::time::Instant;

use crate::connection::Connection;
use crate::fault::{Fault, Faults};
use crate::network::Network;
use crate::tap::{Event, Side};

/// The state of one direction of a link.
#[derive(Default)]
pub(crate) struct Route {
    pub(crate) latency: Cell<Option<Duration>>,
    pub(crate) slow_dns: Cell<Option<Duration>>,
    pub(crate) faults: RefCell<Option<Rc<Faults>>>,
    pub(crate) held: Cell<bool>,
    pub(crate) partitioned: Cell<bool>,
    pub(crate) black_hole: Cell<bool>,
    pub(crate) silent_until: Cell<Option<Instant>>,
    refusing: Cell<bool>,
    refusing_until: Cell<Option<Instant>>,
}

impl Route {
    pub(crate) fn refuses(&self) -> bool {
        self.refusing.get() || self.refusing_until.get().is_some_and(|end| Instant::now() < end)
    }
}

/// The link between two nodes, in both directions unless made [`one_way`](Link::one_way).
///
/// ```
/// use std::time::Duration;
/// use sim_core::{Node, time};
///
/// # sim_core::block_on(async {
/// let (client, server) = (Node::new("client"), Node::new("server"));
/// let replies = sim_net::link(server, client).one_way();
/// replies.partition();
/// time::sleep(Duration::from_secs(30)).await;
/// replies.repair();
/// # }).unwrap();
/// ```
pub fn link(a: Node, b: Node) -> Link {
    Link { from: a, to: b, both_ways: true }
}

/// A handle for scripting faults. See [`link`].
///
/// Latency, holds and seeded faults apply to pipes as well as sockets; the rest only to sockets.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    from: Node,
    to: Node,
    both_ways: bool,
}

impl Link {
    /// Only the direction from the first node to the second.
    #[must_use]
    pub fn one_way(self) -> Self {
        Self { both_ways: false, ..self }
    }

    /// Sets the one-way latency of what is sent from now on.
    pub fn latency(self, latency: Duration) -> Self {
        self.change(|route| route.latency.set(Some(latency)))
    }

    /// Makes looking up the other node's name take this much longer.
    pub fn slow_dns(self, delay: Duration) -> Self {
        self.change(|route| route.slow_dns.set(Some(delay)))
    }

    /// Sets the faults that seeds may inject here, whatever [`allow`](crate::allow) says.
    pub fn allow(self, faults: Faults) -> Self {
        let faults = Rc::new(faults);
        self.change(|route| drop(route.faults.replace(Some(Rc::clone(&faults)))))
    }

    /// Holds all bytes and closes until [`release`](Self::release). Handshakes still complete.
    pub fn hold(self) -> Self {
        self.injected(Fault::Hold, None).change(|route| route.held.set(true))
    }

    /// Delivers what was held, in order.
    pub fn release(self) -> Self {
        self.change(|route| route.held.set(false)).resume()
    }

    /// Lets nothing through, handshakes included, until [`repair`](Self::repair). TCP sends again
    /// what was lost, so all of it arrives then.
    pub fn partition(self) -> Self {
        self.injected(Fault::Partition, None).change(|route| route.partitioned.set(true))
    }

    /// Silences the open connections, and those tried before [`repair`](Self::repair), for good:
    /// no bytes, no close and no error, as when a firewall forgets them.
    pub fn black_hole(self) -> Self {
        self.injected(Fault::BlackHole, None).change(|route| route.black_hole.set(true));
        for (connection, from) in self.flows() {
            if connection.is_socket() {
                connection.lose(from);
            }
        }
        self
    }

    /// Refuses new connections until [`repair`](Self::repair). Open ones go on.
    pub fn refuse(self) -> Self {
        self.injected(Fault::Outage, None).change(|route| route.refusing.set(true))
    }

    /// Resets every open connection, at both ends. What was on its way is lost.
    pub fn cut(self) -> Self {
        for (connection, from) in self.flows() {
            if connection.is_socket() && connection.is_answered() {
                connection.cut(from, true);
            }
        }
        self
    }

    /// Ends any hold, partition, black hole, refusal, outage and slow DNS.
    pub fn repair(self) -> Self {
        self.change(|route| {
            for flag in [&route.held, &route.partitioned, &route.black_hole, &route.refusing] {
                flag.set(false);
            }
            route.silent_until.set(None);
            route.refusing_until.set(None);
            route.slow_dns.set(None);
        })
        .resume()
    }

    pub(crate) fn outage(self, duration: Duration, refuse: bool) {
        let end = Some(Instant::now() + duration);
        self.injected(Fault::Outage, Some(duration)).cut().change(|route| {
            let until = if refuse { &route.refusing_until } else { &route.silent_until };
            until.set(until.get().max(end));
        });
    }

    fn directions(self) -> impl Iterator<Item = (Node, Node)> {
        let back = (self.both_ways && self.from != self.to).then_some((self.to, self.from));
        std::iter::once((self.from, self.to)).chain(back)
    }

    fn change(self, change: impl Fn(&Route)) -> Self {
        let network = Network::current();
        self.directions().for_each(|(from, to)| change(&network.route(from, to)));
        self
    }

    fn injected(self, fault: Fault, duration: Option<Duration>) -> Self {
        let network = Network::current();
        self.directions().for_each(|(from, to)| network.injected(fault, from, to, duration));
        self
    }

    /// The flows that cross the link, each by the side that writes it.
    fn flows(self) -> impl Iterator<Item = (Rc<Connection>, Side)> {
        let connections = Network::current().between(self.from, self.to).into_iter();
        connections
            .flat_map(|open| [(Rc::clone(&open), Side::Client), (open, Side::Server)])
            .filter(move |(open, side)| self.both_ways || open.channel().node(*side) == self.from)
    }

    fn resume(self) -> Self {
        let network = Network::current();
        for (from, to) in self.directions() {
            network.taps.emit(|| Event::Repaired { from, to, channel: None });
        }
        self.flows().for_each(|(connection, from)| connection.schedule(from));
        self
    }
}
