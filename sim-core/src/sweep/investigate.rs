//! A sweep from end to end: the calm run, saved cases, seeds, and a close look at each failure.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::jobs::Jobs;
use super::ledger::Ledger;
use super::runner::{Runner, Shared};
use super::saved::{self, Replayed};
use super::shrink::Shrinker;
use super::subject::Subject;
use super::tally::Group;
use super::{Failure, Progress, Summary, Sweep, confirm, explore};
use crate::case::{Plan, Request};
use crate::choice::Departure;
use crate::{Finding, Level, Outcome};

/// A warning gets this fraction of an error's shrinking.
const WARNING_SHARE: u32 = 20;
/// A sweep with a time limit may shrink for this long, however short that limit is.
const LEAST_SHRINK_TIME: Duration = Duration::from_secs(30);

pub(super) fn sweep(sweep: &Sweep, subject: &(dyn Subject + Sync)) -> Summary {
    let ledger = sweep.open_ledger();
    if sweep.is_interrupted() {
        return ledger.summary(sweep);
    }
    let shared = Shared::default();
    let mut jobs = match Jobs::start(sweep, subject, &shared) {
        Ok(jobs) => jobs,
        Err(error) => {
            let finding = Finding::unsupported(format!("cannot start a worker: {error}"));
            ledger.lock().summary.add(Failure::new(sweep, finding, sweep.seeds.start, 0));
            return ledger.summary(sweep);
        }
    };
    let runner = &mut jobs.runner;

    // A live run is not meant to repeat, and the replay of one seed should run little else.
    let checks_calm = sweep.attempts.is_none() && sweep.single_seed.is_none_or(|seed| seed == 0);
    let mut replayed = Vec::new();
    match checks_calm.then(|| confirm::calm_run(runner)).transpose() {
        Err(unrepeatable) => tally_alone(runner, *unrepeatable, &ledger),
        Ok(calm) => {
            let calm = calm.map(|calm| *calm);
            replayed = saved::replay(runner, &ledger);
            let has_failed = replayed.iter().any(|case| !sweep.expects(&case.finding));
            if let Some(seed) = sweep.single_seed {
                let outcome = calm.unwrap_or_else(|| explore::run_seed(runner, seed));
                tally_alone(runner, outcome, &ledger);
            } else if !(sweep.replay_only || (sweep.stop_early && has_failed)) {
                explore::explore(&mut jobs, &ledger, calm);
                if let Some(calm) = shared.calm.get() {
                    let entries = &mut *ledger.lock();
                    sweep.count_tried(calm, entries.tally.seeds, &mut entries.summary.exercised);
                }
            }
        }
    }
    investigate_all(&mut jobs, replayed, &ledger);
    ledger.summary(sweep)
}

/// Tallies the only run of a sweep, and keeps its trace if that was asked for.
fn tally_alone(runner: &mut Runner<'_>, mut outcome: Outcome, ledger: &Ledger) {
    // The interruption may be what ended this run.
    if runner.sweep.is_interrupted() {
        return;
    }
    let sample = explore::sample(runner, &mut outcome);
    let mut entries = ledger.lock();
    entries.tally.add(sample);
    entries.summary.trace = runner.sweep.single_seed.map(|_| outcome);
}

/// The failures that have been investigated. They are saved and listed in the order of their seeds,
/// whichever job was first.
#[derive(Default)]
struct Investigated {
    waiting: BTreeMap<usize, (Failure, Option<Request>)>,
    listed: usize,
    was_hurried: bool,
}

