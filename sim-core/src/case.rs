//! The parameters of one run: its seed, its input and its plan of departures.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::choice::Departure;

/// How many turns a run may take, unless the test says otherwise.
pub(crate) const DEFAULT_STEPS: u64 = 5_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    /// Determines the run's entropy and the random decisions of its plan.
    pub(crate) seed: u64,
    pub(crate) input: Input,
    pub(crate) plan: Plan,
    /// Whether to keep the trace, and to record the plan's random decisions as departures.
    pub(crate) record: bool,
    /// Whether to list the run's choice points and timers, so that the search can target them.
    pub(crate) census: bool,
    pub(crate) step_limit: u64,
    /// Where the wall clock starts, if the sweep or a saved case says so.
    #[serde(default)]
    pub(crate) date: Option<SystemTime>,
}

impl Request {
    pub(crate) fn calm(seed: u64, input: Input, step_limit: u64) -> Self {
        Request {
            seed,
            input,
            plan: Plan::default(),
            record: false,
            census: false,
            step_limit,
            date: None,
        }
    }
}

/// A test's input, in a form that can cross to another process or into a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Input {
    /// The strategy's value for `seed`, after the steps in `path`: `s` to simplify it and `c` to
    /// complicate it.
    Drawn { seed: u64, path: String },
    /// The value itself, as JSON.
    Value(String),
}

impl Input {
    pub(crate) fn drawn(seed: u64) -> Self {
        Input::Drawn { seed, path: String::new() }
    }
}

/// How a run differs from the calm run, which has no delays or faults. The default plan is calm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) script: Vec<Departure>,
    pub(crate) order: Order,
    pub(crate) draws: Option<Draws>,
}

impl Plan {
    pub(crate) fn scripted(script: Vec<Departure>) -> Self {
        Plan { script, ..Plan::default() }
    }
}

/// The strategy that picks among ready tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Order {
    #[default]
    Fifo,
    Random,
    Priority,
}

/// How the seed answers choice points that the script does not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Draws {
    /// A random subset of the kinds of departure, each at its own rate. `chances` is the number of
    /// opportunities for a fault in the calm run.
    Swarm { chances: u64 },
    /// Like `Swarm`, without faults.
    Timing,
    /// Every kind at a fixed rate, with uniform amounts.
    Uniform,
}
