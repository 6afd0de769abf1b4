//! Tool calls that run as MCP tasks, and the `tasks/*` methods.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

use futures::future::LocalBoxFuture;
use serde_json::{Map, Value, json};
use sim_core::{AbortOnDrop, Node};
use sim_net::wall_clock;

use super::catalog::text;
use super::context::{Call, failure};
use crate::Revision;
use crate::message::{RpcError, meta};
use crate::task::{self, EXTENSION, RELATED};

const LONGEST_TTL: Duration = Duration::from_secs(3600);
const POLL_MILLISECONDS: u64 = 200;

/// The tasks of a server, which its replicas share. Each runs on the node that began it.
#[derive(Default)]
pub(super) struct Tasks(RefCell<BTreeMap<String, Rc<Task>>>);

pub(super) struct Task {
    id: String,
    node: Node,
    created: SystemTime,
    updated: Cell<SystemTime>,
    ttl: Duration,
    state: RefCell<State>,
    waiters: RefCell<Vec<Waker>>,
    work: RefCell<Option<AbortOnDrop<()>>>,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<Value, RpcError>>,
    is_cancelled: bool,
    /// The open questions, by their keys.
    questions: Map<String, Value>,
    /// The keys of the questions that a `tasks/result` request is currently asking its client.
    being_asked: Vec<String>,
    answers: BTreeMap<String, Result<Value, RpcError>>,
    asked_so_far: usize,
}

/// Whether the client of `call` can follow a task.
pub(super) fn is_wanted(call: &Call) -> bool {
    match call.revision {
        Revision::V2025_11_25 => call.params["task"].is_object(),
        revision => {
            revision.is_stateless()
                && task::has_extension(&call.params["_meta"][meta::CAPABILITIES])
        }
    }
}

/// The error for a request that needs tasks, from a client that has not asked for them.
pub(super) fn not_wanted(revision: Revision) -> RpcError {
    if !revision.is_stateless() {
        return RpcError::new(RpcError::METHOD_NOT_FOUND, "this tool runs only as a task");
    }
    RpcError::new(RpcError::MISSING_CAPABILITY, format!("this needs the extension {EXTENSION}"))
        .with_data(json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}}))
}

pub(super) fn declare(capabilities: &mut Value, revision: Revision) {
    if revision.is_stateless() {
        capabilities["extensions"] = json!({EXTENSION: {}});
    } else if revision == Revision::V2025_11_25 {
        capabilities["tasks"] =
            json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    }
}

impl Tasks {
    /// Goes on with `work` in the background. Returns the task, and the answer to its call.
    pub(super) fn start(
        &self,
        call: &Call,
        work: LocalBoxFuture<'static, Result<Value, RpcError>>,
    ) -> (Rc<Task>, Value) {
        let asked = call.params["task"]["ttl"].as_u64().map(Duration::from_millis);
        let task = Rc::new(Task {
            id: call.session.instance.session_id(),
            node: Node::current(),
            created: wall_clock::now(),
            updated: wall_clock::now().into(),
            ttl: asked.map_or(LONGEST_TTL, |asked| asked.min(LONGEST_TTL)),
            state: RefCell::default(),
            waiters: RefCell::default(),
            work: RefCell::default(),
        });
        let running = Rc::downgrade(&task);
        let finish = async move {
            let outcome = work.await;
            running.upgrade().inspect(|task| task.change(|state| state.outcome = Some(outcome)));
        };
        task.work.replace(Some(sim_core::spawn(finish).named("task").abort_on_drop()));
        self.0.borrow_mut().insert(task.id.clone(), task.clone());
        let mut about = task.describe(call.revision);
        if call.revision.is_stateless() {
            about["resultType"] = "task".into();
            return (task, about);
        }
        (task, json!({"task": about}))
    }

    /// Fails the tasks that were running on `node`, which has crashed.
    pub(super) fn lose(&self, node: Node) {
        for task in self.0.borrow().values().filter(|task| task.node == node) {
            task.change(|state| {
                _ = state.outcome.get_or_insert(Err(RpcError::internal("its server crashed")))
            });
        }
    }

