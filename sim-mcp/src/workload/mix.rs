//! Draws workloads.

use std::num::NonZeroU8;
use std::time::Duration;

use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde::{Deserialize, Serialize};

use super::shrink::Tree;
use super::{Action, Step, Workload};
use crate::message::Id;
use crate::{Style, client};

/// In milliseconds: from within one round trip to past the 1 and 5 minute timers of real programs.
pub(super) const TIMES: [u64; 7] = [1, 20, 1_000, 10_000, 90_000, 400_000, 600_000];
/// In milliseconds. A pause or a question must end before the timeouts of a correct peer.
const SHORT_TIMES: [u64; 4] = [0, 1, 100, 3_000];
/// In bytes: around the 64 KiB of a pipe's buffer.
pub(super) const SIZES: [u32; 3] = [10_000, 100_000, 200_000];
const EXAMPLES: usize = 60;
/// The greatest integer that JavaScript keeps exactly.
const SAFE_INTEGER: i64 = (1 << 53) - 1;

/// Something that a [`Mix`] may put into a workload. Those up to `Reconnect` are [`Action`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ingredient {
    /// [`Action::Echo`].
    Echo,
    /// [`Action::Slow`], for up to ten minutes.
    Slow,
    /// [`Action::Silent`], for up to ten minutes.
    Silent,
    /// [`Action::Progress`], with up to 5 steps.
    Progress,
    /// [`Action::Sampling`].
    Sampling,
    /// [`Action::Elicitation`].
    Elicitation,
    /// [`Action::Abandon`], within 3 seconds.
    Abandon,
    /// [`Action::Upload`], of up to 200 kB.
    Upload,
    /// [`Action::Download`], of up to 200 kB.
    Download,
    /// [`Action::Example`].
    Example,
    /// [`Action::Subscribe`].
    Subscribe,
    /// [`Action::PauseReading`], for up to 3 seconds.
    PauseReading,
    /// [`Action::Idle`], for up to ten minutes.
    Idle,
    /// [`Action::Reconnect`].
    Reconnect,
    /// Calls that are not awaited before the next step.
    Overlap,
    /// Calls that are cancelled, after a set time or by the seed.
    Cancel,
    /// Calls with a timeout of their own.
    Timeout,
    /// Request ids such as `0`, `""` and `-1`.
    EdgeIds,
    /// Optional, non-ASCII, large and edge-value arguments, for tools that a survey has found.
    UnusualArguments,
    /// One of our client's [habits](client::Habits).
    ClientHabits,
}

impl Ingredient {
    pub(super) fn is_call(self) -> bool {
        use Ingredient::*;
        matches!(
            self,
            Echo | Slow
                | Silent
                | Progress
                | Sampling
                | Elicitation
                | Abandon
                | Upload
                | Download
                | Example
        )
    }

    fn action(self, dice: &mut Dice<'_>) -> Option<Action> {
        Some(match self {
            Ingredient::Echo => Action::Echo,
            Ingredient::Slow => Action::Slow(dice.time(&TIMES)),
            Ingredient::Silent => Action::Silent(dice.time(&TIMES)),
            Ingredient::Progress => Action::Progress(dice.pick(&[1, 2, 5])),
            Ingredient::Sampling => Action::Sampling,
            Ingredient::Elicitation => Action::Elicitation,
            Ingredient::Abandon => Action::Abandon(dice.time(&SHORT_TIMES)),
            Ingredient::Upload => Action::Upload(dice.pick(&SIZES)),
            Ingredient::Download => Action::Download(dice.pick(&SIZES)),
            Ingredient::Example => Action::Example(dice.below(EXAMPLES)),
            Ingredient::Subscribe => Action::Subscribe,
            Ingredient::PauseReading => Action::PauseReading(dice.time(&SHORT_TIMES[1..])),
            Ingredient::Idle => Action::Idle(dice.time(&TIMES)),
            Ingredient::Reconnect => Action::Reconnect,
            Ingredient::Overlap
            | Ingredient::Cancel
            | Ingredient::Timeout
            | Ingredient::EdgeIds
            | Ingredient::UnusualArguments
            | Ingredient::ClientHabits => return None,
        })
    }
}

/// What drawn workloads are made of. The default is the stock mix: everything up to `EdgeIds`,
/// but for `Example`.
///
/// ```
/// use sim_mcp::workload::{Ingredient, Mix};
///
/// let strategy = Mix::new([Ingredient::Echo, Ingredient::Sampling, Ingredient::Overlap]).steps(9).strategy();
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[must_use]
pub struct Mix {
    pub(crate) kinds: Vec<Ingredient>,
    steps: NonZeroU8,
    pub(crate) clients: NonZeroU8,
}

impl Default for Mix {
    fn default() -> Mix {
        use Ingredient::*;
        let calls = [Echo, Slow, Silent, Progress, Sampling, Elicitation, Abandon];
        let others = [Upload, Download, Subscribe, PauseReading, Idle, Reconnect];
        Mix::new([&calls[..], &others, &[Overlap, Cancel, Timeout, EdgeIds]].concat())
    }
}

impl Mix {
    /// A mix of these kinds. One that is listed twice is drawn twice as often. If none is a call,
    /// the calls are `Echo`.
    pub fn new(kinds: impl IntoIterator<Item = Ingredient>) -> Mix {
        Mix { kinds: kinds.into_iter().collect(), steps: positive(8), clients: positive(3) }
    }

