//! The choices that the protocol leaves to a client.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::StandaloneStream;
use crate::message::Id;

/// The largest integer that every JSON parser reads exactly.
const LARGEST_SAFE_INTEGER: i64 = (1 << 53) - 1;
/// Longer than common write timeouts, and shorter than the minute that SDKs allow a request.
const READER_PAUSE: Duration = Duration::from_secs(20);

/// Legal choices of a client that servers often do not expect. The default is the usual behaviour.
///
/// A choice that the revision or the transport does not have is ignored.
///
/// ```
/// use sim_mcp::client::{Client, Habits, Ids};
///
/// let mut habits = Habits::default();
/// habits.ids = Ids::FromZero;
/// let builder = Client::builder().habits(habits);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct Habits {
    /// Where in the handshake a ping is sent.
    pub ping: HandshakePing,
    /// Sends requests without waiting for the server to accept the POST of
    /// `notifications/initialized`, so they can overtake it. A server may refuse such a request,
    /// and the client then sends it again.
    pub pipelines: bool,
    /// Overrides [`Builder::standalone_stream`](super::Builder::standalone_stream).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standalone_stream: Option<StandaloneStream>,
    /// The first request in the stateless era.
    pub first_request: FirstRequest,
    /// The ids of the requests that follow the handshake, unless
    /// [`Builder::ids`](super::Builder::ids) gives some. They are the progress tokens too.
    pub ids: Ids,
    /// Sends a ping right behind each tool call, in the revisions that have pings.
    pub pings_during_calls: bool,
    /// Reads nothing for 20 seconds after its first tool call, so that buffers fill.
    pub pauses_reading: bool,
    /// Sends `Accept-Encoding: gzip`, as the HTTP libraries of most clients do.
    pub accepts_gzip: bool,
    /// How it waits for a task in 2025-11-25.
    #[serde(skip_serializing_if = "super::TaskWait::is_usual")]
    pub task_wait: super::TaskWait,
}

/// When during the handshake a client pings. The handshake continues even if the ping fails.
///
/// Streamable HTTP has no session to ping until `initialize` is answered, so there each of these
/// acts as `BeforeInitialized`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HandshakePing {
    /// There is no ping.
    #[default]
    Never,
    /// Before `initialize`.
    BeforeInitialize,
    /// Right behind `initialize`, before its result.
    BehindInitialize,
    /// Between the result of `initialize` and `notifications/initialized`.
    BeforeInitialized,
}

/// The first request that a stateless server gets.
///
/// Unless the revision is pinned, `server/discover` is still needed to find it. It then goes over a
/// connection, or to a process, that is used for nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FirstRequest {
    /// `server/discover`.
    #[default]
    Discover,
    /// The first call that is made on the client.
    Call,
    /// `tools/list`.
    ListTools,
    /// `subscriptions/listen`, which stays open.
    Listen,
}

/// How a client makes request ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ids {
    /// Integers that count on from those of the handshake.
    #[default]
    Counting,
    /// 0, which some programs mistake for a missing id, and then as `Counting`.
    FromZero,
    /// -1, -2 and so on.
    Negative,
    /// 2^53 - 1 and downwards.
    Large,
    /// `"request-1"` and so on.
    Strings,
    /// The empty string, and then as `Strings`.
    FromEmptyString,
    /// 10, `"10"`, 11, `"11"` and so on.
    Lookalikes,
    /// Strings with quotes and characters outside ASCII.
    NonAscii,
}

impl Habits {
    /// A short list of named habits in which every choice appears, the default first.
    ///
    /// It leaves out [`StandaloneStream::Awaited`]: a correct server may hold back the head of a
    /// stream until it has an event, and the client would wait for ever.
    pub fn variants() -> Vec<(&'static str, Self)> {
        let with = |ids| Self { ids, ..Self::default() };
        let zero_id = Self {
            ping: HandshakePing::BeforeInitialized,
            first_request: FirstRequest::Call,
            ..with(Ids::FromZero)
        };
        let pipelining = Self {
            pipelines: true,
            first_request: FirstRequest::Listen,
            accepts_gzip: true,
            ..with(Ids::Strings)
        };
        let pinging = Self {
            ping: HandshakePing::BeforeInitialize,
            first_request: FirstRequest::ListTools,
            pings_during_calls: true,
            ..with(Ids::Negative)
        };
        let early_stream = Self {
            standalone_stream: Some(StandaloneStream::Early),
            accepts_gzip: true,
            ..with(Ids::FromEmptyString)
        };
        let large_ids = Self {
            ping: HandshakePing::BehindInitialize,
            pipelines: true,
            first_request: FirstRequest::Call,
            ..with(Ids::Large)
        };
        let slow_reader = Self { pauses_reading: true, ..with(Ids::Lookalikes) };
        let no_stream =
            Self { standalone_stream: Some(StandaloneStream::Never), ..with(Ids::NonAscii) };
        vec![
            ("usual", Self::default()),
            ("zero-id", zero_id),
            ("pipelining", pipelining),
            ("pinging", pinging),
            ("early-stream", early_stream),
            ("large-ids", large_ids),
            ("slow-reader", slow_reader),
            ("no-stream", no_stream),
        ]
    }

    pub(super) fn reader_pause(&self) -> Duration {
        if self.pauses_reading { READER_PAUSE } else { Duration::ZERO }
    }
}

impl Ids {
    /// The id of the request at `index`, or `None` once the client goes back to counting.
    pub(super) fn nth(self, index: i64) -> Option<Id> {
        Some(match (self, index) {
            (Self::Counting, _) | (Self::FromZero, 1..) => return None,
            (Self::FromZero, _) => Id::Number(0),
            (Self::Negative, _) => Id::Number(-1 - index),
            (Self::Large, _) => Id::Number(LARGEST_SAFE_INTEGER - index),
            (Self::FromEmptyString, 0) => Id::from(""),
            (Self::Strings | Self::FromEmptyString, _) => {
                Id::String(format!("request-{}", index + 1))
            }
            (Self::Lookalikes, _) if index % 2 == 0 => Id::Number(10 + index / 2),
            (Self::Lookalikes, _) => Id::String((10 + index / 2).to_string()),
            (Self::NonAscii, _) => Id::String(format!("é \"请求\" 🦀 {}", index + 1)),
        })
    }
}
