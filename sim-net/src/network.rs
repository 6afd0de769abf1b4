//! The state that one run's sockets, pipes and processes share.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use sim_core::{Node, ext};

use crate::connection::Connection;
use crate::fault::{Fault, Faults};
use crate::link::Route;
use crate::process::Life;
use crate::socket::{Binding, Ports};
use crate::tap::{Channel, Ending, Event, Side, Taps};

/// The one-way latency of a socket in the calm run.
const LATENCY: Duration = Duration::from_micros(500);

/// One node's network state. An entry is made when the node first uses the network.
pub(crate) struct Member {
    node: Node,
    /// The node whose addresses and ports this one uses: itself, unless it shares a host.
    pub(crate) host: Node,
    /// Open streams by handle number, so that they close in the order they were opened.
    pub(crate) streams: BTreeMap<u64, (Rc<Connection>, Side)>,
    pub(crate) bindings: Vec<Rc<Binding>>,
    pub(crate) process: Option<Rc<Life>>,
    pub(crate) is_public: bool,
    pub(crate) lookup_fails: Option<Rc<dyn Fn() -> bool>>,
    /// How long the crash that is being injected will keep the node down.
    downtime: Option<Duration>,
}

pub(crate) struct Network {
    members: RefCell<Vec<Option<Member>>>,
    routes: RefCell<BTreeMap<(usize, usize), Rc<Route>>>,
    pub(crate) ports: RefCell<Ports>,
    pub(crate) faults: RefCell<Rc<Faults>>,
    /// The nodes whose links start without seeded faults.
    pub(crate) calm: RefCell<Vec<Node>>,
    pub(crate) latency: Cell<Duration>,
    pub(crate) taps: Taps,
    channels: Cell<u64>,
    handles: Cell<u64>,
    over: Cell<bool>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            members: RefCell::default(),
            routes: RefCell::default(),
            ports: RefCell::default(),
            faults: RefCell::default(),
            calm: RefCell::default(),
            latency: Cell::new(LATENCY),
            taps: Taps::default(),
            channels: Cell::new(0),
            handles: Cell::new(0),
            over: Cell::new(false),
        }
    }
}

#[derive(Default)]
struct Current(std::cell::OnceCell<Rc<Network>>);

impl Network {
    /// The network of the run on this thread.
    pub(crate) fn current() -> Rc<Self> {
        Rc::clone(ext::local::<Current>().0.get_or_init(|| {
            let network = Rc::new(Self::default());
            let (crashing, ending) = (Rc::clone(&network), Rc::clone(&network));
            ext::on_crash(move |node| crashing.crashed(node));
            ext::at_end(move |_| ending.end());
            network
        }))
    }

    /// Whether the run has ended. Streams that are dropped during teardown must cause no events.
    pub(crate) fn is_over(&self) -> bool {
        self.over.get()
    }

    /// Connections point back at the network, so the tables are emptied to free both.
    fn end(&self) {
        self.over.set(true);
        drop((self.members.take(), self.ports.take()));
        self.taps.clear();
    }

    pub(crate) fn processes(&self) -> Vec<Rc<Life>> {
        self.members.borrow().iter().flatten().filter_map(|member| member.process.clone()).collect()
    }

    pub(crate) fn member(&self, node: Node) -> RefMut<'_, Member> {
        RefMut::map(self.members.borrow_mut(), |members| {
            if members.len() <= node.index() {
                members.resize_with(node.index() + 1, || None);
            }
            members[node.index()].get_or_insert_with(|| Member {
                node,
                host: node,
                streams: BTreeMap::new(),
                bindings: Vec::new(),
                process: None,
                is_public: false,
                lookup_fails: None,
                downtime: None,
            })
        })
    }

    pub(crate) fn host(&self, node: Node) -> Node {
        self.member(node).host
    }

    pub(crate) fn node_at(&self, index: usize) -> Option<Node> {
        Some(self.members.borrow().get(index)?.as_ref()?.node)
    }

    /// The nodes that have touched the network.
    pub(crate) fn nodes(&self) -> Vec<Node> {
        self.members.borrow().iter().flatten().map(|member| member.node).collect()
    }

    pub(crate) fn route(&self, from: Node, to: Node) -> Rc<Route> {
        let new = || {
            let is_calm = self.calm.borrow().iter().any(|node| [from, to].contains(node));
            let route = Route::default();
            route.faults.replace(is_calm.then(|| Rc::new(Faults::none())));
            Rc::new(route)
        };
        Rc::clone(self.routes.borrow_mut().entry((from.index(), to.index())).or_insert_with(new))
    }

    pub(crate) fn faults_on(&self, route: &Route) -> Rc<Faults> {
        Rc::clone(route.faults.borrow().as_ref().unwrap_or(&self.faults.borrow()))
    }

    pub(crate) fn next_channel(&self) -> u64 {
        self.channels.replace(self.channels.get() + 1)
    }

    pub(crate) fn next_handle(&self) -> u64 {
        self.handles.replace(self.handles.get() + 1)
    }

    /// The connections between two nodes that either still holds, oldest first.
    pub(crate) fn between(&self, a: Node, b: Node) -> Vec<Rc<Connection>> {
        let mut found = BTreeMap::new();
        for node in [a, b] {
            for (connection, _) in self.member(node).streams.values() {
                let Channel { id, client, server, .. } = connection.channel();
                if (client, server) == (a, b) || (client, server) == (b, a) {
                    found.insert(id, Rc::clone(connection));
                }
            }
        }
        found.into_values().collect()
    }

    /// Tells the taps of a fault that hit a whole link or, with `from == to`, a node.
    pub(crate) fn injected(&self, fault: Fault, from: Node, to: Node, duration: Option<Duration>) {
        self.taps.emit(|| Event::Injected { fault, from, to, channel: None, duration });
    }

    pub(crate) fn stall(&self, node: Node, duration: Duration) {
        self.injected(Fault::Stall, node, node, Some(duration));
        node.stall(duration);
    }

    pub(crate) fn crash(&self, node: Node, downtime: Option<Duration>) {
        if !node.is_up() {
            return;
        }
        self.member(node).downtime = downtime;
        node.crash();
        if let Some(downtime) = downtime {
            ext::call_at(sim_core::time::Instant::now() + downtime, move || {
                if !node.is_up() {
                    node.restart();
                }
            });
        }
    }

    fn crashed(&self, node: Node) {
        let process = self.member(node).process.clone();
        if process.as_ref().is_some_and(|life| life.status().is_some()) {
            return;
        }
        let is_child = process.as_ref().is_some_and(|life| life.parent.is_some());
        let downtime = self.member(node).downtime.take();
        self.injected(if is_child { Fault::Kill } else { Fault::Crash }, node, node, downtime);
        match process {
            Some(life) => life.crashed(self),
            None => self.close_all(node, true),
        }
    }

    /// Closes everything that a node holds, as its kernel does when it exits or is killed.
    pub(crate) fn close_all(&self, node: Node, injected: bool) {
        let bindings = std::mem::take(&mut self.member(node).bindings);
        for binding in &bindings {
            self.ports.borrow_mut().remove(binding);
            for unaccepted in binding.backlog.take() {
                unaccepted.connection().close(Side::Server, Ending::Reset, injected);
            }
        }
        let streams = std::mem::take(&mut self.member(node).streams);
        for (connection, side) in streams.into_values() {
            connection.release(side, injected);
        }
    }
}
