//! What each running process holds, so that a leak can be seen.

use std::cell::RefCell;
use std::collections::BTreeMap;

use sim_core::{Node, ext};

use crate::network::Network;

/// What a process holds at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Its simulated streams and its real descriptors, if its host can count the latter.
    pub descriptors: Option<usize>,
    /// Its child processes that still run.
    pub children: usize,
    /// The node that started it, unless it is a service.
    pub parent: Option<Node>,
}

type Counter = Box<dyn Fn() -> Option<usize>>;

#[derive(Default)]
struct Counters {
    descriptors: RefCell<BTreeMap<Node, Counter>>,
    children: RefCell<BTreeMap<Node, Counter>>,
}

/// For a host: says how to count the real descriptors of the process on the current node.
pub fn count_descriptors_with(counter: impl Fn() -> Option<usize> + 'static) {
    ext::local::<Counters>().descriptors.borrow_mut().insert(Node::current(), Box::new(counter));
}

/// For a host that runs a program's children within its node: says how to count them.
pub fn count_children_with(counter: impl Fn() -> Option<usize> + 'static) {
    ext::local::<Counters>().children.borrow_mut().insert(Node::current(), Box::new(counter));
}

/// The usage of each running process. Real descriptors may depend on a garbage collector, so the
/// run itself must not depend on their count.
pub fn usage() -> Vec<(Node, Usage)> {
    let (network, counters) = (Network::current(), ext::local::<Counters>());
    let mut running = network.processes();
    running.retain(|life| life.status().is_none());
    let usage = |node: Node, parent| {
        let real = counters.descriptors.borrow().get(&node).and_then(|count| count());
        let within = counters.children.borrow().get(&node).and_then(|count| count());
        Usage {
            descriptors: real.map(|real| real + network.member(node).streams.len()),
            children: running.iter().filter(|life| life.parent == Some(node)).count()
                + within.unwrap_or_default(),
            parent,
        }
    };
    running.iter().map(|life| (life.node, usage(life.node, life.parent))).collect()
}
