//! The baseline: random scheduling, and every kind of departure at a fixed rate.

use super::{Strategy, Survey};
use crate::case::{Draws, Order, Plan};

pub(super) struct Uniform;

impl Strategy for Uniform {
    fn aims(&self, _seed: u64) -> bool {
        false
    }

    fn plan(&self, _seed: u64, _survey: &mut dyn Survey) -> Plan {
        Plan { script: Vec::new(), order: Order::Random, draws: Some(Draws::Uniform) }
    }
}
