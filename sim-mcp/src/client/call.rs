//! A call, which may take several requests.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, pending, try_join_all};
use serde_json::{Map, Value, json};
use sim_core::time::sleep;

use super::endpoint::Place;
use super::negotiate::Agreement;
use super::state::State;
use super::wait::{Deadline, back_off, until};
use super::{Client, Error};
use crate::message::{RpcError, meta};
use crate::peer;

/// The most rounds of a multi round-trip request.
const ROUND_LIMIT: usize = 100;
/// The most pages of a list.
const PAGE_LIMIT: usize = 10_000;

pub(super) type Progress = Rc<RefCell<dyn FnMut(Value)>>;

/// A request to make. Awaiting it sends it; dropping it after that cancels it.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example(client: sim_mcp::client::Client) -> Result<(), sim_mcp::client::Error> {
/// let result = client
///     .call_tool("index", serde_json::json!({"path": "docs"}))
///     .timeout(Duration::from_secs(5))
///     .on_progress(|params| println!("{}", params["progress"]))
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a call is sent when it is awaited"]
pub struct Call {
    client: Client,
    method: String,
    params: Value,
    timeout: Option<Duration>,
    on_progress: Option<Progress>,
    cancel: LocalBoxFuture<'static, ()>,
    is_task: bool,
}

impl Call {
    pub(super) fn new(client: Client, method: String, params: Value) -> Self {
        let timeout = client.state().settings.timeout;
        Self {
            client,
            method,
            params,
            timeout,
            on_progress: None,
            cancel: pending().boxed_local(),
            is_task: false,
        }
    }

    /// The time allowed for the whole call, in place of the client's. `None` sets no limit.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = timeout.into();
        self
    }

    /// Asks for progress, and calls `listener` with the parameters of each notification.
    pub fn on_progress(mut self, listener: impl FnMut(Value) + 'static) -> Self {
        self.on_progress = Some(Rc::new(RefCell::new(listener)));
        self
    }

    /// Lets the server run the call as a task if it can, and follows that task to its result.
    /// Cancelling the call then cancels the task.
    pub fn as_task(mut self, is_task: bool) -> Self {
        self.is_task = is_task;
        self
    }

    /// Cancels the call when `trigger` finishes. It then fails with [`Error::Cancelled`].
    pub fn cancel_on(mut self, trigger: impl Future + 'static) -> Self {
        self.cancel = trigger.map(drop).boxed_local();
        self
    }
}

impl IntoFuture for Call {
    type Output = Result<Value, Error>;
    type IntoFuture = LocalBoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { client, method, params, timeout, on_progress, cancel, is_task } = self;
        Box::pin(async move {
            let state = client.state();
            let attempt =
                Attempt { state, deadline: Deadline::after(timeout), on_progress, is_task };
            let call = state.while_open(async {
                match is_task {
                    true => Box::pin(attempt.call_as_task(&method, params)).await,
                    false => attempt.call(&method, params).await,
                }
            });
            until(cancel, call).await.unwrap_or(Err(Error::Cancelled))
        })
    }
}

