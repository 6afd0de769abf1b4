//! Makes a failing case smaller while the same failure persists.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::aim::{self, Emphasis};
use super::runner::Runner;
use crate::case::{Input, Plan, Request};
use crate::choice::{Amount, Departure};
use crate::finding::Key;

/// Runs of many turns use up the budget faster: this many count as one more run.
const STEPS_PER_RUN: u64 = 50_000;
/// Removing departures may overdraw the budget this many times, as nothing explains more.
const REMOVAL_FACTOR: u64 = 4;
/// A case with more departures than this is not worth polishing.
const FEW: usize = 5;
/// A run cuts this down to the longest time that its choice point allows.
const LONGEST: Duration = Duration::from_nanos(u64::MAX);

pub(super) struct Shrinker<'a, 'b> {
    runner: &'a mut Runner<'b>,
    key: &'a Key,
    /// The smallest case known to fail.
    pub(super) best: Request,
    /// Its digest, once it has been run.
    pub(super) digest: Option<u64>,
    /// The latest case that passed.
    pub(super) passing: Option<Request>,
    spent: u64,
    budget: u64,
    /// The real time after which the best case so far will do.
    deadline: Option<Instant>,
}

impl<'a, 'b> Shrinker<'a, 'b> {
    pub(super) fn new(
        runner: &'a mut Runner<'b>,
        key: &'a Key,
        best: Request,
        budget: u32,
        deadline: Option<Instant>,
    ) -> Self {
        Shrinker {
            runner,
            key,
            best,
            digest: None,
            passing: None,
            spent: 0,
            budget: budget.into(),
            deadline,
        }
    }

    /// Takes `departures` as the case if they fail the same way.
    pub(super) fn try_script(&mut self, departures: Vec<Departure>) -> bool {
        self.attempt(self.best.input.clone(), departures)
    }

    fn attempt(&mut self, input: Input, departures: Vec<Departure>) -> bool {
        let plan = Plan::scripted(departures);
        let mut request =
            Request { plan, ..Request::calm(self.best.seed, input, self.best.step_limit) };
        let mut shown = None;
        // A live case that fails only by luck would not show the failure again.
        for _ in 0..self.runner.sweep.attempts.map_or(1, |attempts| attempts.min(2)) {
            let outcome = self.runner.run(&request);
            self.spent += 1 + outcome.steps / STEPS_PER_RUN;
            if self.runner.shown(&outcome, self.key).is_none() {
                if outcome.primary().is_none() {
                    self.passing = Some(request);
                }
                return false;
            }
            shown = Some(outcome);
        }
        let outcome = shown.expect("there is at least one attempt");
        // What the run took leaves out the departures that hit nothing.
        request.plan.script = outcome.departures;
        (self.best, self.digest) = (request, Some(outcome.digest));
        true
    }

    fn can_spend(&self, limit: u64) -> bool {
        let has_time = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        self.spent < limit && has_time && !self.runner.sweep.is_interrupted()
    }

    fn script(&self) -> &[Departure] {
        &self.best.plan.script
    }

    pub(super) fn shrink(&mut self) {
        self.remove_kinds();
        self.remove_departures();
        self.substitute();
        if self.shrink_input() {
            self.remove_departures();
            self.substitute();
        }
        while self.absorb() {
            self.remove_departures();
        }
        self.prefer_plain_kinds();
        let before = self.script().to_vec();
        for index in 0..before.len() {
            self.shrink_amount(index);
        }
        // A shorter delay can make another departure needless.
        if self.script() != before && before.len() > 1 {
            self.remove_departures();
        }
    }

    /// Drops whole kinds, the most numerous first.
    fn remove_kinds(&mut self) {
        let kinds: BTreeSet<_> = self.script().iter().map(|it| it.kind.clone()).collect();
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_cached_key(|kind| self.script().iter().filter(|it| it.kind != *kind).count());
        for kind in kinds {
            let rest: Vec<_> = self.script().iter().filter(|it| it.kind != kind).cloned().collect();
            if (1..self.script().len()).contains(&rest.len()) && self.can_spend(self.budget) {
                self.try_script(rest);
            }
        }
    }

    /// Drops ever smaller stretches, until no single departure can go.
    fn remove_departures(&mut self) {
        let mut stretch = self.script().len().div_ceil(2);
        while stretch > 0 {
            let length = self.script().len();
            let mut end = length;
            while end > 0 && self.can_spend(REMOVAL_FACTOR * self.budget) {
                let start = end.saturating_sub(stretch);
                self.try_script([&self.script()[..start], &self.script()[end..]].concat());
                end = start.min(self.script().len());
            }
            stretch = match stretch {
                1 => usize::from((1..length).contains(&self.script().len())),
                _ => stretch.div_ceil(2).min(self.script().len()),
            };
        }
    }

