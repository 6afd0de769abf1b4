//! One description of a test: the nodes, the calls, the faults and the budget.
//!
//! Rust code, a scenario file and the flags of `sim-mcp check` all make a [`Scenario`]. It is plain
//! data. A [`Launcher`] knows how to start its programs, and running it gives a [`Report`].
//!
//! ```
//! use sim_mcp::scenario::{Component, ProxyOptions, Scenario};
//! use sim_mcp::scenario::NoPrograms;
//!
//! let mut scenario = Scenario::default();
//! scenario.proxies.push(Component::Ours(ProxyOptions::default()));
//! let report = scenario.run(scenario.sweep().seeds(0..10), &NoPrograms).unwrap();
//! assert_eq!(report.summary.failed, 0);
//! ```

mod assemble;
mod assertion;
pub mod budget;
mod calm;
mod error;
mod faults;
mod fresh_runs;
mod launch;
mod options;
mod own_client;
mod parts;
mod preset;
mod record;
mod secrets;
mod setup;
mod side;
mod surveyed;
mod time;
mod validate;

use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use sim_core::{Expectation, Summary, Sweep};

use crate::fault::ScriptedFault;
use crate::harness::{Example, Role};
use crate::survey::{ToolReport, Tools};
use crate::workload::{Mix, Workload};
use crate::{Revision, Transport};
use assemble::Assembly;

pub use error::Error;
pub use faults::{LinkAction, LinkChange, LinkSettings, SeededFaults};
pub use launch::{Launcher, NoPrograms, Start};
pub use options::{ClientOptions, ProxyOptions, ServerOptions};
pub use parts::{Component, Host, Program};
pub use record::{Recording, Sender};
pub use secrets::Secrets;
pub(crate) use secrets::is_secret_name;
pub use setup::set_up;
pub use side::{ApiAnswers, ApiSettings};
#[doc(hidden)]
pub use {time::optional_duration, validate::suggestion};

/// The full description of a test. The default runs the built-in client and server under random
/// workloads.
///
/// ```no_run
/// use sim_mcp::scenario::{NoPrograms, Scenario};
///
/// let mut scenario = Scenario::default();
/// scenario.revision = Some(sim_mcp::Revision::V2025_11_25);
/// let report = scenario.run(scenario.sweep(), &NoPrograms).unwrap();
/// println!("{}", report.summary);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scenario {
    /// Makes the calls.
    pub client: Component<ClientOptions>,
    /// In order from the client to the server.
    pub proxies: Vec<Component<ProxyOptions>>,
    /// Answers the calls.
    pub server: Component<ServerOptions>,
    /// Further programs on the host of the others, which are started first.
    pub sidecars: Vec<Program>,
    /// The web APIs that the programs call.
    pub apis: Vec<ApiSettings>,
    /// How requests are authorized, if they are. See [`Harness::auth`](crate::harness::Harness::auth).
    pub auth: Option<crate::auth::Auth>,
    /// What the client does.
    pub calls: Calls,
    /// The calls that [`Action::Example`](crate::workload::Action::Example) stands for.
    pub examples: Vec<Example>,
    /// The revision to speak. By default it is negotiated.
    pub revision: Option<Revision>,
    /// The transport of every HTTP hop. By default it is negotiated.
    pub transport: Option<Transport>,
    /// The faults that seeds may inject.
    pub faults: SeededFaults,
    /// Settings and scripts for single links.
    pub links: Vec<LinkSettings>,
    /// The faults that strike in every run.
    pub scripted: Vec<ScriptedFault>,
    /// A shell command that prepares each run's scratch folder.
    pub setup: Option<String>,
    /// A shell command that gets each run's calls as JSON on its standard input. If it fails, so
    /// does the run, as with [`Checker::assert`](crate::check::Checker::assert).
    pub assert: Option<String>,
    /// Where the programs' wall clock starts, in place of the first moment of 2026.
    pub date: Option<SystemTime>,
    /// Texts to keep out of all output, besides those that [`Secrets`] finds by itself.
    pub secrets: Vec<String>,
    /// How many seeds to run, in place of the [`budget`]'s.
    pub seeds: Option<NonZeroU64>,
    /// How long a silence is a hang, in place of the [`budget`]'s.
    pub patience: Option<Duration>,
    /// How long a program may take to start serving.
    pub ready_timeout: Option<Duration>,
    /// The rules not to report.
    pub allow: Vec<String>,
    /// The rules whose warnings are errors. `"warnings"` stands for all.
    pub deny: Vec<String>,
    /// The known bugs. Each must be found, and does not then fail the sweep.
    pub expect: Vec<Expectation>,
}

/// Where a scenario's calls come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Calls {
    /// Each seed draws a workload.
    Drawn(Mix),
    /// Every seed runs this workload.
    Listed(Workload),
    /// The client makes its own calls, so it must be a program.
    Own,
    /// A run without faults finds out what there is to test, and the workloads are made from that.
    /// For a server or a proxy it finds the calls that work. For a client program it finds what the
    /// client sends, and the workloads vary the behaviour of the built-in server.
    Surveyed(Tools),
}

impl Default for Calls {
    fn default() -> Calls {
        Calls::Drawn(Mix::default())
    }
}

