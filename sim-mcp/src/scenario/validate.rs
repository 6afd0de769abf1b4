//! Finds the mistakes in a scenario before anything runs.

use super::error::require;
use super::{Calls, Component, Error, Program, ProxyOptions, Scenario};
use crate::harness::Role;
use crate::message;
use crate::workload::{Action, Ingredient, KeyedCall, Workload};

const MOST_PROXIES: usize = 16;
/// Where our server answers.
const PATHS: [&str; 2] = ["/mcp", "/sse"];
const NO_EXAMPLE: &str = "this calls the examples, and there is no [[example]]";

/// A node that a link or a fault may name.
struct Name {
    text: String,
    /// The node's position in the chain, where the client is 0.
    position: usize,
    is_stdio: bool,
}

impl Scenario {
    pub(super) fn validate(&self) -> Result<(), Error> {
        require(
            self.proxies.len() <= MOST_PROXIES,
            "proxy",
            "a chain may have 16 proxies at most",
        )?;
        for (role, program) in self.programs() {
            self.validate_placeholders(role, program)?;
        }
        for (index, proxy) in self.proxies.iter().enumerate() {
            if let Component::Ours(options) = proxy {
                validate_proxy(
                    options,
                    &self.place_of(Role::Proxy(index)),
                    self.is_stdio(index + 1),
                )?;
            }
        }
        self.validate_server()?;
        self.validate_calls()?;
        self.validate_targets()
    }

    /// Refuses a placeholder that cannot be filled, and a program that cannot find the next node.
    fn validate_placeholders(&self, role: Role, program: &Program) -> Result<(), Error> {
        let next = match role {
            Role::Client => Some(0),
            Role::Proxy(index) => Some(index + 1),
            Role::Server | Role::Sidecar(_) | Role::Mock(_) => None,
        };
        // The configuration of a program under `check` may name the server's URL or its command.
        let may_be_configured = matches!(self.calls, Calls::Surveyed(_))
            || matches!(&self.server, Component::Ours(options) if options.url.is_some());
        let uses = [Program::URL, Program::SERVER].map(|it| program.mentions(it));
        let problem = match (next.map(|index| self.is_stdio(index)), uses) {
            (None, [true, _] | [_, true]) => "a server has no next node for {url} or {server}",
            (Some(true), [true, _]) => "the next node speaks over stdio, so use {server}",
            (Some(false), [_, true]) => "the next node speaks HTTP, so use {url}",
            (Some(_), [false, false]) if !may_be_configured => {
                "neither the command nor `env` has {url} or {server}, so it cannot reach the next node"
            }
            _ => return Ok(()),
        };
        require(false, &format!("{}.command", self.place_of(role)), problem)
    }

    fn validate_server(&self) -> Result<(), Error> {
        if let Component::Ours(options) = &self.server
            && let Some(url) = &options.url
        {
            let is_served = url::Url::parse(url)
                .is_ok_and(|url| url.scheme() == "http" && PATHS.contains(&url.path()));
            let problem = format!("our server answers at {} of an http URL", PATHS.join(" and "));
            require(is_served, "server.url", problem)?;
            require(!options.stdio, "server.url", "a server that speaks over stdio has no URL")?;
        }
        let is_balanced = matches!(self.proxies.last(), Some(Component::Ours(it)) if !it.stdio)
            && !self.is_stdio(self.proxies.len());
        let needs = "replicas must speak HTTP, behind a built-in [[proxy]] that does too";
        require(self.replicas() == 1 || is_balanced, "server.replicas", needs)
    }

    fn validate_calls(&self) -> Result<(), Error> {
        let (has_examples, has_own_client) =
            (!self.examples.is_empty(), self.client.program().is_some());
        let is_for_ours = matches!(self.calls, Calls::Drawn(_) | Calls::Listed(_));
        let unused = "a client with a command makes its own calls, so it takes no workload";
        require(!(has_own_client && is_for_ours), "workload", unused)?;
        let calls_examples = match &self.calls {
            Calls::Listed(workload) => self.validate_steps(workload)?,
            Calls::Drawn(mix) => {
                let calls_examples = mix.kinds.contains(&Ingredient::Example);
                require(has_examples || !calls_examples, "workload.kinds", NO_EXAMPLE)?;
                calls_examples
            }
            Calls::Own => {
                let problem = "say what to call on this server: add a [survey], an [[example]], or \
                               workload.steps";
                require(has_own_client, "server.command", problem)?;
                false
            }
            Calls::Surveyed(_) => false,
        };
        require(calls_examples || !has_examples, "example", "the workload never calls the examples")
    }

