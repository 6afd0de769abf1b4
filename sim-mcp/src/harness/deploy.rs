//! Starts the checker, the services and the faults.

use std::time::Duration;

use http::Uri;
use sim_core::time::timeout;
use sim_core::{Finding, Node, choice, ext};
use sim_net::process::{self, Child};

use super::race::Journal;
use super::role::{numbered, unnumbered};
use super::service::{Form, refuse};
use super::side::SideNodes;
use super::watch::Watch;
use super::{Harness, READY_TIMEOUT, Role, Service, Upstream};
use crate::{Revision, Transport};

const SERVER_PORT: u16 = 8000;
/// Our proxies count up from here, away from the ports of programs whose host they may share.
const PROXY_PORT: u16 = 7400;
/// Replaces [`SERVER_PORT`] when our server shares a host with user programs, which often use 8000.
const LOCAL_SERVER_PORT: u16 = 7300;
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// What workloads subscribe to.
pub(super) const RESOURCE: &str = "sim-mcp://workload";

/// A harness whose services are running.
pub(super) struct Stage {
    pub harness: Harness,
    /// The outermost service so far, which the next proxy or the clients connect to.
    pub front: Upstream,
    pub watch: Watch,
    pub journal: Journal,
    pub side: SideNodes,
    listeners: Vec<Listener>,
}

struct Listener {
    node: Node,
    address: String,
    /// The service's process, or `None` for the built-in server or proxy.
    child: Option<Child>,
}

impl Stage {
    pub(super) async fn deploy(harness: Harness) -> Stage {
        let _calm = choice::pause();
        harness.checker.clone().start();
        let watch = Watch::start(harness.checker.clone());
        let side = match SideNodes::start(&harness).await {
            Ok(side) => side,
            Err(finding) => refuse(finding).await,
        };
        let is_oldest = harness.revision == Some(Revision::V2024_11_05);
        let front = Upstream {
            name: String::new(),
            urls: Vec::new(),
            host: side.host,
            revision: harness.revision,
            transport: harness.transport.or(is_oldest.then_some(Transport::HttpSse)),
        };
        let (journal, listeners) = (Journal::default(), Vec::new());
        let mut stage = Stage { harness, front, watch, journal, side, listeners };
        stage.add(stage.harness.server.clone(), Role::Server, stage.harness.replicas).await;
        let mut roles = vec![Role::Client.to_string(), stage.front.name.clone()];
        for index in 0..stage.harness.proxies.len() {
            stage.add(stage.harness.proxies[index](&stage.front), Role::Proxy(index), 1).await;
            roles.push(stage.front.name.clone());
        }
        ext::in_phase(ext::Phase::Rank, move |findings| blame_roles(findings, &roles));
        stage
    }

    /// Starts `copies` of a service in front of the existing ones, and makes it the new `front`.
    async fn add(&mut self, service: Service, role: Role, copies: usize) {
        let name = service.name.unwrap_or_else(|| role.to_string());
        let mut front = Upstream { name, urls: Vec::new(), ..self.front.clone() };
        let is_stdio = matches!(service.form, Form::Stdio(_));
        if copies == 0 || (copies > 1 && (is_stdio || self.harness.proxies.is_empty())) {
            let needs = "need an HTTP server with a proxy in front, and there must be at least 1";
            refuse(Finding::unsupported(format!("replicas {needs}"))).await
        }
        let is_gateway = role != Role::Server && matches!(service.form, Form::Http(..));
        for copy in 1..=copies {
            let name = numbered(&front.name, copy);
            let Some((node, child, url)) = self.launch(service.form.clone(), &name) else { break };
            let Some((is_local, address, url)) = locate(&url, &name) else {
                let message = format!("{url:?} is not a URL like \"http://localhost:8000/mcp\"");
                refuse(Finding::unsupported(message).with_party(&name)).await
            };
            if is_local && copies > 1 {
                let message =
                    format!("replicas cannot all listen at {url}; use the host \"server\"");
                refuse(Finding::unsupported(message)).await
            }
            self.front.admit(node);
            front.host = is_local.then_some(node).or(self.side.host);
            front.urls.push(url);
            let listener = Listener { node, address, child };
            if let Err(problem) = self.wait_for(&listener).await {
                refuse(Finding::unsupported(format!("{name} {problem}")).with_party(&name)).await
            }
            self.listeners.push(listener);
        }
        if let Some(authority) = crate::auth::authority::current() {
            let resource = &mut authority.borrow_mut().resource;
            // Clients know our server by the URL of a proxy that passes its challenges on.
            let is_same = resource.is_some() && resource.as_deref() == self.front.url();
            if is_gateway {
                *resource = None;
            } else if role == Role::Server || (is_same && !is_stdio) {
                *resource = front.url().map(String::from);
            }
        }
        self.front = front;
    }

