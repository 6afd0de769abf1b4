//! The result of each test of a suite. A summary stores the results in its JSON field `tests`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{counted, printable};
use crate::choice::Amount;
use crate::{Failure, Level, Summary};

const FIELD: &str = "tests";
/// How many tests are named for one reason, and how many reasons are given.
const MOST_NAMED: usize = 3;
const MOST_REASONS: usize = 20;
const LONGEST_MESSAGE: usize = 60;
const LONGEST_REASON: usize = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TestResult {
    pub(crate) id: String,
    pub(crate) status: Status,
    pub(crate) reason: Option<String>,
    pub(crate) seeds: u64,
    /// For a test that never failed: how many of its single departures were tried, of how many.
    pub(crate) singles: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Flaky,
    Failing,
    Steady,
    NothingToVary,
    NotSimulated,
    Unconfirmed,
    Untried,
    Skipped,
}

const STATUSES: [(Status, &str); 8] = [
    (Status::Flaky, "flaky"),
    (Status::Failing, "failing"),
    (Status::Steady, "steady"),
    (Status::NothingToVary, "with nothing to vary"),
    (Status::NotSimulated, "could not be simulated"),
    (Status::Unconfirmed, "unconfirmed"),
    (Status::Untried, "untried"),
    (Status::Skipped, "skipped"),
];

impl Status {
    pub(super) fn words(self) -> &'static str {
        STATUSES.iter().find(|(status, _)| *status == self).map_or("", |(_, words)| words)
    }
}

/// The tests, if the summary is of a suite.
pub(super) fn of(extra: &BTreeMap<String, serde_json::Value>) -> Option<Vec<TestResult>> {
    serde_json::from_value(extra.get(FIELD)?.clone()).ok()
}

/// Stores and counts `results`, and puts the failures that take the shortest stall first.
pub(crate) fn conclude(summary: &mut Summary, mut results: Vec<TestResult>) {
    results.sort_by(|one, other| one.id.cmp(&other.id));
    summary.failures.sort_by_key(|failure| (delay(failure), failure.finding.test.clone()));
    let counts = STATUSES.iter().filter_map(|(status, words)| {
        let count = results.iter().filter(|result| result.status == *status).count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    let (total, counts) = (counted(results.len() as u64, "test"), Vec::from_iter(counts));
    summary.tested = Some([total, counts.join(", ")].join(": ").trim_end_matches(": ").to_owned());
    summary.extra.insert(FIELD.into(), serde_json::to_value(results).unwrap_or_default());
}

/// If no test at all could be simulated, the first reason given.
pub(crate) fn obstacle_to_all(results: &[TestResult]) -> Option<&str> {
    let is_left_out = |it: &TestResult| matches!(it.status, Status::NotSimulated | Status::Skipped);
    let reason = results.iter().find_map(|result| result.reason.as_deref());
    reason.filter(|_| results.iter().all(is_left_out))
}

/// How many seeds could have shown `failure`.
pub(super) fn seeds_for(failure: &Failure, summary: &Summary) -> u64 {
    let own = || {
        let test =
            failure.finding.test.as_ref().filter(|_| failure.finding.level == Level::Error)?;
        let tests = summary.extra.get(FIELD)?.as_array()?;
        tests.iter().find(|result| result["id"] == **test)?["seeds"].as_u64()
    };
    own().unwrap_or(summary.seeds)
}

/// How long the stalls and delays of a failure last, in all.
pub(super) fn delay(failure: &Failure) -> Duration {
    let time = |amount| if let Amount::Time(time) = amount { Some(time) } else { None };
    failure.departures.iter().filter_map(|departure| time(departure.amount?)).sum()
}

/// The table of flaky tests, the tests that were not checked and why, and what was not tried.
pub(super) fn text(summary: &Summary) -> Option<String> {
    let results = of(&summary.extra)?;
    let left_out = [Status::NotSimulated, Status::Unconfirmed].map(|it| reasons(&results, it));
    let mut parts = vec![table(summary, &results), left_out.concat()];
    let singles = results.iter().filter_map(|result| result.singles);
    let (tried, total) = singles.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    if tried < total && summary.trace.is_none() {
        let was_cut_short = |it: &TestResult| it.singles.is_some_and(|(_, all)| it.seeds <= all);
        let why = match results.iter().any(was_cut_short) {
            true => "More --time or --seeds tries more",
            false => "The rest hit nothing, as they depend on which tests ran before",
        };
        parts.push(format!(
            "In the tests that never failed, {tried} of {total} possible stalls and delays were \
             tried. {why}.\n"
        ));
    }
    parts.retain(|part| !part.is_empty());
    Some(parts.join("\n")).filter(|text| !text.is_empty())
}

fn table(summary: &Summary, results: &[TestResult]) -> String {
    let is_flaky =
        |id: &&String| results.iter().any(|it| it.id == **id && it.status == Status::Flaky);
    let rows = summary.failures.iter().filter_map(|failure| {
        let test = failure.finding.test.as_ref().filter(is_flaky)?;
        let stall = Some(delay(failure)).filter(|delay| !delay.is_zero());
        let cause = failure.departures.first().map_or("entropy", |departure| &departure.kind);
        Some([
            stall.map_or("-".into(), |stall| format!("{stall:?}")),
            cause.to_owned(),
            test.clone(),
            failure.finding.site.clone().unwrap_or("-".into()),
            shortened(&failure.finding.message, LONGEST_MESSAGE),
        ])
    });
    let heading = ["stall", "cause", "flaky test", "line", "message"].map(String::from);
    let rows = [heading].into_iter().chain(rows).map(|row| row.map(|cell| printable(&cell)));
    let rows = Vec::from_iter(rows);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let line = |row: &[String; 5]| {
        let cells = row.iter().enumerate();
        let cells = cells.map(|(at, cell)| format!("{cell:0$}", width(at).unwrap_or_default()));
        format!("{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    if rows.len() == 1 { String::new() } else { rows.iter().map(line).collect() }
}

fn reasons(results: &[TestResult], status: Status) -> String {
    let mut tests = BTreeMap::<_, Vec<_>>::new();
    for result in results.iter().filter(|result| result.status == status) {
        tests.entry(result.reason.as_deref().unwrap_or_default()).or_default().push(&result.id);
    }
    let mut text = String::new();
    for (reason, tests) in tests.iter().take(MOST_REASONS) {
        let (count, reason) = (tests.len() as u64, printable(&shortened(reason, LONGEST_REASON)));
        let _ = writeln!(text, "{} {}: {reason}", counted(count, "test"), status.words());
        for test in tests.iter().take(MOST_NAMED) {
            let _ = writeln!(text, "    {}", printable(test));
        }
        if tests.len() > MOST_NAMED {
            let _ = writeln!(text, "    and {} more", tests.len() - MOST_NAMED);
        }
    }
    if tests.len() > MOST_REASONS {
        let _ = writeln!(text, "{} more reasons are in --json", tests.len() - MOST_REASONS);
    }
    text
}

fn shortened(text: &str, longest: usize) -> String {
    let kept: String = text.chars().take(longest).collect();
    if kept.len() < text.len() { kept + "..." } else { kept }
}
