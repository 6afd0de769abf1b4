//! `no-leaked-descriptors` and `no-leaked-children`: what a program holds must not grow with the
//! number of its calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use sim_core::{Node, ext};
use sim_net::process::{self, Usage};

use crate::check::call::{self, Operation};
use crate::check::judge::{Blame, Judge};
use crate::wire::ExitCause;

/// What one program held at a quiet moment.
struct Sample {
    /// How many requests the clients had made by then.
    calls: usize,
    usage: Usage,
}

type Samples = RefCell<BTreeMap<Node, Vec<Sample>>>;

fn samples() -> Rc<Samples> {
    ext::local()
}

/// Notes what each running program holds now. The leak rules need three such moments.
pub(crate) fn note_resources() {
    let calls = call::calls();
    let calls = calls.borrow().iter().filter(|call| call.operation == Operation::Request).count();
    for (node, usage) in process::usage() {
        samples().borrow_mut().entry(node).or_default().push(Sample { calls, usage });
    }
}

#[derive(Default)]
struct Survivors(RefCell<Vec<(Node, Usage)>>);

/// Notes the processes that still run as the run ends.
pub(crate) fn note_survivors() {
    ext::local::<Survivors>().0.replace(process::usage());
}

pub(super) fn descriptors(judge: &mut Judge<'_>) {
    judge_growth(judge, "open descriptors", |usage| usage.descriptors);
}

pub(super) fn children(judge: &mut Judge<'_>) {
    judge_growth(judge, "child processes", |usage| Some(usage.children));
    let history = judge.history;
    // `back-to-baseline` judges the children that speak MCP.
    let is_helper = |node: &Node| history.sessions.iter().all(|it| it.hop.server != *node);
    let survivors = ext::local::<Survivors>().0.take();
    for (child, usage) in survivors.into_iter().filter(|(node, _)| is_helper(node)) {
        let mut exits = history.exits.iter().filter(|exit| exit.cause == ExitCause::Finished);
        let Some(exit) = exits.find(|exit| Some(exit.node) == usage.parent) else { continue };
        let is_left = history.lingered(child, exit.stamp, None, super::RELEASE);
        judge.require(!is_left, Blame::node(exit.node, exit.stamp), || {
            format!("exited, and a minute later its child {} still runs", child.name())
        });
    }
}

fn judge_growth(judge: &mut Judge<'_>, things: &str, count: fn(&Usage) -> Option<usize>) {
    /// A pool may add one or two as it warms up.
    const LEAST_GROWTH: usize = 3;
    for (&node, samples) in samples().borrow().iter() {
        let [.., first, second, third] = &samples[..] else { continue };
        let [Some(start), Some(middle), Some(end)] =
            [first, second, third].map(|it| count(&it.usage))
        else {
            continue;
        };
        // A pool or a cache grows less and less. A leak grows as fast in the second half.
        let growth = [middle.saturating_sub(start), end.saturating_sub(middle)];
        let leaks = growth[0] >= LEAST_GROWTH && growth[1] >= growth[0];
        judge.require(!leaks, Blame::node(node, judge.history.end), || {
            format!(
                "had {start} {things} after {} calls, {middle} after {} and {end} after {}, each \
                 time when it had been idle for a minute",
                first.calls, second.calls, third.calls
            )
        });
    }
}
