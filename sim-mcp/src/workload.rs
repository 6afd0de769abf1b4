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

mod api_faults;
pub(crate) mod duration;
mod exercise;
mod mix;
pub(crate) mod plan;
pub(crate) mod race;
mod shrink;

use std::fmt;
use std::time::Duration;

use proptest::strategy::Strategy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::ApiFault;
use crate::auth::TokenHabit;
use crate::message::Id;
use crate::{Style, client, server};

pub use exercise::Exercise;
pub use mix::{Ingredient, Mix};
pub use race::KeyedCall;

/// The former name of [`Ingredient`].
#[deprecated = "renamed to `Ingredient`"]
#[doc(hidden)]
pub use mix::Ingredient as Kind;

/// What the clients of a [`Harness`](crate::harness::Harness) do.
///
/// The clients start together, and each takes its own steps in order.
///
/// ```
/// use sim_mcp::workload::{Action, Step, Workload};
///
/// // Two clients make one call each, and the seed may cancel either.
/// let call = Step::from(Action::Echo);
/// let workload = Workload::new([call.clone(), call.client(2)]).with_cancels();
/// ```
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
    /// The legal but unusual things that our client does.
    #[serde(skip_serializing_if = "is_default")]
    pub client: client::Habits,
    /// The legal but unusual things that the built-in server of a
    /// [`Scenario`](crate::scenario::Scenario) does.
    #[serde(skip_serializing_if = "is_default")]
    pub server: server::Habits,
    /// What becomes of tokens, in a run with [authorization](crate::auth).
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: TokenHabit,
    /// Whether every example is called again once the faults are over, on the old session and on a
    /// new one.
    #[serde(skip_serializing_if = "is_default")]
    pub recheck: bool,
    /// Whether a further client then sends what a server must refuse, such as a foreign `Origin`.
    #[serde(skip_serializing_if = "is_default")]
    pub provoke: bool,
    /// Whether an extra client then cancels a call and keeps reading, to check that its stream
    /// ends.
    #[serde(skip_serializing_if = "is_default", rename = "cancel-and-read")]
    pub cancel_and_read: bool,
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

    /// Calls every example again once the faults are over.
    #[must_use]
    pub fn with_recheck(self) -> Workload {
        Workload { recheck: true, ..self }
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
        Mix::new(others.chain([Ingredient::Example])).strategy()
    }

    /// Workloads for a harness with a [survey](crate::harness::Harness::survey). A third are an
    /// [`Exercise`] of every tool, a third are an [`Action::Race`], and the rest are short random
    /// mixes with unusual arguments and habits.
    pub fn surveyed() -> impl Strategy<Value = Workload> {
        plan::Source::Surveyed(plan::mix(true, false))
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
    /// The call's timeout, in place of the client's. If it exceeds the call's expected duration by
    /// less than a second, timing out is not a failure.
    #[serde(default, with = "duration::optional", skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// How long after its start the call is cancelled.
    #[serde(default, with = "duration::optional", skip_serializing_if = "is_default")]
    pub cancel: Option<Duration>,
    /// How long after the call's start the client's connections are reset. Over stdio nothing is.
    #[serde(default, with = "duration::optional", skip_serializing_if = "is_default")]
    pub cut: Option<Duration>,
    /// Whether `cut` resets only the connection that carries the call.
    #[serde(default, skip_serializing_if = "is_default", rename = "cuts-own-connection")]
    pub cuts_own_connection: bool,
    /// The kind of arguments, for a tool whose arguments a survey makes from its schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub style: Option<Style>,
    /// The fault that hits the first try of each API request made during the call.
    #[serde(default, skip_serializing_if = "is_default", rename = "api-fault")]
    pub api_fault: Option<ApiFault>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Step {
        Step {
            client: first(),
            action,
            overlap: false,
            timeout: None,
            cancel: None,
            cut: None,
            cuts_own_connection: false,
            style: None,
            api_fault: None,
        }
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

    /// Resets the client's connections this long after the call's start.
    #[must_use]
    pub fn cut(self, after: Duration) -> Step {
        Step { cut: Some(after), ..self }
    }

    /// Has this fault strike the call's requests to an API.
    #[must_use]
    pub fn api_fault(self, fault: ApiFault) -> Step {
        Step { api_fault: Some(fault), ..self }
    }

    /// Asks for this kind of arguments.
    #[must_use]
    pub fn style(self, style: Style) -> Step {
        Step { style: Some(style), ..self }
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
    /// Stops reading for this long, while the next steps go on.
    PauseReading(#[serde(with = "duration")] Duration),
    /// Waits this long.
    Idle(#[serde(with = "duration")] Duration),
    /// Closes the client, with any calls that are in flight. Its next step connects again.
    Reconnect,
    /// The harness's first example that calls the tool of this name, or that has this method.
    Call(String),
    /// Counts the descriptors and the children of each program. The leak rules compare three counts.
    CountResources,
    /// Does one thing to each of the harness's examples. Its steps choose their own clients.
    Exercise(Exercise),
    /// A call of an example about one key. If all calls of a workload are such, `serial-order`
    /// judges them.
    Keyed(KeyedCall),
    /// Two overlapping writes among the harness's examples, and then the reads. The number picks
    /// which, wrapping round. Without a tool that writes it is [`Exercise::Overlaps`].
    Race(usize),
    /// Waits until every client's earlier calls have returned. `Settle`, `Restart`, `Kill` and
    /// `KillAfterFileChanges` begin with the same wait.
    Barrier,
    /// Ends the faults, and waits for the server to finish what it was doing.
    Settle,
    /// Closes the clients, stops the services gracefully, and starts them again.
    Restart,
    /// Kills the services, and starts them again.
    Kill,
    /// Lets this many changes to files happen, and kills the program that attempts the next.
    KillAfterFileChanges(u32),
}

impl Action {
    /// Whether all clients wait for it.
    pub(crate) fn is_barrier(&self) -> bool {
        matches!(self, Action::Barrier | Action::Settle) || self.stops_server()
    }

    pub(crate) fn stops_server(&self) -> bool {
        matches!(self, Action::Restart | Action::Kill | Action::KillAfterFileChanges(_))
    }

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
        if !is_default(&self.client) {
            write!(formatter, " with client habits {}", unusual_fields(&self.client))?;
        }
        if !is_default(&self.server) {
            write!(formatter, " with server habits {}", unusual_fields(&self.server))?;
        }
        if !is_default(&self.tokens) {
            write!(formatter, " with the token habit {}", json!(self.tokens))?;
        }
        if self.provoke {
            formatter.write_str(" with provocations")?;
        }
        if self.cancel_and_read {
            formatter.write_str(" with a cancelled call whose stream is still read")?;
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
            Action::Call(name) => write!(formatter, "call {name:?}")?,
            Action::Keyed(call) => write!(formatter, "{call}")?,
            action => write!(formatter, "{action:?}")?,
        }
        if let Some(style) = self.style {
            write!(formatter, " ({} arguments)", format!("{style:?}").to_lowercase())?;
        }
        if let Some(fault) = self.api_fault {
            write!(formatter, " (API fault {fault:?})")?;
        }
        let times =
            [("timeout", self.timeout), ("cancel after", self.cancel), ("cut after", self.cut)];
        for (name, time) in times {
            if let Some(time) = time {
                write!(formatter, " ({name} {time:?})")?;
            }
        }
        formatter.write_str(if self.overlap { " (not awaited)" } else { "" })
    }
}

/// The fields of `habits` that differ from their defaults, as a JSON object.
fn unusual_fields<T: Default + Serialize>(habits: &T) -> Value {
    let (mut fields, usual) = (json!(habits), json!(T::default()));
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, value| usual[name] != *value);
    }
    fields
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
