//! Puts a server, a proxy or a client under a workload, faults and the checker.
//!
//! ```
//! use sim_core::Sweep;
//! use sim_mcp::harness::Harness;
//! use sim_mcp::server::Server;
//! use sim_mcp::workload::Workload;
//!
//! let summary = Sweep::new().seeds(0..10).run_with_serde(Workload::stock, |workload| async move {
//!     Harness::new(Server::new().workload_tools())
//!         .proxy(|upstream| upstream.proxy().standby(2))
//!         .run(&workload)
//!         .await;
//! });
//! assert_eq!(summary.failed, 0);
//! ```

mod call;
mod deploy;
mod driver;
mod example;
mod link;
mod native;
mod race;
mod recovery;
mod role;
mod script;
mod service;
mod side;
mod stock;
mod watch;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use sim_core::time::sleep;
use sim_net::Faults;
use sim_net::process::{Command, ExitStatus};

use crate::api::Api;
use crate::auth::{Auth, TokenHabit};
use crate::check::Checker;
use crate::fault::ScriptedFault;
use crate::serial::{Answers, Order};
use crate::survey::{self, Tools};
use crate::wire::Recorder;
use crate::workload::plan::{Plan, Setting};
use crate::workload::race::is_race;
use crate::workload::{Action, KeyedCall, Step, Workload};
use crate::{Revision, Transport, client};
use deploy::Stage;
use script::Script;

pub use driver::{Cancelled, Driver, DriverRequest, Error, Remote};
pub use example::Example;
pub use role::Role;
pub use service::{Service, Upstream};

pub(crate) use example::{Generator, TaggedCall};
pub(crate) use link::{Link, Origin};

/// The former name of [`DriverRequest`].
#[deprecated = "renamed to `DriverRequest`"]
pub type Request = DriverRequest;
/// The former name of [`StepOutcome`].
#[deprecated = "renamed to `StepOutcome`"]
pub type Outcome = StepOutcome;

/// How long a service may take to listen, unless a test says otherwise.
pub(crate) const READY_TIMEOUT: Duration = Duration::from_secs(60);

type Layer = Box<dyn Fn(&Upstream) -> Service>;

/// A server, any proxies and some clients, with the faults and the checker that they run under.
///
/// Build it inside a run. Its nodes are named `server`, `proxy` and `client`, and what it finds
/// goes into the run's findings.
///
/// ```no_run
/// use sim_mcp::prelude::*;
///
/// # async fn example() {
/// let harness = Harness::new(Server::new().workload_tools());
/// let outcomes = harness.run(&Workload::new([Action::Echo, Action::Sampling])).await;
/// # }
/// ```
#[must_use = "a harness does nothing until it is run"]
pub struct Harness {
    server: Service,
    replicas: usize,
    proxies: Vec<Layer>,
    sidecars: Vec<Command>,
    apis: Vec<Api>,
    auth: Option<Auth>,
    /// How tokens behave, copied from the workload.
    pub(crate) tokens: TokenHabit,
    /// Whether our own services are at `localhost`, where programs accept plain HTTP.
    pub(crate) is_local: bool,
    revision: Option<Revision>,
    transport: Option<Transport>,
    faults: Faults,
    /// If set, seeds may crash only the nodes of this role.
    pub(crate) only_crashing: Option<Role>,
    scripted: Vec<ScriptedFault>,
    checker: Checker,
    client: client::Builder,
    driver: Option<Box<dyn Fn(Remote) -> Command>>,
    examples: Vec<Example>,
    tools: Option<Tools>,
    probe: Option<Action>,
    timeout: Duration,
    ready_timeout: Option<Duration>,
    /// How long connecting took in the survey.
    pub(crate) startup: Duration,
    on_start: Vec<Box<dyn Fn()>>,
    /// Replays calls one at a time in a separate simulation, for `serial-order`. If `None`, the
    /// services are restarted and the calls are replayed within this run.
    pub(crate) fresh_run: Option<race::FreshRun>,
}

/// How one call of a workload ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepOutcome {
    /// Its index in [`Workload::steps`].
    pub step: usize,
    /// What the client returned, or why it could not connect.
    pub result: Result<Value, Error>,
}

impl Harness {
    /// A harness for `server`, with the built-in client, every seeded fault and every rule.
    pub fn new(server: impl Into<Service>) -> Harness {
        Harness {
            server: server.into(),
            replicas: 1,
            proxies: Vec::new(),
            sidecars: Vec::new(),
            apis: Vec::new(),
            auth: None,
            tokens: TokenHabit::default(),
            is_local: false,
            revision: None,
            transport: None,
            faults: Faults::all(),
            only_crashing: None,
            scripted: Vec::new(),
            checker: Checker::new(),
            client: client::Builder::default(),
            driver: None,
            examples: Vec::new(),
            tools: None,
            probe: None,
            timeout: Duration::from_secs(60),
            ready_timeout: None,
            startup: Duration::ZERO,
            on_start: Vec::new(),
            fresh_run: None,
        }
    }

    /// Starts this many copies of an HTTP server, for a proxy to balance over.
    pub fn replicas(self, replicas: usize) -> Harness {
        Harness { replicas, ..self }
    }

