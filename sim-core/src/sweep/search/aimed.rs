//! The search for slow runs: faults are combined at random only once each has been tried alone.

use super::mixed::{self, Mixed};
use super::{Lap, Strategy, Survey};
use crate::case::{Draws, Plan};

pub(super) struct Aimed;

impl Strategy for Aimed {
    fn shares_input(&self, seed: u64) -> bool {
        Mixed.shares_input(seed)
    }

    fn lap(&self, groups: u64, fixed_inputs: u64) -> Option<Lap> {
        Some(Lap::hurried(groups, fixed_inputs))
    }

    fn plan(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        let mut plan = Mixed.plan(seed, survey);
        if plan.script.is_empty() && mixed::is_first_lap(seed, survey.calm()) {
            plan.draws = Some(Draws::Timing);
        }
        plan
    }

    fn plan_in_block(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        Mixed.plan_in_block(seed, survey)
    }

    /// Departures are aimed at the main input only, so half of these seeds inject faults at random.
    fn plan_for_drawn_input(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        if seed % 8 == 5 { Mixed.plan(seed, survey) } else { self.plan(seed, survey) }
    }
}
