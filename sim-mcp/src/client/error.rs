//! Why a connect, a call or a close failed.

use std::io;
use std::time::Duration;

use sim_net::process::ExitStatus;

use crate::message::RpcError;
use crate::peer;

/// Why a connect, a call or a close failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server answered with a JSON-RPC error.
    #[error(transparent)]
    Rpc(RpcError),
    /// The time ran out, with no other failure known.
    #[error("timed out after {0:?}")]
    Timeout(Duration),
    /// The future given to [`Call::cancel_on`](super::Call::cancel_on) finished first.
    #[error("cancelled")]
    Cancelled,
    /// No connection could be opened, so the message was not sent.
    #[error("could not connect: {message}")]
    #[non_exhaustive]
    Connect {
        /// Such as `ConnectionRefused`.
        kind: io::ErrorKind,
        /// The cause in words.
        message: String,
    },
    /// A connection or a pipe broke, or ended too early. The request may have run.
    #[error("the connection broke: {message}")]
    #[non_exhaustive]
    Io {
        /// Such as `ConnectionReset` or `UnexpectedEof`.
        kind: io::ErrorKind,
        /// The cause in words.
        message: String,
    },
    /// The server, or a proxy, answered with an HTTP error.
    #[error("HTTP status {status}: {body}")]
    #[non_exhaustive]
    Status {
        /// The status code.
        status: u16,
        /// The start of the body.
        body: String,
    },
    /// The server no longer knows the session, and did not run the request.
    #[error("the session has expired")]
    SessionExpired,
    /// The server's process ended.
    #[error("the server process ended: {0}")]
    Exited(ExitStatus),
    /// The server's answer breaks the protocol.
    #[error("protocol error: {0}")]
    Protocol(String),
    /// The server lacks the revision or the capability that was asked for.
    #[error("the server does not support {0}")]
    Unsupported(String),
    /// No access token could be obtained.
    #[error("authorization failed: {0}")]
    Authorization(String),
    /// A URL, a header or a combination of options is unusable.
    #[error("{0}")]
    Invalid(String),
    /// The client has been closed.
    #[error("the client is closed")]
    Closed,
}

/// How much of an error's body is kept, in characters.
const BODY_EXCERPT: usize = 500;

impl Error {
    pub(crate) fn connect(error: io::Error) -> Self {
        Self::Connect { kind: error.kind(), message: error.to_string() }
    }

    pub(crate) fn io(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Protocol(error.to_string()),
            kind => Self::Io { kind, message: error.to_string() },
        }
    }

    pub(crate) fn ended(message: &str) -> Self {
        Self::Io { kind: io::ErrorKind::UnexpectedEof, message: message.to_owned() }
    }

    pub(crate) fn status(status: http::StatusCode, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body).chars().take(BODY_EXCERPT).collect();
        Self::Status { status: status.as_u16(), body }
    }
}

impl From<Error> for peer::Error {
    fn from(error: Error) -> Self {
        Self::Transport(error)
    }
}

pub(super) fn from_peer(error: peer::Error) -> Error {
    match error {
        peer::Error::Rpc(error) => Error::Rpc(error),
        peer::Error::Transport(error) => error,
        other => Error::ended(&other.to_string()),
    }
}
