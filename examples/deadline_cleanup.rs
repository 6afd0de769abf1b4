//! A flaky test from LiteLLM: does a cancelled call still send the session's DELETE?
//!
//! The test gave connecting, `tools/list` and a slow call 0.2 s in all, and took for granted that
//! the deadline would fall inside the call. On a busy machine it fell before it. The repair cancels
//! on a condition, "the call has reached the server", and times the clean-up from there.

use std::future::pending;
use std::pin::pin;
use std::process::ExitCode;

use futures::future::{Either, select};
use serde_json::{Value, json};
use sim_core::time::{Duration, Instant, sleep, timeout_at};
use sim_core::{Node, fault_point, spawn};
use sim_examples::Example;
use sim_mcp::Revision;
use sim_mcp::client::{Client, Error};
use sim_mcp::fault::{FaultAction, Gate, Part, Place, ScriptedFault, When};
use sim_mcp::server::Server;
use sim_net::Faults;

const DEADLINE: Duration = Duration::from_millis(200);
const STALL: Duration = Duration::from_millis(250);
const BUDGET: Duration = Duration::from_millis(6500);
const GUARD: Duration = Duration::from_secs(20);

/// The code under test, and the mutants that a good test of it must catch.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Correct,
    SkipsDelete,
    SwallowsCancellation,
    WaitsEightSeconds,
    NeverCalls,
}

impl Caller {
    /// Calls a slow tool until `deadline`, and then gives the session's DELETE five seconds.
    async fn call_until(self, deadline: impl Future) -> Result<Value, Error> {
        let window = Duration::from_secs(if self == Self::WaitsEightSeconds { 8 } else { 5 });
        let options = Client::builder().revision(Revision::V2025_11_25).close_timeout(window);
        let mut session = None;
        let work = async {
            let client = session.insert(options.connect("http://server:8000/mcp").await?);
            client.list_tools().await?;
            if self == Self::NeverCalls {
                pending::<()>().await;
            }
            client.call_tool("slow", json!({"nonce": "", "milliseconds": 30_000})).await
        };
        let result = match select(pin!(deadline), pin!(work)).await {
            Either::Left(_) if self == Self::SwallowsCancellation => Ok(Value::Null),
            Either::Left(_) => Err(Error::Cancelled),
            Either::Right((result, _)) => result,
        };
        if let Some(client) = session.filter(|_| self != Self::SkipsDelete) {
            // A failed clean-up must not hide the result.
            let _ = client.close().await;
        }
        result
    }
}

/// Starts the server, and returns gates that open when the call and the DELETE reach it.
fn set_up() -> (Gate, Gate) {
    let server = Server::new().workload_tools();
    let server = Node::start("server", move || server.serve_http("0.0.0.0:8000"));
    // A busy CI machine: the seed may stall the caller at any message.
    sim_net::allow(Faults::none().with(sim_net::Fault::Stall).longest_delay(STALL).sparing(server));

    let answer = When::http("DELETE").part(Part::ResponseHeaders);
    if fault_point("the DELETE fails") {
        ScriptedFault::new(answer, FaultAction::Cut(Place::Before)).inject();
    } else if fault_point("the DELETE hangs") {
        ScriptedFault::new(answer, FaultAction::Withhold).inject();
    }
    (When::message("tools/call").arrived(), When::http("DELETE").arrived())
}

/// The test as it was.
async fn cancel_after_a_while() {
    let (called, deleted) = set_up();
    let result = Caller::Correct.call_until(sleep(DEADLINE)).await;
    assert!(called.is_open(), "the deadline came before the call");
    assert_eq!(result, Err(Error::Cancelled));
    assert!(deleted.is_open(), "no DELETE was sent");
}

/// The repaired test.
async fn cancel_on_arrival(caller: Caller) {
    let (called, deleted) = set_up();
    let guard = Instant::now() + GUARD;
    let call = spawn(caller.call_until(called.clone()));

    timeout_at(guard, called).await.expect("the call never reached the server");
    let cancelled = Instant::now();
    let result = timeout_at(guard, call).await.expect("the clean-up hangs").unwrap();
    let took = cancelled.elapsed();

    assert_eq!(result, Err(Error::Cancelled), "the cancellation was swallowed");
    assert!(deleted.is_open(), "no DELETE was sent");
    assert!(took <= BUDGET, "the clean-up took {took:.1?}");
}

fn example() -> Example {
    let test = |caller| move || cancel_on_arrival(caller);
    Example::new("deadline_cleanup")
        .bug("as-it-was", &["stall", "the deadline came before the call"], cancel_after_a_while)
        .passes("repaired", test(Caller::Correct))
        .bug("skips-delete", &["no DELETE was sent"], test(Caller::SkipsDelete))
        .bug("swallows-cancellation", &["was swallowed"], test(Caller::SwallowsCancellation))
        .bug("waits-8s", &["the DELETE hangs", "took 8.0s"], test(Caller::WaitsEightSeconds))
        .bug("never-calls", &["never reached the server"], test(Caller::NeverCalls))
}

fn main() -> ExitCode {
    example().main()
}

#[test]
fn bugs_are_found_and_the_repair_passes() {
    example().test();
}
