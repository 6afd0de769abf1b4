//! The calls that check, once the faults are over, that everything works again.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use sim_core::Node;
use sim_core::time::sleep;

use super::Example;
use super::call::Attempt;
use super::deploy::Stage;
use super::script::Script;
use crate::check::{NotedCall, Purpose, Reliability, tag};
use crate::client::Endpoint;
use crate::client::provoke::{abandon_upload, provoke, read_after_cancel};
use crate::workload::{Action, Step, Workload};

/// How often a probe is tried. The first try may hit a dead session, and the second a proxy's dead
/// connection.
const PROBES: usize = 4;
/// The waits before a failed call is tried again. They outlast a handler that is still cleaning up,
/// a limit of calls a minute, and a circuit breaker or the lease on a lock.
const RETRY_WAITS: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(65), Duration::from_secs(600)];

impl Script {
    /// Makes one call that shows whether the server can be reached, on new sessions if need be. The
    /// client stays connected if it can.
    pub(super) async fn probe(self: Rc<Self>) {
        let harness = &self.stage.harness;
        let list = Action::Request { method: "tools/list".into(), params: Value::Null };
        let usual = if harness.examples.is_empty() { Action::Echo } else { list };
        let probe = Step::from(harness.probe.clone().unwrap_or(usual));
        for round in 1..=PROBES {
            let is_afresh = round == PROBES;
            let Some(attempt) = self.attempt(&probe).await else { return };
            let attempt = Attempt { is_afresh, ..attempt };
            if let Ok(channel) = self.connection(is_afresh).await
                && attempt.make(&self, channel).await.1
            {
                return;
            }
            self.close().await;
            sleep(Duration::from_secs(1)).await;
            self.stage.settle().await;
        }
    }

    pub(super) async fn probe_and_close(self: Rc<Self>) {
        self.clone().probe().await;
        self.close().await;
    }

    /// Calls the catalogue on the session that met the faults, and closes. The first client calls
    /// all of it, and each other client what it called before.
    pub(super) async fn recheck_old_session(self: Rc<Self>) {
        let harness = &self.stage.harness;
        let was_called = |example: &Example| {
            let mut called = self.steps.iter().filter_map(|(_, step)| harness.find(&step.action));
            called.any(|called| std::ptr::eq(called, example))
        };
        self.recheck(false, |example| self.number == 1 || was_called(example)).await;
    }

    /// Calls the catalogue on a session that met no fault, and closes.
    pub(super) async fn recheck_new_session(self: Rc<Self>) {
        self.connection(false).await.ok();
        self.recheck(true, |_| true).await;
    }

    async fn recheck(&self, is_new_session: bool, is_wanted: impl Fn(&Example) -> bool) {
        let examples = self.stage.harness.examples.iter().enumerate();
        let steps = examples
            .filter(|(_, example)| example.reliability() != Reliability::Broken)
            .filter(|(_, example)| is_wanted(example))
            .flat_map(|(index, example)| {
                // Call once for each known result, so that the checker compares them all.
                let times = if is_new_session { 1 } else { example.known_answers().len().max(1) };
                std::iter::repeat_n(Step::from(Action::Example(index)), times)
            });
        for step in steps.collect::<Vec<_>>() {
            if !self.is_connected() || !self.works_with_retries(&step, is_new_session).await {
                break;
            }
        }
        self.close().await;
    }

    /// Makes the call of `step`, and retries after each of [`RETRY_WAITS`] that is within the
    /// checker's patience. Returns whether a try worked.
    async fn works_with_retries(&self, step: &Step, is_new_session: bool) -> bool {
        let patience = self.stage.harness.checker.bound();
        let mut waits = RETRY_WAITS.into_iter().filter(|wait| *wait <= patience);
        loop {
            let wait = waits.next();
            let is_last_try = wait.is_none();
            // If the call's creator failed, the creator's own recheck reports that.
            let Some(attempt) = self.attempt(step).await else { return true };
            let attempt = Attempt {
                purpose: Purpose::Recheck { is_last_try },
                is_afresh: is_new_session && is_last_try,
                ..attempt
            };
            let Ok(channel) = self.connection(false).await else { return false };
            match (attempt.make(self, channel).await.1, wait) {
                (false, Some(wait)) => sleep(wait).await,
                (works, _) => return works,
            }
        }
    }
}

impl Stage {
    /// A token that has expired and one for another audience, if they `are_wanted` and can be sent.
    fn bad_tokens(&self, are_wanted: bool) -> Vec<String> {
        const DAY: Duration = Duration::from_secs(86_400);
        let authority = crate::auth::authority::current().filter(|_| are_wanted);
        let Some((authority, url)) = authority.zip(self.front.url()) else { return Vec::new() };
        let mut authority = authority.borrow_mut();
        // Copy the claims of an issued token, so that each bad token has exactly one flaw.
        let good = authority.access_tokens.values().next().map(|token| token.claims.clone());
        let good = good.unwrap_or_default();
        let (audience, scope) =
            (good["aud"].as_str().unwrap_or(url), good["scope"].as_str().unwrap_or_default());
        let flawed = [(audience, DAY), (crate::auth::authority::FOREIGN_AUDIENCE, Duration::ZERO)];
        flawed.map(|(audience, age)| authority.mint("provoker", audience, scope, age)).into()
    }

    /// Runs an extra client that sends invalid requests, to test rules that valid calls never
    /// reach.
    pub(super) async fn provoke(&self, workload: &Workload) {
        const NAME: &str = "provoker";
        let (harness, node) = (&self.harness, Node::new(NAME));
        self.front.admit(node);
        let tools = harness.examples.iter().filter(|example| example.is_of_tool());
        let works = |example: &&Example| {
            matches!(example.reliability(), Reliability::Works | Reliability::DependsOnState)
        };
        // The slowest tool is the likeliest to be running when its call is cancelled.
        let tool = tools
            .filter(works)
            .filter(|it| it.creator().is_none() && !it.is_task)
            .max_by_key(|example| example.takes);
        let call = tool.map(|example| example.tagged(&tag::new(NAME, 1), 0, None));
        let work = call.as_ref().map(|call| call.takes).unwrap_or_default();
        let builder = harness.client.clone().timeout(harness.timeout + self.startup() + work);
        let builder = builder.revision(self.front.revision()).transport(self.front.transport());
        let endpoint = Endpoint::from(&self.front);
        let (refusals, cancel_and_read) = (workload.provoke, workload.cancel_and_read);
        let url = self.front.url().and_then(|url| url.parse().ok()).filter(|_| refusals);
        let bad_tokens = self.bad_tokens(refusals);
        let provoking = async move {
            for token in bad_tokens {
                let builder = builder.clone().header("authorization", format!("Bearer {token}"));
                if let Ok(client) = builder.connect(endpoint.clone()).await {
                    client.list_tools().await.ok();
                    client.close().await.ok();
                }
            }
            // The other clients have already shown whether the server can be reached.
            let call = call.as_ref().map(|call| &call.params);
            if let Some(call) = call.filter(|_| cancel_and_read) {
                read_after_cancel(builder.clone(), endpoint.clone(), call).await.ok();
            }
            if refusals {
                provoke(builder, endpoint, call).await.ok();
            }
            if let Some(url) = url {
                abandon_upload(&url).await.ok();
            }
            NotedCall::close().succeeded();
        };
        node.spawn(provoking).named("provocations").await.ok();
    }
}
