//! Picks promising faults of a run for each seed that asks, so that any stretch of seeds is good.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::aim::{self, Emphasis};
use crate::Rng;
use crate::choice::{Amount, Census, Departure, Point, Span};

/// 2^64 over the golden ratio. Its multiples spread as evenly as any sequence can.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
const WHOLE: u64 = 1 << 24;
/// How much less a point weighs outside the sweep's focus.
const ASIDE: u64 = 8;
/// How much less a point weighs at a place that other inputs reach too, and so put to the test.
const COMMON: u64 = 4;
/// A drawn duration is the longest one, halved at most this often.
const HALVINGS: usize = 8;

#[derive(Default)]
pub(super) struct Sampler {
    census: Census,
    emphasis: Emphasis,
    /// The points of each kind in order of time, as a running weight and an index.
    kinds: Vec<Vec<(u64, usize)>>,
    /// How many points are of faults.
    pub(super) faults: u64,
}

impl Sampler {
    pub(super) fn new(
        census: Census,
        emphasis: &Emphasis,
        common_places: &BTreeSet<String>,
    ) -> Self {
        // Random draws vary the timing well enough.
        let faults = census.points.iter().enumerate().filter(|(_, point)| point.is_fault);
        let faults = Vec::from_iter(faults.map(|(index, it)| (index, it, emphasis.group(it))));
        let weight = |point: &Point| WHOLE / point.nth.max(1);
        let mut totals = BTreeMap::<_, u64>::new();
        for (_, point, group) in &faults {
            *totals.entry(group).or_default() += weight(point);
        }
        let mut kinds = BTreeMap::<&str, Vec<(u64, usize)>>::new();
        for &(index, point, ref group) in &faults {
            // Groups weigh the same, so that a rare message is hit as often as a common one.
            let share = weight(point) * WHOLE / totals[group].max(1);
            let share = share / if emphasis.favours(point) { 1 } else { ASIDE };
            let share = share / if common_places.contains(&group.1) { COMMON } else { 1 };
            let points = kinds.entry(&point.kind).or_default();
            points.push((points.last().map_or(0, |last| last.0) + share.max(1), index));
        }
        let (kinds, faults) = (kinds.into_values().collect(), faults.len() as u64);
        Sampler { kinds, census, faults, emphasis: emphasis.clone() }
    }

    /// The kinds take turns, and one turn's point lies far from those of the turns before it.
    pub(super) fn pick(&self, turn: u64, rng: &mut Rng) -> Option<Departure> {
        let points = &self.kinds[turn.checked_rem(self.kinds.len() as u64)? as usize];
        let share = u128::from(turn.wrapping_mul(GOLDEN));
        let weight = ((share * u128::from(points.last()?.0)) >> 64) as u64;
        let point = &self.census.points[points[points.partition_point(|it| it.0 <= weight)].1];
        Some(promising(point, &self.census, rng))
    }

    /// A departure at a point that only the run with the census `after` has, such as a retry.
    pub(super) fn pick_new(&self, after: &Census, rng: &mut Rng) -> Option<Departure> {
        let known = BTreeSet::from_iter(self.census.points.iter().map(Point::name));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for point in after.points.iter().filter(|point| !known.contains(&point.name())) {
            groups.entry(self.emphasis.group(point)).or_default().push(point);
        }
        let points = groups.values().nth(rng.index(groups.len().max(1)))?;
        Some(promising(points[early(points.len(), rng)], after, rng))
    }
}

/// An index below `count`, more often a low one.
fn early(count: usize, rng: &mut Rng) -> usize {
    rng.index(count).min(rng.index(count))
}

fn promising(point: &Point, census: &Census, rng: &mut Rng) -> Departure {
    point.departure(match point.span {
        // A run cannot show the timers that the departure sets off, such as a back-off.
        Span::Nanos(low, high) if rng.below(2) == 0 => {
            Some(Amount::Time(Duration::from_nanos((high >> early(HALVINGS, rng)).max(low))))
        }
        _ => {
            let amounts = aim::amounts(point, census);
            amounts[early(amounts.len(), rng)]
        }
    })
}
