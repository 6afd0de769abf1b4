//! Replays the saved cases of a suite, and saves new ones.

use super::batch::Batch;
use super::events::{Attempt, Ending, Selection};
use super::test::Test;
use super::{Checking, Suite, calm};
use crate::case::Plan;
use crate::regression::SavedCase;
use crate::time::{format_date, parse_date};
use crate::trace::Event;
use crate::{Failure, Summary, Sweep};

/// Marks each test that a saved case still breaks. `tests` is empty if no calm run was made.
pub(super) fn replay<S: Suite>(
    checking: &Checking<'_, S>,
    tests: &mut Vec<Test>,
    summary: &mut Summary,
) {
    let sweep = checking.sweep;
    let Some(file) = &sweep.regressions else { return };
    let is_wanted = |test: &String| {
        checking.is_in_shard(test) && checking.suite.only().is_none_or(|only| only.contains(test))
    };
    let cases = file.cases().filter(|(_, case)| case.test.as_ref().is_none_or(is_wanted));
    let cases = Vec::from_iter(cases).into_iter();
    let replayed = checking.in_parallel(cases, |(line, case)| (line, case, run(checking, case)));
    for (line, case, attempts) in replayed {
        let place = format!("{}:{line}", file.path().display());
        let tested_nothing = format!("the saved case at {place} tested nothing");
        let attempts = attempts.unwrap_or_else(|reason| {
            let notice = format!("{place}: this saved case no longer applies, because {reason}");
            summary.notices.push(notice + "; delete it");
            if sweep.replay_only {
                summary.untested.push(tested_nothing.clone());
            }
            Vec::new()
        });
        summary.replayed += u64::from(!attempts.is_empty());
        for (attempt, trace) in attempts.into_iter().filter(|(it, _)| is_wanted(&it.test)) {
            if sweep.is_replay_only() && tests.iter().all(|test| test.id != attempt.test) {
                let part = checking.part_of(&attempt.test).unwrap_or_default();
                let test = Test::new(&attempt.test, part);
                // The saved stall is to blame only if the test passes without it.
                let trouble = attempt.failure().and_then(|_| calm::trouble(checking, &test));
                if trouble.as_ref().is_some_and(|test| test.obstacle.is_some()) {
                    summary.untested.push(tested_nothing.clone());
                }
                tests.push(trouble.unwrap_or(test));
            }
            let test = tests.iter_mut().find(|test| test.id == attempt.test);
            let test = test.filter(|test| test.failure.is_none() && test.obstacle.is_none());
            let (Some(test), Ending::Failed(finding)) = (test, attempt.ending) else { continue };
            let mut failure = checking.failure(*finding, case.seed, 0);
            // The case outlives changes to what its seed means, so the file replays it.
            let command = sweep.replay_command.as_deref().unwrap_or_default();
            failure.replay =
                checking.suite.command_for(&checking.suite.shown_id(&test.id), command);
            failure.original_departures = attempt.departures.len();
            (failure.departures, failure.trace) = (attempt.departures, trace);
            test.failure = Some(Failure { saved: Some(file.path().to_owned()), ..failure });
        }
    }
}

/// The tests that `case` hits or breaks, or else why there are none.
///
/// A case that names no test was saved when the whole command counted as one, and is tried on each.
fn run<S: Suite>(
    checking: &Checking<'_, S>,
    case: &SavedCase,
) -> Result<Vec<(Attempt, Vec<Event>)>, String> {
    let date = case.date.as_deref().map(parse_date).transpose()?;
    let only = case.test.clone().map(|test| vec![test]);
    let selection = Selection { only, skip: Vec::new() };
    let usual = Plan::scripted(case.departures.clone());
    let batch = Batch { seed: case.seed, selection, usual, date, ..Batch::default() };
    let mut attempts = Vec::new();
    for part in &checking.parts {
        if case.test.as_ref().is_none_or(|test| checking.part_of(test) == Some(part)) {
            let results =
                checking.run(&Batch { part: part.clone(), is_recorded: true, ..batch.clone() });
            let is_alone = results.attempts.len() == 1;
            let trace = if is_alone { results.outcome.trace } else { Vec::new() };
            attempts.extend(results.attempts.into_iter().map(|attempt| (attempt, trace.clone())));
        }
    }
    let reason = match (attempts.first().map(|(attempt, _)| &attempt.ending), &case.departures[..])
    {
        (None, _) => "the command does not run its test".to_owned(),
        (Some(Ending::NotSimulated(finding)), _) => finding.message.clone(),
        (Some(Ending::Skipped), _) | (_, []) => "its test is skipped".to_owned(),
        (_, [.., last]) => format!("\"{last}\" hits nothing"),
    };
    attempts.retain(|(attempt, _)| {
        let is_hit = attempt.departures.len() == case.departures.len();
        match attempt.ending {
            Ending::Failed(_) => case.test.is_some() || is_hit,
            Ending::Passed => is_hit,
            Ending::Skipped | Ending::NotSimulated(_) => false,
        }
    });
    if attempts.is_empty() { Err(reason) } else { Ok(attempts) }
}

pub(super) fn save(sweep: &Sweep, test: &Test, failure: &mut Failure) {
    let Some(file) = &sweep.regressions else { return };
    if failure.finding.test.as_ref() != Some(&test.id) {
        failure.unsaved = Some("the test's id holds a secret".into());
        return;
    }
    let finding = &failure.finding;
    let names = [Some(&finding.rule), finding.party.as_ref(), finding.method.as_ref()];
    let mut case = SavedCase {
        seed: failure.seed,
        test: finding.test.clone(),
        finding: names.into_iter().map_while(|name| name.cloned()).collect::<Vec<_>>().join(":"),
        date: sweep.date.map(format_date),
        departures: failure.departures.clone(),
        ..SavedCase::default()
    };
    case.departures.iter_mut().for_each(|departure| departure.context = None);
    match file.save(&case) {
        Ok(()) => failure.saved = Some(file.path().to_owned()),
        Err(error) => failure.unsaved = Some(error.to_string()),
    }
}
