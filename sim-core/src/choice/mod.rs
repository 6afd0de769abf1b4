//! Choice points, where a run may depart from calm.
//!
//! Code that could go more than one way asks a [`Kind`]. In the calm run the answer is always
//! "no". A sweep says "yes" here and there, and a failure is shrunk to the few answers that matter.
//!
//! ```
//! use sim_core::{Sweep, choice::Kind, time};
//! use std::time::Duration;
//!
//! static SLOW_DISK: Kind = Kind::timing("slow-disk");
//!
//! let summary = Sweep::new().seeds(0..20).run(|| async {
//!     let range = Duration::from_millis(1)..=Duration::from_secs(1);
//!     let delay = SLOW_DISK.duration(range, || "journal".into()).unwrap_or_default();
//!     let write = time::sleep(delay);
//!     assert!(time::timeout(Duration::from_millis(250), write).await.is_ok());
//! });
//! assert_eq!(summary.failures[0].departures[0].to_string(), "slow-disk 300ms: journal");
//! ```

mod census;
mod chooser;
mod departure;
mod draw;

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::nanos;
use crate::trace::EventKind;
use crate::world::{self, World};
pub(crate) use census::{Census, Point};
pub(crate) use chooser::Chooser;
pub use departure::{Amount, Departure};

/// A way of departing from calm, such as "delay" or "reset". Declare each as a `static`.
///
/// Every question names its *target*, the thing that would be hit. A departure is remembered as
/// "the n-th question of this kind about this target", so a target should hold no ids or times.
/// The closure is called only in runs that need names. Outside a simulation the answer is "no".
#[derive(Debug)]
pub struct Kind {
    name: &'static str,
    family: &'static str,
    is_fault: bool,
}

/// The amounts that a choice point accepts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Span {
    Flag,
    Nanos(u64, u64),
    Number(u64, u64),
}

/// A ready task lets others go first.
pub(crate) static DEFER: Kind = Kind::timing("defer");
/// A node stalls between two turns.
static STALL: Kind = Kind::fault("stall");
const SHORTEST_STALL: Duration = Duration::from_millis(1);

impl Kind {
    /// Harmless variation, which happens often and which a correct program rides out.
    pub const fn timing(name: &'static str) -> Kind {
        Kind { name, family: name, is_fault: false }
    }

    /// A fault, of which a run gets a few at most.
    pub const fn fault(name: &'static str) -> Kind {
        Kind { name, family: name, is_fault: true }
    }

    /// Says that the kinds of `family` do much the same, as the ways of cutting a connection do.
    /// A sweep tries one of them on each sort of target before it tries the others.
    pub const fn in_family(self, family: &'static str) -> Kind {
        Kind { family, ..self }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    /// Whether this happens here.
    pub fn happens(&'static self, target: impl FnOnce() -> String) -> bool {
        self.offer(Span::Flag, target).is_some()
    }

    /// Whether this happens here, and for how long.
    pub fn duration(
        &'static self,
        range: RangeInclusive<Duration>,
        target: impl FnOnce() -> String,
    ) -> Option<Duration> {
        let span = Span::Nanos(nanos(*range.start()), nanos(*range.end()));
        (!range.is_empty()).then(|| self.offer(span, target))?.map(Duration::from_nanos)
    }

    /// Whether this happens here, and with which number. Shrinking prefers small ones.
    pub fn number(
        &'static self,
        range: RangeInclusive<u64>,
        target: impl FnOnce() -> String,
    ) -> Option<u64> {
        let span = Span::Number(*range.start(), *range.end());
        (!range.is_empty()).then(|| self.offer(span, target))?
    }

    fn offer(&'static self, span: Span, target: impl FnOnce() -> String) -> Option<u64> {
        let question = world::try_with(|world| world.chooser.ask(self, span))??;
        // The closure may use the simulation, so the world is not borrowed meanwhile.
        let target = question.needs_target.then(target);
        world::with(|world| answer(world, question, target, None))
    }
}

fn answer(
    world: &mut World,
    question: chooser::Question,
    target: Option<String>,
    task: Option<usize>,
) -> Option<u64> {
    let (amount, departure) = world.chooser.answer(question, target)?;
    if let Some(departure) = departure {
        take(world, departure, task);
    }
    Some(amount)
}

fn take(world: &mut World, mut departure: Departure, task: Option<usize>) {
    let task = task.map(|slot| &world.tasks[slot]);
    let node = task.map_or(world.node, |task| task.node);
    departure.context = task.map(crate::table::Task::origin);
    world.record_on(node, |_| EventKind::Departure { text: departure.to_string() });
    world.chooser.keep(departure);
}

/// Asks whether the node of the task in `slot` stalls before that task's turn.
pub(crate) fn offer_stall(world: &mut World, slot: usize, longest: Duration) -> Option<Duration> {
    let span = Span::Nanos(nanos(SHORTEST_STALL.min(longest)), nanos(longest));
    let question = world.chooser.ask(&STALL, span)?;
    let target = question.needs_target.then(|| world.tasks[slot].target(&world.nodes));
    answer(world, question, target, Some(slot)).map(Duration::from_nanos)
}

/// Notes that a task's turn has come after `passed` later arrivals went first.
pub(crate) fn note_turn(world: &mut World, slot: usize, passed: u32) {
    let task = &world.tasks[slot];
    if !world.ready.is_empty() {
        world.chooser.list(&DEFER, Span::Flag, || (task.target(&world.nodes), task.turns));
    }
    if passed > 0 {
        let amount = Some(Amount::Number(passed.into()));
        let departure = Departure::new(DEFER.name, task.target(&world.nodes), task.turns, amount);
        take(world, departure, Some(slot));
    }
}

/// Notes the deferrals of tasks that were still waiting for their turn when the run ended.
pub(crate) fn note_unfinished_turns(world: &mut World) {
    if world.chooser.needs_names() {
        for (slot, passed) in world.ready.passed_over() {
            note_turn(world, slot, passed);
        }
    }
}

/// Ends all delays and faults: from now on every choice point answers calmly.
/// Tasks may still be reordered.
#[track_caller]
pub fn heal() {
    world::with(|world| world.chooser.heal());
}

/// Answers every choice point calmly until the guard is dropped, for example during set-up.
#[track_caller]
pub fn pause() -> Pause {
    world::with(|world| world.chooser.pauses += 1);
    Pause(())
}

/// The guard of [`pause`].
#[derive(Debug)]
#[must_use = "the pause ends when this is dropped"]
pub struct Pause(());

impl Drop for Pause {
    fn drop(&mut self) {
        world::try_with(|world| world.chooser.pauses = world.chooser.pauses.saturating_sub(1));
    }
}
