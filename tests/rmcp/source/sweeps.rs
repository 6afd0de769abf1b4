//! Sweeps of rmcp's client, its server and both, over each transport and in both eras.

use sim_core::Expectation;
use sim_mcp::check::Checker;
use sim_mcp::workload::Workload;

use crate::setup::Ends::{Both, Client, Server};
use crate::setup::Wire::{Http, Stdio};
use crate::setup::{HANDSHAKE, STATELESS, Setup, checker, sweep};

macro_rules! sweeps {
    ($($name:ident: $setup:expr, $known:expr;)*) => {$(
        #[test]
        fn $name() {
            sim_tokio::isolate(|| shows_only($setup, &$known));
        }
    )*};
}

// The defects that each may show are those of docs/findings.md.
sweeps! {
    client_http_2025: Setup(Client, Http, HANDSHAKE), [];
    client_http_2026: Setup(Client, Http, STATELESS), [];
    client_stdio_2025: Setup(Client, Stdio, HANDSHAKE), [];
    client_stdio_2026: Setup(Client, Stdio, STATELESS), [];
    server_http_2025: Setup(Server, Http, HANDSHAKE),
        ["call-completes:server:connect", "no-response-on-get:server"];
    server_http_2026: Setup(Server, Http, STATELESS), [];
    server_stdio_2025: Setup(Server, Stdio, HANDSHAKE), [];
    server_stdio_2026: Setup(Server, Stdio, STATELESS), [];
    both_http_2025: Setup(Both, Http, HANDSHAKE),
        ["call-settles:server:tools/call", "no-response-on-get:server", "replay-complete:server"];
    both_http_2026: Setup(Both, Http, STATELESS), [];
    both_stdio_2025: Setup(Both, Stdio, HANDSHAKE), [];
    both_stdio_2026: Setup(Both, Stdio, STATELESS), [];
}

/// Unlike `Sweep::expect`, this lets a short sweep miss a rare defect.
fn shows_only(setup: Setup, known: &[&str]) {
    let known: Vec<Expectation> = known.iter().map(|known| known.parse().unwrap()).collect();
    let summary =
        sweep(96).run_with_serde(Workload::stock, |workload| setup.run(workload, checker()));
    println!("{summary}");
    for failure in &summary.failures {
        let finding = &failure.finding;
        assert!(known.iter().any(|known| known.matches(finding)), "a new finding: {finding}");
    }
}

/// The other sweeps allow this rule, which would fail every run.
#[test]
fn event_id_is_shared() {
    sim_tokio::isolate(|| {
        let setup = Setup(Server, Http, HANDSHAKE);
        let summary = sweep(1).run(|| setup.run(Workload::default(), Checker::new()));
        println!("{summary}");
        assert_eq!(summary.failures[0].finding.rule, "event-id-unique");
    });
}
