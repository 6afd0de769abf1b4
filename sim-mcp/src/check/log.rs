//! The calls of a run, as a user's assertion sees them.

use serde_json::Value;
use sim_core::Node;
use sim_core::time::Instant;

use super::call::{Drivers, Operation, Outcome, Record};
use crate::api::log::Exchange;
use crate::api::{ApiFault, ApiReply, ApiRequest};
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
    /// The requests to APIs that it made. Each request of a run is listed once: under the call whose
    /// arguments it holds, or else under the latest call that was under way or had been.
    pub api: Vec<LoggedRequest>,
}

/// One request to an [`Api`](crate::api::Api), and what became of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedRequest {
    /// Such as `https://api.example.com`.
    pub origin: String,
    /// What was sent.
    pub request: ApiRequest,
    /// What the API's source answered, if it saw the request. A fault may have lost that.
    pub reply: Option<ApiReply>,
    /// The fault that struck it.
    pub fault: Option<ApiFault>,
}

/// The clients' requests, in the order of their start.
pub(super) fn of(drivers: &Drivers, history: &History) -> Vec<LoggedCall> {
    let requests = drivers.calls.iter().filter(|call| call.operation == Operation::Request);
    let sent = drivers.api.iter().filter(|exchange| !exchange.request.method.is_empty());
    let owner = |exchange: &Exchange| {
        let likeliest = requests.clone().max_by_key(|call| {
            let is_named = call.nonce.as_ref().is_some_and(|tag| exchange.request.mentions(tag));
            (is_named, call.start < exchange.start, call.is_open_in(exchange.start..exchange.start))
        });
        likeliest.map(|call| call.start)
    };
    let owned = Vec::from_iter(sent.map(|exchange| (owner(exchange), exchange)));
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
            api: owned
                .iter()
                .filter(|it| it.0 == Some(call.start))
                .map(|it| logged(it.1))
                .collect(),
        }
    };
    requests.map(log).collect()
}

fn logged(exchange: &Exchange) -> LoggedRequest {
    LoggedRequest {
        origin: exchange.origin.to_string(),
        request: exchange.request.clone(),
        reply: exchange.own_status().and(exchange.reply.clone()),
        fault: exchange.fault,
    }
}
