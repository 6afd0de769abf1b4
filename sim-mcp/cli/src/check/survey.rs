//! A calm run that learns what a server offers, and which calls of it work.

use std::ops::Range;
use std::time::Duration;

use futures::future::join;
use serde_json::{Value, json};
use sim_core::time::{Instant, sleep};
use sim_core::{Finding, Node};
use sim_mcp::client::{self, Client};
use sim_mcp::{Revision, Transport};

use super::schema::{self, mark, marked};
use super::subject::Subject;
use super::tools::{Choice, Skipped, Tool};
use super::{Role, calm};
use crate::error::Error;
use crate::program::limits;

/// How long a call may take in the calm run.
const LONGEST_CALL: Duration = Duration::from_secs(600);
/// Lets what follows the handshake finish, so that the survey races with nothing.
const SETTLE: Duration = Duration::from_millis(100);
const SHOWN_CHARACTERS: usize = 200;

#[derive(Default)]
pub(super) struct Survey {
    pub(super) revision: Option<Revision>,
    pub(super) transport: Option<Transport>,
    pub(super) calls: Vec<Call>,
    pub(super) skipped: Vec<Skipped>,
    /// What the program did wrong in the survey's own calls.
    pub(super) findings: Vec<Finding>,
}

/// A request for the workload to make.
#[derive(Clone, Default)]
pub(super) struct Call {
    pub(super) method: &'static str,
    pub(super) params: Value,
    pub(super) is_named: bool,
    /// When it was first made.
    span: Range<Duration>,
    /// The server asks the client something while it works.
    pub(super) asks: bool,
    /// Its result repeats the mark in its arguments.
    pub(super) echoes: bool,
    /// It is of a tool that is not marked read-only.
    writes: bool,
    /// A tool error may be its right answer, depending on the other calls.
    pub(super) may_refuse: bool,
    /// It is turned down with a JSON-RPC error while another like it runs.
    pub(super) is_exclusive: bool,
    /// It got no answer, which the sweep will report.
    pub(super) is_broken: bool,
}

impl Call {
    pub(super) fn takes(&self) -> Duration {
        self.span.end - self.span.start
    }

    pub(super) fn is_of_tool(&self) -> bool {
        self.method == "tools/call"
    }
}

/// How a request fared.
enum Answer {
    Result(Value),
    ToolError(String),
    Rejected(String),
    Missing,
}

struct Surveyor {
    client: Client,
    survey: Survey,
}

impl Survey {
    pub(super) fn take(
        subject: &Subject,
        choice: &Choice,
        revision: Option<Revision>,
    ) -> Result<Survey, Error> {
        let calm = calm::run(subject, async |harness| {
            let upstream = harness.revision(revision).start().await;
            let longest = if subject.is_live { limits::TIMEOUT } else { LONGEST_CALL };
            let builder = subject.client().revision(revision).timeout(longest);
            let connected = builder.connect(&upstream).await;
            let client = connected.map_err(|error| unreachable(subject, &error))?;
            sleep(SETTLE).await;
            let (revision, transport) = (Some(client.revision()), client.transport());
            let survey = Survey { revision, transport, ..Survey::default() };
            Surveyor { client, survey }.explore(choice).await
        })?;
        let mut survey =
            calm.output.ok_or_else(|| Error::unsupported("the calm run was cut short"))??;
        let reached_server = calm.sent.iter().any(|it| it.is_for_server);
        if subject.role == Role::Proxy && !reached_server && !survey.is_broken() {
            return Err(Error::input(
                "the proxy sent its server nothing, so nothing would be tested; does its \
                 configuration name that server?",
            ));
        }
        // The probe for a revision is no call of the user's, and the workload shows any other death.
        survey.findings = calm.findings;
        survey.findings.retain(|it| {
            let is_of_a_call =
                it.method.as_deref() != Some("server/discover") && it.rule != "no-crash";
            it.party.as_deref() == Some(subject.role.name()) && is_of_a_call
        });
        let writers = survey.calls.iter().filter(|call| call.writes).count();
        for call in &mut survey.calls {
            // It may depend on what another tool writes, and the seed may cancel that one.
            call.may_refuse |= call.is_of_tool() && writers > usize::from(call.writes);
            call.asks =
                calm.sent.iter().any(|it| it.asks_us && call.span.contains(&it.at.since_start()));
        }
        Ok(survey)
    }

    pub(super) fn is_broken(&self) -> bool {
        self.calls.iter().any(|call| call.is_broken)
    }

    pub(super) fn has_refusals(&self) -> bool {
        self.skipped.iter().any(|skipped| skipped.refusal.is_some())
    }

