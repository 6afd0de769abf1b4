//! What a seed means.

mod aimed;
mod block;
mod lap;
mod mixed;
mod uniform;

use std::str::FromStr;

use super::runner::Calm;
use crate::case::Plan;
use crate::choice::Departure;
use crate::{Error, Rng};
pub(super) use block::BLOCK;
pub(super) use lap::Lap;

/// How seeds are turned into runs. Seed 0 is the calm run under each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// Even seeds try the calm run's single departures in turn. Every other odd seed samples a
    /// promising one, and the rest pick a scheduler and some kinds of departure, and draw at random.
    #[default]
    Mixed,
    /// For slow runs. Like `Mixed`, but more seeds aim until each group of departures has been
    /// tried, and faults are combined at random only once each has been tried alone.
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

/// The runs that a strategy may learn from. They are of the seed's block if the test has an input.
pub(super) trait Survey {
    /// The calm run, which is made once.
    fn calm(&mut self) -> &Calm;

    /// Makes a run with `script`, and adds a departure at something that it sets off, such as a retry.
    fn follow(&mut self, script: &mut Vec<Departure>, rng: &mut Rng);
}

/// A way to search. A plan depends on nothing but the seed and the runs of its [`Survey`], so that
/// a seed replays alone and shards add up to the whole.
pub(super) trait Strategy {
    /// Whether `seed` has the input of its block's first seed, and not one of its own.
    fn shares_input(&self, seed: u64) -> bool;

    /// Which seeds try the calm run's single departures, of which there are this many `groups`.
    /// `None` if no seed does.
    fn lap(&self, groups: u64, fixed_inputs: u64) -> Option<Lap>;

    /// The plan of a seed other than 0.
    fn plan(&self, seed: u64, survey: &mut dyn Survey) -> Plan;

    /// The plan of a seed of a test that draws all its inputs.
    fn plan_in_block(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        self.plan(seed, survey)
    }

    /// The plan of a seed that draws an input beside a test's fixed ones.
    fn plan_for_drawn_input(&self, seed: u64, survey: &mut dyn Survey) -> Plan {
        self.plan(seed, survey)
    }
}

impl Search {
    pub(super) fn strategy(self) -> &'static dyn Strategy {
        match self {
            Search::Mixed => &mixed::Mixed,
            Search::Aimed => &aimed::Aimed,
            Search::Uniform => &uniform::Uniform,
        }
    }
}
