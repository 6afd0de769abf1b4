//! A conversation with one client, on any transport, and the methods of the handshake era.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use serde::Deserialize;
use serde_json::{Value, json};
use sim_core::time::timeout;

use super::context::Call;
use super::handle::RESOURCE_UPDATED;
use super::http::Stream;
use super::instance::Instance;
use super::{LogLevel, catalog, stateless};
use crate::Revision;
use crate::message::{Message, Payload, Request, RpcError};
use crate::peer::{self, Incoming, Peer, Route};

/// Something that happens once, and that any number of tasks can wait for.
pub(super) struct Latch {
    unset: RefCell<Option<oneshot::Sender<()>>>,
    waiting: Shared<oneshot::Receiver<()>>,
}

impl Latch {
    fn new() -> Self {
        let (unset, waiting) = oneshot::channel();
        Self { unset: RefCell::new(Some(unset)), waiting: waiting.shared() }
    }

    fn set(&self) {
        self.unset.take();
    }

    pub(super) fn is_set(&self) -> bool {
        self.unset.borrow().is_none()
    }

    pub(super) fn wait(&self) -> impl Future<Output = ()> + Unpin + use<> {
        self.waiting.clone().map(drop)
    }
}

/// A session, a stdio process's whole life, or one stateless POST.
pub(super) struct Session {
    pub(super) instance: Rc<Instance>,
    /// Empty for a stateless POST.
    pub(super) id: String,
    pub(super) peer: Peer,
    /// The route for messages that belong to no request.
    pub(super) server_wide: Rc<dyn Route>,
    pub(super) log_level: Cell<LogLevel>,
    pub(super) ended: Latch,
    /// The revision and the client's capabilities, from `initialize`.
    agreed: OnceCell<(Revision, Value)>,
    initialized: Latch,
    subscriptions: RefCell<BTreeSet<String>>,
}

impl Session {
    /// A session that the server's handle knows of.
    pub(super) fn open(instance: &Rc<Instance>, server_wide: Rc<dyn Route>) -> Rc<Self> {
        let session =
            Rc::new(Self { id: instance.session_id(), ..Self::unlisted(instance, server_wide) });
        instance.sessions.borrow_mut().insert(session.id.clone(), Rc::downgrade(&session));
        session
    }

    pub(super) fn unlisted(instance: &Rc<Instance>, server_wide: Rc<dyn Route>) -> Self {
        Self {
            instance: instance.clone(),
            id: String::new(),
            peer: Peer::default(),
            server_wide,
            log_level: Cell::new(LogLevel::Debug),
            ended: Latch::new(),
            agreed: OnceCell::new(),
            initialized: Latch::new(),
            subscriptions: RefCell::default(),
        }
    }

    pub(super) fn is_stateless_post(&self) -> bool {
        self.id.is_empty()
    }

    pub(super) fn revision(&self) -> Option<Revision> {
        self.agreed.get().map(|(revision, _)| *revision)
    }

    pub(super) fn client_capabilities(&self) -> &Value {
        self.agreed.get().map_or(&Value::Null, |(_, capabilities)| capabilities)
    }

    pub(super) fn end(&self) {
        self.instance.sessions.borrow_mut().remove(&self.id);
        self.ended.set();
        self.peer.stop_requesting(peer::Error::Closed("the session ended".into()));
    }

    /// The messages of a payload, unless it is a batch and the revision has none.
    pub(super) fn unpack(&self, payload: Payload) -> Result<Vec<Message>, RpcError> {
        if matches!(payload, Payload::Batch(_)) && self.revision() != Some(Revision::V2025_03_26) {
            return Err(RpcError::invalid_request("only revision 2025-03-26 has batches"));
        }
        Ok(payload.into_messages())
    }

    /// Handles a message. A request is answered on `stream`, or without one on the server-wide
    /// route.
    pub(super) fn receive(self: &Rc<Self>, message: Message, stream: Option<&Rc<Stream>>) {
        let route = stream.map_or(self.server_wide.clone(), |stream| stream.clone());
        self.receive_by(message, route, stream);
    }

    /// [`Self::receive`], with `route` as the way back for a request.
    pub(super) fn receive_by(
        self: &Rc<Self>,
        message: Message,
        route: Rc<dyn Route>,
        stream: Option<&Rc<Stream>>,
    ) {
        match self.peer.receive(message) {
            Some(Incoming::Request(request)) => self.dispatch(request, route, stream),
            Some(Incoming::Notification(notification))
                if notification.method == "notifications/initialized" =>
            {
                self.initialized.set();
            }
            _ => {}
        }
    }

