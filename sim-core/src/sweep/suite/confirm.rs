//! Runs each test that has failed without the others, to see whether it is flaky by itself.

use std::time::{Duration, Instant};

use super::batch::Batch;
use super::events::{Attempt, Ending};
use super::plans::Plans;
use super::shrink::Shrinker;
use super::test::Test;
use super::{Checking, Suite, saved};
use crate::case::Plan;
use crate::choice::Departure;
use crate::{Failure, Outcome, Progress, Summary};

/// How many of a test's failing seeds are tried alone.
const MOST_TRIES: usize = 4;
/// How long shrinking may take in a sweep with a time limit. Confirming may take as long again.
const SHRINK_TIME: Duration = Duration::from_secs(45);

pub(super) fn all<S: Suite>(checking: &Checking<'_, S>, tests: &mut [Test], summary: &mut Summary) {
    let (sweep, started) = (checking.sweep, Instant::now());
    let limit = sweep.shrink_time.or(sweep.time_limit.map(|limit| (limit / 2).max(SHRINK_TIME)));
    let deadline = limit.and_then(|limit| started.checked_add(limit));
    let last_start = sweep.time_limit.and(deadline).map(|deadline| deadline + SHRINK_TIME);
    let suspects = tests.iter().enumerate();
    let suspects = suspects.filter(|(_, test)| !test.suspects.is_empty() && test.failure.is_none());
    let in_time = suspects.take_while(|_| last_start.is_none_or(|last| Instant::now() < last));
    let verdicts =
        checking.in_parallel(in_time, |(place, test)| (place, confirm(checking, test, deadline)));
    let has_shrunk = verdicts.iter().any(|(_, verdict)| verdict.is_ok());
    for (place, verdict) in verdicts {
        match verdict {
            Ok(failure) => tests[place].failure = Some(failure),
            Err(doubt) => tests[place].doubt = Some(doubt),
        }
    }
    if has_shrunk && deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        let notice = "shrinking ran out of time, so a shorter stall may break a test too; \
                      SIM_SHRINK_TIME raises the limit";
        summary.notices.push(notice.into());
    }
}

impl<S: Suite> Checking<'_, S> {
    /// Runs a batch that is for one test.
    pub(super) fn run_alone(&self, batch: &Batch) -> (Option<Attempt>, Outcome) {
        let results = self.run(batch);
        let is_own = |attempt: &Attempt| batch.selection.includes(&attempt.test);
        (results.attempts.into_iter().find(is_own), results.outcome)
    }
}

/// The shrunk failure of `test`, or why there is none to report.
fn confirm<S: Suite>(
    checking: &Checking<'_, S>,
    test: &Test,
    deadline: Option<Instant>,
) -> Result<Failure, String> {
    let sweep = checking.sweep;
    let (first_seed, first_departures) = &test.suspects[0];
    let cause = first_departures.first().map(|it| format!(" ({it})")).unwrap_or_default();
    let doubt = |problem: &str| format!("it failed under seed {first_seed}{cause}, but {problem}");

    let (calm, passing) = checking.run_alone(&Batch { takes_census: true, ..test.alone(0) });
    let calm = calm.filter(|calm| matches!(calm.ending, Ending::Passed));
    let plans = Plans::new(&calm.ok_or(doubt("does not pass without the tests before it"))?.census);
    let fails = |seed: u64| {
        let (attempt, _) =
            checking.run_alone(&Batch { usual: plans.plan(seed), ..test.alone(seed) });
        Some((seed, attempt.filter(|attempt| attempt.failure().is_some())?))
    };
    let seeds = test.suspects.iter().map(|(seed, taken)| seed_alone(&plans, *seed, taken));
    let found = seeds.take(MOST_TRIES).find_map(fails);
    let (seed, attempt) = found.ok_or(doubt("not without the other tests"))?;
    if let (Some(announcer), Some(finding)) = (&sweep.announcer, attempt.failure())
        && !sweep.expects(finding)
    {
        announcer(seed, &checking.failure(finding.clone(), seed, 1).finding);
    }

    sweep.observe(Progress::Shrinking { seed });
    let original_departures = attempt.departures.len();
    let shrinker = Shrinker { checking, test, plans: &plans, seed, deadline };
    let script = shrinker.shrink(attempt.departures);
    let case = Batch { usual: Plan::scripted(script), ..test.alone(seed) };
    let (again, outcome) = checking.run_alone(&case);
    let finding = again.as_ref().and_then(Attempt::failure).cloned();
    let finding = finding.ok_or(doubt("the same case passed when it was run again"))?;
    let mut failure = Failure {
        departures: again.map(|attempt| attempt.departures).unwrap_or_default(),
        original_departures,
        trace: outcome.trace,
        passing_trace: passing.trace,
        ..checking.failure(finding, seed, test.failed)
    };
    if !sweep.is_interrupted() {
        saved::save(sweep, test, &mut failure);
        checking.ledger.lock().summary.add(failure.clone());
    }
    Ok(failure)
}

/// The seed that does to a test alone what `seed` did to it beside others. They differ where the
/// test has other work to do alone, such as an import or a shared fixture.
fn seed_alone(plans: &Plans, seed: u64, taken: &[Departure]) -> u64 {
    let position = plans.singles.iter().position(|single| std::slice::from_ref(single) == taken);
    position.map_or(seed, |position| position as u64 + 1)
}
