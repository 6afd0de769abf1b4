//! One client's part in a workload. It runs on that client's node.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::{join_all, pending, poll_immediate};
use serde_json::Value;
use sim_core::time::sleep;
use sim_core::{Finding, Node, spawn, yield_now};

use super::call::Attempt;
use super::deploy::{RESOURCE, Stage, numbered};
use super::driver::{Line, Order, Reply};
use super::service::refuse;
use super::{Error, Example, Outcome, Remote, native};
use crate::check::Call;
use crate::workload::{Action, Step, Workload};

/// The first probe may find a dead session, and the second a proxy's dead connection.
const PROBES: usize = 4;
/// What an application takes between connecting and calling. In the calm run that is enough for a
/// standalone stream to open through two proxies, so a race with it takes a departure.
const REACTION: Duration = Duration::from_millis(5);

pub(super) struct Script {
    pub stage: Rc<Stage>,
    /// Whether the seed may cancel calls.
    pub cancels: bool,
    /// How long the client stops reading in all, which any of its calls may have to wait out.
    pub pauses: Duration,
    node: Node,
    steps: Vec<(usize, Step)>,
    connects: mpsc::UnboundedSender<Reply<Line>>,
    line: RefCell<Option<Line>>,
    calls: Cell<usize>,
    outcomes: RefCell<Vec<Outcome>>,
}

impl Script {
    /// Starts the clients. They are numbered as they first appear, so that departures keep their
    /// targets when shrinking removes one.
    pub(super) fn for_clients(stage: &Rc<Stage>, workload: &Workload) -> Vec<Rc<Script>> {
        let mut parts: Vec<Vec<(usize, Step)>> = Vec::new();
        for (index, step) in workload.steps.iter().cloned().enumerate() {
            match parts.iter_mut().find(|part| part[0].1.client == step.client) {
                Some(part) => part.push((index, step)),
                None => parts.push(vec![(index, step)]),
            }
        }
        parts.resize(parts.len().max(1), Vec::new());
        let script = |(number, steps)| Rc::new(Script::new(stage, workload, number, steps));
        (1..).zip(parts).map(script).collect()
    }

    fn new(
        stage: &Rc<Stage>,
        workload: &Workload,
        number: usize,
        steps: Vec<(usize, Step)>,
    ) -> Self {
        let (remote, connects) = Remote::new(stage.front.clone());
        let name = numbered("client", number);
        let node = match &stage.harness.driver {
            Some(program) => program(remote).name(name).start().node(),
            None => {
                let node = Node::new(name);
                node.spawn(native::serve(&stage.harness, &workload.ids, remote)).named("client");
                node
            }
        };
        stage.front.admit(node);
        let pauses = steps.iter().map(|(_, step)| match step.action {
            Action::PauseReading(pause) => pause,
            _ => Duration::ZERO,
        });
        Script {
            stage: stage.clone(),
            cancels: workload.cancels,
            pauses: pauses.chain([stage.harness.client.reader_pause()]).sum(),
            node,
            steps,
            connects,
            line: RefCell::default(),
            calls: Cell::default(),
            outcomes: RefCell::default(),
        }
    }