    /// Several small departures often do what one large one would. Looks for that one.
    fn substitute(&mut self) {
        if self.script().len() < 2 || !self.can_spend(self.budget) {
            return;
        }
        let calm = Request::calm(self.best.seed, self.best.input.clone(), self.best.step_limit);
        let mut singles = aim::singles(&self.runner.census(calm), &Emphasis::default()).departures;
        singles.sort_by_cached_key(|single| {
            let likeness = |it: &Departure| (it.target == single.target, it.kind == single.kind);
            std::cmp::Reverse(self.script().iter().map(likeness).max())
        });
        let limit = self.spent + self.budget / 5;
        for single in singles {
            if !self.can_spend(limit) || self.try_script(vec![single]) {
                return;
            }
        }
    }

    /// Delays add up, so one may go if others are longer. Returns whether one went.
    fn absorb(&mut self) -> bool {
        let script = self.script().to_vec();
        if !(3..=2 * FEW).contains(&script.len()) {
            return false;
        }
        let time = |index: usize| match script[index].amount {
            Some(Amount::Time(time)) => Some((index, time)),
            _ => None,
        };
        let times: Vec<_> = (0..script.len()).filter_map(time).collect();
        for &(gone, added) in &times {
            let others = times.iter().filter(|it| it.0 != gone);
            let all = others.clone().map(|it| (it.0, LONGEST)).collect();
            let each = others.flat_map(|&(kept, own)| {
                [own.saturating_add(added), LONGEST].map(|longer| vec![(kept, longer)])
            });
            for changes in [all].into_iter().chain(each) {
                let mut shorter = script.clone();
                for (kept, longer) in changes {
                    shorter[kept].amount = Some(Amount::Time(longer));
                }
                shorter.remove(gone);
                if self.can_spend(self.budget) && self.try_script(shorter) {
                    return true;
                }
            }
        }
        false
    }

    /// Code offers its plainest kinds first, so a departure reads best as the first kind at its
    /// point that has the same effect.
    fn prefer_plain_kinds(&mut self) {
        if !(1..=FEW).contains(&self.script().len()) || !self.can_spend(self.budget) {
            return;
        }
        let points = self.runner.census(self.best.clone()).points;
        for departure in self.script().to_vec() {
            for plainer in aim::plainer(&departure, &points) {
                let swap =
                    |it: &Departure| if *it == departure { plainer.clone() } else { it.clone() };
                let script: Vec<_> = self.script().iter().map(swap).collect();
                if !self.can_spend(self.budget) || self.try_script(script) {
                    break;
                }
            }
        }
    }

    /// Walks the strategy's value tree. Returns whether the input got smaller.
    fn shrink_input(&mut self) -> bool {
        let original = self.best.input.clone();
        let Input::Drawn { seed, mut path } = original.clone() else { return false };
        let (mut step, limit, subject) = ('s', self.spent + self.budget, self.runner.subject);
        subject.walk(seed, &mut |tree| {
            while self.can_spend(limit) && tree.step(step) {
                path.push(step);
                let input = Input::Drawn { seed, path: path.clone() };
                let fails = self.retargeted().into_iter().any(|it| self.attempt(input.clone(), it));
                step = if fails { 's' } else { 'c' };
            }
        });
        self.budget = self.budget.max(self.spent + self.budget / 4);
        self.best.input != original
    }

    /// The departures as they are, and as they would be named if an operation before them had gone.
    fn retargeted(&self) -> Vec<Vec<Departure>> {
        let mut scripts = vec![self.script().to_vec()];
        for renumber in [|nth: u64| nth.max(2) - 1, |_| 1] {
            let moved = |it: &Departure| Departure { nth: renumber(it.nth), ..it.clone() };
            scripts.push(self.script().iter().map(moved).collect());
        }
        scripts.dedup();
        scripts
    }

    /// Finds the smallest round amount that will do, by bisection.
    fn shrink_amount(&mut self, index: usize) {
        let Some(departure) = self.script().get(index).cloned() else { return };
        let Some(amount) = departure.amount else { return };
        let mut ladder = &amount.round_values_below()[..];
        while !ladder.is_empty() && self.can_spend(self.budget) {
            let mut script = self.script().to_vec();
            let Some(ours) = script.iter_mut().find(|it| it.point() == departure.point()) else {
                return;
            };
            let middle = ladder.len() / 2;
            ours.amount = Some(amount.with_value(ladder[middle]));
            ladder =
                if self.try_script(script) { &ladder[..middle] } else { &ladder[middle + 1..] };
        }
    }
}
