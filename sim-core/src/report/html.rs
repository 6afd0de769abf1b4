//! One self-contained page. The data goes in as JSON, and the script sets it only as text.

mod overview;

use askama::Template;
use serde_json::{Value, json};

use super::contrast::contrast;
use super::text;
use super::timeline::{self, Row, rounded};
use crate::trace::Event;
use crate::{Failure, Finding, Level, Summary};

/// The page shows this many bytes of a message at most.
const LONGEST_BODY: usize = 64 << 10;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: &'a str,
    data: Value,
    style: &'static str,
    scripts: [&'static str; 6],
}

/// The summary as a page that works offline, with each failing run beside the nearest passing one.
pub fn html(title: &str, summary: &Summary) -> String {
    let failures = summary.failures.iter().chain(&summary.warnings);
    let (tolerated, fatal): (Vec<_>, Vec<_>) =
        failures.partition(|failure| failure.expected || failure.finding.level == Level::Warning);
    // What fails the sweep comes first.
    let failures = fatal.into_iter().chain(tolerated);
    let mut entries: Vec<_> = failures.map(|failure| entry(failure, summary.seeds)).collect();
    entries.extend(summary.trace.iter().map(|outcome| {
        let title = format!("seed {}", outcome.seed);
        let runs = [run("This run", &outcome.trace, outcome.primary(), &[])];
        json!({ "heading": "TRACE", "title": title, "message": "The run as it was, unshrunk.",
                "facts": [], "runs": runs })
    }));
    let data = json!({
        "verdict": overview::verdict(summary),
        "sections": overview::sections(summary),
        "entries": entries,
    });
    let scripts = [
        include_str!("../../templates/report/dom.js"),
        include_str!("../../templates/report/diagram.js"),
        include_str!("../../templates/report/inspector.js"),
        include_str!("../../templates/report/filters.js"),
        include_str!("../../templates/report/story.js"),
        include_str!("../../templates/report/page.js"),
    ];
    Page { title, data, style: include_str!("../../templates/report/style.css"), scripts }
        .to_string()
}

fn entry(failure: &Failure, seeds: u64) -> Value {
    let (finding, differences) = (&failure.finding, contrast(failure));
    let failing: Vec<_> = differences.iter().flat_map(|it| it.failing.clone()).collect();
    let passing: Vec<_> = differences.iter().flat_map(|it| it.passing.clone()).collect();
    let mut runs = Vec::new();
    if !failure.trace.is_empty() {
        let name =
            if finding.level == Level::Warning { "Run with the warning" } else { "Failing run" };
        runs.push(run(name, &failure.trace, Some(finding), &failing));
    }
    if !failure.passing_trace.is_empty() {
        runs.push(run("Nearest passing run", &failure.passing_trace, None, &passing));
    }
    let mut facts = Vec::from_iter(finding.party.clone().map(|party| ("at fault", vec![party])));
    facts.extend(text::facts(failure));
    facts.push(("seen", vec![text::frequency(failure, seeds)]));
    facts.extend(failure.saved.iter().map(|path| ("saved", vec![path.display().to_string()])));
    facts.extend(failure.unsaved.iter().map(|why| ("unsaved", vec![why.clone()])));
    // The same title as in the text report: the finding without its message.
    let title = Finding { message: String::new(), ..finding.clone() }.to_string();
    json!({
        "heading": text::heading(failure),
        "title": title.trim_end_matches(": "),
        "message": finding.message,
        "facts": facts,
        "replay": failure.replay,
        "runs": runs,
        // A seed failed, but there is no trace to draw, as after a merge of shards.
        "undrawn": failure.count > 0 && failure.trace.is_empty(),
    })
}

/// The page's data for one run. `marked` indexes the events in which it differs from the other run.
fn run(name: &str, trace: &[Event], finding: Option<&Finding>, marked: &[usize]) -> Value {
    let rows = timeline::rows(trace, finding);
    let lanes = timeline::lanes(rows.iter());
    let mut previous = rows.first().map(|row| row.at).unwrap_or_default();
    let rows = rows.iter().map(|it| {
        let idle = it.at - std::mem::replace(&mut previous, it.at);
        let mut row = row(it);
        if it.event.is_some_and(|event| marked.contains(&event)) {
            row["marked"] = true.into();
        }
        if idle.as_millis() >= 100 {
            row["idle"] = rounded(idle).into();
        }
        row
    });
    json!({ "name": name, "lanes": lanes, "rows": rows.collect::<Value>() })
}

fn row(row: &Row<'_>) -> Value {
    let time = rounded(row.at.since_start());
    let mut value = json!({ "time": time, "kind": row.kind, "node": row.node, "label": row.label });
    if let Some(message) = row.message {
        let kept = message.body.floor_char_boundary(LONGEST_BODY);
        value["message"] = json!({
            "id": row.event,
            "to": message.to,
            "stream": message.stream,
            "request": message.request,
            "headers": message.headers,
            "body": message.body[..kept],
            "omitted": message.body.len() - kept,
            "rule": message.rule,
        });
    }
    value
}
