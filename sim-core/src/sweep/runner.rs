//! One job's means of running cases.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::Sweep;
use super::aim::{self, Singles};
use super::sample::Sampler;
use super::search::{BLOCK, Lap, Survey};
use super::subject::Subject;
use crate::case::{Input, Plan, Request};
use crate::choice::{Census, Departure};
use crate::ext::Worker;
use crate::finding::Key;
use crate::{Finding, Level, Outcome, Rng};

/// What the calm run of an input has to teach.
#[derive(Default)]
pub(super) struct Calm {
    /// Empty if each block draws its own input, as a block has too few seeds to try them all.
    pub(super) singles: Singles,
    pub(super) lap: Option<Lap>,
    /// How many seeds from 0 try every group of `singles`.
    pub(super) seeds_for_groups: u64,
    pub(super) sampler: Sampler,
    errors: BTreeSet<Key>,
}

impl Calm {
    /// The turn at the single departures that `seed` takes, if it takes one.
    pub(super) fn turn(&self, seed: u64) -> Option<u64> {
        self.lap?.turn(seed)
    }
}

/// What all jobs have in common.
#[derive(Default)]
pub(super) struct Shared {
    /// The calm run of a test that aims at one input.
    pub(super) calm: OnceLock<Calm>,
    common_places: OnceLock<BTreeSet<String>>,
}

pub(super) struct Runner<'a> {
    pub(super) sweep: &'a Sweep,
    pub(super) subject: &'a dyn Subject,
    shared: &'a Shared,
    pub(super) worker: Option<Box<dyn Worker>>,
    /// The calm run of the latest block, by its first seed.
    block: Option<(u64, Calm)>,
}

