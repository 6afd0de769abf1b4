//! What a seed means.

use std::str::FromStr;

use crate::Rng;
use crate::case::{Draws, Order, Plan};
use crate::choice::Departure;

/// The seeds of a block that aim a fault share one input, and so one calm run.
pub(super) const BLOCK: u64 = 16;
/// How many single departures count as the most promising.
const PROMISING: usize = 96;

/// How seeds are turned into runs. Seed 0 is the calm run under each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// Even seeds each aim one departure at a step of the calm run. Odd seeds pick a scheduler and
    /// a subset of the kinds of departure, and draw them at random.
    #[default]
    Mixed,
    /// For slow runs. Even seeds each aim one departure, until all have been tried. Odd seeds vary
    /// the timing, and every other one adds one of the most promising departures, so that any
    /// stretch of seeds gets some of those. Faults are combined only after that.
    Aimed,
    /// Random scheduling, with every kind of departure at a fixed rate. It is the baseline that
    /// the others are measured against.
    Uniform,
}

impl FromStr for Search {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "mixed" => Ok(Search::Mixed),
            "aimed" => Ok(Search::Aimed),
            "uniform" => Ok(Search::Uniform),
            _ => Err("expected mixed, aimed or uniform".into()),
        }
    }
}

impl Search {
    pub(super) fn aims(self, seed: u64) -> bool {
        self != Search::Uniform && seed.is_multiple_of(2)
    }

    /// Whether `seed` must know the calm run's single departures even if it does not aim.
    pub(super) fn needs_singles(self, seed: u64) -> bool {
        seed > 0 && (self == Search::Aimed || self.aims(seed))
    }

    /// How many of the seeds from `first` up to `seed` aim.
    pub(super) fn aimed_before(first: u64, seed: u64) -> u64 {
        seed.div_ceil(2).saturating_sub(first.max(1).div_ceil(2))
    }

    /// The plan of `seed`, where the seeds from `first` share the calm run that `singles` hit.
    pub(super) fn plan(self, seed: u64, first: u64, singles: &[Departure]) -> Plan {
        if seed == 0 {
            return Plan::default();
        }
        if self == Search::Uniform {
            return Plan { script: Vec::new(), order: Order::Random, draws: Some(Draws::Uniform) };
        }
        let mut rng = Rng::keyed(seed, "plan", 0);
        let order = [Order::Fifo, Order::Random, Order::Priority][rng.index(3)];
        let (index, count) = (Search::aimed_before(first, seed), singles.len() as u64);
        if self == Search::Aimed && seed % 4 == 3 && count > 0 {
            let script = vec![singles[rng.index(singles.len().min(PROMISING))].clone()];
            return Plan { script, order: Order::Fifo, draws: Some(Draws::Timing) };
        }
        if !self.aims(seed) || count == 0 {
            let timing_only = self == Search::Aimed && index < count;
            let draws = Some(if timing_only { Draws::Timing } else { Draws::Swarm });
            return Plan { script: Vec::new(), order, draws };
        }
        let script = vec![singles[(index % count) as usize].clone()];
        if index < count {
            return Plan::scripted(script);
        }
        // Each single has been tried alone, so now it gets company.
        let draws = Some(if rng.below(2) == 0 { Draws::Timing } else { Draws::Swarm });
        Plan { script, order: Order::Fifo, draws }
    }
}
