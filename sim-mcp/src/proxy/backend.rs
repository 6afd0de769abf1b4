//! One server process behind the HTTP bridge, and the way back for each thing that it says.
//!
//! Every request gets an id of the backend's own, which also serves as its progress token and its
//! subscription id. Clients that share the process thus cannot collide.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use futures::channel::mpsc::UnboundedSender;
use serde_json::{Value, json};
use sim_net::process::Command;

use super::failure;
use crate::client::Error;
use crate::client::link::{self, Event, Link, ProcessLink};
use crate::message::{Id, Message, Notification, Request, Response, RpcError, meta};
use crate::peer::{CANCELLED, PROGRESS};

/// The most messages that wait for a session's standalone stream.
const QUEUE_LIMIT: usize = 1024;

/// A stream to a client. It ends when its last sender is dropped.
pub(super) type Outlet = UnboundedSender<Message>;

/// Who a process serves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clients {
    /// One session, to which belongs whatever the process says.
    Session,
    /// Stateless requests from anybody.
    Stateless,
}

/// A request that the process has not answered.
struct Waiting {
    id: Id,
    progress_token: Option<Id>,
    outlet: Outlet,
}

/// Dropping a backend stops its process.
pub(super) struct Backend {
    link: Rc<ProcessLink>,
    clients: Clients,
    last_number: Cell<i64>,
    waiting: RefCell<BTreeMap<i64, Waiting>>,
    /// A session's open requests by the client's ids, which its cancellations name.
    numbers: RefCell<BTreeMap<Id, i64>>,
    /// The stateless request that asked for logs. A log names no request, so there is one at most.
    log_owner: Cell<Option<i64>>,
    standalone: RefCell<Option<Outlet>>,
    queued: RefCell<VecDeque<Message>>,
    is_stopped: Cell<bool>,
}

impl Backend {
    pub(super) fn start(command: &Command, clients: Clients) -> Rc<Self> {
        Rc::new_cyclic(|backend: &Weak<Self>| {
            let backend = backend.clone();
            let sink = move |event| {
                if let Some(backend) = backend.upgrade() {
                    backend.handle(event);
                }
            };
            Self {
                link: ProcessLink::spawn(command, &link::Options::default(), Box::new(sink)),
                clients,
                last_number: Cell::new(0),
                waiting: RefCell::default(),
                numbers: RefCell::default(),
                log_owner: Cell::new(None),
                standalone: RefCell::default(),
                queued: RefCell::default(),
                is_stopped: Cell::new(false),
            }
        })
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.get()
    }

    pub(super) fn has_log_owner(&self) -> bool {
        self.log_owner.get().is_some()
    }

    /// Forwards a request, and returns the number under which it runs.
    pub(super) fn request(&self, request: Request, outlet: Outlet) -> i64 {
        let number = self.last_number.get() + 1;
        self.last_number.set(number);
        let progress_token = request.progress_token();
        let Request { id, method, mut params } = request;
        if progress_token.is_some() {
            meta::set(&mut params, meta::PROGRESS_TOKEN, number);
        }
        if self.clients == Clients::Session {
            self.numbers.borrow_mut().insert(id.clone(), number);
        } else if asks_for_logs(&params) {
            self.log_owner.set(Some(number));
        }
        self.waiting.borrow_mut().insert(number, Waiting { id, progress_token, outlet });
        self.write(Message::request(number, method, params));
        number
    }

    /// Forwards any message of a client. What answers a request goes to `outlet`.
    pub(super) fn forward(&self, message: Message, outlet: &Outlet) {
        match message {
            Message::Request(request) => drop(self.request(request, outlet.clone())),
            Message::Notification(Notification { method, params }) if method == CANCELLED => {
                let id = Id::from_value(&params["requestId"]);
                if let Some(number) = id.and_then(|id| self.numbers.borrow().get(&id).copied()) {
                    self.cancel(number, params);
                }
            }
            other => self.write(other),
        }
    }

    /// Cancels a request unless it has ended.
    pub(super) fn cancel(&self, number: i64, mut params: Value) {
        if self.finish(number).is_some() {
            params["requestId"] = number.into();
            self.write(Message::notification(CANCELLED, params));
        }
    }

    /// Makes `outlet` the session's standalone stream, which ends the one before.
    pub(super) fn attach(&self, outlet: Outlet) {
        self.standalone.replace(Some(outlet));
        self.queued.take().into_iter().for_each(|message| self.send_standalone(message));
    }

    pub(super) fn standalone(&self) -> Option<Outlet> {
        self.standalone.borrow().clone().filter(|outlet| !outlet.is_closed())
    }

    /// Fails every waiting request, ends every stream and stops the process.
    pub(super) fn stop(&self, cause: &Error) {
        if self.is_stopped.replace(true) {
            return;
        }
        for waiting in self.waiting.take().into_values() {
            let _ = waiting.outlet.unbounded_send(failure(waiting.id, cause));
        }
        self.standalone.take();
        drop(sim_core::spawn(self.link.clone().close()).named("stop of a backend"));
    }

