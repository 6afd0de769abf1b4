//! `[client]`, `[[proxy]]` and `[server]`: each one of ours with its options, or a command.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sim_mcp::harness::Harness;
use sim_mcp::workload::Action;
use sim_net::process::ExitStatus;

use super::live;
use super::options::{ClientOptions, ProxyOptions, ServerOptions};
use super::source::Source;
use crate::error::Error;
use crate::program::{self, Line, Program};

const MOST_PROXIES: usize = 16;

/// The nodes, from the client to the server.
pub(super) struct Chain {
    client: Role<ClientOptions>,
    proxies: Vec<Role<ProxyOptions>>,
    server: Role<ServerOptions>,
    pub(super) is_live: bool,
    /// Whether a live program listens on a port, which runs side by side would share.
    pub(super) has_real_port: bool,
}

#[derive(Clone)]
enum Role<Options> {
    Ours(Options),
    Command(External, Arc<Program>),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct External {
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    live: bool,
    url: Option<String>,
    replicas: Option<NonZeroU8>,
    exit_status: Option<u8>,
}

/// A node that a link or a fault may name.
pub(super) struct Name {
    pub(super) text: String,
    /// Its place in the chain.
    pub(super) position: usize,
    pub(super) is_stdio: bool,
}

impl<Options: Default + DeserializeOwned> Role<Options> {
    /// Reads the table at `place`. With a command, the keys in `foreign` belong to other roles.
    fn read(source: &Source, place: &str, foreign: &[&str]) -> Result<Self, Error> {
        let at = |key: &str| format!("{place}.{key}");
        let external = source.get(&at("command")).map(|_| source.read::<External>(place));
        let Some(external) = external.transpose()?.flatten() else {
            return Ok(Role::Ours(source.read(place)?.unwrap_or_default()));
        };
        if let Some(key) = foreign.iter().find(|key| source.get(&at(key)).is_some()) {
            return Err(source.error(&at(key), format!("`{key}` means nothing for this node")));
        }
        let is_http = external.url.as_ref().is_none_or(|url| program::is_url(url));
        source.require(is_http, &at("url"), "expected a URL like \"http://localhost:8000/mcp\"")?;
        let (words, variables) = (external.command.clone(), external.env.clone());
        let line = Line { words, variables, folder: source.folder().map(Into::into) };
        let program = match external.live {
            true => Program::live(line, external.url.clone()),
            false => Program::guest(line, external.url.clone(), "add `live = true`"),
        };
        let program = program.map_err(|error| source.locate(&at("command"), error))?;
        Ok(Role::Command(external, Arc::new(program)))
    }
}

impl<Options> Role<Options> {
    fn external(&self) -> Option<&External> {
        match self {
            Role::Ours(_) => None,
            Role::Command(external, _) => Some(external),
        }
    }

    fn is_stdio(&self, ours: impl Fn(&Options) -> bool) -> bool {
        match self {
            Role::Ours(options) => ours(options),
            Role::Command(external, _) => external.url.is_none(),
        }
    }

    /// Refuses a placeholder that cannot be filled. `is_stdio` tells of the next node, if any.
    fn check_aim(&self, source: &Source, place: &str, is_stdio: Option<bool>) -> Result<(), Error> {
        let Role::Command(_, program) = self else { return Ok(()) };
        let uses = [program::URL, program::SERVER].map(|it| program.line.mentions(it));
        let problem = match (is_stdio, uses) {
            (None, [true, _] | [_, true]) => "a server has no next node for {url} or {server}",
            (Some(true), [true, _]) => "the next node speaks over stdio, so use {server}",
            (Some(false), [_, true]) => "the next node speaks HTTP, so use {url}",
            (Some(_), [false, false]) => {
                "neither the command nor `env` has {url} or {server}, so it cannot reach the next node"
            }
            _ => return Ok(()),
        };
        Err(source.error(&format!("{place}.command"), problem))
    }
}

impl Chain {
    pub(super) fn read(source: &Source, proxies: usize) -> Result<Chain, Error> {
        source.require(proxies <= MOST_PROXIES, "proxy", "a chain may have 16 proxies at most")?;
        let proxy =
            |index| Role::read(source, &format!("proxy.{index}"), &["replicas", "exit-status"]);
        let mut chain = Chain {
            client: Role::read(source, "client", &["url", "replicas"])?,
            proxies: (0..proxies).map(proxy).collect::<Result<_, _>>()?,
            server: Role::read(source, "server", &["exit-status"])?,
            is_live: false,
            has_real_port: false,
        };
        let is_live = chain.externals().any(|node| node.live);
        let has_real_port = chain.externals().any(|node| node.live && node.url.is_some());
        (chain.is_live, chain.has_real_port) = (is_live, has_real_port);
        chain.validate(source)?;
        Ok(chain)
    }

