//! Scenario files: a chain of nodes, a workload, faults and what to expect of them.

mod faults;
mod nodes;
mod options;
mod source;
mod values;
mod workload;

use std::num::NonZeroU64;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sim_core::{Summary, Sweep};
use sim_mcp::check::Checker;
use sim_mcp::fault::Fault;
use sim_mcp::harness::Harness;
use sim_mcp::workload::Workload;
use sim_mcp::{Revision, Transport};

use crate::error::Error;
use crate::program::limits as live;
use crate::{flags, rules};
use faults::{Link, Seeded};
use nodes::Chain;
use source::Source;
use values::{Allowed, Denied, Expected, Time};
use workload::{Example, Plan};

const FORMAT: i64 = 1;
const NATIVE_SEEDS: u64 = 1000;
/// A user's program manages a few runs a second at best.
const GUEST_SEEDS: u64 = 100;
const GUEST_SHRINK_RUNS: u32 = 40;

/// The top level of a file. The ignored keys are read elsewhere, each by what it holds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    protocol: Option<Revision>,
    transport: Option<Transport>,
    seeds: Option<NonZeroU64>,
    patience: Option<Time>,
    ready_timeout: Option<Time>,
    #[serde(default)]
    allow: Vec<Allowed>,
    #[serde(default)]
    deny: Vec<Denied>,
    #[serde(default)]
    expect: Vec<Expected>,
    #[serde(rename = "client")]
    _client: Option<IgnoredAny>,
    #[serde(default, rename = "proxy")]
    proxies: Vec<IgnoredAny>,
    #[serde(rename = "server")]
    _server: Option<IgnoredAny>,
    #[serde(rename = "workload")]
    _workload: Option<IgnoredAny>,
    #[serde(default, rename = "example")]
    examples: Vec<Example>,
    #[serde(default)]
    faults: Seeded,
    #[serde(default, rename = "link")]
    links: Vec<Link>,
    #[serde(default, rename = "fault")]
    scripted: Vec<Fault>,
}

/// A scenario that has been read and found sound.
pub(crate) struct Scenario {
    settings: Settings,
    chain: Chain,
    plan: Plan,
}

impl Scenario {
    /// Reads `text`, which is that of the file at `path`.
    pub(crate) fn parse(path: &Path, text: &str) -> Result<Scenario, Error> {
        let source = Source::parse(path, text)?;
        match source.read::<i64>("format")? {
            Some(FORMAT) => {}
            Some(other) => {
                let problem =
                    format!("format {other} is unknown to this version, which reads {FORMAT}");
                return Err(source.error("format", problem));
            }
            None => return Err(source.error("", "a scenario starts with the line `format = 1`")),
        }
        // serde would take a list for the values of a table.
        for key in ["client", "server", "workload", "faults"] {
            let problem = format!("expected one table, as in [{key}]");
            source.require(source.get(key).is_none_or(|it| it.is_table()), key, &problem)?;
        }
        let settings: Settings = source.read_all()?;
        let chain = Chain::read(&source, settings.proxies.len())?;
        let plan = Plan::read(&source, &chain, &settings.examples)?;
        faults::validate(&source, &chain.names(plan.clients()), &settings)?;
        Ok(Scenario { settings, chain, plan })
    }

    /// Speaks `revision`, if there is one, whatever the file says.
    pub(crate) fn override_protocol(&mut self, revision: Option<Revision>) {
        self.settings.protocol = revision.or(self.settings.protocol);
    }

    /// The sweep that the file asks for.
    pub(crate) fn sweep(&self) -> Sweep {
        let sweep = Sweep::new().jobs(flags::cores());
        let (sweep, seeds) = if self.chain.is_live {
            (sweep.live(live::ATTEMPTS).shrink_runs(live::SHRINK_RUNS), live::SEEDS)
        } else if self.chain.has_program() {
            (sweep.shrink_runs(GUEST_SHRINK_RUNS), GUEST_SEEDS)
        } else {
            (sweep, NATIVE_SEEDS)
        };
        let sweep = sweep.seeds(0..self.settings.seeds.map_or(seeds, u64::from));
        self.settings.expect.iter().fold(sweep, |sweep, bug| sweep.expect(bug.0.clone()))
    }

    /// The checker that the file asks for.
    pub(crate) fn checker(&self) -> Checker {
        let mut checker = Checker::new();
        if self.chain.is_live {
            checker = checker.patience(live::PATIENCE).reaction_time(live::REACTION_TIME);
        }
        checker = self.settings.patience.iter().fold(checker, |it, time| it.patience(time.0));
        let allowed: Vec<_> = self.settings.allow.iter().map(|rule| rule.0.clone()).collect();
        let denied: Vec<_> = self.settings.deny.iter().map(|rule| rule.0.clone()).collect();
        rules::adjust(checker, &allowed, &denied)
    }

    pub(crate) fn run(&self, sweep: Sweep, checker: &Checker) -> Summary {
        let sweep = if self.chain.has_real_port { sweep.jobs(1) } else { sweep };
        let work = |workload: Workload| async move {
            self.harness(checker).run(&workload).await;
        };
        match &self.plan {
            Plan::Fixed(workload) => sweep.run(|| work(workload.clone())),
            Plan::Drawn { mix, .. } => sweep.run_with_serde(|| mix.strategy(), work),
            Plan::Program(program, status) => sweep.run(|| async {
                let harness = self.harness(checker);
                harness.run_program(|upstream| program.command(Some(upstream)), *status).await;
            }),
        }
    }

    fn harness(&self, checker: &Checker) -> Harness {
        let (settings, is_live) = (&self.settings, self.chain.is_live);
        let longest = settings.faults.longest_delay(is_live);
        let mut harness = self
            .chain
            .harness()
            .revision(settings.protocol)
            .transport(settings.transport)
            .checker(checker.clone())
            .faults(settings.faults.faults(longest));
        harness = settings.ready_timeout.iter().fold(harness, |it, time| it.ready_timeout(time.0));
        harness = settings.examples.iter().map(Example::build).fold(harness, Harness::example);
        harness = settings.scripted.iter().cloned().fold(harness, Harness::fault);
        let links = settings.links.iter().cloned();
        links.fold(harness, |harness, link| harness.on_start(move || link.start(longest)))
    }
}