    /// Which tools are called, and which are not.
    pub(super) fn notices(&self) -> Vec<String> {
        let tools = |wanted: fn(&Call) -> bool| {
            let calls = self.calls.iter().filter(|call| call.is_of_tool() && wanted(call));
            Vec::from_iter(calls.filter_map(|call| call.params["name"].as_str()))
        };
        let barred = self.skipped.iter().filter(|skipped| skipped.refusal.is_none());
        let lists = [
            ("tools called", tools(|_| true)),
            (
                "tools called only once, as they refuse to run twice at a time",
                tools(|call| call.is_exclusive),
            ),
            (
                "tools that may depend on other calls, whose errors are not judged",
                tools(|call| call.may_refuse),
            ),
            (
                "tools skipped, as they are not marked read-only (see --tool and --all-tools)",
                barred.map(|skipped| skipped.tool.name.as_str()).collect(),
            ),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let refused = self.skipped.iter().filter_map(|skipped| {
            let (name, refusal) = (&skipped.tool.name, skipped.refusal.as_ref()?);
            Some(format!("tool {name} skipped: {refusal}; amend {}", skipped.flag()))
        });
        lists.map(|(what, names)| format!("{what}: {}", names.join(", "))).chain(refused).collect()
    }
}

impl Surveyor {
    async fn explore(mut self, choice: &Choice) -> Result<Survey, Error> {
        if let Some(resource) = self.list("resources").await.first() {
            self.add("resources/read", json!({"uri": resource["uri"]})).await;
        }
        if let Some(prompt) = self.list("prompts").await.first() {
            let arguments = schema::prompt_arguments(&prompt["arguments"]);
            self.add("prompts/get", json!({"name": prompt["name"], "arguments": arguments})).await;
        }
        let listings = self.list("tools").await;
        let is_listed = !self.survey.is_broken();
        for tool in if is_listed { choice.among(&listings)? } else { Vec::new() } {
            match tool.is_allowed {
                true => self.try_tool(tool).await,
                false => self.survey.skipped.push(Skipped { tool, refusal: None }),
            }
        }
        if self.survey.calls.is_empty() {
            let is_stateless = self.client.revision().is_stateless();
            let method = if is_stateless { "server/discover" } else { "ping" };
            self.survey.calls.push(Call { method, ..Call::default() });
        }
        self.client.close().await.ok();
        Ok(self.survey)
    }

    /// The server's tools, resources or prompts.
    async fn list(&mut self, capability: &str) -> Vec<Value> {
        let method = match capability {
            "tools" => "tools/list",
            "resources" => "resources/list",
            _ => "prompts/list",
        };
        // Some servers have tools and forget to say so.
        let is_declared = self.client.server()["capabilities"].get(capability).is_some();
        if !is_declared && capability != "tools" {
            return Vec::new();
        }
        let (start, listed) = (now(), self.client.list(method).await);
        let is_broken = match &listed {
            Ok(_) => false,
            Err(client::Error::Rpc(_)) if capability != "tools" => return Vec::new(),
            Err(_) if !is_declared => return Vec::new(),
            Err(_) => true,
        };
        let span = start..if is_broken { start } else { now() };
        self.survey.calls.push(Call { method, span, is_broken, ..Call::default() });
        listed.unwrap_or_default()
    }

    /// Adds a request to the workload, unless the server turns it down.
    async fn add(&mut self, method: &'static str, params: Value) {
        self.survey.calls.extend(self.learn(method, params).await.ok());
    }

    async fn try_tool(&mut self, tool: Tool) {
        let mut refusal = None;
        for arguments in &tool.attempts {
            let params = json!({"name": tool.name, "arguments": arguments});
            match self.learn("tools/call", params).await {
                Ok(call) => {
                    let (is_named, writes) = (tool.is_named, !tool.is_read_only);
                    return self.survey.calls.push(Call { is_named, writes, ..call });
                }
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        self.survey.skipped.push(Skipped { tool, refusal });
    }

    /// Makes a request twice in turn, and then twice at once. The error says why it is of no use.
    async fn learn(&self, method: &'static str, params: Value) -> Result<Call, String> {
        let mut call = Call { method, params, ..Call::default() };
        let start = now();
        let first = match self.ask(&call, 1).await {
            Answer::Result(result) => result,
            Answer::ToolError(text) | Answer::Rejected(text) => {
                return Err(format!("it failed with {text}"));
            }
            Answer::Missing => return Ok(Call { is_broken: true, ..call }),
        };
        call.span = start..now();
        let second = self.ask(&call, 2).await;
        let (third, fourth) = join(self.ask(&call, 3), self.ask(&call, 4)).await;
        match &second {
            Answer::Rejected(text) => return Err(format!("called again, it failed with {text}")),
            Answer::Result(second) => {
                let has = |result: &Value, number| result.to_string().contains(&mark(number));
                call.echoes = has(&first, 1) && has(second, 2) && !has(second, 1);
            }
            Answer::ToolError(_) | Answer::Missing => {}
        }
        call.is_exclusive = [&third, &fourth].iter().any(|it| matches!(it, Answer::Rejected(_)));
        call.may_refuse =
            [second, third, fourth].iter().any(|it| matches!(it, Answer::ToolError(_)));
        Ok(call)
    }

    async fn ask(&self, call: &Call, number: usize) -> Answer {
        let request = self.client.request(call.method, marked(&call.params, number));
        let excerpt =
            |text: &str| format!("{:?}", String::from_iter(text.chars().take(SHOWN_CHARACTERS)));
        match request.on_progress(drop).await {
            Ok(result) if result["isError"] == true => Answer::ToolError(excerpt(
                result["content"][0]["text"].as_str().unwrap_or_default(),
            )),
            Ok(result) => Answer::Result(result),
            Err(
                error @ (client::Error::Rpc(_) | client::Error::Status { status: 400..500, .. }),
            ) => Answer::Rejected(excerpt(&error.to_string())),
            Err(_) => Answer::Missing,
        }
    }
}

/// Says why our client could not connect even in the calm run.
fn unreachable(subject: &Subject, error: &client::Error) -> Error {
    let name = subject.role.name();
    let node = Node::find(name);
    let port = node.and_then(|node| Some(sim_net::listening_at(node).first()?.port()));
    let advice = match (error, port) {
        (client::Error::Status { status: 404 | 405, .. }, _) => {
            "; is the path of --url right?".into()
        }
        (client::Error::Status { status: 401 | 403, .. }, _) => {
            "; credentials go in --header".into()
        }
        (_, Some(port)) if !subject.listens => {
            format!("; it listens on port {port}, so add --url http://localhost:{port}/mcp")
        }
        _ => String::new(),
    };
    let output = calm::last_words(subject);
    Error::input(format!("cannot connect to the {name}: {error}{advice}{output}"))
}

fn now() -> Duration {
    Instant::now().since_start()
}
