//! A rule: what it demands, of whom, and the function that judges it.

use std::ops::RangeInclusive;

use sim_core::Level;

use super::judge::Judge;
pub(crate) use crate::Revision::{V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};
use crate::{Revision, Transport};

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
    pub(crate) transports: Transports,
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

    /// The pages of the specification that state it: the one of its first revision, and then the
    /// one of 2026-07-28 if that revision moved it.
    pub fn pages(&self) -> Vec<&'static str> {
        let Source::Spec(page) = self.source else { return Vec::new() };
        let moved = match (page, self.transports) {
            ("basic/utilities/cancellation" | "basic/lifecycle", _) => {
                "basic/patterns/cancellation"
            }
            ("basic/utilities/progress", _) => "basic/patterns/progress",
            ("basic/transports", Transports::Stdio) => "basic/transports/stdio",
            ("basic/transports", Transports::All) => "basic/transports/index",
            ("basic/transports", _) => "basic/transports/streamable-http",
            _ => return vec![page],
        };
        let eras = [(self.revisions.start(), page, false), (self.revisions.end(), moved, true)];
        let held = eras.into_iter().filter(|(end, _, stateless)| end.is_stateless() == *stateless);
        held.map(|(_, page, _)| page).collect()
    }

    /// Whether a party in `role` can be found to break it. `transport` is `None` for stdio.
    pub(super) fn binds(
        &self,
        role: Party,
        transport: Option<Transport>,
        revision: Revision,
    ) -> bool {
        // A proxy is a server on one hop and a client on the next.
        let has_role = [Party::Any, role].contains(&self.party) || role == Party::Proxy;
        let has_transport = match self.transports {
            Transports::All => true,
            Transports::Stdio => transport.is_none(),
            Transports::Http => transport.is_some(),
            Transports::HttpSse => transport == Some(Transport::HttpSse),
            Transports::StreamableHttp => transport == Some(Transport::StreamableHttp),
        };
        has_role
            && has_transport
            && self.revisions.contains(&revision)
            && self.impossible().is_none()
    }

    pub(super) const fn over(self, transports: Transports) -> Rule {
        Rule { transports, ..self }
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

/// The transports over which a rule can be broken.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Transports {
    All,
    Stdio,
    /// Either transport over HTTP.
    Http,
    HttpSse,
    StreamableHttp,
}

pub(crate) const EVERY_REVISION: RangeInclusive<Revision> = V2024_11_05..=V2026_07_28;
/// The revisions whose sessions open with `initialize`.
pub(crate) const HANDSHAKE_ERA: RangeInclusive<Revision> = V2024_11_05..=V2025_11_25;
pub(crate) const STATELESS_ERA: RangeInclusive<Revision> = V2026_07_28..=V2026_07_28;
