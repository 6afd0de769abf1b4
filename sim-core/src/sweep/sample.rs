//! Picks one promising fault of a run for each seed that asks, so that any stretch of seeds is good.

use std::collections::BTreeMap;
use std::time::Duration;

use super::aim;
use crate::Rng;
use crate::choice::{Amount, Census, Departure, Span};

/// 2^64 over the golden ratio. Its multiples spread as evenly as any sequence can.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
const WHOLE: u64 = 1 << 24;
/// How much less a point weighs outside the sweep's focus.
const ASIDE: u64 = 8;
/// A drawn duration is the longest one, halved at most this often.
const HALVINGS: u64 = 8;

#[derive(Default)]
pub(super) struct Sampler {
    census: Census,
    /// The points of each kind in order of time, as a running weight and an index.
    kinds: Vec<Vec<(u64, usize)>>,
    /// How many points are of faults.
    pub(super) faults: u64,
}

impl Sampler {
    pub(super) fn new(census: Census, focus: &[String]) -> Self {
        let faults = census.points.iter().filter(|point| point.is_fault).count() as u64;
        let mut kinds = BTreeMap::<&str, Vec<(u64, usize)>>::new();
        // Random draws vary the timing well enough.
        let points = census.points.iter().enumerate();
        for (index, point) in points.filter(|(_, point)| point.is_fault) {
            let weight = WHOLE / point.nth.max(1) / if point.is_in(focus) { 1 } else { ASIDE };
            let points = kinds.entry(&point.kind).or_default();
            points.push((points.last().map_or(0, |last| last.0) + weight.max(1), index));
        }
        Sampler { kinds: kinds.into_values().collect(), census, faults }
    }

    /// The kinds take turns, and one turn's point lies far from those of the turns before it.
    pub(super) fn pick(&self, turn: u64, rng: &mut Rng) -> Option<Departure> {
        let points = &self.kinds[turn.checked_rem(self.kinds.len() as u64)? as usize];
        let share = u128::from(turn.wrapping_mul(GOLDEN));
        let weight = ((share * u128::from(points.last()?.0)) >> 64) as u64;
        let point = &self.census.points[points[points.partition_point(|it| it.0 <= weight)].1];
        let amount = match point.span {
            // The calm run cannot show the timers that a fault sets off, such as a back-off.
            Span::Nanos(low, high) if rng.below(2) == 0 => {
                let nanos = (high >> rng.below(HALVINGS)).max(low);
                Some(Amount::Time(Duration::from_nanos(nanos)))
            }
            _ => {
                let amounts = aim::amounts(point, &self.census);
                amounts[rng.index(amounts.len()).min(rng.index(amounts.len()))]
            }
        };
        Some(Departure::new(&point.kind, point.target.clone(), point.nth, amount))
    }
}
