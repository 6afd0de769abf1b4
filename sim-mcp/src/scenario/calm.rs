//! A run without faults, made before the sweep to learn what the program does.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::{Finding, Level, Node, ext};
use sim_net::process;

use super::Error;
use super::assemble::Assembly;
use crate::harness::{Harness, READY_TIMEOUT, Role};
use crate::wire::{History, Recorder};
use crate::workload::Workload;

const SHOWN_LINES: usize = 20;

pub(super) struct CalmRun<T> {
    /// What the run's body returned, unless the run ended first.
    pub output: Option<T>,
    pub findings: Vec<Finding>,
}

/// Runs `body` once without faults. Fails if a finding shows that a sweep would be pointless: the
/// program cannot be simulated, does not start, or floods its output.
pub(super) fn run<T>(
    assembly: &Assembly<'_>,
    body: impl AsyncFn(Harness) -> T,
) -> Result<CalmRun<T>, Error> {
    let scenario = assembly.scenario;
    let (subject, ready_timeout) =
        (scenario.subject(), scenario.ready_timeout.unwrap_or(READY_TIMEOUT));
    let (output, gave_up) = (Cell::new(None), Rc::new(Cell::new(false)));
    let outcome = sim_core::run(0, || async {
        let gave_up = gave_up.clone();
        ext::at_end(move |_| {
            let has_exited = node(subject).is_some_and(|node| !node.is_up());
            gave_up.set(has_exited || Instant::now().since_start() >= ready_timeout);
        });
        output.set(Some(body(assembly.harness(&Workload::default())).await));
    });
    let (output, mut findings) = (output.take(), outcome.findings);
    if let Some(flood) = findings.iter().find(|it| it.rule == "no-flood" && output.is_none()) {
        return Err(Error::Flood(Box::new(flood.clone())));
    }
    let Some(fatal) = findings.iter().position(|it| it.level == Level::Unsupported) else {
        return Ok(CalmRun { output, findings });
    };
    let fatal = findings.swap_remove(fatal);
    let problem = [vec![fatal.message], fatal.details].concat().join("\n");
    // A program that never listens is the user's mistake, and no limit of the simulation.
    let should_listen = scenario.programs().next().is_some_and(|(_, it)| it.url.is_some());
    let is_side_node = |name: &String| {
        let mut side = scenario.programs().skip(scenario.chain().count());
        side.any(|(role, _)| role.is_played_by(name)) && !problem.contains("cannot be simulated")
    };
    let has_side_failed = fatal.party.as_ref().is_some_and(is_side_node);
    Err(match (has_side_failed || (should_listen && gave_up.get())) && output.is_none() {
        true => Error::invalid(problem),
        false => Error::Unsupported { place: None, node: fatal.party, problem },
    })
}

/// The first node of `role` in the current run.
pub(super) fn node(role: Role) -> Option<Node> {
    Node::find(&role.to_string())
}

/// The traffic of the current run so far.
pub(super) fn history() -> History {
    Recorder::shared().borrow().history(Duration::ZERO)
}

/// The last lines that the program has written in this run, formatted to be appended to an error.
pub(super) fn last_output(role: Role) -> String {
    let output = node(role).map(process::output).unwrap_or_default();
    let lines = output.lines().skip(output.lines().count().saturating_sub(SHOWN_LINES));
    lines.map(|line| format!("\n{role} wrote: {line}")).collect()
}