    /// Starts an HTTP service, and returns its node and URL. A stdio one is only installed.
    fn launch(&self, form: Form, name: &str) -> Option<(Node, Option<Child>, String)> {
        let is_sse = self.front.transport == Some(Transport::HttpSse);
        let path = if is_sse { "/sse" } else { "/mcp" };
        let is_local = self.harness.is_local || self.harness.auth.is_some();
        // `localhost` may mean either version of IP.
        let any_address = if is_local { "[::]" } else { "0.0.0.0" };
        match form {
            Form::Stdio(command) => {
                process::install(name, self.side.with_environment(command));
                None
            }
            Form::Http(command, url) => {
                let child =
                    self.side.with_environment(command).name(name).keep_stdin_open().start();
                Some((child.node(), Some(child), url))
            }
            Form::Server(server) => {
                let server =
                    server.resource(RESOURCE, |_| async { Ok("Workloads subscribe to this.") });
                // Replicas that share the host of a side node need ports of their own.
                let port = match (is_local, self.side.host) {
                    (false, None) => SERVER_PORT,
                    _ => LOCAL_SERVER_PORT + self.listeners.len() as u16,
                };
                let serve = move || server.serve_http(format!("{any_address}:{port}"));
                let host = if is_local && self.harness.replicas == 1 { "localhost" } else { name };
                Some((Node::start(name, serve), None, format!("http://{host}:{port}{path}")))
            }
            Form::Proxy(proxy) => {
                let port = usize::from(PROXY_PORT) + self.listeners.len();
                // The transparent proxy keeps paths.
                let behind = self.front.url().and_then(|url| url.parse::<Uri>().ok());
                let kept = behind.as_ref().and_then(Uri::path_and_query);
                let host = if is_local { "localhost" } else { name };
                let url = format!("http://{host}:{port}{}", kept.map_or(path, |it| it.as_str()));
                Some((
                    Node::start(name, move || proxy.serve_http(format!("{any_address}:{port}"))),
                    None,
                    url,
                ))
            }
        }
    }

    async fn wait_for(&self, Listener { node, address, .. }: &Listener) -> Result<(), String> {
        let limit = self.harness.ready_timeout.unwrap_or(READY_TIMEOUT);
        // Wait on the service's own node, so that `localhost` means its host and the wait ends if
        // the service exits.
        let listening = node.spawn(sim_net::listening(address.clone())).abort_on_drop();
        match timeout(limit, listening).await {
            Ok(Ok(result)) => result.map_err(|error| format!("cannot be at {address}: {error}")),
            Ok(Err(_)) => Err(format!("exited before it listened at {address}")),
            Err(_) => {
                let elsewhere = sim_net::listening_at(*node).into_iter();
                let elsewhere: String =
                    elsewhere.map(|it| format!("; it listens at {it}")).collect();
                Err(format!("did not listen at {address} within {limit:?}{elsewhere}"))
            }
        }
    }

    /// The node that clients dial, unless they start it over stdio.
    pub(super) fn front_node(&self) -> Option<Node> {
        self.front.url().and(self.listeners.last()).map(|listener| listener.node)
    }

