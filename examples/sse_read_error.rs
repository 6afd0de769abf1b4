//! A flaky test from LiteLLM: the SSE stream breaks during `tools/list`, and the caller should get
//! that read error.
//!
//! The error passes through several tasks on its way up. If the process stalls meanwhile, it wakes
//! with the error queued and the 0.2 s timeout due, and either can win. A clock that jumps only when
//! every task is idle, as tokio's paused one does, never shows this.

use std::pin::pin;
use std::process::ExitCode;

use futures::future::{Either, select};
use serde_json::Value;
use sim_core::time::{Duration, Instant, sleep};
use sim_core::{Node, sometimes, spawn};
use sim_examples::Example;
use sim_mcp::Transport;
use sim_mcp::client::{self, Client};
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::server::Server;
use sim_net::Faults;

const TIMEOUT: Duration = Duration::from_millis(200);
const TICKS: u32 = 20;

#[derive(Debug, PartialEq)]
enum Error {
    Read,
    Timeout,
    Other,
}

/// The code under test.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    AsItWas,
    Repaired,
    /// A mutant of the repair.
    Unmapped,
}

impl Caller {
    async fn list_tools(self, client: &Client) -> Result<Vec<Value>, Error> {
        match select(pin!(client.list_tools()), pin!(self.timeout())).await {
            Either::Left((result, _)) => result.map_err(|error| match error {
                client::Error::Io { .. } if self != Self::Unmapped => Error::Read,
                _ => Error::Other,
            }),
            Either::Right(_) => Err(Error::Timeout),
        }
    }

    async fn timeout(self) {
        if self == Self::AsItWas {
            return sleep(TIMEOUT).await;
        }
        // The repair counts ticks, so that a stall of any length uses up only one of them.
        for _ in 0..TICKS {
            sleep(TIMEOUT / TICKS).await;
        }
    }
}

/// When the seed may stall the caller's process.
#[derive(Clone, Copy)]
enum Stalls {
    Never,
    /// For up to 0.25 s, once the server has the request and the error is on its way.
    AtTheError,
    /// For up to an hour.
    Anywhere,
}

const BREAK: FaultAction = FaultAction::Cut(Place::Inside);

/// Lists the tools while `fault` hits the answer. Returns the error, and how long it took.
async fn attempt(caller: Caller, stalls: Stalls, fault: FaultAction) -> (Error, Duration) {
    sim_net::allow(Faults::none());
    Node::start("server", || Server::new().workload_tools().serve_http("0.0.0.0:8000"));
    ScriptedFault::new(When::message("tools/list").part(Part::Response), fault).inject();
    let options = Client::builder().transport(Transport::HttpSse).timeout(None);
    let client = options.connect("http://server:8000/sse").await.unwrap();

    let (process, asked) = (Node::current(), When::message("tools/list").arrived());
    match stalls {
        Stalls::Never => {}
        Stalls::AtTheError => drop(spawn(async move {
            asked.await;
            process.allow_stalls(Duration::from_millis(250));
        })),
        Stalls::Anywhere => process.allow_stalls(Duration::from_secs(3600)),
    }
    let start = Instant::now();
    (caller.list_tools(&client).await.unwrap_err(), start.elapsed())
}

async fn the_read_error_is_reported(caller: Caller, stalls: Stalls, fault: FaultAction) {
    let (error, took) = attempt(caller, stalls, fault).await;
    assert!(error == Error::Read, "got {error:?} after {took:.0?}, not the read error");
}

async fn a_stall_gives_both_orders() {
    let (error, took) = attempt(Caller::AsItWas, Stalls::AtTheError, BREAK).await;
    sometimes(took > TIMEOUT && error == Error::Read, "the error beats an overdue timeout");
    sometimes(took > TIMEOUT && error == Error::Timeout, "an overdue timeout beats the error");
}

fn example() -> Example {
    use {Caller::*, Stalls::*};
    let test = |caller, stalls, fault: FaultAction| {
        move || the_read_error_is_reported(caller, stalls, fault.clone())
    };
    Example::new("sse_read_error")
        .bug("as-it-was", &["stall", "got Timeout"], test(AsItWas, AtTheError, BREAK))
        .passes("both-orders", a_stall_gives_both_orders)
        .passes("as-it-was-on-an-idle-clock", test(AsItWas, Never, BREAK))
        .passes("repaired", test(Repaired, Anywhere, BREAK))
        .bug("error-not-mapped", &["got Other"], test(Unmapped, Anywhere, BREAK))
        .bug(
            "no-error-queued",
            &["Timeout after 200ms"],
            test(Repaired, Anywhere, FaultAction::Withhold),
        )
}

fn main() -> ExitCode {
    example().main()
}

#[test]
fn bugs_are_found_and_the_repair_passes() {
    example().test();
}
