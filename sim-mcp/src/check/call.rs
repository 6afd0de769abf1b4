//! Records when each operation of a client starts and how it ends, which the wire cannot show.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sim_core::{Node, ext};
use sim_net::process::ExitStatus;

use super::Expected;
use crate::wire::{History, Stamp, nonce, now, shorten};

/// One operation of a client, recorded by the code that drives the client, so that the rules
/// `call-settles` and `call-completes` can judge it.
///
/// Create it on the client's node just before the operation, and then report the outcome. If it is
/// dropped without an outcome, the operation counts as still waiting.
///
/// ```
/// # use {sim_mcp::check::NotedCall, serde_json::json, std::time::Duration};
/// # async fn call_tool(_: &serde_json::Value) -> Result<(), String> { Ok(()) }
/// # sim_core::block_on(async {
/// let params = json!({"name": "echo", "arguments": {"text": "nonce-client-1"}});
/// let call = NotedCall::request("tools/call", &params).deadline(Duration::from_secs(60));
/// match call_tool(&params).await {
///     Ok(_) => call.succeeded(),
///     Err(error) => call.failed(error),
/// }
/// # }).unwrap();
/// ```
#[derive(Debug)]
#[must_use = "a call with no outcome is a hang"]
pub struct NotedCall(usize);

impl NotedCall {
    /// The client begins to connect.
    pub fn connect() -> NotedCall {
        NotedCall::start(Operation::Connect, "connect", &Value::Null)
    }

    /// The client begins a request. If `params` holds a string `nonce-<client>-<number>`, the
    /// checker finds the request on the wire by that. Otherwise it goes by the method and the time.
    pub fn request(method: &str, params: &Value) -> NotedCall {
        NotedCall::start(Operation::Request, method, params)
    }

    /// The client begins to cancel a request.
    pub fn cancel() -> NotedCall {
        NotedCall::start(Operation::Cancel, "cancel", &Value::Null)
    }

    /// The client begins to close.
    pub fn close() -> NotedCall {
        NotedCall::start(Operation::Close, "close", &Value::Null)
    }

    /// The client has promised to return within this time, whatever its peer does.
    pub fn deadline(self, limit: Duration) -> NotedCall {
        self.amend(|record| record.deadline = Some(limit));
        self
    }

    /// Sets how long the work itself takes. The longer it is, the shorter an injected delay can be
    /// and still excuse a timeout.
    pub fn takes(self, work: Duration) -> NotedCall {
        self.amend(|record| record.work = work);
        self
    }

    /// Says what the answer should be, and in which part of the run the call is made.
    pub(crate) fn expecting(self, expected: Expected, purpose: Purpose) -> NotedCall {
        self.amend(|record| (record.expected, record.purpose) = (expected, purpose));
        self
    }

    /// Marks a call on a new connection that was opened long after the last fault. No earlier fault
    /// excuses its failure, not even one behind a proxy.
    pub(crate) fn afresh(self) -> NotedCall {
        self.amend(|record| record.is_afresh = true);
        self
    }

    /// Notes the result that the client returned, for the [log of calls](super::LoggedCall). The
    /// call still needs its outcome.
    pub fn returned(self, result: &Value) -> NotedCall {
        self.amend(|record| record.result = Some(result.clone()));
        self
    }

    /// The call returned what was expected, which may be an error.
    pub fn succeeded(self) {
        self.settle(Outcome::Succeeded);
    }

    /// The call returned an error other than the client's own timeout.
    pub fn failed(self, error: impl fmt::Display) {
        self.settle(Outcome::Failed(shorten(&error.to_string(), 500).to_owned()));
    }

    /// The call returned because the client's timeout ran out.
    pub fn timed_out(self) {
        self.settle(Outcome::TimedOut);
    }

    /// The call returned, or was dropped, because its caller cancelled it.
    pub fn cancelled(self) {
        self.settle(Outcome::Cancelled);
    }

    fn start(operation: Operation, method: &str, params: &Value) -> NotedCall {
        let mut record = Record::new(Node::current(), operation, method, now());
        record.name = params["name"].as_str().map(|name| shorten(name, 100).to_owned());
        record.nonce = find_nonce(params);
        record.params = params.clone();
        let calls = calls();
        calls.borrow_mut().push(record);
        NotedCall(calls.borrow().len() - 1)
    }

