//! Judges a run from outside: by its traffic, the outcomes of its calls and the exits of its
//! programs.
//!
//! Start a [`Checker`] first thing in a run. When the run ends, each of the [`rules`] is applied to
//! all that happened, and what they find joins the run's findings.

mod call;
mod checker;
mod conclude;
mod exempt;
mod expected;
mod hygiene;
mod judge;
mod log;
mod outcome;
mod rule;
mod rules;
pub(crate) mod tag;
pub(crate) mod wording;

pub use call::NotedCall;
pub use checker::Checker;
pub use log::{LoggedCall, LoggedRequest};
pub use rule::{Party, Rule, Source};

pub(crate) use call::{Purpose, find_nonce, is_any_request_open};
pub(crate) use checker::stop_watching;
pub(crate) use exempt::exempt;
pub(crate) use expected::{Assertion, Expected, Profile, Reliability, answer, first_text};
pub(crate) use hygiene::DRAINING;
pub(crate) use outcome::{FAILED_CALL, note_resources, note_survivors};
pub(crate) use rules::{GRACE, needs_auth};

/// The former name of [`NotedCall`].
#[deprecated = "renamed to `NotedCall`"]
pub type Call = NotedCall;

/// Every built-in rule: those of outcome, those of the specification, then those of hygiene.
pub fn rules() -> impl Iterator<Item = &'static Rule> + Clone {
    let groups =
        [outcome::RULES, outcome::API_RULES].into_iter().chain(rules::GROUPS.iter().copied());
    groups.chain(hygiene::GROUPS.iter().copied()).flatten()
}

/// The rules that a party in `role` can be found to break. `transport` is `None` for stdio.
///
/// A rule is untried if no run has covered it in the coverage group `rules`.
pub(crate) fn rules_for(
    role: Party,
    transport: Option<crate::Transport>,
    revision: crate::Revision,
) -> impl Iterator<Item = &'static Rule> {
    rules().filter(move |rule| rule.binds(role, transport, revision))
}
