//! No false alarm: our own client, proxy and server give no error, whatever the faults.

use std::time::Duration;

use sim_mcp::Transport;
use sim_mcp::fault::{Action as Strike, Fault, Part, Place, When};
use sim_mcp::harness::Harness;
use sim_mcp::server::Replies;
use sim_mcp::workload::{Action, Workload};

use crate::topology::{Setup, Topology};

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
    Setup { topology, revision: None, transport, replies }.harness()
}

#[test]
fn a_bridge_whose_first_connection_is_cut_may_exit() {
    let outcomes = sim_core::block_on(async {
        let cut = Fault::new(When::http("GET"), Strike::Cut(Place::Before));
        stdio_bridge(Transport::HttpSse).fault(cut).run(&Workload::new([Action::Echo])).await
    });
    assert_eq!(outcomes.unwrap().len(), 1);
}

#[test]
fn a_retry_in_a_new_process_may_have_the_old_id() {
    let outcomes = sim_core::block_on(async {
        let asked = When::message("tools/call").part(Part::Response).to("client");
        let kill = Fault::new(asked, Strike::Crash { node: "proxy".into(), restart: None });
        let workload = Workload::new([Action::Abandon(Duration::ZERO)]);
        stdio_bridge(Transport::StreamableHttp).fault(kill).run(&workload).await
    });
    assert!(outcomes.unwrap()[0].result.is_ok());
}
