//! Judges a run from outside: by its traffic, the outcomes of its calls and the exits of its
//! programs.
//!
//! Start a [`Checker`] first thing in a run. When the run ends, each of the [`rules`] is applied to
//! all that happened, and what they find joins the run's findings.

mod call;
mod checker;
mod conclude;
mod exempt;
mod hygiene;
mod judge;
mod outcome;
mod rule;
mod rules;

pub use call::Call;
pub use checker::Checker;
pub use rule::{Party, Rule, Source};

pub(crate) use exempt::exempt;
pub(crate) use hygiene::DRAINING;
pub(crate) use rules::GRACE;

/// Every built-in rule: those of outcome, those of the specification, then those of hygiene.
pub fn rules() -> impl Iterator<Item = &'static Rule> + Clone {
    let groups = [outcome::RULES].into_iter().chain(rules::GROUPS.iter().copied());
    groups.chain(hygiene::GROUPS.iter().copied()).flatten()
}

/// The rules that a party in `role` can be found to break. `transport` is `None` for stdio.
///
/// One that no run has covered, in the group `rules`, is untried.
#[cfg_attr(not(test), expect(dead_code, reason = "no verdict lists the untried rules yet"))]
pub(crate) fn rules_for(
    role: Party,
    transport: Option<crate::Transport>,
    revision: crate::Revision,
) -> impl Iterator<Item = &'static Rule> {
    rules().filter(move |rule| rule.binds(role, transport, revision))
}