    /// Runs a phase on the client's node.
    pub(super) async fn start<F: Future + 'static>(self: &Rc<Self>, phase: fn(Rc<Self>) -> F) {
        let task = self.node.spawn(phase(self.clone())).named("workload");
        // A scripted fault may crash a client. One that leaves by itself has tested nothing.
        if task.await.is_err() && !self.stage.watch.has_crashed(self.node) {
            let name = self.node.name();
            let finding = Finding::error("no-crash", format!("{name} left during its workload"));
            self.stage.watch.give_up(finding.with_party(name));
        }
    }

    pub(super) fn outcomes(&self) -> Vec<Outcome> {
        self.outcomes.take()
    }

    pub(super) async fn bound<T>(
        &self,
        method: &str,
        work: Duration,
        operation: impl Future<Output = T>,
    ) -> T {
        self.stage.watch.bound(self.node, method, work, operation).await
    }

    /// Takes the client's steps, and waits for all its calls.
    pub(super) async fn work(self: Rc<Self>) {
        let mut running = Vec::new();
        for (index, step) in &self.steps {
            let line = self.connection(false).await;
            match (&step.action, &line) {
                (Action::Idle(time), _) => sleep(*time).await,
                (Action::Reconnect, _) => self.close().await,
                (Action::PauseReading(time), Ok(line)) => {
                    line.unbounded_send(Order::PauseReading(*time)).ok();
                }
                (Action::Subscribe, Ok(line)) => self.subscribe(line).await,
                (Action::PauseReading(_) | Action::Subscribe, Err(_)) => {}
                _ => {
                    let attempt = self.attempt(step).await;
                    let mut call = Box::pin(self.clone().call(*index, attempt, line));
                    if !step.overlap {
                        call.await;
                    } else if poll_immediate(&mut call).await.is_none() {
                        // It has begun, so no later step can overtake it in the client.
                        running.push(spawn(call).named("call"));
                        yield_now().await;
                    }
                }
            }
        }
        join_all(running).await;
    }

    /// Probes that the way to the server still works, and closes.
    pub(super) async fn finish(self: Rc<Self>) {
        let harness = &self.stage.harness;
        let list = Action::Request { method: "tools/list".into(), params: Value::Null };
        let usual = if harness.examples.is_empty() { Action::Echo } else { list };
        let probe = Step::from(harness.probe.clone().unwrap_or(usual));
        for round in 1..=PROBES {
            let is_afresh = round == PROBES;
            let attempt = Attempt { is_afresh, ..self.attempt(&probe).await };
            let works = match self.connection(is_afresh).await {
                Ok(line) => attempt.make(&self, line).await.1,
                Err(_) => false,
            };
            self.close().await;
            if works {
                return;
            }
            sleep(Duration::from_secs(1)).await;
            self.stage.settle().await;
        }
    }

    async fn attempt(&self, step: &Step) -> Attempt {
        self.calls.update(|calls| calls + 1);
        let nonce = format!("nonce-{}-{}", self.node.name(), self.calls.get());
        let Some(example) = Example::of(&step.action, &self.stage.harness, &nonce) else {
            let action = &step.action;
            let message =
                format!("{action:?} is no call that the harness has; it may need examples");
            refuse(Finding::unsupported(message)).await
        };
        Attempt { step: step.clone(), example, is_afresh: false }
    }

    async fn call(self: Rc<Self>, step: usize, attempt: Attempt, line: Result<Line, Error>) {
        let result = match line {
            Ok(line) => attempt.make(&self, line).await.0,
            Err(error) => Err(error),
        };
        self.outcomes.borrow_mut().push(Outcome { step, result });
    }

    /// The open connection, or a new one.
    async fn connection(&self, is_afresh: bool) -> Result<Line, Error> {
        if let Some(line) = self.line.borrow().clone() {
            return Ok(line);
        }
        let call = if is_afresh { Call::connect().afresh() } else { Call::connect() };
        let connecting = ask(&self.connects, |reply| reply);
        let result = self.bound("connect", Duration::ZERO, connecting).await;
        match &result {
            Ok(_) => call.succeeded(),
            Err(Error::TimedOut) => call.timed_out(),
            Err(error) => call.failed(error),
        }
        self.line.replace(result.clone().ok());
        sleep(REACTION).await;
        result
    }

    /// A server need not offer subscriptions, so this only has to return.
    async fn subscribe(&self, line: &Line) {
        let call = Call::request("resources/subscribe", &Value::Null).takes(self.pauses);
        let subscribing = ask(line, |reply| Order::Subscribe(RESOURCE, reply));
        match self.bound("resources/subscribe", self.pauses, subscribing).await {
            Ok(()) => call.succeeded(),
            Err(_) => call.cancelled(),
        }
        self.stage.announce();
    }

    async fn close(&self) {
        let Some(line) = self.line.take() else { return };
        let call = Call::close();
        match self.bound("close", self.pauses, ask(&line, Order::Close)).await {
            Ok(()) => call.succeeded(),
            Err(error) => call.failed(error),
        }
    }
}

/// Gives an order and waits for its outcome. A program that has dropped it will never return one.
pub(super) async fn ask<O, T>(
    line: &mpsc::UnboundedSender<O>,
    order: impl FnOnce(Reply<T>) -> O,
) -> Result<T, Error> {
    let (reply, outcome) = oneshot::channel();
    line.unbounded_send(order(reply)).ok();
    match outcome.await {
        Ok(outcome) => outcome,
        Err(oneshot::Canceled) => pending().await,
    }
}