    /// How much longer than a call connecting may take, because it starts a program.
    pub(super) fn startup(&self) -> Duration {
        let allowed = self.harness.ready_timeout.filter(|_| self.front.url().is_none());
        self.harness.startup.max(allowed.unwrap_or_default())
    }

    /// Enables the seeded faults, injects the scripted ones, and runs the `on_start` hooks.
    pub(super) fn start_faults(&self) {
        let mut faults = self.harness.faults.clone();
        if faults.has(sim_net::Fault::Crash) {
            let only = self.harness.only_crashing;
            let may_crash = |node: &Node| only.is_none_or(|role| role.is_played_by(&node.name()));
            // A proxy may have started its stdio server already.
            let child = only.and_then(|role| Node::find(&role.to_string()));
            let nodes = self.listeners.iter().map(|listener| listener.node).chain(child);
            faults = nodes.filter(may_crash).fold(faults, sim_net::Faults::crashing);
        }
        crate::api::allow(&faults);
        sim_net::allow(self.side.programs.iter().copied().fold(faults, sim_net::Faults::sparing));
        self.harness.scripted.iter().for_each(|fault| fault.clone().inject());
        self.harness.on_start.iter().for_each(|hook| hook());
    }

    /// Ends the faults, and waits until those that have struck are over.
    pub(super) async fn settle(&self) {
        self.watch.heal().await;
        for listener in &self.listeners {
            if self.watch.has_crashed(listener.node) {
                // If the service does not come back, the probe reports that.
                self.wait_for(listener).await.ok();
            }
        }
    }

    /// Kills every process but the clients and the side nodes.
    pub(super) fn kill_services(&self) {
        let running = process::usage().into_iter().map(|(node, _)| node);
        let nodes = running.chain(self.listeners.iter().map(|listener| listener.node));
        for node in nodes.filter(|node| !Role::Client.is_played_by(&node.name())) {
            if node.is_up() && !self.side.programs.contains(&node) {
                node.crash();
            }
        }
    }

    /// Restarts every program but the clients, to discard the state that earlier calls left.
    pub(super) async fn start_afresh(&self) {
        self.side.restart(self.harness.ready_timeout).await;
        self.restart_services().await;
    }

    /// Stops the HTTP services as a supervisor does, and starts them again. A stdio service starts
    /// anew with each connection.
    pub(super) async fn restart_services(&self) {
        for Listener { node, child, .. } in self.listeners.iter().rev() {
            if let Some(child) = child {
                child.terminate();
                timeout(TIME_TO_STOP, child.wait()).await.ok();
                child.kill();
            } else if node.is_up() {
                node.crash();
            }
        }
        for listener in &self.listeners {
            listener.node.restart();
            // If the service does not come back, the next call reports that.
            self.wait_for(listener).await.ok();
        }
    }

    /// Has our server announce the changes that a client may have subscribed to.
    pub(super) fn announce(&self) {
        if let Form::Server(server) = &self.harness.server.form {
            server.handle().tools_changed();
            server.handle().resource_updated(RESOURCE);
        }
    }
}

/// Whether `url` is on loopback, the address to wait for, and the URL to give out.
fn locate(url: &str, node: &str) -> Option<(bool, String, String)> {
    let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"))?;
    let host = uri.host()?;
    let is_local = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback());
    let address =
        format!("{}:{}", if is_local { host } else { node }, uri.port_u16().unwrap_or(80));
    let url = format!("http://{address}{}", uri.path_and_query()?);
    Some((is_local, address, url))
}

/// Blames each finding on a role (`client`) and not on a node (`client-2`). Shrinking may move a
/// failure to another node of the role, and it must still count as the same failure.
fn blame_roles(findings: &mut [Finding], roles: &[String]) {
    for finding in findings {
        let Some(node) = finding.party.as_ref().filter(|node| !roles.contains(node)) else {
            continue;
        };
        if let Some(role) = roles.iter().find(|role| *role == unnumbered(node)) {
            finding.details.insert(0, format!("the {role} here is the node {node}"));
            finding.party = Some(role.clone());
        }
    }
}