    fn validate(&self, source: &Source) -> Result<(), Error> {
        self.client.check_aim(source, "client", Some(self.is_stdio(0)))?;
        self.server.check_aim(source, "server", None)?;
        for (index, proxy) in self.proxies.iter().enumerate() {
            let (place, is_piped) = (&format!("proxy.{index}"), self.is_stdio(index + 1));
            proxy.check_aim(source, place, Some(is_piped))?;
            if let Role::Ours(options) = proxy {
                options.validate(source, place, is_piped)?;
            }
        }
        let is_balanced = matches!(self.proxies.last(), Some(Role::Ours(it)) if !it.stdio)
            && !self.is_stdio(self.proxies.len());
        let needs = "replicas must speak HTTP, behind a built-in [[proxy]] that does too";
        source.require(self.replicas() == 1 || is_balanced, "server.replicas", needs)
    }

    /// Whether the proxy at `index`, or past the proxies the server, is reached over stdio.
    fn is_stdio(&self, index: usize) -> bool {
        match self.proxies.get(index) {
            Some(proxy) => proxy.is_stdio(|options| options.stdio),
            None => self.server.is_stdio(|options| options.stdio),
        }
    }

    fn externals(&self) -> impl Iterator<Item = &External> {
        let ends = [self.client.external(), self.server.external()];
        ends.into_iter().chain(self.proxies.iter().map(Role::external)).flatten()
    }

    fn replicas(&self) -> usize {
        let replicas = match &self.server {
            Role::Ours(options) => options.replicas,
            Role::Command(external, _) => external.replicas,
        };
        replicas.map_or(1, |count| count.get().into())
    }

    pub(super) fn has_program(&self) -> bool {
        self.externals().next().is_some()
    }

    pub(super) fn has_own_server(&self) -> bool {
        self.server.external().is_some()
    }

    /// The user's client, if there is one, and the status that it should exit with.
    pub(super) fn client_program(&self) -> Option<(Arc<Program>, ExitStatus)> {
        let Role::Command(external, program) = &self.client else { return None };
        Some((program.clone(), ExitStatus::Code(external.exit_status.unwrap_or(0).into())))
    }

    pub(super) fn names(&self, clients: usize) -> Vec<Name> {
        let proxies = (0..self.proxies.len()).map(|index| (proxy_name(index), 1));
        let roles = [("client".into(), clients)].into_iter().chain(proxies);
        let mut names = Vec::new();
        for (position, (role, copies)) in
            roles.chain([("server".into(), self.replicas())]).enumerate()
        {
            let is_stdio = position > 0 && self.is_stdio(position - 1);
            // Each client starts a stdio node of its own.
            for copy in 1..=if is_stdio { clients } else { copies } {
                let text = if copy == 1 { role.clone() } else { format!("{role}-{copy}") };
                names.push(Name { text, position, is_stdio });
            }
        }
        names
    }

    /// The harness of these nodes. It must be made within a run.
    pub(super) fn harness(&self) -> Harness {
        let mut harness = match &self.server {
            Role::Ours(options) => Harness::new(options.service()),
            Role::Command(_, program) => {
                let list = Action::Request { method: "tools/list".into(), params: ().into() };
                Harness::new(program.service(None)).probe(list)
            }
        };
        for (index, proxy) in self.proxies.iter().cloned().enumerate().rev() {
            harness = harness.proxy(move |upstream| {
                let service = match &proxy {
                    Role::Ours(options) => options.service(upstream),
                    Role::Command(_, program) => program.service(Some(upstream)),
                };
                service.name(proxy_name(index))
            });
        }
        if self.is_live {
            harness = harness.timeout(live::TIMEOUT);
        }
        if let Role::Ours(options) = &self.client {
            harness = options.apply(harness);
        }
        harness.replicas(self.replicas())
    }
}

fn proxy_name(index: usize) -> String {
    if index == 0 { "proxy".into() } else { format!("proxy{}", index + 1) }
}
