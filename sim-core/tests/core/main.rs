//! The simulator, through its public API.

mod attribute;
mod clock;
mod determinism;
mod findings;
mod fixed_inputs;
mod kit;
mod nodes;
mod regressions;
mod reports;
mod seams;
mod search;
mod settings;
mod shrinking;
mod suites;
mod tasks;
