//! Describes how a failing run differs from the nearest passing run.

use std::collections::BTreeMap;

use crate::Failure;
use crate::trace::{Event, EventKind, TracedMessage};

/// One way in which the two runs differ, with the events that show it, by index in each trace.
pub(crate) struct Difference {
    pub(crate) text: String,
    pub(crate) failing: Vec<usize>,
    pub(crate) passing: Vec<usize>,
}

/// Identifies a message across both runs: sender, receiver, label and occurrence number.
type Name<'a> = (&'a str, &'a str, &'a str, usize);

struct Messages<'a>(BTreeMap<Name<'a>, (usize, &'a TracedMessage)>);

impl<'a> Messages<'a> {
    fn new(trace: &'a [Event]) -> Self {
        let (mut all, mut seen) = (BTreeMap::new(), BTreeMap::new());
        for (index, event) in trace.iter().enumerate() {
            if let EventKind::Message(message) = &event.kind {
                let (from, to, label) = (&*event.node, &*message.to, &*message.label);
                let nth = seen.entry((from, to, label)).and_modify(|nth| *nth += 1).or_insert(0);
                all.insert((from, to, label, *nth), (index, message));
            }
        }
        Messages(all)
    }

    /// The earliest message that `wanted` accepts, given its counterpart in `other`.
    fn first(
        &self,
        other: &Self,
        wanted: impl Fn(&TracedMessage, Option<&TracedMessage>) -> bool,
    ) -> Option<(Name<'a>, usize, &'a TracedMessage)> {
        let all = self.0.iter().map(|(name, (index, message))| (*name, *index, *message));
        all.filter(|(name, _, message)| wanted(message, other.0.get(name).map(|it| it.1)))
            .min_by_key(|(_, index, _)| *index)
    }
}

pub(crate) fn contrast(failure: &Failure) -> Vec<Difference> {
    let (failing, passing) = (&failure.trace, &failure.passing_trace);
    if passing.is_empty() {
        return Vec::new();
    }
    let (here, there) = (Messages::new(failing), Messages::new(passing));
    let party = failure.finding.party.as_deref();
    // A message sent after the finding cannot be its cause.
    let added = added(&here, &there).filter(|it| failing[it.failing[0]].at <= failure.finding.at);
    if failure.departures.is_empty() {
        // The passing run has a different input, so only messages that the failing run adds are
        // meaningful.
        return Vec::from_iter(added);
    }
    let differences = [overtaken(&here, &there, party), lost(&here, &there), added];
    let mut differences: Vec<_> = differences.into_iter().flatten().collect();
    if differences.is_empty() {
        // Other kinds of event to compare, the most informative first.
        let selections = [notes, turns_of_users_tasks, input_and_output];
        let unlike = |select| first_unlike(failing, passing, select);
        differences.extend(selections.into_iter().find_map(unlike));
    }
    differences
}

/// Two messages that reach one node in opposite orders in the two runs. Prefers messages to
/// `party`.
fn overtaken(here: &Messages<'_>, there: &Messages<'_>, party: Option<&str>) -> Option<Difference> {
    let mut arrivals: Vec<_> = (here.0.iter())
        .filter_map(|(name, (index, message))| {
            let (other_index, other) = there.0.get(name)?;
            Some((name.1, (message.arrived?, *index), (other.arrived?, *other_index), *name))
        })
        .collect();
    arrivals.sort_unstable();
    let swapped = arrivals.windows(2).filter(|it| it[0].0 == it[1].0 && it[0].2 > it[1].2);
    let [early, late] = swapped.min_by_key(|it| (Some(it[0].0) != party, it[0].1))? else {
        return None;
    };
    let (node, order) = (early.0, one_before_other(early.3, late.3));
    let text = format!("{node} gets {order}; in the passing run it is the other way round");
    Some(Difference {
        text,
        failing: vec![early.1.1, late.1.1],
        passing: vec![early.2.1, late.2.1],
    })
}

/// Says only as much about two messages as tells them apart.
fn one_before_other(early: Name<'_>, late: Name<'_>) -> String {
    let ((from, _, label, nth), (late_from, _, late_label, late_nth)) = (early, late);
    if label != late_label {
        format!("{label} before {late_label}")
    } else if from != late_from {
        format!("{label} from {from} before the one from {late_from}")
    } else {
        format!("{label} number {} before number {}", nth + 1, late_nth + 1)
    }
}

/// The first message that arrives in the passing run, but is not sent or does not arrive in the
/// failing run.
fn lost(here: &Messages<'_>, there: &Messages<'_>) -> Option<Difference> {
    let is_lost = |ours: &TracedMessage, theirs: Option<&TracedMessage>| {
        ours.arrived.is_some() && theirs.is_none_or(|theirs| theirs.arrived.is_none())
    };
    let (name, index, message) = there.first(here, is_lost)?;
    let sent = here.0.get(&name).map(|it| it.0);
    let fate = if sent.is_some() { "never arrives" } else { "is never sent" };
    let text = format!("in the passing run {}; here it {fate}", describe(name, message));
    Some(Difference { text, failing: sent.into_iter().collect(), passing: vec![index] })
}

/// The first message that only the failing run has.
fn added(here: &Messages<'_>, there: &Messages<'_>) -> Option<Difference> {
    let (name, index, message) = here.first(there, |_, theirs| theirs.is_none())?;
    let text = format!("only in the failing run, {}", describe(name, message));
    Some(Difference { text, failing: vec![index], passing: Vec::new() })
}

fn describe((from, to, label, nth): Name<'_>, message: &TracedMessage) -> String {
    let again = if nth > 0 { " again" } else { "" };
    let stream = if message.stream.is_empty() { "" } else { " on the " };
    format!("{from} sends {label} to {to}{again}{stream}{}", message.stream)
}

fn indices(trace: &[Event], counts: impl Fn(&Event) -> bool) -> Vec<usize> {
    (0..trace.len()).filter(|index| counts(&trace[*index])).collect()
}

fn notes(trace: &[Event]) -> Vec<usize> {
    indices(trace, |event| matches!(event.kind, EventKind::Note { .. }))
}

fn input_and_output(trace: &[Event]) -> Vec<usize> {
    indices(trace, |event| matches!(event.kind, EventKind::Io { .. }))
}

fn turns_of_users_tasks(trace: &[Event]) -> Vec<usize> {
    let sites = spawn_sites(trace);
    indices(trace, |event| {
        let site = || sites.get(&(&*event.node, event.task.as_deref()?));
        event.kind == EventKind::Turn && site().is_some_and(|site| !is_in_simulator(site))
    })
}

/// By node and task, where each task was spawned.
fn spawn_sites(trace: &[Event]) -> BTreeMap<(&str, &str), &str> {
    let spawns = trace.iter().filter_map(|event| match &event.kind {
        EventKind::Spawn { child, site } => Some(((&*event.node, &**child), &**site)),
        _ => None,
    });
    spawns.collect()
}

/// Whether `site` is in the source of one of the simulator's crates. Wherever Cargo got them from,
/// their folders lie beside this crate's.
fn is_in_simulator(site: &str) -> bool {
    let beside = file!().rsplit_once("sim-core").map_or("", |(folder, _)| folder);
    site.strip_prefix(beside).is_some_and(|path| path.starts_with("sim-") && path.contains("/src/"))
}

/// The first place where the events that `select` picks differ other than in time.
fn first_unlike(
    failing: &[Event],
    passing: &[Event],
    select: fn(&[Event]) -> Vec<usize>,
) -> Option<Difference> {
    let (here, there) = (select(failing), select(passing));
    let is_alike = |(ours, theirs): &(&usize, &usize)| {
        let (ours, theirs) = (&failing[**ours], &passing[**theirs]);
        (&ours.node, &ours.kind) == (&theirs.node, &theirs.kind)
            && (ours.kind != EventKind::Turn || ours.task == theirs.task)
    };
    let place = here.iter().zip(&there).take_while(is_alike).count();
    let (ours, theirs) = (here.get(place).copied(), there.get(place).copied());
    ours.or(theirs)?;
    let text = format!("here {}; in the passing run {}", act(failing, ours), act(passing, theirs));
    Some(Difference { text, failing: Vec::from_iter(ours), passing: Vec::from_iter(theirs) })
}

fn act(trace: &[Event], index: Option<usize>) -> String {
    let Some(event) = index.map(|index| &trace[index]) else { return "nothing follows".into() };
    let (at, node) = (event.at, &event.node);
    match (&event.kind, &event.task) {
        (EventKind::Turn, Some(task)) => {
            let site = spawn_sites(trace).get(&(&**node, &**task)).copied().unwrap_or("?");
            format!("{node} task {task} ({site}) runs next, at {at:?}")
        }
        (EventKind::Io { text }, _) if text.starts_with(node) => format!("{text} at {at:?}"),
        (EventKind::Io { text }, _) => format!("{node}: {text} at {at:?}"),
        (kind, _) => format!("{node} says \"{kind}\" at {at:?}"),
    }
}
