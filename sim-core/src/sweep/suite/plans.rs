//! What each seed means for one test. That depends on nothing but the test's calm run.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Rng;
use crate::case::{Draws, Plan};
use crate::choice::{Amount, Census, DEFER, Departure, Point, Span};
use crate::time::nanos;

/// How many of the points with one kind and one target are tried alone. A loop makes thousands.
const POINTS_PER_TARGET: usize = 8;
/// How many points are kept for the seeds that draw at random.
const MOST_POINTS: usize = 1000;
/// How many other threads are tried in place of the one that goes first.
const MOST_NUMBERS: usize = 3;
pub(super) const MILLISECOND: u64 = 1_000_000;

/// Seed 0 is calm, the next seeds each try one departure, and the rest draw at random.
#[derive(Clone, Default)]
pub(super) struct Plans {
    pub(super) singles: Vec<Departure>,
    /// Each with the time to just after the next timer, if it is a delay that can last so long.
    points: Vec<(Point, Option<u64>)>,
}

impl Plans {
    pub(super) fn new(census: &Census) -> Self {
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        // A hosted program is a single task, so the order of tasks is not its own.
        let own = census.points.iter().filter(|point| point.kind != DEFER.name());
        for (place, point) in own.clone().enumerate() {
            targets.entry((&point.kind, &point.target)).or_default().push((place, point));
        }
        let mut ranked = Vec::new();
        for points in targets.values() {
            for (rank, index) in spread(points.len()).into_iter().enumerate() {
                let (place, point) = points[index];
                for (extra, amount) in amounts(point, census).into_iter().enumerate() {
                    ranked.push(((rank + 2 * extra, !point.is_fault, place), point, amount));
                }
            }
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        let points = own.take(MOST_POINTS).map(|it| (it.clone(), past_next_timer(it, census)));
        Plans {
            singles: ranked.into_iter().map(|(_, point, amount)| point.departure(amount)).collect(),
            points: points.collect(),
        }
    }

    /// How many seeds it takes to try each single departure.
    pub(super) fn lap(&self) -> u64 {
        self.singles.len() as u64
    }

    /// The departure of `seed`, if it is one of the first lap.
    pub(super) fn single(&self, seed: u64) -> Option<&Departure> {
        self.singles.get(usize::try_from(seed.checked_sub(1)?).ok()?)
    }

    pub(super) fn plan(&self, seed: u64) -> Plan {
        if seed <= self.lap() || self.points.is_empty() {
            return Plan::scripted(Vec::from_iter(self.single(seed).cloned()));
        }
        let mut rng = Rng::keyed(seed, "plan", 0);
        let count = 1 + rng.below(2);
        let script = (0..count).map(|_| {
            let (point, _) = &self.points[rng.index(self.points.len())];
            let amount = match point.span {
                Span::Flag => None,
                Span::Number(low, high) => Some(Amount::Number(low + rng.below(high - low + 1))),
                // Two stalls share the longest that is allowed.
                Span::Nanos(low, high) => {
                    let limit = high >> rng.below(5);
                    let whole = rng.below(limit / count + 1) / MILLISECOND * MILLISECOND;
                    Some(Amount::Time(Duration::from_nanos(whole.max(low))))
                }
            };
            point.departure(amount)
        });
        let script = script.collect();
        Plan { draws: seed.is_multiple_of(2).then_some(Draws::Timing), ..Plan::scripted(script) }
    }

    /// The delay with which `departure` would just outlast the next timer.
    pub(super) fn likely_threshold(&self, departure: &Departure) -> Option<u64> {
        let mut points = self.points.iter();
        points.find(|(it, _)| it.name() == departure.point())?.1
    }
}

/// Some indexes below `count`: the first, the last, the second, and then ever finer fractions.
fn spread(count: usize) -> Vec<usize> {
    let eighths = [4, 2, 6, 1, 3, 5, 7].map(|eighths| count * eighths / 8);
    let mut indexes = Vec::new();
    for index in [0, count - 1, 1].into_iter().chain(eighths).chain(0..count.min(POINTS_PER_TARGET))
    {
        if index < count && indexes.len() < POINTS_PER_TARGET && !indexes.contains(&index) {
            indexes.push(index);
        }
    }
    indexes
}

/// The longest delay breaks most of what any delay breaks, so it goes first.
fn amounts(point: &Point, census: &Census) -> Vec<Option<Amount>> {
    match point.span {
        Span::Flag => vec![None],
        Span::Number(low, high) => {
            (low..=high).take(MOST_NUMBERS).map(|it| Some(Amount::Number(it))).collect()
        }
        Span::Nanos(_, high) => {
            let delays = [high].into_iter().chain(past_next_timer(point, census));
            delays.map(|delay| Some(Amount::Time(Duration::from_nanos(delay)))).collect()
        }
    }
}

fn past_next_timer(point: &Point, census: &Census) -> Option<u64> {
    let Span::Nanos(_, high) = point.span else { return None };
    let pending = census.timers.iter().filter(|it| it.set <= point.at && point.at < it.deadline);
    let wait = nanos(pending.map(|timer| timer.deadline).min()? - point.at);
    let delay = (wait + MILLISECOND / 2) / MILLISECOND * MILLISECOND + MILLISECOND;
    Some(delay).filter(|delay| *delay < high)
}
