//! Checks existing tests, by stalling them as a busy machine would.

mod go;
mod script;
mod stage;
mod suite;

use std::time::Duration;

use sim_core::{Summary, Sweep};
use sim_guest::{Guest, TestRunner};
use sim_mcp::scenario::{Component, Host, Program, Scenario, Secrets, budget};

use super::Arguments;
use crate::error::Error;
use go::GoTests;
use script::Script;
use stage::Stage;
use suite::{Runner, Tests};

const LONGEST_STALL: Duration = Duration::from_secs(1);

/// The flags that only `check test` takes.
#[derive(clap::Args)]
#[group(id = "test-options")]
pub(super) struct Options {
    /// For a suite: check only the test with this id, as our reports give it (repeatable)
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,

    /// For a test: also cut the connections that it makes
    #[arg(long)]
    cuts: bool,
}

impl Options {
    pub(super) fn are_given(&self) -> bool {
        self.cuts || !self.only.is_empty()
    }
}

pub(super) struct Test {
    subject: Subject,
    stage: Stage,
    only: Vec<String>,
}

enum Subject {
    Script(Guest),
    Suite(Runner),
}

impl Test {
    pub(super) fn new(arguments: &Arguments) -> Result<Test, Error> {
        let (program, secrets) = arguments.program()?;
        if let Some(flag) = unused_flag(arguments, &program) {
            return Err(Error::input(format!("{flag} is not for `check test`")));
        }
        let mut given = Scenario::default();
        (given.client, given.secrets) = (Component::Program(program.clone()), secrets);
        let mut stage = Stage {
            judging: Scenario::default(),
            setup: arguments.setup.clone(),
            longest_stall: arguments.stall.unwrap_or(LONGEST_STALL),
            cuts_connections: arguments.test.cuts,
            secrets: Secrets::of(&given),
        };
        arguments.flags.amend(&mut stage.judging);
        let subject = Subject::of(&program, stage.longest_stall);
        let subject = subject.map_err(|error| error.without(&stage.secrets))?;
        if arguments.host.is_some_and(|host| host != subject.host()) {
            let host = subject.host().name();
            return Err(Error::input(format!(
                "--host is not for `check test`: these tests need {host}"
            )));
        }
        let only = arguments.test.only.clone();
        if matches!(subject, Subject::Script(_)) && !only.is_empty() {
            return Err(Error::input("--only is for a test runner, and this program is one test"));
        }
        Ok(Test { subject, stage, only })
    }

    pub(super) fn secrets(&self) -> &Secrets {
        &self.stage.secrets
    }

    pub(super) fn sweep(&self) -> Sweep {
        self.stage.judging.expect.iter().cloned().fold(budget::check_sweep(), Sweep::expect)
    }

    pub(super) fn check(&self, sweep: Sweep) -> Result<Summary, Error> {
        let stage = &self.stage;
        let sweep = if let Some(date) = stage.date() { sweep.date(date) } else { sweep };
        let mut summary = match &self.subject {
            Subject::Script(guest) => Script { guest, stage }.check(sweep)?,
            Subject::Suite(runner) => {
                sweep.run_suite(&Tests { runner, stage, only: &self.only })?
            }
        };
        summary.extra.insert("host".into(), self.subject.host().name().into());
        summary.extra.insert("allowed".into(), stage.judging.allow.clone().into());
        if let Subject::Suite(Runner::Guest(runner)) = &self.subject {
            summary.notices.extend(runner.notes());
        }
        let stall = stage.longest_stall;
        summary
            .notices
            .push(format!("a test was stalled for at most {stall:?} in all; see --stall"));
        Ok(summary)
    }
}

impl Subject {
    fn host(&self) -> Host {
        if matches!(self, Subject::Suite(Runner::Go(_))) { Host::Syscall } else { Host::Shim }
    }

    fn of(program: &Program, longest_stall: Duration) -> Result<Subject, Error> {
        let mut command = std::process::Command::new(&program.command[0]);
        command.args(&program.command[1..]).envs(&program.env);
        let guest = match Guest::from_command(&command) {
            Ok(guest) => guest.allow_stalls(longest_stall),
            Err(error @ sim_guest::Error::NotAGuest { .. }) => {
                let tests = GoTests::of(program)?.ok_or_else(|| {
                    Error::unsupported(format!(
                        "{error}; only a Python or Node test, or a binary from `go test -c`, can \
                         be stalled, but the server, client or proxy that it tests can be checked"
                    ))
                })?;
                return Ok(Subject::Suite(Runner::Go(tests)));
            }
            Err(error) => return Err(Error::input(error)),
        };
        Ok(match TestRunner::of(&guest).map_err(Error::input)? {
            Some(runner) => Subject::Suite(Runner::Guest(runner)),
            None => Subject::Script(guest),
        })
    }
}

/// Something on the command line that a test has no use for.
fn unused_flag(arguments: &Arguments, program: &Program) -> Option<&'static str> {
    let given = [
        ("--live", arguments.live),
        ("--host live", arguments.host == Some(Host::Live)),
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