    /// Puts a proxy in front of what is there so far. Further ones are named `proxy2`, `proxy3`.
    pub fn proxy<S: Into<Service>>(mut self, make: impl Fn(&Upstream) -> S + 'static) -> Harness {
        self.proxies.push(Box::new(move |upstream| make(upstream).into()));
        self
    }

    /// Adds a program that the server reaches at `localhost`, such as a database. It is started
    /// first, and the server once it listens.
    pub fn sidecar(mut self, program: impl Into<Command>) -> Harness {
        self.sidecars.push(program.into());
        self
    }

    /// Adds a web API for the programs to call. They trust its certificate through `SSL_CERT_FILE`
    /// and like variables.
    pub fn api(mut self, api: Api) -> Harness {
        self.apis.push(api);
        self
    }

    /// Adds an [authorization server](crate::auth). Our server demands its tokens, unless a proxy of
    /// yours listens in front of it, and our client and bridges obtain them.
    pub fn auth(self, auth: impl Into<Option<Auth>>) -> Harness {
        Harness { auth: auth.into(), ..self }
    }

    /// The revision that clients speak. By default they negotiate one.
    pub fn revision(self, revision: impl Into<Option<Revision>>) -> Harness {
        Harness { revision: revision.into(), ..self }
    }

    /// The transport of every HTTP hop. By default it is Streamable HTTP, or for 2024-11-05 HTTP+SSE.
    pub fn transport(self, transport: impl Into<Option<Transport>>) -> Harness {
        Harness { transport: transport.into(), ..self }
    }

    /// The faults that seeds may inject. With `Crash` among them, HTTP services crash and restart.
    pub fn faults(self, faults: Faults) -> Harness {
        Harness { faults, ..self }
    }

    /// Adds a scripted fault, which strikes in every run.
    pub fn fault(mut self, fault: ScriptedFault) -> Harness {
        self.scripted.push(fault);
        self
    }

    /// Judges the run with this checker. The checker's patience also limits every wait of the
    /// harness.
    pub fn checker(self, checker: Checker) -> Harness {
        Harness { checker, ..self }
    }

    /// Sets the options of the built-in client, except its timeout: see [`timeout`](Self::timeout).
    pub fn client(self, client: client::Builder) -> Harness {
        Harness { client, ..self }
    }

    /// Uses a client of your own. The program is started once for each client of the workload, and
    /// must call [`Remote::serve`].
    pub fn driver<C: Into<Command>>(self, program: impl Fn(Remote) -> C + 'static) -> Harness {
        Harness { driver: Some(Box::new(move |remote| program(remote).into())), ..self }
    }

    /// Adds a call that [`Workload::examples`] may make.
    pub fn example(mut self, example: Example) -> Harness {
        self.examples.push(example);
        self
    }

    /// Finds the calls that [`Workload::surveyed`] makes, in place of writing each
    /// [`example`](Self::example).
    ///
    /// Before any fault, a client lists the server's tools, calls the chosen ones with arguments made
    /// from their schemas, and learns what each answers when it is called alone. The workload's calls
    /// are judged against that. Tools that could not be tested give the warning `tool-untested`.
    pub fn survey(self, tools: Tools) -> Harness {
        Harness { tools: Some(tools), ..self }
    }

    /// The call that must work once the faults are over: `Echo`, or with examples `tools/list`.
    pub fn probe(self, action: Action) -> Harness {
        Harness { probe: Some(action), ..self }
    }

    /// The built-in client's timeout for connecting, and for each call on top of the time that the
    /// call is known to take: 60 s unless set.
    pub fn timeout(self, timeout: Duration) -> Harness {
        Harness { timeout, ..self }
    }

    /// How long a service may take to listen: 60 s unless set. Over stdio, our client allows this
    /// much more for connecting.
    pub fn ready_timeout(self, ready_timeout: Duration) -> Harness {
        Harness { ready_timeout: Some(ready_timeout), ..self }
    }

    /// Calls `hook` once the nodes of the HTTP services and the clients exist, before any client
    /// runs. It is the place to set up links.
    pub fn on_start(mut self, hook: impl Fn() + 'static) -> Harness {
        self.on_start.push(Box::new(hook));
        self
    }

