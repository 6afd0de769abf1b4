//! `[workload]` and `[[example]]`.

use std::num::NonZeroU8;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use sim_mcp::workload::{Action, Kind, Mix, Workload};
use sim_mcp::{harness, message};
use sim_net::process::ExitStatus;

use super::nodes::Chain;
use super::source::Source;
use super::values::Time;
use crate::error::Error;
use crate::program::Program;

const STEPS: u8 = 8;
const CLIENTS: u8 = 3;
const NO_EXAMPLE: &str = "this calls the examples, and there is no [[example]]";

/// What the clients do.
pub(super) enum Plan {
    Fixed(Workload),
    Drawn {
        mix: Mix,
        clients: usize,
    },
    /// The user's client drives itself, and should exit with this status.
    Program(Arc<Program>, ExitStatus),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Draw {
    kinds: Option<Vec<Kind>>,
    steps: Option<NonZeroU8>,
    clients: Option<NonZeroU8>,
}

/// A call of one of the user's own tools.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct Example {
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    takes: Option<Time>,
    contains: Option<String>,
}

impl Example {
    pub(super) fn build(&self) -> harness::Example {
        let mut example = harness::Example::tool(&self.tool, self.arguments.clone().into());
        example = self.takes.iter().fold(example, |example, time| example.takes(time.0));
        let Some(wanted) = self.contains.clone() else { return example };
        example.expect(move |result| {
            let items = result["content"].as_array().into_iter().flatten();
            let mut texts = items.filter_map(|item| item["text"].as_str());
            let holds = texts.any(|text| text.contains(&wanted));
            holds.then_some(()).ok_or_else(|| format!("no text of it contains {wanted:?}"))
        })
    }
}

impl Plan {
    pub(super) fn read(
        source: &Source,
        chain: &Chain,
        examples: &[Example],
    ) -> Result<Plan, Error> {
        let (plan, calls_examples) = if let Some((program, status)) = chain.client_program() {
            let unused = "a client with a command makes its own calls, so it takes no workload";
            source.require(source.get("workload").is_none(), "workload", unused)?;
            (Plan::Program(program, status), false)
        } else if source.get("workload.steps").is_some_and(|steps| steps.is_array()) {
            let workload = fixed(source, !examples.is_empty())?;
            let calls = workload.steps.iter().any(|step| matches!(step.action, Action::Example(_)));
            (Plan::Fixed(workload), calls)
        } else {
            drawn(source, chain, !examples.is_empty())?
        };
        let unused = "the workload never calls the examples";
        source.require(calls_examples || examples.is_empty(), "example", unused)?;
        Ok(plan)
    }

    /// The most clients that a run can have.
    pub(super) fn clients(&self) -> usize {
        match self {
            Plan::Fixed(workload) => workload.steps.iter().map(|it| it.client).max().unwrap_or(1),
            Plan::Drawn { clients, .. } => *clients,
            Plan::Program(..) => 1,
        }
    }
}

fn fixed(source: &Source, has_examples: bool) -> Result<Workload, Error> {
    let workload: Workload = source.read("workload")?.unwrap_or_default();
    source.require(!workload.steps.is_empty(), "workload.steps", "there are no steps")?;
    for (index, step) in workload.steps.iter().enumerate() {
        let place = &format!("workload.steps.{index}");
        let is_numbered = (1..=u8::MAX.into()).contains(&step.client);
        source.require(is_numbered, place, "clients are numbered from 1 to 255")?;
        match step.action {
            Action::Example(_) => source.require(has_examples, place, NO_EXAMPLE)?,
            Action::Upload(bytes) | Action::Download(bytes) => {
                let fits = (bytes as usize) < message::MAX_SIZE;
                source.require(fits, place, "a message must be smaller than 64 MiB")?;
            }
            _ => {}
        }
    }
    Ok(workload)
}

/// The plan, and whether it calls the examples.
fn drawn(source: &Source, chain: &Chain, has_examples: bool) -> Result<(Plan, bool), Error> {
    use Kind::*;
    let Draw { kinds, steps, clients } = source.read("workload")?.unwrap_or_default();
    let calls_examples = kinds.as_ref().map_or(has_examples, |kinds| kinds.contains(&Example));
    source.require(has_examples || !calls_examples, "workload.kinds", NO_EXAMPLE)?;
    let mix = match kinds {
        Some(kinds) => Mix::new(kinds),
        // A live run cannot skip the long waits of the other kinds.
        None if has_examples && chain.is_live => Mix::new([Example, Overlap, Cancel]),
        None if has_examples => {
            Mix::new([Example, Idle, Reconnect, Overlap, Cancel, Timeout, EdgeIds])
        }
        None if chain.has_own_server() => {
            let problem = "say what to call on this server: add an [[example]], or workload.steps";
            return Err(source.error("server.command", problem));
        }
        None if chain.is_live => Mix::new([Echo, Progress, Sampling, Overlap, Cancel]),
        None => Mix::default(),
    };
    let (steps, clients) = (steps.map_or(STEPS, u8::from), clients.map_or(CLIENTS, u8::from));
    let mix = mix.steps(steps).clients(clients);
    Ok((Plan::Drawn { mix, clients: clients.into() }, calls_examples))
}
