//! Replays a sweep's saved cases, and saves new ones.

use super::ledger::Ledger;
use super::runner::Runner;
use super::{Failure, investigate};
use crate::case::{Input, Plan, Request};
use crate::regression::{Drawn, SavedCase};
use crate::time::{format_date, parse_date};
use crate::{Finding, Outcome};

/// A saved case that still fails.
pub(super) struct Replayed {
    pub(super) request: Request,
    pub(super) finding: Finding,
    outcome: Outcome,
}

/// Returns one case for each failure that the saved cases still show.
pub(super) fn replay(runner: &mut Runner<'_>, ledger: &Ledger) -> Vec<Replayed> {
    let sweep = runner.sweep;
    let mut failing = Vec::<Replayed>::new();
    let file = sweep.regressions.as_ref().filter(|_| sweep.single_seed.is_none());
    if sweep.is_replay_only() && file.is_none_or(|file| file.cases().next().is_none()) {
        ledger.lock().summary.notices.push("no case is saved, so nothing was replayed".into());
    }
    let Some(file) = file else { return failing };
    for (line, case) in file.cases().take_while(|_| !sweep.is_interrupted()) {
        let replayed = replay_case(runner, case);
        // The interruption may be what ended this run.
        if sweep.is_interrupted() {
            break;
        }
        let (entries, place) = (&mut *ledger.lock(), format!("{}:{line}", file.path().display()));
        match replayed {
            Ok(replayed) => {
                entries.summary.replayed += 1;
                if case.unshrunk && replayed.is_none() {
                    entries.summary.notices.push(format!(
                        "{place}: this saved case passes, but it holds only a seed, and an \
                         upgrade can change what a seed does; sweep more seeds, then delete it"
                    ));
                }
                let is_new = |new: &Replayed| {
                    failing.iter().all(|old| old.finding.key() != new.finding.key())
                };
                if let Some(case) = replayed.filter(is_new) {
                    let failure = Failure::new(sweep, case.finding.clone(), case.request.seed, 0);
                    let saved = Some(file.path().to_owned());
                    entries.failing_cases.push(Failure { saved, ..failure });
                    failing.push(case);
                }
            }
            Err(reason) => {
                entries.summary.notices.push(format!(
                    "{place}: this saved case no longer applies, because {reason}; delete it"
                ));
                if sweep.replay_only {
                    entries
                        .summary
                        .untested
                        .push(format!("the saved case at {place} tested nothing"));
                }
            }
        }
    }
    failing
}

fn replay_case(runner: &mut Runner<'_>, case: &SavedCase) -> Result<Option<Replayed>, String> {
    let input = match (&case.input, &case.drawn) {
        (Some(json), _) => Some(Input::Value(json.clone())),
        (None, Some(drawn)) => Some(Input::Drawn { seed: drawn.seed, path: drawn.path.clone() }),
        (None, None) => None,
    };
    let is_of_main_input = input.is_none() && runner.subject.aims_at_one_input();
    if input.is_some() != runner.subject.has_input() && !is_of_main_input {
        return Err("the test's parameters have changed".into());
    }
    let input = input.unwrap_or(Input::drawn(0));
    let debug = runner.subject.describe(&input)?.debug;
    if let Some(drawn) = case.drawn.as_ref().filter(|drawn| drawn.debug != debug) {
        return Err(format!("the strategy now gives {debug} where it gave {}", drawn.debug));
    }
    let scripted = || Plan::scripted(case.departures.clone());
    let plan = if case.unshrunk { runner.request(case.seed).plan } else { scripted() };
    let date = case.date.as_deref().map(parse_date).transpose()?;
    let calm = Request::calm(case.seed, input, runner.sweep.step_limit);
    let request = Request { plan, record: true, date, ..calm };
    let mut taken = Vec::new();
    for _ in 0..runner.sweep.attempts.unwrap_or(1) {
        let outcome = runner.run(&request);
        if let Some(finding) = runner.primary(&outcome).cloned() {
            return Ok(Some(Replayed { request, finding, outcome }));
        }
        taken = outcome.departures;
    }
    let missed =
        case.departures.iter().find(|it| taken.iter().all(|hit| hit.point() != it.point()));
    missed.map_or(Ok(None), |departure| Err(format!("\"{departure}\" hits nothing")))
}

/// Reports a saved case that `count` of the sweep's seeds show too.
pub(super) fn failure(runner: &mut Runner<'_>, case: Replayed, count: u64) -> Failure {
    let mut failure = Failure::new(runner.sweep, case.finding, case.request.seed, count);
    failure.saved = runner.sweep.regressions.as_ref().map(|file| file.path().to_owned());
    if let Some(command) = runner.sweep.replay_command.as_ref().filter(|_| count == 0) {
        // The case outlives changes to what its seed means, and then only the file replays it.
        let request = runner.request(case.request.seed);
        let outcome = runner.run(&request);
        if runner.shown(&outcome, &failure.finding.key()).is_none() {
            failure.replay.clone_from(command);
        }
    }
    failure.original_departures = case.outcome.departures.len();
    investigate::explain(runner, &case.request, case.outcome, None, &mut failure);
    failure
}

pub(super) fn save(runner: &Runner<'_>, request: &Request, failure: &mut Failure) {
    let Some(file) = &runner.sweep.regressions else { return };
    let finding = &failure.finding;
    let names = [Some(&finding.rule), finding.party.as_ref(), finding.method.as_ref()];
    let mut case = SavedCase {
        seed: request.seed,
        finding: names.into_iter().map_while(|name| name.cloned()).collect::<Vec<_>>().join(":"),
        date: runner.sweep.date.or(request.date).map(format_date),
        unshrunk: request.plan.draws.is_some(),
        ..SavedCase::default()
    };
    if !case.unshrunk {
        case.departures.clone_from(&request.plan.script);
        case.departures.iter_mut().for_each(|departure| departure.context = None);
    }
    if let (true, Input::Drawn { seed, path }, Ok(description)) =
        (runner.subject.has_input(), &request.input, runner.subject.describe(&request.input))
    {
        let drawn = Drawn { seed: *seed, path: path.clone(), debug: description.debug };
        case.drawn = description.json.is_none().then_some(drawn);
        case.input = description.json;
    }
    match file.save(&case) {
        Ok(()) => failure.saved = Some(file.path().to_owned()),
        Err(error) => failure.unsaved = Some(error.to_string()),
    }
}
