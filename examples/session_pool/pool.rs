//! The code under test: a host's MCP sessions, for many workspaces.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::channel::{mpsc, oneshot};
use futures::future::{AbortHandle, Abortable, join_all};
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use sim_core::spawn;
use sim_core::time::{Duration, sleep, timeout};
use sim_mcp::client::{self, Builder, Client, Endpoint};
use sim_mcp::{Revision, Transport};

pub(crate) const START_UP_LIMIT: usize = 2;
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an old generation's tools may go on, so that few are cut off half done.
const GRACE: Duration = Duration::from_secs(1);

/// The mutants. Each is a line or two below.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mistake {
    RetriesTimeout,
    DropsSessionOnTimeout,
    LetsStartUpRun,
    KeepsLateResult,
    FreesSlotEarly,
    KeepsFailedTask,
    ClosesInTurn,
}

#[derive(Default)]
pub(crate) struct Settings {
    /// In seconds, as the user wrote it.
    pub(crate) call_timeout: &'static str,
    pub(crate) client: Builder,
    pub(crate) mistake: Option<Mistake>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    workspace: &'static str,
    generation: u64,
    server: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Error {
    Client(client::Error),
    /// The key's generation is over, or it has no session.
    Gone,
    Unlisted,
}

struct StartUp {
    key: Key,
    endpoint: Endpoint,
    done: oneshot::Sender<Result<Key, Error>>,
}

pub(crate) struct Pool {
    settings: Settings,
    queue: mpsc::UnboundedSender<StartUp>,
    generations: RefCell<BTreeMap<&'static str, u64>>,
    tasks: RefCell<BTreeMap<Key, AbortHandle>>,
    sessions: RefCell<BTreeMap<Key, Client>>,
    pub(crate) cache: RefCell<BTreeMap<(Key, String), Vec<String>>>,
}

impl Pool {
    pub(crate) fn new(settings: Settings) -> Rc<Pool> {
        let (queue, queued) = mpsc::unbounded();
        let (generations, tasks, sessions, cache) = Default::default();
        let pool = Rc::new(Pool { settings, queue, generations, tasks, sessions, cache });
        let this = pool.clone();
        spawn(queued.for_each_concurrent(START_UP_LIMIT, move |next| this.clone().admit(next)));
        pool
    }

    fn makes(&self, mistake: Mistake) -> bool {
        self.settings.mistake == Some(mistake)
    }

    fn is_current(&self, key: &Key) -> bool {
        !self.queue.is_closed() && self.generations.borrow()[key.workspace] == key.generation
    }

    /// How many start-up tasks the pool holds.
    pub(crate) fn tasks(&self) -> usize {
        self.tasks.borrow().len()
    }

    /// Queues a server's start-up, which goes on whether or not the result is awaited.
    pub(crate) fn start(
        &self,
        workspace: &'static str,
        server: &str,
        endpoint: Endpoint,
    ) -> impl Future<Output = Result<Key, Error>> + use<> {
        let generation = *self.generations.borrow_mut().entry(workspace).or_default();
        let key = Key { workspace, generation, server: server.to_owned() };
        let (done, result) = oneshot::channel();
        let _ = self.queue.unbounded_send(StartUp { key, endpoint, done });
        result.map(|result| result.unwrap_or(Err(Error::Gone)))
    }

    /// Spawns a start-up task, and holds one of the slots until it ends.
    async fn admit(self: Rc<Self>, StartUp { key, endpoint, done }: StartUp) {
        if !self.is_current(&key) {
            return;
        }
        let (pool, (handle, registration)) = (self.clone(), AbortHandle::new_pair());
        self.tasks.borrow_mut().insert(key.clone(), handle);
        let task = spawn(async move {
            let result = Abortable::new(pool.connect(endpoint), registration).await;
            let result = result.map_or(Err(Error::Gone), |result| result.map_err(Error::Client));
            if result.is_ok() || !pool.makes(Mistake::KeepsFailedTask) {
                pool.tasks.borrow_mut().remove(&key);
            }
            let _ = done.send(result.map(|client| {
                pool.sessions.borrow_mut().insert(key.clone(), client);
                key
            }));
        });
        if self.makes(Mistake::FreesSlotEarly) {
            let _ = timeout(Duration::from_millis(10), task).await;
        } else {
            let _ = task.await;
        }
    }

    async fn connect(&self, endpoint: Endpoint) -> Result<Client, client::Error> {
        let options = self.settings.client.clone().revision(Revision::V2025_11_25);
        let over = |transport| options.clone().transport(transport).connect(endpoint.clone());
        match over(Transport::StreamableHttp).await {
            Err(client::Error::Status { status: 405, .. }) => over(Transport::HttpSse).await,
            result => result,
        }
    }

    /// Uses a session on behalf of its generation.
    pub(crate) async fn with_session<T>(
        &self,
        key: &Key,
        work: impl AsyncFnOnce(&Client) -> Result<T, client::Error>,
    ) -> Result<T, Error> {
        let client = self.sessions.borrow().get(key).cloned().ok_or(Error::Gone)?;
        let result = work(&client).await;
        if !self.is_current(key) && !self.makes(Mistake::KeepsLateResult) {
            return Err(Error::Gone);
        }
        result.map_err(Error::Client)
    }

    pub(crate) async fn call(&self, key: &Key, tool: &str) -> Result<Value, Error> {
        let limit = self.call_timeout();
        let call = async |client: &Client| client.call_tool(tool, json!({})).timeout(limit).await;
        let result = self.with_session(key, call).await;
        if let Err(Error::Client(client::Error::Timeout(_))) = result {
            match self.settings.mistake {
                Some(Mistake::RetriesTimeout) => return self.with_session(key, call).await,
                Some(Mistake::DropsSessionOnTimeout) => {
                    drop(self.sessions.borrow_mut().remove(key))
                }
                _ => {}
            }
        }
        result
    }

    fn call_timeout(&self) -> Option<Duration> {
        let seconds = self.settings.call_timeout.parse().ok();
        let valid = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Some(valid.unwrap_or(DEFAULT_TIMEOUT)).filter(|timeout| !timeout.is_zero())
    }

    /// Begins a workspace's next generation, and ends all that belongs to the last.
    pub(crate) async fn advance(&self, workspace: &'static str) {
        *self.generations.borrow_mut().entry(workspace).or_default() += 1;
        let sessions = self.retire();
        sleep(GRACE).await;
        self.close(sessions).await;
    }

    pub(crate) async fn shut_down(&self) {
        self.queue.close_channel();
        self.close(self.retire()).await;
    }

    /// Cancels and forgets what is no longer current, and returns its sessions.
    fn retire(&self) -> Vec<Client> {
        for (key, task) in self.tasks.borrow().iter() {
            if !self.is_current(key) && !self.makes(Mistake::LetsStartUpRun) {
                task.abort();
            }
        }
        self.cache.borrow_mut().retain(|(key, _), _| self.is_current(key));
        let mut sessions = self.sessions.borrow_mut();
        sessions.extract_if(.., |key, _| !self.is_current(key)).map(|(_, client)| client).collect()
    }

    async fn close(&self, sessions: Vec<Client>) {
        if self.makes(Mistake::ClosesInTurn) {
            for client in &sessions {
                let _ = client.close().await;
            }
        } else {
            join_all(sessions.iter().map(Client::close)).await;
        }
    }
}
