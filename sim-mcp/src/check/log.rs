//! The calls of a run, as a user's assertion sees them.

use serde_json::Value;
use sim_core::Node;
use sim_core::time::Instant;

use super::call::{Operation, Outcome, Record};
use crate::wire::{History, Side};

/// One request of a client, and what became of it. See [`Checker::assert`](super::Checker::assert).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedCall {
    /// The client that made it.
    pub client: Node,
    /// Such as `tools/call`.
    pub method: String,
    /// Its parameters. Those of a tool call are `name` and `arguments`.
    pub params: Value,
    /// The result, if the client returned one. It may have `isError`.
    pub result: Option<Value>,
    /// Why it failed, unless it succeeded, was cancelled or never returned.
    pub error: Option<String>,
    /// When the client began it.
    pub started: Instant,
    /// When it returned, unless it never did.
    pub ended: Option<Instant>,
    /// How many times the client sent it. A call without a result may have run as often as that.
    pub attempts: usize,
}

/// The requests among `calls`, in the order of their start.
pub(super) fn of(calls: &[Record], history: &History) -> Vec<LoggedCall> {
    let requests = calls.iter().filter(|call| call.operation == Operation::Request);
    let log = |call: &Record| {
        let until = call.end.as_ref().map_or(history.end, |(end, _)| *end);
        let attempts = history.requests.iter().filter(|request| {
            let message = &history[request.message];
            (request.from, request.hop.client) == (Side::Client, call.node)
                && (&request.method, &message.nonce) == (&call.method, &call.nonce)
                && (call.start..until).contains(&message.passage.sent)
        });
        LoggedCall {
            client: call.node,
            method: call.method.to_string(),
            params: call.params.clone(),
            result: call.result.clone(),
            error: match &call.end {
                Some((_, Outcome::Failed(error))) => Some(error.clone()),
                Some((_, Outcome::TimedOut)) => Some("timed out".into()),
                _ => None,
            },
            started: call.start.at,
            ended: call.end.as_ref().map(|(end, _)| end.at),
            attempts: attempts.count(),
        }
    };
    requests.map(log).collect()
}
