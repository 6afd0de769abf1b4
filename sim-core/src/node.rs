//! Nodes: named groups of tasks that stall, crash and restart together.

use std::collections::BTreeMap;
use std::future::Future;
use std::mem;
use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::schedule::Runnable;
use crate::task::{JoinHandle, spawn_on};
use crate::time::{Action, Instant};
use crate::trace::EventKind;
use crate::world::{self, World};
use crate::{Finding, wake};

/// A simulated process. The test's body runs on the node `main`.
///
/// ```
/// use sim_core::{Node, time};
/// use std::time::Duration;
///
/// let waited = sim_core::block_on(async {
///     let worker = Node::new("worker");
///     worker.stall(Duration::from_secs(90));
///     worker.spawn(async { time::Instant::now().since_start() }).await
/// });
/// assert_eq!(waited.unwrap(), Ok(Duration::from_secs(90)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

pub(crate) struct NodeState {
    pub(crate) name: Arc<str>,
    pub(crate) up: bool,
    pub(crate) stalled_until: Instant,
    /// The longest stall that the seed may inject between two turns.
    pub(crate) longest_stall: Option<Duration>,
    /// Whether the seed has stalled the node since its last turn. A second stall in a row could
    /// exceed `longest_stall`.
    pub(crate) has_stalled: bool,
    /// Tasks whose turn came during a stall.
    pub(crate) parked: Vec<Runnable>,
    /// How many tasks were spawned here from elsewhere.
    pub(crate) roots: u32,
    main: Option<Rc<dyn Fn(Node)>>,
}

pub(crate) struct Nodes {
    states: Vec<NodeState>,
    by_name: BTreeMap<Arc<str>, Node>,
    pub(crate) stalls: Vec<(Node, Range<Instant>)>,
    /// The tasks of crashed nodes. They are kept until teardown, because a real crash runs no
    /// destructors.
    pub(crate) dead: Vec<Runnable>,
}

impl Nodes {
    pub(crate) fn new() -> Self {
        let mut nodes = Nodes {
            states: Vec::with_capacity(4),
            by_name: BTreeMap::new(),
            stalls: Vec::new(),
            dead: Vec::new(),
        };
        nodes.add("main".into());
        nodes
    }

    fn add(&mut self, name: Arc<str>) -> Node {
        let node = Node(self.states.len() as u32);
        self.by_name.entry(name.clone()).or_insert(node);
        self.states.push(NodeState {
            name,
            up: true,
            stalled_until: Instant::START,
            longest_stall: None,
            has_stalled: false,
            parked: Vec::new(),
            roots: 0,
            main: None,
        });
        node
    }

    /// Removes and returns the tasks that are parked because their node stalled or crashed.
    pub(crate) fn release_tasks(&mut self) -> Vec<Runnable> {
        let mut tasks = mem::take(&mut self.dead);
        self.states.iter_mut().for_each(|state| tasks.append(&mut state.parked));
        tasks
    }

    pub(crate) fn take_mains(&mut self) -> Vec<Rc<dyn Fn(Node)>> {
        self.states.iter_mut().filter_map(|state| state.main.take()).collect()
    }
}

impl std::ops::Index<Node> for Nodes {
    type Output = NodeState;

    fn index(&self, node: Node) -> &NodeState {
        &self.states[node.index()]
    }
}

impl std::ops::IndexMut<Node> for Nodes {
    fn index_mut(&mut self, node: Node) -> &mut NodeState {
        &mut self.states[node.index()]
    }
}

impl Node {
    pub(crate) const MAIN: Node = Node(0);

    /// Adds a node with no tasks. A name that is taken ends the run with a finding.
    #[track_caller]
    pub fn new(name: impl AsRef<str>) -> Node {
        let name = name.as_ref();
        if Node::find(name).is_some() {
            let site = Location::caller();
            Finding::unsupported(format!("two nodes are named \"{name}\" ({site})")).fail();
        }
        world::with(|world| world.nodes.add(name.into()))
    }

