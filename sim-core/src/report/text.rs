//! The text that a failing test, or the command, prints.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::diagram::diagram;
use super::{counted, printable, suite};
use crate::coverage::{EXCUSED, SOMETIMES};
use crate::trace::EventKind;
use crate::{Failure, Level, Outcome, Summary, Verdict};

const MOST_DEPARTURES: usize = 10;
const MOST_CONSEQUENCES: usize = 5;
const MOST_NAMES: usize = 16;
const LONGEST_VALUE: usize = 2000;
const INDENT: usize = 10;

/// How text is laid out. The default is 120 columns without colour.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Style {
    /// The width at which lines are wrapped. Commands never are.
    pub width: usize,
    /// Whether to use ANSI colours.
    pub color: bool,
    /// Whether to leave out the digest, and the counts of what was varied.
    pub brief: bool,
}

impl Default for Style {
    fn default() -> Self {
        Style { width: 120, color: false, brief: false }
    }
}

struct Page {
    text: String,
    style: Style,
}

impl Page {
    fn new(style: Style) -> Self {
        Page { text: String::new(), style }
    }

    /// Writes `value` beside `name`, wrapped, with each of its own lines indented too.
    fn field(&mut self, name: &str, color: &str, value: &str) {
        let kept: String = value.chars().take(LONGEST_VALUE).collect();
        let value = if kept.len() < value.len() { kept + " ..." } else { kept };
        let room = self.style.width.saturating_sub(INDENT).max(20);
        let lines = value.lines().flat_map(|line| wrap(&printable(line), room));
        for (index, line) in lines.enumerate() {
            self.line(if index == 0 { name } else { "" }, color, &line);
        }
    }

    fn line(&mut self, name: &str, color: &str, line: &str) {
        let _ = match self.style.color && !name.is_empty() {
            true => writeln!(self.text, "\x1b[{color}m{name:INDENT$}\x1b[0m{line}"),
            false => writeln!(self.text, "{name:INDENT$}{line}"),
        };
    }

    fn list(&mut self, name: &str, values: &[String]) {
        for (index, value) in values.iter().enumerate() {
            self.field(if index == 0 { name } else { "" }, BOLD, value);
        }
    }
}

const BOLD: &str = "1";
const RED: &str = "1;31";
const GREEN: &str = "1;32";
const YELLOW: &str = "1;33";

fn wrap(line: &str, room: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ') {
        let used = lines.last().map_or(0, |line| line.chars().count());
        if used > 0 && used + word.trim_end().chars().count() > room {
            lines.push(String::new());
        }
        lines.last_mut().into_iter().for_each(|line| line.push_str(word));
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

/// The whole summary: the trace of a single seed, the verdict with what was tested, and each
/// finding.
pub fn text(summary: &Summary, style: Style) -> String {
    let mut parts = Vec::from_iter(summary.trace.as_ref().map(listing));
    parts.push(overview(summary, style));
    let leading = parts.len();
    let findings = summary.warnings.iter().chain(&summary.failures);
    parts.extend(findings.map(|found| failure(found, suite::seeds_for(found, summary), style)));
    parts.extend(suite::text(summary));
    // Repeat the verdict, because the top of a long report scrolls out of view.
    if parts.len() > leading {
        parts.push(verdict(summary, style));
    }
    parts.join("\n")
}

fn listing(outcome: &Outcome) -> String {
    let mut text = format!("trace of seed {}, digest {:016x}\n", outcome.seed, outcome.digest);
    for event in outcome.trace.iter().filter(|event| event.kind != EventKind::Turn) {
        let _ = writeln!(text, "  {}", printable(&event.to_string()));
    }
    text
}

pub(super) fn heading(failure: &Failure) -> &'static str {
    match failure.finding.level {
        Level::Unsupported => "STOPPED",
        _ if failure.expected => "EXPECTED",
        Level::Warning => "WARNING",
        Level::Error => "FAILED",
    }
}

/// The labelled fields of a failure's report. Empty ones are left out.
pub(super) fn facts(failure: &Failure) -> Vec<(&'static str, Vec<String>)> {
    fn first(items: &[impl ToString], most: usize) -> Vec<String> {
        let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
        items.iter().take(most).map(ToString::to_string).chain(more).collect()
    }
    let mut cause = first(&failure.departures, MOST_DEPARTURES);
    if cause.is_empty() && !failure.trace.is_empty() {
        cause.push(match failure.seed {
            0 => "no delay or fault is needed: the calm run shows it".into(),
            seed => {
                format!("no delay or fault is needed, given the input and entropy of seed {seed}")
            }
        });
    }
    let mut facts = vec![
        ("at", Vec::from_iter(failure.finding.site.clone())),
        ("cause", cause),
        ("effect", failure.effects.clone()),
        ("input", Vec::from_iter(failure.input.clone())),
        ("detail", failure.finding.details.clone()),
        ("also", first(&failure.consequences, MOST_CONSEQUENCES)),
    ];
    facts.retain(|fact| !fact.1.is_empty());
    facts
}