/// Sends the requests of one call, including rounds, pages and retries, under one deadline.
pub(super) struct Attempt<'a> {
    pub(super) state: &'a Rc<State>,
    pub(super) deadline: Deadline,
    pub(super) on_progress: Option<Progress>,
    /// Whether its stateless requests declare the extension for tasks.
    pub(super) is_task: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(state: &'a Rc<State>) -> Self {
        Self {
            state,
            deadline: Deadline::after(state.settings.timeout),
            on_progress: None,
            is_task: false,
        }
    }

    pub(super) async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        if !self.state.current.borrow().revision.is_stateless() {
            return self.request(method, &params).await;
        }
        match self.rounds(method, params.clone()).await {
            // The tool wants arguments copied into `Mcp-Param-*` headers, and has not run. Listing
            // the tools teaches the link which arguments those are.
            Err(Error::Rpc(error))
                if error.code == RpcError::HEADER_MISMATCH && method == "tools/call" =>
            {
                let listing = Attempt { on_progress: None, ..*self };
                Box::pin(listing.list("tools/list")).await?;
                self.rounds(method, params).await
            }
            outcome => outcome,
        }
    }

    /// Repeats a stateless request, with the inputs that it asks for, until it is complete.
    async fn rounds(&self, method: &str, mut params: Value) -> Result<Value, Error> {
        for _ in 0..ROUND_LIMIT {
            let result = self.request(method, &params).await?;
            match result["resultType"].as_str() {
                None | Some("complete") => return Ok(result),
                Some("input_required") => {}
                Some("task") if self.is_task => return Ok(result),
                // An extension may define more result types, which the caller must then handle.
                Some(_) if self.state.settings.capabilities.get("extensions").is_some() => {
                    return Ok(result);
                }
                Some(kind) => return Err(Error::Protocol(format!("unknown resultType {kind:?}"))),
            }
            let inputs = self.deadline.bound(self.inputs(&result["inputRequests"])).await??;
            let members = meta::object(&mut params);
            let state = result.get("requestState").cloned();
            for (key, value) in [("inputResponses", inputs), ("requestState", state)] {
                match value {
                    Some(value) => members.insert(key.into(), value),
                    None => members.remove(key),
                };
            }
        }
        Err(Error::Protocol(format!("{method} still asks for input after {ROUND_LIMIT} rounds")))
    }

    pub(super) async fn inputs(&self, requests: &Value) -> Result<Option<Value>, Error> {
        let Some(requests) = requests.as_object() else { return Ok(None) };
        let answers = requests.iter().map(async |(key, request)| {
            let method = request["method"].as_str().unwrap_or_default();
            let answer = self.state.settings.answer(method, request["params"].clone()).await;
            answer.map(|answer| (key.clone(), answer)).map_err(Error::Rpc)
        });
        Ok(Some(Map::from_iter(try_join_all(answers).await?).into()))
    }

    /// Sends one request. It is sent again if the session has expired, or if the HTTP connection of
    /// a stateless request breaks.
    pub(super) async fn request(&self, method: &str, params: &Value) -> Result<Value, Error> {
        let mut outcome = self.send(method, params).await;
        if outcome == Err(Error::SessionExpired) {
            outcome = self.send(method, params).await;
        }
        let reissues = matches!(self.state.endpoint.0, Place::Url(_))
            && self.state.current.borrow().revision.is_stateless();
        let cause = match outcome {
            Err(cause @ Error::Io { .. }) if reissues => cause,
            outcome => return outcome,
        };
        for retries in 0..self.state.settings.link.reconnects {
            if self.deadline.bound(sleep(back_off(retries))).await.is_err() {
                break;
            }
            match self.send(method, params).await {
                Err(Error::Io { .. } | Error::Connect { .. }) => {}
                Err(Error::Timeout(_)) => break,
                outcome => return outcome,
            }
        }
        Err(cause)
    }

    async fn send(&self, method: &str, params: &Value) -> Result<Value, Error> {
        let agreement = self.deadline.bound(self.state.agreement()).await??;
        let overtaken = agreement
            .initialized
            .clone()
            .filter(|receipt| receipt.clone().now_or_never().is_none());
        match (self.send_in(&agreement, method, params).await, overtaken) {
            // A server may refuse requests until it has `notifications/initialized`.
            (Err(Error::Rpc(_) | Error::Status { status: 400..500, .. }), Some(receipt)) => {
                self.deadline.bound(receipt).await??;
                self.send_in(&agreement, method, params).await
            }
            (outcome, _) => outcome,
        }
    }

    pub(super) async fn send_in(
        &self,
        agreement: &Agreement,
        method: &str,
        params: &Value,
    ) -> Result<Value, Error> {
        let mut params = params.clone();
        agreement.session.stamp(agreement.revision, &mut params);
        if self.is_task && agreement.revision.is_stateless() {
            params["_meta"][meta::CAPABILITIES]["extensions"][crate::task::EXTENSION] = json!({});
        }
        if let Some(level) = &*self.state.log_level.borrow()
            && agreement.revision.is_stateless()
        {
            meta::set(&mut params, meta::LOG_LEVEL, level.as_str());
        }
        let on_progress = self.on_progress.clone().map(|listener| {
            Box::new(move |params| listener.borrow_mut()(params)) as Box<dyn FnMut(Value)>
        });
        let options = peer::Options { on_progress, ..Default::default() };
        let pending = agreement.session.start(method, params, options);
        if method == "tools/call" {
            self.state.after_tool_call_sent(agreement);
        }
        agreement.session.finish(pending, self.deadline).await
    }

    /// The items of every page.
    pub(super) async fn list(&self, method: &str) -> Result<Vec<Value>, Error> {
        let key = match method {
            "resources/templates/list" => "resourceTemplates",
            _ => method.trim_end_matches("/list"),
        };
        let (mut items, mut params) = (Vec::new(), Value::Null);
        for _ in 0..PAGE_LIMIT {
            let mut page = self.request(method, &params).await?;
            let Some(Value::Array(more)) = page.get_mut(key) else {
                return Err(Error::Protocol(format!(
                    "the result of {method} has no array {key:?}"
                )));
            };
            items.append(more);
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(items) };
            if params["cursor"] == cursor {
                break;
            }
            params = json!({"cursor": cursor});
        }
        Err(Error::Protocol(format!("the pages of {method} do not end")))
    }
}
