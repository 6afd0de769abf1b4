//! A client of the user's own.

use std::future::pending;
use std::time::Duration;

use serde_json::{Value, json};
use sim_core::block_on;
use sim_core::time::Instant;
use sim_mcp::check::Checker;
use sim_mcp::client::Client;
use sim_mcp::fault::{FaultAction, ScriptedFault, When};
use sim_mcp::harness::{Driver, DriverRequest, Error, Harness, Remote, StepOutcome, Upstream};
use sim_mcp::server::Server;
use sim_mcp::workload::{Action, Step, Workload};
use sim_net::process::{ExitStatus, Process};

use crate::{finding, verdict};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Careful,
    CannotConnect,
    HangsOnCancel,
    HangsOnClose,
    GarblesResults,
}

struct Own(Client, Habit);

impl Driver for Own {
    async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
        let call = self.0.request(request.method, request.params).timeout(request.timeout);
        match (call.cancel_on(request.cancelled).await, self.1) {
            (Err(_), Habit::HangsOnCancel) => pending().await,
            (Ok(_), Habit::GarblesResults) => Ok(json!({"content": []})),
            (result, _) => Ok(result?),
        }
    }

    async fn close(&self) -> Result<(), Error> {
        if self.1 == Habit::HangsOnClose { pending().await } else { Ok(self.0.close().await?) }
    }
}

fn harness(habit: Habit) -> Harness {
    let connect = move |upstream: Upstream| async move {
        if habit == Habit::CannotConnect {
            return Err(Error::failed("no licence"));
        }
        Ok(Own(Client::builder().connect(&upstream).await?, habit))
    };
    Harness::new(Server::new().workload_tools()).driver(move |remote: Remote| {
        move |_: Process| {
            let serving = remote.clone().serve(connect);
            async move {
                serving.await;
                ExitStatus::SUCCESS
            }
        }
    })
}

async fn run(habit: Habit) -> Vec<StepOutcome> {
    let cancelled = Step::from(Action::Silent(9 * SECOND)).cancel(SECOND).client(2);
    let others = [Action::Subscribe, Action::PauseReading(SECOND), Action::Sampling];
    harness(habit).run(&Workload::new(others.map(Step::from).into_iter().chain([cancelled]))).await
}

#[test]
fn a_careful_client_passes() {
    let outcomes = block_on(run(Habit::Careful)).unwrap();
    assert_eq!((outcomes[0].step, outcomes[0].result.is_ok()), (2, true));
    assert_eq!(outcomes[1].result, Err(Error::Cancelled));
}

#[test]
fn a_hang_ends_the_run_once_patience_has_run_out() {
    let found = finding(|| async {
        assert_eq!(run(Habit::HangsOnCancel).await.len(), 1);
        assert!(Instant::now().since_start() < 16 * 60 * SECOND);
    });
    assert_eq!(verdict(&found), ("call-settles", "client"));
    assert_eq!(found.details[0], "the client here is the node client-2");
    assert_eq!(finding(|| run(Habit::HangsOnClose)).method.as_deref(), Some("close"));
}

#[test]
fn an_allowed_hang_leaves_a_warning() {
    let outcome = sim_core::run(0, || async {
        let checker = Checker::new().allow("call-settles");
        harness(Habit::HangsOnClose).checker(checker).run(&Workload::new([Action::Echo])).await;
    });
    assert_eq!(outcome.primary(), None);
    assert!(outcome.findings.iter().any(|finding| finding.rule == "cut-short"));
}

#[test]
fn a_long_delay_is_no_hang() {
    let outcomes = block_on(async {
        let delay =
            ScriptedFault::new(When::message("tools/call"), FaultAction::Delay(20 * 60 * SECOND));
        harness(Habit::Careful).fault(delay).run(&Workload::new([Action::Echo])).await
    });
    assert!(outcomes.unwrap()[0].result.is_ok());
}

#[test]
fn a_result_that_was_right_on_the_wire_is_the_clients_fault() {
    assert_eq!(verdict(&finding(|| run(Habit::GarblesResults))), ("right-answer", "client"));
}

#[test]
fn a_program_that_never_serves_does_not_pass() {
    let found = finding(|| async {
        let harness =
            Harness::new(Server::new()).driver(|_| async |_: Process| ExitStatus::SUCCESS);
        harness.run(&Workload::default()).await
    });
    assert_eq!(verdict(&found), ("no-crash", "client"));
}

#[test]
fn a_client_that_cannot_connect_is_blamed_with_its_own_words() {
    let found = finding(|| run(Habit::CannotConnect));
    assert!(found.message.contains("no licence"), "{found}");
}
