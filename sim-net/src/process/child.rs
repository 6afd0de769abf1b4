//! A process from its start to its end, and the handle to it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use sim_core::{Node, ext};

use super::{ExitStatus, Running, Signal, Signals, table};
use crate::connection::Connection;
use crate::listener::remember;
use crate::network::Network;
use crate::stream::Stream;
use crate::tap::Event;

/// The state of the process on one node. It is reused when the node restarts.
pub(crate) struct Life {
    pub(super) node: Node,
    pub(crate) parent: Option<Node>,
    /// The process that started it. For a service that is the one that called `start`.
    pub(super) parent_id: u32,
    /// Its process group, unless it leads its own.
    pub(super) group: Cell<Option<u32>>,
    restarts: Cell<u32>,
    status: Cell<Option<ExitStatus>>,
    signals: RefCell<Signals>,
    /// Its standard streams, which it may have closed.
    pub(super) pipes: RefCell<Vec<Rc<Connection>>>,
    waiting: RefCell<Vec<Waker>>,
}

impl Life {
    pub(super) fn new(network: &Network, node: Node, parent: Option<Node>) -> Rc<Self> {
        let starter = Running::current();
        // A parent that is not a process, such as the test body, starts each child in a new group,
        // so that a signal to the child's group cannot reach the parent.
        let inherits_group = parent.is_some_and(|it| network.member(it).process.is_some());
        let life = Rc::new(Self {
            node,
            parent,
            parent_id: starter.id(),
            group: Cell::new(inherits_group.then(|| starter.group())),
            restarts: Cell::new(0),
            status: Cell::default(),
            signals: RefCell::default(),
            pipes: RefCell::default(),
            waiting: RefCell::default(),
        });
        network.member(node).process = Some(Rc::clone(&life));
        life
    }

    pub(super) fn id(&self) -> u32 {
        table::id_of(self.node, self.restarts.get())
    }

    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.status.get()
    }

    pub(super) fn begin(&self, network: &Network, name: &Rc<str>) -> Signals {
        if self.status.take().is_some() {
            self.restarts.set(self.restarts.get() + 1);
            self.group.set(None);
        }
        self.signals.take();
        let (parent, child) = (self.parent, self.node);
        network.taps.emit(|| Event::Spawned { parent, child, name: Rc::clone(name) });
        self.signals.borrow().clone()
    }

    /// Ends the process in good order: its peers see its streams close.
    pub(super) fn exit(&self, network: &Network, status: ExitStatus) {
        if self.status().is_none() {
            self.end(network, status, false);
            self.node.stop();
        }
    }

    pub(super) fn signal(&self, network: &Network, signal: Signal) {
        if network.is_over() || self.status().is_some() {
            return;
        }
        network.taps.emit(|| Event::Signalled { child: self.node, by: Node::current(), signal });
        let signals = self.signals.borrow().clone();
        if !signals.deliver(signal) {
            self.exit(network, ExitStatus::Signal(signal.number()));
        }
    }

    pub(crate) fn crashed(&self, network: &Network) {
        self.end(network, ExitStatus::Signal(Signal::Kill.number()), true);
    }

    fn end(&self, network: &Network, status: ExitStatus, injected: bool) {
        self.status.set(Some(status));
        let (ExitStatus::Code(number) | ExitStatus::Signal(number)) = status;
        ext::observe(&[self.node.index() as u64, number as u64], &[], || {
            format!("{} ends with {status}", self.node.name())
        });
        network.close_all(self.node, injected);
        self.pipes.take().iter().for_each(Connection::flush_pipe);
        network.taps.emit(|| Event::Exited { child: self.node, status, injected });
        self.waiting.take().into_iter().for_each(Waker::wake);
    }
}

/// A handle to a process. Dropping it closes the pipes that it still holds, and leaves the process
/// running unless [`kill_on_drop`](super::Command::kill_on_drop) was set.
#[derive(Debug)]
pub struct Child {
    /// The writing end of its standard input, if that is piped.
    pub stdin: Option<Stream>,
    /// The reading end of its standard output, if that is piped.
    pub stdout: Option<Stream>,
    /// The reading end of its standard error, if that is piped.
    pub stderr: Option<Stream>,
    handle: Handle,
}

/// Separate from [`Child`], because fields cannot be moved out of a type that implements `Drop`.
struct Handle {
    network: Rc<Network>,
    life: Rc<Life>,
    kill_on_drop: bool,
}

impl Child {
    pub(super) fn new(life: Rc<Life>, pipes: [Option<Stream>; 3], kill_on_drop: bool) -> Self {
        let [stdin, stdout, stderr] = pipes;
        let handle = Handle { network: Network::current(), life, kill_on_drop };
        Self { stdin, stdout, stderr, handle }
    }

    /// The node that the process runs on.
    pub fn node(&self) -> Node {
        self.handle.life.node
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.handle.life.id()
    }

    /// Waits for the process to end. This does not close its standard input.
    pub async fn wait(&self) -> ExitStatus {
        poll_fn(|context| self.poll_wait(context)).await
    }

    /// Ready once the process has ended.
    pub fn poll_wait(&self, context: &mut Context<'_>) -> Poll<ExitStatus> {
        if let Some(status) = self.try_wait() {
            return Poll::Ready(status);
        }
        remember(&mut self.handle.life.waiting.borrow_mut(), context.waker());
        Poll::Pending
    }

    /// How the process ended, if it has.
    pub fn try_wait(&self) -> Option<ExitStatus> {
        self.handle.life.status()
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&self, signal: Signal) {
        self.handle.life.signal(&self.handle.network, signal);
    }

    /// Asks the process to end, with a signal that it may catch.
    pub fn terminate(&self) {
        self.signal(Signal::Terminate);
    }

    /// Ends the process at once.
    pub fn kill(&self) {
        self.signal(Signal::Kill);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.kill_on_drop {
            self.life.signal(&self.network, Signal::Kill);
        }
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "process {}", self.life.id())
    }
}