    fn write(&self, message: Message) {
        // If the pipe is closed, the process is ending, and that fails whatever waits.
        drop(self.link.clone().send(message));
    }

    fn finish(&self, number: i64) -> Option<Waiting> {
        let waiting = self.waiting.borrow_mut().remove(&number)?;
        self.numbers.borrow_mut().remove(&waiting.id);
        Some(waiting)
    }

    fn handle(&self, event: Event) {
        match event {
            Event::Message(Message::Response(response)) => drop(self.respond(response)),
            Event::Message(message) if message.method() == Some(PROGRESS) => {
                self.progress(message.params().clone());
            }
            // A client may speak the stateless era within a session, as over HTTP+SSE.
            Event::Message(message)
                if self.clients == Clients::Session
                    && message.params()["_meta"][meta::SUBSCRIPTION_ID].is_null() =>
            {
                self.unasked(message);
            }
            Event::Message(Message::Notification(notification)) => drop(self.tagged(notification)),
            Event::Message(request) => self.bounce(request, "a stateless client takes no requests"),
            Event::Lost(cause) => self.stop(&cause),
            // Only HTTP links have these.
            Event::Failed(..) | Event::Expired => {}
        }
    }

    fn respond(&self, Response { id, mut result }: Response) -> Option<()> {
        let number = Value::from(id?).as_i64()?;
        // After a cancellation no response may come, and then late logs always can.
        self.log_owner.update(|owner| owner.filter(|owner| *owner != number));
        let Waiting { id, outlet, .. } = self.finish(number)?;
        if let Ok(result) = &mut result
            && result["_meta"][meta::SUBSCRIPTION_ID] == number
        {
            meta::set(result, meta::SUBSCRIPTION_ID, id.clone());
        }
        outlet.unbounded_send(Message::response(id, result)).ok()
    }

    /// Progress shares its request's outlet with the response, and so stays ahead of it.
    fn progress(&self, mut params: Value) -> Option<()> {
        let waiting = self.waiting.borrow();
        let waiting = waiting.get(&params[meta::PROGRESS_TOKEN].as_i64()?)?;
        params[meta::PROGRESS_TOKEN] = waiting.progress_token.clone()?.into();
        waiting.outlet.unbounded_send(Message::notification(PROGRESS, params)).ok()
    }

    /// Routes a notification of the stateless era to the request that it belongs to.
    fn tagged(&self, Notification { method, mut params }: Notification) -> Option<()> {
        let subscription = params["_meta"][meta::SUBSCRIPTION_ID].as_i64();
        let number = match method.as_str() {
            CANCELLED => params["requestId"].as_i64()?,
            "notifications/message" => self.log_owner.get()?,
            _ => subscription?,
        };
        let (id, outlet) = self.waiting.borrow().get(&number).map(Waiting::way_back)?;
        if subscription.is_some() {
            meta::set(&mut params, meta::SUBSCRIPTION_ID, id.clone());
        }
        if method == CANCELLED {
            params["requestId"] = id.into();
            self.finish(number);
        }
        outlet.unbounded_send(Message::notification(method, params)).ok()
    }

    /// Routes what names no request. A pipe does not say which call a message concerns: with one
    /// call open it is taken to be that one, and otherwise the standalone stream is the safest.
    fn unasked(&self, message: Message) {
        let method = message.method().unwrap_or_default();
        let is_news = method.ends_with("/list_changed") || method.ends_with("/updated");
        let waiting = self.waiting.borrow();
        let needs_call = !is_news && (waiting.len() == 1 || self.standalone().is_none());
        let mut calls = waiting.values().rev().take_while(|_| needs_call);
        match calls.find(|call| !call.outlet.is_closed()) {
            Some(call) => drop(call.outlet.unbounded_send(message)),
            None => self.send_standalone(message),
        }
    }

    fn send_standalone(&self, message: Message) {
        if let Some(outlet) = self.standalone() {
            let _ = outlet.unbounded_send(message);
        } else if self.queued.borrow().len() < QUEUE_LIMIT {
            self.queued.borrow_mut().push_back(message);
        } else {
            self.bounce(message, "the client has no stream open");
        }
    }

    fn bounce(&self, message: Message, reason: &str) {
        if let Message::Request(request) = message {
            self.write(Message::response(request.id, Err(RpcError::internal(reason))));
        }
    }
}

impl Waiting {
    fn way_back(&self) -> (Id, Outlet) {
        (self.id.clone(), self.outlet.clone())
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        if sim_core::ext::is_running() {
            self.stop(&Error::Closed);
        }
    }
}

/// Holds a stateless request open. Dropping it, as a disconnect does, cancels the request.
pub(super) struct OpenRequest(pub(super) Rc<Backend>, pub(super) i64);

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if sim_core::ext::is_running() {
            self.0.cancel(self.1, json!({"reason": "the client disconnected"}));
        }
    }
}

pub(super) fn asks_for_logs(params: &Value) -> bool {
    params["_meta"][meta::LOG_LEVEL].is_string()
}
