//! A run without faults, made before the sweep to learn what the program does.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;

use sim_core::time::Instant;
use sim_core::{Finding, Level, Node, ext};
use sim_mcp::harness::Harness;
use sim_net::process;

use super::subject::Subject;
use crate::error::Error;

const SHOWN_LINES: usize = 20;

pub(super) struct Calm<T> {
    /// What the run's body returned, unless the run ended first.
    pub(super) output: Option<T>,
    /// The requests and notifications of the program under test.
    pub(super) sent: Vec<Sent>,
    pub(super) findings: Vec<Finding>,
}

pub(super) struct Sent {
    pub(super) method: String,
    pub(super) at: Instant,
    /// Whether it was a request to the node that runs the body.
    pub(super) asks_us: bool,
    pub(super) is_for_server: bool,
}

/// The error is a finding that rules a sweep out.
pub(super) fn run<T>(
    subject: &Subject,
    body: impl AsyncFn(Harness) -> T,
) -> Result<Calm<T>, Error> {
    let (name, ready_timeout) = (subject.role.name(), subject.ready_timeout);
    let (output, gave_up) = (Cell::new(None), Rc::new(Cell::new(false)));
    let (note, sent) = mpsc::channel();
    let checker = subject.checker.clone().rule("survey", move |message, _| {
        let is_its_own = message.sender().name().starts_with(name) && !message.is_response();
        if let Some(method) = message.method().filter(|_| is_its_own) {
            let asks_us =
                &*message.receiver().name() == "main" && message.json().get("id").is_some();
            let is_for_server = message.receiver().name().starts_with("server");
            note.send(Sent { method: method.into(), at: message.sent(), asks_us, is_for_server })
                .ok();
        }
        Ok(())
    });
    let outcome = sim_core::run(0, || async {
        let gave_up = gave_up.clone();
        ext::at_end(move |_| {
            let has_exited = Node::find(name).is_some_and(|node| !node.is_up());
            gave_up.set(has_exited || Instant::now().since_start() >= ready_timeout);
        });
        output.set(Some(body(subject.harness().checker(checker.clone())).await));
    });
    let mut findings = outcome.findings;
    let Some(fatal) = findings.iter().position(|it| it.level == Level::Unsupported) else {
        return Ok(Calm { output: output.take(), sent: sent.try_iter().collect(), findings });
    };
    let fatal = findings.swap_remove(fatal);
    let message = [vec![fatal.message], fatal.details].concat().join("\n");
    // A program that never listens is the user's mistake, and no limit of the simulation.
    Err(match subject.listens && gave_up.get() && output.take().is_none() {
        true => Error::input(message),
        false if subject.is_live || fatal.party.is_none() => Error::unsupported(message),
        false => Error::unsupported(message + "\nto run it in real time instead, add --live"),
    })
}

/// The end of what the program has written so far in this run, as further lines of a message.
pub(super) fn last_words(subject: &Subject) -> String {
    let name = subject.role.name();
    let output = Node::find(name).map(process::output).unwrap_or_default();
    let lines = output.lines().skip(output.lines().count().saturating_sub(SHOWN_LINES));
    lines.map(|line| format!("\n{name} wrote: {line}")).collect()
}
