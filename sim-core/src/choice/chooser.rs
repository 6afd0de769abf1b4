//! Answers a run's choice points from its plan, and keeps the answers.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{mem, ptr};

use super::census::{Census, MOST_LISTED, Point, Timer};
use super::draw::Drawer;
use super::{Amount, DEFER, Departure, Kind, Span};
use crate::case::Request;
use crate::node::Nodes;
use crate::table::Task;
use crate::time::{Instant, TimerId};
use crate::world;

/// A run with more departures than this is reported by its seed, unshrunk.
const MOST_DEPARTURES: usize = 100_000;

/// The amounts that a script gives one kind, by target and occurrence.
type Script = BTreeMap<(String, u64), Option<Amount>>;

struct KindState {
    kind: &'static Kind,
    has_struck: bool,
    odds: Option<u64>,
    script: Script,
    /// How often each target has been asked about.
    asked: BTreeMap<String, u64>,
    listed: usize,
}

pub(crate) struct Chooser {
    kinds: Vec<KindState>,
    /// The scripts of kinds that have not been asked about yet.
    scripts: BTreeMap<String, Script>,
    deferrals: Script,
    drawer: Option<Drawer>,
    names_everything: bool,
    needs_names: bool,
    healed: bool,
    pub(super) pauses: u32,
    /// Changes each target before it is counted.
    pub(crate) rename: Option<fn(&str) -> String>,
    taken: Vec<Departure>,
    census: Option<Census>,
    /// The census's timers that may yet be cancelled, by index.
    open_timers: Vec<(TimerId, usize)>,
}

/// A choice point that might be answered with "yes".
pub(super) struct Question {
    kind: &'static Kind,
    pub(super) needs_target: bool,
    index: usize,
    span: Span,
    drawn: Option<u64>,
}

