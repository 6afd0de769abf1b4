//! Which of a server's tools may be called, and what became of each.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Error;
use crate::arguments::Arguments;

/// The tools that a survey may call, each of them many times.
///
/// ```
/// use {serde_json::json, sim_mcp::survey::Tools};
///
/// let tools = Tools::read_only().with("search").with_arguments("add", json!({"text": "{nonce}"}));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table")]
#[non_exhaustive]
#[must_use]
pub struct Tools {
    /// Tools to call whether or not they are read-only. It is an error if one never works.
    #[serde(rename = "tools")]
    pub named: Vec<NamedTool>,
    /// Whether to call every tool, whatever its side effects.
    #[serde(rename = "all-tools")]
    pub all: bool,
    /// Folders that the server was given, for tools that need a real path.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
    /// The calls with which the APIs' answers were recorded. They supply arguments, but do not make
    /// a tool callable.
    #[serde(skip)]
    pub(crate) recorded: Vec<(String, Value)>,
    /// The client that will make the calls cannot follow a task.
    #[serde(skip)]
    pub(crate) lacks_tasks: bool,
}

/// A tool that is called by name.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name`")]
#[non_exhaustive]
pub struct NamedTool {
    /// As the server lists it.
    pub name: String,
    /// In place of those from its schema. `{nonce}` in a string stands for the call's tag.
    pub arguments: Option<Map<String, Value>>,
}

impl Tools {
    /// The tools that the server marks with `readOnlyHint`.
    pub fn read_only() -> Tools {
        Tools::default()
    }

    /// Every tool.
    pub fn all() -> Tools {
        Tools { all: true, ..Tools::default() }
    }

    /// Adds a tool, with arguments made from its schema.
    pub fn with(self, name: impl Into<String>) -> Tools {
        self.with_arguments(name, Value::Null)
    }

    /// Adds a tool, with these arguments if they are an object.
    pub fn with_arguments(mut self, name: impl Into<String>, arguments: Value) -> Tools {
        self.named.push(NamedTool { name: name.into(), arguments: arguments.as_object().cloned() });
        self
    }

    /// The named tools, in the order given, and then the rest of those listed.
    pub(super) fn among<'a>(&'a self, listings: &'a [Value]) -> Result<Vec<Tool<'a>>, Error> {
        let listed = || listings.iter().filter_map(|it| Some((it["name"].as_str()?, it)));
        let recorded = |name: &str| self.recorded.iter().find(|it| it.0 == name).map(|it| &it.1);
        let mut tools = Vec::new();
        for named in &self.named {
            let Some((name, listing)) = listed().find(|(name, _)| *name == named.name) else {
                let listed = listed().map(|(name, _)| name.to_owned()).collect();
                return Err(Error::UnknownTool { name: named.name.clone(), listed });
            };
            tools.push(Tool { name, listing, named: Some(named), recorded: recorded(name) });
        }
        for (name, listing) in listed() {
            if tools.iter().all(|tool| tool.name != name) {
                tools.push(Tool { name, listing, named: None, recorded: recorded(name) });
            }
        }
        Ok(tools)
    }
}

/// A tool as the server lists it.
pub(super) struct Tool<'a> {
    pub name: &'a str,
    pub listing: &'a Value,
    pub named: Option<&'a NamedTool>,
    pub recorded: Option<&'a Value>,
}

impl Tool<'_> {
    pub(super) fn is_read_only(&self) -> bool {
        self.listing["annotations"]["readOnlyHint"] == true
    }

    pub(super) fn task_support(&self) -> &Value {
        &self.listing["execution"]["taskSupport"]
    }

    /// `None` if the server does not say, which the specification takes for a yes.
    pub(super) fn is_destructive(&self) -> Option<bool> {
        let hint = self.listing["annotations"]["destructiveHint"].as_bool();
        if self.is_read_only() { Some(false) } else { hint }
    }

    /// Whether the user gave arguments that its schema refuses.
    pub(super) fn has_invalid_arguments(&self) -> bool {
        let given = self.named.and_then(|named| named.arguments.clone());
        let schema = Arguments::new(&self.listing["inputSchema"]).ok();
        given.zip(schema).is_some_and(|(given, schema)| !schema.accepts(&given.into()))
    }

    /// Why it must not be called, if it must not.
    pub(super) fn obstacle(&self, tools: &Tools) -> Option<&'static str> {
        if self.task_support() == "required" && tools.lacks_tasks {
            Some("it can only be called as a task, which a driver is not asked to do")
        } else if !self.is_read_only() && !tools.all && self.named.is_none() {
            Some("it is not marked read-only")
        } else {
            None
        }
    }
}

/// How far a tool was tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// Its calls were judged.
    Tested,
    /// It answered every call with an error, so its real work never ran.
    ErrorPath,
    /// It was never called.
    Skipped,
}

/// What became of one of the server's tools.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolReport {
    /// As the server lists it.
    pub name: String,
    /// How far it was tested.
    pub status: ToolStatus,
    /// Why it was not tested, unless it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The hosts that it tried to reach, and for which no API stands in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// Whether it may destroy something, if the server says.
    #[serde(skip)]
    pub is_destructive: Option<bool>,
    /// Arguments that fit its schema, as a start for better ones.
    #[serde(skip)]
    pub arguments: Value,
    /// Whether it is one of [`Tools::named`].
    #[serde(skip)]
    pub is_named: bool,
}

impl fmt::Display for ToolReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.name, self.reason.as_deref().unwrap_or("tested"))
    }
}

pub(super) fn reasons(tools: &[ToolReport]) -> String {
    Vec::from_iter(tools.iter().map(ToolReport::to_string)).join("; ")
}
