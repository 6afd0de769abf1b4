//! Learns from serial runs which facts show the state, and compares a race with an order on those.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::facts::{self, FAILED, Facts, Ids, OUTCOME};
use super::orders::Slot;
use super::{Event, Race, explain};
use crate::fields;

/// One serial order, with the facts of its first run.
pub(super) struct Trial {
    pub slots: Vec<Slot>,
    facts: BTreeMap<usize, Facts>,
    runs: usize,
}

impl Trial {
    pub(super) fn new(slots: Vec<Slot>) -> Trial {
        Trial { slots, facts: BTreeMap::new(), runs: 0 }
    }
}

/// The first place at which a race and an order disagree.
pub(super) struct Difference {
    pub event: usize,
    pub place: String,
    pub raced: Vec<String>,
    pub serial: Vec<String>,
}

/// What the serial runs have shown of one place in one tool's results.
#[derive(Default)]
struct Place {
    values: BTreeSet<String>,
    counts: BTreeSet<usize>,
    /// How many results had it.
    results: usize,
    /// Runs of the same order gave other values, or another number of them.
    values_vary: bool,
    count_varies: bool,
}

/// What the serial runs have shown of one tool's successful results.
#[derive(Default)]
struct Tool {
    places: BTreeMap<String, Place>,
    results: usize,
    /// Runs of the same order disagreed on whether it fails.
    outcome_varies: bool,
}

impl Tool {
    /// A value that is the same in every serial result, such as a count of retries, is no state.
    fn compares_values(&self, place: &Place) -> bool {
        !place.values_vary && place.values.len() > 1
    }

    fn compares_count(&self, place: &Place) -> bool {
        !place.count_varies && (place.counts.len() > 1 || place.results < self.results)
    }
}

/// The baseline run returned the text of a write that it never made, so the server keeps state
/// between starts.
pub(super) struct NotFresh;

