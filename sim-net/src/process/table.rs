//! Process ids, parents and groups, for hosts that serve `kill`, `getppid` and their kin.

use std::rc::Rc;

use sim_core::Node;

use super::{Life, Signal};
use crate::network::Network;

/// The id of the first node. It is clear of the small ids that programs treat specially.
const FIRST_ID: u32 = 1000;
/// A restart adds this to a process's id, so that an id left in a lock file is seen to be dead.
const IDS_PER_RESTART: u32 = 100_000;
/// The ids stay below Linux's limit of 2^22.
const RESTARTS_BEFORE_REUSE: u32 = 40;
/// The process that adopts orphans.
const INIT: u32 = 1;

pub(super) fn id_of(node: Node, restarts: u32) -> u32 {
    FIRST_ID + node.index() as u32 + restarts % RESTARTS_BEFORE_REUSE * IDS_PER_RESTART
}

/// A running process, as another process sees it.
///
/// A node that runs no [`Program`](super::Program), such as a test that has started a child, is a
/// process too. It leads its own group and cannot be signalled.
#[derive(Clone)]
pub struct Running {
    node: Node,
    life: Option<Rc<Life>>,
}

impl Running {
    /// The process on `node`, whether or not it still runs.
    pub(super) fn on(node: Node) -> Self {
        Self { node, life: Network::current().member(node).process.clone() }
    }

    /// The process on the current node.
    pub fn current() -> Self {
        Self::on(Node::current())
    }

    /// The process with this id, unless it has ended.
    pub fn find(id: u32) -> Option<Self> {
        let index = id.checked_sub(FIRST_ID)? % IDS_PER_RESTART;
        let node = Network::current().node_at(index as usize)?;
        Some(Self::on(node)).filter(|process| process.id() == id && process.is_running())
    }

    /// The processes of a group, oldest first.
    pub fn in_group(group: u32) -> Vec<Self> {
        let all = Network::current().nodes().into_iter().map(Self::on);
        all.filter(|process| process.group() == group && process.is_running()).collect()
    }

    fn is_running(&self) -> bool {
        self.life.as_ref().map_or(self.node.is_up(), |life| life.status().is_none())
    }

    /// Its id.
    pub fn id(&self) -> u32 {
        self.life.as_ref().map_or(id_of(self.node, 0), |life| life.id())
    }

    /// The id of the process that started it, or 1 once that has ended.
    pub fn parent_id(&self) -> u32 {
        let parent = self.life.as_ref().and_then(|life| Self::find(life.parent_id));
        parent.map_or(INIT, |parent| parent.id())
    }

    /// The id of its process group.
    pub fn group(&self) -> u32 {
        self.life.as_ref().and_then(|life| life.group.get()).unwrap_or(self.id())
    }

    /// Moves it to a group. Its own id makes it the leader of a new one.
    pub fn set_group(&self, group: u32) {
        if let Some(life) = &self.life {
            life.group.set(Some(group));
        }
    }

    /// Sends it a signal, and says whether that is permitted.
    pub fn signal(&self, signal: Signal) -> bool {
        self.life.as_ref().inspect(|life| life.signal(&Network::current(), signal)).is_some()
    }
}

impl std::fmt::Debug for Running {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "process {}", self.id())
    }
}
