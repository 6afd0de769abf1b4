//! What a handler knows of its request, and what it can say before it answers.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::task::Poll;

use futures::future::{LocalBoxFuture, OptionFuture};
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Stream;
use super::rounds::Round;
use super::session::Session;
use super::tasks::{self, Task};
use super::{Handle, LogLevel, Routing, Server};
use crate::Revision;
use crate::message::{RpcError, meta};
use crate::peer::{self, Responder};

/// A request that is being served.
pub(super) struct Call {
    pub(super) session: Rc<Session>,
    pub(super) responder: Responder,
    /// The reply stream, if the request came by Streamable HTTP in a session.
    pub(super) stream: Option<Rc<Stream>>,
    pub(super) revision: Revision,
    pub(super) method: String,
    pub(super) params: Value,
}

impl Call {
    pub(super) fn server(&self) -> &Server {
        &self.session.instance.server
    }

    /// Serves one of the methods that both eras have.
    pub(super) async fn answer(self) -> Result<Value, RpcError> {
        self.server().catalog.clone().answer(self).await
    }

    /// Runs a user's handler. In the stateless era, a handler that needs input from the client is
    /// dropped, and the result is `input_required`. A handler that becomes a task keeps running
    /// after this returns.
    pub(super) async fn run(
        self,
        handler: impl FnOnce(Context) -> LocalBoxFuture<'static, Result<Value, RpcError>>,
    ) -> Result<Value, RpcError> {
        let round = self.revision.is_stateless().then(|| Round::open(&self)).transpose()?;
        let context = Context(Rc::new(Inner {
            call: self,
            round,
            wants_task: Cell::new(false),
            task: OnceCell::new(),
        }));
        let Inner { call, round, wants_task, task } = &*context.0;
        let mut work = handler(context.clone());
        let mut needs_input = pin!(OptionFuture::from(round.as_ref().map(Round::needs_input)));
        let answer = poll_fn(|waker| match (work.as_mut().poll(waker), round) {
            (Poll::Ready(result), _) => Poll::Ready(Some(result)),
            _ if wants_task.get() => Poll::Ready(None),
            (_, Some(round)) => {
                needs_input.as_mut().poll(waker).map(|_| Some(Ok(round.input_required(call))))
            }
            (_, None) => Poll::Pending,
        });
        if let Some(result) = answer.await {
            return result;
        }
        let (started, announcement) = call.server().handle.1.start(call, work);
        task.get_or_init(|| Rc::downgrade(&started));
        Ok(announcement)
    }
}

/// A handler's view of the request that it serves.
///
/// Once the request is answered or cancelled, progress and logs are no longer sent.
#[derive(Clone)]
pub struct Context(Rc<Inner>);

struct Inner {
    call: Call,
    /// Present in the stateless era.
    round: Option<Round>,
    /// The handler waits to be moved into a task.
    wants_task: Cell<bool>,
    task: OnceCell<Weak<Task>>,
}

impl Context {
    pub(super) fn call(&self) -> &Call {
        &self.0.call
    }

    /// If the client accepts tasks, answers the call with a task and continues the handler in it.
    pub(crate) async fn become_task(&self) {
        if tasks::is_wanted(&self.0.call) {
            self.0.wants_task.set(true);
            // No waker is needed: the task that takes the handler over polls it.
            poll_fn(|_| if self.0.task.get().is_some() { Poll::Ready(()) } else { Poll::Pending })
                .await;
        }
    }

    /// The request's parameters.
    pub fn params(&self) -> &Value {
        &self.0.call.params
    }

