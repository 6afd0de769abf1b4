//! What can be done to a message.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::When;

/// What a [`ScriptedFault`](super::ScriptedFault) does to a message. Delaying a message also delays
/// the bytes behind it on the same connection, as on a real network.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum FaultAction {
    /// It arrives this much later.
    Delay(#[serde(deserialize_with = "duration")] Duration),
    /// It waits until another message has arrived.
    HoldUntil(When),
    /// It never arrives, and the connection stays open.
    Withhold,
    /// It arrives in two halves, this far apart.
    Split(#[serde(deserialize_with = "duration")] Duration),
    /// It waits at most this long for the next write, and arrives with it.
    Merge(#[serde(deserialize_with = "duration")] Duration),
    /// The connection is cut and both ends see a reset. A pipe closes.
    Cut(Place),
    /// The connection is cut and both ends see a clean end of stream.
    Close(Place),
    /// The receiver takes nothing from here on for this long, so that the sender's buffer fills.
    StopReading(#[serde(deserialize_with = "duration")] Duration),
    /// A node stalls when the message arrives.
    Stall {
        /// The node's name.
        node: String,
        /// For how long.
        #[serde(deserialize_with = "duration")]
        duration: Duration,
    },
    /// A node crashes when the message arrives. A child process is killed.
    Crash {
        /// The node's name.
        node: String,
        /// How long until the node restarts, if it does.
        #[serde(default, deserialize_with = "some_duration")]
        restart: Option<Duration>,
    },
    /// Once it has arrived, its session ends: the server gets a DELETE from a third party. Where
    /// the connection is the session, as on stdio and HTTP+SSE, that is closed.
    EndSession,
}

/// Where a connection is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Place {
    /// None of the message arrives.
    Before,
    /// Half of it arrives.
    Inside,
    /// All of it arrives, and nothing more.
    After,
}

impl FaultAction {
    pub(super) fn nodes(&self) -> impl Iterator<Item = &str> {
        let (node, until) = match self {
            FaultAction::Stall { node, .. } | FaultAction::Crash { node, .. } => {
                (Some(node.as_str()), None)
            }
            FaultAction::HoldUntil(until) => (None, Some(until)),
            _ => (None, None),
        };
        node.into_iter().chain(until.into_iter().flat_map(When::nodes))
    }

    /// Whether the action applies at the end of the message. A long message takes several writes,
    /// so its end is not in the write that matched.
    pub(super) fn acts_last(&self) -> bool {
        use FaultAction::{Close, Crash, Cut, EndSession, Merge, Stall};
        matches!(
            self,
            Cut(Place::After)
                | Close(Place::After)
                | Merge(_)
                | Stall { .. }
                | Crash { .. }
                | EndSession
        )
    }
}

impl Place {
    pub(super) fn offset(self, length: usize) -> usize {
        match self {
            Place::Before => 0,
            Place::Inside => length / 2,
            Place::After => length,
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    sim_core::time::parse_duration(&String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}