/// The result of running a [`Scenario`].
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a sweep that failed says so only here"]
pub struct Report {
    /// The findings, and what was exercised.
    pub summary: Summary,
    /// What became of each of the server's tools, if they were surveyed.
    pub tools: Vec<ToolReport>,
    /// The one revision that was spoken, if a survey chose it.
    pub revision: Option<Revision>,
}

impl From<Summary> for Report {
    fn from(summary: Summary) -> Report {
        Report { summary, tools: Vec::new(), revision: None }
    }
}

impl Scenario {
    /// The sweep that suits this scenario: its seeds, its search, its shrinking and its known bugs.
    pub fn sweep(&self) -> Sweep {
        let mut sweep = budget::sweep(self);
        if let Some(seeds) = self.seeds {
            sweep = sweep.seeds(0..seeds.get());
        }
        self.expect.iter().cloned().fold(sweep, Sweep::expect)
    }

    /// Runs `sweep`, which usually starts from [`Scenario::sweep`], on this scenario.
    ///
    /// # Errors
    /// If the scenario is unsound, a program cannot be started, or a survey finds nothing to test.
    pub fn run(&self, sweep: Sweep, launcher: &impl Launcher) -> Result<Report, Error> {
        let assembly = &Assembly::new(self, launcher)?;
        self.validate()?;
        let sweep = if let Some(date) = self.date { sweep.date(date) } else { sweep };
        let mut report = match self.run_assembled(assembly, sweep.clone()) {
            Err(Error::Flood(finding)) => {
                sweep.with_finding(*finding).seeds(0..0).run(|| async {}).into()
            }
            report => report?,
        };
        let revision = report.revision.or(self.revision).map(|it| it.to_string());
        report.summary.extra.extend(revision.map(|it| ("revision".into(), it.into())));
        report.summary.extra.insert("allowed".into(), self.allow.clone().into());
        assembly.secrets.redact_summary(&mut report.summary);
        for reason in report.tools.iter_mut().filter_map(|tool| tool.reason.as_mut()) {
            *reason = assembly.secrets.redact(reason);
        }
        Ok(report)
    }

    fn run_assembled(&self, assembly: &Assembly<'_>, sweep: Sweep) -> Result<Report, Error> {
        // Two runs at once would fight over the same real ports.
        let has_real_port = self.programs().any(|(_, it)| it.is_live() && it.url.is_some());
        let is_surveyed = matches!(self.calls, Calls::Surveyed(_));
        let sweep =
            if has_real_port || (is_surveyed && self.is_live()) { sweep.jobs(1) } else { sweep };
        let work = |workload: Workload| async move {
            assembly.harness(&workload).run(&workload).await;
        };
        match (&self.calls, &self.client) {
            (Calls::Drawn(mix), _) => Ok(sweep.run_with_serde(|| mix.strategy(), work).into()),
            (Calls::Listed(workload), _) => Ok(sweep.run(|| work(workload.clone())).into()),
            (Calls::Own, _) => Ok(own_client::run(assembly, &sweep).into()),
            (Calls::Surveyed(_), Component::Program(_)) => own_client::check(assembly, sweep),
            (Calls::Surveyed(tools), Component::Ours(_)) => surveyed::check(assembly, tools, sweep),
        }
    }

    /// The user's programs, from the client to the server, and then the sidecars and the mocks.
    pub fn programs(&self) -> impl Iterator<Item = (Role, &Program)> {
        let sidecars =
            self.sidecars.iter().enumerate().map(|(index, it)| (Role::Sidecar(index), it));
        let mocks = self.apis.iter().filter_map(ApiSettings::mock).enumerate();
        self.chain().chain(sidecars).chain(mocks.map(|(index, it)| (Role::Mock(index), it)))
    }

    /// The user's programs that speak MCP.
    fn chain(&self) -> impl Iterator<Item = (Role, &Program)> {
        let proxies = self.proxies.iter().enumerate();
        let proxies = proxies.map(|(index, proxy)| (Role::Proxy(index), proxy.program()));
        let all = [(Role::Client, self.client.program())].into_iter().chain(proxies);
        let all = all.chain([(Role::Server, self.server.program())]);
        all.filter_map(|(role, program)| Some((role, program?)))
    }

    /// Whether a program runs in real time.
    pub fn is_live(&self) -> bool {
        self.programs().any(|(_, program)| program.is_live())
    }

    /// The role under test: that of the user's program nearest to the client, or else the server.
    fn subject(&self) -> Role {
        self.chain().next().map_or(Role::Server, |(role, _)| role)
    }

    /// Whether the proxy at `index` is reached over stdio. An index past the last proxy means the
    /// server.
    fn is_stdio(&self, index: usize) -> bool {
        match (self.proxies.get(index), &self.server) {
            (Some(Component::Ours(options)), _) => options.stdio,
            (None, Component::Ours(options)) => options.stdio,
            (Some(Component::Program(program)), _) | (None, Component::Program(program)) => {
                program.url.is_none()
            }
        }
    }

    fn replicas(&self) -> usize {
        let replicas = match &self.server {
            Component::Ours(options) => options.replicas,
            Component::Program(program) => program.replicas,
        };
        replicas.map_or(1, |count| count.get().into())
    }
}
