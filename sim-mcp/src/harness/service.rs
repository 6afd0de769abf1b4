//! The servers and proxies of a harness, and how they are reached.

use std::fmt;

use sim_core::{Finding, Node};
use sim_net::process::Command;

use crate::client::Endpoint;
use crate::proxy::Proxy;
use crate::server::Server;
use crate::{Revision, Transport};

/// A server or a proxy. Our [`Server`] and [`Proxy`] convert into one that serves HTTP.
///
/// ```no_run
/// use sim_mcp::prelude::*;
/// use sim_net::process::Command;
///
/// # async fn example(server: Command, gateway: Command) {
/// // A stdio server, behind a gateway that starts it by the name that it is given.
/// Harness::new(Service::stdio(server))
///     .proxy(move |upstream| {
///         let gateway = gateway.clone().args(upstream.program());
///         Service::http(gateway, "http://localhost:8000/mcp")
///     })
///     .run(&Workload::new([Action::Echo]))
///     .await;
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Service {
    pub(super) form: Form,
    pub(super) name: Option<String>,
}

#[derive(Clone)]
pub(super) enum Form {
    Server(Server),
    Proxy(Proxy),
    Http(Command, String),
    Stdio(Command),
}

impl Service {
    /// A program that speaks over its standard streams. Whoever is in front starts it.
    pub fn stdio(program: impl Into<Command>) -> Service {
        Form::Stdio(program.into()).into()
    }

    /// A program that listens at `url`, which is an `http://` URL.
    ///
    /// If its host is `localhost` or a loopback address, whoever is in front runs on the same host.
    /// Any other host is replaced by the node's name.
    pub fn http(program: impl Into<Command>, url: impl Into<String>) -> Service {
        Form::Http(program.into(), url.into()).into()
    }

    /// Names its node.
    pub fn name(self, name: impl Into<String>) -> Service {
        Service { name: Some(name.into()), ..self }
    }
}

impl From<Form> for Service {
    fn from(form: Form) -> Service {
        Service { form, name: None }
    }
}

impl From<Server> for Service {
    fn from(server: Server) -> Service {
        Form::Server(server).into()
    }
}

impl From<Proxy> for Service {
    fn from(proxy: Proxy) -> Service {
        Form::Proxy(proxy).into()
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Service").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a client or a proxy is to connect to. It displays as its URL or the name of its program.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub(super) name: String,
    /// One for each replica, and none over stdio.
    pub(super) urls: Vec<String>,
    /// The node whose `localhost` the URL means.
    pub(super) host: Option<Node>,
    pub(super) revision: Option<Revision>,
    pub(super) transport: Option<Transport>,
}

impl Upstream {
    /// Its URL, unless it speaks over stdio.
    pub fn url(&self) -> Option<&str> {
        self.urls().next()
    }

    /// The URL of each replica.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.urls.iter().map(String::as_str)
    }

    /// The name that starts it from the simulated PATH, if it speaks over stdio.
    pub fn program(&self) -> Option<&str> {
        self.urls.is_empty().then_some(&self.name)
    }

    /// The revision that the harness was told to use.
    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// The transport that the harness was told to use, or that its revision implies. It is `None`
    /// over stdio.
    pub fn transport(&self) -> Option<Transport> {
        self.url().and(self.transport)
    }

    /// Our proxy for it and its replicas.
    pub fn proxy(&self) -> Proxy {
        self.urls().skip(1).fold(Proxy::new(self), Proxy::replica)
    }

    /// The name of its node.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Puts `node` on the service's host, if the service is reached through `localhost`.
    pub(crate) fn admit(&self, node: Node) {
        if let Some(host) = self.host {
            sim_net::share_host(node, host);
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.url().unwrap_or(&self.name))
    }
}

impl From<&Upstream> for Endpoint {
    fn from(upstream: &Upstream) -> Endpoint {
        match upstream.url() {
            Some(url) => url.into(),
            None => Command::find(&upstream.name).expect("its harness installed it").into(),
        }
    }
}

/// Ends the run, because the harness was set up in a way that cannot work.
pub(super) async fn refuse<T>(finding: Finding) -> T {
    finding.fail();
    std::future::pending().await
}
