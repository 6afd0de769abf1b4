//! `[workload]`, `[survey]` and `[[example]]`.

use std::num::NonZeroU8;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use sim_mcp::harness;
use sim_mcp::scenario::{Calls, Scenario, optional_duration};
use sim_mcp::survey::Tools;
use sim_mcp::workload::{Ingredient, Mix};

use super::source::Source;
use crate::error::Error;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Draw {
    kinds: Option<Vec<Ingredient>>,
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
    #[serde(default, deserialize_with = "optional_duration")]
    takes: Option<Duration>,
    contains: Option<String>,
}

impl Example {
    pub(super) fn build(&self) -> harness::Example {
        let example = harness::Example::tool(&self.tool, self.arguments.clone().into());
        let example = example.takes(self.takes.unwrap_or_default());
        let Some(wanted) = self.contains.clone() else { return example };
        example.expect(move |result| {
            let items = result["content"].as_array().into_iter().flatten();
            let mut texts = items.filter_map(|item| item["text"].as_str());
            let holds = texts.any(|text| text.contains(&wanted));
            holds.then_some(()).ok_or_else(|| format!("no text of it contains {wanted:?}"))
        })
    }
}

/// The calls of `scenario`, whose parts and examples have been read.
pub(super) fn read(
    source: &Source,
    scenario: &Scenario,
    survey: Option<Tools>,
) -> Result<Calls, Error> {
    let has_workload = source.get("workload").is_some();
    if let Some(tools) = survey {
        source.require(!has_workload, "workload", "a [survey] makes its own workloads")?;
        Ok(Calls::Surveyed(tools))
    } else if scenario.client.program().is_some() && !has_workload {
        Ok(Calls::Own)
    } else if source.get("workload.steps").is_some_and(|steps| steps.is_array()) {
        Ok(Calls::Listed(source.read("workload")?.unwrap_or_default()))
    } else if scenario.server.program().is_some()
        && scenario.examples.is_empty()
        && source.get("workload.kinds").is_none()
    {
        // A user's server does not have the stock tools, so nothing says what to call.
        Ok(Calls::Own)
    } else {
        drawn(source, scenario).map(Calls::Drawn)
    }
}

fn drawn(source: &Source, scenario: &Scenario) -> Result<Mix, Error> {
    use Ingredient::*;
    let Draw { kinds, steps, clients } = source.read("workload")?.unwrap_or_default();
    let mut mix = match (kinds, scenario.examples.is_empty(), scenario.is_live()) {
        (Some(kinds), ..) => Mix::new(kinds),
        // A live run cannot skip the long waits of the other kinds.
        (None, false, true) => Mix::new([Example, Overlap, Cancel]),
        (None, false, false) => {
            Mix::new([Example, Idle, Reconnect, Overlap, Cancel, Timeout, EdgeIds])
        }
        (None, true, true) => Mix::new([Echo, Progress, Sampling, Overlap, Cancel]),
        (None, true, false) => Mix::default(),
    };
    if let Some(most) = steps {
        mix = mix.steps(most.get());
    }
    if let Some(most) = clients {
        mix = mix.clients(most.get());
    }
    Ok(mix)
}
