//! No false alarm: our own client, proxy and server give no error, whatever the faults.

use std::time::Duration;

use serde_json::json;
use sim_mcp::auth::{Auth, TokenHabit};
use sim_mcp::client::TaskWait;
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::harness::{Example, Harness};
use sim_mcp::scenario::{Calls, Component, NoPrograms, Scenario};
use sim_mcp::server::{Replies, Server};
use sim_mcp::workload::{Action, Step, Workload};
use sim_mcp::{Revision, Transport};

use crate::topology::{Setup, Topology};

const MOMENT: Duration = Duration::from_millis(1);

/// `.ci/long` runs 100,000 seeds of this.
#[sim_core::test(seeds = 300)]
async fn our_own_parts_break_no_rule(
    #[strategy = Setup::any()] setup: Setup,
    #[strategy = Workload::stock()] workload: Workload,
) {
    setup.harness().run(&workload).await;
}

/// `.ci/long` runs 20,000 seeds of this.
#[sim_core::test(seeds = 100, all_failures)]
async fn with_tokens_and_tasks_our_parts_break_no_rule(
    #[strategy = Setup::any()] setup: Setup,
    #[strategy = Workload::examples()] mut workload: Workload,
    #[strategy = 0..8_usize] token_habit: usize,
    #[strategy = 0..3_usize] task_wait: usize,
) {
    use TokenHabit::*;
    let habits = [
        Usual,
        ExpireAtFirstCall,
        ExpireAtSecondCall,
        ExpireAtReconnect,
        ShortLived,
        NoRotation,
        StepUp,
        SlowStream,
    ];
    workload.tokens = habits[token_habit];
    workload.client.task_wait = [TaskWait::Poll, TaskWait::Result, TaskWait::TwoWaiters][task_wait];
    let compute =
        Example::tool("slow_compute", json!({"seconds": 1})).takes(Duration::from_secs(2));
    // Elicitation began in 2025-06-18.
    let can_ask = setup.revision.is_none_or(|revision| revision >= Revision::V2025_06_18);
    let asking = Example::tool(if can_ask { "multi_input" } else { "greet" }, json!({}));
    let harness = setup.harness_of(Server::new().workload_tools().task_tools()).auth(Auth::OAuth);
    harness
        .example(compute.as_task())
        .example(asking.takes(Duration::from_secs(1)).as_task())
        .run(&workload)
        .await;
}

#[test]
fn a_tool_that_requires_a_task_is_surveyed_in_both_revisions() {
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let mut scenario = Scenario::default();
        let Component::Ours(server) = &mut scenario.server else { unreachable!() };
        (server.tasks, scenario.revision) = (true, Some(revision));
        scenario.calls = Calls::Surveyed(Default::default());
        let report = scenario.run(scenario.sweep().seeds(0..4), &NoPrograms).unwrap();
        let job = report.tools.iter().find(|tool| tool.name == "job").unwrap();
        assert!(job.reason.is_none() && report.summary.failed == 0, "{job}: {}", report.summary);
        assert!(report.summary.exercised.runs["rules"].contains_key("task-found"));
    }
}

fn stdio_bridge(transport: Transport) -> Harness {
    let (topology, replies) = (Topology::StdioToHttp, Replies::Resumable);
    Setup { topology, revision: None, transport, replies, habits: Default::default() }.harness()
}

#[test]
fn a_bridge_whose_first_connection_is_cut_may_exit() {
    let outcomes = sim_core::block_on(async {
        let cut = ScriptedFault::new(When::http("GET"), FaultAction::Cut(Place::Before));
        stdio_bridge(Transport::HttpSse).fault(cut).run(&Workload::new([Action::Echo])).await
    });
    assert_eq!(outcomes.unwrap().len(), 1);
}

#[test]
fn a_bridge_maps_the_id_of_a_subscription_within_a_session() {
    let outcome = sim_core::run(0, || async {
        let (topology, transport) = (Topology::StdioToHttpToStdio, Transport::HttpSse);
        let setup = Setup {
            topology,
            revision: None,
            transport,
            replies: Replies::Stream,
            habits: Default::default(),
        };
        let mut workload = Workload::new([Action::Subscribe]);
        workload.ids = vec!["a".into(), "b".into()];
        setup.harness().run(&workload).await;
    });
    assert_eq!(outcome.findings, []);
}

#[test]
fn a_retry_in_a_new_process_may_have_the_old_id() {
    let outcomes = sim_core::block_on(async {
        let asked = When::message("tools/call").part(Part::Response).to("client");
        let kill =
            ScriptedFault::new(asked, FaultAction::Crash { node: "proxy".into(), restart: None });
        let workload = Workload::new([Action::Abandon(Duration::ZERO)]);
        stdio_bridge(Transport::StreamableHttp).fault(kill).run(&workload).await
    });
    assert!(outcomes.unwrap()[0].result.is_ok());
}

#[test]
fn a_client_that_timed_out_or_closed_need_not_send_a_broken_request_again() {
    let hurried =
        Step::from(Action::Slow(Duration::from_secs(1))).timeout(Duration::from_millis(150));
    for (step, message) in [
        (hurried, "notifications/progress"),
        (Action::Subscribe.into(), "notifications/resources/updated"),
    ] {
        let outcome = sim_core::run(0, || async {
            let cut = ScriptedFault::new(When::message(message), FaultAction::Cut(Place::Before));
            let harness = Harness::new(Server::new().workload_tools()).fault(cut);
            harness.run(&Workload::new([step.clone()])).await;
        });
        assert_eq!(outcome.findings, []);
    }
}

#[test]
fn a_bridge_that_is_resuming_a_stream_owes_no_error_yet() {
    let step = Step::from(Action::Progress(5));
    for (down, step) in [(170, step.clone()), (4, step.timeout(Duration::from_secs(5)))] {
        let outcome = sim_core::run(0, || async {
            let restart = Some(Duration::from_secs(down));
            let crash = FaultAction::Crash { node: "server".into(), restart };
            let fault =
                ScriptedFault::new(When::message("notifications/progress").to("proxy"), crash);
            let harness = stdio_bridge(Transport::StreamableHttp).revision(Revision::V2025_11_25);
            harness.fault(fault).run(&Workload::new([step.clone()])).await;
        });
        assert_eq!(outcome.findings, []);
    }
}

#[test]
fn a_cancel_of_an_unsent_request_is_not_taken_for_a_mangled_id() {
    let summary = sim_core::Sweep::new().seeds(0..30).run(|| async {
        let mut workload = Workload::new([Step::from(Action::Upload(100_000)).cancel(MOMENT)]);
        workload.ids = vec!["1".into(), 1.into()];
        let delay = ScriptedFault::new(When::http("POST").nth(3), FaultAction::Delay(3 * MOMENT));
        let harness =
            Harness::new(Server::new().workload_tools()).faults(sim_net::Faults::timing());
        harness.revision(Revision::V2024_11_05).fault(delay).run(&workload).await;
    });
    assert_eq!(summary.failed, 0, "{summary}");
}
