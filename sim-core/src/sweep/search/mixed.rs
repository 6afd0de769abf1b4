//! The default search. Of every four seeds, two aim a departure, one samples a fault, and one draws
//! at random.

use super::{Strategy, Survey, aimed_before};
use crate::Rng;
use crate::case::{Draws, Order, Plan};
use crate::sweep::runner::Calm;

pub(super) struct Mixed;

impl Strategy for Mixed {
    fn aims(&self, seed: u64) -> bool {
        seed.is_multiple_of(2)
    }

    fn plan(&self, seed: u64, survey: Survey<'_>) -> Plan {
        plan(seed, survey())
    }
}

/// Whether the seeds before `seed` have left one of the calm run's single departures untried.
pub(super) fn is_first_lap(seed: u64, calm: &Calm) -> bool {
    aimed_before(0, seed) < calm.singles.len() as u64
}

pub(super) fn plan(seed: u64, calm: &Calm) -> Plan {
    let mut rng = Rng::keyed(seed, "plan", 0);
    let order = [Order::Fifo, Order::Random, Order::Priority][rng.index(3)];
    // What a run may draw at random: nothing, harmless timing, or timing and a few faults.
    let (nothing, timing) = (None, Some(Draws::Timing));
    let faults = Some(Draws::Swarm { chances: calm.sampler.faults });
    let (is_first_lap, singles) = (is_first_lap(seed, calm), calm.singles.len() as u64);

    // The departure that this seed is about, and two choices of what to draw beside it.
    let (departure, beside) = if Mixed.aims(seed) && singles > 0 {
        // The first lap tries each single departure alone, so that a failure has one cause.
        let single = calm.singles[(aimed_before(0, seed) % singles) as usize].clone();
        (Some(single), if is_first_lap { [nothing, nothing] } else { [timing, faults] })
    } else if Mixed.aims(seed) {
        // A block has too few seeds for a lap, so it samples the faults of its input.
        (calm.sampler.pick(seed / 2, &mut rng), [nothing, timing])
    } else if seed % 4 == 3 && singles > 0 {
        // Sampling makes a stretch of seeds late in a long lap as good as the first stretch.
        let beside = if is_first_lap { [nothing, timing] } else { [timing, faults] };
        (calm.sampler.pick(seed / 4, &mut rng), beside)
    } else {
        (None, [nothing, nothing])
    };
    let draws = if departure.is_some() { beside[rng.index(2)] } else { faults };
    let order = if draws.is_some() { order } else { Order::Fifo };
    Plan { script: Vec::from_iter(departure), order, draws }
}
