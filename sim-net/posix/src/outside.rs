//! The warning for a program that tries to reach the real network.

use std::cell::RefCell;
use std::collections::BTreeSet;

use sim_core::{Finding, Node, ext};

#[derive(Default)]
struct Reported(RefCell<BTreeSet<String>>);

/// Warns, once for each node and host, that the current node tried to leave the simulation.
pub fn report_outside_host(host: &str) {
    let name = Node::current().name();
    let message =
        format!("{name} tried to reach {host:?}, which is outside the simulation, and was refused");
    if ext::local::<Reported>().0.borrow_mut().insert(message.clone()) {
        Finding::warning("outside-host", message).with_party(name).report();
    }
}
