//! The options of the built-in client, proxy and server.
//!
//! A table with `command` is never read as one of these. Each has that key all the same, so that
//! the message about an unknown key can suggest it.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sim_mcp::Revision;
use sim_mcp::client::{Builder, StandaloneStream};
use sim_mcp::harness::{Harness, Service, Upstream};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{NoStream, Replies, Routing, Server};

use super::source::Source;
use super::values::Time;
use crate::error::Error;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(super) struct ClientOptions {
    #[serde(rename = "command")]
    _command: IgnoredAny,
    timeout: Option<Time>,
    close_timeout: Option<Time>,
    reconnects: Option<u32>,
    standalone_stream: Option<StandaloneStream>,
    headers: BTreeMap<String, String>,
}

impl ClientOptions {
    pub(super) fn apply(&self, harness: Harness) -> Harness {
        let mut client = Builder::default();
        client = self.close_timeout.iter().fold(client, |it, time| it.close_timeout(time.0));
        client = self.reconnects.into_iter().fold(client, Builder::reconnects);
        client = self.standalone_stream.into_iter().fold(client, Builder::standalone_stream);
        client = self.headers.iter().fold(client, |it, (name, value)| it.header(name, value));
        self.timeout.iter().fold(harness.client(client), |it, time| it.timeout(time.0))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct ProxyOptions {
    #[serde(rename = "command")]
    _command: IgnoredAny,
    pub(super) stdio: bool,
    standby: Option<u8>,
    sticky: Option<bool>,
    buffer: Option<usize>,
    idle_timeout: Option<Time>,
    headers: BTreeMap<String, String>,
}

impl ProxyOptions {
    /// Refuses an option that the proxy's two sides cannot honour.
    pub(super) fn validate(
        &self,
        source: &Source,
        place: &str,
        is_piped: bool,
    ) -> Result<(), Error> {
        let both = (!self.stdio && !is_piped, "both of its sides speak HTTP");
        let front = (!self.stdio, "its front speaks HTTP");
        let back = (!is_piped, "the next node speaks HTTP");
        let needs = [
            ("standby", both),
            ("sticky", both),
            ("buffer", front),
            ("idle-timeout", front),
            ("headers", back),
        ];
        needs.into_iter().try_for_each(|(key, (holds, condition))| {
            let place = &format!("{place}.{key}");
            let problem = format!("a proxy has `{key}` only if {condition}");
            source.require(holds || source.get(place).is_none(), place, &problem)
        })
    }

    pub(super) fn service(&self, upstream: &Upstream) -> Service {
        let mut proxy = upstream.proxy();
        proxy = self.standby.into_iter().map(usize::from).fold(proxy, Proxy::standby);
        proxy = self.sticky.into_iter().fold(proxy, Proxy::sticky);
        proxy = self.buffer.into_iter().fold(proxy, Proxy::buffer);
        proxy = self.idle_timeout.iter().fold(proxy, |it, time| it.idle_timeout(time.0));
        proxy = self.headers.iter().fold(proxy, |it, (name, value)| it.header(name, value));
        if self.stdio {
            Service::stdio(proxy.transport(upstream.transport()))
        } else {
            proxy.into()
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(super) struct ServerOptions {
    #[serde(rename = "command")]
    _command: IgnoredAny,
    pub(super) stdio: bool,
    pub(super) replicas: Option<NonZeroU8>,
    revisions: Option<Vec<Revision>>,
    replies: Option<Replies>,
    routing: Option<Routing>,
    no_stream: Option<NoStream>,
    request_timeout: Option<Time>,
    any_tool: bool,
}

impl ServerOptions {
    pub(super) fn service(&self) -> Service {
        let mut server = Server::new().workload_tools();
        server = self.revisions.iter().cloned().fold(server, Server::revisions);
        server = self.replies.into_iter().fold(server, Server::replies);
        server = self.routing.into_iter().fold(server, Server::routing);
        server = self.no_stream.into_iter().fold(server, Server::no_stream);
        server = self.request_timeout.iter().fold(server, |it, time| it.request_timeout(time.0));
        server = if self.any_tool { server.any_tool() } else { server };
        if self.stdio { Service::stdio(server) } else { server.into() }
    }
}
