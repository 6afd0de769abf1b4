//! The one workload of a check. It is fixed, so that every seed aims at the same calm run.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::Value;
use sim_mcp::harness::{Example, Harness};
use sim_mcp::workload::{Action, Step, Workload};

use super::schema::{MARK, mark, marked};
use super::survey::{Call, Survey};

/// A call that takes longer than its round trip can be hit while its handler is at work.
const ROUND_TRIP: Duration = Duration::from_millis(5);
/// What a call's remains get, beyond its usual time, to do their harm.
const AFTERMATH: Duration = Duration::from_secs(1);

pub(super) struct Plan {
    workload: Workload,
    examples: Vec<Example>,
    probe: Action,
}

impl Plan {
    /// With `is_shared`, one process serves every client, so that a second client is worth having.
    pub(super) fn new(survey: &Survey, is_shared: bool) -> Plan {
        // The call with the most going on races with the start of the session, and with itself.
        let mut calls: Vec<_> = survey.calls.iter().collect();
        calls.sort_by_key(|call| {
            let is_slow = call.takes() > ROUND_TRIP;
            let interest = (call.is_of_tool(), call.asks, is_slow, call.echoes);
            // Named tools keep the user's order.
            (call.is_broken, (!call.is_named).then_some(Reverse(interest)))
        });
        let lead = calls[0];
        let simplest = calls.iter().rfind(|call| !call.is_broken && call.params.is_null());
        let workload = Workload::default().with_cancels();
        let mut plan = Plan { workload, examples: Vec::new(), probe: Action::Echo };
        plan.probe = plan.action(simplest.unwrap_or(&lead));

        let mut steps = vec![Step::from(plan.action(lead))];
        if !lead.is_exclusive {
            steps.insert(0, Step::from(plan.action(lead)).overlap());
        }
        // Lists are the SDK's own work, and would only dilute the faults.
        let others = calls[1..].iter().filter(|call| call.is_broken || !call.params.is_null());
        steps.extend(others.map(|call| Step::from(plan.action(call))));
        // A server that a cancel has broken often dies only at its next input, which is the probe.
        let longest = calls.iter().map(|call| call.takes()).max().unwrap_or_default();
        steps.push(Action::Idle(longest + AFTERMATH).into());
        if is_shared && !lead.is_exclusive {
            steps.push(Step::from(plan.action(lead)).client(2));
        }
        plan.workload.steps = steps;
        plan
    }

    /// Makes `call` with a mark of its own, so that an answer to another call shows.
    fn action(&mut self, call: &Call) -> Action {
        let index = self.examples.len();
        let (own, echoes, may_refuse) = (mark(index + 1), call.echoes, call.may_refuse);
        let example = Example::request(call.method, marked(&call.params, index + 1));
        self.examples.push(example.takes(call.takes()).expect(move |result: &Value| {
            if result["isError"] == true {
                return may_refuse.then_some(()).ok_or("it is a tool error".into());
            }
            let text = result.to_string();
            match text.find(MARK).filter(|_| echoes && !text.contains(&own)) {
                Some(at) => {
                    let other: String = text[at..].chars().take(own.len()).collect();
                    Err(format!("the call said {own:?}, and the result repeats {other:?}"))
                }
                None => Ok(()),
            }
        }));
        Action::Example(index)
    }

    pub(super) async fn run(&self, harness: Harness) {
        let harness = self.examples.iter().cloned().fold(harness, Harness::example);
        harness.probe(self.probe.clone()).run(&self.workload).await;
    }
}
