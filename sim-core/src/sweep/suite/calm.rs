//! The calm run of every test: whether it can be simulated, and what can be varied in it.

use super::batch::Batch;
use super::events::{Attempt, Ending, RULE, Selection};
use super::plans::Plans;
use super::search::Warnings;
use super::test::Test;
use super::{Checking, Suite};
use crate::{Error, Finding, Level, Summary};

/// Returns the tests of this shard. Every shard makes the whole calm run, to learn the same of it.
pub(super) fn run<S: Suite>(
    checking: &Checking<'_, S>,
    warnings: &mut Warnings,
    summary: &mut Summary,
) -> Result<Vec<Test>, Error> {
    let is_recorded = checking.sweep.single_seed == Some(0);
    let batches = checking.parts.iter().filter_map(|part| {
        let mut selection = Selection::default();
        if let Some(only) = checking.suite.only() {
            let own = only.iter().filter(|test| checking.part_of(test) == Some(part));
            selection.only = Some(Some(Vec::from_iter(own.cloned())).filter(|it| !it.is_empty())?);
        }
        let part = part.clone();
        Some(Batch { part, selection, takes_census: true, is_recorded, ..Batch::default() })
    });
    let parts = checking.in_parallel(batches, |batch| {
        let mut results = checking.run(&batch);
        // A whole suite whose runner merely exits has no tests. One that was stopped may have some.
        let may_have_tests = |it: &mut Finding| it.method.is_none() || !batch.part.is_empty();
        if let Some(obstacle) = results.silence.take_if(may_have_tests)
            && results.attempts.is_empty()
        {
            let name = if batch.part.is_empty() { "all tests" } else { &batch.part };
            let ending = Ending::NotSimulated(Box::new(obstacle));
            results.attempts.push(Attempt::without_start(name.into(), ending, Default::default()));
        }
        let own = results.attempts.iter().filter(|attempt| checking.is_in_shard(&attempt.test));
        (judge(checking, &batch.part, own.cloned().collect()), results)
    });
    let ran =
        |test: &&String| parts.iter().flat_map(|it| &it.1.attempts).any(|it| it.test == **test);
    let absent = checking.suite.only().unwrap_or_default().iter().find(|test| !ran(test));
    let silence = parts.iter().find_map(|(_, results)| results.silence.clone());
    let silence = silence.map(|it| [vec![it.message], it.details].concat().join("\n"));
    if !checking.sweep.is_interrupted() {
        if parts.iter().all(|(_, results)| results.attempts.is_empty()) {
            let named = absent.map(|test| format!("none has the id {test:?}"));
            let problem = silence.or(named).unwrap_or("its runner found none".into());
            return Err(Error::new("the command ran no test", problem));
        }
        if let Some(test) = absent {
            return Err(Error::new(format!("{test:?}"), "the command runs no test with this id"));
        }
    }
    let mut all = Vec::new();
    for (tests, results) in parts {
        warnings.add(checking, 0, results.warnings);
        summary.trace = is_recorded.then_some(results.outcome);
        all.extend(tests);
    }
    Ok(all)
}

/// Makes the calm run of `test` alone, and returns what is then known of it, unless it passed.
pub(super) fn trouble<S: Suite>(checking: &Checking<'_, S>, test: &Test) -> Option<Test> {
    let (attempt, _) = checking.run_alone(&test.alone(0));
    let judged = judge(checking, &test.part, vec![attempt?]).pop();
    judged.filter(|test| test.fails_calmly || test.obstacle.is_some())
}

fn judge<S: Suite>(checking: &Checking<'_, S>, part: &str, attempts: Vec<Attempt>) -> Vec<Test> {
    let failing = attempts.iter().filter(|it| it.failure().is_some_and(|it| it.rule == RULE));
    let mut failing = Vec::from_iter(failing.map(|attempt| attempt.test.clone()));
    if !failing.is_empty() {
        failing = checking.suite.failing_for_real(part, &failing);
    }
    let tests = attempts.into_iter().map(|attempt| {
        let mut test = Test::new(&attempt.test, part);
        test.plans = Plans::new(&attempt.census);
        test.calm_time = attempt.ended - attempt.began;
        test.is_skipped = matches!(attempt.ending, Ending::Skipped);
        match attempt.failure().cloned() {
            Some(mut finding) if finding.rule != RULE || failing.contains(&test.id) => {
                if finding.rule == RULE {
                    let always = "it fails in the calm run, and also outside the simulation";
                    finding.details.insert(0, always.into());
                }
                (test.fails_calmly, test.failed) = (true, 1);
                test.failure = Some(checking.failure(finding, 0, 1));
            }
            Some(finding) => test.cannot_simulate(only_in_simulation(finding)),
            None => {}
        }
        test.add(0, attempt);
        test
    });
    tests.collect()
}

fn only_in_simulation(finding: Finding) -> Finding {
    let place = finding.site.as_ref().map(|site| format!(" ({site})")).unwrap_or_default();
    let message = format!(
        "it fails in the calm run, and was not seen to fail outside the simulation: {}{place}",
        finding.message
    );
    Finding { level: Level::Unsupported, rule: "unsupported".into(), message, ..finding }
}
