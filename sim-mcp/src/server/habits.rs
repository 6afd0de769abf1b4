//! What a server may legally do to its client, whichever tool is called.

use std::cell::Cell;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sim_core::ext;
use sim_core::time::timeout;

use super::context::failure;
use super::{Context, LogLevel};
use crate::fixtures::{ELICITATION, ROOTS, SAMPLING, form, sampling};
use crate::message::RpcError;
use crate::{peer, wire};

/// How many log lines each call writes to each of its channels.
const LOG_LINES: usize = 20;
const LOG_LINE_LENGTH: usize = 4 << 10;
/// Large enough that one call's lines overflow both the socket pair that Node uses as a pipe and
/// Node's own buffer.
const STDERR_LINE_LENGTH: usize = 24 << 10;
/// Several times the usual limit of 64 KiB on a line or a read.
const LARGE_RESULT_LENGTH: usize = 300_000;
/// Characters of two, three and four bytes, and those that some programs take for a line end.
const NON_ASCII: &str = "é 结果 🦀 \u{85}\u{2028}\u{2029}";
/// How often in a row a stream is closed. SDKs commonly allow 2 or 3 failed reconnections.
pub(super) const CLOSINGS: u32 = 4;
/// How long a call waits for its client to resume before it goes on without closing again.
const RESUMPTION_WAIT: Duration = Duration::from_secs(2);

/// Legal behaviour of a server that clients and proxies often do not expect. It applies to every
/// tool. The default has none of it.
///
/// A choice that the revision or the transport does not have is ignored.
///
/// ```
/// use sim_mcp::server::{Habits, Server};
///
/// let mut habits = Habits::default();
/// habits.asks = true;
/// let server = Server::new().any_tool().habits(habits);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct Habits {
    /// Before each tool runs, asks for sampling, elicitation and roots, as far as the client
    /// declared them. The client may answer with an error; the call fails if it does not answer.
    pub asks: bool,
    /// Before each tool runs, logs 80 KiB on the call's stream and on the standalone stream, and
    /// 480 KiB on standard error, where it waits for room.
    pub logs_heavily: bool,
    /// Closes a session's first four standalone streams, and from 2025-11-25 the stream of each
    /// call four times, so that the client has to come back again and again.
    pub closes_streams: bool,
    /// Adds 300 kB of text to each tool result, as a further content block.
    pub large_results: bool,
    /// Adds text outside ASCII to each tool result, in that same block.
    pub non_ascii_results: bool,
    /// Turns away the first tool call of the run that comes over HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Rejection>,
}

/// How a server turns away a call that it has not run.
///
/// The response carries the header `sim-mcp-fault`, so the checker knows it for an injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rejection {
    /// 429 with `Retry-After: 1`.
    TooManyRequests,
    /// 503 with `Retry-After: 1`.
    Unavailable,
    /// 500 with a body of plain text.
    InternalError,
    /// The call's session ends, and from then on its id gets 404.
    SessionLost,
}

impl Habits {
    /// A short list of named habits in which every choice appears, the default first.
    pub fn variants() -> Vec<(&'static str, Self)> {
        let usual = Self::default();
        let rejecting = |rejection| Self { rejection: Some(rejection), ..usual };
        vec![
            ("usual", usual),
            ("asking", Self { asks: true, ..usual }),
            ("large-results", Self { large_results: true, non_ascii_results: true, ..usual }),
            ("logging", Self { logs_heavily: true, ..rejecting(Rejection::TooManyRequests) }),
            ("closing-streams", Self { closes_streams: true, ..usual }),
            ("losing-sessions", rejecting(Rejection::SessionLost)),
            ("unavailable", Self { non_ascii_results: true, ..rejecting(Rejection::Unavailable) }),
            ("failing", rejecting(Rejection::InternalError)),
        ]
    }

    /// The rejection, the first time that this is called in a run. A server restart does not reset
    /// that.
    pub(super) fn take_rejection(&self) -> Option<Rejection> {
        #[derive(Default)]
        struct Spent(Cell<bool>);
        self.rejection.filter(|_| !ext::local::<Spent>().0.replace(true))
    }

    pub(super) async fn before_tool(&self, context: &Context) -> Result<(), RpcError> {
        // In the stateless era a question ends the round, so the questions come first.
        if self.asks {
            ask_everything(context).await?;
        }
        if self.logs_heavily {
            log_everywhere(context).await;
        }
        if self.closes_streams {
            close_again_and_again(context).await;
        }
        Ok(())
    }

    /// Adds to the content of a tool result. The tool's own blocks stay first, and as they were.
    pub(super) fn pad(&self, result: &mut Value) {
        let unit = if self.non_ascii_results { NON_ASCII } else { "filler " };
        let count = match (self.large_results, self.non_ascii_results) {
            (true, _) => LARGE_RESULT_LENGTH / unit.len(),
            (false, true) => 1,
            (false, false) => return,
        };
        if let Some(Value::Array(content)) = result.get_mut("content") {
            content.push(json!({"type": "text", "text": unit.repeat(count)}));
        }
    }
}

async fn ask_everything(context: &Context) -> Result<(), RpcError> {
    // The call's nonce lets the checker follow a question through a proxy.
    let nonce = wire::nonce(context.params().to_string().as_bytes());
    let text = format!("A question about {}", nonce.as_deref().unwrap_or("the call"));
    let questions = [
        (SAMPLING, sampling(&text)),
        (ELICITATION, form(&text, &[("answer", "string")])),
        (ROOTS, json!({})),
    ];
    for (method, params) in questions {
        if context.can_ask(method, &params) {
            match context.put_question(&format!("habit {method}"), method, params).await {
                Ok(_) | Err(peer::Error::Rpc(_)) => {}
                Err(error) => return Err(failure(method, &error)),
            }
        }
    }
    Ok(())
}

async fn log_everywhere(context: &Context) {
    let session = &context.call().session;
    for number in 1..=LOG_LINES {
        let line = |channel| format!("{channel} {number} {}", ".".repeat(LOG_LINE_LENGTH));
        context.log(LogLevel::Info, line("call"));
        if context.call().stream.is_some() && session.log_level.get() <= LogLevel::Info {
            let params = json!({"level": LogLevel::Info, "data": line("server")});
            session.announce("notifications/message", &params);
        }
        session
            .instance
            .write_stderr(&format!("stderr {number} {}", ".".repeat(STDERR_LINE_LENGTH)))
            .await;
    }
}

async fn close_again_and_again(context: &Context) {
    for _ in 0..CLOSINGS {
        let stream = context.call().stream.as_ref();
        let Some(resumed) = stream.and_then(|stream| stream.close_until_resumed()) else { return };
        if timeout(RESUMPTION_WAIT, resumed).await.is_err() {
            return;
        }
    }
}
