//! The tests of a runner, as the suite that the sweep takes.

use sim_core::suite::Suite;
use sim_guest::TestRunner;
use sim_net::process::Command;

use super::go::GoTests;
use super::stage::{NODE, Stage};
use crate::replay;

pub(super) enum Runner {
    Guest(TestRunner),
    Go(GoTests),
}

pub(super) struct Tests<'a> {
    pub(super) runner: &'a Runner,
    pub(super) stage: &'a Stage,
    /// The values of `--only`.
    pub(super) only: &'a [String],
}

impl Suite for Tests<'_> {
    fn parts(&self) -> Vec<String> {
        match self.runner {
            Runner::Guest(runner) => runner.parts(),
            Runner::Go(tests) => tests.names(),
        }
    }

    fn only(&self) -> Option<&[String]> {
        Some(self.only).filter(|only| !only.is_empty())
    }

    async fn run(&self, part: &str) -> String {
        self.stage.prepare();
        let status = match self.runner {
            Runner::Guest(runner) => {
                let guest = runner.guest(part).expect("the runner has named this part");
                Command::new(guest).name(NODE).start().wait().await
            }
            Runner::Go(tests) => tests.run(part, self.stage.longest_stall).await,
        };
        status.to_string()
    }

    fn failing_for_real(&self, part: &str, tests: &[String]) -> Vec<String> {
        eprintln!(
            "sim: some tests fail in the calm run, so they now run for real, on the real network"
        );
        match self.runner {
            Runner::Guest(runner) => runner.failing_for_real(part, tests, self.only.is_empty()),
            Runner::Go(go) => {
                tests.iter().filter(|test| go.fails_for_real(test)).cloned().collect()
            }
        }
    }

    fn shown_id(&self, test: &str) -> String {
        self.stage.secrets.redact(test)
    }

    fn command_for(&self, test: &str, command: &str) -> String {
        // Flags may also stand between these two words.
        let words = if command.contains(" check test ") { " check test " } else { " check " };
        command.replacen(words, &format!("{words}--only {} ", replay::quote(test)), 1)
    }
}
