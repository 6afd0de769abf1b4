//! Follows a task to its result.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join3;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sim_core::time::sleep;

use super::Error;
use super::call::Attempt;
use super::negotiate::Agreement;
use super::state::State;
use crate::message::meta;
use crate::task;

const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

/// How a client waits for a task in 2025-11-25. The extension of 2026-07-28 has only polling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TaskWait {
    /// It polls, and asks for the result once the task has ended or needs input.
    #[default]
    Poll,
    /// It asks for the result at once.
    Result,
    /// It asks for the result twice at once, and polls too.
    TwoWaiters,
}

impl TaskWait {
    pub(super) fn is_usual(&self) -> bool {
        *self == TaskWait::default()
    }
}

/// An MCP task whose result the client awaits. Dropping this before the task ends cancels the task.
struct RunningTask {
    state: Rc<State>,
    /// The session that created the task. The server may not know the task in any other session.
    agreement: Agreement,
    id: Value,
    interval: Duration,
    is_over: bool,
}

impl Attempt<'_> {
    pub(super) async fn call_as_task(
        &self,
        method: &str,
        mut params: Value,
    ) -> Result<Value, Error> {
        let server = self.state.current.borrow().server.clone();
        if task::takes_tool_calls(&server["capabilities"])
            && !self.state.current.borrow().revision.is_stateless()
        {
            meta::object(&mut params).entry("task").or_insert(json!({}));
        }
        let answer = self.call(method, params).await?;
        let Some(about) = task::created(&answer) else { return Ok(answer) };
        let asked = about["pollInterval"].as_u64().or(about["pollIntervalMs"].as_u64());
        let mut task = RunningTask {
            state: self.state.clone(),
            agreement: self.state.current.borrow().clone(),
            id: about["taskId"].clone(),
            interval: asked.map_or(USUAL_INTERVAL, Duration::from_millis).max(SHORTEST_INTERVAL),
            is_over: false,
        };
        let quiet = Attempt { on_progress: None, ..*self };
        let outcome = match task.agreement.revision.is_stateless() {
            true => task.poll_with_input(&quiet).await,
            false => task.wait(&quiet).await,
        };
        task.is_over = matches!(outcome, Ok(_) | Err(Error::Rpc(_)));
        outcome
    }
}

impl RunningTask {
    async fn ask(
        &self,
        attempt: &Attempt<'_>,
        method: &str,
        mut params: Value,
    ) -> Result<Value, Error> {
        params["taskId"] = self.id.clone();
        match self.agreement.revision.is_stateless() {
            true => attempt.request(method, &params).await,
            false => attempt.send_in(&self.agreement, method, &params).await,
        }
    }

    /// Polls `tasks/get` until the status is not `working`, and returns that result.
    async fn poll(&self, attempt: &Attempt<'_>) -> Result<Value, Error> {
        loop {
            let about = self.ask(attempt, "tasks/get", json!({})).await?;
            if about["status"] != "working" {
                return Ok(about);
            }
            attempt.deadline.bound(sleep(self.interval)).await?;
        }
    }

    async fn wait(&self, attempt: &Attempt<'_>) -> Result<Value, Error> {
        let result = || self.ask(attempt, "tasks/result", json!({}));
        match self.state.settings.habits.task_wait {
            TaskWait::Poll => self.poll(attempt).await.map(drop)?,
            TaskWait::Result => {}
            TaskWait::TwoWaiters => {
                return Ok(try_join3(result(), result(), self.poll(attempt)).await?.0);
            }
        }
        result().await
    }

    async fn poll_with_input(&self, attempt: &Attempt<'_>) -> Result<Value, Error> {
        let mut answered = BTreeSet::new();
        loop {
            let mut about = self.poll(attempt).await?;
            match about["status"].as_str() {
                Some("completed") => return Ok(about["result"].take()),
                Some("input_required") => {}
                status => {
                    let ended = Error::Protocol(format!("the task ended as {status:?}"));
                    return Err(
                        serde_json::from_value(about["error"].take()).map_or(ended, Error::Rpc)
                    );
                }
            }
            // A question may still be listed after its answer was accepted.
            let questions = meta::object(&mut about["inputRequests"]);
            questions.retain(|key, _| answered.insert(key.clone()));
            if !questions.is_empty() {
                let answers =
                    attempt.deadline.bound(attempt.inputs(&about["inputRequests"])).await??;
                self.ask(attempt, "tasks/update", json!({"inputResponses": answers})).await?;
            }
            attempt.deadline.bound(sleep(self.interval)).await?;
        }
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        let can_cancel = self.agreement.revision.is_stateless()
            || self.agreement.server["capabilities"]["tasks"].get("cancel").is_some();
        if self.is_over || !can_cancel || !sim_core::ext::is_running() {
            return;
        }
        let (state, agreement, id) = (self.state.clone(), self.agreement.clone(), self.id.take());
        self.state.node.spawn(async move {
            let attempt = Attempt { is_task: true, ..Attempt::new(&state) };
            let params = json!({"taskId": id});
            // The task may have ended meanwhile.
            state.while_open(attempt.send_in(&agreement, "tasks/cancel", &params)).await.ok();
        });
    }
}
