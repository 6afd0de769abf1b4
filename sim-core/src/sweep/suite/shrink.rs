//! Finds the fewest departures, and the shortest delay, that break a test.

use std::time::{Duration, Instant};

use super::batch::Batch;
use super::plans::{MILLISECOND, Plans};
use super::test::Test;
use super::{Checking, Suite};
use crate::case::Plan;
use crate::choice::{Amount, Departure};

/// At how many other places a shorter delay is tried.
const MOST_OTHER_PLACES: usize = 3;
/// How many runs may be spent on removing departures.
const MOST_REMOVALS: usize = 20;

pub(super) struct Shrinker<'a, S> {
    pub(super) checking: &'a Checking<'a, S>,
    pub(super) test: &'a Test,
    pub(super) plans: &'a Plans,
    pub(super) seed: u64,
    pub(super) deadline: Option<Instant>,
}

impl<S: Suite> Shrinker<'_, S> {
    pub(super) fn shrink(&self, script: Vec<Departure>) -> Vec<Departure> {
        // The seed's entropy may be all that it takes.
        if script.is_empty() || self.fails(&[]) {
            return Vec::new();
        }
        let mut script = self.remove_needless(script);
        for index in 0..script.len() {
            self.shorten(&mut script, index);
        }
        for other in self.other_places(&script) {
            let Some(shorter) = milliseconds(&script[0]).map(|it| it.saturating_sub(1)) else {
                break;
            };
            let mut candidate = vec![with_milliseconds(other, shorter)];
            if shorter > 0 && self.fails(&candidate) {
                self.shorten(&mut candidate, 0);
                script = candidate;
            }
        }
        script
    }

    /// After the deadline nothing more fails, which ends every search.
    fn fails(&self, script: &[Departure]) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_late || self.checking.sweep.is_interrupted() {
            return false;
        }
        let batch = Batch { usual: Plan::scripted(script.to_vec()), ..self.test.alone(self.seed) };
        self.checking.run_alone(&batch).0.is_some_and(|attempt| attempt.failure().is_some())
    }

    /// Removes ever smaller stretches of the script.
    fn remove_needless(&self, mut script: Vec<Departure>) -> Vec<Departure> {
        let (mut length, mut start) = (script.len().div_ceil(2), 0);
        for _ in 0..MOST_REMOVALS {
            if start >= script.len() {
                (length, start) = (length / 2, 0);
            }
            if length == 0 || script.len() == 1 {
                break;
            }
            let rest = [&script[..start], &script[script.len().min(start + length)..]].concat();
            if !rest.is_empty() && self.fails(&rest) {
                script = rest;
            } else {
                start += length;
            }
        }
        script
    }

    /// Bisects a delay to the millisecond. It first looks around the next timer, which saves runs.
    fn shorten(&self, script: &mut [Departure], index: usize) {
        let Some(mut failing) = milliseconds(&script[index]) else { return };
        let likely = self.plans.likely_threshold(&script[index]).map_or(1, |it| it / MILLISECOND);
        let (mut passing, mut guesses) = (0, (likely.saturating_sub(2)..=likely).rev());
        while passing + 1 < failing {
            let guess = guesses.find(|guess| passing < *guess && *guess < failing);
            let tried = guess.unwrap_or(passing.midpoint(failing));
            let mut candidate = script.to_vec();
            candidate[index] = with_milliseconds(&script[index], tried);
            if self.fails(&candidate) {
                script.swap_with_slice(&mut candidate);
                failing = tried;
            } else {
                passing = tried;
            }
        }
    }

    /// Other delays that broke the test on their own, one for each target.
    fn other_places(&self, script: &[Departure]) -> Vec<&Departure> {
        let [first] = script else { return Vec::new() };
        let mut others = Vec::<&Departure>::new();
        for (_, taken) in &self.test.suspects {
            if let [other] = &taken[..]
                && milliseconds(other).is_some()
                && others.iter().chain([&first]).all(|known| known.target != other.target)
            {
                others.push(other);
            }
        }
        others.truncate(MOST_OTHER_PLACES);
        others
    }
}

fn milliseconds(departure: &Departure) -> Option<u64> {
    match departure.amount? {
        amount @ Amount::Time(_) => Some(amount.value().div_ceil(MILLISECOND)),
        Amount::Number(_) => None,
    }
}

fn with_milliseconds(departure: &Departure, milliseconds: u64) -> Departure {
    let amount = Some(Amount::Time(Duration::from_millis(milliseconds)));
    Departure { amount, ..departure.clone() }
}
