//! Requests that we sent.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use serde_json::{Value, json};
use sim_core::time::{Sleep, sleep};

use super::{CANCELLED, Error, Peer, Route};
use crate::message::{Id, Message, meta};

/// How long to wait for a response, and what to do meanwhile.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) timeout: Option<Duration>,
    /// Asks for progress, and gets the parameters of each notification as it arrives.
    pub(crate) on_progress: Option<Box<dyn FnMut(Value)>>,
}

/// Request ids: the chosen ones first, then counting. None comes twice.
#[derive(Default)]
pub(super) struct Ids {
    chosen: Option<Box<dyn Iterator<Item = Id>>>,
    taken: BTreeSet<Id>,
    count: i64,
}

impl Ids {
    fn next(&mut self) -> Id {
        for id in self.chosen.iter_mut().flatten() {
            let is_counted = matches!(id, Id::Number(number) if (1..=self.count).contains(&number));
            if !is_counted && self.taken.insert(id.clone()) {
                return id;
            }
        }
        self.chosen = None;
        loop {
            self.count += 1;
            if !self.taken.contains(&self.count.into()) {
                return self.count.into();
            }
        }
    }
}

pub(super) struct Sent {
    outcome: oneshot::Sender<Result<Value, Error>>,
    on_progress: Option<Box<dyn FnMut(Value)>>,
}

impl Peer {
    /// Gives the next requests these ids, skipping any that have been used.
    pub(crate) fn choose_ids(&self, ids: impl Iterator<Item = Id> + 'static) {
        self.0.borrow_mut().ids.chosen = Some(Box::new(ids));
    }

    /// Sends a request at once. Its progress token, if it asks for progress, equals its id.
    pub(crate) fn request(
        &self,
        route: Rc<dyn Route>,
        method: &str,
        mut params: Value,
        options: Options,
    ) -> Pending {
        let Options { timeout, on_progress } = options;
        let (sender, outcome) = oneshot::channel();
        let mut state = self.0.borrow_mut();
        let id = state.ids.next();
        if on_progress.is_some() {
            meta::set(&mut params, meta::PROGRESS_TOKEN, id.clone());
        }
        state.sent.insert(id.clone(), Sent { outcome: sender, on_progress });
        let closed = state.closed.clone();
        drop(state);
        let send = || route.send(Message::request(id.clone(), method, params));
        if let Err(error) = closed.map_or_else(send, Err) {
            self.fail(&id, error);
        }
        let clock = timeout.map(|timeout| (timeout, sleep(timeout)));
        let route = (method != "initialize").then_some(route);
        Pending { peer: self.clone(), id, route, outcome, clock }
    }

    /// Ends a request whose response cannot come any more. No cancellation is sent.
    pub(crate) fn fail(&self, id: &Id, error: Error) {
        self.settle(id, Err(error));
    }

    pub(super) fn settle(&self, id: &Id, outcome: Result<Value, Error>) {
        let sent = self.0.borrow_mut().sent.remove(id);
        if let Some(sent) = sent {
            // The receiver lives as long as the entry did.
            let _ = sent.outcome.send(outcome);
        }
    }

    pub(super) fn progress(&self, token: &Id, params: Value) {
        let taken =
            self.0.borrow_mut().sent.get_mut(token).and_then(|sent| sent.on_progress.take());
        let Some(mut on_progress) = taken else { return };
        on_progress(params);
        if let Some(sent) = self.0.borrow_mut().sent.get_mut(token) {
            sent.on_progress = Some(on_progress);
        }
    }
}

/// The outcome of a request. A timeout cancels the request, and so does dropping this.
#[must_use = "dropping a request cancels it"]
pub(crate) struct Pending {
    peer: Peer,
    id: Id,
    /// Where a cancellation goes. `initialize` must never be cancelled.
    route: Option<Rc<dyn Route>>,
    outcome: oneshot::Receiver<Result<Value, Error>>,
    clock: Option<(Duration, Sleep)>,
}

impl Pending {
    pub(crate) fn id(&self) -> &Id {
        &self.id
    }

    fn cancel(&self, reason: &str) {
        let sent = self.peer.0.borrow_mut().sent.remove(&self.id);
        if let (Some(_), Some(route)) = (sent, &self.route) {
            let params = json!({"requestId": self.id, "reason": reason});
            // If the route is closed, there is no peer to notify.
            let _ = route.send(Message::notification(CANCELLED, params));
        }
    }
}

impl Future for Pending {
    type Output = Result<Value, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        // An outcome that has arrived beats a timeout that fell due during the same stall.
        if let Poll::Ready(outcome) = this.outcome.poll_unpin(context) {
            return Poll::Ready(outcome.expect("a request is not polled after it has ended"));
        }
        let Some((timeout, sleep)) = &mut this.clock else { return Poll::Pending };
        ready!(sleep.poll_unpin(context));
        let error = Error::Timeout(*timeout);
        this.cancel("timed out");
        Poll::Ready(Err(error))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        // After the simulation has ended, nothing can be sent.
        if sim_core::ext::is_running() {
            self.cancel("no longer needed");
        }
    }
}
