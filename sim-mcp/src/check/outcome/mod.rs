//! Our own rules: nothing hangs, fails without cause, dies or leaks.

mod baseline;
mod calls;
mod crash;
mod excuse;

use sim_core::Level;

use super::rule::{Check, EVERY_REVISION, Party, Rule, Source, Transports};

pub(super) use baseline::RELEASE;
pub(super) use calls::life;

const fn rule(
    id: &'static str,
    level: Level,
    party: Party,
    reason: &'static str,
    check: Check,
) -> Rule {
    Rule {
        id,
        level,
        revisions: EVERY_REVISION,
        party,
        transports: Transports::All,
        source: Source::Outcome,
        reason,
        check,
    }
}

pub(super) const RULES: &[Rule] = &[
    rule(
        "call-settles",
        Level::Error,
        Party::Any,
        "Every call, connect, cancel and close returns something, within its deadline if it has \
         one. No fault excuses a hang. The party that last held the request is blamed.",
        Check::By(calls::settles),
    ),
    rule(
        "call-completes",
        Level::Error,
        Party::Any,
        "A call succeeds unless the injected faults account for its failure or timeout. The party \
         that last held the request is blamed.",
        Check::By(calls::completes),
    ),
    rule(
        "right-answer",
        Level::Error,
        Party::Any,
        "A result is the one that its call should get: it echoes the call's nonce, or passes its \
         example's assertion. No fault excuses a wrong one. The party that first sent it is blamed.",
        Check::By(calls::answers),
    ),
    rule(
        "no-crash",
        Level::Error,
        Party::Any,
        "No program panics or dies unless we killed it, or its parent told it to go.",
        Check::By(crash::no_crash),
    ),
    rule(
        "no-flood",
        Level::Error,
        Party::Any,
        "No message is longer than 64 MiB, and a run's decoded traffic stays under 1 GiB. Past \
         either limit the run ends.",
        Check::By(crash::no_flood),
    ),
    rule(
        "back-to-baseline",
        Level::Warning,
        Party::Any,
        "Once the clients have closed, the streams, sessions and child processes that were made \
         for them are released.",
        Check::By(baseline::back_to_baseline),
    ),
];
