//! What the page says of the sweep as a whole: its verdict, and what it did and did not test.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::coverage::{EXCUSED, SOMETIMES};
use crate::report::counted;
use crate::{Level, Summary, Verdict};

/// A name, and the lines that stand beside it.
type Fact = (String, Vec<String>);

/// An entry of `extra["tools"]`, or of a suite's `extra["tests"]`.
#[derive(Deserialize)]
struct Subject {
    #[serde(alias = "id")]
    name: String,
    status: String,
    reason: Option<String>,
}

pub(super) fn verdict(summary: &Summary) -> Value {
    let heading = match summary.verdict() {
        Verdict::Passed => "PASSED",
        Verdict::Failed if !summary.interrupted => "FAILED",
        Verdict::Unsupported if !summary.interrupted => "STOPPED",
        _ => "PARTIAL",
    };
    json!({ "heading": heading, "counts": counts(summary), "remarks": remarks(summary) })
}

/// "Found 1 error, 2 warnings. Tested: 3 of 9 tools, 200 seeds (4 failed)."
fn counts(summary: &Summary) -> String {
    let count = |level, expected| {
        let all = summary.failures.iter().chain(&summary.warnings);
        all.filter(|it| it.finding.level == level && it.expected == expected).count() as u64
    };
    let some = |count, noun| (count > 0).then(|| counted(count, noun));
    let found = [
        some(count(Level::Error, false), "error"),
        some(count(Level::Error, true) + count(Level::Warning, true), "expected bug"),
        some(count(Level::Warning, false), "warning"),
    ];
    let seeds = counted(summary.seeds, "seed");
    let tested = [
        summary.tested.clone(),
        Some(if summary.failed > 0 {
            format!("{seeds} ({} failed)", summary.failed)
        } else {
            seeds
        }),
        some(summary.replayed, "saved case"),
    ];
    let found = match joined(found.into_iter().flatten()) {
        _ if count(Level::Unsupported, false) > 0 => "A run could not be simulated".to_owned(),
        Some(found) => format!("Found {found}"),
        None => "Found nothing".to_owned(),
    };
    format!("{found}. Tested: {}.", joined(tested.into_iter().flatten()).unwrap_or_default())
}

/// Facts other than findings that affect the verdict.
fn remarks(summary: &Summary) -> Vec<String> {
    let mut remarks = summary.untested.clone();
    for bug in &summary.missing {
        let remark =
            format!("The expected bug {bug} did not show. If it is fixed, stop expecting it.");
        remarks.push(remark);
    }
    if summary.interrupted {
        remarks.push("The sweep was interrupted.".into());
    }
    if summary.scope.live {
        remarks.push("Live: a seed replays the faults, not the program's scheduling.".into());
    }
    remarks
}

/// The sections of "What was tested", each a title and its facts. Empty ones are left out.
pub(super) fn sections(summary: &Summary) -> Vec<(&'static str, Vec<Fact>)> {
    let mut sections = vec![
        ("Tested", tested(summary)),
        ("Not tested", not_tested(summary)),
        ("This sweep", settings(summary)),
    ];
    sections.iter_mut().for_each(|(_, facts)| facts.retain(|(_, lines)| !lines.is_empty()));
    sections.retain(|(_, facts)| !facts.is_empty());
    sections
}

fn tested(summary: &Summary) -> Vec<Fact> {
    let mut facts = vec![
        fact("tools", subjects(summary, "tools", "tested")),
        fact("flaky tests", subjects(summary, "tests", "flaky")),
        fact("failing tests", subjects(summary, "tests", "failing")),
        fact("steady tests", subjects(summary, "tests", "steady")),
        fact("revision", extra::<Option<String>>(summary, "revision")),
    ];
    let groups = summary.exercised.runs.iter().filter(|(group, _)| *group != EXCUSED);
    facts.extend(groups.map(|(group, runs)| fact(group, with_counts(runs))));
    facts
}

fn not_tested(summary: &Summary) -> Vec<Fact> {
    let (exercised, silenced) = (&summary.exercised, extra::<Vec<String>>(summary, "allowed"));
    let mut facts = vec![
        fact("asked for", summary.untested.clone()),
        fact("tools skipped", subjects(summary, "tools", "skipped")),
        fact("tools that only failed", subjects(summary, "tools", "error-path")),
        fact("tests with nothing to vary", subjects(summary, "tests", "nothing-to-vary")),
        fact("tests not simulated", subjects(summary, "tests", "not-simulated")),
        fact("tests unconfirmed", subjects(summary, "tests", "unconfirmed")),
        fact("tests not reached", subjects(summary, "tests", "untried")),
        fact("tests skipped", subjects(summary, "tests", "skipped")),
        fact("rules silenced", silenced.clone()),
    ];
    for (group, names) in &exercised.untried {
        let names = names.iter().filter(|name| group != "rules" || !silenced.contains(name));
        facts.push(fact(&format!("{group} not reached"), names.cloned()));
    }
    facts.push(fact(&format!("{SOMETIMES}, never true"), exercised.never_held().map(String::from)));
    facts.push(fact("failures excused", with_counts(&exercised.excused())));
    facts
}

fn settings(summary: &Summary) -> Vec<Fact> {
    let Summary { exercised, scope, .. } = summary;
    let singles = exercised.singles.map(|(tried, all)| {
        format!("{tried} of the {all} possible delays and faults were each tried alone")
    });
    let orders = (exercised.orders > 1)
        .then(|| format!("messages arrived in at least {} different orders", exercised.orders));
    vec![
        fact("command", scope.command.clone()),
        fact("host", extra::<Option<String>>(summary, "host")),
        fact("expected bugs", scope.expect.clone()),
        fact(
            "search",
            [exercised.groups.map(|it| it.to_string()), singles, orders].into_iter().flatten(),
        ),
        fact("notes", summary.notices.clone()),
        fact("digest", (summary.seeds > 0).then(|| format!("{:016x}", summary.digest))),
    ]
}

/// The entries of `extra[field]` that have `status`, each with its reason.
fn subjects(summary: &Summary, field: &str, status: &str) -> Vec<String> {
    let line = |Subject { name, reason, .. }| match reason {
        Some(reason) => format!("{name}: {reason}"),
        None => name,
    };
    let all: Vec<Subject> = extra(summary, field);
    all.into_iter().filter(|subject| subject.status == status).map(line).collect()
}

/// Reads a field of `summary.extra`. Gives the default if the field is missing or is not a `T`.
fn extra<T: DeserializeOwned + Default>(summary: &Summary, name: &str) -> T {
    summary.extra.get(name).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
}

fn fact(name: &str, lines: impl IntoIterator<Item = String>) -> Fact {
    (name.to_owned(), lines.into_iter().collect())
}

/// "delay (40 runs)", for each name that some run exercised.
fn with_counts(runs: &BTreeMap<String, u64>) -> Vec<String> {
    let exercised = runs.iter().filter(|(_, count)| **count > 0);
    exercised.map(|(name, count)| format!("{name} ({})", counted(*count, "run"))).collect()
}

fn joined(items: impl IntoIterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(items).join(", ")).filter(|text| !text.is_empty())
}
