//! What the specification leaves unsaid and careful implementations do anyway.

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

/// How long a party with nothing in its way may take over what it should do at once.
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