    fn dispatch(
        self: &Rc<Self>,
        request: Request,
        route: Rc<dyn Route>,
        stream: Option<&Rc<Stream>>,
    ) {
        if stream.is_none() && stateless::applies(&self.instance.server, &request) {
            return stateless::serve(self, request);
        }
        // What changes the session is done at once, so that it holds for the very next message.
        let params = &request.params;
        let result = match (request.method.as_str(), self.revision()) {
            ("ping", _) => Ok(json!({})),
            ("initialize", _) => self.initialize(params),
            (method, None) => Err(RpcError::invalid_request(format!("{method} before initialize"))),
            ("logging/setLevel", _) => self.set_log_level(params),
            ("resources/subscribe", _) => catalog::text(params, "uri").map(|uri| {
                self.subscriptions.borrow_mut().insert(uri.to_owned());
                json!({})
            }),
            ("resources/unsubscribe", _) => catalog::text(params, "uri").map(|uri| {
                self.subscriptions.borrow_mut().remove(uri);
                json!({})
            }),
            (_, Some(revision)) => {
                return self.spawn(route, stream.cloned(), revision, request, Call::answer);
            }
        };
        // If the route is closed, the client will time out.
        let _ = route.send(Message::response(request.id, result));
    }

    /// Serves a request in a task of its own.
    pub(super) fn spawn<F: Future<Output = Result<Value, RpcError>> + 'static>(
        self: &Rc<Self>,
        route: Rc<dyn Route>,
        stream: Option<Rc<Stream>>,
        revision: Revision,
        request: Request,
        answer: impl FnOnce(Call) -> F,
    ) {
        self.peer.serve(route, request, |Request { method, params, .. }, responder| {
            let (token, ended) = (self.instance.handlers.token(), self.ended.wait());
            let session = self.clone();
            let work = answer(Call { session, responder, stream, revision, method, params });
            async move {
                let _token = token;
                match select(pin!(work), ended).await {
                    Either::Left((result, _)) => result,
                    Either::Right(_) => Err(RpcError::internal("the session ended")),
                }
            }
        });
    }

    fn initialize(&self, params: &Value) -> Result<Value, RpcError> {
        let revision = negotiate(&self.instance.server, params)?;
        if self.agreed.set((revision, params["capabilities"].clone())).is_err() {
            return Err(RpcError::invalid_request("the session is already initialized"));
        }
        Ok(json!({
            "protocolVersion": revision,
            "capabilities": self.instance.server.capabilities(revision),
            "serverInfo": catalog::server_info(),
        }))
    }

    fn set_log_level(&self, params: &Value) -> Result<Value, RpcError> {
        let level = LogLevel::deserialize(&params["level"])
            .map_err(|error| RpcError::invalid_params(format!("\"level\": {error}")))?;
        self.log_level.set(level);
        Ok(json!({}))
    }

    /// Sends a request to the client, once the client has finished the handshake.
    pub(super) async fn request(
        &self,
        route: Rc<dyn Route>,
        method: &str,
        params: Value,
    ) -> Result<Value, peer::Error> {
        let limit = self.instance.server.request_timeout;
        // Over HTTP, a call can overtake the `notifications/initialized` that was sent before it.
        if !self.initialized.is_set() && timeout(limit, self.initialized.wait()).await.is_err() {
            return Err(peer::Error::Closed("the client never finished the handshake".into()));
        }
        let options = peer::Options { timeout: Some(limit), ..peer::Options::default() };
        self.peer.request(route, method, params, options).await
    }

    /// Whether the client is to get this server-wide message.
    pub(super) fn wants(&self, method: &str, params: &Value) -> bool {
        let subscribed = |uri| self.subscriptions.borrow().contains(uri);
        method != RESOURCE_UPDATED || params["uri"].as_str().is_some_and(subscribed)
    }

    pub(super) fn announce(&self, method: &str, params: &Value) {
        if self.revision().is_some() && self.wants(method, params) {
            // Nobody waits for a notification, so its loss fails nothing.
            let _ = self.server_wide.send(Message::notification(method, params.clone()));
        }
    }
}

/// The revision that answers an `initialize`: the client's if possible, and else our newest.
pub(super) fn negotiate(server: &super::Server, params: &Value) -> Result<Revision, RpcError> {
    let offer = catalog::text(params, "protocolVersion")?;
    let echo = server.spoken(offer).filter(|revision| !revision.is_stateless());
    echo.or(server.newest(false)).ok_or_else(|| stateless::unsupported(server, offer))
}
