//! Judges a run from outside: by its traffic, the outcomes of its calls and the exits of its
//! programs.
//!
//! Start a [`Checker`] first thing in a run. When the run ends, each of the [`rules`] is applied to
//! all that happened, and what they find joins the run's findings.

mod call;
mod checker;
mod conclude;
mod hygiene;
mod judge;
mod outcome;
mod rule;
mod rules;

pub use call::Call;
pub use checker::Checker;
pub use rule::{Party, Rule, Source};

/// Every built-in rule: those of outcome, those of the specification, then those of hygiene.
pub fn rules() -> impl Iterator<Item = &'static Rule> + Clone {
    let groups = [outcome::RULES].into_iter().chain(rules::GROUPS.iter().copied());
    groups.chain(hygiene::GROUPS.iter().copied()).flatten()
}
