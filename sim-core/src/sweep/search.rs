//! What a seed means.

use std::str::FromStr;

use super::runner::Calm;
use crate::case::{Draws, Order, Plan};
use crate::{Error, Rng};

/// The seeds of a block that aim a fault share one input, and so one calm run.
pub(super) const BLOCK: u64 = 8;

/// How seeds are turned into runs. Seed 0 is the calm run under each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// Even seeds try the calm run's single departures in turn. Every other odd seed samples a
    /// promising one, and the rest pick a scheduler and some kinds of departure, and draw at random.
    #[default]
    Mixed,
    /// For slow runs: like `Mixed`, but faults are combined only once each has been tried alone.
    Aimed,
    /// Random scheduling, with every kind of departure at a fixed rate. It is the baseline that
    /// the others are measured against.
    Uniform,
}

impl FromStr for Search {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_lowercase().as_str() {
            "mixed" => Ok(Search::Mixed),
            "aimed" => Ok(Search::Aimed),
            "uniform" => Ok(Search::Uniform),
            _ => Err(Error::new(format!("{text:?}"), "expected mixed, aimed or uniform")),
        }
    }
}

impl Search {
    pub(super) fn aims(self, seed: u64) -> bool {
        self != Search::Uniform && seed.is_multiple_of(2)
    }

    /// How many of the seeds from `first` up to `seed` aim.
    pub(super) fn aimed_before(first: u64, seed: u64) -> u64 {
        seed.div_ceil(2).saturating_sub(first.max(1).div_ceil(2))
    }

    /// The plan of a seed that draws an input beside a test's fixed ones. Departures are aimed at
    /// the main input only, so such seeds inject faults at random, even under `Aimed`.
    pub(super) fn plan_for_drawn_input<'a>(
        self,
        seed: u64,
        calm: impl FnOnce() -> &'a Calm,
    ) -> Plan {
        let has_faults = self == Search::Aimed && seed % 8 == 5;
        if has_faults { Search::Mixed } else { self }.plan(seed, calm)
    }

    /// The plan of `seed`. `calm` surveys the calm run, of its block if the test has an input.
    pub(super) fn plan<'a>(self, seed: u64, calm: impl FnOnce() -> &'a Calm) -> Plan {
        if seed == 0 {
            return Plan::default();
        }
        if self == Search::Uniform {
            return Plan { script: Vec::new(), order: Order::Random, draws: Some(Draws::Uniform) };
        }
        let (calm, mut rng) = (calm(), Rng::keyed(seed, "plan", 0));
        let order = [Order::Fifo, Order::Random, Order::Priority][rng.index(3)];
        let (index, count) = (Search::aimed_before(0, seed), calm.singles.len() as u64);
        let (swarm, is_first_lap) = (Draws::Swarm { chances: calm.sampler.faults }, index < count);
        let (alone, timing) = (None, Some(Draws::Timing));
        let (departure, company) = if self.aims(seed) && count > 0 {
            let single = calm.singles[(index % count) as usize].clone();
            (Some(single), if is_first_lap { [alone, alone] } else { [timing, Some(swarm)] })
        } else if self.aims(seed) {
            (calm.sampler.pick(seed / 2, &mut rng), [alone, timing])
        } else if seed % 4 == 3 && count > 0 {
            let company = if is_first_lap { [alone, timing] } else { [timing, Some(swarm)] };
            (calm.sampler.pick(seed / 4, &mut rng), company)
        } else {
            (None, [alone, alone])
        };
        let draws = match departure {
            Some(_) => company[rng.index(2)],
            None if self == Search::Aimed && is_first_lap => timing,
            None => Some(swarm),
        };
        let order = if draws.is_some() { order } else { Order::Fifo };
        Plan { script: Vec::from_iter(departure), order, draws }
    }
}
