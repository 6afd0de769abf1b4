//! How the failure of a test in a suite is confirmed and shrunk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sim_core::suite::{self, Event, Suite};
use sim_core::{Sweep, report};

use crate::kit::{DELAY, causes, millis, only_failure};

/// A suite of one test, which passes or fails by its three delays in milliseconds.
struct FailsIf<F>(F);

impl<F: Fn([u128; 3]) -> bool + Sync> Suite for FailsIf<F> {
    async fn run(&self, _part: &str) -> String {
        suite::report(Event::Began("only".into()));
        let delay = |place: &str| DELAY.duration(millis(1)..=millis(1000), || place.into());
        let delays = ["a", "b", "c"].map(|place| delay(place).unwrap_or_default().as_millis());
        suite::report(match self.0(delays) {
            true => Event::failed("only", "too slow"),
            false => Event::Passed("only".into()),
        });
        suite::report(Event::Finished);
        "exit code 0".into()
    }

    fn failing_for_real(&self, _part: &str, tests: &[String]) -> Vec<String> {
        tests.to_vec()
    }
}

#[test]
fn the_shortest_delay_is_reported_wherever_it_is() {
    let suite = FailsIf(|[a, b, c]: [u128; 3]| a > 500 || b > 200 || c > 700);
    let summary = Sweep::new().seeds(0..4).run_suite(&suite).unwrap();
    let failure = only_failure(&summary);
    assert_eq!(failure.finding.test.as_deref(), Some("only"));
    assert_eq!(causes(failure), ["delay 201ms: b"]);
}

#[test]
fn a_failure_that_needs_two_delays_keeps_both_and_no_other() {
    let suite = FailsIf(|[a, _, c]: [u128; 3]| a > 0 && c > 0);
    let summary = Sweep::new().seeds(0..100).run_suite(&suite).unwrap();
    assert_eq!(causes(only_failure(&summary)), ["delay 1ms: a", "delay 1ms: c"]);
}

#[test]
fn a_failure_that_an_interruption_leaves_unconfirmed_is_not_called_flaky() {
    let flag = Arc::new(AtomicBool::new(false));
    let suite = FailsIf(|[a, _, c]: [u128; 3]| {
        flag.fetch_or(c > 0, Relaxed);
        a > 0
    });
    let summary = Sweep::new().seeds(0..4).interrupt(flag.clone()).run_suite(&suite).unwrap();
    assert!(summary.failures.is_empty() && summary.interrupted, "{summary}");
    assert!(report::json(&summary).contains("before its failure was confirmed"), "{summary}");
}
