//! The stock workload catches the mistakes of real proxies, with no hint.

use sim_core::{Summary, Sweep};
use sim_mcp::harness::{Harness, Service};
use sim_mcp::server::Server;
use sim_mcp::workload::Workload;
use sim_mcp::{Revision, Transport};

use crate::gateway::{self, Mistake};

fn run(sweep: Sweep, mistake: Option<Mistake>) -> Summary {
    sweep.run_with_serde(Workload::stock, |workload| async move {
        Harness::new(Service::stdio(Server::new().workload_tools()))
            .proxy(move |upstream| gateway::service(upstream, mistake))
            .revision(Revision::V2025_11_25)
            .transport(Transport::HttpSse)
            .run(&workload)
            .await;
    })
}

/// A mistake can show in several ways. A fresh sweep finds one of `rules`, and the saved case,
/// which passes without the mistake, shows the first.
fn assert_caught(mistake: Mistake, name: &str, rules: &[&str]) {
    let found = run(Sweep::new().seeds(0..1000).stop_early().shrink_runs(0), Some(mistake));
    let (rule, party) = crate::verdict(&found.failures[0].finding);
    assert!(rules.contains(&rule) && party == "proxy", "{found}");

    let file = format!("{}/tests/regressions/harness/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let replay = |mistake| run(Sweep::new().regressions(&file).unwrap().replay_only(), mistake);
    assert_eq!(crate::verdict(&replay(Some(mistake)).failures[0].finding), (rules[0], "proxy"));
    let repaired = replay(None);
    assert_eq!((repaired.replayed, repaired.failures.len()), (1, 0), "{repaired}");
}

#[test]
fn a_careful_gateway_passes() {
    let summary = run(Sweep::new().seeds(0..100), None);
    assert_eq!(summary.failed, 0, "{summary}");
}

#[test]
fn a_cancel_with_its_id_unmapped() {
    assert_caught(Mistake::UnmappedCancel, "unmapped-cancel", &["proxy-maps-ids"]);
}

#[test]
fn a_response_that_overtakes_its_progress() {
    assert_caught(Mistake::SeparateQueues, "separate-queues", &["progress-stops"]);
}

#[test]
fn responses_broadcast_to_all_clients() {
    let rules = ["proxy-isolates-clients", "response-once", "response-matches-request"];
    assert_caught(Mistake::Broadcast, "broadcast", &rules);
}

#[test]
fn a_second_handshake_without_initialized() {
    assert_caught(Mistake::HalfHandshake, "half-handshake", &["initialized-sent"]);
}
