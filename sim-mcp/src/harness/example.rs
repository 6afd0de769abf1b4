//! The catalogue of calls: a user's examples, and those that a survey finds.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Link;
use crate::arguments::{Arguments, Tag};
use crate::check::{Assertion, Expected, Profile, Reliability, find_nonce, tag};
use crate::message::meta;
use crate::{Style, fields};

const READ_VERBS: [&str; 14] = [
    "get", "list", "read", "search", "find", "show", "view", "count", "lookup", "describe", "peek",
    "balance", "status", "stat",
];

/// A call that a server of your own should answer.
///
/// `{nonce}` in a string of its parameters stands for a text that no other call has.
///
/// ```
/// # use {serde_json::json, sim_mcp::harness::Example};
/// let sum = Example::tool("add", json!({"a": 1, "b": 2})).expect(|result| {
///     if result["content"][0]["text"] == "3" { Ok(()) } else { Err("the sum is not 3".into()) }
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Example {
    /// What [`Action::Call`](crate::workload::Action::Call) calls it: its tool, or else its method.
    pub(crate) name: String,
    pub(crate) method: String,
    pub(crate) params: Value,
    pub(crate) takes: Duration,
    /// Makes the arguments afresh for each call, in place of those in `params`.
    pub(crate) generator: Option<Generator>,
    pub(crate) link: Option<Link>,
    pub(crate) is_task: bool,
    pub(crate) profile: Option<Arc<Profile>>,
    assertion: Option<Arc<Assertion>>,
}

/// Generates a tool's arguments from its schema, in the styles that the survey has tried.
#[derive(Clone)]
pub(crate) struct Generator {
    pub schema: Arguments,
    pub usual_style: Style,
    /// The values of [`Tag::number`] with which the usual style works. Never empty.
    pub numbers: Vec<u64>,
    /// The other styles that give other arguments, and how long a call takes with each.
    pub unusual_styles: Vec<(Style, Duration)>,
}

/// One call of an example, with its unique tag (nonce) filled in.
pub(crate) struct TaggedCall {
    pub method: String,
    pub params: Value,
    pub takes: Duration,
    pub is_task: bool,
    pub expected: Expected,
}

impl Example {
    /// A call of a tool.
    pub fn tool(name: &str, arguments: Value) -> Example {
        Example::request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    /// Any request. Null `params` are left out.
    pub fn request(method: impl Into<String>, params: Value) -> Example {
        let method = method.into();
        let tool = params["name"].as_str().filter(|_| method == "tools/call");
        Example {
            name: tool.unwrap_or(&method).to_owned(),
            method,
            params,
            takes: Duration::ZERO,
            generator: None,
            link: None,
            is_task: false,
            profile: None,
            assertion: None,
        }
    }

    /// How long the server works on it, if that is more than a moment.
    pub fn takes(self, takes: Duration) -> Example {
        Example { takes, ..self }
    }

    /// Has the client [follow it as a task](crate::client::Call::as_task).
    pub fn as_task(self) -> Example {
        Example { is_task: true, ..self }
    }

    /// Judges its result. An `Err` is the finding `right-answer`, unless the result has `isError`:
    /// then the call has failed, which a fault may excuse.
    pub fn expect(
        self,
        assertion: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Example {
        Example { assertion: Some(Arc::new(assertion)), ..self }
    }

    pub(crate) fn is_of_tool(&self) -> bool {
        self.method == "tools/call"
    }

    /// Whether the call only reads: it is not a tool call, or the tool is marked read-only, or its
    /// name starts with a verb of reading. Names like `get_next_id` and `find_and_update` count as
    /// writes.
    pub(crate) fn is_read(&self) -> bool {
        let is_marked = self.profile.as_ref().is_some_and(|profile| profile.is_read_only);
        let words = fields::words(&self.name);
        let reads = words.first().is_some_and(|verb| READ_VERBS.contains(&verb.as_str()));
        let writes = words.iter().any(|word| ["and", "or", "next", "new"].contains(&word.as_str()));
        is_marked || !self.is_of_tool() || (reads && !writes)
    }

    pub(crate) fn reliability(&self) -> Reliability {
        self.profile.as_ref().map(|profile| profile.reliability).unwrap_or_default()
    }

    pub(crate) fn unusual_styles(&self) -> impl Iterator<Item = (Style, Duration)> {
        self.generator.iter().flat_map(|generator| generator.unusual_styles.iter().copied())
    }

    /// How long a call takes with arguments in `style`.
    pub(crate) fn takes_in(&self, style: Option<Style>) -> Duration {
        let unusual = self.unusual_styles().find(|(known, _)| Some(*known) == style);
        unusual.map_or(self.takes, |(_, takes)| takes.max(self.takes))
    }

    /// The arguments and results that the survey recorded. Calls cycle through these arguments.
    pub(crate) fn known_answers(&self) -> &[(Value, Value)] {
        self.profile.as_ref().map_or(&[], |profile| &profile.answers)
    }

    /// The call with this tag. Consecutive values of `turn` give different arguments. A style that
    /// the example does not have is ignored.
    pub(crate) fn tagged(&self, tag: &str, turn: usize, style: Option<Style>) -> TaggedCall {
        let style = style.filter(|style| self.unusual_styles().any(|(known, _)| known == *style));
        let known = self.known_answers();
        let mut params = self.params.clone();
        tag::substitute(&mut params, tag::PLACEHOLDER, tag);
        if style.is_none() && !known.is_empty() {
            params["arguments"] = known[turn % known.len()].0.clone();
        } else if let Some(generator) = &self.generator {
            // The survey tried each unusual style with the first number only.
            let turn = if style.is_some() { 0 } else { turn % generator.numbers.len() };
            let tag = Tag { text: tag.into(), number: generator.numbers[turn] };
            let style = style.unwrap_or(generator.usual_style);
            if let Some(arguments) = generator.schema.generate(style, &tag) {
                params["arguments"] = arguments;
            }
            if let Some(link) = &self.link {
                link.fill(&mut params["arguments"], turn, None);
            }
        }
        if params.is_object() && find_nonce(&params).as_deref() != Some(tag) {
            meta::set(&mut params, "sim-mcp/nonce", tag);
        }
        let expected = Expected {
            assertion: self.assertion.clone(),
            profile: self.profile.clone(),
            has_unusual_arguments: style.is_some(),
            is_stock: false,
        };
        TaggedCall {
            method: self.method.clone(),
            params,
            takes: self.takes_in(style),
            is_task: self.is_task,
            expected,
        }
    }
}

impl fmt::Debug for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.params)
    }
}
