//! Turns a scenario and its launcher into the harness of one run.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::OnceLock;

use sim_net::process::Command;

use super::{
    Calls, Component, Error, Launcher, Program, Scenario, Secrets, Sender, Start, budget, set_up,
};
use crate::api::{Api, Document, Source};
use crate::check::Checker;
use crate::client::Builder;
use crate::harness::{Harness, Role, Service, Upstream};
use crate::workload::{Action, Workload};

/// A scenario whose programs are ready to start.
pub(super) struct Assembly<'a> {
    pub scenario: &'a Scenario,
    pub checker: Checker,
    pub secrets: Secrets,
    /// The HAR or OpenAPI document of each API, if it has one.
    pub documents: Vec<Option<Document>>,
    /// The hosts that a survey found the tools to need, and for which the scenario has no API.
    pub unserved_hosts: OnceLock<Vec<String>>,
    /// During a recording, forwards requests to the real origin of each API that has no answers.
    pub real_apis: Option<Sender>,
    starts: BTreeMap<Role, Start>,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(scenario: &'a Scenario, launcher: &impl Launcher) -> Result<Self, Error> {
        let prepare = |(role, program): (Role, &Program)| {
            let place = scenario.place_of(role);
            let is_http = |url: &String| url::Url::parse(url).is_ok_and(|it| it.scheme() == "http");
            let expected = "expected a URL like \"http://localhost:8000/mcp\"";
            super::error::require(
                program.url.iter().all(is_http),
                &format!("{place}.url"),
                expected,
            )?;
            let start = launcher.prepare(program);
            Ok((role, start.map_err(|error| error.at(format!("{place}.command")))?))
        };
        let documents = scenario.load_documents()?;
        let starts = scenario.programs().map(prepare).collect::<Result<_, Error>>()?;
        Ok(Assembly {
            scenario,
            checker: scenario.checker(),
            secrets: Secrets::of(scenario),
            documents,
            unserved_hosts: OnceLock::new(),
            real_apis: None,
            starts,
        })
    }

    /// Our client's options.
    pub(super) fn client(&self) -> Builder {
        match &self.scenario.client {
            Component::Ours(options) => options.builder(),
            Component::Program(_) => Builder::default(),
        }
    }

    /// The command that starts the client's program. The scenario must have one.
    pub(super) fn client_command(&self, upstream: &Upstream) -> Command {
        self.starts[&Role::Client](Some(upstream))
    }

    /// The nodes and faults for a run of `workload`. Call it within that run.
    pub(super) fn harness(&self, workload: &Workload) -> Harness {
        let scenario = self.scenario;
        self.secrets.hide_in_run();
        // The sweep sets the date too, but the survey runs outside the sweep.
        if let Some(date) = scenario.date {
            sim_net::wall_clock::set_start(date);
        }
        if let Some(command) = &scenario.setup {
            set_up(command);
        }
        let longest = budget::longest_delay(scenario);
        let mut harness = self
            .chain(workload)
            .client(self.client())
            .revision(scenario.revision)
            .transport(scenario.transport)
            .checker(self.checker.clone())
            .faults(scenario.faults.faults(longest));
        harness = harness.auth(scenario.auth);
        harness.tokens = workload.tokens;
        let first = scenario.chain().next();
        // Only a surveyed client or proxy gets our services at `localhost`. Doing so in other
        // scenarios would change their timing and invalidate their saved cases.
        harness.is_local = matches!(scenario.calls, super::Calls::Surveyed(_))
            && first.is_some_and(|(role, it)| role != Role::Server && !it.is_live());
        let own_timeout = match &scenario.client {
            Component::Ours(options) => options.timeout,
            Component::Program(_) => None,
        };
        if let Some(timeout) = own_timeout.or(budget::timeout(scenario)) {
            harness = harness.timeout(timeout);
        }
        if let Some(timeout) = scenario.ready_timeout {
            harness = harness.ready_timeout(timeout);
        }
        // To crash the program under examination would only test the nodes around it.
        if matches!(scenario.calls, Calls::Surveyed(_)) {
            harness.only_crashing = Some(Role::Server);
        }
        let sidecars = (0..scenario.sidecars.len()).map(|it| self.starts[&Role::Sidecar(it)](None));
        harness = sidecars.fold(harness, Harness::sidecar);
        harness = self.apis().fold(harness, Harness::api);
        harness = scenario.examples.iter().cloned().fold(harness, Harness::example);
        harness = scenario.scripted.iter().cloned().fold(harness, Harness::fault);
        let links = scenario.links.iter().cloned();
        links.fold(harness, |harness, link| harness.on_start(move || link.start(longest)))
    }

    fn apis(&self) -> impl Iterator<Item = Api> {
        let mut mocks = (0..).map(|index| self.starts[&Role::Mock(index)](None));
        let given =
            self.scenario.apis.iter().zip(&self.documents).map(move |(settings, document)| {
                let origin = settings.origin.trim_end_matches('/').to_owned();
                let mock = settings.mock().and_then(|_| mocks.next());
                let api = match (document, mock, self.real_apis.clone()) {
                    (Some(document), ..) => Api::document(origin, document),
                    (_, Some(mock), _) => Api::mock(origin, mock),
                    (.., Some(send)) => Api::new(
                        origin.clone(),
                        Source::Function(Rc::new(move |it| send(&origin, it))),
                    ),
                    _ => Api::new(origin, Source::Nothing),
                };
                Api { scripted: settings.faults.clone(), ..api }
            });
        // A DNS look-up does not show the scheme, so serve both.
        let hosts = self.unserved_hosts.get().into_iter().flatten();
        let origins = hosts.flat_map(|host| ["https", "http"].map(|it| format!("{it}://{host}")));
        given.chain(origins.map(|origin| Api::new(origin, Source::Nothing)))
    }

    fn chain(&self, workload: &Workload) -> Harness {
        let scenario = self.scenario;
        let mut harness = match &scenario.server {
            Component::Ours(options) => {
                let mut options = options.clone();
                // A client program picks its own revision, so pin it by restricting the server.
                if scenario.client.program().is_some()
                    && matches!(scenario.calls, Calls::Surveyed(_))
                {
                    options.revisions = options.revisions.or(scenario.revision.map(|it| vec![it]));
                }
                Harness::new(options.service(workload.server))
            }
            Component::Program(program) => {
                let list = Action::Request { method: "tools/list".into(), params: ().into() };
                Harness::new(service(program, self.starts[&Role::Server](None))).probe(list)
            }
        };
        for (index, proxy) in scenario.proxies.iter().cloned().enumerate().rev() {
            let role = Role::Proxy(index);
            let name = role.to_string();
            harness = match proxy {
                Component::Ours(options) => {
                    harness.proxy(move |next| options.service(next).name(&name))
                }
                Component::Program(program) => {
                    let start = self.starts[&role].clone();
                    harness.proxy(move |next| service(&program, start(Some(next))).name(&name))
                }
            };
        }
        harness.replicas(scenario.replicas())
    }
}

