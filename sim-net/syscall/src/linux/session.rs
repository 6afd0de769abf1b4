//! Runs one node's machine as a task of the simulation, from the program's start to its exit.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::{Context, Poll};

use sim_core::ext::{self, Phase, TimerId};
use sim_core::time::{Instant, sleep_until};
use sim_core::{Finding, Node};
use sim_net::process::{
    ExitStatus, Process, Running, Signals, count_children_with, count_descriptors_with,
};
use sim_net::wall_clock;
use sim_posix::File;

use super::machine::{Machine, Pause, Start};
use super::tracee::on_one_processor;
use super::{Outcome, snapshot};
use crate::Binary;
use crate::launch::Launch;

/// How often each node has started a program.
#[derive(Default)]
struct Lives(RefCell<BTreeMap<Node, u32>>);

struct Session {
    /// `None` once the node has stopped.
    machine: RefCell<Option<Machine>>,
    signals: Signals,
    alarm: Cell<Option<TimerId>>,
}

pub(crate) async fn run(binary: Binary, process: Process) -> ExitStatus {
    let problem = match serve(&binary, process).await {
        Ok(status) => return status,
        Err(stop) => stop.into_message(),
    };
    let name = Node::current().name();
    Finding::unsupported(format!("{name} cannot be simulated: {problem}")).with_party(name).fail();
    pending().await
}

async fn serve(binary: &Binary, process: Process) -> Outcome<ExitStatus> {
    let (node, start) = (Node::current(), start_of(binary, &process));
    let Process { stdin, stdout, stderr, signals, .. } = process;
    signals.catch();
    let streams = [stdin, stdout, stderr].map(File::stream);
    let machine = on_one_processor(|| snapshot::started(binary, start, streams))?;
    let (halted, refusals) = (Rc::clone(&machine.halted), Rc::clone(&machine.refusals));
    let session = Rc::new(Session { machine: Some(machine).into(), signals, alarm: None.into() });
    let counter = |count: fn(&Machine) -> usize| {
        let session = Rc::downgrade(&session);
        move || session.upgrade()?.machine.try_borrow().ok()?.as_ref().map(count)
    };
    count_children_with(counter(|machine| machine.processes.len().saturating_sub(1)));
    count_descriptors_with(counter(|machine| {
        machine.processes.values().map(|process| process.descriptors.iter().count()).sum()
    }));
    let doomed = Rc::clone(&session);
    ext::on_crash(move |crashed| {
        // A crash can be injected during one of the machine's own writes, while the machine is
        // borrowed. `turn` then drops it.
        if crashed == node && !halted.replace(true) {
            drop(doomed.machine.try_borrow_mut().map(|mut machine| machine.take()));
        }
    });
    ext::in_phase(Phase::Annotate, move |findings| {
        let (name, refused) = (node.name(), Vec::from_iter(refusals.take()).join(", "));
        let blamed = findings.iter_mut().filter(|it| it.party.as_deref() == Some(&name));
        for finding in blamed.filter(|_| !refused.is_empty()) {
            finding.details.push(format!("the syscall host refused {name}: {refused}"));
        }
    });
    loop {
        match poll_fn(|context| session.turn(context)).await? {
            Turn::Exited(status) => return Ok(status),
            Turn::Ahead(until) => sleep_until(until).await,
        }
    }
}

fn start_of(binary: &Binary, process: &Process) -> Start {
    let mut launch = Launch::clone(&binary.launch);
    launch.arguments.extend(process.args.iter().map(Into::into));
    if process.env_clear {
        launch.variables.retain(|name, _| name == "PATH");
    }
    launch.variables.extend(process.env.iter().map(|(name, value)| (name.into(), value.into())));
    launch.folder.extend(&process.current_dir);
    let (node, lives) = (Node::current(), ext::local::<Lives>());
    let life = *lives.0.borrow_mut().entry(node).and_modify(|count| *count += 1).or_default();
    Start {
        launch,
        host: node.name(),
        pid: process.id.cast_signed(),
        parent: Running::current().parent_id().cast_signed(),
        life,
        at: Instant::now(),
        epoch: wall_clock::start().as_nanos() as u64,
        watchdog: binary.watchdog,
    }
}

enum Turn {
    Exited(ExitStatus),
    /// The machine's calls have taken until this instant, and the simulation must catch up.
    Ahead(Instant),
}

impl Session {
    fn turn(&self, context: &mut Context<'_>) -> Poll<Outcome<Turn>> {
        if let Some(alarm) = self.alarm.take() {
            ext::cancel(alarm);
        }
        let mut slot = self.machine.borrow_mut();
        let Some(machine) = slot.as_mut() else { return Poll::Pending };
        while let Poll::Ready(signal) = self.signals.poll_recv(context) {
            machine.signal_from_outside(signal.number())?;
        }
        match on_one_processor(|| machine.run(context))? {
            Pause::Exited(status) => return Poll::Ready(Ok(Turn::Exited(status))),
            Pause::Ahead(until) => return Poll::Ready(Ok(Turn::Ahead(until))),
            Pause::Idle(Some(until)) => {
                // Not a `sleep`, because the search would target its deadline, and most of these
                // deadlines are only a runtime's periodic ticks.
                let waker = context.waker().clone();
                self.alarm.set(Some(ext::call_at(until, || waker.wake())));
            }
            Pause::Idle(None) => {}
            Pause::Halted => *slot = None,
        }
        Poll::Pending
    }
}
