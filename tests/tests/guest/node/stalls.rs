//! Stalls aimed at the timers that a program sets.

use std::time::Duration;

use sim_core::Outcome;
use sim_guest::Guest;
use sim_tests::runtime::Runtime;

use super::{guest, run_for_text, succeed, versions_when_long};
use crate::support::is_long;

const SEEDS: u64 = 50;

fn run(seed: u64, program: &Guest) -> Outcome {
    run_for_text(seed, || succeed(program.clone().allow_stalls(Duration::from_secs(1)))).0
}

fn deadline_test(runtime: &Runtime, name: &str) -> Guest {
    guest(runtime, &["node", "--test", "--test-name-pattern", name, "deadline.test.mjs"])
}

/// The details of the first failure of a program that passes its calm run.
fn first_failure(program: &Guest) -> String {
    assert_eq!(run(0, program).primary(), None);
    let finding = (1..SEEDS).find_map(|seed| run(seed, program).primary().cloned()).unwrap();
    assert_eq!(finding.rule, "failed");
    finding.details.join("\n")
}

#[test]
fn a_stall_breaks_a_racy_test_and_the_timer_is_named() {
    for runtime in versions_when_long(&[]) {
        let details = first_failure(&deadline_test(&runtime, "racy"));
        assert!(details.contains("200ms timer set at deadline.test.mjs:13 "), "{details}");
    }
}

#[test]
fn the_repaired_test_rides_out_stalls() {
    for runtime in versions_when_long(&[]) {
        let program = deadline_test(&runtime, "repaired");
        let seeds = if is_long() { 0..200 } else { 0..12 };
        let outcomes: Vec<_> = seeds.map(|seed| run(seed, &program)).collect();
        let mut departures = outcomes.iter().flat_map(|outcome| &outcome.departures);
        assert!(departures.any(|departure| departure.to_string().contains("stall")));
        assert!(outcomes.iter().all(|outcome| outcome.primary().is_none()));
    }
}

#[test]
fn a_timer_in_typescript_is_named_by_its_source_line() {
    for runtime in versions_when_long(&["tsx@4.23.16"]) {
        let details = first_failure(&guest(&runtime, &["tsx", "typed.ts"]));
        assert!(details.contains("50ms timer set at typed.ts:6 "), "{details}");
    }
}