    /// Adds a node that runs `main` now, and again after each [`restart`](Node::restart).
    #[track_caller]
    pub fn start<F: Future + 'static>(name: impl AsRef<str>, main: impl Fn() -> F + 'static) -> Node
    where
        F::Output: crate::Termination,
    {
        let (node, site, main) = (Node::new(name), Location::caller(), Rc::new(main));
        let start = move |node| {
            let main = main.clone();
            spawn_on(node, site, async move { crate::finding::conclude(main().await) });
        };
        start(node);
        world::with(|world| world.nodes[node].main = Some(Rc::new(start)));
        node
    }

    /// The node of the running task.
    #[track_caller]
    pub fn current() -> Node {
        world::with(|world| world.node)
    }

    /// The node with this name.
    #[track_caller]
    pub fn find(name: &str) -> Option<Node> {
        world::with(|world| world.nodes.by_name.get(name).copied())
    }

    /// The node's name, which is also its host name.
    pub fn name(self) -> Arc<str> {
        world::with(|world| world.nodes[self].name.clone())
    }

    /// The node's place in order of creation; `main` is 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Starts a task on this node.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(self, future: F) -> JoinHandle<F::Output> {
        spawn_on(self, Location::caller(), future)
    }

    /// Runs none of the node's tasks for `duration`, while time passes and input queues up.
    pub fn stall(self, duration: Duration) {
        world::with(|world| stall(world, self, duration));
    }

    /// Lets the seed stall this node between any two turns, for up to `longest`.
    /// Zero switches that off again.
    pub fn allow_stalls(self, longest: Duration) {
        let longest = Some(longest).filter(|longest| !longest.is_zero());
        world::with(|world| world.nodes[self].longest_stall = longest);
    }

    /// Whether the node has not crashed, or has restarted since.
    pub fn is_up(self) -> bool {
        world::with(|world| world.nodes[self].up)
    }

    /// Stops the node's tasks for good. Their destructors run only when the run is over.
    pub fn crash(self) {
        self.halt(EventKind::Crash);
    }

    /// Like [`crash`](Node::crash), for a program that has exited: diagrams do not mark it.
    pub fn stop(self) {
        self.halt(EventKind::Exit);
    }

    fn halt(self, event: EventKind) {
        if !self.is_up() {
            return;
        }
        let (joiners, hooks) = world::with(|world| {
            world.trace.mix(&[1, self.0.into()]);
            world.record_on(self, |_| event);
            let now = world::now();
            let state = &mut world.nodes[self];
            state.up = false;
            if mem::replace(&mut state.stalled_until, now) > now {
                for (_, stall) in world.nodes.stalls.iter_mut().filter(|stall| stall.0 == self) {
                    stall.end = stall.end.min(now);
                }
            }
            (world.tasks.crash(self), world.crash_hooks.clone())
        });
        hooks.iter().for_each(|hook| hook(self));
        joiners.into_iter().for_each(std::task::Waker::wake);
    }

    /// Crashes the node if it is up, then brings it back and runs its `main`, if it has one.
    pub fn restart(self) {
        self.crash();
        let main = world::with(|world| {
            world.trace.mix(&[2, self.0.into()]);
            world.record_on(self, |_| EventKind::Restart);
            world.nodes[self].up = true;
            world.nodes[self].main.clone()
        });
        if let Some(main) = main {
            main(self);
        }
    }
}

pub(crate) fn stall(world: &mut World, node: Node, duration: Duration) {
    let now = world::now();
    let until = now + duration;
    world.trace.mix(&[3, node.0.into(), until.nanos()]);
    world.record_on(node, |_| EventKind::Stall { duration });
    world.nodes.stalls.push((node, now..until));
    if until > world.nodes[node].stalled_until {
        world.nodes[node].stalled_until = until;
        world.timers.insert(until, Action::Resume(node));
    }
}

pub(crate) fn resume(world: &mut World, node: Node) {
    if world.nodes[node].stalled_until <= world::now() {
        for runnable in mem::take(&mut world.nodes[node].parked) {
            wake::enqueue(world, runnable);
        }
    }
}
