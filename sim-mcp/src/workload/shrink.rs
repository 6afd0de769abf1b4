//! Shrinks a workload by trying simpler ones, the largest reductions first.
//!
//! proptest's own trees make one pass, so they would miss a step that can go only once another has
//! been simplified, and they spend most of their runs bisecting numbers.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::strategy::ValueTree;

use super::mix::{SIZES, TIMES};
use super::{Action, Step, Workload};

pub(crate) struct Tree {
    /// The simplest workload known to fail.
    best: Workload,
    /// The one that is being tried, if any.
    trial: Option<Workload>,
    /// Those simpler than `best` that are yet to be tried, last first.
    rest: Vec<Workload>,
    /// Whether a call may become `Echo`, which a server with only its own tools does not have.
    has_echo: bool,
}

impl Tree {
    pub(super) fn new(best: Workload, has_echo: bool) -> Tree {
        Tree { best, trial: None, rest: Vec::new(), has_echo }
    }
}

impl ValueTree for Tree {
    type Value = Workload;

    fn current(&self) -> Workload {
        self.trial.as_ref().unwrap_or(&self.best).clone()
    }

    fn simplify(&mut self) -> bool {
        self.best = self.current();
        self.rest = simpler(&self.best, self.has_echo);
        self.rest.reverse();
        self.complicate()
    }

    fn complicate(&mut self) -> bool {
        self.trial = self.rest.pop();
        self.trial.is_some()
    }
}

fn simpler(workload: &Workload, has_echo: bool) -> Vec<Workload> {
    let steps = &workload.steps;
    // Do not shrink a workload that restarts the server. It is short already, and each variant
    // would take dozens of starts of the program.
    if steps.iter().any(|step| step.action.stops_server()) {
        return Vec::new();
    }
    let with = |steps: Vec<Step>| Workload { steps, ..workload.clone() };
    let splice = |index: usize, new: Option<Step>| {
        with([&steps[..index], new.as_slice(), &steps[index + 1..]].concat())
    };
    let mut all: Vec<_> = single_reads(steps).chain(halves(steps)).map(with).collect();
    all.push(Workload { provoke: false, ..workload.clone() });
    all.push(Workload { cancel_and_read: false, ..workload.clone() });
    all.push(Workload { tokens: Default::default(), ..workload.clone() });
    all.push(Workload { recheck: false, ..workload.clone() });
    all.push(Workload { client: Default::default(), ..workload.clone() });
    all.push(Workload { server: Default::default(), ..workload.clone() });
    all.extend(steps.iter().map(|step| with(vec![step.clone().client(1)])));
    if steps.len() > 2 {
        all.extend((0..steps.len()).rev().map(|index| splice(index, None)));
    }
    all.push(with(steps.iter().map(|step| step.clone().client(1)).collect()));
    all.push(Workload { ids: Vec::new(), ..workload.clone() });
    all.push(Workload { cancels: false, ..workload.clone() });
    for (index, step) in steps.iter().enumerate() {
        all.extend(simpler_steps(step, has_echo).map(|step| splice(index, Some(step))));
    }
    all.retain(|candidate| candidate != workload);
    all
}

/// The variants of a race that keep just one of its final reads.
fn single_reads(steps: &[Step]) -> impl Iterator<Item = Vec<Step>> {
    let barrier = steps.iter().rposition(|step| step.action.is_barrier());
    let (writes, reads) = steps.split_at(barrier.map_or(steps.len(), |index| index + 1));
    reads.chunks(1).map(move |read| [writes, read].concat())
}

/// A workload that calls a whole catalogue is too long to shrink a step at a time. This gives the
/// steps for each half of its tools, or once one tool is left, each half of the steps.
fn halves(steps: &[Step]) -> Vec<Vec<Step>> {
    let name = |step: &Step| match &step.action {
        Action::Call(name) => Some(name.clone()),
        _ => None,
    };
    let names = Vec::from_iter(steps.iter().filter_map(name).collect::<BTreeSet<_>>());
    if names.len() > 1 {
        let only = |kept: &[String]| {
            let is_kept = |step: &&Step| name(step).is_none_or(|name| kept.contains(&name));
            steps.iter().filter(is_kept).cloned().collect()
        };
        names.chunks(names.len().div_ceil(2)).map(only).collect()
    } else if names.len() == 1 && steps.len() > 3 {
        steps.chunks(steps.len().div_ceil(2)).map(<[Step]>::to_vec).collect()
    } else {
        Vec::new()
    }
}

fn simpler_steps(step: &Step, has_echo: bool) -> impl Iterator<Item = Step> {
    let plainer = [
        Step { timeout: None, ..step.clone() },
        Step { cancel: None, ..step.clone() },
        Step { cut: None, cuts_own_connection: false, ..step.clone() },
        Step { style: None, ..step.clone() },
        Step { api_fault: None, ..step.clone() },
        Step { overlap: false, ..step.clone() },
    ];
    let echo = has_echo.then_some(Action::Echo);
    let actions = echo.into_iter().chain(smaller(&step.action));
    plainer.into_iter().chain(actions.map(|action| Step { action, ..step.clone() }))
}

fn smaller(action: &Action) -> Vec<Action> {
    fn below<T: PartialOrd>(
        values: impl IntoIterator<Item = T>,
        limit: T,
        action: fn(T) -> Action,
    ) -> Vec<Action> {
        values.into_iter().filter(|value| *value < limit).map(action).collect()
    }
    let times = TIMES.map(Duration::from_millis);
    match *action {
        Action::Slow(time) => below(times, time, Action::Slow),
        Action::Silent(time) => below(times, time, Action::Silent),
        Action::Idle(time) => below(times, time, Action::Idle),
        Action::Abandon(time) => below(times, time, Action::Abandon),
        Action::PauseReading(time) => below(times, time, Action::PauseReading),
        Action::Progress(steps) => below(1..=2, steps, Action::Progress),
        Action::Upload(bytes) => below(SIZES, bytes, Action::Upload),
        Action::Download(bytes) => below(SIZES, bytes, Action::Download),
        Action::Example(index) => below(0..index, index, Action::Example),
        _ => Vec::new(),
    }
}
