//! A sweep from end to end: saved cases, seeds, and a close look at each failure.

use super::runner::{self, Runner, Shared};
use super::saved::{self, Replayed};
use super::shrink::Shrinker;
use super::subject::Subject;
use super::tally::{Group, MOST_GROUPS, Tally};
use super::{Failure, Progress, Summary, Sweep, confirm, explore};
use crate::case::{Plan, Request};
use crate::choice::Departure;
use crate::ext::Worker;
use crate::{Finding, Level, Outcome};

/// A warning gets this fraction of an error's shrinking.
const WARNING_SHARE: u32 = 20;

pub(super) fn sweep(sweep: &Sweep, subject: &(dyn Subject + Sync)) -> Summary {
    let mut summary = Summary::new(sweep);
    let mut workers = match start_workers(sweep, subject) {
        Ok(workers) => workers,
        Err(error) => {
            let finding = Finding::unsupported(format!("cannot start a worker: {error}"));
            summary.add(Failure::new(sweep, finding, sweep.seeds.start, 0));
            return summary;
        }
    };
    let shared = Shared::default();
    let mut runner = Runner::new(sweep, subject, &shared, workers.pop().flatten());

    let mut replayed = saved::replay(&mut runner, &mut summary);
    let stop = sweep.stop_early && replayed.iter().any(|case| !sweep.expects(&case.finding));
    let tally = match sweep.single_seed {
        Some(seed) => trace_seed(&mut runner, seed, &mut summary),
        None if stop || sweep.replay_only => Tally::default(),
        None => explore::explore(&mut runner, subject, &shared, workers),
    };
    (summary.seeds, summary.failed, summary.digest) = (tally.seeds, tally.failed, tally.digest);
    if tally.overflowed {
        summary.notices.push(format!("only the first {MOST_GROUPS} causes are listed"));
    }
    summary.exercised = tally.exercised;
    summary.exercised.singles =
        shared.get().and_then(|calm| sweep.singles_tried(&calm.singles, tally.seeds));

    let mut groups: Vec<_> = tally.groups.into_values().collect();
    groups.sort_by_key(|group| group.seed);
    for group in groups {
        let same = replayed.iter().position(|case| case.finding.key() == group.finding.key());
        let case = same.map(|index| replayed.remove(index));
        summary.add(investigate(&mut runner, &group, case));
    }
    for case in replayed {
        summary.add(saved::failure(&mut runner, case, 0));
    }
    for finding in &sweep.known {
        summary.add(Failure::new(sweep, finding.clone(), 0, 0));
    }
    summary.conclude(sweep);
    summary
}

fn start_workers(
    sweep: &Sweep,
    subject: &(dyn Subject + Sync),
) -> std::io::Result<Vec<Option<Box<dyn Worker>>>> {
    let count = if sweep.single_seed.is_some() || sweep.replay_only { 1 } else { sweep.jobs };
    let Some(isolation) = &sweep.isolation else { return Ok((0..count).map(|_| None).collect()) };
    let workers = isolation.workers(count, &|request| runner::serve(subject, request))?;
    Ok(workers.into_iter().map(Some).collect())
}

fn trace_seed(runner: &mut Runner<'_>, seed: u64, summary: &mut Summary) -> Tally {
    let (sample, outcome) = explore::sample(runner, seed);
    summary.trace = outcome;
    let mut tally = Tally::default();
    tally.add(sample);
    tally
}

/// Confirms, shrinks, explains and saves the failure of `group`, unless a saved case shows it.
fn investigate(runner: &mut Runner<'_>, group: &Group, saved: Option<Replayed>) -> Failure {
    let sweep = runner.sweep;
    let mut failure = Failure::new(sweep, group.finding.clone(), group.seed, group.count);
    let is_saved = saved.is_some();
    if let Some(case) = saved.filter(|it| it.request.seed == group.seed || failure.expected) {
        return saved::failure(runner, case, group.count);
    }
    let is_warning = group.finding.level == Level::Warning;
    if group.finding.level == Level::Unsupported
        || sweep.is_interrupted()
        || is_warning && sweep.stop_early
    {
        return failure;
    }
    sweep.observe(Progress::Shrinking { seed: group.seed });
    let budget = sweep.shrink_runs / if is_warning { WARNING_SHARE } else { 1 };
    match shrink(runner, group, budget, &mut failure) {
        Ok(case) if failure.finding.level == Level::Error && !is_saved => {
            saved::save(runner, &case, &mut failure);
        }
        Ok(_) => {}
        Err(nondeterminism) => (failure.finding, failure.expected) = (*nondeterminism, false),
    }
    failure
}

/// Returns the shrunk case, having filled in `failure`.
fn shrink(
    runner: &mut Runner<'_>,
    group: &Group,
    budget: u32,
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
    let mut shrinker = Shrinker::new(runner, &key, original, budget);
    if shrinker.try_script(Vec::new())
        || !aimed.is_empty() && shrinker.try_script(aimed)
        || !departures.is_empty() && shrinker.try_script(departures)
    {
        shrinker.shrink();
    }
    let Shrinker { best, digest, passing, .. } = shrinker;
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
