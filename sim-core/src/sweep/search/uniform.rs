//! The baseline: random scheduling, and every kind of departure at a fixed rate.

use super::{Lap, Strategy, Survey};
use crate::case::{Draws, Order, Plan};

pub(super) struct Uniform;

impl Strategy for Uniform {
    fn shares_input(&self, _seed: u64) -> bool {
        false
    }

    fn lap(&self, _groups: u64, _fixed_inputs: u64) -> Option<Lap> {
        None
    }

    fn plan(&self, _seed: u64, _survey: &mut dyn Survey) -> Plan {
        Plan { script: Vec::new(), order: Order::Random, draws: Some(Draws::Uniform) }
    }
}
