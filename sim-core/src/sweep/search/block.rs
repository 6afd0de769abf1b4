//! The seeds of a test that draws its inputs. Of every four, one has no fault, one draws faults at
//! random, and two sample the faults of an input that their block shares.

use super::Survey;
use crate::Rng;
use crate::case::{Draws, Order, Plan};

/// How many seeds share an input, and so its calm run.
pub(in crate::sweep) const BLOCK: u64 = 8;

/// How many faults a seed may sample. A bug that needs a rare input needs every chance that the
/// input gives, but more faults than this hide each other.
const MOST_SAMPLED: u64 = 6;

pub(super) fn shares_input(seed: u64) -> bool {
    seed % 4 >= 2
}

pub(super) fn plan(seed: u64, survey: &mut dyn Survey) -> Plan {
    let mut rng = Rng::keyed(seed, "plan", 0);
    let order = [Order::Fifo, Order::Random, Order::Priority][rng.index(3)];
    let unscripted = |draws| Plan { script: Vec::new(), order, draws: Some(draws) };
    // A fault would excuse some of the bugs that an input shows by itself.
    if seed.is_multiple_of(4) {
        return unscripted(Draws::Timing);
    }
    let sampler = &survey.calm().sampler;
    if !shares_input(seed) || sampler.faults == 0 {
        return unscripted(Draws::Swarm { chances: sampler.faults });
    }

    let turn = seed / 4 * 2 + seed % 2;
    let more = Vec::from_iter((0..rng.below(MOST_SAMPLED)).map(|_| rng.below(u64::MAX)));
    let turns = [turn].into_iter().chain(more);
    let mut script = Vec::from_iter(turns.filter_map(|turn| sampler.pick(turn, &mut rng)));
    if seed % BLOCK == BLOCK - 1 {
        survey.follow(&mut script, &mut rng);
    }
    match rng.below(2) {
        0 => Plan::scripted(script),
        _ => Plan { script, ..unscripted(Draws::Timing) },
    }
}
