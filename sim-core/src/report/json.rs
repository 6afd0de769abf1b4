//! The JSON forms of a summary and of a trace. Within a format, fields are only ever added.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::choice::Departure;
use crate::sweep::Scope;
use crate::time::Instant;
use crate::trace::Event;
use crate::{Exercised, Failure, Finding, Level, Summary, Verdict};

pub(super) const FORMAT: u32 = 1;
const TRACE_FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    format: u32,
    verdict: String,
    pub(super) seeds: u64,
    pub(super) failed: u64,
    #[serde(with = "super::hexadecimal")]
    pub(super) digest: u64,
    pub(super) findings: Vec<Entry>,
    missing: Vec<String>,
    #[serde(default)]
    pub(super) untested: Vec<String>,
    pub(super) replayed: u64,
    pub(super) notices: Vec<String>,
    pub(super) exercised: Exercised,
    pub(super) interrupted: bool,
    pub(super) sweep: Scope,
    #[serde(default)]
    excused: BTreeMap<String, u64>,
    #[serde(default)]
    pub(super) tested: Option<String>,
    #[serde(flatten)]
    pub(super) extra: BTreeMap<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    rule: String,
    level: Level,
    /// The run could not be simulated; `level` is then "error".
    unsupported: bool,
    party: Option<String>,
    method: Option<String>,
    message: String,
    details: Vec<String>,
    site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    test: Option<String>,
    at: Instant,
    expected: bool,
    count: u64,
    #[serde(with = "super::seed")]
    seed: u64,
    input: Option<String>,
    departures: Vec<String>,
    /// The departures again, field by field.
    case: Vec<Departure>,
    effects: Vec<String>,
    consequences: Vec<Finding>,
    reproduced: Option<(u32, u32)>,
    replay: String,
    saved: Option<String>,
}

impl From<&Failure> for Entry {
    fn from(failure: &Failure) -> Self {
        let Finding { rule, level, party, method, message, details, at, site, test } =
            failure.finding.clone();
        Entry {
            rule,
            level: level.min(Level::Error),
            unsupported: level == Level::Unsupported,
            party,
            method,
            message,
            details,
            site,
            test,
            at,
            expected: failure.expected,
            count: failure.count,
            seed: failure.seed,
            input: failure.input.clone(),
            departures: failure.departures.iter().map(ToString::to_string).collect(),
            case: failure.departures.clone(),
            effects: failure.effects.clone(),
            consequences: failure.consequences.clone(),
            reproduced: failure.reproduced,
            replay: failure.replay.clone(),
            saved: failure.saved.as_ref().map(|path| path.display().to_string()),
        }
    }
}

impl From<Entry> for Failure {
    fn from(entry: Entry) -> Self {
        let Entry { rule, party, method, message, details, at, site, test, .. } = entry;
        let level = if entry.unsupported { Level::Unsupported } else { entry.level };
        let finding = Finding { rule, level, party, method, message, details, at, site, test };
        Failure {
            expected: entry.expected,
            input: entry.input,
            departures: entry.case,
            effects: entry.effects,
            consequences: entry.consequences,
            reproduced: entry.reproduced,
            saved: entry.saved.map(PathBuf::from),
            ..Failure::bare(finding, entry.seed, entry.count, entry.replay)
        }
    }
}

/// The summary as one JSON object.
pub fn json(summary: &Summary) -> String {
    let verdict = match summary.verdict() {
        Verdict::Passed => "passed",
        Verdict::Failed => "failed",
        Verdict::Unsupported => "unsupported",
        Verdict::Interrupted => "interrupted",
    };
    let document = Document {
        format: FORMAT,
        verdict: verdict.to_owned(),
        seeds: summary.seeds,
        failed: summary.failed,
        digest: summary.digest,
        findings: summary.failures.iter().chain(&summary.warnings).map(Entry::from).collect(),
        missing: summary.missing.iter().map(ToString::to_string).collect(),
        untested: summary.untested.clone(),
        replayed: summary.replayed,
        notices: summary.notices.clone(),
        exercised: summary.exercised.clone(),
        interrupted: summary.interrupted,
        sweep: summary.scope.clone(),
        excused: summary.exercised.excused(),
        tested: summary.tested.clone(),
        extra: summary.extra.clone(),
    };
    line(&document)
}

/// A trace as JSON Lines: a header with the format and the seed, then an event on each line.
pub fn json_lines(seed: u64, trace: &[Event]) -> String {
    let header = line(&serde_json::json!({ "format": TRACE_FORMAT, "seed": seed.to_string() }));
    trace.iter().map(line).fold(header, |lines, line| lines + &line)
}

fn line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("every key is a string");
    // JSON allows the C1 controls in strings, and some terminals obey them.
    let mut line = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if character.is_control() {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}
