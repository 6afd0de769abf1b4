//! Runs some tests of one part under one seed. If the runner stops, the rest get another run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::Location;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::events::{self, Attempt, Ending, Progress, Selection, Slot};
use super::{Checking, Suite};
use crate::case::{Input, Plan, Request};
use crate::time::{Instant, timeout};
use crate::{Finding, Level, Outcome, ext, lifecycle};

/// A test hangs if it takes this much longer than in the calm run, not counting stalls.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// How long a runner that has finished may take to exit. Some never do, if a test leaves a timer.
const EXIT_TIME: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(super) struct Batch {
    pub(super) part: String,
    pub(super) seed: u64,
    pub(super) selection: Selection,
    /// By test. Any other gets `usual`.
    pub(super) plans: BTreeMap<String, Plan>,
    pub(super) usual: Plan,
    /// The longest that one of the tests takes in the calm run.
    pub(super) calm_time: Duration,
    pub(super) takes_census: bool,
    pub(super) is_recorded: bool,
    pub(super) date: Option<SystemTime>,
}

#[derive(Default)]
pub(super) struct Results {
    pub(super) attempts: Vec<Attempt>,
    pub(super) warnings: Vec<Finding>,
    /// Why the runner reported nothing at all, if it did not.
    pub(super) silence: Option<Finding>,
    /// The last run.
    pub(super) outcome: Outcome,
}

impl<S: Suite> Checking<'_, S> {
    pub(super) fn run(&self, batch: &Batch) -> Results {
        let (mut results, mut selection) = (Results::default(), batch.selection.clone());
        loop {
            let (mut progress, outcome) = self.run_once(batch, selection.clone());
            let obstacle = settle(&mut progress, &outcome, &mut results.warnings);
            let done: Vec<_> = progress.attempts.iter().map(|it| it.test.clone()).collect();
            let is_stuck = done.iter().all(|test| selection.skip.contains(test));
            progress.attempts.retain(|attempt| !selection.skip.contains(&attempt.test));
            progress.collected.retain(|test| !done.contains(test));
            selection.skip.extend(done);
            results.attempts.append(&mut progress.attempts);
            results.outcome = outcome;

            let has_more = match &selection.only {
                Some(only) if only.iter().all(|test| selection.skip.contains(test)) => false,
                _ => !progress.is_finished || !progress.collected.is_empty(),
            };
            if has_more && is_stuck {
                let obstacle = obstacle.unwrap_or(Finding::unsupported("the runner left it out"));
                results.silence = results.attempts.is_empty().then(|| obstacle.clone());
                results.attempts.extend(progress.collected.into_iter().map(|test| {
                    let ending = Ending::NotSimulated(Box::new(obstacle.clone()));
                    Attempt::without_start(test, ending, obstacle.at)
                }));
            }
            if !has_more || is_stuck || self.sweep.is_interrupted() {
                return results;
            }
        }
    }

    fn run_once(&self, batch: &Batch, selection: Selection) -> (Progress, Outcome) {
        let calm = Request::calm(batch.seed, Input::drawn(0), self.sweep.step_limit);
        let request = |plan: &Plan| Request {
            plan: plan.clone(),
            record: true,
            census: batch.takes_census,
            ..calm.clone()
        };
        let requests = batch.plans.iter().map(|(test, plan)| (test.clone(), request(plan)));
        let progress = Rc::new(RefCell::new(Progress {
            selection,
            requests: requests.collect(),
            usual: request(&batch.usual),
            collected: Vec::new(),
            preparing: Vec::new(),
            current: None,
            attempts: Vec::new(),
            last_event: Instant::default(),
            is_finished: false,
        }));
        // The census makes the run name its tasks, as the choice points of its tests will need.
        let date = self.sweep.date.or(batch.date);
        let whole = Request { record: batch.is_recorded, census: true, date, ..calm };
        let outcome = lifecycle::execute(&whole, Location::caller(), async {
            ext::local::<Slot>().0.replace(Some(progress.clone()));
            watch(self.suite.run(&batch.part), &progress, batch.calm_time + PATIENCE).await;
        });
        let progress = Rc::into_inner(progress).expect("the run has dropped its locals");
        (progress.into_inner(), outcome)
    }
}

/// Waits for the runner, and fails the tests that were under way if it ends early or hangs.
async fn watch(
    runner: impl Future<Output = String>,
    progress: &RefCell<Progress>,
    limit: Duration,
) {
    let mut runner = pin!(runner);
    let (method, message) = loop {
        if let Ok(ending) = timeout(WATCH_INTERVAL, &mut runner).await {
            break ("exit", format!("the runner ended with {ending}"));
        }
        let Progress { last_event, is_finished, .. } = *progress.borrow();
        let stalls = ext::stalls().into_iter().map(|(_, stall)| stall.end);
        let since = stalls.fold(last_event, Instant::max);
        if Instant::now() >= since + if is_finished { EXIT_TIME } else { limit } {
            break ("hang", format!("it was still running after {limit:.0?}"));
        }
    };
    let progress = &mut *progress.borrow_mut();
    let blamed = under_way(progress);
    if blamed.is_empty() && !progress.is_finished {
        Finding::unsupported(&message).with_party(events::PARTY).with_method(method).report();
    }
    for test in blamed {
        progress.fail(events::failure(&test, method, &message));
    }
}

fn under_way(progress: &mut Progress) -> Vec<String> {
    match &progress.current {
        Some((test, _)) => vec![test.clone()],
        None => std::mem::take(&mut progress.preparing),
    }
}

/// Hands each finding of the run to its test. Returns what stopped the run, if anything did.
fn settle(
    progress: &mut Progress,
    outcome: &Outcome,
    warnings: &mut Vec<Finding>,
) -> Option<Finding> {
    // The run's own limits, such as that on its turns, say nothing of the test either.
    let stopped = under_way(progress);
    let is_obstacle = |it: &&Finding| it.level > Level::Warning && it.test.is_none();
    let mut obstacles = outcome.findings.iter().filter(is_obstacle);
    let obstacle = obstacles.clone().find(|it| it.level == Level::Unsupported);
    let obstacle = obstacle.or(obstacles.next().filter(|_| !stopped.is_empty()));
    for finding in outcome.findings.iter().filter(|finding| Some(*finding) != obstacle) {
        let owner = progress.attempts.iter_mut().find(|attempt| match &finding.test {
            Some(test) => *test == attempt.test,
            None => attempt.began < finding.at && finding.at <= attempt.ended,
        });
        let test = owner.as_ref().map(|attempt| attempt.test.clone());
        let finding = Finding { test, ..finding.clone() };
        match (finding.level, owner) {
            (Level::Error, Some(attempt)) => {
                if attempt.failure().is_none_or(|known| known.at == finding.at) {
                    attempt.ending = Ending::Failed(Box::new(finding));
                }
            }
            _ => warnings.push(finding),
        }
    }
    let obstacle = obstacle?;
    if progress.is_finished {
        warnings.push(Finding { level: Level::Warning, ..obstacle.clone() });
    }
    for test in stopped {
        let finding = Finding { level: Level::Unsupported, ..obstacle.clone() };
        let ending = Ending::NotSimulated(Box::new(finding));
        progress.attempts.push(Attempt::without_start(test, ending, obstacle.at));
    }
    Some(obstacle.clone())
}
