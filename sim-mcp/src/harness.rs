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
mod native;
mod script;
mod service;
mod watch;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use sim_core::time::sleep;
use sim_net::Faults;
use sim_net::process::{Command, ExitStatus};

use crate::check::Checker;
use crate::fault::Fault;
use crate::workload::{Action, Workload};
use crate::{Revision, Transport, client};
use deploy::Stage;
use script::Script;

pub use driver::{Cancelled, Driver, Error, Remote, Request};
pub use example::Example;
pub use service::{Service, Upstream};

type Layer = Box<dyn Fn(&Upstream) -> Service>;

/// A server, any proxies and some clients, with the faults and the checker that they run under.
///
/// Build it inside a run. Its nodes are named `server`, `proxy` and `client`, and what it finds
/// goes into the run's findings.
#[must_use = "a harness does nothing until it is run"]
pub struct Harness {
    server: Service,
    replicas: usize,
    proxies: Vec<Layer>,
    revision: Option<Revision>,
    transport: Option<Transport>,
    faults: Faults,
    scripted: Vec<Fault>,
    checker: Checker,
    client: client::Builder,
    driver: Option<Box<dyn Fn(Remote) -> Command>>,
    examples: Vec<Example>,
    probe: Option<Action>,
    timeout: Duration,
    ready_timeout: Duration,
    on_start: Vec<Box<dyn Fn()>>,
}

/// How one call of a workload ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Its index in [`Workload::steps`].
    pub step: usize,
    /// What the client returned, or why it could not connect.
    pub result: Result<Value, Error>,
}

impl Harness {
    /// This server, with our client, every seeded fault and every rule.
    pub fn new(server: impl Into<Service>) -> Harness {
        Harness {
            server: server.into(),
            replicas: 1,
            proxies: Vec::new(),
            revision: None,
            transport: None,
            faults: Faults::all(),
            scripted: Vec::new(),
            checker: Checker::new(),
            client: client::Builder::default(),
            driver: None,
            examples: Vec::new(),
            probe: None,
            timeout: Duration::from_secs(60),
            ready_timeout: Duration::from_secs(60),
            on_start: Vec::new(),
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
    pub fn fault(mut self, fault: Fault) -> Harness {
        self.scripted.push(fault);
        self
    }

    /// Judges the run with this checker. Its patience also bounds every wait of the harness.
    pub fn checker(self, checker: Checker) -> Harness {
        Harness { checker, ..self }
    }

    /// The options of our client, but for its timeout, which is [`timeout`](Self::timeout).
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

    /// The call that must work once the faults are over: `Echo`, or with examples `tools/list`.
    pub fn probe(self, action: Action) -> Harness {
        Harness { probe: Some(action), ..self }
    }

    /// How long our client allows for connecting, and for a call beyond its work: 60 s unless set.
    pub fn timeout(self, timeout: Duration) -> Harness {
        Harness { timeout, ..self }
    }

    /// How long a service may take to listen: 60 s unless set.
    pub fn ready_timeout(self, ready_timeout: Duration) -> Harness {
        Harness { ready_timeout, ..self }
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
    pub async fn run(self, workload: &Workload) -> Vec<Outcome> {
        let stage = Rc::new(Stage::deploy(self).await);
        let scripts = Script::for_clients(&stage, workload);
        stage.open();
        let whole = async {
            join_all(scripts.iter().map(|script| script.start(Script::work))).await;
            stage.settle().await;
            join_all(scripts.iter().map(|script| script.start(Script::finish))).await;
            sleep(stage.harness.checker.linger()).await;
        };
        stage.watch.unless_hung(whole).await;
        let mut outcomes: Vec<_> = scripts.iter().flat_map(|script| script.outcomes()).collect();
        outcomes.sort_by_key(|outcome| outcome.step);
        outcomes
    }

    /// Runs a client that drives itself, in place of a workload. Its life counts as one call, which
    /// should end in `expected`. Returns how it ended, or `None` if it hung.
    pub async fn run_program<C: Into<Command>>(
        self,
        program: impl FnOnce(&Upstream) -> C,
        expected: ExitStatus,
    ) -> Option<ExitStatus> {
        let checker = self.checker.clone().expect_exit("client", expected);
        let stage = Stage::deploy(self.checker(checker)).await;
        let child = program(&stage.front).into().name("client").start();
        stage.front.admit(child.node());
        stage.open();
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
        stage.open();
        stage.front
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Harness");
        fields.field("revision", &self.revision).field("proxies", &self.proxies.len());
        fields.finish_non_exhaustive()
    }
}
