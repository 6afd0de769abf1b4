//! Joins the summaries of a sweep's shards.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json::{Document, FORMAT};
use super::suite::{self, TestResult};
use crate::sweep::{Scope, Shard};
use crate::{Error, Failure, Finding, Summary};

/// Joins shards into the summary of the whole sweep. Each is a file's name and the
/// [`json`](super::json()) in it.
///
/// # Errors
/// If a shard is damaged, missing, repeated or from another sweep.
pub fn merge<'a>(shards: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Summary, Error> {
    let mut documents = BTreeMap::new();
    let mut whole = None;
    for (name, text) in shards {
        let document = read(text).map_err(|problem| Error::new(name, problem))?;
        let Shard { index, count } = document.sweep.shard.unwrap_or(Shard { index: 0, count: 1 });
        let sweep = (Scope { shard: None, ..document.sweep.clone() }, count);
        let (first, expected) = whole.get_or_insert((name, sweep.clone()));
        if sweep.0.definition != expected.0.definition {
            let problem = format!("not of the same sweep as {first}: their scenarios differ");
            return Err(Error::new(name, problem));
        }
        if sweep != *expected || index >= count {
            let problem = format!(
                "not of the same sweep as {first}: its command, seeds or number of shards differ"
            );
            return Err(Error::new(name, problem));
        }
        if let Some((other, _)) = documents.insert(index, (name, document)) {
            return Err(Error::new(name, format!("shard {index}/{count} is also in {other}")));
        }
    }
    let (_, (scope, count)) = whole.ok_or_else(|| Error::new("merge", "no shards were given"))?;
    if let Some(index) = (0..count).find(|index| !documents.contains_key(index)) {
        return Err(Error::new("merge", format!("shard {index}/{count} is missing")));
    }
    Ok(join(scope, documents.into_values().map(|(_, document)| document)))
}

fn read(text: &str) -> Result<Document, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| format!("not the JSON of a sweep: {error}");
    match serde_json::from_str::<Version>(text).map_err(damaged)?.format {
        FORMAT => serde_json::from_str(text).map_err(damaged),
        other => Err(format!("format {other} is unknown to this version, which reads {FORMAT}")),
    }
}

fn join(scope: Scope, documents: impl Iterator<Item = Document>) -> Summary {
    let mut summary = Summary { scope, ..Summary::default() };
    let (mut failures, mut untried) = (Vec::new(), Vec::new());
    let mut tests: Option<Vec<TestResult>> = None;
    for document in documents {
        summary.seeds = summary.seeds.saturating_add(document.seeds);
        summary.failed = summary.failed.saturating_add(document.failed);
        summary.digest = summary.digest.wrapping_add(document.digest);
        summary.interrupted |= document.interrupted;
        // The shards of a suite each replay the saved cases of their own tests, so the counts add
        // up. The shards of any other sweep all replay the same cases.
        if let Some(more) = suite::of(&document.extra) {
            tests.get_or_insert_default().extend(more);
            summary.replayed = summary.replayed.saturating_add(document.replayed);
        } else {
            summary.replayed = summary.replayed.max(document.replayed);
        }
        summary.exercised.orders = summary.exercised.orders.max(document.exercised.orders);
        for (group, names) in &document.exercised.runs {
            names.iter().for_each(|(name, runs)| summary.exercised.add(group, name, *runs));
        }
        untried.extend(document.exercised.untried);
        // These describe the program under test, which is the same in every shard.
        (summary.tested, summary.extra) = (document.tested, document.extra);
        add_new(&mut summary.notices, document.notices);
        add_new(&mut summary.untested, document.untested);
        failures.extend(document.findings.into_iter().map(Failure::from));
    }
    for (group, names) in untried {
        summary.exercised.require(&group, names);
    }
    failures.sort_by_key(|failure| (failure.count == 0, failure.seed, failure.finding.key()));
    let mut causes = Vec::<Failure>::new();
    for failure in failures {
        match causes.iter_mut().find(|first| first.finding.key() == failure.finding.key()) {
            Some(first) => first.count = first.count.saturating_add(failure.count),
            None => causes.push(failure),
        }
    }
    causes.into_iter().for_each(|failure| summary.add(failure));
    if let Some(tests) = tests {
        if let Some(reason) = suite::obstacle_to_all(&tests).filter(|_| summary.failures.is_empty())
        {
            let command = summary.scope.command.clone().unwrap_or_default();
            summary.add(Failure::bare(Finding::unsupported(reason), 0, 0, command));
        }
        suite::conclude(&mut summary, tests);
    }
    summary.note_missing();
    summary
}

fn add_new(lines: &mut Vec<String>, more: Vec<String>) {
    for line in more {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}
