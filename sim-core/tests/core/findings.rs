//! Each of the simulator's own rules, where it fires and where it must not.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::sleep;
use sim_core::{Finding, Node, Sweep, always, block_on, fault_point, sometimes, spawn, yield_now};

use crate::kit::{OnDrop, causes, millis, only_failure};

#[test]
fn a_panic_in_a_detached_task_is_found_with_its_node_and_site() {
    let finding = block_on(async {
        Node::new("server").spawn(async { panic!("boom {}", 1) });
        sleep(millis(1)).await;
    })
    .unwrap_err();
    assert_eq!(finding.to_string(), "panic (server): boom 1");
    assert!(finding.site.unwrap().contains("findings.rs:"));
}

#[test]
fn other_ways_to_panic_are_found_too() {
    let rule = |result: Result<(), Box<Finding>>| result.unwrap_err().rule;
    assert_eq!(rule(block_on(async { assert_eq!(1, 2) })), "assertion");
    assert_eq!(rule(block_on(async { std::panic::resume_unwind(Box::new(1)) })), "panic");
    let bomb = OnDrop(|| panic!("in a destructor"));
    assert_eq!(rule(block_on(async { drop(spawn(async move { drop(bomb) })) })), "panic");
    let unread = async {
        spawn(async { OnDrop(|| panic!("in an output")) });
        yield_now().await;
    };
    assert_eq!(rule(block_on(unread)), "panic");
}

#[test]
fn a_panic_that_the_program_catches_is_no_finding() {
    let caught = block_on(async {
        assert!(std::panic::catch_unwind(|| panic!("handled")).is_err());
        sim_core::ext::take_panic()
    });
    assert_eq!(caught.unwrap().unwrap().message, "handled");
}

#[test]
fn a_deadlock_lists_who_waits() {
    let finding = block_on(async {
        (0..60).for_each(|_| drop(spawn(pending::<()>())));
        Node::new("server").spawn(pending::<()>()).named("accept").await
    })
    .unwrap_err();
    assert_eq!(finding.rule, "deadlock");
    assert!(finding.details[1].starts_with("waiting: a task on server, \"accept\", spawned at "));
    assert!(finding.details[1].contains("findings.rs:"));
    assert_eq!(finding.details.last().unwrap(), "waiting: 12 more tasks");
}

#[test]
fn a_livelock_names_the_spinning_task() {
    for nap in [None, Some(Duration::ZERO), Some(millis(1))] {
        let summary = Sweep::new().seeds(1..2).steps(500).run(|| async {
            let spin = async move {
                loop {
                    match nap {
                        Some(nap) => sleep(nap).await,
                        None => yield_now().await,
                    }
                }
            };
            Node::new("worker").spawn(spin).named("spinner").await
        });
        let finding = &only_failure(&summary).finding;
        assert_eq!((&*finding.rule, finding.party.as_deref()), ("livelock", Some("worker")));
        assert!(finding.message.contains("spinner"));
    }
}

#[sim_core::test(seeds = 8)]
async fn spinning_until_a_timer_fires_is_no_livelock() {
    let done = Rc::new(Cell::new(false));
    let flag = done.clone();
    spawn(async move {
        sleep(millis(20)).await;
        flag.set(true);
    });
    while !done.get() {
        yield_now().await;
    }
}

#[test]
fn always_and_fault_points_act_only_in_a_simulation() {
    let save = || always(!fault_point("disk full"), "saved");
    save();
    always(false, "outside");
    sometimes(false, "outside");
    sim_core::note("outside");
    let summary = Sweep::new().seeds(0..10).run(|| async { save() });
    let failure = only_failure(&summary);
    assert_eq!(failure.finding.method.as_deref(), Some("saved"));
    assert_eq!(causes(failure), ["fault-point: disk full"]);
}

#[test]
fn a_sweep_reports_a_sometimes_that_never_held() {
    let summary = Sweep::new().seeds(0..10).run(|| async {
        sometimes(fault_point("retry"), "retried");
        (0..1000).for_each(|_| sometimes(false, "overflowed"));
    });
    assert_eq!(Vec::from_iter(summary.exercised.never_held()), ["overflowed"]);
    assert!(summary.exercised.runs["faults"]["fault-point"] > 0);
}

#[test]
fn a_flood_of_warnings_is_bounded_and_hides_no_error() {
    let outcome = sim_core::run(0, || async {
        (0..5000).for_each(|_| Finding::warning("noise", "again").report());
        Finding::error("real", "once").report();
    });
    assert_eq!((outcome.findings.len(), &*outcome.primary().unwrap().rule), (1001, "real"));
}
