//! One conversation with a server: a peer on a link.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use serde_json::{Value, json};
use sim_core::Node;

use super::error::from_peer;
use super::link::{self, Event, Link, Receipt};
use super::wait::Deadline;
use super::{Builder, Endpoint, Error};
use crate::message::{Id, Message, Notification, Request, meta};
use crate::peer::{self, Incoming, Peer, Pending, Route};
use crate::{Revision, Transport};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// Dropping a session closes it in the background.
pub(super) struct Session {
    pub(super) settings: Rc<Builder>,
    pub(super) transport: Transport,
    node: Node,
    peer: Peer,
    link: OnceCell<Rc<dyn Link>>,
    /// Why no new request can be made.
    pub(super) ended: OnceCell<Error>,
    /// The `subscriptions/listen` requests that wait for their acknowledgement.
    pub(super) listening: RefCell<BTreeMap<Id, oneshot::Sender<()>>>,
    closing: OnceCell<Shared<Receipt>>,
}

impl Session {
    pub(super) async fn open(
        settings: &Rc<Builder>,
        endpoint: &Endpoint,
        transport: Transport,
    ) -> Result<Rc<Self>, Error> {
        let session = Rc::new(Self {
            settings: settings.clone(),
            transport,
            node: Node::current(),
            peer: Peer::default(),
            link: OnceCell::new(),
            ended: OnceCell::new(),
            listening: RefCell::default(),
            closing: OnceCell::new(),
        });
        session.peer.choose_ids(settings.ids.clone().into_iter());
        let weak = Rc::downgrade(&session);
        let sink = move |event| {
            if let Some(session) = Weak::upgrade(&weak) {
                session.handle(event);
            }
        };
        let link = link::open(endpoint, transport, &settings.link, Box::new(sink)).await?;
        session.link.get_or_init(|| link);
        Ok(session)
    }

    pub(super) fn link(&self) -> Rc<dyn Link> {
        self.link.get().expect("a link reports nothing before it is open").clone()
    }

    fn route(&self) -> Rc<dyn Route> {
        let link = self.link();
        // Only an immediate failure is returned here. A later one arrives as an `Event`.
        Rc::new(move |message| match link.clone().send(message).now_or_never() {
            Some(Err(error)) => Err(peer::Error::from(error)),
            _ => Ok(()),
        })
    }

    fn handle(&self, event: Event) {
        match event {
            Event::Message(message) => match self.peer.receive(message) {
                Some(Incoming::Request(request)) => self.serve(request),
                Some(Incoming::Notification(notification)) => {
                    self.handle_notification(notification)
                }
                None => {}
            },
            Event::Failed(id, error) => self.peer.fail(&id, error.into()),
            Event::Expired => drop(self.ended.set(Error::SessionExpired)),
            Event::Lost(error) => {
                self.end(error);
                // A process that has only closed its output is still to be stopped.
                drop(self.close());
            }
        }
    }

    fn serve(&self, request: Request) {
        let settings = self.settings.clone();
        let handler = |request: Request, _| async move {
            settings.answer(&request.method, request.params).await
        };
        self.peer.serve(self.route(), request, handler);
    }

    fn handle_notification(&self, notification: Notification) {
        if notification.method == ACKNOWLEDGED
            && let Some(id) = Id::from_value(&notification.params["_meta"][meta::SUBSCRIPTION_ID])
            && let Some(waiting) = self.listening.borrow_mut().remove(&id)
        {
            let _ = waiting.send(());
        }
        if let Some(listener) = &self.settings.on_notification {
            listener(notification);
        }
    }

    /// Adds the `_meta` fields that every message of the stateless era carries.
    pub(super) fn stamp(&self, revision: Revision, params: &mut Value) {
        if revision.is_stateless() {
            meta::set(params, meta::VERSION, revision.as_str());
            meta::set(params, meta::CAPABILITIES, self.settings.capabilities_in(revision));
            meta::set(params, meta::CLIENT_INFO, client_info());
        }
    }

    /// Switches to the request ids that the client's habits choose. This follows the handshake, so
    /// that the unusual ids go to calls, which can be cancelled.
    pub(super) fn use_ids_from_habits(&self) {
        let ids = self.settings.habits.ids;
        if self.settings.ids.is_empty() {
            self.peer.choose_ids((0..).map_while(move |index| ids.nth(index)));
        }
    }

    /// Sends a ping at once. It goes on in the background if the result is dropped.
    pub(super) fn ping(&self) -> impl Future + use<> {
        let options = peer::Options { timeout: self.settings.timeout, ..Default::default() };
        self.node.spawn(self.start("ping", Value::Null, options)).named("ping")
    }

    /// Sends a request at once. Dropping the result cancels it.
    pub(super) fn start(&self, method: &str, params: Value, options: peer::Options) -> Pending {
        self.peer.request(self.route(), method, params, options)
    }

    /// Waits for a request's result. If time runs out while its stream is broken, the error is the
    /// cause of the break and not a timeout.
    pub(super) async fn finish(
        &self,
        mut pending: Pending,
        deadline: Deadline,
    ) -> Result<Value, Error> {
        match deadline.bound(&mut pending).await {
            Ok(outcome) => outcome.map_err(from_peer),
            Err(timeout) => Err(self.link().interruption(pending.id()).unwrap_or(timeout)),
        }
    }

    pub(super) async fn request(
        &self,
        method: &str,
        params: Value,
        deadline: Deadline,
    ) -> Result<Value, Error> {
        self.finish(self.start(method, params, peer::Options::default()), deadline).await
    }

    pub(super) fn notify(&self, method: &str, params: Value) -> Receipt {
        self.link().send(Message::notification(method, params))
    }

    fn end(&self, error: Error) {
        self.ended.get_or_init(|| error.clone());
        self.peer.close(error.into());
    }

    /// Starts to close, once. The work goes on even if nobody waits for it.
    pub(super) fn close(&self) -> Shared<Receipt> {
        let start = || {
            self.end(Error::Closed);
            let task = self.node.spawn(self.link().close()).named("close of a session");
            task.map(|outcome| outcome.unwrap_or(Err(Error::Closed))).boxed_local().shared()
        };
        self.closing.get_or_init(start).clone()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.link.get().is_some() && sim_core::ext::is_running() {
            drop(self.close());
        }
    }
}

pub(super) fn client_info() -> Value {
    // Not the crate's version, which would change the digest of every run at each release.
    json!({"name": "sim-mcp", "version": "1"})
}
