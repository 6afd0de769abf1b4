//! Checks that runs repeat, and explains two runs that should have been the same.

use super::runner::Runner;
use crate::case::{Input, Request};
use crate::trace::{Event, EventKind, TracedMessage};
use crate::{Finding, Level, Outcome};

const RULE: &str = "nondeterminism";
const USUAL_CAUSES: &str = "usual causes: a static or a file that one run leaves for the next; \
    the real clock or entropy; hash-map order; addresses; a thread. #[sim_tokio::test] controls \
    all but files";
/// How many characters are shown before the first one that differs, and how many from there on.
const CONTEXT: usize = 45;

/// Makes the calm run twice, and lets `runner` survey it. Returns the recorded run, or as the
/// error, the same with the finding that says how the second run differed.
pub(super) fn calm_run(runner: &mut Runner<'_>) -> Result<Box<Outcome>, Box<Outcome>> {
    let calm = Request::calm(0, Input::drawn(0), runner.sweep.step_limit);
    let calm = Request { record: true, ..calm };
    let mut first = Box::new(runner.run(&Request { census: true, ..calm.clone() }));
    runner.learn_calm(&mut first);
    let is_unsupported = first.primary().is_some_and(|it| it.level == Level::Unsupported);
    if is_unsupported || runner.sweep.is_interrupted() {
        return Ok(first);
    }
    let second = runner.run(&calm);
    // An interruption may be what changed the second run.
    if second.digest == first.digest || runner.sweep.is_interrupted() {
        return Ok(first);
    }
    first.findings = vec![nondeterminism(&first, &second)];
    Err(first)
}

/// Both runs must have been recorded.
pub(super) fn nondeterminism(first: &Outcome, second: &Outcome) -> Finding {
    let message = format!("two runs of seed {} differ", first.seed);
    let mut finding = Finding::new(Level::Unsupported, RULE, message);
    let (ours, theirs) = (events(first), events(second));
    let place = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at));
    if let Some(place) = place {
        finding.message += &format!(", first at event {}", place + 1);
        describe(
            &mut finding,
            [first, second],
            [ours.get(place), theirs.get(place)].map(|it| it.copied()),
        );
    } else {
        finding.message += ", though not in any event that was recorded";
    }
    if let Some(error) = first.primary().or(second.primary()) {
        finding.details.push(format!("a run failed with {error}"));
    }
    let mut hints = first.hints.clone();
    hints.extend(second.hints.iter().filter(|hint| !first.hints.contains(hint)).cloned());
    if hints.is_empty() {
        hints.push(USUAL_CAUSES.to_owned());
    }
    finding.details.extend(hints);
    finding
}

/// The events that stand for what is in the digest.
fn events(outcome: &Outcome) -> Vec<&Event> {
    let counts = |event: &&Event| {
        !matches!(event.kind, EventKind::Log { .. } | EventKind::Message(_))
            // Annotations are added when the run is over, and carry its last digest.
            && (event.task.is_some() || !matches!(event.kind, EventKind::Note { .. }))
    };
    outcome.trace.iter().filter(counts).collect()
}

/// Shows the first pair of `events` that differ: their bytes if those differ, or else their text.
fn describe(finding: &mut Finding, runs: [&Outcome; 2], events: [Option<&Event>; 2]) {
    let Some(event) = events[0].or(events[1]) else { return };
    finding.at = event.at;
    let payload = |run: usize| runs[run].payloads.get(&events[run]?.digest);
    let texts = match (payload(0), payload(1)) {
        (Some(ours), Some(theirs)) if ours != theirs => {
            finding.party = Some(event.node.clone());
            finding.message += &match changed_message(runs, &event.node) {
                Some(message) => format!(": {} sends other bytes in {message}", event.node),
                None => format!(": {} writes other bytes at {:?}", event.node, event.at),
            };
            around_difference(ours, theirs)
        }
        _ => {
            if let Some(message) = latest_message(runs[0], event) {
                finding.message += &format!(", after {} got {message}", event.node);
            }
            let line = |it: Option<&Event>| it.map_or("the run has ended".into(), Event::to_string);
            let lines = events.map(line);
            let is_long = lines.iter().any(|line| line.len() > 4 * CONTEXT);
            if is_long { around_difference(&lines[0], &lines[1]) } else { lines }
        }
    };
    finding.details.push(format!("one run:   {}", texts[0]));
    finding.details.push(format!("the other: {}", texts[1]));
}

/// The part of each text in which they first differ, on one line.
fn around_difference(ours: &str, theirs: &str) -> [String; 2] {
    let shared = ours.chars().zip(theirs.chars()).take_while(|(ours, theirs)| ours == theirs);
    let skipped = shared.count().saturating_sub(CONTEXT);
    [ours, theirs].map(|text| {
        let mut rest = text.chars().skip(skipped);
        let shown: String = rest.by_ref().take(2 * CONTEXT).collect();
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        let shown = crate::report::printable(&shown);
        format!("{}{shown}{}", dots(skipped > 0), dots(rest.next().is_some()))
    })
}

fn messages(run: &Outcome) -> impl Iterator<Item = (&Event, &TracedMessage)> {
    run.trace.iter().filter_map(|event| match &event.kind {
        EventKind::Message(message) => Some((event, message)),
        _ => None,
    })
}

/// The name of the first message from `node` whose content differs between the runs.
fn changed_message(runs: [&Outcome; 2], node: &str) -> Option<String> {
    let sent = |run| messages(run).filter(|(event, _)| event.node == node).map(|it| it.1);
    let (changed, _) = sent(runs[0])
        .zip(sent(runs[1]))
        .find(|(ours, theirs)| (&ours.body, &ours.headers) != (&theirs.body, &theirs.headers))?;
    Some(name(runs[0], changed))
}

/// The name of the last message that reached the node of `event` before that event.
fn latest_message(run: &Outcome, event: &Event) -> Option<String> {
    let received = messages(run).map(|it| it.1).filter(|message| {
        message.to == event.node && message.arrived.is_some_and(|arrived| arrived <= event.at)
    });
    Some(name(run, received.max_by_key(|message| message.arrived)?))
}

/// A message's label, with that of the request it belongs to, since only a request names its tool.
fn name(run: &Outcome, message: &TracedMessage) -> String {
    let mut related = messages(run).map(|it| it.1).filter(|it| it.request == message.request);
    match related.next().filter(|it| it.request.is_some() && it.label != message.label) {
        Some(request) => format!("\"{}\", for \"{}\"", message.label, request.label),
        None => format!("\"{}\"", message.label),
    }
}