    /// Returns whether the steps call an example.
    fn validate_steps(&self, workload: &Workload) -> Result<bool, Error> {
        require(!workload.steps.is_empty(), "workload.steps", "there are no steps")?;
        for (index, step) in workload.steps.iter().enumerate() {
            let place = &format!("workload.steps.{index}");
            let is_numbered = (1..=u8::MAX.into()).contains(&step.client);
            require(is_numbered, place, "clients are numbered from 1 to 255")?;
            match &step.action {
                Action::Example(_) | Action::Exercise(_) | Action::Race(_) => {
                    require(!self.examples.is_empty(), place, NO_EXAMPLE)?
                }
                Action::Call(name) | Action::Keyed(KeyedCall { tool: name, .. }) => {
                    let names = self.examples.iter().map(|example| example.name.as_str());
                    let problem =
                        format!("no example calls `{name}`{}", suggestion(name, names.clone()));
                    require(names.clone().any(|known| known == name), place, problem)?;
                }
                Action::Upload(bytes) | Action::Download(bytes) => {
                    let fits = (*bytes as usize) < message::MAX_SIZE;
                    require(fits, place, "a message must be smaller than 64 MiB")?;
                }
                _ => {}
            }
        }
        let mut actions = workload.steps.iter().map(|step| &step.action);
        Ok(actions.any(|action| {
            matches!(
                action,
                Action::Example(_)
                    | Action::Call(_)
                    | Action::Exercise(_)
                    | Action::Keyed(_)
                    | Action::Race(_)
            )
        }))
    }

    /// Makes sure that links and faults name nodes that they can act on.
    fn validate_targets(&self) -> Result<(), Error> {
        let names = self.node_names();
        let find = |wanted: &str, place: &str| {
            names.iter().find(|name| name.text == wanted).ok_or_else(|| {
                let known: Vec<_> = names.iter().map(|name| &*name.text).collect();
                let (hint, nodes) = (suggestion(wanted, known.iter().copied()), known.join(", "));
                Error::invalid(format!("unknown node `{wanted}`, expected one of {nodes}{hint}"))
                    .at(place)
            })
        };
        for (index, link) in self.links.iter().enumerate() {
            let place = &format!("link.{index}.between");
            let [from, to] = &link.between[..] else {
                return require(false, place, "a link is between two nodes");
            };
            let (from, to) = (find(from, place)?, find(to, place)?);
            let apart = "these nodes never talk: a link joins neighbours in the chain";
            require(from.position.abs_diff(to.position) == 1, place, apart)?;
            let piped =
                "a node that speaks over stdio has no links; aim a [[fault]] at its messages";
            require(!from.is_stdio && !to.is_stdio, place, piped)?;
        }
        for (index, fault) in self.scripted.iter().enumerate() {
            for node in fault.nodes() {
                find(node, &format!("fault.{index}.{}", fault.key_of(node)))?;
            }
        }
        Ok(())
    }

    fn node_names(&self) -> Vec<Name> {
        let clients = match &self.calls {
            // A run numbers the clients that it has from 1, whatever the steps call them.
            Calls::Listed(workload) => {
                let clients = workload.steps.iter().map(|it| it.client);
                std::collections::BTreeSet::from_iter(clients).len().max(1)
            }
            Calls::Drawn(mix) => mix.clients.get().into(),
            Calls::Own | Calls::Surveyed(_) => 1,
        };
        let proxies = (0..self.proxies.len()).map(|index| (Role::Proxy(index), 1));
        let roles = [(Role::Client, clients)].into_iter().chain(proxies);
        let mut names = Vec::new();
        for (position, (role, copies)) in roles.chain([(Role::Server, self.replicas())]).enumerate()
        {
            let is_stdio = position > 0 && self.is_stdio(position - 1);
            // Each client starts a stdio node of its own.
            for copy in 1..=if is_stdio { clients } else { copies } {
                names.push(Name { text: role.node_name(copy), position, is_stdio });
            }
        }
        names
    }
}

/// Refuses an option that the proxy's two sides cannot honour.
fn validate_proxy(options: &ProxyOptions, place: &str, is_piped: bool) -> Result<(), Error> {
    let both = (!options.stdio && !is_piped, "both of its sides speak HTTP");
    let front = (!options.stdio, "its front speaks HTTP");
    let back = (!is_piped, "the next node speaks HTTP");
    let needs = [
        ("standby", options.standby.is_some(), both),
        ("sticky", options.sticky.is_some(), both),
        ("buffer", options.buffer.is_some(), front),
        ("idle-timeout", options.idle_timeout.is_some(), front),
        ("headers", !options.headers.is_empty(), back),
    ];
    needs.into_iter().try_for_each(|(key, is_set, (holds, condition))| {
        let problem = format!("a proxy has `{key}` only if {condition}");
        require(holds || !is_set, &format!("{place}.{key}"), problem)
    })
}

/// "; did you mean `x`?" if one of `known` is like `word`, and else nothing. It ends the message
/// about an unknown name.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LEAST_LIKENESS: f64 = 0.75;
    // Longer words are no typing mistakes, and comparing them would be slow.
    let word: String = word.to_lowercase().chars().take(100).collect();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    let best = scored.filter(|it| it.0 >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
