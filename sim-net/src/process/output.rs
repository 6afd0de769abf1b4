//! Keeps the output of processes whose streams are not piped, for the report.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use sim_core::{Finding, Node, ext};

/// How many of the latest bytes are kept for each process.
const KEPT_BYTES: usize = 16 * 1024;
/// How many of the latest lines go with a finding.
const SHOWN_LINES: usize = 20;

#[derive(Default)]
pub(crate) struct Output(RefCell<VecDeque<u8>>);

/// By node index.
struct Outputs(RefCell<BTreeMap<usize, Rc<Output>>>);

impl Default for Outputs {
    fn default() -> Self {
        ext::in_phase(ext::Phase::Annotate, |findings| findings.iter_mut().for_each(attach));
        Self(RefCell::default())
    }
}

impl Output {
    pub(super) fn of(node: Node) -> Rc<Self> {
        Rc::clone(ext::local::<Outputs>().0.borrow_mut().entry(node.index()).or_default())
    }

    pub(crate) fn append(&self, bytes: &[u8]) {
        let mut kept = self.0.borrow_mut();
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }
}

/// The last 16 KiB that a process wrote to its streams that are not piped.
///
/// The last lines are also added to each finding that blames its node.
pub fn output(node: Node) -> String {
    String::from_utf8_lossy(Output::of(node).0.borrow_mut().make_contiguous()).into_owned()
}

fn attach(finding: &mut Finding) {
    let Some(node) = finding.party.as_deref().and_then(Node::find) else { return };
    let text = output(node);
    let skipped = text.lines().count().saturating_sub(SHOWN_LINES);
    let lines = text.lines().skip(skipped);
    finding.details.extend(lines.map(|line| format!("{} wrote: {line}", node.name())));
}
