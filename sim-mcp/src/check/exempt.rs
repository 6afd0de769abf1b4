//! The nodes of a run that break rules on purpose, to see what their peer does.

use std::cell::RefCell;

use sim_core::{Node, ext};

#[derive(Default)]
struct Exempt(RefCell<Vec<Node>>);

/// Has the run's checker [trust](super::Checker::trust) `node`, although it has already started.
pub(crate) fn exempt(node: Node) {
    ext::local::<Exempt>().0.borrow_mut().push(node);
}

pub(super) fn nodes() -> Vec<Node> {
    ext::local::<Exempt>().0.borrow().clone()
}
