//! Writes the finding for a race that no serial order explains.

use sim_core::{Finding, Level};

use super::compare::{Comparison, Difference, Trial};
use super::{Event, Race};
use crate::fields;
use crate::wire::shorten;
use crate::workload::Action;

/// Longer lines would be wrapped, and the time line with them.
const SHOWN_BYTES: usize = 64;
const SHOWN_ORDERS: usize = 4;

/// Why no serial order explains a race.
#[derive(Clone, Copy)]
pub(super) enum Flaw {
    LostUpdate,
    /// A warning, since a server need not promise that two copies of it can share its files.
    LostBetweenProcesses,
    TornState,
    AcknowledgedWriteLost,
    OddFailure,
    LateTotal,
}

/// The letter by which a call is known.
pub(super) fn label(race: &Race, event: usize) -> String {
    let earlier = race.events[..event].iter().filter(|it| it.call().is_some()).count();
    ('A'..='Z').nth(earlier).map_or(format!("#{earlier}"), String::from)
}

pub(super) fn finding(
    race: &Race,
    comparison: &Comparison<'_>,
    trials: &[Trial],
    flaw: Flaw,
) -> Finding {
    let differences: Vec<_> =
        trials.iter().filter_map(|it| Some((it, comparison.difference(it)?))).collect();
    let mut finding = Finding::error(race.rule(), headline(race, flaw)).with_method("tools/call");
    if !matches!(flaw, Flaw::LostUpdate | Flaw::TornState) {
        finding.level = Level::Warning;
    }
    finding.details.push("the calls on a time line:".into());
    finding.details.extend(race.events.iter().enumerate().flat_map(|(index, event)| {
        let is_shown = !event.is_read || differences.iter().any(|(_, it)| it.event == index);
        if is_shown { time_line(race, index) } else { Vec::new() }
    }));
    finding.details.push("one at a time, on a fresh server:".into());
    let orders = differences.iter().take(SHOWN_ORDERS);
    finding.details.extend(orders.flat_map(|(trial, it)| serial_order(race, trial, it)));
    finding
}

fn headline(race: &Race, flaw: Flaw) -> String {
    let is_racing = |event: &&Event| race.events.iter().any(|other| other.overlaps(event));
    let writes = race.events.iter().filter(|event| event.is_write());
    let mut tools: Vec<_> = writes.clone().filter(is_racing).filter_map(Event::call).collect();
    if tools.is_empty() {
        tools.extend(writes.filter_map(Event::call).next_back());
    }
    let mut tools: Vec<_> = tools.iter().map(|call| format!("{:?}", call.tool)).collect();
    let mut named = std::collections::BTreeSet::new();
    tools.retain(|tool| named.insert(tool.clone()));
    let tools = tools.join(" and ");
    match flaw {
        Flaw::LostUpdate => format!("no serial order of the calls of {tools} gives their results"),
        Flaw::LostBetweenProcesses => {
            format!("two copies of the server that share files lose a call of {tools}")
        }
        Flaw::TornState => format!("a kill during {tools} left a torn file, with neither state"),
        Flaw::AcknowledgedWriteLost => format!("a kill undid an acknowledged call of {tools}"),
        Flaw::OddFailure => format!("{tools} failed as in no serial order, and not as busy"),
        Flaw::LateTotal => format!("the state is right, but {tools} gave a number out of turn"),
    }
}

/// A bar for the event, with a column for each start and end of an event, and then its result.
fn time_line(race: &Race, index: usize) -> Vec<String> {
    let event = &race.events[index];
    let first_read = race.events.iter().filter(|it| it.is_read).map(|it| it.span.start).min();
    let shown = race.events.iter().filter(|it| !it.is_read || Some(it.span.start) == first_read);
    let mut moments: Vec<_> = shown.flat_map(|it| [it.span.start, it.span.end]).collect();
    moments.sort();
    let column = |moment| moments.partition_point(|it| *it < moment).min(moments.len() - 1);
    let (start, end) = (column(event.span.start), column(event.span.end));
    let bar = format!("{}{}", "..".repeat(start), "==".repeat(end - start + 1));
    let bar = format!("{bar:.<width$}", width = moments.len() * 2);
    let Some(call) = event.call() else {
        let what = match event.action {
            Action::Settle => "the faults end, and a minute passes",
            Action::Restart => "the server is stopped and started",
            Action::Kill => "the server is killed, and started again",
            _ => return Vec::new(),
        };
        return vec![format!("    {} {what}", bar.replace('=', "|"))];
    };
    let client =
        if race.clients > 1 { format!(" by client {}", event.client) } else { String::new() };
    let result = event.result.as_ref().map(|it| excerpt(&fields::content(it).to_string()));
    let arguments = excerpt(&event.arguments.to_string());
    vec![
        format!("  {} {bar} {} {arguments}{client}", label(race, index), call.tool),
        format!("    {} -> {}", " ".repeat(bar.len()), result.as_deref().unwrap_or("no result")),
    ]
}

fn serial_order(race: &Race, trial: &Trial, difference: &Difference) -> [String; 3] {
    let writes = trial.slots.iter().filter(|slot| race.events[slot.event].is_write());
    let order = Vec::from_iter(writes.map(|slot| label(race, slot.event))).join(", ");
    let Difference { event, place, raced, serial } = difference;
    let place = Some(place.trim_start_matches(['.', ' '])).filter(|place| !place.is_empty());
    let (read, place) = (label(race, *event), excerpt(place.unwrap_or("its text")));
    [
        format!("  after {order}, for {place}"),
        format!("    {read} returns: {}", marked(serial, raced)),
        format!("    {:>width$}: {}", "but here", marked(raced, serial), width = read.len() + 8),
    ]
}

/// The values, with those that `others` lacks in `>> <<`.
fn marked(values: &[String], others: &[String]) -> String {
    let mut others = others.to_vec();
    let mut mark = |value: &String| match others.iter().position(|other| other == value) {
        Some(index) => others.swap_remove(index),
        None => format!(">>{value}<<"),
    };
    match values {
        [] => "nothing".into(),
        _ => excerpt(&Vec::from_iter(values.iter().map(&mut mark)).join(", ")),
    }
}

fn excerpt(text: &str) -> String {
    let start = shorten(text, SHOWN_BYTES);
    format!("{start}{}", if start.len() < text.len() { "…" } else { "" })
}
