//! Checks an existing test, by stalling it between the turns of its event loop.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use sim_core::time::{Instant, timeout};
use sim_core::{Expectation, Finding, Level, Summary, Sweep};
use sim_guest::Guest;
use sim_mcp::check::Checker;
use sim_mcp::scenario::{Component, Host, Program, Scenario, Secrets, budget, set_up};
use sim_net::process::{self, Command, ExitStatus};
use sim_net::{Fault, Faults};

use super::Arguments;
use crate::error::Error;

const NODE: &str = "test";
const RULE: &str = "test-passes";
/// Each run repeats the collection of the tests, and a case is seldom more than one stall.
const SHRINK_RUNS: u32 = 10;
const LONGEST_STALL: Duration = Duration::from_secs(1);
const LONGEST_CALM_RUN: Duration = Duration::from_secs(2 * 60 * 60);
/// Test runners exit with 1 when a test fails, and with these when they could run none.
const RAN_NOTHING: RangeInclusive<i32> = 2..=5;
/// How a TAP summary says that nothing passed.
const NONE_PASSED: &str = " pass 0";
const SHOWN_LINES: usize = 20;

pub(super) struct Test {
    guest: Guest,
    checker: Checker,
    expected: Vec<Expectation>,
    setup: Option<String>,
    longest_stall: Duration,
    date: Option<SystemTime>,
    pub(super) secrets: Secrets,
}

struct Ending {
    /// `None` if it hung.
    status: Option<ExitStatus>,
    took: Duration,
    output: String,
}

impl Test {
    pub(super) fn new(arguments: &Arguments) -> Result<Test, Error> {
        let (program, secrets) = arguments.program()?;
        if let Some(flag) = unused_flag(arguments, &program) {
            return Err(Error::input(format!("{flag} is not for `check test`")));
        }
        let mut command = std::process::Command::new(&program.command[0]);
        command.args(&program.command[1..]).envs(&program.env);
        let guest = Guest::from_command(&command).map_err(|error| match error {
            sim_guest::Error::NotAGuest { .. } => Error::unsupported(format!(
                "{error}; only a Python or Node test can be stalled, but the server, client or \
                 proxy that it tests can be checked"
            )),
            _ => Error::input(error),
        })?;
        // The test judges its own calls, which need not be MCP, and no stall excuses its failure.
        let calls = ["call-completes", "call-settles", "right-answer", "wire-unread"];
        let mut judging = Scenario::default();
        judging.allow.extend(calls.map(String::from));
        arguments.flags.amend(&mut judging);
        let mut given = Scenario::default();
        (given.client, given.secrets) = (Component::Program(program), secrets);
        let longest_stall = arguments.stall.unwrap_or(LONGEST_STALL);
        Ok(Test {
            guest: guest.allow_stalls(longest_stall),
            checker: judging.checker().expect_exit(NODE, ExitStatus::SUCCESS),
            expected: judging.expect,
            setup: arguments.setup.clone(),
            longest_stall,
            date: judging.date,
            secrets: Secrets::of(&given),
        })
    }

    pub(super) fn sweep(&self) -> Sweep {
        self.expected.iter().cloned().fold(budget::check_sweep(), Sweep::expect)
    }

    pub(super) fn check(&self, sweep: Sweep) -> Result<Summary, Error> {
        let sweep = if let Some(date) = self.date { sweep.date(date) } else { sweep };
        let mut summary = self.stall(sweep)?;
        summary.extra.insert("host".into(), Host::Shim.name().into());
        Ok(summary)
    }

