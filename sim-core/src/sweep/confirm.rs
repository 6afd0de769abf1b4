//! Explains two runs that should have been the same.

use crate::trace::{Event, EventKind};
use crate::{Finding, Level, Outcome};

const USUAL_CAUSES: &str = "usual causes: a static or a file that one run leaves for the next; \
    the real clock or entropy; hash-map order; addresses; a thread. #[sim_tokio::test] controls \
    all but files";

/// Both runs must have been recorded.
pub(super) fn nondeterminism(first: &Outcome, second: &Outcome) -> Finding {
    let message = format!("two runs of seed {} differ", first.seed);
    let mut finding = Finding::new(Level::Unsupported, "nondeterminism", message);
    let (ours, theirs) = (events(first), events(second));
    let place = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at));
    match place {
        Some(place) => {
            let show = |events: &[&Event]| {
                events.get(place).map_or_else(|| "the run has ended".into(), ToString::to_string)
            };
            finding.at = ours.get(place).or(theirs.get(place)).map_or(finding.at, |event| event.at);
            finding.message += &format!(", first at event {}", place + 1);
            finding.details.push(format!("one run:   {}", show(&ours)));
            finding.details.push(format!("the other: {}", show(&theirs)));
        }
        None => finding.message += ", though not in any event that was recorded",
    }
    for error in [first, second].into_iter().filter_map(Outcome::primary).take(1) {
        finding.details.push(format!("a run failed with {error}"));
    }
    finding.with_detail(USUAL_CAUSES)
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
