//! `subscriptions/listen`: the stateless era's only way to hear of changes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use futures::channel::oneshot;
use futures::future::select;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::Call;
use super::handle::RESOURCE_UPDATED;
use crate::message::{Id, RpcError, meta};
use crate::peer::{CANCELLED, Responder};

/// What a client asks to hear of. All that we understand of it is granted.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    resource_subscriptions: BTreeSet<String>,
}

impl Filter {
    fn admits(&self, method: &str, params: &Value) -> bool {
        match method {
            "notifications/tools/list_changed" => self.tools_list_changed,
            "notifications/prompts/list_changed" => self.prompts_list_changed,
            RESOURCE_UPDATED => {
                params["uri"].as_str().is_some_and(|uri| self.resource_subscriptions.contains(uri))
            }
            _ => self.resources_list_changed,
        }
    }
}

struct Listener {
    id: Id,
    filter: Filter,
    responder: Responder,
    /// Dropping it ends the request.
    _open: oneshot::Sender<()>,
}

impl Listener {
    fn send(&self, method: &str, mut params: Value) {
        meta::set(&mut params, meta::SUBSCRIPTION_ID, self.id.clone());
        self.responder.notify(method, params);
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    open: RefCell<BTreeMap<u64, Listener>>,
    count: Cell<u64>,
}

impl Listeners {
    /// Serves one listen request. It returns only when the server ends the subscription.
    pub(super) async fn listen(&self, id: Id, call: &Call) -> Result<Value, RpcError> {
        let filter = Filter::deserialize(&call.params["notifications"])
            .map_err(|error| RpcError::invalid_params(format!("\"notifications\": {error}")))?;
        let granted = json!({"notifications": filter});
        let (_open, closed) = oneshot::channel();
        let listener =
            Listener { id: id.clone(), filter, responder: call.responder.clone(), _open };
        listener.send("notifications/subscriptions/acknowledged", granted);
        let guard =
            ListenerGuard { listeners: self, key: self.count.replace(self.count.get() + 1) };
        self.open.borrow_mut().insert(guard.key, listener);
        select(closed, call.session.ended.wait()).await;
        let tag = json!({meta::SUBSCRIPTION_ID: id});
        if !call.session.is_stateless_post() {
            // For stdio, one page of the specification ends a subscription with a cancellation and
            // another with a result, so send both.
            call.responder.notify(CANCELLED, json!({"requestId": id, "_meta": tag}));
        }
        Ok(json!({"_meta": tag}))
    }

    pub(super) fn announce(&self, method: &str, params: &Value) {
        for listener in self.open.borrow().values() {
            if listener.filter.admits(method, params) {
                listener.send(method, params.clone());
            }
        }
    }

    pub(super) fn end_all(&self) {
        self.open.take();
    }
}

/// Removes a listener however its request ends.
struct ListenerGuard<'a> {
    listeners: &'a Listeners,
    key: u64,
}

impl Drop for ListenerGuard<'_> {
    fn drop(&mut self) {
        self.listeners.open.borrow_mut().remove(&self.key);
    }
}