    fn stall(&self, sweep: Sweep) -> Result<Summary, Error> {
        let calm = self.calm_run()?;
        if !calm.status.is_some_and(ExitStatus::success) {
            let mut summary = sweep.stop_early().run(|| self.judge(LONGEST_CALM_RUN));
            summary.notices.push("the test fails in the calm run, with no stall at all".into());
            return Ok(summary);
        }
        let limit = calm.took + self.longest_stall + Checker::PATIENCE;
        let mut summary = sweep.shrink_runs(SHRINK_RUNS).run(|| self.judge(limit));
        // A test's own steps are not in the trace, so where two traces part says nothing of it.
        let failures = summary.failures.iter_mut().filter(|it| it.finding.rule == RULE);
        failures.for_each(|failure| failure.effects.clear());
        let (stall, last_line) = (self.longest_stall, calm.output.lines().last());
        let was_varied = summary.exercised.singles.is_some() || summary.seeds < 2;
        summary.notices.push(match last_line.filter(|_| !was_varied) {
            Some(line) => format!(
                "nothing was varied, as the test never slept and no timer came within {stall:?} \
                 (see --stall); it wrote: {line}"
            ),
            None => format!("a process was stalled for at most {stall:?} in all; see --stall"),
        });
        Ok(summary)
    }

    fn calm_run(&self) -> Result<Ending, Error> {
        let ending = RefCell::new(None);
        let outcome = sim_core::run(0, || async {
            let ended = self.run(LONGEST_CALM_RUN).await;
            ending.replace(Some(ended));
        });
        let fatal = outcome.findings.into_iter().find(|it| it.level == Level::Unsupported);
        if let Some(Finding { message, details, .. }) = fatal {
            return Err(Error::unsupported([vec![message], details].concat().join("\n")));
        }
        let spun = Ending { status: None, took: Duration::ZERO, output: String::new() };
        let ending = ending.take().unwrap_or(spun);
        let lines: Vec<_> = ending.output.lines().collect();
        let ran_nothing = |status: &ExitStatus| match status {
            ExitStatus::Code(0) => lines.iter().any(|line| line.ends_with(NONE_PASSED)),
            status => matches!(status, ExitStatus::Code(code) if RAN_NOTHING.contains(code)),
        };
        let Some(status) = ending.status.filter(ran_nothing) else { return Ok(ending) };
        let said = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
        Err(Error::input(format!("the command ran no test, and ended with {status}\n{said}")))
    }

    async fn run(&self, limit: Duration) -> Ending {
        self.secrets.hide_in_run();
        if let Some(date) = self.date {
            sim_net::wall_clock::set_start(date);
        }
        if let Some(command) = &self.setup {
            set_up(command);
        }
        self.checker.clone().start();
        sim_net::allow(Faults::none().with(Fault::Delay));
        let child = Command::new(self.guest.clone()).name(NODE).start();
        let status = timeout(limit, child.wait()).await.ok();
        Ending { status, took: Instant::now().since_start(), output: process::output(child.node()) }
    }

    async fn judge(&self, limit: Duration) {
        let (method, message) = match self.run(limit).await.status {
            Some(ExitStatus::SUCCESS) => return,
            Some(status) => ("exit", format!("the test failed with {status}")),
            None => ("hang", format!("the test was still running after {limit:.0?}")),
        };
        Finding::error(RULE, message).with_party(NODE).with_method(method).report();
    }
}

/// Something on the command line that a test has no use for.
fn unused_flag(arguments: &Arguments, program: &Program) -> Option<&'static str> {
    let given = [
        ("--live", arguments.live),
        ("--host", arguments.host.is_some_and(|host| host != Host::Shim)),
        ("--url", arguments.url.is_some()),
        ("--tool", arguments.tools.names_any()),
        ("--assert", arguments.assert.is_some()),
        ("--header", !arguments.header.is_empty()),
        ("--upstream", arguments.upstream.is_given()),
        ("--ready-timeout", arguments.ready_timeout.is_some()),
        ("--protocol", arguments.flags.protocol.is_some()),
    ];
    let placeholders =
        [Program::URL, Program::SERVER, Program::SCRATCH].map(|it| (it, program.mentions(it)));
    given.into_iter().chain(placeholders).find_map(|(name, is_given)| is_given.then_some(name))
}