/// Answers a request in an isolated worker.
pub(super) fn serve(subject: &dyn Subject, request: &[u8]) -> Vec<u8> {
    let outcome = serde_json::from_slice(request).map(|request| subject.execute(&request));
    outcome.and_then(|outcome| serde_json::to_vec(&outcome)).unwrap_or_default()
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        sweep: &'a Sweep,
        subject: &'a dyn Subject,
        shared: &'a Shared,
        worker: Option<Box<dyn Worker>>,
    ) -> Self {
        Runner { sweep, subject, shared, worker, block: None }
    }

    pub(super) fn run(&mut self, request: &Request) -> Outcome {
        let dated = self.sweep.date.map(|date| Request { date: Some(date), ..request.clone() });
        let request = dated.as_ref().unwrap_or(request);
        let Some(worker) = &mut self.worker else { return self.subject.execute(request) };
        let garbled = |error| Box::new(Finding::unsupported(format!("a worker failed: {error}")));
        let answer = serde_json::to_vec(request)
            .map_err(garbled)
            .and_then(|bytes| worker.call(request.seed, &bytes))
            .and_then(|bytes| serde_json::from_slice(&bytes).map_err(garbled));
        answer.unwrap_or_else(|finding| Outcome {
            departures: request.plan.script.clone(),
            ..Outcome::of_finding(request.seed, *finding)
        })
    }

    /// The run that `seed` stands for.
    pub(super) fn request(&mut self, seed: u64) -> Request {
        let (search, step_limit) = (self.sweep.search.strategy(), self.sweep.step_limit);
        let (plan, input) = if seed == 0 {
            (Plan::default(), 0)
        } else if self.subject.aims_at_one_input() {
            let (fixed, turn) = (self.subject.fixed_inputs(), seed.div_ceil(2));
            if seed % 2 == 1 && turn < fixed {
                (Plan::default(), turn)
            } else if seed % 4 == 1 && fixed > 0 {
                (search.plan_for_drawn_input(seed, &mut Block { runner: self, first: 0 }), seed)
            } else {
                (search.plan(seed, &mut Block { runner: self, first: 0 }), 0)
            }
        } else {
            let first = seed - seed % BLOCK;
            let plan = search.plan_in_block(seed, &mut Block { runner: self, first });
            (plan, if search.shares_input(seed) { first } else { seed })
        };
        Request { plan, ..Request::calm(seed, Input::drawn(input), step_limit) }
    }

    /// How many seeds from 0 try every group of departures. Until the calm run has been surveyed,
    /// that may be any number.
    pub(super) fn seeds_for_groups(&self) -> u64 {
        match self.shared.calm.get() {
            Some(calm) => calm.seeds_for_groups,
            None if self.subject.aims_at_one_input() => u64::MAX,
            None => 0,
        }
    }

    fn calm(&mut self, first: u64) -> &Calm {
        if self.subject.aims_at_one_input() {
            return self.shared.calm.get_or_init(|| self.survey(0));
        }
        let block = self.block.take().filter(|block| block.0 == first);
        let block = block.unwrap_or_else(|| (first, self.survey(first)));
        &self.block.insert(block).1
    }

    /// Makes the run of `request` for its census.
    pub(super) fn census(&mut self, request: Request) -> Census {
        self.run(&Request { census: true, ..request }).census.unwrap_or_default()
    }

    fn census_request(&self, seed: u64) -> Request {
        Request { census: true, ..Request::calm(seed, Input::drawn(seed), self.sweep.step_limit) }
    }

    fn survey(&mut self, seed: u64) -> Calm {
        let mut outcome = self.run(&self.census_request(seed));
        let common_places = if seed == 0 { &BTreeSet::new() } else { self.common_places() };
        self.study(&mut outcome, common_places)
    }

    /// The places that the inputs of the first two blocks both reach. Any input is likely to reach
    /// them, as it does a handshake.
    fn common_places(&mut self) -> &'a BTreeSet<String> {
        self.shared.common_places.get_or_init(|| {
            let [first, second] = [0, BLOCK].map(|seed| {
                let points = self.census(self.census_request(seed)).points;
                BTreeSet::from_iter(points.iter().map(|point| self.sweep.emphasis.group(point).1))
            });
            &first & &second
        })
    }

    /// Takes the census out of a calm run of seed 0, which then need not be made again.
    pub(super) fn learn_calm(&mut self, outcome: &mut Outcome) {
        let calm = self.study(outcome, &BTreeSet::new());
        if self.subject.aims_at_one_input() {
            self.shared.calm.get_or_init(|| calm);
        } else {
            self.block = Some((0, calm));
        }
    }

    fn study(&self, outcome: &mut Outcome, common_places: &BTreeSet<String>) -> Calm {
        let (census, emphasis) = (outcome.census.take().unwrap_or_default(), &self.sweep.emphasis);
        let singles = match self.subject.aims_at_one_input() {
            true => aim::singles(&census, emphasis),
            false => Singles::default(),
        };
        let groups = singles.group_count();
        let lap = self.sweep.search.strategy().lap(groups, self.subject.fixed_inputs());
        Calm {
            lap,
            seeds_for_groups: lap.map_or(0, |lap| lap.seeds_for(groups)),
            singles,
            sampler: Sampler::new(census, emphasis, common_places),
            errors: outcome.findings.iter().map(Finding::key).collect(),
        }
    }

    /// The finding that a run is known by. An error that even the calm run has would hide all that
    /// comes after it, so any other error goes first.
    pub(super) fn primary<'b>(&mut self, outcome: &'b Outcome) -> Option<&'b Finding> {
        let first = outcome.primary()?;
        let mut errors = outcome.findings.iter().filter(|finding| finding.level == Level::Error);
        if first.level != Level::Error
            || !self.subject.aims_at_one_input()
            || errors.clone().count() == 1
        {
            return Some(first);
        }
        let known = &self.calm(0).errors;
        errors.find(|error| !known.contains(&error.key())).or(Some(first))
    }

    /// The finding of `outcome` that is the same failure as `key`.
    pub(super) fn shown<'b>(&mut self, outcome: &'b Outcome, key: &Key) -> Option<&'b Finding> {
        match self.primary(outcome) {
            Some(primary) => Some(primary).filter(|primary| primary.key() == *key),
            None => outcome.findings.iter().find(|warning| warning.key() == *key),
        }
    }
}

/// The input of the seed `first`, which the later seeds of its block share.
struct Block<'a, 'b> {
    runner: &'a mut Runner<'b>,
    first: u64,
}

impl Survey for Block<'_, '_> {
    fn calm(&mut self) -> &Calm {
        self.runner.calm(self.first)
    }

    fn follow(&mut self, script: &mut Vec<Departure>, rng: &mut Rng) {
        let plan = Plan::scripted(script.clone());
        let after = self.runner.census(Request { plan, ..self.runner.census_request(self.first) });
        script.extend(self.calm().sampler.pick_new(&after, rng));
    }
}