    /// The arguments of a tool or a prompt, or the variables of a resource template.
    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }

    /// The revision of the request.
    pub fn revision(&self) -> Revision {
        self.0.call.revision
    }

    /// The handle of the server, for announcing changes.
    pub fn handle(&self) -> Handle {
        self.0.call.server().handle()
    }

    /// Reports progress, if the client asked for it. `progress` must rise with each call.
    pub fn progress(&self, progress: f64, total: Option<f64>) {
        let mut params = json!({"progress": progress});
        if let Some(total) = total {
            params["total"] = total.into();
        }
        self.0.call.responder.progress(params);
    }

    /// Sends a log message, if the client wants this level.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        let least = match self.0.round {
            Some(_) => LogLevel::deserialize(&self.params()["_meta"][meta::LOG_LEVEL]).ok(),
            None => Some(self.0.call.session.log_level.get()),
        };
        if least.is_some_and(|least| level >= least) {
            let params = json!({"level": level, "data": data.into()});
            self.0.call.responder.notify("notifications/message", params);
        }
    }

    /// Whether the client has declared what a request of this method and parameters needs.
    pub fn can_ask(&self, method: &str, params: &Value) -> bool {
        self.require(method, params).is_ok()
    }

    /// Asks the client for sampling, elicitation or its roots, in either era.
    ///
    /// In the handshake era this is a [`request`](Self::request) by the server's
    /// [routing](Server::routing). In the stateless era the handler is dropped here, and the call
    /// ends with `input_required`. When the client calls again, the handler runs again from its
    /// start, and this returns the answer that came under `key`. So give each question a key of
    /// its own, and put side effects after the last one. Questions that are awaited together,
    /// as by `join!`, go out in one round.
    ///
    /// # Errors
    ///
    /// Fails if the client lacks the capability, answers with an error, or takes too long.
    pub async fn ask(&self, key: &str, method: &str, params: Value) -> Result<Value, RpcError> {
        self.require(method, &params)?;
        self.put_question(key, method, params).await.map_err(|error| failure(method, &error))
    }

    /// [`Self::ask`] with no check of capabilities, and with the cause of a failure kept.
    pub(super) async fn put_question(
        &self,
        key: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, peer::Error> {
        if let Some(task) = self.0.task.get().and_then(Weak::upgrade) {
            return task.ask(method, params).await.map_err(peer::Error::Rpc);
        }
        match &self.0.round {
            Some(round) => Ok(round.ask(key, method, params).await),
            None => self.send(self.0.call.server().routing, method, params).await,
        }
    }

    /// Sends a request to the client. Dropping the future cancels it.
    ///
    /// # Errors
    ///
    /// Fails as [`ask`](Self::ask) does, when there is no way to the client, and always in the
    /// stateless era, where servers send no requests.
    pub async fn request(
        &self,
        routing: Routing,
        method: &str,
        params: Value,
    ) -> Result<Value, RpcError> {
        let revision = self.revision();
        if revision.is_stateless() {
            return Err(RpcError::internal(format!("a server sends no requests in {revision}")));
        }
        self.require(method, &params)?;
        self.send(routing, method, params).await.map_err(|error| failure(method, &error))
    }

    async fn send(
        &self,
        routing: Routing,
        method: &str,
        params: Value,
    ) -> Result<Value, peer::Error> {
        let Call { session, responder, .. } = &self.0.call;
        let route = match routing {
            Routing::CallStream => responder.route(),
            Routing::ServerWide => session.server_wide.clone(),
        };
        session.request(route, method, params).await
    }

    /// Closes the connection of the call's stream, so that the client has to resume it.
    /// Does nothing unless the revision is 2025-11-25 and the stream has event ids.
    pub fn close_stream(&self) {
        if let Some(stream) = &self.0.call.stream {
            stream.close_for_polling();
        }
    }

    fn require(&self, method: &str, params: &Value) -> Result<(), RpcError> {
        let declared = match self.0.round {
            Some(_) => &self.params()["_meta"][meta::CAPABILITIES],
            None => self.0.call.session.client_capabilities(),
        };
        let Some(lacking) = lacking(declared, self.revision(), method, params) else {
            return Ok(());
        };
        let stateless = self.0.round.is_some();
        let code = if stateless { RpcError::MISSING_CAPABILITY } else { RpcError::INVALID_REQUEST };
        let message = format!("{method} needs the client capability {lacking}");
        Err(RpcError::new(code, message).with_data(json!({"requiredCapabilities": lacking})))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Call { method, params, .. } = &self.0.call;
        let mut fields = formatter.debug_struct("Context");
        fields.field("method", method).field("params", params).finish_non_exhaustive()
    }
}

/// Wraps the failure of a request to the client as an internal error. Passing the client's error
/// code on would make it seem to describe the client's own request.
pub(super) fn failure(method: &str, error: &peer::Error) -> RpcError {
    RpcError::internal(format!("{method} failed: {error}"))
}

/// The capability that a request needs and the client has not declared.
fn lacking(declared: &Value, revision: Revision, method: &str, params: &Value) -> Option<Value> {
    let (name, part) = match method {
        "roots/list" => ("roots", None),
        "sampling/createMessage" => ("sampling", params.get("tools").map(|_| "tools")),
        "elicitation/create" if params["mode"] == "url" => ("elicitation", Some("url")),
        // A client that declares no elicitation mode supports forms.
        "elicitation/create" => ("elicitation", declared["elicitation"].get("url").map(|_| "form")),
        _ => return None,
    };
    let exists = name != "elicitation" || revision >= Revision::V2025_06_18;
    match part {
        Some(part) if declared[name].get(part).is_none() => Some(json!({name: {part: {}}})),
        _ => (!exists || !declared[name].is_object()).then(|| json!({name: {}})),
    }
}
