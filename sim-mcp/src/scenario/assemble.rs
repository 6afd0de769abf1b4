//! Turns a scenario and its launcher into the harness of one run.

use std::collections::BTreeMap;

use sim_net::process::Command;

use super::error::place_of;
use super::{Calls, Component, Error, Launcher, Program, Scenario, Secrets, Start, budget, set_up};
use crate::check::Checker;
use crate::client::Builder;
use crate::harness::{Harness, Role, Service, Upstream};
use crate::workload::{Action, Workload};

/// A scenario whose programs are ready to start.
pub(super) struct Assembly<'a> {
    pub scenario: &'a Scenario,
    pub checker: Checker,
    pub secrets: Secrets,
    starts: BTreeMap<Role, Start>,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(scenario: &'a Scenario, launcher: &impl Launcher) -> Result<Self, Error> {
        let prepare = |(role, program): (Role, &Program)| {
            let place = place_of(role);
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
        let starts = scenario.programs().map(prepare).collect::<Result<_, Error>>()?;
        Ok(Assembly {
            scenario,
            checker: scenario.checker(),
            secrets: Secrets::of(scenario),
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
        // A survey's run belongs to no sweep.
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
        harness = scenario.examples.iter().cloned().fold(harness, Harness::example);
        harness = scenario.scripted.iter().cloned().fold(harness, Harness::fault);
        let links = scenario.links.iter().cloned();
        links.fold(harness, |harness, link| harness.on_start(move || link.start(longest)))
    }

    fn chain(&self, workload: &Workload) -> Harness {
        let scenario = self.scenario;
        let mut harness = match &scenario.server {
            Component::Ours(options) => {
                let mut options = options.clone();
                // Only a server can hold a client that is a program to one revision.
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
        // Our server breaks off streams on purpose, to see what the program makes of it.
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
