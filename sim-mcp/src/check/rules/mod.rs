//! The rules that the specification states, a file for each group.
//!
//! A rule judges only what the wire proves. Where a correct party could have produced the same
//! bytes through a race, a queue or a fault, the rule stays silent.

mod authorization;
mod cancellation;
mod evidence;
mod http;
mod lifecycle;
mod liveness;
mod logging;
mod messages;
mod mirroring;
mod progress;
mod results;
mod resumption;
mod round_trips;
mod routing;
mod sessions;
mod shapes;
mod stateless;
mod subscriptions;
mod tasks;

use super::rule::Rule;

pub(crate) use evidence::GRACE;

/// Whether the rule has nothing to judge in a run without an authorization server.
pub(crate) fn needs_auth(id: &str) -> bool {
    authorization::RULES.iter().any(|rule| rule.id == id)
}

pub(super) static GROUPS: &[&[Rule]] = &[
    messages::RULES,
    liveness::RULES,
    results::RULES,
    lifecycle::RULES,
    progress::RULES,
    cancellation::RULES,
    http::RULES,
    routing::RULES,
    sessions::RULES,
    resumption::RULES,
    stateless::RULES,
    mirroring::RULES,
    round_trips::RULES,
    subscriptions::RULES,
    logging::RULES,
    tasks::RULES,
    authorization::RULES,
];
