//! The sampling race, from nothing but a topology, a server's options and a mix.

use sim_core::{Summary, Sweep};
use sim_mcp::Revision;
use sim_mcp::harness::Harness;
use sim_mcp::server::{NoStream, Routing, Server};
use sim_mcp::workload::{Ingredient, Mix};
use sim_net::Faults;

/// `standby` is that of the proxy, if there is one.
pub(crate) fn sweep(sweep: Sweep, routing: Routing, standby: Option<usize>) -> Summary {
    let mix = Mix::new([
        Ingredient::Echo,
        Ingredient::Sampling,
        Ingredient::Progress,
        Ingredient::Overlap,
    ]);
    let mix = mix.steps(9).clients(1);
    sweep.run_with_serde(
        || mix.strategy(),
        |workload| async move {
            let server = Server::new().workload_tools().routing(routing).no_stream(NoStream::Drop);
            let mut harness = Harness::new(server).revision(Revision::V2025_11_25);
            if let Some(standby) = standby {
                harness = harness.proxy(move |upstream| upstream.proxy().standby(standby));
            }
            harness.faults(Faults::timing()).run(&workload).await;
        },
    )
}

#[test]
fn a_lost_sampling_request_shrinks_to_one_call() {
    let summary = sweep(Sweep::new().seeds(0..300).stop_early(), Routing::ServerWide, Some(0));
    let failure = &summary.failures[0];
    assert_eq!(failure.finding.rule, "call-completes");
    assert_eq!(failure.finding.party.as_deref(), Some("server"));
    assert_eq!(failure.input.as_deref(), Some("[Sampling]"));
    assert!((1..=2).contains(&failure.departures.len()), "{summary}");
}

#[test]
fn the_calls_own_stream_loses_nothing() {
    let summary = sweep(Sweep::new().seeds(0..60), Routing::CallStream, Some(0));
    assert_eq!(summary.failed, 0, "{summary}");
}
