//! Records what the real APIs answer to one call of each tool.

use std::sync::Arc;

use super::assemble::Assembly;
use super::{ApiAnswers, Calls, Error, Launcher, Scenario, calm};
use crate::api::{self, ApiReply, ApiRequest};
use crate::survey::{self, ToolReport, ToolStatus};

/// Sends a request to the real origin that it is given. The error says why there is no reply.
pub type Sender = Arc<dyn Fn(&str, &ApiRequest) -> Result<ApiReply, String> + Send + Sync>;

/// The result of [`Scenario::record`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The text of a HAR file, without credentials or cookies.
    pub har: String,
    /// How many requests it has.
    pub requests: usize,
    /// What became of each tool.
    pub tools: Vec<ToolReport>,
    /// Why some requests are missing from it, and which hosts were tried that no API names.
    pub gaps: Vec<String>,
}

impl Scenario {
    /// Makes one calm run that calls each allowed tool once. `send` answers for each API that has
    /// [no answers](ApiAnswers::Nothing).
    ///
    /// # Errors
    /// As [`run`](Self::run), and if the calls are not [surveyed](Calls::Surveyed).
    pub fn record(&self, launcher: &impl Launcher, send: Sender) -> Result<Recording, Error> {
        let (Calls::Surveyed(tools), None) = (&self.calls, self.client.program()) else {
            return Err(Error::invalid(
                "only the calls of a server's or a proxy's tools are recorded",
            ));
        };
        let mut assembly = Assembly::new(self, launcher)?;
        assembly.real_apis = Some(send);
        self.validate()?;
        let real = self.apis.iter().filter(|api| matches!(api.answers, ApiAnswers::Nothing));
        let real = Vec::from_iter(
            real.flat_map(|it| api::Origin::parse(&it.origin)).map(|it| it.to_string()),
        );
        let calm = calm::run(&assembly, async |harness| {
            let (upstream, role) = (harness.start().await, self.subject());
            let called = survey::once::call_each(&upstream, assembly.client(), tools).await;
            let failed =
                |cause| Error::Survey { cause, role, port: None, output: calm::last_output(role) };
            let mut tools = called.map_err(failed)?;
            let log = api::log::current().take();
            let hosts = log.hosts_since(Default::default()).into_iter();
            let hosts = hosts.map(|host| format!("{host} was tried, and no API names it"));
            let gaps = log.exchanges.iter().filter_map(|it| it.gap.clone()).chain(hosts);
            let gaps = gaps.map(|gap| assembly.secrets.redact(&gap)).collect();
            let mut exchanges = log.exchanges;
            exchanges
                .retain(|it| it.gap.is_none() && real.iter().any(|origin| **origin == *it.origin));
            let called = tools.iter().filter(|tool| tool.status != ToolStatus::Skipped);
            let calls = Vec::from_iter(called.map(|it| (it.name.clone(), it.arguments.clone())));
            for reason in tools.iter_mut().filter_map(|tool| tool.reason.as_mut()) {
                *reason = assembly.secrets.redact(reason);
            }
            let har = api::har::write(&exchanges, &calls, &assembly.secrets);
            Ok(Recording { har, requests: exchanges.len(), tools, gaps })
        })?;
        calm.output.ok_or_else(|| Error::unsupported("the calm run was cut short"))?
    }
}
