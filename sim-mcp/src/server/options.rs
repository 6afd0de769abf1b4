//! The choices that the protocol leaves to a server.

use serde::{Deserialize, Serialize};

/// How a POST that holds a request is answered on Streamable HTTP.
///
/// The stateless revision has no event ids, so there `Resumable` and `Polling` act as `Stream`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Replies {
    /// With a JSON body. If the handler has something to send before its response, or the POST is
    /// a batch, as `Stream`.
    Json,
    /// With an event stream that has no event ids, and so cannot be resumed.
    Stream,
    /// With an event stream that has event ids, and from 2025-11-25 a priming event.
    #[default]
    Resumable,
    /// As `Resumable`, but from 2025-11-25 the connection is closed after the priming event, and
    /// the client has to resume the stream.
    Polling,
    /// As `Resumable` in the calm run. Departures pick any of the other styles for each request,
    /// close a stream for polling after any event, or drop the connection after the headers.
    Varied,
}

/// What becomes of a server-wide message while the session has no standalone stream open.
///
/// Only Streamable HTTP with sessions has this state, and the specification says nothing of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NoStream {
    /// It waits for the next stream. Past 1,024 waiting messages, as `Fail`.
    #[default]
    Queue,
    /// It is lost and its sender is not told, as in the TypeScript SDK.
    Drop,
    /// A request fails at once, and a notification is lost.
    Fail,
}

/// Which stream carries a handler's request to the client. It matters only on Streamable HTTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Routing {
    /// The stream of the call that is being handled.
    #[default]
    CallStream,
    /// The standalone stream, which the client may not have opened yet: see [`NoStream`].
    ServerWide,
}

/// The severity of a log message, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for debugging.
    Debug,
    /// Normal operation.
    Info,
    /// Normal, but significant.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Somebody must act at once.
    Alert,
    /// The system is unusable.
    Emergency,
}
