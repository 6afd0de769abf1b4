//! Our own rules: nothing hangs, fails without cause, dies or leaks.

mod answers;
mod api_conduct;
mod api_evidence;
mod baseline;
mod circumstances;
mod crash;
mod excuse;
mod failures;
mod hangs;
mod leaks;
mod shutdown;
mod trace;

use sim_core::Level;

use super::rule::{Check, EVERY_REVISION, Party, Rule, Source, Transports};

pub(super) use api_conduct::RULES as API_RULES;
pub(super) use baseline::RELEASE;
pub(crate) use failures::FAILED_CALL;
pub(super) use hangs::life;
pub(crate) use leaks::{note_resources, note_survivors};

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

/// The empty check of a rule that needs further runs of the program, which only the harness can
/// make.
fn judged_by_harness(_: &mut super::judge::Judge<'_>) {}

pub(super) const RULES: &[Rule] = &[
    rule(
        "call-settles",
        Level::Error,
        Party::Any,
        "Every call, connect, cancel and close returns something, within its deadline if it has \
         one. No fault excuses a hang. The party that last held the request is blamed.",
        Check::By(hangs::settles),
    ),
    rule(
        failures::COMPLETES,
        Level::Error,
        Party::Any,
        "A call succeeds unless one of the injected faults explains its failure or timeout. The \
         party that sent the error, or that last held the request, is blamed.",
        Check::By(failures::judge_failures),
    ),
    rule(
        failures::RECOVERS,
        Level::Error,
        Party::Server,
        "Once the faults are over, each tool works again. A cancel or a cut leaves no lock held, \
         no pool drained and no state broken.",
        Check::By(failures::judge_failures),
    ),
    rule(
        failures::ISOLATED,
        Level::Error,
        Party::Server,
        "One client's cancel, new session or slow link does not fail another client's call. \
         Holding that call up is a warning.",
        Check::By(failures::judge_failures),
    )
    .over(Transports::Http),
    rule(
        failures::OVERLAP,
        Level::Error,
        Party::Server,
        "A tool that works alone also works while other calls run. It may say that it is busy.",
        Check::By(failures::judge_failures),
    ),
    rule(
        "right-answer",
        Level::Error,
        Party::Any,
        "A result is the one that its call should get: it passes its example's assertion, or \
         agrees with what the tool answers when called alone. No fault excuses a wrong one. The \
         party that first sent it is blamed.",
        Check::By(answers::right_answer),
    ),
    rule(
        "no-foreign-data",
        Level::Error,
        Party::Server,
        "The result of a read-only call holds nothing from the arguments of another read-only \
         call, unless the tool is seen to show a history on purpose.",
        Check::By(answers::no_foreign_data),
    ),
    rule(
        crate::serial::SERIAL_ORDER,
        Level::Error,
        Party::Server,
        "Overlapping calls, and the reads after them, get the results of some serial order of the \
         same calls on a fresh server. A refusal that leaves no effect is legal.",
        Check::By(judged_by_harness),
    ),
    rule(
        crate::serial::CRASH_SAFE,
        Level::Error,
        Party::Server,
        "After a kill and a restart, the reads show the state from before a write or from after \
         it. To lose an acknowledged write that a clean restart keeps is a warning.",
        Check::By(judged_by_harness),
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
        "No message is longer than 64 MiB, and a run's decoded traffic stays under 1 GiB. No \
         party is refused 1,000 connections within a minute. Past any of these limits the run ends.",
        Check::By(crash::no_flood),
    ),
    rule(
        "exits-on-eof",
        Level::Warning,
        Party::Server,
        "When its input ends, a stdio server answers the calls that it has read, and exits. To \
         crash then with nothing to do is an error.",
        Check::By(shutdown::exits_on_eof),
    )
    .over(Transports::Stdio),
    rule(
        "no-leaked-descriptors",
        Level::Warning,
        Party::Server,
        "The number of files, pipes and sockets that a program holds open does not grow steadily \
         with the number of its calls.",
        Check::By(leaks::descriptors),
    ),
    rule(
        "no-leaked-children",
        Level::Warning,
        Party::Server,
        "The number of a program's child processes does not grow steadily with the number of its \
         calls, and none outlives it.",
        Check::By(leaks::children),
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
