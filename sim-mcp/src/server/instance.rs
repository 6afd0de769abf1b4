//! The state of one start of a server.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use futures::AsyncWriteExt;
use futures::lock::Mutex;
use sim_core::{Node, Rng};

use super::Server;
use super::listen::Listeners;
use super::session::Session;

/// Counts things by the tokens that they hold.
#[derive(Default)]
pub(super) struct Gauge(Rc<()>);

impl Gauge {
    pub(super) fn token(&self) -> Rc<()> {
        self.0.clone()
    }

    pub(super) fn count(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}

pub(super) struct Instance {
    pub(super) server: Server,
    /// The live sessions by id. Their transports own them.
    pub(super) sessions: RefCell<BTreeMap<String, Weak<Session>>>,
    pub(super) listeners: Listeners,
    pub(super) streams: Gauge,
    pub(super) handlers: Gauge,
    /// Present if the server is a process.
    stderr: Option<Mutex<sim_net::Stream>>,
    random: RefCell<Rng>,
}

impl Instance {
    pub(super) fn start(server: Server, stderr: Option<sim_net::Stream>) -> Rc<Self> {
        let instance = Rc::new(Self {
            server,
            sessions: RefCell::default(),
            listeners: Listeners::default(),
            streams: Gauge::default(),
            handlers: Gauge::default(),
            stderr: stderr.map(Mutex::new),
            random: RefCell::new(Rng::new("session ids")),
        });
        instance.server.handle.attach(Node::current(), &instance);
        instance
    }

    /// Waits while the pipe is full, as a real process does.
    pub(super) async fn write_stderr(&self, line: &str) {
        if let Some(stderr) = &self.stderr {
            // A log that nobody listens to fails nothing.
            let _ = stderr.lock().await.write_all(format!("{line}\n").as_bytes()).await;
        }
    }

    pub(super) fn session_id(&self) -> String {
        let mut random = self.random.borrow_mut();
        format!("{:016x}{:016x}", random.next_u64(), random.next_u64())
    }

    pub(super) fn live_sessions(&self) -> Vec<Rc<Session>> {
        self.sessions.borrow().values().filter_map(Weak::upgrade).collect()
    }
}
