//! No false alarm: our own client, proxy and server give no error, whatever the faults.

use std::time::Duration;

use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::harness::Harness;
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
