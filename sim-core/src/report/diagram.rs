//! A sequence diagram in plain text.

use super::printable;
use super::timeline::{self, Kind, Row, rounded};
use crate::Finding;
use crate::trace::Event;

/// A long diagram shows this many rows from the first departure on, and as many up to the finding.
const ROWS_PER_STRETCH: usize = 24;
const ROWS_OF_CONTEXT: usize = 8;
const ROWS_AFTER_FINDING: usize = 2;
const TIME_WIDTH: usize = 10;
const NARROWEST_LABEL: usize = 30;

/// The lines of the diagram; none if the trace has no messages, notes, logs or outages.
pub(super) fn diagram(trace: &[Event], finding: &Finding, width: usize) -> Vec<String> {
    let mut rows = timeline::rows(trace, Some(finding));
    rows.retain(|row| row.kind != Kind::Turn);
    if rows.iter().all(|row| matches!(row.kind, Kind::Departure | Kind::Finding)) {
        return Vec::new();
    }
    let place = |kind| rows.iter().position(|row| row.kind == kind).unwrap_or(0);
    let (departure, end) = (place(Kind::Departure), place(Kind::Finding));
    let end = end.max(departure) + ROWS_AFTER_FINDING + 1;
    let is_shown = |index: usize| {
        let first = departure.saturating_sub(ROWS_OF_CONTEXT)..departure + ROWS_PER_STRETCH;
        index < end && (first.contains(&index) || index + ROWS_PER_STRETCH >= end)
    };
    let shown = || rows.iter().enumerate().filter(|row| is_shown(row.0));
    let lanes = Lanes::new(timeline::lanes(shown().map(|row| row.1)), width);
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
    fn new(mut nodes: Vec<&'a str>, width: usize) -> Self {
        let spacing = nodes.iter().map(|node| printable(node).len() + 2).fold(9, usize::max);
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
        let (to, mut label) = (row.message.map(|message| &*message.to), printable(&row.label));
        match (column(row.node), to.and_then(column)) {
            (Some(from), Some(to)) if from != to => arrow(&mut cells, from, to, row.kind),
            (Some(own), _) => cells[own] = mark(row.kind),
            (None, _) if row.kind == Kind::Departure => {}
            (None, _) => {
                let to = to.map(|to| format!(" -> {to}")).unwrap_or_default();
                label = format!("{}: {label}", printable(&format!("{}{to}", row.node)));
            }
        }
        let (time, cells) = (rounded(row.at.since_start()), String::from_iter(cells));
        let line = format!("{time:<0$} {cells}{label}", TIME_WIDTH - 1);
        match line.char_indices().nth(width.max(TIME_WIDTH + NARROWEST_LABEL) - 3) {
            Some((cut, _)) if line.len() > cut + 3 => format!("{}...", &line[..cut]),
            _ => line,
        }
    }
}

/// Draws an arrow between two lanes. A message that arrives in a later row is drawn in two halves.
fn arrow(cells: &mut [char], from: usize, to: usize, kind: Kind) {
    let length = from.abs_diff(to) - 1;
    for step in 0..length {
        let is_near = step < length / 2;
        cells[if from < to { from + 1 + step } else { from - 1 - step }] = match kind {
            Kind::Sending if !is_near => continue,
            Kind::Arrival if is_near => continue,
            _ if step + 1 < length => '-',
            _ if from < to => '>',
            _ => '<',
        };
    }
}

fn mark(kind: Kind) -> char {
    match kind {
        Kind::Departure => '!',
        Kind::Outage => '#',
        Kind::Finding => 'x',
        _ => '*',
    }
}
