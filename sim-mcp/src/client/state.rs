//! The state that all clones of a client share. It outlives any one session.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::FutureExt;
use futures::future::Shared;
use serde_json::json;
use sim_core::{AbortOnDrop, Node};

use super::link::Receipt;
use super::negotiate::{Agreement, Negotiation};
use super::subscription::Topic;
use super::wait::{Deadline, Flag};
use super::{Builder, Endpoint, Error};

pub(super) struct State {
    pub(super) settings: Rc<Builder>,
    pub(super) endpoint: Endpoint,
    pub(super) node: Node,
    pub(super) current: RefCell<Agreement>,
    /// The replacement of a lost session, which all callers wait for together.
    renewal: RefCell<Option<Shared<Receipt>>>,
    pub(super) log_level: RefCell<Option<String>>,
    /// In the stateless era, each subscription has a task that runs `subscriptions/listen`.
    pub(super) subscriptions: RefCell<BTreeMap<Topic, Option<AbortOnDrop<()>>>>,
    has_called_a_tool: Cell<bool>,
    closed: Flag,
}

impl State {
    pub(super) async fn open(settings: Rc<Builder>, endpoint: Endpoint) -> Result<Self, Error> {
        let negotiation = Negotiation {
            settings: &settings,
            endpoint: &endpoint,
            revision: settings.revision,
            transport: settings.transport,
            deadline: Deadline::after(settings.timeout),
        };
        Ok(Self {
            current: negotiation.run().await?.into(),
            settings,
            endpoint,
            node: Node::current(),
            renewal: RefCell::default(),
            log_level: RefCell::default(),
            subscriptions: RefCell::default(),
            has_called_a_tool: Cell::new(false),
            closed: Flag::default(),
        })
    }

    /// Runs `work` unless the client is closed first.
    pub(super) async fn while_open<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.closed.unless(work).await.unwrap_or(Err(Error::Closed))
    }

    /// Pings or pauses reading just after a tool call is sent, if the client's habits ask for that.
    pub(super) fn after_tool_call_sent(&self, agreement: &Agreement) {
        let habits = &self.settings.habits;
        if habits.pings_during_calls && !agreement.revision.is_stateless() {
            drop(agreement.session.ping());
        }
        if habits.pauses_reading && !self.has_called_a_tool.replace(true) {
            self.settings.link.pause.start(habits.reader_pause());
        }
    }

    /// The session to use now: a new one if the last has been lost.
    pub(super) async fn agreement(self: &Rc<Self>) -> Result<Agreement, Error> {
        let ended = self.current.borrow().session.ended.get().cloned();
        if let Some(cause) = ended {
            if self.settings.link.reconnects == 0 {
                return Err(cause);
            }
            let renewal = self.renewal.borrow_mut().get_or_insert_with(|| self.renew()).clone();
            renewal.await?;
        }
        Ok(self.current.borrow().clone())
    }

    /// Replaces the lost session. This runs in its own task, so that one caller's timeout does not
    /// abort the handshake that other callers are waiting for.
    fn renew(self: &Rc<Self>) -> Shared<Receipt> {
        let state = self.clone();
        let task = self.node.spawn(async move {
            let renewed = state.while_open(state.reconnect()).await;
            state.renewal.take();
            renewed.map(|agreement| drop(state.current.replace(agreement)))
        });
        let task = task.named("replacement of a lost session");
        task.map(|outcome| outcome.unwrap_or(Err(Error::Closed))).boxed_local().shared()
    }

    async fn reconnect(&self) -> Result<Agreement, Error> {
        let lost = self.current.borrow().clone();
        let deadline = Deadline::after(self.settings.timeout);
        let negotiation = Negotiation {
            settings: &self.settings,
            endpoint: &self.endpoint,
            revision: Some(lost.revision),
            transport: Some(lost.session.transport),
            deadline,
        };
        let agreement = negotiation.run().await?;
        if !agreement.revision.is_stateless() {
            self.restore(&agreement, deadline).await?;
        }
        Ok(agreement)
    }

    /// Restores the log level and the subscriptions in a new session.
    async fn restore(&self, agreement: &Agreement, deadline: Deadline) -> Result<(), Error> {
        let mut requests = Vec::new();
        if let Some(level) = &*self.log_level.borrow() {
            requests.push(("logging/setLevel", json!({"level": level})));
        }
        for topic in self.subscriptions.borrow().keys() {
            if let Topic::Resource(uri) = topic {
                requests.push(("resources/subscribe", json!({"uri": uri})));
            }
        }
        for (method, params) in requests {
            match agreement.session.request(method, params, deadline).await {
                // Keep the session even if, say, a subscribed resource no longer exists.
                Ok(_) | Err(Error::Rpc(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn close(&self) -> Shared<Receipt> {
        self.closed.raise();
        self.subscriptions.take();
        let session = self.current.borrow().session.clone();
        session.close()
    }
}
