//! One client's part in a workload. It runs on that client's node.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::{join_all, pending, poll_immediate};
use serde_json::Value;
use sim_core::time::sleep;
use sim_core::{Finding, Level, Node, ext, spawn, yield_now};

use super::call::Attempt;
use super::deploy::{RESOURCE, Stage};
use super::driver::{Channel, Order, Reply};
use super::service::refuse;
use super::{Error, Example, Remote, Role, StepOutcome, native, stock};
use crate::check::{NotedCall, Purpose, note_resources, tag};
use crate::wire::Recorder;
use crate::workload::{Action, KeyedCall, Step, Workload};

/// The pause between connecting and the first call. Without faults it lets a standalone stream open
/// through two proxies, so a call overtakes that stream only if the seed delays something.
pub(super) const PAUSE_AFTER_CONNECT: Duration = Duration::from_millis(5);
/// Each client's keys start at its number times this, so they collide neither with another client's
/// nor with the small keys of races.
const KEYS_PER_CLIENT: usize = 10_000;

pub(super) struct Script {
    pub stage: Rc<Stage>,
    /// Whether the seed may cancel calls.
    pub cancels: bool,
    /// Extra time to allow each call: for the client's reading pauses, and for queueing behind the
    /// other calls at a server that handles one at a time.
    pub waiting: Duration,
    /// Counts from 1.
    pub number: usize,
    pub steps: Vec<(usize, Step)>,
    node: Node,
    connects: mpsc::UnboundedSender<Reply<Channel>>,
    channel: RefCell<Option<Channel>>,
    calls: Cell<usize>,
    outcomes: RefCell<Vec<StepOutcome>>,
}

impl Script {
    /// Starts the clients. They are numbered as they first appear, so that departures keep their
    /// targets when shrinking removes one.
    pub(super) fn for_clients(
        stage: &Rc<Stage>,
        workload: &Workload,
        steps: &[Step],
    ) -> Vec<Rc<Script>> {
        let mut parts: Vec<Vec<(usize, Step)>> = Vec::new();
        let steps = steps.iter().cloned().enumerate().filter(|(_, it)| !it.action.is_barrier());
        let mut queue = Duration::ZERO;
        for (index, step) in steps {
            let surveyed = stage.harness.find(&step.action).filter(|it| it.profile.is_some());
            queue += surveyed.map(|example| example.takes_in(step.style)).unwrap_or_default();
            match parts.iter_mut().find(|part| part[0].1.client == step.client) {
                Some(part) => part.push((index, step)),
                None => parts.push(vec![(index, step)]),
            }
        }
        parts.resize(parts.len().max(1), Vec::new());
        let script = |(number, steps)| Rc::new(Script::new(stage, workload, number, steps, queue));
        (1..).zip(parts).map(script).collect()
    }

    fn new(
        stage: &Rc<Stage>,
        workload: &Workload,
        number: usize,
        steps: Vec<(usize, Step)>,
        queue: Duration,
    ) -> Self {
        let (remote, connects) = Remote::new(stage.front.clone());
        let name = Role::Client.node_name(number);
        let node = match &stage.harness.driver {
            Some(program) => program(remote).name(name).start().node(),
            None => {
                let node = Node::new(name);
                node.spawn(native::serve(stage, workload, remote)).named("client");
                node
            }
        };
        stage.front.admit(node);
        let pauses = steps.iter().map(|(_, step)| match step.action {
            Action::PauseReading(pause) => pause,
            _ => Duration::ZERO,
        });
        let client = native::builder(stage, workload);
        let pause: Duration = pauses.chain([client.reader_pause()]).sum();
        if stage.harness.driver.is_none() && !pause.is_zero() {
            // Drop warnings about the built-in client: the workload itself made it slow.
            ext::in_phase(ext::Phase::Annotate, move |findings| {
                findings.retain(|it| {
                    it.level != Level::Warning || it.party.as_deref() != Some(&node.name())
                });
            });
        }
        Script {
            stage: stage.clone(),
            cancels: workload.cancels,
            waiting: pause + queue,
            number,
            node,
            steps,
            connects,
            channel: RefCell::default(),
            calls: Cell::default(),
            outcomes: RefCell::default(),
        }
    }

