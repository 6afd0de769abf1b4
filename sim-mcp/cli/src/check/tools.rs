//! `--tool` and `--all-tools`, and the advice that names them.

use serde_json::Value;
use sim_mcp::survey::{ToolReport, ToolStatus, Tools};

use crate::error::suggestion;
use crate::replay::quote;

/// How many tools a message lists.
const MOST_LISTED: usize = 20;
/// A line for each of many failing tools would bury the findings.
const MOST_ADVISED: usize = 5;

#[derive(clap::Args)]
pub(super) struct Choice {
    /// Call this tool too, with these arguments or else with some made from its schema. {nonce}
    /// in them stands for a text that no other call has (repeatable) [default: only the tools that are marked read-only]
    #[arg(long = "tool", value_name = "NAME[=JSON]", value_parser = named)]
    named: Vec<(String, Value)>,

    /// Call every tool, many times, whatever its side effects
    #[arg(long)]
    all_tools: bool,
}

/// The name, and the arguments or null.
fn named(text: &str) -> Result<(String, Value), String> {
    let (name, json) = text.split_once('=').map_or((text, None), |(name, json)| (name, Some(json)));
    let arguments = json.map(serde_json::from_str::<serde_json::Map<_, _>>).transpose();
    let arguments = arguments.map_err(|error| {
        format!(r#"{error}; the arguments are a JSON object, as in --tool 'add={{"a": 1}}'"#)
    })?;
    match name {
        "" => Err("expected the name of a tool".into()),
        _ => Ok((name.into(), arguments.into())),
    }
}

impl Choice {
    pub(super) fn names_any(&self) -> bool {
        !self.named.is_empty()
    }

    pub(super) fn tools(&self) -> Tools {
        let tools = if self.all_tools { Tools::all() } else { Tools::read_only() };
        let named = self.named.iter().cloned();
        named.fold(tools, |tools, (name, arguments)| tools.with_arguments(name, arguments))
    }
}

pub(super) fn unknown(name: &str, listed: &[String]) -> String {
    let names = || listed.iter().map(String::as_str);
    let (has, hint) = (some_of(names(), ", "), suggestion(name, names()));
    format!("--tool {name}: no such tool among [{has}]{hint}")
}

/// Says why nothing would be tested, with the flags to choose from.
pub(super) fn nothing_to_call(tools: &[ToolReport]) -> String {
    let (failed, skipped): (Vec<_>, Vec<_>) =
        tools.iter().partition(|tool| tool.status == ToolStatus::ErrorPath);
    let cause = match failed.is_empty() {
        true => "no tool is marked read-only and can be called",
        false => "no call of a tool succeeded",
    };
    let lines = failed.into_iter().chain(skipped).map(|tool| {
        let reason = tool.reason.as_deref().unwrap_or_default();
        format!("{}  # {reason}{}", flag(tool), danger(tool))
    });
    format!(
        "{cause}, so nothing would be tested. Add a tool that is safe to call many times, with \
         arguments that work, or --all-tools:\n{}",
        some_of(lines, "\n")
    )
}

/// How to test the tools that were not tested. In a run that `is_contained`, no tool does harm.
pub(super) fn advice(tools: &[ToolReport], is_contained: bool) -> Vec<String> {
    let with = |status| tools.iter().filter(move |tool| tool.status == status);
    let skipped = with(ToolStatus::Skipped).map(|tool| format!("{}{}", tool.name, danger(tool)));
    let skipped = Vec::from_iter(skipped);
    let skipped = (!skipped.is_empty()).then(|| {
        format!("tools skipped (see --tool and --all-tools): {}", some_of(skipped.iter(), ", "))
    });
    let safe = (is_contained && skipped.is_some())
        .then(|| "files and the network are private to each run, so try --all-tools".into());
    let failed = with(ToolStatus::ErrorPath).filter(|tool| tool.hosts.is_empty()).map(|tool| {
        format!("tool {}{} ran only its error path; amend {}", tool.name, danger(tool), flag(tool))
    });
    let mut failed = Vec::from_iter(failed);
    let more = failed.split_off(failed.len().min(MOST_ADVISED)).len();
    failed
        .extend((more > 0).then(|| format!("and {more} more like that; --json lists every tool")));
    let hosts = std::collections::BTreeSet::from_iter(tools.iter().flat_map(|tool| &tool.hosts));
    let unserved = hosts.into_iter().map(|host| {
        let names = tools.iter().filter(|it| it.hosts.contains(host)).map(|it| it.name.as_str());
        format!(
            "only hangs and outages of {host} were tested for {}; add --api {}, where FILE is a \
             HAR or an OpenAPI document, or put the command of a mock there, or see --record",
            some_of(names, ", "),
            quote(format!("https://{host}")) + "=FILE",
        )
    });
    unserved.chain(skipped).chain(safe).chain(failed).collect()
}

/// The warning that goes with the name of a tool that may destroy something.
fn danger(tool: &ToolReport) -> &'static str {
    match tool.is_destructive {
        Some(true) => " (destructive)",
        Some(false) => "",
        None => " (may be destructive)",
    }
}

/// The flag that would call `tool`.
fn flag(tool: &ToolReport) -> String {
    format!("--tool {}", quote(format!("{}={}", tool.name, tool.arguments)))
}

fn some_of(items: impl Iterator<Item: Into<String>>, separator: &str) -> String {
    let mut items: Vec<String> = items.map(Into::into).collect();
    let more = items.split_off(items.len().min(MOST_LISTED)).len();
    items.extend((more > 0).then(|| format!("and {more} more")));
    items.join(separator)
}

#[cfg(test)]
mod tests {
    use sim_mcp::scenario::{Calls, NoPrograms, Scenario};
    use sim_mcp::survey::{ToolStatus, Tools};

    #[test]
    fn advice_for_many_failing_tools_stays_short() {
        let mut scenario = Scenario::default();
        scenario.calls = Calls::Surveyed(Tools::all());
        let report = scenario.run(scenario.sweep().seeds(0..1), &NoPrograms).unwrap();
        let mut tool = report.tools[0].clone();
        tool.status = ToolStatus::ErrorPath;
        let advice = super::advice(&vec![tool; 70], false);
        assert!(advice.len() == 6 && advice[5].starts_with("and 65 more"), "{advice:?}");
    }
}
