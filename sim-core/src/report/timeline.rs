//! The rows of a sequence diagram, which the terminal and the page both draw.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::Finding;
use crate::time::{Instant, nanos};
use crate::trace::{Event, EventKind, TracedMessage};

/// A message that takes this long gets a second row, where it arrives.
const LATE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// A message that arrives before anything else of note happens.
    Message,
    /// A message that arrives in a later row, or never.
    Sending,
    Arrival,
    Departure,
    /// A stall, a crash or a restart.
    Outage,
    Note,
    Log,
    /// A task's turn, shown only if a run has nothing better to show.
    Turn,
    Finding,
}

pub(super) struct Row<'a> {
    pub(super) at: Instant,
    pub(super) kind: Kind,
    pub(super) node: &'a str,
    pub(super) label: String,
    pub(super) message: Option<&'a TracedMessage>,
    /// The index of its event in the trace.
    pub(super) event: Option<usize>,
}

pub(super) fn rows<'a>(trace: &'a [Event], finding: Option<&'a Finding>) -> Vec<Row<'a>> {
    let has_messages = trace.iter().any(|event| matches!(event.kind, EventKind::Message(_)));
    let overtaken = overtaken(trace);
    let (mut rows, mut arrivals) = (Vec::new(), Vec::new());
    for (index, event) in trace.iter().enumerate() {
        let row = |at, kind, label, message| Row {
            at,
            kind,
            node: &event.node,
            label,
            message,
            event: Some(index),
        };
        let kind = match &event.kind {
            EventKind::Message(message) => {
                let label = &message.label;
                let (kind, label) = match message.arrived {
                    None => (Kind::Sending, format!("{label} (never arrives)")),
                    Some(at) if at - event.at >= LATE || overtaken[index] => {
                        let arrives = format!("{label} arrives after {}", rounded(at - event.at));
                        arrivals.push(row(at, Kind::Arrival, arrives, Some(message)));
                        (Kind::Sending, label.clone())
                    }
                    Some(_) => (Kind::Message, label.clone()),
                };
                rows.push(row(event.at, kind, label, Some(message)));
                continue;
            }
            EventKind::Departure { .. } => Kind::Departure,
            EventKind::Stall { .. } | EventKind::Crash | EventKind::Restart => Kind::Outage,
            EventKind::Note { .. } => Kind::Note,
            EventKind::Log { .. } => Kind::Log,
            EventKind::Turn if !has_messages => {
                let task = event.task.as_deref().unwrap_or_default();
                rows.push(row(event.at, Kind::Turn, format!("task {task} runs"), None));
                continue;
            }
            _ => continue,
        };
        rows.push(row(event.at, kind, event.kind.to_string(), None));
    }
    // Arrivals go first, so that the stable sort puts them before replies sent at the same instant.
    arrivals.append(&mut rows);
    arrivals.extend(finding.map(|finding| Row {
        at: finding.at,
        kind: Kind::Finding,
        node: finding.party.as_deref().unwrap_or("main"),
        label: format!("{}: {}", finding.rule, finding.message),
        message: None,
        event: None,
    }));
    arrivals.sort_by_key(|row| row.at);
    arrivals
}

/// For each event, whether it is a message that arrives after a later one to the same node.
fn overtaken(trace: &[Event]) -> Vec<bool> {
    let (mut overtaken, mut earliest) = (vec![false; trace.len()], BTreeMap::new());
    for (index, event) in trace.iter().enumerate().rev() {
        if let EventKind::Message(TracedMessage { to, arrived: Some(arrived), .. }) = &event.kind {
            let earliest = earliest.entry(to).or_insert(*arrived);
            overtaken[index] = *earliest < *arrived;
            *earliest = (*earliest).min(*arrived);
        }
    }
    overtaken
}

/// The nodes from left to right: first those that exchange messages, as they join in.
pub(super) fn lanes<'a, 'b: 'a>(rows: impl Iterator<Item = &'a Row<'b>> + Clone) -> Vec<&'b str> {
    let talking = rows.clone().filter_map(|row| Some([row.node, &*row.message?.to])).flatten();
    let others = rows.filter(|row| row.kind != Kind::Departure).map(|row| row.node);
    let mut seen = std::collections::BTreeSet::new();
    talking.chain(others).filter(|node| seen.insert(*node)).collect()
}

/// Formats a time, rounded down to 10 microseconds below one second and to a millisecond above.
pub(super) fn rounded(duration: Duration) -> String {
    let unit = if duration < Duration::from_secs(1) { 10_000 } else { 1_000_000 };
    match nanos(duration) - nanos(duration) % unit {
        nanos @ ..1_000_000 => format!("{}ms", nanos as f64 / 1e6),
        nanos => format!("{:?}", Duration::from_nanos(nanos)),
    }
}
