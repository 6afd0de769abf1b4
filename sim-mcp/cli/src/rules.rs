//! `sim-mcp rules`, and the rule ids that flags and scenario files may name.

use std::fmt::Write;
use std::process::ExitCode;

use sim_core::{Expectation, Level};
use sim_mcp::check::{self, Rule, Source};

use crate::error::{Error, suggestion};
use crate::terminal;

const ALL_WARNINGS: &str = "warnings";
const INDENT: usize = 11;

/// The rules that the simulator judges itself, with their levels and reasons.
const SIMULATOR: &[(&str, Level, &str)] = &[
    ("panic", Level::Error, "No task panics. The panic of a program under test is no-crash."),
    ("assertion", Level::Error, "Every assertion of the test or of --assert holds."),
    ("deadlock", Level::Error, "Until the run ends, some task can go on or some timer is set."),
    ("livelock", Level::Error, "A run ends within its budget of turns, so no task spins."),
    ("fault-unused", Level::Warning, "A scripted fault meets the message that it is aimed at."),
    ("cut-short", Level::Warning, "A workload runs to its end, which an allowed hang prevents."),
    ("wire-unread", Level::Warning, "A client speaks MCP that can be read, and not TLS or HTTP/2."),
    ("api-unmatched", Level::Warning, "The HAR file or OpenAPI document answers each request."),
    (
        "state-not-fresh",
        Level::Warning,
        "A server that is started anew has none of the earlier state, which `serial-order` needs.",
    ),
    (
        "tool-untested",
        Level::Warning,
        "Every tool of a surveyed server is called, and succeeds at least once. It is an error for a \
         tool that was asked for by name.",
    ),
    (
        "test-passes",
        Level::Error,
        "Under `check test`, each test passes however it is stalled. The method is `exit` if it \
         fails, and `hang` if it never ends.",
    ),
    (
        "outside-host",
        Level::Warning,
        "A program reaches only simulated hosts. Others are refused, so the code \
         that needs them is not tested.",
    ),
    (
        "outside-program",
        Level::Warning,
        "The children of a Python or Node program are Python or Node programs too. Any other runs \
         for real, takes no virtual time and meets no fault.",
    ),
    (
        "nondeterminism",
        Level::Unsupported,
        "A seed gives the same run every time. The usual causes of a difference are a file that \
         one run leaves for the next, a real clock and real entropy.",
    ),
    (
        "unsupported",
        Level::Unsupported,
        "A program does only what can be simulated. The finding names what it did instead.",
    ),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The rule to explain
    #[arg(value_name = "ID")]
    id: Option<String>,
}

struct Entry {
    id: &'static str,
    level: Level,
    reason: &'static str,
    /// `None` for one of the simulator's.
    rule: Option<&'static Rule>,
}

fn entries() -> impl Iterator<Item = Entry> {
    let checked = check::rules().map(|rule| (rule.id, rule.level, rule.reason, Some(rule)));
    let own = SIMULATOR.iter().map(|&(id, level, reason)| (id, level, reason, None));
    checked.chain(own).map(|(id, level, reason, rule)| Entry { id, level, reason, rule })
}

fn find(id: &str) -> Result<Entry, String> {
    entries().find(|entry| entry.id == id).ok_or_else(|| {
        let hint = suggestion(id, entries().map(|entry| entry.id));
        format!("there is no rule {id:?} (`sim-mcp rules` lists them){hint}")
    })
}

/// Accepts the id of a rule that can be allowed or denied.
pub(crate) fn adjustable(id: &str) -> Result<String, String> {
    match find(id)? {
        Entry { rule: Some(_), .. } | Entry { level: Level::Warning, .. } => Ok(id.to_owned()),
        _ => Err(format!("{id} ends a run early, so it can be neither allowed nor denied")),
    }
}

/// Accepts what [`adjustable`] does, and "warnings".
pub(crate) fn deniable(id: &str) -> Result<String, String> {
    if id == ALL_WARNINGS { Ok(id.to_owned()) } else { adjustable(id) }
}

/// Parses an expected bug, and checks that its rule exists and can be expected.
pub(crate) fn expectation(text: &str) -> Result<Expectation, String> {
    let expectation = text.parse::<Expectation>().map_err(|error| error.to_string())?;
    match find(expectation.rule())? {
        Entry { id, level: Level::Unsupported, .. } => {
            Err(format!("{id} means that nothing was proved, so it cannot be expected"))
        }
        _ => Ok(expectation),
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let width = terminal::style().width;
    terminal::print(&match &arguments.id {
        Some(id) => explain(&find(id).map_err(Error::input)?, width),
        None => list(width),
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Entry {
    fn level(&self) -> &'static str {
        match self.level {
            _ if self.rule.is_some_and(|rule| rule.impossible().is_some()) => "unjudged",
            Level::Warning => "warning",
            Level::Error => "error",
            _ => "stops",
        }
    }
}

fn list(width: usize) -> String {
    let longest = entries().map(|entry| entry.id.len()).max().unwrap_or_default();
    let rows = entries().map(|entry| {
        row(&format!("{:longest$}  {:10}", entry.id, entry.level()), entry.reason, width)
    });
    rows.collect()
}

fn explain(entry: &Entry, width: usize) -> String {
    let mut facts = vec![("level", entry.level().to_owned())];
    if let Some(rule) = entry.rule {
        let (first, last) = (rule.revisions.start(), rule.revisions.end());
        let revisions =
            if first == last { first.to_string() } else { format!("{first} to {last}") };
        let source = match rule.source {
            Source::Spec(_) => format!("the specification, {}", rule.pages().join(", later ")),
            Source::Hygiene => "hygiene: what a careful implementation does".to_owned(),
            _ => "the outcome that users see".to_owned(),
        };
        let party = format!("{:?}", rule.party).to_lowercase();
        facts.extend([("party", party), ("revisions", revisions), ("source", source)]);
        facts.extend(rule.impossible().map(|reason| ("unjudged", reason.to_owned())));
    }
    let facts = facts.iter().map(|(name, value)| row(&format!("{name:INDENT$}"), value, width));
    format!("{}\n\n{}\n{}", entry.id, row("", entry.reason, width), facts.collect::<String>())
}

/// The page `docs/rules.md`.
#[cfg(test)]
pub(crate) fn reference() -> String {
    let head = "# Rules\n\nThis page is generated from the rules. `sim-mcp rules ID` adds a rule's revisions \
                and its page of the specification.\n\n| Rule | Level | What must hold |\n|---|---|---|\n";
    let row = |entry: Entry| {
        let reason = entry.reason.replace('|', "\\|");
        format!("| `{}` | {} | {reason} |\n", entry.id, entry.level())
    };
    head.to_owned() + &String::from_iter(entries().map(row))
}

/// `head` followed by `text`, which is wrapped to `width` with a hanging indent.
fn row(head: &str, text: &str, width: usize) -> String {
    let (mut row, mut used) = (head.to_owned(), 0);
    for word in text.split(' ') {
        if used > 0 && head.len() + used + word.len() > width {
            let _ = write!(row, "\n{:1$}", "", head.len());
            used = 0;
        }
        row.extend([if used > 0 { " " } else { "" }, word]);
        used += word.len() + 1;
    }
    row + "\n"
}