pub(super) struct Comparison<'a> {
    race: &'a Race,
    raced: BTreeMap<usize, Facts>,
    baseline: Trial,
    tools: BTreeMap<&'a str, Tool>,
    /// The facts of each event, in the first run of each order.
    seen: BTreeMap<usize, Vec<Facts>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(race: &'a Race, baseline: Vec<Slot>) -> Self {
        let results = race.events.iter().enumerate();
        let raced = facts_of(race, results.filter_map(|(at, it)| Some((at, it.result.as_ref()?))));
        Comparison {
            race,
            raced,
            baseline: Trial::new(baseline),
            tools: BTreeMap::new(),
            seen: BTreeMap::new(),
        }
    }

    pub(super) fn baseline_slots(&self) -> &[Slot] {
        &self.baseline.slots
    }

    pub(super) fn baseline_repeats(&self) -> usize {
        self.baseline.runs
    }

    pub(super) fn learn_baseline(&mut self, answers: &[Value]) -> Result<(), NotFresh> {
        let mut baseline = std::mem::replace(&mut self.baseline, Trial::new(Vec::new()));
        self.learn(&mut baseline, answers);
        self.baseline = baseline;
        let is_made = |index| self.baseline.slots.iter().any(|slot| slot.event == index);
        let omitted = self.race.events.iter().enumerate().filter(|(index, _)| !is_made(*index));
        let texts = omitted.filter_map(|(_, it)| it.call()).filter(|call| call.value > 0);
        let mut texts = texts.map(|call| fields::value_text(call.key, call.value));
        let shown = Value::from(answers).to_string();
        if shown.contains("nonce-survey-") || texts.any(|text| shown.contains(&text)) {
            return Err(NotFresh);
        }
        Ok(())
    }

    /// Takes in one run of `trial`.
    pub(super) fn learn(&mut self, trial: &mut Trial, answers: &[Value]) {
        let answers = trial.slots.iter().zip(answers).filter(|(slot, _)| slot.is_compared);
        let run = facts_of(self.race, answers.map(|(slot, answer)| (slot.event, answer)));
        for (event, facts) in &run {
            let tool = self.tools.entry(tool_of(&self.race.events[*event])).or_default();
            match trial.facts.get(event) {
                Some(first) => note_variation(tool, first, facts),
                None => {
                    note_values(tool, facts);
                    self.seen.entry(*event).or_default().push(facts.clone());
                }
            }
        }
        if trial.runs == 0 {
            trial.facts = run;
        }
        trial.runs += 1;
    }

    pub(super) fn is_identical(&self, trial: &Trial) -> bool {
        trial.facts.iter().all(|(event, facts)| self.raced.get(event) == Some(facts))
    }

    fn all_differences(&self, trial: &Trial) -> impl Iterator<Item = Difference> {
        let raced =
            trial.facts.iter().filter_map(|(at, serial)| Some((*at, self.raced.get(at)?, serial)));
        raced.flat_map(|(event, raced, serial)| self.differences(event, raced, serial))
    }

    /// Whether only numbers in the results of overlapping calls differ. A call may be atomic, and
    /// report a total that it reads afterwards.
    pub(super) fn differs_only_in_totals(&self, trial: &Trial) -> bool {
        self.all_differences(trial).all(|it| {
            let event = &self.race.events[it.event];
            self.race.events.iter().any(|other| other.overlaps(event))
                && it.raced.len() == it.serial.len()
                && it.raced.iter().all(|value| value.parse::<f64>().is_ok())
        })
    }

    /// Whether a write that worked in the race fails in every serial run, as if it had been made.
    pub(super) fn is_used_up(&self) -> bool {
        self.raced.iter().any(|(event, facts)| {
            let (event, never_works) = (&self.race.events[*event], |it: &Tool| it.results == 0);
            event.is_write()
                && !has_failed(facts)
                && self.tools.get(tool_of(event)).is_some_and(never_works)
        })
    }

    /// The difference to report. It prefers reads, then places that hold text which we wrote, then
    /// short values, since those are the easiest to understand.
    pub(super) fn difference(&self, trial: &Trial) -> Option<Difference> {
        let all = self.all_differences(trial);
        all.min_by_key(|it| {
            let is_ours = it.raced.iter().chain(&it.serial).any(|value| fields::is_our_text(value));
            let length: usize = it.serial.iter().map(String::len).sum();
            (!self.race.events[it.event].is_read, !is_ours, length)
        })
    }

    fn differences(&self, event: usize, raced: &Facts, serial: &Facts) -> Vec<Difference> {
        let tool = &self.tools[tool_of(&self.race.events[event])];
        let at = |place: &str| Difference {
            event,
            place: place.into(),
            raced: values(raced, place).to_vec(),
            serial: values(serial, place).to_vec(),
        };
        if has_failed(raced) || has_failed(serial) {
            let differs = has_failed(raced) != has_failed(serial) && !tool.outcome_varies;
            return Vec::from_iter(differs.then(|| at(OUTCOME)));
        }
        let places = tool.places.iter().filter(|(name, place)| {
            let (raced, serial) = (values(raced, name), values(serial, name));
            (tool.compares_values(place) && raced != serial)
                || (tool.compares_count(place) && raced.len() != serial.len())
        });
        places.map(|(name, _)| at(name)).collect()
    }

    /// Whether any call's result depends on which writes came before it.
    pub(super) fn shows_state(&self) -> bool {
        self.seen.iter().any(|(event, all)| {
            all.iter().any(|it| !self.differences(*event, &all[0], it).is_empty())
        })
    }
}

fn note_values(tool: &mut Tool, facts: &Facts) {
    if has_failed(facts) {
        return;
    }
    tool.results += 1;
    for (name, values) in facts {
        let place = tool.places.entry(name.clone()).or_default();
        place.values.extend(values.iter().cloned());
        place.counts.insert(values.len());
        place.results += 1;
    }
}

fn note_variation(tool: &mut Tool, first: &Facts, again: &Facts) {
    tool.outcome_varies |= has_failed(first) != has_failed(again);
    if has_failed(first) || has_failed(again) {
        return;
    }
    for name in first.keys().chain(again.keys()) {
        let place = tool.places.entry(name.clone()).or_default();
        let (first, again) = (values(first, name), values(again, name));
        place.values_vary |= first != again;
        place.count_varies |= first.len() != again.len();
    }
}

/// The facts of each event's result in one run.
fn facts_of<'v>(
    race: &Race,
    results: impl Iterator<Item = (usize, &'v Value)>,
) -> BTreeMap<usize, Facts> {
    // An id that a run returned and the race did not is unknown in both.
    let results: BTreeMap<_, _> =
        results.filter(|(at, _)| race.events[*at].result.is_some()).collect();
    let mut ids = Ids::default();
    for (event, result) in results.iter().filter(|(at, _)| race.events[**at].is_write()) {
        ids.add(result, &explain::label(race, *event));
    }
    results.into_iter().map(|(event, result)| (event, facts::of(result, &ids))).collect()
}

fn tool_of(event: &Event) -> &str {
    event.call().map_or("", |call| &call.tool)
}

fn values<'f>(facts: &'f Facts, place: &str) -> &'f [String] {
    facts.get(place).map_or(&[], Vec::as_slice)
}

fn has_failed(facts: &Facts) -> bool {
    values(facts, OUTCOME) == [FAILED]
}