    pub(super) async fn answer(&self, call: &Call) -> Result<Value, RpcError> {
        let (revision, is_stateless) = (call.revision, call.revision.is_stateless());
        let has_method = match &*call.method {
            "tasks/get" | "tasks/cancel" => revision >= Revision::V2025_11_25,
            "tasks/result" | "tasks/list" => revision == Revision::V2025_11_25,
            method => method == "tasks/update" && is_stateless,
        };
        if !has_method {
            return Err(RpcError::method_not_found(&call.method));
        }
        if is_stateless && !is_wanted(call) {
            return Err(not_wanted(revision));
        }
        // A task that still runs is kept, so that whoever waits for it hears its end.
        let is_kept = |task: &Task| task.created + task.ttl > wall_clock::now() || !task.is_over();
        self.0.borrow_mut().retain(|_, task| is_kept(task));
        if call.method == "tasks/list" {
            let all = Vec::from_iter(self.0.borrow().values().map(|task| task.describe(revision)));
            let has_cursor = call.params.get("cursor").is_some();
            return if has_cursor {
                Err(RpcError::invalid_params("unknown cursor"))
            } else {
                Ok(json!({"tasks": all}))
            };
        }
        let task = self.0.borrow().get(text(&call.params, "taskId")?).cloned();
        let task = task.ok_or_else(|| RpcError::invalid_params("no task has this id"))?;
        match &*call.method {
            "tasks/get" => Ok(task.describe(revision)),
            "tasks/result" => task.result(call).await,
            "tasks/update" => {
                for (key, answer) in call.params["inputResponses"].as_object().into_iter().flatten()
                {
                    task.take_answer(key, Ok(answer.clone()));
                }
                Ok(json!({}))
            }
            _ if task.is_over() && !is_stateless => {
                Err(RpcError::invalid_params("the task has ended"))
            }
            _ => {
                task.cancel();
                Ok(if is_stateless { json!({}) } else { task.describe(revision) })
            }
        }
    }
}

impl Task {
    fn is_over(&self) -> bool {
        self.state.borrow().outcome.is_some()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        if !self.is_over() {
            change(&mut self.state.borrow_mut());
            self.updated.set(wall_clock::now());
            self.waiters.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Waits until `take` finds something. Any number may wait at once.
    async fn when<T>(&self, take: impl Fn(&mut State) -> Option<T>) -> T {
        poll_fn(|context| {
            let found = take(&mut self.state.borrow_mut());
            self.waiters.borrow_mut().extend(found.is_none().then(|| context.waker().clone()));
            found.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn cancel(&self) {
        let cancelled = Err(RpcError::internal("the task was cancelled"));
        self.change(|state| (state.is_cancelled, state.outcome) = (true, Some(cancelled)));
        self.work.take();
    }

    pub(super) async fn ask(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        let key = format!("question-{}", self.state.borrow().asked_so_far + 1);
        self.change(|state| {
            state.asked_so_far += 1;
            state.questions.insert(key.clone(), json!({"method": method, "params": params}));
        });
        self.when(|state| state.answers.remove(&key)).await
    }

    fn take_answer(&self, key: &str, answer: Result<Value, RpcError>) {
        self.change(|state| {
            if state.questions.remove(key).is_some() {
                state.answers.insert(key.into(), answer);
            }
        });
    }

    /// Waits for the end, and meanwhile puts the task's questions to the client of `call`.
    async fn result(&self, call: &Call) -> Result<Value, RpcError> {
        /// Lets another waiter ask, if this one is cancelled first.
        struct Turn<'a>(&'a Task, String);
        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                self.0.state.borrow_mut().being_asked.retain(|key| *key != self.1);
                self.0.waiters.take().into_iter().for_each(Waker::wake);
            }
        }
        let related = json!({"taskId": self.id});
        loop {
            let next = self.when(|state| {
                let unasked =
                    state.questions.iter().find(|(key, _)| !state.being_asked.contains(key));
                state
                    .outcome
                    .clone()
                    .map(Ok)
                    .or(unasked.map(|(key, it)| Err((key.clone(), it.clone()))))
            });
            let (key, mut question) = match next.await {
                Ok(outcome) => {
                    let mut result = outcome?;
                    meta::set(&mut result, RELATED, related);
                    return Ok(result);
                }
                Err(question) => question,
            };
            self.state.borrow_mut().being_asked.push(key.clone());
            let (turn, mut params) = (Turn(self, key), question["params"].take());
            meta::set(&mut params, RELATED, related.clone());
            let method = question["method"].as_str().unwrap_or_default();
            let answer = call.session.request(call.responder.route(), method, params).await;
            self.take_answer(&turn.1, answer.map_err(|error| failure(method, &error)));
        }
    }

    fn describe(&self, revision: Revision) -> Value {
        let (state, is_stateless) = (self.state.borrow(), revision.is_stateless());
        let (status, detail) = match &state.outcome {
            Some(_) if state.is_cancelled => ("cancelled", None),
            Some(Ok(result)) if result["isError"] == true && !is_stateless => ("failed", None),
            Some(Ok(result)) => ("completed", Some(("result", result.clone()))),
            Some(Err(error)) => ("failed", Some(("error", json!(error)))),
            None if state.questions.is_empty() => ("working", None),
            None => ("input_required", Some(("inputRequests", state.questions.clone().into()))),
        };
        let date = |time| humantime::format_rfc3339_millis(time).to_string();
        let [ttl, interval] =
            if is_stateless { ["ttlMs", "pollIntervalMs"] } else { ["ttl", "pollInterval"] };
        let mut about = json!({
            "taskId": self.id,
            "status": status,
            "createdAt": date(self.created),
            "lastUpdatedAt": date(self.updated.get()),
            ttl: self.ttl.as_millis() as u64,
            interval: POLL_MILLISECONDS,
        });
        if let Some((name, value)) = detail.filter(|_| is_stateless) {
            about[name] = value;
        }
        about
    }
}