    fn settle(self, outcome: Outcome) {
        self.amend(|record| record.end = Some((now(), outcome)));
    }

    fn amend(&self, change: impl FnOnce(&mut Record)) {
        calls().borrow_mut().get_mut(self.0).map(change);
    }
}

/// Whether some client is waiting for the answer to a request.
pub(crate) fn is_any_request_open() -> bool {
    calls().borrow().iter().rev().any(|it| it.operation == Operation::Request && it.end.is_none())
}

pub(crate) fn find_nonce(value: &Value) -> Option<Arc<str>> {
    match value {
        Value::String(text) => nonce(text.as_bytes()),
        Value::Array(items) => items.iter().find_map(find_nonce),
        Value::Object(fields) => fields.values().find_map(find_nonce),
        _ => None,
    }
}

pub(super) fn calls() -> std::rc::Rc<RefCell<Vec<Record>>> {
    ext::local()
}

#[derive(Debug)]
pub(crate) struct Record {
    pub node: Node,
    pub operation: Operation,
    pub method: Arc<str>,
    /// The tool or prompt.
    pub name: Option<String>,
    pub nonce: Option<Arc<str>>,
    pub start: Stamp,
    pub deadline: Option<Duration>,
    pub work: Duration,
    pub is_afresh: bool,
    pub purpose: Purpose,
    pub expected: Expected,
    pub params: Value,
    pub result: Option<Value>,
    pub end: Option<(Stamp, Outcome)>,
}

impl Record {
    pub(super) fn new(node: Node, operation: Operation, method: &str, start: Stamp) -> Record {
        let (method, work) = (method.into(), Duration::ZERO);
        Record {
            node,
            operation,
            method,
            name: None,
            nonce: None,
            start,
            deadline: None,
            work,
            is_afresh: false,
            purpose: Purpose::Workload,
            expected: Expected::default(),
            params: Value::Null,
            result: None,
            end: None,
        }
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.end.as_ref().map(|(_, outcome)| outcome)
    }

    /// Whether the two are different requests that were under way at the same time.
    pub(super) fn overlaps(&self, other: &Record) -> bool {
        let outlasts = |call: &Record, stamp| call.end.as_ref().is_none_or(|(end, _)| *end > stamp);
        [self.operation, other.operation] == [Operation::Request; 2]
            && self.start != other.start
            && outlasts(self, other.start)
            && outlasts(other, self.start)
    }

    /// Whether it is a request that a cancel or a fault may have left without a result.
    pub(super) fn was_taken_away(&self, history: &History) -> bool {
        self.operation == Operation::Request
            && self.result.is_none()
            && (self.outcome() == Some(&Outcome::Cancelled) || history.had_serious_fault())
    }

    /// Whether it was under way at some time in `span`.
    pub(super) fn is_open_in(&self, span: std::ops::Range<Stamp>) -> bool {
        self.start <= span.end && self.end.as_ref().is_none_or(|(end, _)| *end >= span.start)
    }

    /// Whether the two call the same tool, prompt or method.
    pub(super) fn is_like(&self, other: &Record) -> bool {
        (&self.method, &self.name) == (&other.method, &other.name)
    }
}

/// Why the harness makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is a step of the workload, or the probe that shows whether the server can be reached.
    Workload,
    /// It shows whether a tool still works once the faults are over.
    Recheck {
        /// If it fails, the harness does not try again.
        is_last_try: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Connect,
    Request,
    Cancel,
    Close,
    /// The whole life of a client that notes no calls.
    Program,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    Failed(String),
    TimedOut,
    Cancelled,
}

/// What the checker knows from sources other than the wire.
#[derive(Debug)]
pub(crate) struct Drivers {
    /// One record for the whole life of each of `programs`, then the noted calls in order of their
    /// start.
    pub calls: Vec<Record>,
    /// The requests that programs sent to simulated APIs.
    pub api: Vec<crate::api::log::Exchange>,
    /// The clients that note no calls, and how each should exit.
    pub programs: Vec<(Node, ExitStatus)>,
    /// The nodes that are part of the test. Their breaches of rules are not reported.
    pub trusted: Vec<Node>,
    /// Whether a failed call is reported under a rule that names its cause, where one is known.
    pub names_causes: bool,
    /// The run ended in a deadlock or a livelock.
    pub stuck: bool,
}
