//! The default search. Of every four seeds, two aim a departure, one samples a fault, and one draws
//! at random.

use super::{Lap, Strategy, Survey, block};
use crate::Rng;
use crate::case::{Draws, Order, Plan};
use crate::choice::Departure;
use crate::sweep::runner::Calm;

pub(super) struct Mixed;

impl Strategy for Mixed {
    fn shares_input(&self, seed: u64) -> bool {
        block::shares_input(seed)
    }

    fn lap(&self, _groups: u64, _fixed_inputs: u64) -> Option<Lap> {
        Some(Lap::default())
    }

    fn plan(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        let mut rng = Rng::keyed(seed, "plan", 0);
        let order = [Order::Fifo, Order::Random, Order::Priority][rng.index(3)];
        let (mut script, draws) = departures(seed, survey.calm(), &mut rng);
        // Every other sampled fault is followed.
        if seed % 8 == 7 && !script.is_empty() && survey.calm().turn(seed).is_none() {
            survey.follow(&mut script, &mut rng);
        }
        Plan { script, order: if draws.is_some() { order } else { Order::Fifo }, draws }
    }

    fn plan_in_block(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        block::plan(seed, survey)
    }
}

/// Whether the seeds before `seed` have left one of the calm run's single departures untried.
pub(super) fn is_first_lap(seed: u64, calm: &Calm) -> bool {
    calm.lap.unwrap_or_default().turns_before(seed) < calm.singles.departures.len() as u64
}

/// The departures that `seed` is about, and what it draws at random beside them.
fn departures(seed: u64, calm: &Calm, rng: &mut Rng) -> (Vec<Departure>, Option<Draws>) {
    // What a run may draw: nothing, harmless timing, or timing and a few faults.
    let (nothing, timing) = (None, Some(Draws::Timing));
    let faults = Some(Draws::Swarm { chances: calm.sampler.faults });
    let (is_first_lap, singles) = (is_first_lap(seed, calm), &calm.singles.departures);
    let turn = calm.turn(seed).filter(|_| !singles.is_empty());

    let (script, beside) = if let Some(turn) = turn {
        // The first lap tries each single departure alone, so that a failure has one cause.
        let single = singles[(turn % singles.len() as u64) as usize].clone();
        (vec![single], if is_first_lap { [nothing, nothing] } else { [timing, faults] })
    } else if seed % 4 == 3 {
        // Sampling makes a stretch of seeds late in a long lap as good as the first stretch.
        let beside = if is_first_lap { [nothing, timing] } else { [timing, faults] };
        (Vec::from_iter(calm.sampler.pick(seed / 4, rng)), beside)
    } else {
        (Vec::new(), [nothing, nothing])
    };
    let draws = if script.is_empty() { faults } else { beside[rng.index(2)] };
    (script, draws)
}
