//! Which ready task runs next.
//!
//! Every order can be written as FIFO plus deferrals, "this turn of that task lets `n` others go
//! first". [`Recorder`] turns any strategy's order into those, and [`Fifo`] replays them.

mod fifo;
mod priority;
mod random;
mod recorder;

use crate::Rng;
use crate::case::{Order, Request};
use fifo::Fifo;
use priority::Priority;
use random::Random;
use recorder::Recorder;

#[derive(Clone, Copy)]
pub(crate) struct TaskId {
    pub(crate) run: u32,
    pub(crate) slot: u32,
    pub(crate) serial: u64,
}

impl TaskId {
    pub(crate) fn slot(self) -> usize {
        self.slot as usize
    }
}

pub(crate) type Runnable = async_task::Runnable<TaskId>;

/// One turn of a task.
pub(crate) struct Ready {
    pub(crate) runnable: Runnable,
    /// How many tasks that became ready later should run before this one.
    pub(crate) defer: u32,
    /// How many such tasks have run before this one, if the scheduler counts them.
    pub(crate) passed: u32,
}

pub(crate) trait Scheduler {
    fn push(&mut self, ready: Ready);
    fn pop(&mut self) -> Option<Ready>;
    fn is_empty(&self) -> bool;

    /// The slot of each ready task and how often it has been passed, if the scheduler keeps count.
    fn passed_over(&self) -> Vec<(usize, u32)> {
        Vec::new()
    }
}

pub(crate) fn for_request(request: &Request) -> Box<dyn Scheduler> {
    let rng = || Rng::keyed(request.seed, "schedule", 0);
    let strategy: Box<dyn Scheduler> = match request.plan.order {
        Order::Fifo => return Box::new(Fifo::default()),
        Order::Random => Box::new(Random::new(rng())),
        Order::Priority => Box::new(Priority::new(rng())),
    };
    if request.record { Box::new(Recorder::new(strategy)) } else { strategy }
}
