//! A Python or Node program that is no test runner. It is one test, judged by its exit status.

use std::cell::RefCell;
use std::time::Duration;

use sim_core::time::{Instant, timeout};
use sim_core::{Finding, Level, Summary, Sweep};
use sim_guest::Guest;
use sim_mcp::check::Checker;
use sim_net::process::{self, Command, ExitStatus};

use super::stage::{NODE, Stage};
use crate::error::Error;

const RULE: &str = "test-passes";
/// Each run repeats the program's start, and a case is seldom more than one stall.
const SHRINK_RUNS: u32 = 10;
const LONGEST_CALM_RUN: Duration = Duration::from_secs(2 * 60 * 60);

pub(super) struct Script<'a> {
    pub(super) guest: &'a Guest,
    pub(super) stage: &'a Stage,
}

#[derive(Default)]
struct Ending {
    /// `None` if it hung.
    status: Option<ExitStatus>,
    took: Duration,
    output: String,
}

impl Script<'_> {
    pub(super) fn check(&self, sweep: Sweep) -> Result<Summary, Error> {
        let calm = self.calm_run()?;
        if calm.status != Some(ExitStatus::SUCCESS) {
            return self.explain_calm_failure(sweep);
        }
        let stall = self.stage.longest_stall;
        let limit = calm.took + stall + Checker::PATIENCE;
        let mut summary = sweep.shrink_runs(SHRINK_RUNS).run(|| self.judge(limit));
        // A test's own steps are not in the trace, so where two traces part says nothing of it.
        let failures = summary.failures.iter_mut().filter(|it| it.finding.rule == RULE);
        failures.for_each(|failure| failure.effects.clear());
        if summary.exercised.singles.is_none() && summary.seeds >= 2 {
            let said = calm.output.lines().last().map(|line| format!("; it wrote: {line}"));
            summary.notices.push(format!(
                "nothing was varied, as the test never slept and no timer came within {stall:?}{}",
                said.unwrap_or_default()
            ));
        }
        Ok(summary)
    }

    fn explain_calm_failure(&self, sweep: Sweep) -> Result<Summary, Error> {
        let outcome = sim_core::run(0, || self.judge(LONGEST_CALM_RUN));
        let hangs = outcome.primary().is_some_and(|it| it.method.as_deref() == Some("hang"));
        // A real run has the real date, so it says nothing of another.
        let real = match self.stage.date() {
            Some(_) => Some(false),
            None => {
                eprintln!("sim: the test fails in the calm run, so it now runs for real");
                self.guest.succeeds_for_real()
            }
        };
        if real.unwrap_or(!hangs) {
            let real = if real.is_some() { "passes for real" } else { "does not end for real" };
            let lines =
                outcome.primary().map(|it| [vec![it.message.clone()], it.details.clone()].concat());
            return Err(Error::unsupported(format!(
                "the test could not be simulated: it {real}, and fails in the calm run\n{}",
                lines.unwrap_or_default().join("\n")
            )));
        }
        let mut summary = sweep.stop_early().run(|| self.judge(LONGEST_CALM_RUN));
        let notice = "the test fails in the calm run, with no stall";
        summary.notices.push(notice.into());
        Ok(summary)
    }

    fn calm_run(&self) -> Result<Ending, Error> {
        let ending = RefCell::default();
        let outcome = sim_core::run(0, || async {
            let ended = self.run(LONGEST_CALM_RUN).await;
            ending.replace(ended);
        });
        match outcome.findings.into_iter().find(|it| it.level == Level::Unsupported) {
            Some(Finding { message, details, .. }) => {
                Err(Error::unsupported([vec![message], details].concat().join("\n")))
            }
            None => Ok(ending.take()),
        }
    }

    async fn run(&self, limit: Duration) -> Ending {
        self.stage.prepare();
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
