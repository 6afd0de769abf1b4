//! Watching and steering a server from outside.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use serde_json::{Value, json};
use sim_core::Node;

use super::instance::Instance;
use super::tasks::Tasks;

pub(super) const RESOURCE_UPDATED: &str = "notifications/resources/updated";

/// Watches and steers the running servers that were started from one [`Server`](super::Server).
///
/// It works from any node. A server whose node has crashed no longer counts.
#[derive(Clone)]
pub struct Handle(Rc<RefCell<Vec<Started>>>, pub(super) Rc<Tasks>);

impl std::fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}

type Started = (Node, Weak<Instance>);

impl Handle {
    pub(super) fn new() -> Self {
        Self(Rc::default(), Rc::default())
    }

    pub(super) fn attach(&self, node: Node, instance: &Rc<Instance>) {
        self.0.borrow_mut().push((node, Rc::downgrade(instance)));
        // A crash runs no destructors, so the instance outlives it.
        let Handle(instances, tasks) = self.clone();
        sim_core::ext::on_crash(move |crashed| {
            if crashed == node {
                instances.borrow_mut().retain(|(host, _)| *host != node);
                tasks.lose(node);
            }
        });
    }

    fn instances(&self) -> Vec<Rc<Instance>> {
        self.0.borrow().iter().filter_map(|(_, instance)| instance.upgrade()).collect()
    }

    /// The ids of the live sessions. A stdio process counts as one.
    pub fn sessions(&self) -> Vec<String> {
        let sessions = self.instances().into_iter().flat_map(|each| each.live_sessions());
        sessions.map(|session| session.id.clone()).collect()
    }

    /// How many event streams have a connection open.
    pub fn streams(&self) -> usize {
        self.instances().iter().map(|instance| instance.streams.count()).sum()
    }

    /// How many requests are being served, open `subscriptions/listen` requests among them.
    pub fn handlers(&self) -> usize {
        self.instances().iter().map(|instance| instance.handlers.count()).sum()
    }

    /// Ends a session, and returns whether it was live.
    ///
    /// Its running requests are answered with an error and its streams close. From then on its id
    /// gets 404. A stdio server exits.
    pub fn end_session(&self, id: &str) -> bool {
        let find = |instance: &Rc<Instance>| instance.sessions.borrow().get(id)?.upgrade();
        self.instances().iter().find_map(find).map(|session| session.end()).is_some()
    }

    /// Ends every session, and every `subscriptions/listen` of the stateless era.
    pub fn end_sessions(&self) {
        for instance in self.instances() {
            instance.listeners.end_all();
            instance.live_sessions().iter().for_each(|session| session.end());
        }
    }

    /// Announces that the list of tools has changed.
    pub fn tools_changed(&self) {
        self.announce("notifications/tools/list_changed", &Value::Null);
    }

    /// Announces that the list of prompts has changed.
    pub fn prompts_changed(&self) {
        self.announce("notifications/prompts/list_changed", &Value::Null);
    }

    /// Announces that the list of resources has changed.
    pub fn resources_changed(&self) {
        self.announce("notifications/resources/list_changed", &Value::Null);
    }

    /// Tells those who subscribed to `uri` that it has changed.
    pub fn resource_updated(&self, uri: &str) {
        self.announce(RESOURCE_UPDATED, &json!({"uri": uri}));
    }

    fn announce(&self, method: &str, params: &Value) {
        for instance in self.instances() {
            instance.listeners.announce(method, params);
            instance.live_sessions().iter().for_each(|session| session.announce(method, params));
        }
    }
}
