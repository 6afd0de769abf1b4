//! Rules of good practice that the specification does not state.

mod client;
mod delivery;
mod forwarding;
mod proxy;
mod server;
mod stream_end;

use std::ops::RangeInclusive;
use std::time::Duration;

use sim_core::Level;

use super::judge::Judge;
use super::rule::{Check, Party, Rule, Source, Transports};
use crate::Revision;

pub(crate) use server::DRAINING;

pub(super) static GROUPS: &[&[Rule]] = &[
    delivery::RULES,
    forwarding::RULES,
    proxy::RULES,
    server::RULES,
    stream_end::RULES,
    client::RULES,
];

/// How long a party may take to do something that needs no waiting, not counting delays by faults.
const PROMPT: Duration = Duration::from_secs(5);

const fn rule(
    id: &'static str,
    (level, party): (Level, Party),
    revisions: RangeInclusive<Revision>,
    check: fn(&mut Judge<'_>),
    reason: &'static str,
) -> Rule {
    Rule {
        id,
        level,
        revisions,
        party,
        transports: Transports::All,
        source: Source::Hygiene,
        reason,
        check: Check::By(check),
    }
}
