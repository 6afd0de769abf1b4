//! The ways in which rmcp is put under the stock workload, faults and rules.

use sim_core::Sweep;
use sim_mcp::Revision;
use sim_mcp::check::Checker;
use sim_mcp::harness::{Harness, Service};
use sim_mcp::server::Server;
use sim_mcp::workload::Workload;
use sim_tokio::Tokio;

use crate::client::Client;
use crate::{VERSION, server};

pub(crate) const HANDSHAKE: Revision = Revision::V2025_11_25;
pub(crate) const STATELESS: Revision = Revision::V2026_07_28;

/// A run that hangs is slow, so this is far below the default.
const SHRINK_RUNS: u32 = 60;

/// Which ends are rmcp. Any other is ours.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ends {
    Client,
    Server,
    Both,
}

#[derive(Clone, Copy)]
pub(crate) enum Wire {
    Http,
    Stdio,
}

#[derive(Clone, Copy)]
pub(crate) struct Setup(pub Ends, pub Wire, pub Revision);

impl Setup {
    pub(crate) async fn run(self, workload: Workload, checker: Checker) {
        let Setup(ends, wire, revision) = self;
        let server = match (ends, wire) {
            (Ends::Client, Wire::Http) => Server::new().workload_tools().into(),
            (Ends::Client, Wire::Stdio) => Service::stdio(Server::new().workload_tools()),
            (_, Wire::Http) => {
                Service::http(Tokio::new(server::over_http), "http://server:8000/mcp")
            }
            (_, Wire::Stdio) => Service::stdio(Tokio::new(server::over_stdio)),
        };
        let mut harness = Harness::new(server).revision(revision).checker(checker);
        if ends != Ends::Server {
            harness =
                harness.driver(|remote| Tokio::new(move || remote.clone().serve(Client::connect)));
        }
        harness.run(&workload).await;
    }
}

/// Every rule but the one that each HTTP session of an rmcp server breaks.
pub(crate) fn checker() -> Checker {
    Checker::new().allow("event-id-unique")
}

/// A sweep of the calling test, which the environment may change.
pub(crate) fn sweep(seeds: u64) -> Sweep {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let sweep = sim_tokio::sweep().seeds(0..seeds).shrink_runs(SHRINK_RUNS);
    sweep.replay_command(format!("tests/rmcp/test {VERSION} {test}")).with_env().unwrap()
}
