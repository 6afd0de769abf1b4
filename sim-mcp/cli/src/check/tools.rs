//! Which of a server's tools may be called, and with what.

use serde_json::{Value, json};

use super::schema;
use super::survey::Survey;
use crate::error::{Error, suggestion};
use crate::replay::quote;

/// How many tools a message lists.
const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
pub(super) struct Choice {
    /// Call this tool too, with these arguments or else with some made from its schema
    /// (repeatable) [default: only the tools that are marked read-only]
    #[arg(long = "tool", value_name = "NAME[=JSON]", value_parser = named)]
    named: Vec<Named>,

    /// Call every tool, many times, whatever its side effects
    #[arg(long)]
    all_tools: bool,
}

#[derive(Clone)]
struct Named {
    name: String,
    arguments: Option<Value>,
}

/// A tool of the server.
pub(super) struct Tool {
    pub(super) name: String,
    /// The arguments to try, in turn. There is at least one set.
    pub(super) attempts: Vec<Value>,
    pub(super) is_allowed: bool,
    pub(super) is_named: bool,
    pub(super) is_read_only: bool,
}

/// A tool that the workload does not call.
pub(super) struct Skipped {
    pub(super) tool: Tool,
    /// How its call failed, if it was tried.
    pub(super) refusal: Option<String>,
}

fn named(text: &str) -> Result<Named, String> {
    let (name, json) = text.split_once('=').map_or((text, None), |(name, json)| (name, Some(json)));
    let arguments = json.map(serde_json::from_str::<serde_json::Map<_, _>>).transpose();
    let arguments = arguments.map_err(|error| {
        format!(r#"{error}; the arguments are a JSON object, as in --tool 'add={{"a": 1}}'"#)
    })?;
    match name {
        "" => Err("expected the name of a tool".into()),
        _ => Ok(Named { name: name.into(), arguments: arguments.map(Value::Object) }),
    }
}

impl Choice {
    pub(super) fn names_any(&self) -> bool {
        !self.named.is_empty()
    }

    /// The tools that were named, and then the rest of those listed.
    pub(super) fn among(&self, listings: &[Value]) -> Result<Vec<Tool>, Error> {
        let listed = || listings.iter().filter_map(|it| Some((it["name"].as_str()?, it)));
        let mut tools = Vec::new();
        for Named { name, arguments } in &self.named {
            let Some((_, listing)) = listed().find(|(listed, _)| listed == name) else {
                let names = || listed().map(|(name, _)| name);
                let (has, hint) = (some_of(names(), ", "), suggestion(name, names()));
                return Err(Error::input(format!(
                    "--tool {name}: no such tool among [{has}]{hint}"
                )));
            };
            let tool = self.tool(name, listing);
            let attempts = arguments.clone().map_or(tool.attempts, |given| vec![given]);
            tools.push(Tool { attempts, is_allowed: true, is_named: true, ..tool });
        }
        let rest = listed().filter(|(name, _)| self.named.iter().all(|it| it.name != *name));
        tools.extend(rest.map(|(name, listing)| self.tool(name, listing)));
        Ok(tools)
    }

    fn tool(&self, name: &str, listing: &Value) -> Tool {
        let is_read_only = listing["annotations"]["readOnlyHint"] == json!(true);
        let (attempts, is_allowed) =
            (schema::arguments(&listing["inputSchema"]), self.all_tools || is_read_only);
        Tool { name: name.into(), attempts, is_allowed, is_named: false, is_read_only }
    }

    /// Refuses a sweep that would pass without having called any of the server's tools.
    pub(super) fn demand_a_call(&self, survey: &Survey) -> Result<(), Error> {
        if survey.skipped.is_empty() || survey.calls.iter().any(|call| call.is_of_tool()) {
            return Ok(());
        }
        let cause = match survey.has_refusals() {
            true => "no call of a tool succeeded",
            false => "no tool is marked read-only",
        };
        let mut skipped: Vec<_> = survey.skipped.iter().collect();
        skipped.sort_by_key(|skipped| skipped.refusal.is_none());
        let lines = skipped.iter().map(|skipped| match &skipped.refusal {
            Some(refusal) => format!("{}  # {refusal}", skipped.flag()),
            None => skipped.flag(),
        });
        Err(Error::input(format!(
            "{cause}, so nothing would be tested. Add a tool that is safe to call many times, \
             with arguments that work, or --all-tools:\n{}",
            some_of(lines, "\n")
        )))
    }
}

impl Skipped {
    /// The flag that would call it.
    pub(super) fn flag(&self) -> String {
        format!("--tool {}", quote(format!("{}={}", self.tool.name, self.tool.attempts[0])))
    }
}

fn some_of(items: impl Iterator<Item: Into<String>>, separator: &str) -> String {
    let mut items: Vec<String> = items.map(Into::into).collect();
    let more = items.split_off(items.len().min(MOST_LISTED)).len();
    items.extend((more > 0).then(|| format!("and {more} more")));
    items.join(separator)
}