fn service(program: &Program, command: Command) -> Service {
    match &program.url {
        Some(url) => Service::http(command, url),
        None => Service::stdio(command),
    }
}

impl Scenario {
    /// The checker that judges this scenario's runs.
    pub fn checker(&self) -> Checker {
        let mut checker = self.allow.iter().fold(budget::checker(self), Checker::allow);
        for rule in &self.deny {
            checker = if rule == "warnings" { checker.deny_warnings() } else { checker.deny(rule) };
        }
        if let Some(line) = self.assert.clone() {
            checker = checker.judge_log(move |calls| super::assertion::judge(&line, calls));
        }
        if let Some(patience) = self.patience {
            checker = checker.patience(patience);
        }
        // Our server breaks off streams on purpose to test the program, so do not blame it.
        if matches!((&self.calls, &self.server), (Calls::Surveyed(_), Component::Ours(_)))
            && self.subject() != Role::Server
        {
            checker = checker.trust(Role::Server.to_string());
        }
        let expects = |rule: &str| self.expect.iter().any(|bug| bug.rule() == rule);
        let [named_causes @ .., any_failure] = crate::check::FAILED_CALL;
        match expects(any_failure) && !named_causes.into_iter().any(expects) {
            true => checker.without_causes(),
            false => checker,
        }
    }
}