pub(super) fn failure(failure: &Failure, seeds: u64, style: Style) -> String {
    let (mut page, finding) = (Page::new(style), &failure.finding);
    let color = if failure.expected || finding.level == Level::Warning { YELLOW } else { RED };
    page.field(heading(failure), color, &finding.to_string());
    page.field("", color, &frequency(failure, seeds));
    page.text.push('\n');
    for (name, values) in facts(failure) {
        page.list(&format!("  {name}"), &values);
    }
    let lines = diagram(&failure.trace, finding, style.width.saturating_sub(4));
    if finding.level == Level::Error && !lines.is_empty() {
        let _ = writeln!(page.text, "\n    {}\n", lines.join("\n    "));
    }
    page.line("  replay", BOLD, &printable(&failure.replay));
    if let Some(path) = &failure.saved {
        let here = std::env::current_dir().unwrap_or_default();
        let path = path.strip_prefix(here).unwrap_or(path);
        page.line("  saved", BOLD, &printable(&path.display().to_string()));
    }
    page.list("  unsaved", failure.unsaved.as_slice());
    page.text
}

pub(super) fn frequency(failure: &Failure, seeds: u64) -> String {
    let mut text = match failure.count {
        0 if failure.saved.is_some() => "a saved case".to_owned(),
        0 => "found before the first seed".to_owned(),
        count => format!("{count} of {}, first seed {}", counted(seeds, "seed"), failure.seed),
    };
    let (from, to) = (failure.original_departures, failure.departures.len());
    if from > to {
        let _ = write!(text, "; shrunk from {from} delays and faults to {to}");
    }
    if let Some((shown, attempts)) = failure.reproduced {
        let _ = write!(text, "; reproduced {shown} of {attempts}");
    }
    text
}

/// The verdict, what was tested, and what else the user should know.
pub(super) fn overview(summary: &Summary, style: Style) -> String {
    let mut page = Page { text: verdict(summary, style), style };
    page.list("tested", &coverage(summary, style));
    page.list("untried", &untried(summary));
    page.field("excused", BOLD, &excuses(summary));
    for name in summary.exercised.never_held() {
        page.field("WARNING", YELLOW, &format!("sometimes \"{name}\" was reached and never held"));
    }
    for notice in &summary.notices {
        page.field("note", YELLOW, notice);
    }
    for bug in &summary.missing {
        let text =
            format!("the expected bug {bug} did not show; if it is fixed, stop expecting it");
        let (heading, color) =
            if summary.scope.live { ("WARNING", YELLOW) } else { ("FAILED", RED) };
        page.field(heading, color, &text);
    }
    for untested in &summary.untested {
        page.field("FAILED", RED, untested);
    }
    if summary.scope.live {
        page.field("note", YELLOW, "live: a seed replays the faults, not the program's scheduling");
    }
    page.text
}

fn verdict(summary: &Summary, style: Style) -> String {
    let (mut page, mut counts) = (Page::new(style), Vec::from_iter(summary.tested.clone()));
    if summary.seeds > 0 || summary.replayed == 0 {
        counts.push(format!("{}, {} failed", counted(summary.seeds, "seed"), summary.failed));
    }
    if summary.replayed > 0 {
        counts.push(format!("{} replayed", counted(summary.replayed, "saved case")));
    }
    if !summary.warnings.is_empty() {
        counts.push(counted(summary.warnings.len() as u64, "warning"));
    }
    if summary.seeds > 0 && !style.brief {
        counts.push(format!("digest {:016x}", summary.digest));
    }
    if summary.interrupted {
        counts.push("interrupted".to_owned());
    }
    let (heading, color) = match summary.verdict() {
        Verdict::Passed => ("ok", GREEN),
        Verdict::Failed if !summary.interrupted => ("FAILED", RED),
        Verdict::Unsupported if !summary.interrupted => ("STOPPED", RED),
        _ => ("PARTIAL", YELLOW),
    };
    page.field(heading, color, &counts.join("; "));
    page.text
}

fn coverage(summary: &Summary, style: Style) -> Vec<String> {
    let (exercised, mut lines) = (&summary.exercised, Vec::new());
    lines.extend(exercised.groups.map(|groups| groups.to_string()));
    if let Some((tried, total)) = exercised.singles.filter(|_| !style.brief) {
        lines.push(format!("{tried} of the {total} possible delays and faults, each alone"));
    }
    let is_listed = |group: &str| group != SOMETIMES && group != EXCUSED;
    for (group, runs) in exercised.runs.iter().filter(|(group, _)| is_listed(group)) {
        let names: Vec<_> = runs.keys().map(String::as_str).collect();
        lines.push(match names.len() {
            ..=MOST_NAMES => format!("{group}: {}", names.join(", ")),
            count => format!("{count} {group}"),
        });
    }
    if exercised.orders > 1 && !style.brief {
        lines.push(format!("messages arrived in at least {} different orders", exercised.orders));
    }
    lines
}

fn untried(summary: &Summary) -> Vec<String> {
    let line = |(group, names): (_, &BTreeSet<String>)| {
        format!("{group}: {}", Vec::from_iter(names.iter().map(String::as_str)).join(", "))
    };
    summary.exercised.untried.iter().map(line).collect()
}

fn excuses(summary: &Summary) -> String {
    let counts = summary.exercised.excused().into_iter();
    Vec::from_iter(counts.map(|(name, runs)| format!("{name} in {}", counted(runs, "run"))))
        .join(", ")
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&text(self, Style::default()))
    }
}
