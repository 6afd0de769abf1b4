//! What every run of `check test` sets up before the test starts.

use std::time::{Duration, SystemTime};

use sim_core::Level;
use sim_core::ext::{self, Phase};
use sim_mcp::check::{self, Checker};
use sim_mcp::scenario::{Scenario, Secrets, set_up};
use sim_net::process::ExitStatus;
use sim_net::{Fault, Faults};

/// The name of the node that runs the tests.
pub(super) const NODE: &str = "test";
/// A test judges its own calls, which need not be MCP, and no stall excuses its failure.
const LEFT_TO_THE_TEST: [&str; 4] =
    ["call-completes", "call-settles", "right-answer", "wire-unread"];

pub(super) struct Stage {
    /// The rules, the expected bugs and the date, as the flags give them.
    pub(super) judging: Scenario,
    pub(super) setup: Option<String>,
    pub(super) longest_stall: Duration,
    pub(super) cuts_connections: bool,
    pub(super) secrets: Secrets,
}

impl Stage {
    pub(super) fn date(&self) -> Option<SystemTime> {
        self.judging.date
    }

    /// Call this first in each run.
    pub(super) fn prepare(&self) {
        self.secrets.hide_in_run();
        if let Some(date) = self.date() {
            sim_net::wall_clock::set_start(date);
        }
        if let Some(command) = &self.setup {
            set_up(command);
        }
        let checker = LEFT_TO_THE_TEST.into_iter().fold(self.judging.checker(), Checker::allow);
        checker.expect_exit(NODE, ExitStatus::SUCCESS).start();
        self.soften_rules();
        let delays = Faults::none().with(Fault::Delay);
        sim_net::allow(match self.cuts_connections {
            true => delays.with(Fault::Reset).with(Fault::Close),
            false => delays,
        });
    }

    /// Tests break the protocol on purpose, so a rule gives a warning unless it is denied.
    fn soften_rules(&self) {
        let denied = self.judging.deny.clone();
        let is_denied = move |rule: &str| denied.iter().any(|it| it == rule || it == "warnings");
        ext::in_phase(Phase::Rank, move |findings| {
            for finding in findings.iter_mut().filter(|finding| finding.level == Level::Error) {
                if check::rules().any(|rule| rule.id == finding.rule) && !is_denied(&finding.rule) {
                    finding.level = Level::Warning;
                }
            }
        });
    }
}