/// Investigates each failure that the seeds show, one to a job, then those that only a saved case
/// shows.
fn investigate_all(jobs: &mut Jobs<'_>, mut replayed: Vec<Replayed>, ledger: &Ledger) {
    let (sweep, groups) = (jobs.runner.sweep, ledger.lock().tally.groups_by_seed());
    let usual = sweep.time_limit.map(|limit| (limit / 2).max(LEAST_SHRINK_TIME));
    let (limit, started) = (sweep.shrink_time.or(usual), Instant::now());
    let cases = groups.iter().map(|group| {
        let same = replayed.iter().position(|case| case.finding.key() == group.finding.key());
        same.map(|index| replayed.remove(index))
    });
    let (queue, done) = (Mutex::new(cases.enumerate()), Mutex::new(Investigated::default()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    jobs.run(groups.len(), |runner| {
        while let Some((index, case)) = next() {
            // Errors share the time that is left. A warning takes few runs, so it gets no share.
            let later = groups[index + 1..].iter().filter(|it| it.finding.level == Level::Error);
            let shares = (1 + later.count()).div_ceil(sweep.jobs) as u32;
            let share = limit.map(|limit| limit.saturating_sub(started.elapsed()) / shares);
            let deadline = share.and_then(|share| Instant::now().checked_add(share));
            let (failure, unsaved) = investigate(runner, &groups[index], case, deadline);
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());

            let done = &mut *done.lock().unwrap_or_else(PoisonError::into_inner);
            done.was_hurried |= is_late && !failure.departures.is_empty();
            done.waiting.insert(index, (failure, unsaved));
            while let Some((mut failure, unsaved)) = done.waiting.remove(&done.listed) {
                if let Some(case) = unsaved {
                    saved::save(runner, &case, &mut failure);
                }
                ledger.lock().conclude(groups[done.listed].finding.key(), failure);
                done.listed += 1;
            }
        }
    });
    for case in replayed.into_iter().take_while(|_| !sweep.is_interrupted()) {
        let (key, failure) = (case.finding.key(), saved::failure(&mut jobs.runner, case, 0));
        ledger.lock().conclude(key, failure);
    }
    let was_hurried = done.into_inner().is_ok_and(|done| done.was_hurried);
    if let Some(limit) = limit.filter(|_| was_hurried) {
        ledger.lock().summary.notices.push(format!(
            "shrinking stopped at its limit of {}, so a case may be larger than it need be; \
             SIM_SHRINK_TIME raises the limit",
            humantime::format_duration(limit)
        ));
    }
}

/// Confirms, shrinks and explains the failure of `group`. Returns it with its case, if that is to
/// be saved.
fn investigate(
    runner: &mut Runner<'_>,
    group: &Group,
    saved: Option<Replayed>,
    deadline: Option<Instant>,
) -> (Failure, Option<Request>) {
    let sweep = runner.sweep;
    let mut failure = Failure::new(sweep, group.finding.clone(), group.seed, group.count);
    if sweep.is_interrupted() {
        return (failure, None);
    }
    let is_saved = saved.is_some();
    if let Some(case) = saved.filter(|it| it.request.seed == group.seed || failure.expected) {
        return (saved::failure(runner, case, group.count), None);
    }
    let is_warning = group.finding.level == Level::Warning;
    if group.finding.level == Level::Unsupported || (is_warning && sweep.stop_early) {
        return (failure, None);
    }
    sweep.observe(Progress::Shrinking { seed: group.seed });
    let budget = sweep.shrink_runs / if is_warning { WARNING_SHARE } else { 1 };
    let as_found = failure.clone();
    match shrink(runner, group, budget, deadline, &mut failure) {
        // Nothing is concluded from runs that the interruption may have changed, or saved half shrunk.
        _ if sweep.is_interrupted() => (as_found, None),
        Ok(case) if failure.finding.level == Level::Error && !is_saved => (failure, Some(case)),
        Ok(_) => (failure, None),
        Err(finding) => (Failure { finding: *finding, expected: false, ..failure }, None),
    }
}

/// Returns the shrunk case, having filled in `failure`.
fn shrink(
    runner: &mut Runner<'_>,
    group: &Group,
    budget: u32,
    deadline: Option<Instant>,
    failure: &mut Failure,
) -> Result<Request, Box<Finding>> {
    let (key, live) = (group.finding.key(), steadiest(runner, group));
    if let Some((seed, _)) = live {
        *failure = Failure::new(runner.sweep, group.finding.clone(), *seed, group.count);
    }
    let original = runner.request(failure.seed);
    let departures = match live {
        Some((_, departures)) => departures.clone(),
        None => replay(runner, &original, group.digest)?.departures,
    };
    failure.original_departures = departures.len();
    // A seed that aims a departure and draws others most likely failed of the aimed one.
    let aimed = original.plan.draws.map(|_| original.plan.script.clone()).unwrap_or_default();
    let mut shrinker = Shrinker::new(runner, &key, original, budget, deadline);
    if shrinker.try_script(Vec::new())
        || (!aimed.is_empty() && shrinker.try_script(aimed))
        || (!departures.is_empty() && shrinker.try_script(departures))
    {
        shrinker.shrink();
    }
    let Shrinker { best, digest, passing, .. } = shrinker;
    if runner.sweep.is_interrupted() {
        return Ok(best);
    }
    let outcome = match runner.sweep.attempts {
        Some(attempts) => repeat(runner, &best, attempts, failure),
        None => replay(runner, &best, digest.unwrap_or(group.digest))?,
    };
    explain(runner, &best, outcome, passing, failure);
    Ok(best)
}

/// Of the seeds that show a live failure, the first whose departures show it again. Others may have
/// failed by luck.
fn steadiest<'a>(runner: &mut Runner<'_>, group: &'a Group) -> Option<&'a (u64, Vec<Departure>)> {
    let (last, earlier) = group.live.split_last()?;
    let fails_again = |(seed, departures): &&(u64, Vec<Departure>)| {
        let request = Request { plan: Plan::scripted(departures.clone()), ..runner.request(*seed) };
        let outcome = runner.run(&request);
        runner.shown(&outcome, &group.finding.key()).is_some()
    };
    earlier.iter().find(fails_again).or(Some(last))
}

/// Records a run that is known to have `digest`.
fn replay(
    runner: &mut Runner<'_>,
    request: &Request,
    digest: u64,
) -> Result<Outcome, Box<Finding>> {
    let request = Request { record: true, ..request.clone() };
    let outcome = runner.run(&request);
    if outcome.digest == digest || runner.sweep.is_interrupted() {
        return Ok(outcome);
    }
    let again = runner.run(&request);
    let mut finding = confirm::nondeterminism(&outcome, &again);
    if again.digest == outcome.digest {
        finding.message =
            format!("seed {} failed, and its replays differ from that run", request.seed);
    }
    Err(Box::new(finding))
}

/// Confirms a live failure by repetition, and returns a run that shows it if there is one.
fn repeat(
    runner: &mut Runner<'_>,
    request: &Request,
    attempts: u32,
    failure: &mut Failure,
) -> Outcome {
    let (key, request) = (failure.finding.key(), Request { record: true, ..request.clone() });
    let mut shown: Vec<_> = (0..attempts).map(|_| runner.run(&request)).collect();
    shown.retain(|outcome| runner.shown(outcome, &key).is_some());
    failure.reproduced = Some((shown.len() as u32, attempts));
    if shown.is_empty() {
        // It may have been the machine's doing, and a false alarm costs more than a missed bug.
        failure.finding.level = Level::Warning;
    }
    shown.pop().unwrap_or_default()
}

/// Fills in `failure` from the recorded run of `case` and the nearest run that passes.
pub(super) fn explain(
    runner: &mut Runner<'_>,
    case: &Request,
    outcome: Outcome,
    passing: Option<Request>,
    failure: &mut Failure,
) {
    let key = failure.finding.key();
    if let Some(finding) = runner.shown(&outcome, &key) {
        failure.finding = finding.clone();
    }
    if runner.subject.has_input() {
        failure.input = runner.subject.describe(&case.input).ok().map(|input| input.debug);
    }
    let script = &case.plan.script;
    let without = |index: usize| {
        let plan = Plan::scripted([&script[..index], &script[index + 1..]].concat());
        Request { plan, ..case.clone() }
    };
    let is_passing = |outcome: &Outcome| outcome.findings.iter().all(|it| it.key() != key);
    let nearby = (0..script.len()).rev().take(3).map(without).chain(passing);
    let mut runs = nearby.map(|request| runner.run(&Request { record: true, ..request }));
    failure.passing_trace = runs.find(is_passing).map(|run| run.trace).unwrap_or_default();
    failure.consequences = outcome.findings.into_iter().filter(|it| it.key() != key).collect();
    (failure.departures, failure.trace) = (outcome.departures, outcome.trace);
    failure.effects = crate::report::contrast(failure).into_iter().map(|it| it.text).collect();
}