    /// Leaves out a kind.
    pub fn without(mut self, kind: Ingredient) -> Mix {
        self.kinds.retain(|other| *other != kind);
        self
    }

    /// The most steps of a workload: at least 1, and 8 unless set. Most have fewer.
    pub fn steps(self, most: u8) -> Mix {
        Mix { steps: positive(most), ..self }
    }

    /// The most clients of a workload: at least 1, and 3 unless set. Most have one.
    pub fn clients(self, most: u8) -> Mix {
        Mix { clients: positive(most), ..self }
    }

    /// Draws workloads, which shrink towards one client with one plain call.
    pub fn strategy(&self) -> impl Strategy<Value = Workload> + use<> {
        Workloads(self.clone())
    }

    pub(super) fn draw(&self, dice: &mut Dice<'_>) -> Workload {
        let (steps, clients) = (usize::from(self.steps.get()), usize::from(self.clients.get()));
        let clients = if dice.one_in(2) { 1 + dice.below(clients) } else { 1 };
        let length = (1 + dice.below(steps).min(dice.below(steps))).max(clients).min(steps);
        let mut steps: Vec<_> = (0..length).map(|index| self.step(dice, index == 0)).collect();
        for (index, step) in steps.iter_mut().enumerate() {
            step.client = 1 + if index < clients { index } else { dice.below(clients) };
        }
        let has_edge_ids = self.kinds.contains(&Ingredient::EdgeIds) && dice.one_in(4);
        let ids = if has_edge_ids { edge_ids(dice) } else { Vec::new() };
        let has = |ingredient| self.kinds.contains(&ingredient);
        for step in steps.iter_mut().filter(|step| matches!(step.action, Action::Example(_))) {
            if has(Ingredient::UnusualArguments) && dice.one_in(3) {
                step.style = Some(dice.pick(Style::ALL));
            }
        }
        let has_habits = has(Ingredient::ClientHabits) && ids.is_empty() && dice.one_in(2);
        let client = if has_habits {
            dice.pick(&client::Habits::variants()).1
        } else {
            client::Habits::default()
        };
        let (cancels, recheck) = (has(Ingredient::Cancel), has(Ingredient::Example));
        Workload { cancels, ids, client, recheck, steps, ..Workload::default() }
    }

    fn step(&self, dice: &mut Dice<'_>, is_first: bool) -> Step {
        // The first step is mostly a call, so that short workloads do something.
        let wants_call = !dice.one_in(if is_first { 8 } else { 4 });
        let of_class = |is_call| self.kinds.iter().filter(move |kind| kind.is_call() == is_call);
        let others: Vec<_> = of_class(false).filter_map(|kind| kind.action(dice)).collect();
        if !wants_call && !others.is_empty() {
            return dice.pick(&others).into();
        }
        let calls: Vec<_> = of_class(true).filter_map(|kind| kind.action(dice)).collect();
        let mut step = Step::from(if calls.is_empty() { Action::Echo } else { dice.pick(&calls) });
        let work = match step.action {
            Action::Slow(work) | Action::Silent(work) => work,
            _ => Duration::ZERO,
        };
        step.overlap = self.kinds.contains(&Ingredient::Overlap) && dice.one_in(2);
        if self.kinds.contains(&Ingredient::Timeout) && dice.one_in(3) {
            let soon = Duration::from_millis(1);
            // An example's duration is not known here, so give it a wide margin.
            let margin =
                Duration::from_secs(if let Action::Example(_) = step.action { 60 } else { 5 });
            step.timeout = Some(dice.pick(&[soon + work / 2, work + margin, work + margin]));
        } else if self.kinds.contains(&Ingredient::Cancel) && dice.one_in(5) {
            step.cancel =
                Some(dice.pick(&[Duration::ZERO, work / 2, work]) + dice.time(&SHORT_TIMES[..2]));
        }
        step
    }
}

fn positive(number: u8) -> NonZeroU8 {
    NonZeroU8::new(number).unwrap_or(NonZeroU8::MIN)
}

/// Falsy ids, ids that differ only in type, and ids that a peer's own requests will have too.
fn edge_ids(dice: &mut Dice<'_>) -> Vec<Id> {
    let numbers = [0, 1, -1, SAFE_INTEGER].map(Id::Number);
    let strings = ["", "0", "1", "é \"\\|"].map(|id| Id::String(id.into()));
    let mut rest = [numbers, strings].concat();
    (0..5).map(|_| rest.swap_remove(dice.below(rest.len()))).collect()
}

#[derive(Debug)]
struct Workloads(Mix);

impl Strategy for Workloads {
    type Tree = Tree;
    type Value = Workload;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let has_echo = self.0.kinds.contains(&Ingredient::Echo);
        Ok(Tree::new(self.0.draw(&mut Dice(runner)), has_echo))
    }
}

pub(super) struct Dice<'a>(pub &'a mut TestRunner);

impl Dice<'_> {
    pub(super) fn below(&mut self, count: usize) -> usize {
        (0..count as u32).new_tree(self.0).map_or(0, |tree| tree.current() as usize)
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn time(&mut self, milliseconds: &[u64]) -> Duration {
        Duration::from_millis(self.pick(milliseconds))
    }
}
