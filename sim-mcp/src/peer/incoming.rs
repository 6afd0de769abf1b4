//! Requests that we serve.

use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{AbortHandle, Abortable};
use serde_json::Value;

use super::{PROGRESS, Peer, Route};
use crate::message::{Id, Message, Request, RpcError, meta};

/// Lets a handler send notifications about its request. It sends nothing once the request has
/// ended.
#[derive(Clone)]
pub(crate) struct Responder {
    route: Rc<dyn Route>,
    progress_token: Option<Id>,
    /// Aborted once the request is cancelled or answered.
    handler: AbortHandle,
}

impl Responder {
    pub(crate) fn is_active(&self) -> bool {
        !self.handler.is_aborted()
    }

    /// The way back to the sender of the request.
    pub(crate) fn route(&self) -> Rc<dyn Route> {
        self.route.clone()
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        if self.is_active() {
            // Nobody waits for a notification, so its loss fails nothing.
            let _ = self.route.send(Message::notification(method, params));
        }
    }

    /// Reports progress under the request's token, if it has one.
    pub(crate) fn progress(&self, mut params: Value) {
        if let Some(token) = self.progress_token.clone() {
            meta::object(&mut params).insert(meta::PROGRESS_TOKEN.into(), token.into());
            self.notify(PROGRESS, params);
        }
    }
}

impl Peer {
    /// Runs a handler as a task of its own, and sends what it returns by `route`.
    ///
    /// `handler` itself is called at once, so that it sees requests in the order of their arrival.
    /// Cancelling drops its future, and with that cancels the requests that it was waiting for.
    pub(crate) fn serve<F>(
        &self,
        route: Rc<dyn Route>,
        request: Request,
        handler: impl FnOnce(Request, Responder) -> F,
    ) where
        F: Future<Output = Result<Value, RpcError>> + 'static,
    {
        let id = request.id.clone();
        if self.0.borrow().serving.contains_key(&id) {
            let error = RpcError::invalid_request(format!("request {id} is already in progress"));
            let _ = route.send(Message::response(id, Err(error)));
            return;
        }
        let (abort, registration) = AbortHandle::new_pair();
        self.0.borrow_mut().serving.insert(id.clone(), abort.clone());
        let name = format!("handler of {}", request.method);
        let progress_token = request.progress_token();
        let responder = Responder { route: route.clone(), progress_token, handler: abort.clone() };
        let work = Abortable::new(Box::pin(handler(request, responder)), registration);
        let peer = self.clone();
        let task = async move {
            // The handler is dropped before the route is told that the request is over, so the
            // cancellations that its destructors send can still use the route.
            let outcome = work.await;
            match outcome {
                Ok(result) if !abort.is_aborted() => {
                    peer.cancel(&id);
                    // If the route is closed, the requester will time out.
                    let _ = route.send(Message::response(id, result));
                }
                _ => route.abandon(&id),
            }
        };
        drop(sim_core::spawn(task).named(name));
    }

    /// Stops serving the other end's request `id`.
    pub(crate) fn cancel(&self, id: &Id) {
        let mut state = self.0.borrow_mut();
        if let Some(handler) = state.serving.remove(id) {
            handler.abort();
        }
        if state.serving.is_empty() {
            state.idle_waiters.clear();
        }
    }

    /// Waits until no request is being served.
    pub(crate) async fn idle(&self) {
        while !self.0.borrow().serving.is_empty() {
            let (sender, idle) = oneshot::channel();
            self.0.borrow_mut().idle_waiters.push(sender);
            let _ = idle.await;
        }
    }
}
