//! The start and outcome of what a client is asked to do, which the wire cannot show.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sim_core::{Node, ext};
use sim_net::process::ExitStatus;

use crate::wire::{Recorder, Stamp, nonce, shorten};

/// One operation of a client, noted for `call-settles` and `call-completes` by whoever drives it.
///
/// Make it on the client's node just before the operation, and tell it the outcome. One that is
/// dropped without an outcome counts as still waiting.
///
/// ```
/// # use {sim_mcp::check::Call, serde_json::json, std::time::Duration};
/// # async fn call_tool(_: &serde_json::Value) -> Result<(), String> { Ok(()) }
/// # sim_core::block_on(async {
/// let params = json!({"name": "echo", "arguments": {"text": "nonce-client-1"}});
/// let call = Call::request("tools/call", &params).deadline(Duration::from_secs(60));
/// match call_tool(&params).await {
///     Ok(_) => call.succeeded(),
///     Err(error) => call.failed(error),
/// }
/// # }).unwrap();
/// ```
#[derive(Debug)]
#[must_use = "a call with no outcome is a hang"]
pub struct Call(usize);

impl Call {
    /// The client begins to connect.
    pub fn connect() -> Call {
        Call::start(Operation::Connect, "connect", &Value::Null)
    }

    /// The client begins a request. A string `nonce-<client>-<number>` in `params` ties it to its
    /// messages for certain; without one, the method and the time do.
    pub fn request(method: &str, params: &Value) -> Call {
        Call::start(Operation::Request, method, params)
    }

    /// The client begins to cancel a request.
    pub fn cancel() -> Call {
        Call::start(Operation::Cancel, "cancel", &Value::Null)
    }

    /// The client begins to close.
    pub fn close() -> Call {
        Call::start(Operation::Close, "close", &Value::Null)
    }

    /// The client has promised to return within this time, whatever its peer does.
    pub fn deadline(self, limit: Duration) -> Call {
        self.amend(|record| record.deadline = Some(limit));
        self
    }

    /// The work itself takes this long, so that less of a delay is enough to time it out.
    pub fn takes(self, work: Duration) -> Call {
        self.amend(|record| record.work = work);
        self
    }

    /// Its client has just connected, long after the last fault, so that even a node further back
    /// cannot plead an earlier one.
    pub(crate) fn afresh(self) -> Call {
        self.amend(|record| record.is_afresh = true);
        self
    }

    /// It returned a result that it should not have, for this reason.
    pub(crate) fn wrong(self, result: &Value, flaw: impl fmt::Display) {
        let flaw = shorten(&flaw.to_string(), 500).to_owned();
        self.amend(|record| record.wrong = Some((result.clone(), flaw)));
        self.succeeded();
    }

    /// It returned what was expected of it, which may be an error.
    pub fn succeeded(self) {
        self.settle(Outcome::Succeeded);
    }

    /// It returned an error other than its own timeout.
    pub fn failed(self, error: impl fmt::Display) {
        self.settle(Outcome::Failed(shorten(&error.to_string(), 500).to_owned()));
    }

    /// It returned because the client's timeout ran out.
    pub fn timed_out(self) {
        self.settle(Outcome::TimedOut);
    }

    /// It returned, or was dropped, because its driver no longer wanted it.
    pub fn cancelled(self) {
        self.settle(Outcome::Cancelled);
    }

    fn start(operation: Operation, method: &str, params: &Value) -> Call {
        let mut record = Record::new(Node::current(), operation, method, now());
        record.name = params["name"].as_str().map(|name| shorten(name, 100).to_owned());
        record.nonce = find_nonce(params);
        let calls = calls();
        calls.borrow_mut().push(record);
        Call(calls.borrow().len() - 1)
    }

    fn settle(self, outcome: Outcome) {
        self.amend(|record| record.end = Some((now(), outcome)));
    }

    fn amend(&self, change: impl FnOnce(&mut Record)) {
        calls().borrow_mut().get_mut(self.0).map(change);
    }
}

fn now() -> Stamp {
    Recorder::shared().borrow_mut().stamp()
}

fn find_nonce(value: &Value) -> Option<Arc<str>> {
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
    /// A result that it should not have had, and what is wrong with that.
    pub wrong: Option<(Value, String)>,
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
            wrong: None,
            end: None,
        }
    }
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

/// What the checker knows beside the wire.
#[derive(Debug)]
pub(crate) struct Drivers {
    /// In order of their start, with one for each of `programs` first.
    pub calls: Vec<Record>,
    /// The clients that note no calls, and how each should exit.
    pub programs: Vec<(Node, ExitStatus)>,
    /// The nodes that are part of the test, whose conduct is no finding.
    pub trusted: Vec<Node>,
    /// The run ended in a deadlock or a livelock.
    pub stuck: bool,
}
