//! Makes one call of a workload, cancels it if asked, and records the outcome for the checker.

use std::pin::pin;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, pending, select};
use serde_json::Value;
use sim_core::time::{Instant, sleep};
use sim_core::{Node, choice, ext};

use super::driver::{Channel, Order};
use super::example::TaggedCall;
use super::script::{Script, ask};
use super::{Cancelled, DriverRequest, Error};
use crate::check::{NotedCall, Purpose, Reliability, find_nonce, first_text};
use crate::wire::now;
use crate::workload::{Action, Step};

/// The seeded choice to cancel a call.
static CANCEL: choice::Kind = choice::Kind::fault("cancel");

/// When the seed may cancel, in microseconds from a call's start: before it is sent, once it has
/// crossed a pipe, once it has crossed a socket, and then at each order of magnitude.
const CANCEL_TIMES: [u64; 9] =
    [0, 30, 600, 2_000, 15_000, 100_000, 1_500_000, 15_000_000, 150_000_000];
/// A step whose timeout exceeds the call's expected duration by less than this is meant to time
/// out.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// The least time allowed for a call in a run with APIs. It outlasts the usual HTTP client
/// timeouts, so that a server which has one gets to answer.
const API_WAIT: Duration = Duration::from_secs(630);

/// A call that is ready to be made.
pub(super) struct Attempt {
    pub step: Step,
    pub call: TaggedCall,
    pub purpose: Purpose,
    /// Whether the checker must not excuse a failure by faults from before the call's connection.
    pub is_afresh: bool,
}

impl Attempt {
    /// Returns what the client returned, and whether that shows the server to be working.
    pub(super) async fn make(
        mut self,
        script: &Script,
        channel: Channel,
    ) -> (Result<Value, Error>, bool) {
        let harness = &script.stage.harness;
        let work = self.call.takes + script.waiting;
        let beyond =
            if harness.apis.is_empty() { harness.timeout } else { harness.timeout.max(API_WAIT) };
        let ours = harness.driver.is_none().then(|| beyond.saturating_add(work));
        let timeout = self.step.timeout.or(ours);
        let mut noted = NotedCall::request(&self.call.method, &self.call.params)
            .takes(work)
            .expecting(self.call.expected.clone(), self.purpose);
        if let Some(timeout) = timeout {
            noted = noted.deadline(timeout);
        }
        if self.is_afresh {
            noted = noted.afresh();
        }
        let name = self.call.params["name"].as_str().unwrap_or(&self.call.method).to_owned();
        let (start, params) = (now(), self.call.params.clone());
        let (cancel, cancelled) = oneshot::channel();
        let request = DriverRequest {
            method: self.call.method.clone(),
            params: self.call.params.take(),
            timeout,
            takes: self.call.takes,
            is_task: self.call.is_task,
            cancelled: Cancelled(cancelled),
        };
        let answer = ask(&channel, |reply| Order::Request(request, reply));
        let own = find_nonce(&params).filter(|_| self.step.cuts_own_connection);
        let _cut = self.step.cut.map(|after| script.cut_after(after, own));
        let _api_fault = self.step.api_fault.map(crate::api::strike_while);
        let moment = self.moment_to_cancel(script.cancels, &name);
        let race = async {
            match select(pin!(answer), pin!(moment)).await {
                Either::Left((result, _)) => (result, false),
                Either::Right(((), answer)) => {
                    let cancelling = NotedCall::cancel();
                    cancel.send(()).ok();
                    let result = answer.await;
                    cancelling.succeeded();
                    (result, true)
                }
            }
        };
        let longest = work.max(timeout.unwrap_or_default());
        let (result, was_cancelled) = script.bound(&self.call.method, longest, race).await;
        if let (Action::Keyed(call), Some(example)) =
            (&self.step.action, harness.find(&self.step.action))
        {
            let made = (script.number, example, call);
            script.stage.journal.add_call(made, &params, start, result.clone().ok());
        }
        let is_meant_to_time_out =
            self.step.timeout.is_some_and(|timeout| timeout < work + TIMEOUT_MARGIN);
        let works = self.note(noted, &result, was_cancelled, is_meant_to_time_out);
        (result, works)
    }

    /// Records the outcome for the checker, and returns whether it shows that the server works.
    fn note(
        &self,
        mut noted: NotedCall,
        result: &Result<Value, Error>,
        was_cancelled: bool,
        is_meant_to_time_out: bool,
    ) -> bool {
        let expected = &self.call.expected;
        if let Ok(result) = result {
            noted = noted.returned(result);
        }
        // An example may assert that its result is a tool error.
        let is_asserted = |result| expected.assertion.as_ref().is_some_and(|it| it(result).is_ok());
        match result {
            Ok(result) if result["isError"] != true || is_asserted(result) => {
                noted.succeeded();
                return true;
            }
            _ if was_cancelled => noted.cancelled(),
            Ok(result) => noted.failed(format!("the tool error {:?}", first_text(result))),
            Err(Error::TimedOut) if is_meant_to_time_out => noted.cancelled(),
            Err(Error::TimedOut) => noted.timed_out(),
            Err(error) => noted.failed(error),
        }
        match expected.profile.as_ref().map(|profile| profile.reliability) {
            Some(Reliability::ErrorPath) => *result != Err(Error::TimedOut),
            Some(Reliability::DependsOnState) => result.is_ok(),
            _ => false,
        }
    }

    /// Finishes when the call is to be cancelled: at the step's time, at a time that the seed picks
    /// if `by_seed`, or never.
    async fn moment_to_cancel(&self, by_seed: bool, name: &str) {
        if let Some(after) = self.step.cancel {
            return sleep(after).await;
        }
        let start = Instant::now();
        for after in CANCEL_TIMES.into_iter().filter(|_| by_seed).map(Duration::from_micros) {
            wait_until(start + after).await;
            if CANCEL.happens(|| format!("{}: {name}, {after:?} in", Node::current().name())) {
                return;
            }
        }
        pending().await
    }
}

/// Waits until `moment` on a simulator timer. A normal sleep would count as one of the program's
/// timers, and faults would be aimed at it.
async fn wait_until(moment: Instant) {
    struct Timer(ext::TimerId);
    impl Drop for Timer {
        fn drop(&mut self) {
            ext::cancel(self.0);
        }
    }
    let (ring, rung) = oneshot::channel::<()>();
    let _timer = Timer(ext::call_at(moment, || drop(ring)));
    rung.await.ok();
}
