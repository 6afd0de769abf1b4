//! One call of a workload: made, perhaps cancelled, and noted for the checker.

use std::pin::pin;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, pending, select};
use serde_json::Value;
use sim_core::time::{Instant, sleep};
use sim_core::{Node, choice, ext};

use super::driver::{Line, Order};
use super::example::Flaw;
use super::script::{Script, ask};
use super::{Cancelled, Error, Example, Request};
use crate::check::Call;
use crate::workload::Step;

/// The client cancels a call.
static CANCEL: choice::Kind = choice::Kind::fault("cancel");

/// When the seed may cancel, in microseconds from a call's start: before it is sent, once it has
/// crossed a pipe, once it has crossed a socket, and then at each order of magnitude.
const MOMENTS: [u64; 9] = [0, 30, 600, 2_000, 15_000, 100_000, 1_500_000, 15_000_000, 150_000_000];
/// A timeout with less than this to spare is meant to run out.
const SPARE: Duration = Duration::from_secs(1);

/// A call that is ready to be made.
pub(super) struct Attempt {
    pub step: Step,
    pub example: Example,
    /// Whether faults from before its connection are no excuse.
    pub is_afresh: bool,
}

impl Attempt {
    /// Returns what the client returned, and whether that was as it should be.
    pub(super) async fn make(
        mut self,
        script: &Script,
        line: Line,
    ) -> (Result<Value, Error>, bool) {
        let harness = &script.stage.harness;
        let work = self.example.takes + script.pauses;
        let ours = harness.driver.is_none().then(|| harness.timeout.saturating_add(work));
        let timeout = self.step.timeout.or(ours);
        let mut call = Call::request(&self.example.method, &self.example.params).takes(work);
        if let Some(timeout) = timeout {
            call = call.deadline(timeout);
        }
        if self.is_afresh {
            call = call.afresh();
        }
        let name = self.example.params["name"].as_str().unwrap_or(&self.example.method).to_owned();
        let (cancel, cancelled) = oneshot::channel();
        let request = Request {
            method: self.example.method.clone(),
            params: self.example.params.take(),
            timeout,
            takes: self.example.takes,
            cancelled: Cancelled(cancelled),
        };
        let answer = ask(&line, |reply| Order::Request(request, reply));
        let moment = self.moment_to_cancel(script.cancels, &name);
        let race = async {
            match select(pin!(answer), pin!(moment)).await {
                Either::Left((result, _)) => (result, false),
                Either::Right(((), answer)) => {
                    let cancelling = Call::cancel();
                    cancel.send(()).ok();
                    let result = answer.await;
                    cancelling.succeeded();
                    (result, true)
                }
            }
        };
        let longest = work.max(timeout.unwrap_or_default());
        let (result, was_cancelled) = script.bound(&self.example.method, longest, race).await;
        let is_impatient = self.step.timeout.is_some_and(|timeout| timeout < work + SPARE);
        let is_good = self.note(call, &result, was_cancelled, is_impatient);
        (result, is_good)
    }

    fn note(
        &self,
        call: Call,
        result: &Result<Value, Error>,
        was_cancelled: bool,
        is_impatient: bool,
    ) -> bool {
        match result.as_ref().map(|result| (result, self.example.judge(result))) {
            Ok((_, Ok(()))) => {
                call.succeeded();
                return true;
            }
            Ok((result, Err(Flaw::Wrong(flaw)))) => call.wrong(result, flaw),
            _ if was_cancelled => call.cancelled(),
            Ok((_, Err(Flaw::ToolError(text)))) => call.failed(format!("the tool error {text:?}")),
            Err(Error::TimedOut) if is_impatient => call.cancelled(),
            Err(Error::TimedOut) => call.timed_out(),
            Err(error) => call.failed(error),
        }
        false
    }

    async fn moment_to_cancel(&self, by_seed: bool, name: &str) {
        if let Some(after) = self.step.cancel {
            return sleep(after).await;
        }
        let start = Instant::now();
        for after in MOMENTS.into_iter().filter(|_| by_seed).map(Duration::from_micros) {
            reach(start + after).await;
            if CANCEL.happens(|| format!("{}: {name}, {after:?} in", Node::current().name())) {
                return;
            }
        }
        pending().await
    }
}

/// Unlike a sleep, this is no timer of the program's, at which faults would be aimed.
async fn reach(moment: Instant) {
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