    /// Runs the workload, ends the faults, probes that everything still works, and closes.
    ///
    /// It returns the outcomes of the workload's calls in the order of their steps, and early if an
    /// operation hangs.
    pub async fn run(self, workload: &Workload) -> Vec<StepOutcome> {
        let mut stage = Stage::deploy(Harness { tokens: workload.tokens, ..self }).await;
        let is_surveyed = stage.harness.tools.is_some();
        if let Some(mut tools) = stage.harness.tools.take() {
            tools.lacks_tasks = stage.harness.driver.is_some();
            stage.front.admit(sim_core::Node::current());
            let client = stage.harness.client.clone();
            match survey::within_run(&stage.front, client, &tools).await {
                Ok(survey) => {
                    stage.harness.probe.get_or_insert(survey.probe());
                    stage.harness.examples.extend(survey.catalogue);
                }
                Err(error) => {
                    service::refuse(sim_core::Finding::unsupported(error.to_string())).await
                }
            }
        }
        let (origins, steps) = stage.expand(workload);
        let is_race = is_race(steps.iter());
        let stops_server = steps.iter().any(|step| step.action.stops_server());
        if is_race && is_surveyed {
            // Discard the survey's writes, since the serial replays start without them.
            let _calm = sim_core::choice::pause();
            stage.start_afresh().await;
            // As faults, these restarts would excuse every call that follows.
            Recorder::shared().borrow_mut().forget_crashes();
        }
        let stage = Rc::new(stage);
        let scripts = Script::for_clients(&stage, workload, &steps);
        stage.start_faults();
        if stops_server {
            // Stop seeded faults: a seeded crash would look like the workload's own kill.
            sim_core::choice::heal();
        }
        let whole = async {
            if is_race {
                Script::connect_all(&scripts).await;
            }
            let mut first = 0;
            for part in steps.split_inclusive(|step| step.action.is_barrier()) {
                let range = first..first + part.len();
                join_all(scripts.iter().map(|it| it.start(|it| it.work(range.clone())))).await;
                if let Some(last) = part.last().filter(|step| step.action.is_barrier()) {
                    stage.pass_barrier(&last.action, &scripts).await;
                }
                first = range.end;
            }
            stage.settle().await;
            if workload.recheck {
                join_all(scripts.iter().map(|script| script.start(Script::probe))).await;
                let is_reachable = scripts[0].is_connected();
                // One client at a time, so that each call runs alone.
                for script in &scripts {
                    script.start(Script::recheck_old_session).await;
                }
                // Over stdio a new session is a new process, which shares nothing with the old.
                if is_reachable && stage.front.url().is_some() {
                    scripts[0].start(Script::recheck_new_session).await;
                }
            } else {
                join_all(scripts.iter().map(|script| script.start(Script::probe_and_close))).await;
            }
            if workload.provoke || workload.cancel_and_read {
                stage.provoke(workload).await;
            }
            sleep(stage.harness.checker.linger()).await;
            crate::check::note_survivors();
            if is_race {
                stage.judge_race(scripts.len(), stops_server).await;
            }
        };
        stage.watch.unless_hung(whole).await;
        let mut outcomes: Vec<_> = scripts.iter().flat_map(|script| script.outcomes()).collect();
        outcomes.sort_by_key(|outcome| outcome.step);
        outcomes.iter_mut().for_each(|outcome| outcome.step = origins[outcome.step]);
        outcomes
    }

    /// Makes the calls of `order` one at a time, in place of a workload, and returns their results.
    pub(crate) async fn perform(self, order: &Order) -> Option<Answers> {
        Stage::deploy(self).await.perform(order).await
    }

    /// Runs a client program that makes its own calls, in place of a workload. The checker treats
    /// the whole process as one call, which should exit with `expected`. Returns the exit status,
    /// or `None` if the program hung.
    pub async fn run_program<C: Into<Command>>(
        self,
        program: impl FnOnce(&Upstream) -> C,
        expected: ExitStatus,
    ) -> Option<ExitStatus> {
        let checker = self.checker.clone().expect_exit(Role::Client.to_string(), expected);
        let stage = Stage::deploy(self.checker(checker)).await;
        let command = stage.side.with_environment(program(&stage.front).into());
        let child = command.name(Role::Client.to_string()).start();
        stage.front.admit(child.node());
        stage.start_faults();
        let life = stage.watch.bound(child.node(), "exit", Duration::ZERO, child.wait());
        let status = stage.watch.unless_hung(life).await?;
        stage.settle().await;
        sleep(stage.harness.checker.linger()).await;
        Some(status)
    }

    /// Starts the checker, the services and the faults, and leaves the clients to you.
    /// The current node can reach what it returns.
    pub async fn start(self) -> Upstream {
        let stage = Stage::deploy(self).await;
        stage.front.admit(sim_core::Node::current());
        stage.start_faults();
        stage.front
    }

    /// The example that `action` calls, if it calls one.
    fn find(&self, action: &Action) -> Option<&Example> {
        match action {
            Action::Example(index) => self.examples.get(index.checked_rem(self.examples.len())?),
            Action::Call(name) | Action::Keyed(KeyedCall { tool: name, .. }) => {
                self.examples.iter().find(|example| example.name == *name)
            }
            _ => None,
        }
    }
}

impl Stage {
    /// Expands each `Exercise` and `Race` step of `workload` into plain steps. Returns, for each
    /// plain step, the index of the step that it came from, and then the plain steps.
    fn expand(&self, workload: &Workload) -> (Vec<usize>, Vec<Step>) {
        let setting = Setting { is_shared: self.front.url().is_some(), ..Setting::default() };
        let plan = Plan::new(&self.harness.examples, setting);
        let steps = workload.steps.iter().enumerate();
        steps.flat_map(|(at, step)| plan.expand(step).into_iter().map(move |it| (at, it))).unzip()
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Harness");
        fields.field("revision", &self.revision).field("proxies", &self.proxies.len());
        fields.finish_non_exhaustive()
    }
}
