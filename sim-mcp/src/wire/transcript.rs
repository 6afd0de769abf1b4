//! A run's wire JSON as stable text, for snapshot tests.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::history::History;
use super::model::{Kind, SeenMessage};
use super::recorder::Recorder;

/// Every MCP message of the run so far, as text that changes only when behaviour does.
///
/// Each request is followed by its progress, cancels and response, whenever those were sent. Keys
/// are sorted; ids and progress tokens are numbered in order of appearance; times, session ids,
/// pings and replayed copies are left out.
///
/// ```
/// # sim_core::block_on(async {
/// let transcript = sim_mcp::wire::Transcript::record().redact("version");
/// // Connect and make calls, then: insta::assert_snapshot!(transcript);
/// assert_eq!(transcript.to_string(), "");
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Transcript {
    redacted: Vec<String>,
}

impl Transcript {
    /// Starts recording. Call it inside a run, before any connection is made, and turn the result
    /// into text before the run ends.
    pub fn record() -> Transcript {
        Recorder::shared();
        Transcript { redacted: Vec::new() }
    }

    /// Hides the value of every field with this name, at any depth.
    #[must_use]
    pub fn redact(mut self, field: impl Into<String>) -> Transcript {
        self.redacted.push(field.into());
        self
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let history = Recorder::shared().borrow().history(Duration::ZERO);
        let mut writer = Writer { formatter, redacted: &self.redacted, numbers: BTreeMap::new() };
        let leads = history.messages.iter().filter(|message| {
            let leads = message.kind == Kind::Request || message.request.is_none();
            leads && message.replay_of.is_none() && !message.is("ping")
        });
        leads.into_iter().try_for_each(|message| writer.conversation(&history, message))?;
        history.garbage.iter().try_for_each(|garbage| {
            let (sender, receiver) =
                (garbage.hop.node(garbage.from), garbage.hop.node(garbage.from.other()));
            writeln!(
                formatter,
                "{} -> {}: garbage {:?}\n",
                sender.name(),
                receiver.name(),
                garbage.text
            )
        })
    }
}

struct Writer<'a, 'b> {
    formatter: &'a mut fmt::Formatter<'b>,
    redacted: &'a [String],
    numbers: BTreeMap<usize, usize>,
}

impl Writer<'_, '_> {
    fn conversation(&mut self, history: &History, lead: &SeenMessage) -> fmt::Result {
        self.message(lead)?;
        let post = lead
            .exchange
            .map(|post| &history[post])
            .filter(|post| post.posted.first() == Some(&lead.id));
        if let Some(status) = post.and_then(|post| post.status).filter(|status| *status >= 400) {
            writeln!(
                self.formatter,
                "{} -> {}: HTTP {status}\n",
                lead.receiver().name(),
                lead.sender().name()
            )?;
        }
        let Some(request) = lead.request.map(|request| &history[request]) else { return Ok(()) };
        let related = [&request.progress, &request.cancels, &request.responses];
        related
            .into_iter()
            .flat_map(|ids| history.all(ids))
            .try_for_each(|message| self.message(message))
    }

    fn message(&mut self, message: &SeenMessage) -> fmt::Result {
        let mut json = message.json().clone();
        if let Some(request) = message.request {
            let next = self.numbers.len() + 1;
            let number = *self.numbers.entry(request.0).or_insert(next);
            for place in
                ["/id", "/params/requestId", "/params/progressToken", "/params/_meta/progressToken"]
            {
                json.pointer_mut(place).into_iter().for_each(|id| *id = number.into());
            }
        }
        self.hide(&mut json);
        json.sort_all_objects();
        writeln!(
            self.formatter,
            "{} -> {}: {json:#}\n",
            message.sender().name(),
            message.receiver().name()
        )
    }

    fn hide(&self, json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, value)| match self.redacted.contains(name) {
                    true => *value = "[redacted]".into(),
                    false => self.hide(value),
                })
            }
            _ => {}
        }
    }
}
