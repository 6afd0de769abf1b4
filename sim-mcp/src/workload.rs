//! What clients do in a run, as plain data, and strategies that draw it.
//!
//! ```
//! use sim_mcp::workload::{Action, Step, Workload};
//! use std::time::Duration;
//!
//! // A second call while a first is running, which is then cancelled.
//! let slow = Step::from(Action::Slow(Duration::from_secs(5)));
//! let workload = Workload::new([slow.overlap().cancel(Duration::from_secs(1)), Action::Echo.into()]);
//! ```
//!
//! The same in a scenario file or a regression file:
//!
//! ```toml
//! steps = [{ do = { slow = "5s" }, overlap = true, cancel = "1s" }, { do = "echo" }]
//! ```

mod duration;
mod mix;
mod shrink;

use std::fmt;
use std::time::Duration;

use proptest::strategy::Strategy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::message::Id;

pub use mix::{Kind, Mix};

/// What the clients of a [`Harness`](crate::harness::Harness) do.
///
/// The clients start together, and each takes its own steps in order.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Workload {
    /// Whether the seed may cancel calls. Each cancellation is a departure.
    #[serde(skip_serializing_if = "is_default")]
    pub cancels: bool,
    /// The first request ids of each session of our client, the handshake included.
    #[serde(skip_serializing_if = "is_default")]
    pub ids: Vec<Id>,
    /// The steps of all clients.
    pub steps: Vec<Step>,
}

impl Workload {
    /// A workload of these steps or actions.
    pub fn new(steps: impl IntoIterator<Item: Into<Step>>) -> Workload {
        Workload { steps: steps.into_iter().map(Into::into).collect(), ..Workload::default() }
    }

    /// Lets the seed cancel any call.
    #[must_use]
    pub fn with_cancels(self) -> Workload {
        Workload { cancels: true, ..self }
    }

    /// Workloads with a little of everything, for a server that has the
    /// [stock tools](crate::server::Server::workload_tools).
    pub fn stock() -> impl Strategy<Value = Workload> {
        Mix::default().strategy()
    }

    /// Like [`stock`](Self::stock), but every call is one of the harness's
    /// [examples](crate::harness::Harness::example).
    pub fn examples() -> impl Strategy<Value = Workload> {
        let others = Mix::default().kinds.into_iter().filter(|kind| !kind.is_call());
        Mix::new(others.chain([Kind::Example])).strategy()
    }
}

/// One thing that one client does.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// Steps with the same number belong to one client. It is 1 unless set.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub client: usize,
    /// What it does. In a file this is `do`.
    #[serde(rename = "do")]
    pub action: Action,
    /// Whether the client goes on to its next step without waiting for this call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap: bool,
    /// The call's timeout, in place of the client's. Running out of one that leaves less than a
    /// second beyond the call's work is no failure.
    #[serde(default, with = "duration::optional", skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// How long after its start the call is cancelled.
    #[serde(default, with = "duration::optional", skip_serializing_if = "is_default")]
    pub cancel: Option<Duration>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Step {
        Step { client: first(), action, overlap: false, timeout: None, cancel: None }
    }
}

impl Step {
    /// Gives the step to this client.
    #[must_use]
    pub fn client(self, client: usize) -> Step {
        Step { client, ..self }
    }

    /// Goes on to the next step without waiting.
    #[must_use]
    pub fn overlap(self) -> Step {
        Step { overlap: true, ..self }
    }

    /// Sets the call's timeout.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Step {
        Step { timeout: Some(timeout), ..self }
    }

    /// Cancels the call this long after its start.
    #[must_use]
    pub fn cancel(self, after: Duration) -> Step {
        Step { cancel: Some(after), ..self }
    }
}

/// What a [`Step`] does. Those up to `Download` call the
/// [stock tools](crate::server::Server::workload_tools).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// A call that is answered at once.
    Echo,
    /// A call that takes this long, and reports progress.
    Slow(#[serde(with = "duration")] Duration),
    /// A call that takes this long, in silence.
    Silent(#[serde(with = "duration")] Duration),
    /// A call that reports this many steps of progress.
    Progress(u32),
    /// A call during which the server asks for sampling.
    Sampling,
    /// A call during which the server asks for elicitation, or before 2025-06-18 for sampling.
    Elicitation,
    /// An elicitation that the server gives up after this long. Our client answers it too late.
    Abandon(#[serde(with = "duration")] Duration),
    /// A call with this many bytes of padding.
    Upload(u32),
    /// A call whose result has this many bytes of padding.
    Download(u32),
    /// The harness's example with this index, counting from 0 and wrapping round.
    Example(usize),
    /// Any request. `{nonce}` in a string of its parameters stands for the call's nonce.
    Request {
        /// Such as `resources/read`.
        method: String,
        /// Null is left out.
        #[serde(default, skip_serializing_if = "is_default")]
        params: Value,
    },
    /// Subscribes to changes, of which our server then announces some.
    Subscribe,
    /// Takes in no messages for this long, while the next steps go on.
    PauseReading(#[serde(with = "duration")] Duration),
    /// Waits this long.
    Idle(#[serde(with = "duration")] Duration),
    /// Closes the client, with any calls that are in flight. Its next step connects again.
    Reconnect,
}

impl Action {
    /// A call of any tool.
    pub fn tool(name: &str, arguments: Value) -> Action {
        let params = json!({"name": name, "arguments": arguments});
        Action::Request { method: "tools/call".into(), params }
    }
}

/// Failures print their input with `Debug`, so it leaves out what is as usual.
impl fmt::Debug for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.steps)?;
        if !self.ids.is_empty() {
            write!(formatter, " with ids {}", json!(self.ids))?;
        }
        if self.cancels {
            formatter.write_str(" with cancels")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !is_first(&self.client) {
            write!(formatter, "client {}: ", self.client)?;
        }
        match &self.action {
            Action::Request { method, params } => write!(formatter, "{method} {params}")?,
            action => write!(formatter, "{action:?}")?,
        }
        for (name, time) in [("timeout", self.timeout), ("cancel after", self.cancel)] {
            time.map_or(Ok(()), |time| write!(formatter, " ({name} {time:?})"))?;
        }
        formatter.write_str(if self.overlap { " (not awaited)" } else { "" })
    }
}

fn first() -> usize {
    1
}

fn is_first(client: &usize) -> bool {
    *client == first()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