    /// Runs a phase on the client's node.
    pub(super) async fn start<F: Future + 'static>(
        self: &Rc<Self>,
        phase: impl FnOnce(Rc<Self>) -> F,
    ) {
        let task = self.node.spawn(phase(self.clone())).named("workload");
        // A scripted fault may crash a client. Any other early exit is an error.
        if task.await.is_err() && !self.stage.watch.has_crashed(self.node) {
            let name = self.node.name();
            let finding = Finding::error("no-crash", format!("{name} left during its workload"));
            self.stage.watch.give_up(finding.with_party(name));
        }
    }

    pub(super) fn outcomes(&self) -> Vec<StepOutcome> {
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

    /// Connects all clients, so that each process has started before the first call.
    pub(super) async fn connect_all(scripts: &[Rc<Script>]) {
        let connect = async |script: Rc<Script>| {
            if script.connection(false).await.is_err() {
                script.stage.journal.has_gap.set(true);
            }
        };
        join_all(scripts.iter().map(|script| script.start(connect))).await;
    }

    /// Takes those of the client's steps that are in `part`, and waits for all their calls.
    pub(super) async fn work(self: Rc<Self>, part: Range<usize>) {
        let mut running = Vec::new();
        for (index, step) in self.steps.iter().filter(|(index, _)| part.contains(index)) {
            let channel = self.connection(false).await;
            match (&step.action, &channel) {
                (Action::Idle(time), _) => sleep(*time).await,
                (Action::Reconnect, _) => self.close().await,
                (Action::CountResources, _) => note_resources(),
                (Action::PauseReading(time), Ok(channel)) => {
                    channel.unbounded_send(Order::PauseReading(*time)).ok();
                }
                (Action::Subscribe, Ok(channel)) => self.subscribe(channel).await,
                (Action::PauseReading(_) | Action::Subscribe, Err(_)) => {}
                _ => {
                    let Some(attempt) = self.attempt(step).await else { continue };
                    let mut call = Box::pin(self.clone().call(*index, attempt, channel));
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

    /// Prepares the call of `step`. First it makes any calls that create the object that the call
    /// works on, and returns `None` if one of those fails.
    pub(super) async fn attempt(&self, step: &Step) -> Option<Attempt> {
        let example = self.stage.harness.find(&step.action);
        let Some(example) = example.filter(|it| it.creator().is_some() && !is_keyed(step)) else {
            return self.prepare(step).await;
        };
        // A read does not change its object, so all reads share one. Each write gets its own.
        let own = if example.is_read() { 0 } else { self.calls.get() + 1 };
        let key = (self.number * KEYS_PER_CLIENT + own) as u32;
        let keyed = |it: &Example, value| Action::Keyed(KeyedCall::new(&it.name, key, value));
        for creator in example.creators() {
            if self.stage.journal.created(&creator.name, key).is_none() {
                let attempt = self.prepare(&keyed(creator, 0).into()).await?;
                attempt.make(self, self.connection(false).await.ok()?).await.0.ok()?;
            }
        }
        self.prepare(&Step { action: keyed(example, 1), ..step.clone() }).await
    }

    async fn prepare(&self, step: &Step) -> Option<Attempt> {
        let harness = &self.stage.harness;
        self.calls.update(|calls| calls + 1);
        let tag = tag::new(&self.node.name(), self.calls.get());
        let turn = self.calls.get() + self.number;
        let stock = stock::example(&step.action, harness.revision, &tag);
        let request = match &step.action {
            Action::Request { method, params } => Some(Example::request(method, params.clone())),
            _ => None,
        };
        let Some(example) = stock.as_ref().or(request.as_ref()).or(harness.find(&step.action))
        else {
            let action = &step.action;
            let message =
                format!("{action:?} is no call that the harness has; it may need examples");
            refuse(Finding::unsupported(message)).await
        };
        let mut call = match &step.action {
            Action::Keyed(call) => Stage::keyed_call(&self.stage.journal, example, call, &tag)?,
            _ => example.tagged(&tag, turn, step.style),
        };
        call.expected.is_stock = stock.is_some();
        Some(Attempt { step: step.clone(), call, purpose: Purpose::Workload, is_afresh: false })
    }

    /// Resets the client's connections after a while, or only that of the call with `tag`, unless the
    /// guard is dropped first.
    pub(super) fn cut_after(&self, delay: Duration, tag: Option<Arc<str>>) -> impl Sized + use<> {
        let (client, front) = (self.node, self.stage.front_node());
        let cut = async move {
            sleep(delay).await;
            let Some(front) = front else { return };
            if tag.is_none() {
                sim_net::link(client, front).cut();
                return;
            }
            let history = Recorder::shared().borrow().history(Duration::ZERO);
            let sent = history.messages.iter().find(|it| it.sender() == client && it.nonce == tag);
            let channel = sent.map(|it| Recorder::shared().borrow().channel(it.connection));
            channel.into_iter().for_each(|channel| sim_net::tap::cut(channel, true));
        };
        spawn(cut).named("cut").abort_on_drop()
    }

    pub(super) fn is_connected(&self) -> bool {
        self.channel.borrow().is_some()
    }

    async fn call(self: Rc<Self>, step: usize, attempt: Attempt, channel: Result<Channel, Error>) {
        let result = match channel {
            Ok(channel) => attempt.make(&self, channel).await.0,
            Err(error) => Err(error),
        };
        self.outcomes.borrow_mut().push(StepOutcome { step, result });
    }

    /// The open connection, or a new one.
    pub(super) async fn connection(&self, is_afresh: bool) -> Result<Channel, Error> {
        if let Some(channel) = self.channel.borrow().clone() {
            return Ok(channel);
        }
        let call = if is_afresh { NotedCall::connect().afresh() } else { NotedCall::connect() };
        let startup = self.stage.startup();
        let call = call.takes(startup);
        let connecting = ask(&self.connects, |reply| reply);
        let result = self.bound("connect", startup, connecting).await;
        match &result {
            Ok(_) => call.succeeded(),
            Err(Error::TimedOut) => call.timed_out(),
            Err(error) => call.failed(error),
        }
        self.channel.replace(result.clone().ok());
        sleep(PAUSE_AFTER_CONNECT).await;
        result
    }

    /// Subscribes to changes. A server need not offer subscriptions, so only a hang is a failure.
    async fn subscribe(&self, channel: &Channel) {
        let call = NotedCall::request("resources/subscribe", &Value::Null).takes(self.waiting);
        let subscribing = ask(channel, |reply| Order::Subscribe(RESOURCE, reply));
        match self.bound("resources/subscribe", self.waiting, subscribing).await {
            Ok(()) => call.succeeded(),
            Err(_) => call.cancelled(),
        }
        self.stage.announce();
    }

    pub(super) async fn close(&self) {
        let Some(channel) = self.channel.take() else { return };
        let call = NotedCall::close();
        match self.bound("close", self.waiting, ask(&channel, Order::Close)).await {
            Ok(()) => call.succeeded(),
            Err(error) => call.failed(error),
        }
    }
}

fn is_keyed(step: &Step) -> bool {
    matches!(step.action, Action::Keyed(_))
}

/// Sends an order to a client program and waits for the reply. If the program drops the order, this
/// never returns, and the caller's time limit reports a hang.
pub(super) async fn ask<O, T>(
    channel: &mpsc::UnboundedSender<O>,
    order: impl FnOnce(Reply<T>) -> O,
) -> Result<T, Error> {
    let (reply, outcome) = oneshot::channel();
    channel.unbounded_send(order(reply)).ok();
    match outcome.await {
        Ok(outcome) => outcome,
        Err(oneshot::Canceled) => pending().await,
    }
}
