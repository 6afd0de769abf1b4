//! One end of a JSON-RPC conversation, whatever its role and transport.
//!
//! A [`Peer`] pairs responses with requests, times them out, cancels in both directions and routes
//! progress. It does no I/O. A transport passes it each incoming message, and supplies a [`Route`]
//! for each outgoing one, because over HTTP every request has its own response stream.

mod incoming;
mod outgoing;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::AbortHandle;

use crate::message::{Id, Message, Notification, Request, Response, RpcError, meta};

pub(crate) use incoming::Responder;
pub(crate) use outgoing::{Options, Pending};

pub(crate) const CANCELLED: &str = "notifications/cancelled";
pub(crate) const PROGRESS: &str = "notifications/progress";

/// Why a request has no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Rpc(RpcError),
    #[error("timed out after {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Closed(String),
    /// A failure of a client's transport, with its cause kept.
    #[error(transparent)]
    Transport(crate::client::Error),
}

/// Where outgoing messages go: a pipe, an event stream or a link.
pub(crate) trait Route {
    /// Queues a message. It never waits, so a slow reader cannot keep the sender from reading.
    fn send(&self, message: Message) -> Result<(), Error>;

    /// Tells the route that a request received on it was cancelled, and will get no response.
    fn abandon(&self, _request: &Id) {}
}

impl<F: Fn(Message) -> Result<(), Error>> Route for F {
    fn send(&self, message: Message) -> Result<(), Error> {
        self(message)
    }
}

/// A message that is for the owner of the peer to act on.
pub(crate) enum Incoming {
    Request(Request),
    Notification(Notification),
}

#[derive(Clone, Default)]
pub(crate) struct Peer(Rc<RefCell<State>>);

/// No route, callback or destructor runs while this is borrowed: each may call back in.
#[derive(Default)]
struct State {
    ids: outgoing::Ids,
    sent: BTreeMap<Id, outgoing::Sent>,
    serving: BTreeMap<Id, AbortHandle>,
    /// Woken, by being dropped, when `serving` becomes empty.
    idle_waiters: Vec<oneshot::Sender<()>>,
    closed: Option<Error>,
}

impl Peer {
    /// Handles responses, progress and cancellations, and returns any other message.
    ///
    /// One that names no open request is dropped, since the request may just have ended.
    pub(crate) fn receive(&self, message: Message) -> Option<Incoming> {
        match message {
            Message::Request(request) => return Some(Incoming::Request(request)),
            Message::Response(Response { id, result }) => {
                self.settle(&id?, result.map_err(Error::Rpc));
            }
            Message::Notification(Notification { method, params }) if method == CANCELLED => {
                self.cancel(&Id::from_value(&params["requestId"])?);
            }
            Message::Notification(Notification { method, params }) if method == PROGRESS => {
                self.progress(&Id::from_value(&params[meta::PROGRESS_TOKEN])?, params);
            }
            Message::Notification(other) => return Some(Incoming::Notification(other)),
        }
        None
    }

    /// Fails every request of ours with `error`, now and from now on, and cancels every handler.
    pub(crate) fn close(&self, error: Error) {
        self.stop_requesting(error);
        let serving: Vec<Id> = self.0.borrow().serving.keys().cloned().collect();
        serving.iter().for_each(|id| self.cancel(id));
    }

    /// Like [`Self::close`], but handlers keep running. For when the other end has stopped sending
    /// but can still receive.
    pub(crate) fn stop_requesting(&self, error: Error) {
        let error = self.0.borrow_mut().closed.get_or_insert(error).clone();
        let sent: Vec<Id> = self.0.borrow().sent.keys().cloned().collect();
        sent.iter().for_each(|id| self.fail(id, error.clone()));
    }
}
