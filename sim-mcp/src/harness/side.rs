//! The nodes outside the client-proxy-server chain: sidecars, APIs and the authorization server.

use std::cell::OnceCell;
use std::time::Duration;

use sim_core::time::{Instant, sleep};
use sim_core::{Finding, Node};
use sim_net::process::{Child, Command};

use super::{Harness, READY_TIMEOUT, Role};
use crate::api::{self, tls};
use crate::auth::{authority, browser};

/// How long to wait for a sidecar to start up, if it never listens on a port.
const SIDECAR_START_TIME: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct SideNodes {
    /// The host that the chain must share, so that `localhost` reaches the side nodes.
    pub host: Option<Node>,
    /// The programs, which keep their state when the chain's services are killed or restarted.
    pub programs: Vec<Node>,
    /// The environment variables that make a program trust the APIs' certificate and use the
    /// simulated browser.
    variables: Vec<(String, String)>,
}

impl SideNodes {
    pub(super) async fn start(harness: &Harness) -> Result<SideNodes, Finding> {
        let (mut side, host) = (SideNodes::default(), OnceCell::new());
        let (mut apis, local_host) =
            (harness.apis.clone(), || *host.get_or_init(|| Node::new("api")));
        if !apis.is_empty() {
            let failed =
                |error| Finding::unsupported(format!("cannot save our certificate: {error}"));
            side.variables = tls::trust().map_err(failed)?;
        }
        if harness.auth.is_some() {
            apis.push(authority::start(harness.tokens, *host.get_or_init(|| Node::new("auth"))));
            side.variables.push(("BROWSER".into(), browser::OPENERS[0].into()));
        }
        if !apis.is_empty() {
            let limit = harness.ready_timeout.unwrap_or(READY_TIMEOUT);
            side.programs = api::start(apis, local_host, limit).await?;
        }
        for (index, command) in harness.sidecars.iter().enumerate() {
            let command =
                side.with_environment(command.clone()).name(Role::Sidecar(index).to_string());
            let child = command.keep_stdin_open().start();
            sim_net::share_host(child.node(), *host.get_or_init(|| child.node()));
            wait_for(&child, harness.ready_timeout.unwrap_or(SIDECAR_START_TIME)).await?;
            side.programs.push(child.node());
        }
        Ok(SideNodes { host: host.get().copied(), ..side })
    }

    pub(super) fn with_environment(&self, command: Command) -> Command {
        command.envs(self.variables.iter().cloned())
    }

    /// Starts the programs afresh, for a serial run within this run.
    pub(super) async fn restart(&self, ready_timeout: Option<Duration>) {
        for &node in self.programs.iter().filter(|node| node.is_up()) {
            let usual = if listens(node) { READY_TIMEOUT } else { SIDECAR_START_TIME };
            node.restart();
            sleep(POLL_INTERVAL).await;
            poll_until(|| listens(node), ready_timeout.unwrap_or(usual)).await;
        }
    }
}

/// Waits until a sidecar listens, or has finished its work, or `limit` has passed.
async fn wait_for(child: &Child, limit: Duration) -> Result<(), Finding> {
    let (node, name) = (child.node(), child.node().name());
    poll_until(|| listens(node) || child.try_wait().is_some(), limit).await;
    match child.try_wait() {
        Some(status) if !status.success() && !listens(node) => {
            let message = format!("{name} ended with {status} as it started");
            Err(Finding::unsupported(message).with_party(name))
        }
        _ => Ok(()),
    }
}

fn listens(node: Node) -> bool {
    !sim_net::listening_at(node).is_empty()
}

async fn poll_until(is_done: impl Fn() -> bool, limit: Duration) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        sleep(POLL_INTERVAL).await;
    }
}
