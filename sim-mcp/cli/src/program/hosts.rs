//! Chooses the host of each program of a scenario, and says what it chose.

use std::cell::RefCell;

use sim_core::{Level, Summary, Sweep};
use sim_mcp::harness::Role;
use sim_mcp::scenario::{Error, Host, Launcher, Program, Report, Scenario, Start};
use sim_syscall::Binary;

/// With this variable at 1, a program on the shim may change real files and start real programs.
const REAL_FILES: &str = "SIM_GUEST_REAL_FILES";
/// The warning that a guest ran a child that is neither Python nor Node.
const OUTSIDE_PROGRAM: &str = "outside-program";

/// The launcher of one scenario.
pub(crate) struct Hosts<'a> {
    scenario: &'a Scenario,
    /// Tells the user how to run a program in real time, as "add --live".
    how_live: &'static str,
    is_contained: bool,
    chosen: RefCell<Vec<(Program, Host)>>,
    /// What the shim could not simulate, and so left to the syscall host.
    refusals: Vec<String>,
}

impl<'a> Hosts<'a> {
    pub(crate) fn new(scenario: &'a Scenario, how_live: &'static str) -> Self {
        // A live program could not see the private files of the others.
        let is_contained = !scenario.is_live()
            && std::env::var_os(REAL_FILES).is_none_or(|value| value != "1")
            && scenario.programs().next().is_some()
            && Binary::new(["/bin/sh"]).is_ok();
        Hosts { scenario, how_live, is_contained, chosen: RefCell::default(), refusals: Vec::new() }
    }

    /// Runs the scenario. Only a run shows that a program is too much for the shim; the sweep then
    /// starts again, with that program on the syscall host.
    pub(crate) fn run(&mut self, sweep: Sweep) -> Result<Report, Error> {
        loop {
            let mut report = self.attempt(|hosts| hosts.scenario.run(sweep.clone(), hosts))?;
            if !refusal(&report).is_some_and(|(node, problem)| self.move_off_shim(node, problem)) {
                self.describe(&mut report.summary);
                return Ok(report);
            }
        }
    }

    /// Calls `work`, and again whenever it failed for a program that can move off the shim.
    pub(crate) fn attempt<T>(
        &mut self,
        work: impl Fn(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match work(self) {
                Err(Error::Unsupported { node: Some(node), problem, .. })
                    if self.move_off_shim(&node, &problem) => {}
                result => return result,
            }
        }
    }

    /// Whether every program's files and connections stay within the run.
    pub(crate) fn are_contained(&self) -> bool {
        self.is_contained || self.by_role().iter().all(|(_, host)| *host == Host::Syscall)
    }

    fn host_of(&self, program: &Program) -> Option<Host> {
        self.chosen.borrow().iter().rfind(|(known, _)| known == program).map(|(_, host)| *host)
    }

    fn by_role(&self) -> Vec<(Role, Host)> {
        let programs = self.scenario.programs();
        programs.filter_map(|(role, program)| Some((role, self.host_of(program)?))).collect()
    }

    /// Returns whether `node` runs a program that was on the shim unasked, and has another host now.
    fn move_off_shim(&mut self, node: &str, problem: &str) -> bool {
        let own = self.scenario.programs().find(|(role, _)| role.is_played_by(node));
        // Any other node is a child process.
        let is_on_shim = |(_, it): &(_, &Program)| self.host_of(it) == Some(Host::Shim);
        let Some((_, program)) = own.or(self.scenario.programs().find(is_on_shim)) else {
            return false;
        };
        let moves = program.host.is_none()
            && self.host_of(program) == Some(Host::Shim)
            && super::prepare(program, Some(Host::Syscall), self.is_contained).is_ok();
        if moves {
            self.chosen.get_mut().push((program.clone(), Host::Syscall));
            self.refusals.extend(problem.lines().next().map(String::from));
        }
        moves
    }

    fn describe(&self, summary: &mut Summary) {
        let hosts = self.by_role();
        let Some((_, first)) = hosts.first() else { return };
        summary.extra.insert("host".into(), first.name().into());
        let each = hosts.iter().map(|(role, host)| format!("{} for {role}", host.name()));
        summary.notices.push(format!("host: {}", Vec::from_iter(each).join(", ")));
        let refusals = self.refusals.iter();
        summary
            .notices
            .extend(refusals.map(|refusal| format!("the shim was tried first: {refusal}")));
        if summary.warnings.iter().any(|warning| warning.finding.rule == OUTSIDE_PROGRAM) {
            summary
                .notices
                .push("the syscall host would simulate the child programs too; see --host".into());
        }
    }
}

/// The node that did something that cannot be simulated, and what that was.
fn refusal(report: &Report) -> Option<(&str, &str)> {
    let mut findings = report.summary.failures.iter().map(|failure| &failure.finding);
    let finding = findings.find(|finding| finding.level == Level::Unsupported)?;
    // Nondeterminism blames no node. The syscall host controls more than the shim, so it may help.
    let nobody = (finding.rule == "nondeterminism").then_some("");
    Some((finding.party.as_deref().or(nobody)?, &finding.message))
}

impl Launcher for Hosts<'_> {
    fn prepare(&self, program: &Program) -> Result<Start, Error> {
        if program.live && !program.is_live() {
            return Err(Error::invalid("`live` and `host` name different hosts"));
        }
        let prepared =
            super::prepare(program, program.host.or(self.host_of(program)), self.is_contained);
        let (host, start) = prepared.map_err(|error| match error {
            Error::Unsupported { .. } if !program.is_live() => {
                Error::unsupported(format!("{error}; to run it in real time, {}", self.how_live))
            }
            other => other,
        })?;
        self.chosen.borrow_mut().push((program.clone(), host));
        Ok(start)
    }
}
