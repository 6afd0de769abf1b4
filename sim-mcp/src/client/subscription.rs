//! Subscriptions and log levels, in both the handshake era and the stateless era.

use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{Either, select};
use serde_json::{Value, json};
use sim_core::time::sleep;

use super::error::from_peer;
use super::state::State;
use super::wait::{Deadline, back_off};
use super::{Client, Error};
use crate::message::RpcError;
use crate::peer;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Lists,
    Resource(String),
}

impl Topic {
    fn filter(&self) -> Value {
        match self {
            Self::Resource(uri) => json!({"resourceSubscriptions": [uri]}),
            Self::Lists => json!({
                "toolsListChanged": true,
                "promptsListChanged": true,
                "resourcesListChanged": true,
            }),
        }
    }
}

impl Client {
    /// Asks for `notifications/resources/updated` about `uri`, in this session and later ones.
    pub async fn subscribe(&self, uri: &str) -> Result<(), Error> {
        let server = self.server();
        if !server.is_null() && server["capabilities"]["resources"]["subscribe"] != true {
            return Err(Error::Unsupported("subscriptions to resources".into()));
        }
        let topic = Topic::Resource(uri.into());
        if self.revision().is_stateless() {
            return self.listen(topic).await;
        }
        self.request("resources/subscribe", json!({"uri": uri})).await?;
        self.state().subscriptions.borrow_mut().insert(topic, None);
        Ok(())
    }

    /// Ends the subscription to `uri`, if there is one.
    pub async fn unsubscribe(&self, uri: &str) -> Result<(), Error> {
        let removed = self.state().subscriptions.borrow_mut().remove(&Topic::Resource(uri.into()));
        if removed.is_some() && !self.revision().is_stateless() {
            self.request("resources/unsubscribe", json!({"uri": uri})).await?;
        }
        Ok(())
    }

    /// Asks to be told when the tools, prompts or resources change. Only the stateless era needs
    /// asking; in the others this does nothing.
    pub async fn watch_lists(&self) -> Result<(), Error> {
        if self.revision().is_stateless() { self.listen(Topic::Lists).await } else { Ok(()) }
    }

    /// Asks for log messages of `level` and above, in this session and later ones.
    pub async fn set_log_level(&self, level: &str) -> Result<(), Error> {
        if !self.revision().is_stateless() {
            if self.server()["capabilities"].get("logging").is_none() {
                return Err(Error::Unsupported("logging".into()));
            }
            self.request("logging/setLevel", json!({"level": level})).await?;
        }
        self.state().log_level.replace(Some(level.into()));
        Ok(())
    }

    /// Starts to listen, and waits for the acknowledgement.
    async fn listen(&self, topic: Topic) -> Result<(), Error> {
        let state = self.state();
        let (started, outcome) = oneshot::channel();
        let task = state.node.spawn(state.clone().keep_listening(topic.filter(), started));
        let task = task.named("subscriptions/listen").abort_on_drop();
        let outcome = async { outcome.await.unwrap_or(Err(Error::Closed)) };
        Deadline::after(state.settings.timeout).bound(state.while_open(outcome)).await??;
        state.subscriptions.borrow_mut().insert(topic, Some(task));
        Ok(())
    }
}

type Started = oneshot::Sender<Result<(), Error>>;

impl State {
    /// Listens again after every break, until the server ends the subscription or refuses it.
    async fn keep_listening(self: Rc<Self>, filter: Value, started: Started) {
        let (mut started, mut retries) = (Some(started), 0_u32);
        loop {
            let acknowledged = || {
                retries = 0;
                started.take().map(|started| started.send(Ok(())));
            };
            let outcome = self.listen_once(&filter, acknowledged).await;
            let may_reissue =
                matches!(outcome, Err(Error::Io { .. })) && retries < self.settings.link.reconnects;
            if let Some(started) = started.take_if(|_| !may_reissue) {
                let early = || Error::Protocol("a subscription ended unacknowledged".into());
                let _ = started.send(Err(outcome.err().unwrap_or_else(early)));
                return;
            }
            let is_final = match outcome {
                // A bridge reports the loss of its backend as an internal error, so retry that.
                Err(Error::Rpc(error)) => error.code != RpcError::INTERNAL_ERROR,
                outcome => outcome.is_ok(),
            };
            if is_final || self.settings.link.reconnects == 0 {
                return;
            }
            sleep(back_off(retries)).await;
            retries = retries.saturating_add(1);
        }
    }

    async fn listen_once(
        self: &Rc<Self>,
        filter: &Value,
        on_acknowledged: impl FnOnce(),
    ) -> Result<Value, Error> {
        let agreement = self.agreement().await?;
        let (session, mut params) = (agreement.session, json!({"notifications": filter}));
        session.stamp(agreement.revision, &mut params);
        let pending = session.start("subscriptions/listen", params, peer::Options::default());
        let (sender, acknowledged) = oneshot::channel();
        session.listening.borrow_mut().retain(|_, waiting| !waiting.is_canceled());
        session.listening.borrow_mut().insert(pending.id().clone(), sender);
        let outcome = match select(acknowledged, pending).await {
            Either::Left((_, pending)) => {
                on_acknowledged();
                pending.await
            }
            Either::Right((outcome, _)) => outcome,
        };
        outcome.map_err(from_peer)
    }
}