impl Chooser {
    pub(crate) fn new(request: &Request) -> Self {
        let plan = &request.plan;
        let mut scripts = BTreeMap::<String, Script>::new();
        for departure in &plan.script {
            let script = scripts.entry(departure.kind.clone()).or_default();
            script.insert((departure.target.clone(), departure.nth), departure.amount);
        }
        Chooser {
            kinds: Vec::new(),
            deferrals: scripts.remove(DEFER.name).unwrap_or_default(),
            scripts,
            drawer: plan.draws.map(|draws| Drawer::new(request.seed, draws, plan.order)),
            names_everything: request.record || request.census,
            needs_names: request.record || request.census || !plan.script.is_empty(),
            healed: false,
            pauses: 0,
            rename: None,
            taken: Vec::new(),
            census: request.census.then(Census::default),
            open_timers: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn needs_names(&self) -> bool {
        self.needs_names
    }

    pub(crate) fn heal(&mut self) {
        self.healed = true;
    }

    fn is_calm(&self) -> bool {
        self.healed || self.pauses > 0
    }

    fn index_of(&mut self, kind: &'static Kind) -> usize {
        // Addresses are quicker to compare, but two statics may share a name.
        let by_address = self.kinds.iter().position(|state| ptr::eq(state.kind, kind));
        let by_name = || self.kinds.iter().position(|state| state.kind.name == kind.name);
        by_address.or_else(by_name).unwrap_or_else(|| {
            self.kinds.push(KindState {
                kind,
                has_struck: false,
                odds: self.drawer.as_mut().and_then(|drawer| drawer.odds(kind)),
                script: self.scripts.remove(kind.name).unwrap_or_default(),
                asked: BTreeMap::new(),
                listed: 0,
            });
            self.kinds.len() - 1
        })
    }

    pub(super) fn ask(&mut self, kind: &'static Kind, span: Span) -> Option<Question> {
        if self.is_calm() || self.drawer.is_none() && !self.needs_names {
            return None;
        }
        let index = self.index_of(kind);
        let state = &self.kinds[index];
        let drawn = self.drawer.as_mut().and_then(|drawer| drawer.draw(kind, state.odds, span));
        let needs_target = self.names_everything || !state.script.is_empty();
        (needs_target || drawn.is_some()).then_some(Question {
            kind,
            needs_target,
            index,
            span,
            drawn,
        })
    }

    /// Returns the amount, and the departure if it has a name.
    pub(super) fn answer(
        &mut self,
        Question { kind, index, span, drawn, .. }: Question,
        target: Option<String>,
    ) -> Option<(u64, Option<Departure>)> {
        let state = &mut self.kinds[index];
        let Some(target) = target else {
            state.has_struck |= drawn.is_some();
            return Some((drawn?, None));
        };
        let target = self.rename.map(|rename| rename(&target)).unwrap_or(target);
        let asked = state.asked.entry(target.clone()).or_default();
        *asked += 1;
        let point = (target, *asked);
        let scripted = state.script.get(&point).map(|amount| amount.map_or(0, Amount::value));
        self.list(kind, span, || point.clone());
        let value = scripted.or(drawn)?;
        self.kinds[index].has_struck = true;
        let amount = match span {
            Span::Flag => None,
            Span::Nanos(low, high) => {
                Some(Amount::Time(Duration::from_nanos(value.clamp(low, high))))
            }
            Span::Number(low, high) => Some(Amount::Number(value.clamp(low, high))),
        };
        let departure = Departure::new(kind.name, point.0, point.1, amount);
        Some((amount.map_or(0, Amount::value), Some(departure)))
    }

    /// Adds a point, given as its target and occurrence, to the census.
    pub(super) fn list(
        &mut self,
        kind: &'static Kind,
        span: Span,
        point: impl FnOnce() -> (String, u64),
    ) {
        if self.census.is_none() || self.is_calm() {
            return;
        }
        let index = self.index_of(kind);
        self.kinds[index].listed += 1;
        if let Some(census) =
            self.census.as_mut().filter(|_| self.kinds[index].listed <= MOST_LISTED)
        {
            let ((target, nth), at) = (point(), world::now());
            let (kind, family, is_fault) = (kind.name.into(), kind.family.into(), kind.is_fault);
            census.points.push(Point { kind, family, is_fault, target, nth, span, at });
        }
    }

    pub(super) fn keep(&mut self, departure: Departure) {
        if self.taken.len() < MOST_DEPARTURES {
            self.taken.push(departure);
        }
    }

    /// How many other tasks the script lets go before this turn of `task`.
    #[inline]
    pub(crate) fn deferral(&self, task: &Task, nodes: &Nodes) -> u32 {
        if self.deferrals.is_empty() {
            return 0;
        }
        let amount = self.deferrals.get(&(task.target(nodes), task.turns)).copied().flatten();
        amount.map_or(0, |amount| amount.value().try_into().unwrap_or(u32::MAX))
    }

    #[inline]
    pub(crate) fn timer_set(&mut self, deadline: Instant, id: Option<TimerId>) {
        if let Some(census) = self.census.as_mut().filter(|it| it.timers.len() < MOST_LISTED) {
            self.open_timers.extend(id.map(|id| (id, census.timers.len())));
            census.timers.push(Timer { set: world::now(), deadline, ended: deadline });
        }
    }

    pub(crate) fn timer_cancelled(&mut self, id: TimerId) {
        if let Some(census) = &mut self.census
            && let Some(open) = self.open_timers.iter().rposition(|open| open.0 == id)
        {
            census.timers[self.open_timers.swap_remove(open).1].ended = world::now();
        }
    }

    /// The names of the kinds that were answered with "yes".
    pub(crate) fn struck(&self) -> impl Iterator<Item = &'static str> {
        self.kinds.iter().filter(|state| state.has_struck).map(|state| state.kind.name)
    }

    pub(crate) fn finish(&mut self) -> (Vec<Departure>, Option<Census>) {
        (mem::take(&mut self.taken), self.census.take())
    }
}
