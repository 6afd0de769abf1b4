//! Learns what a server offers, and how each of its calls behaves when nothing goes wrong.
//!
//! We do not know what a user's tool should answer, but we can ask it. A survey calls each tool alone,
//! with arguments made from its schema, and later calls under faults are judged against what it saw.
//! Use it through [`Harness::survey`](crate::harness::Harness::survey) or
//! [`Calls::Surveyed`](crate::scenario::Calls::Surveyed).

mod arguments;
mod linking;
mod observe;
pub(crate) mod once;
mod surveyor;
mod tools;

use std::time::Duration;

use sim_core::{Finding, choice};

use crate::check::{NotedCall, Reliability};
use crate::harness::{Example, Upstream};
use crate::workload::{Action, plan};
use crate::{Revision, Transport, client};

pub use tools::{NamedTool, ToolReport, ToolStatus, Tools};

/// Why a survey found nothing to test.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Our client could not connect, although no fault was injected.
    #[error("cannot connect to the server: {0}")]
    Unreachable(client::Error),
    /// A tool was named that the server does not list.
    #[error("no tool {name:?} among {listed:?}")]
    #[non_exhaustive]
    UnknownTool {
        /// The name that was given.
        name: String,
        /// The server's tools.
        listed: Vec<String>,
    },
    /// The server has tools, and none that may be called works.
    #[error("no tool that may be called works: {}", tools::reasons(.0))]
    NothingToCall(Vec<ToolReport>),
}

/// How long a survey waits.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub connect: Duration,
    pub call: Duration,
    /// Whether waiting takes real time, so that long waits are left out.
    pub is_live: bool,
}

impl Limits {
    pub(crate) const SIMULATED: Limits = Limits {
        connect: Duration::from_secs(600),
        call: Duration::from_secs(600),
        is_live: false,
    };
}

/// What a survey has learnt.
pub(crate) struct Survey {
    pub revision: Revision,
    pub transport: Option<Transport>,
    /// How long connecting took.
    pub startup: Duration,
    /// Never empty. The call that gives faults the most to hit comes first, and those that fail
    /// come last.
    pub catalogue: Vec<Example>,
    pub tools: Vec<ToolReport>,
    /// Why the tools could not be listed, if they could not.
    pub list_failure: Option<String>,
    /// The hosts that were tried at any time, and for which no API stands in.
    pub outside_hosts: Vec<String>,
}

impl Survey {
    /// Surveys `upstream` from the current node.
    pub(crate) async fn take(
        upstream: &Upstream,
        client: client::Builder,
        tools: &Tools,
        limits: Limits,
    ) -> Result<Survey, Error> {
        surveyor::survey(upstream, client, tools, limits).await
    }

    pub(crate) fn probe(&self) -> Action {
        plan::probe(&self.catalogue)
    }

    pub(crate) fn has_broken_call(&self) -> bool {
        self.catalogue.iter().any(|example| example.reliability() == Reliability::Broken)
    }

    /// The hosts that kept tools from working.
    pub(crate) fn needed_hosts(&self) -> Vec<String> {
        let is_needed = |host: &&String| self.tools.iter().any(|tool| tool.hosts.contains(host));
        self.outside_hosts.iter().filter(is_needed).cloned().collect()
    }

    pub(crate) fn count(&self, status: ToolStatus) -> usize {
        self.tools.iter().filter(|tool| tool.status == status).count()
    }

    /// Refuses a sweep that would pass without having called any of the server's tools.
    pub(crate) fn demand_a_tool(&self) -> Result<(), Error> {
        match self.tools.is_empty() || self.count(ToolStatus::Tested) > 0 {
            true => Ok(()),
            false => Err(Error::NothingToCall(self.tools.clone())),
        }
    }

    /// The findings of `tool-untested`: an error for the tools that were named, and a warning for
    /// the rest.
    pub(crate) fn untested(&self, party: &str) -> Vec<Finding> {
        let finding = |is_named: bool| {
            let untested = self
                .tools
                .iter()
                .filter(|tool| tool.status != ToolStatus::Tested && tool.is_named == is_named);
            let details: Vec<_> = untested.map(ToolReport::to_string).collect();
            let (count, all) = (details.len(), self.tools.len());
            let finding = match is_named {
                true => Finding::error(RULE, "a tool that was asked for never worked"),
                false => Finding::warning(RULE, format!("{count} of {all} tools were not tested")),
            };
            let finding = details.into_iter().fold(finding.with_party(party), Finding::with_detail);
            (count > 0).then_some(finding)
        };
        [true, false].into_iter().filter_map(finding).collect()
    }
}

pub(crate) const RULE: &str = "tool-untested";

/// Surveys `upstream` before the faults of a run begin, and reports the tools that it leaves out.
pub(crate) async fn within_run(
    upstream: &Upstream,
    client: client::Builder,
    tools: &Tools,
) -> Result<Survey, Error> {
    let _calm = choice::pause();
    let survey = Survey::take(upstream, client, tools, Limits::SIMULATED).await?;
    // The checker looks for leaks only once every client is known to have closed.
    NotedCall::close().succeeded();
    survey.demand_a_tool()?;
    let tested = survey.tools.iter().filter(|tool| tool.status == ToolStatus::Tested);
    tested.for_each(|tool| sim_core::ext::cover("tools tested", tool.name.clone()));
    survey.untested(upstream.name()).into_iter().for_each(Finding::report);
    Ok(survey)
}
