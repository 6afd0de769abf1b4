//! A request with what is expected of it: a user's example, or a call of a stock tool.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Harness;
use crate::Revision;
use crate::fixtures::STEP;
use crate::message::meta;
use crate::wire::shorten;
use crate::workload::Action;

/// Stands for the call's nonce.
const PLACEHOLDER: &str = "{nonce}";

type Assertion = dyn Fn(&Value) -> Result<(), String> + Send + Sync;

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
    pub(super) method: String,
    pub(super) params: Value,
    pub(super) takes: Duration,
    assertion: Option<Arc<Assertion>>,
}

impl Example {
    /// A call of a tool.
    pub fn tool(name: &str, arguments: Value) -> Example {
        Example::request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    /// Any request. Null `params` are left out.
    pub fn request(method: impl Into<String>, params: Value) -> Example {
        Example { method: method.into(), params, takes: Duration::ZERO, assertion: None }
    }

    /// How long the server works on it, if that is more than a moment.
    pub fn takes(self, takes: Duration) -> Example {
        Example { takes, ..self }
    }

    /// Judges its result. An `Err` is the finding `right-answer`, unless the result has `isError`:
    /// then the call has failed, which a fault may excuse.
    pub fn expect(
        self,
        assertion: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Example {
        Example { assertion: Some(Arc::new(assertion)), ..self }
    }

    /// The call that `action` makes, if it is one that `harness` can make.
    pub(super) fn of(action: &Action, harness: &Harness, nonce: &str) -> Option<Example> {
        let can_elicit = harness.revision.is_none_or(|it| it >= Revision::V2025_06_18);
        let timed = |name, time: Duration| {
            stock(name, json!({"milliseconds": time.as_millis() as u64}), nonce, 0).takes(time)
        };
        Some(match *action {
            Action::Echo => stock("echo", json!({}), nonce, 0),
            Action::Slow(time) => timed("slow", time),
            Action::Silent(time) => timed("silent", time),
            Action::Progress(steps) => {
                stock("progress", json!({"steps": steps}), nonce, 0).takes(STEP * steps)
            }
            Action::Elicitation if can_elicit => stock("elicitation", json!({}), nonce, 0),
            // Our client thinks for as long as a call takes.
            Action::Abandon(time) if can_elicit => {
                timed("elicitation", time).takes(time + Duration::from_millis(100))
            }
            Action::Sampling | Action::Elicitation | Action::Abandon(_) => {
                stock("sampling", json!({}), nonce, 0)
            }
            Action::Upload(bytes) => {
                stock("echo", json!({"padding": "x".repeat(bytes as usize)}), nonce, 0)
            }
            Action::Download(bytes) => stock("large", json!({"bytes": bytes}), nonce, bytes),
            Action::Example(index) => {
                harness.examples[index.checked_rem(harness.examples.len())?].clone().marked(nonce)
            }
            Action::Request { ref method, ref params } => {
                Example::request(method, params.clone()).marked(nonce)
            }
            Action::Subscribe | Action::PauseReading(_) | Action::Idle(_) | Action::Reconnect => {
                return None;
            }
        })
    }

    fn marked(mut self, nonce: &str) -> Example {
        if !substitute(&mut self.params, nonce) && self.params.is_object() {
            meta::set(&mut self.params, "sim-mcp/nonce", nonce);
        }
        self
    }

    /// What is wrong with `result`, if anything.
    pub(super) fn judge(&self, result: &Value) -> Result<(), Flaw> {
        let verdict = self.assertion.as_ref().map(|assertion| assertion(result));
        match verdict {
            Some(Ok(())) => Ok(()),
            _ if result["isError"] == true => Err(Flaw::ToolError(text(result).into())),
            verdict => verdict.unwrap_or(Ok(())).map_err(Flaw::Wrong),
        }
    }
}

pub(super) enum Flaw {
    ToolError(String),
    Wrong(String),
}

impl fmt::Debug for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.params)
    }
}

/// A call of a stock tool, whose answer is its nonce and at least `padding` bytes more.
fn stock(name: &str, mut arguments: Value, nonce: &str, padding: u32) -> Example {
    arguments["nonce"] = nonce.into();
    let nonce = nonce.to_owned();
    Example::tool(name, arguments).expect(move |result| {
        let rest = text(result).strip_prefix(&nonce).filter(|_| result["isError"] != true);
        match rest.filter(|rest| !rest.starts_with(|next: char| next.is_ascii_digit())) {
            None => Err(format!("{:?} does not begin with {nonce}", shorten(text(result), 60))),
            Some(rest) if rest.len() < padding as usize => {
                Err(format!("it has {} of {padding} bytes", rest.len()))
            }
            Some(_) => Ok(()),
        }
    })
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_default()
}

/// Returns whether there was a place for the nonce.
fn substitute(value: &mut Value, nonce: &str) -> bool {
    let within = |found, value: &mut Value| substitute(value, nonce) | found;
    match value {
        Value::String(text) if text.contains(PLACEHOLDER) => {
            *text = text.replace(PLACEHOLDER, nonce);
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, within),
        Value::Object(fields) => fields.values_mut().fold(false, within),
        _ => false,
    }
}
