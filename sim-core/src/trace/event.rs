use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Instant;

/// One entry of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub at: Instant,
    /// The node on which it happened.
    pub node: String,
    /// The task in which it happened: "2.1" is the first child of the node's second task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The run's digest so far. It shows where two runs diverge even if their events print the
    /// same.
    #[serde(with = "crate::report::hexadecimal")]
    pub(crate) digest: u64,
}

/// What an [`Event`] says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A task was spawned.
    #[non_exhaustive]
    Spawn {
        /// The new task.
        child: String,
        /// The file and line of the call.
        site: String,
    },
    /// The task took a turn.
    Turn,
    /// The task ended, or the node's program exited.
    Exit,
    /// The node stalled.
    #[non_exhaustive]
    Stall {
        /// For how long.
        duration: Duration,
    },
    /// The node crashed.
    Crash,
    /// The node restarted.
    Restart,
    /// A delay, reordering or fault was injected.
    #[non_exhaustive]
    Departure {
        /// The departure, as reports print it.
        text: String,
    },
    /// Something below the level of messages, such as bytes written to a socket.
    #[non_exhaustive]
    Io {
        /// What it was.
        text: String,
    },
    /// A line from [`note`](crate::note).
    #[non_exhaustive]
    Note {
        /// The line.
        text: String,
    },
    /// A `tracing` event that `RUST_LOG` lets through.
    #[non_exhaustive]
    Log {
        /// Such as `INFO`.
        level: String,
        /// Its target, usually a module.
        target: String,
        /// Its message and fields.
        text: String,
    },
    /// The node sent a message.
    Message(TracedMessage),
}

/// A protocol message, as a diagram draws it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TracedMessage {
    /// The node that it was sent to.
    pub to: String,
    /// What it is, in the protocol's terms. Two runs are compared by their labels.
    pub label: String,
    /// The stream that carried it.
    pub stream: String,
    /// The request that it belongs to.
    pub request: Option<String>,
    /// When it arrived, if it did.
    pub arrived: Option<Instant>,
    /// Its headers.
    pub headers: Vec<(String, String)>,
    /// Its content.
    pub body: String,
    /// The rule that it broke.
    pub rule: Option<String>,
}

impl TracedMessage {
    /// A message that has not arrived, with nothing else known of it.
    pub fn new(to: impl AsRef<str>, label: impl Into<String>) -> Self {
        TracedMessage {
            to: to.as_ref().to_owned(),
            label: label.into(),
            ..TracedMessage::default()
        }
    }
}

impl Event {
    pub(crate) fn new(at: Instant, node: &str, kind: EventKind) -> Self {
        Event { at, node: node.to_owned(), task: None, kind, digest: 0 }
    }

    /// The node `from` sent `message` at `at`.
    pub fn message(at: Instant, from: impl AsRef<str>, message: TracedMessage) -> Self {
        Event::new(at, from.as_ref(), EventKind::Message(message))
    }

    /// A line for the diagram, in the lane of `node`.
    pub fn note(at: Instant, node: impl AsRef<str>, text: impl Into<String>) -> Self {
        Event::new(at, node.as_ref(), EventKind::Note { text: text.into() })
    }

    /// Each text that may have come from the program under test.
    pub(crate) fn texts_mut(&mut self) -> Vec<&mut String> {
        match &mut self.kind {
            EventKind::Departure { text }
            | EventKind::Io { text }
            | EventKind::Note { text }
            | EventKind::Log { text, .. } => vec![text],
            EventKind::Message(TracedMessage { label, stream, headers, body, .. }) => {
                let values = headers.iter_mut().map(|header| &mut header.1);
                [label, stream, body].into_iter().chain(values).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            EventKind::Spawn { child, site } => write!(formatter, "spawns task {child} at {site}"),
            EventKind::Turn => formatter.write_str("runs"),
            EventKind::Exit => formatter.write_str("ends"),
            EventKind::Stall { duration } => write!(formatter, "stalls for {duration:?}"),
            EventKind::Crash => formatter.write_str("crashes"),
            EventKind::Restart => formatter.write_str("restarts"),
            EventKind::Departure { text } => write!(formatter, "departure: {text}"),
            EventKind::Io { text } | EventKind::Note { text } => formatter.write_str(text),
            EventKind::Log { level, target, text } => write!(formatter, "{level} {target}: {text}"),
            EventKind::Message(TracedMessage { to, label, .. }) => {
                write!(formatter, "-> {to}: {label}")
            }
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {}", self.at, self.node)?;
        if let Some(task) = &self.task {
            write!(formatter, " task {task}")?;
        }
        write!(formatter, ": {}", self.kind)
    }
}
