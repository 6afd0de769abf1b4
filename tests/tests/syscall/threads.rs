//! Who runs when.

use std::collections::BTreeSet;
use std::time::Duration;

use sim_core::{Sweep, block_on};

use crate::support::{assert_unsupported, calmly, habit, in_seed, printed};

/// The kinds of the departures with which `name` no longer prints `expected` at its end.
fn cause_of_failure(name: &str, expected: &str) -> Vec<String> {
    let program = habit(&[name]);
    assert!(calmly(&program).ends_with(expected));
    let summary = Sweep::new().seeds(0..60).run(|| async {
        assert!(printed(&program).await.ends_with(expected));
    });
    summary.failures[0].departures.iter().map(|departure| departure.kind.clone()).collect()
}

#[test]
fn a_race_between_threads_is_found_and_shrunk() {
    assert_eq!(cause_of_failure("race", "2"), ["thread-order"]);
}

#[test]
fn a_race_on_a_file_is_found_and_shrunk() {
    assert_eq!(cause_of_failure("file_race", "2"), ["slow-file"]);
}

#[test]
fn entropy_and_addresses_follow_from_the_seed() {
    let program = habit(&["print_entropy"]).seed_start_up();
    let runs = [1, 1, 2].map(|seed| in_seed(seed, &program));
    assert_eq!(runs[0], runs[1]);
    assert_ne!(runs[0].0[..8], runs[2].0[..8]);
}

#[test]
fn a_thread_that_spins_lets_the_others_run() {
    for name in ["spin", "spin_on_counter", "spin_on_clock", "compute"] {
        let program = habit(&[name]).cold_start();
        let runs = BTreeSet::from([(); 3].map(|()| in_seed(0, &program)));
        assert_eq!(Vec::from_iter(runs.iter().map(|run| &run.0)), ["done\n"], "{name}");
    }
}

#[test]
fn a_thread_that_counts_while_it_spins_is_refused() {
    let program = habit(&["spin_counting"]).watchdog(Duration::from_millis(100));
    assert_unsupported(block_on(printed(&program)), "without a system call");
}
