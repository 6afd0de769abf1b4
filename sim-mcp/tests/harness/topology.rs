//! Every way to put our own client, proxy and server together.

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use sim_mcp::client::{self, Client};
use sim_mcp::harness::{Harness, Service, Upstream};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{self, Replies, Server};
use sim_mcp::{Revision, Transport};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Topology {
    Http,
    Stdio,
    Proxied,
    WarmPool,
    Chain,
    Replicas,
    HttpToStdio,
    StdioToHttp,
    StdioToStdio,
    StdioToHttpToStdio,
}

pub(crate) const TOPOLOGIES: [Topology; 10] = {
    use Topology::*;
    [
        Http,
        Stdio,
        Proxied,
        WarmPool,
        Chain,
        Replicas,
        HttpToStdio,
        StdioToHttp,
        StdioToStdio,
        StdioToHttpToStdio,
    ]
};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Habits {
    client: client::Habits,
    server: server::Habits,
}

impl Habits {
    fn any() -> impl Strategy<Value = Habits> {
        use proptest::sample::select;
        (select(client::Habits::variants()), select(server::Habits::variants()))
            .prop_map(|((_, client), (_, server))| Habits { client, server })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub topology: Topology,
    /// `None` negotiates.
    pub revision: Option<Revision>,
    pub transport: Transport,
    pub replies: Replies,
    #[serde(default)]
    pub habits: Habits,
}

impl Setup {
    pub(crate) fn any() -> impl Strategy<Value = Setup> {
        use proptest::sample::select;
        let revisions: Vec<_> = Revision::ALL.iter().copied().map(Some).chain([None]).collect();
        let replies = vec![
            Replies::Resumable,
            Replies::Varied,
            Replies::Json,
            Replies::Stream,
            Replies::Polling,
        ];
        let parts =
            (select(&TOPOLOGIES[..]), select(revisions), 0..5, select(replies), Habits::any());
        let setup = |(topology, revision, lot, replies, habits)| {
            let is_sse = match revision {
                Some(Revision::V2024_11_05) => true,
                Some(Revision::V2026_07_28) => false,
                _ => lot == 0,
            };
            let transport = if is_sse { Transport::HttpSse } else { Transport::StreamableHttp };
            Setup { topology, revision, transport, replies, habits }
        };
        // Another topology is another test, and not a smaller one.
        parts.prop_map(setup).no_shrink()
    }

    pub(crate) fn harness(self) -> Harness {
        self.harness_of(Server::new().workload_tools())
    }

    pub(crate) fn harness_of(self, server: Server) -> Harness {
        let server = server.replies(self.replies).habits(self.habits.server);
        let stdio = || Harness::new(Service::stdio(server.clone()));
        let http = || Harness::new(server.clone());
        let on_stdio = |upstream: &Upstream| {
            Service::stdio(Proxy::new(upstream).transport(upstream.transport()))
        };
        let harness = match self.topology {
            Topology::Http => http(),
            Topology::Stdio => stdio(),
            Topology::Proxied => http().proxy(Upstream::proxy),
            Topology::WarmPool => http().proxy(|upstream| upstream.proxy().standby(2)),
            Topology::Chain => http().proxy(Upstream::proxy).proxy(Upstream::proxy),
            Topology::Replicas => http().replicas(2).proxy(Upstream::proxy),
            Topology::HttpToStdio => stdio().proxy(Upstream::proxy),
            Topology::StdioToHttp => http().proxy(on_stdio),
            Topology::StdioToStdio => stdio().proxy(on_stdio),
            Topology::StdioToHttpToStdio => stdio().proxy(Upstream::proxy).proxy(on_stdio),
        };
        let harness = harness.client(Client::builder().habits(self.habits.client));
        harness.revision(self.revision).transport(self.transport)
    }
}
