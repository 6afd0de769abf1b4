//! A rule: what it demands, of whom, and the function that judges it.

use std::ops::RangeInclusive;

use sim_core::Level;

use super::judge::Judge;
use crate::Revision;

/// One entry of the catalogue that [`rules`](super::rules) returns.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The name in findings, `--allow` and `--deny`.
    pub id: &'static str,
    /// The level of a breach. A few rules judge some cases more or less harshly.
    pub level: Level,
    /// The revisions that it holds for.
    pub revisions: RangeInclusive<Revision>,
    /// Who can break it.
    pub party: Party,
    /// Where it comes from.
    pub source: Source,
    /// What it demands and why, in a sentence or two.
    pub reason: &'static str,
    pub(crate) check: Check,
}

impl Rule {
    /// Why the rule cannot be judged from outside, for the few that cannot.
    pub fn impossible(&self) -> Option<&'static str> {
        match self.check {
            Check::By(_) => None,
            Check::Impossible(reason) => Some(reason),
        }
    }
}

/// The role that a rule binds. Each hop of a proxy has a client and a server of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Party {
    /// Either end of a hop.
    Any,
    /// The end that dials or spawns.
    Client,
    /// The end that listens or is spawned.
    Server,
    /// A node between two hops.
    Proxy,
}

/// Where a rule comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// This page of the specification, such as `basic/transports`.
    Spec(&'static str),
    /// Not in the specification, but what a careful implementation does.
    Hygiene,
    /// The outcome that users care about: nothing hangs, fails, dies or leaks.
    Outcome,
}

#[derive(Debug)]
pub(crate) enum Check {
    By(fn(&mut Judge<'_>)),
    Impossible(&'static str),
}

/// The revisions by letter, oldest first, to keep the ranges in rules short.
pub(crate) const A: Revision = Revision::ALL[0];
pub(crate) const B: Revision = Revision::ALL[1];
pub(crate) const C: Revision = Revision::ALL[2];
pub(crate) const D: Revision = Revision::ALL[3];
pub(crate) const E: Revision = Revision::ALL[4];
