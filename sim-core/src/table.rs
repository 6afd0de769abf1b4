//! The table of live tasks.

use std::borrow::Cow;
use std::panic::Location;
use std::task::Waker;

use slab::Slab;

use crate::Node;
use crate::node::Nodes;

/// A hang report lists this many tasks at most.
const LISTED_TASKS: usize = 50;

pub(crate) struct Task {
    /// Counts spawns; unlike the slot, it is never reused.
    pub(crate) serial: u64,
    pub(crate) node: Node,
    /// How often the task has become ready.
    pub(crate) turns: u64,
    pub(crate) aborted: bool,
    pub(crate) crashed: bool,
    /// Whether this is an internal task of the simulator, which hang reports leave out.
    pub(crate) unlisted: bool,
    pub(crate) site: &'static Location<'static>,
    pub(crate) label: Option<Cow<'static, str>>,
    /// "2.1" is the first child of its node's second task. Unlike a serial, it survives changes
    /// elsewhere in the run. Empty in runs that name nothing.
    pub(crate) path: String,
    children: u32,
    /// Its index in its node's list, unless it has crashed.
    place: usize,
    /// Keeps the task alive, so that a hang can list it and teardown can drop it.
    pub(crate) waker: Waker,
    /// The waker of the `JoinHandle`, which is woken if the task's node crashes.
    pub(crate) joiner: Option<Waker>,
}

pub(crate) struct Tasks {
    slab: Slab<Task>,
    /// By node, the slots of the tasks that have not crashed.
    by_node: Vec<Vec<usize>>,
    spawned: u64,
    named: bool,
}

impl Tasks {
    pub(crate) fn new(named: bool) -> Self {
        Tasks { slab: Slab::new(), by_node: Vec::new(), spawned: 0, named }
    }

    /// Adds a task and returns its slot.
    pub(crate) fn insert(
        &mut self,
        nodes: &mut Nodes,
        node: Node,
        parent: Option<usize>,
        site: &'static Location<'static>,
    ) -> usize {
        self.spawned += 1;
        let path = if self.named { self.next_path(nodes, node, parent) } else { String::new() };
        if self.by_node.len() <= node.index() {
            self.by_node.resize_with(node.index() + 1, Vec::new);
        }
        let slots = &mut self.by_node[node.index()];
        let place = slots.len();
        if nodes[node].up {
            slots.push(self.slab.vacant_key());
        }
        self.slab.insert(Task {
            serial: self.spawned,
            node,
            turns: 0,
            aborted: false,
            crashed: !nodes[node].up,
            unlisted: false,
            site,
            label: None,
            path,
            children: 0,
            place,
            waker: Waker::noop().clone(),
            joiner: None,
        })
    }

    fn next_path(&mut self, nodes: &mut Nodes, node: Node, parent: Option<usize>) -> String {
        /// Tasks that each spawn their successor would otherwise grow names without end.
        const LONGEST_PATH: usize = 64;
        let parent = parent.and_then(|slot| self.slab.get_mut(slot));
        match parent.filter(|parent| parent.node == node && parent.path.len() < LONGEST_PATH) {
            Some(parent) => {
                parent.children += 1;
                format!("{}.{}", parent.path, parent.children)
            }
            None => {
                nodes[node].roots += 1;
                nodes[node].roots.to_string()
            }
        }
    }

    pub(crate) fn get(&self, slot: usize) -> Option<&Task> {
        self.slab.get(slot)
    }

    /// The task in `slot`, unless it has ended and the slot has been reused.
    pub(crate) fn live(&mut self, slot: usize, serial: u64) -> Option<&mut Task> {
        self.slab.get_mut(slot).filter(|task| task.serial == serial)
    }

    pub(crate) fn remove(&mut self, slot: usize) -> Task {
        let task = self.slab.remove(slot);
        if !task.crashed {
            let slots = &mut self.by_node[task.node.index()];
            slots.swap_remove(task.place);
            if let Some(&moved) = slots.get(task.place) {
                self.slab[moved].place = task.place;
            }
        }
        task
    }

    /// Marks the tasks of `node` as crashed, and returns the wakers of those who await them.
    pub(crate) fn crash(&mut self, node: Node) -> Vec<Waker> {
        let mut slots = self.by_node.get_mut(node.index()).map(std::mem::take).unwrap_or_default();
        slots.sort_unstable();
        let joiners = slots.into_iter().filter_map(|slot| {
            let task = &mut self.slab[slot];
            task.crashed = true;
            task.joiner.take()
        });
        joiners.collect()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.slab.iter_mut().map(|(_, task)| task)
    }

    /// The tasks that could still run, in spawn order.
    pub(crate) fn running(&self) -> Vec<&Task> {
        let tasks = self.slab.iter().map(|(_, task)| task);
        let mut tasks: Vec<_> = tasks.filter(|task| !task.crashed).collect();
        tasks.sort_by_key(|task| task.serial);
        tasks
    }

    /// A line for each task that is waiting. Labelled tasks are listed first.
    pub(crate) fn waiting(&self, nodes: &Nodes) -> Vec<String> {
        let mut tasks = self.running();
        tasks.retain(|task| !task.unlisted);
        tasks.sort_by_key(|task| task.label.is_none());
        let listed = tasks.iter().take(LISTED_TASKS);
        let mut lines: Vec<_> =
            listed.map(|task| format!("waiting: {}", task.describe(nodes))).collect();
        if tasks.len() > LISTED_TASKS {
            lines.push(format!("waiting: {} more tasks", tasks.len() - LISTED_TASKS));
        }
        lines
    }
}

impl std::ops::Index<usize> for Tasks {
    type Output = Task;

    fn index(&self, slot: usize) -> &Task {
        &self.slab[slot]
    }
}

impl std::ops::IndexMut<usize> for Tasks {
    fn index_mut(&mut self, slot: usize) -> &mut Task {
        &mut self.slab[slot]
    }
}

impl Task {
    /// What a departure calls this task.
    pub(crate) fn target(&self, nodes: &Nodes) -> String {
        format!("{} task {}", nodes[self.node].name, self.path)
    }

    /// Where the task comes from, in the user's terms.
    pub(crate) fn origin(&self) -> String {
        let (file, line) = (self.site.file(), self.site.line());
        match &self.label {
            Some(label) => format!("\"{label}\", spawned at {file}:{line}"),
            None => format!("spawned at {file}:{line}"),
        }
    }

    pub(crate) fn describe(&self, nodes: &Nodes) -> String {
        format!("a task on {}, {}", nodes[self.node].name, self.origin())
    }
}
