//! A sequence diagram in plain text.

use std::time::Duration;

use super::printable;
use crate::Finding;
use crate::time::Instant;
use crate::trace::{Event, EventKind};

/// A long diagram shows this many rows from the first departure on, and as many from its end.
const ROWS_PER_STRETCH: usize = 24;
const ROWS_BEFORE_DEPARTURE: usize = 8;
const TIME_WIDTH: usize = 11;
const NARROWEST_LABEL: usize = 30;

struct Row<'a> {
    at: Instant,
    node: &'a str,
    to: Option<&'a str>,
    mark: char,
    label: String,
}

fn row(event: &Event) -> Option<Row<'_>> {
    let (mut to, mut label) = (None, event.kind.to_string());
    let mark = match &event.kind {
        EventKind::Message(message) => {
            (to, label) = (Some(&*message.to), message.label.clone());
            match message.arrived.map(|arrived| arrived - event.at) {
                None => label += " (never arrives)",
                Some(late) if late >= Duration::from_millis(2) => {
                    label += &format!(" (takes {})", rounded(late));
                }
                Some(_) => {}
            }
            '|'
        }
        EventKind::Departure { .. } => '!',
        EventKind::Stall { .. } | EventKind::Crash | EventKind::Restart => '#',
        EventKind::Note { .. } | EventKind::Log { .. } => '*',
        _ => return None,
    };
    Some(Row { at: event.at, node: &event.node, to, mark, label })
}

pub(super) fn rounded(duration: Duration) -> String {
    let unit = if duration < Duration::from_secs(1) { 10_000 } else { 1_000_000 };
    let nanos = crate::time::nanos(duration);
    match nanos - nanos % unit {
        0 => "0".into(),
        nanos @ ..1_000_000 => format!("{}ms", nanos as f64 / 1e6),
        nanos => format!("{:?}", Duration::from_nanos(nanos)),
    }
}

/// The lines of the diagram; none if the trace shows no more than its departures.
pub(super) fn diagram(trace: &[Event], finding: &Finding, width: usize) -> Vec<String> {
    let mut rows: Vec<_> = trace.iter().filter_map(row).collect();
    if rows.iter().all(|row| row.mark == '!') {
        return Vec::new();
    }
    let node = finding.party.as_deref().unwrap_or(rows[0].node);
    let label = format!("{}: {}", finding.rule, finding.message);
    let place = rows.partition_point(|row| row.at <= finding.at);
    rows.insert(place, Row { at: finding.at, node, to: None, mark: 'x', label });

    let departure = rows.iter().position(|row| row.mark == '!').unwrap_or(0);
    let start = departure.saturating_sub(ROWS_BEFORE_DEPARTURE);
    let end = (place + ROWS_BEFORE_DEPARTURE).min(rows.len());
    let is_shown = |index: usize| {
        rows.len() <= 2 * ROWS_PER_STRETCH
            || (start..departure + ROWS_PER_STRETCH).contains(&index)
            || (end.saturating_sub(ROWS_PER_STRETCH)..end).contains(&index)
    };
    let shown = || rows.iter().enumerate().filter(|row| is_shown(row.0));
    let lanes = Lanes::new(shown().map(|row| row.1), width);
    let mut lines = Vec::from_iter(lanes.header());
    let mut next = 0;
    for (index, row) in shown() {
        lines.extend(skipped(index - next));
        lines.push(lanes.draw(row, width));
        next = index + 1;
    }
    lines.extend(skipped(rows.len() - next));
    lines
}

fn skipped(rows: usize) -> Option<String> {
    (rows > 0).then(|| format!("... {}", super::counted(rows as u64, "more event")))
}

/// The nodes from left to right, or none if they do not fit.
struct Lanes<'a> {
    nodes: Vec<&'a str>,
    spacing: usize,
}

impl<'a> Lanes<'a> {
    fn new(rows: impl Iterator<Item = &'a Row<'a>> + Clone, width: usize) -> Self {
        let mut nodes = Vec::new();
        // Those that exchange messages come first, in the order in which they join in.
        let talking = rows.clone().filter_map(|row| Some([row.node, row.to?])).flatten();
        for node in talking.chain(rows.filter(|row| row.mark != '!').map(|row| row.node)) {
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
        let spacing = nodes.iter().map(|node| printable(node).len() + 2).fold(8, usize::max);
        if TIME_WIDTH + spacing * nodes.len() + NARROWEST_LABEL > width {
            nodes.clear();
        }
        Lanes { nodes, spacing }
    }

    fn header(&self) -> Option<String> {
        let names = self.nodes.iter().map(|node| format!("{:1$}", printable(node), self.spacing));
        let header = format!("{:TIME_WIDTH$}{}", "time", names.collect::<String>());
        (!self.nodes.is_empty()).then(|| header.trim_end().to_owned())
    }

    fn draw(&self, row: &Row<'_>, width: usize) -> String {
        let column = |node| Some(self.nodes.iter().position(|it| *it == node)? * self.spacing + 2);
        let mut cells = vec![' '; self.nodes.len() * self.spacing];
        cells.iter_mut().skip(2).step_by(self.spacing).for_each(|cell| *cell = '|');
        let mut label = printable(&row.label);
        match (column(row.node), row.to.and_then(column)) {
            (Some(from), Some(to)) if from != to => {
                cells[from.min(to) + 1..from.max(to)].fill('-');
                if from < to { cells[to - 1] = '>' } else { cells[to + 1] = '<' }
            }
            (Some(own), _) => cells[own] = row.mark,
            (None, _) if row.mark == '!' => {}
            (None, _) => {
                let to = row.to.map(|to| format!(" -> {to}")).unwrap_or_default();
                label = format!("{}: {label}", printable(&format!("{}{to}", row.node)));
            }
        }
        let (time, cells) = (rounded(row.at.since_start()), String::from_iter(cells));
        let line = format!("{time:TIME_WIDTH$}{cells}{label}");
        match line.char_indices().nth(width.max(TIME_WIDTH + NARROWEST_LABEL) - 3) {
            Some((cut, _)) if line.len() > cut + 3 => format!("{}...", &line[..cut]),
            _ => line,
        }
    }
}
