//! A failure is cut down to its cause.

use std::time::Duration;

use proptest::collection::vec;
use sim_core::choice::Kind;
use sim_core::{Search, Sweep};

use crate::kit::{CUT, DELAY, causes, lost_update, millis, only_failure};

#[test]
fn a_lost_update_shrinks_to_one_late_task_from_every_failing_seed() {
    let sweeps = (0..200).map(|seed| Sweep::new().seeds(seed..seed + 1).run(lost_update));
    let failures: Vec<_> = sweeps.flat_map(|summary| summary.failures).collect();
    assert!(failures.len() > 5 && failures.iter().any(|it| it.original_departures > 2));
    for failure in failures {
        assert!(matches!(&causes(&failure)[..], [one] if one.starts_with("defer by ")));
        assert!(failure.effects[0].contains("in the passing run main task 1."));
    }
}

#[test]
fn departures_that_are_all_needed_all_stay() {
    let summary = Sweep::new().seeds(0..400).run(|| async {
        let links = ["a", "b", "noise"].map(|link| CUT.happens(|| link.into()));
        for _ in 0..30 {
            DELAY.duration(millis(1)..=millis(9), || "noise".into());
        }
        assert!(!(links[0] && links[1]));
    });
    assert_eq!(causes(only_failure(&summary)), ["cut: a", "cut: b"]);
}

#[test]
fn many_small_delays_become_one_that_is_just_long_enough() {
    let summary = Sweep::new().search(Search::Uniform).seeds(1..50).run(|| async {
        let hop = |_| DELAY.duration(millis(1)..=millis(100), || "hop".into());
        assert!((0..12).filter_map(hop).sum::<Duration>() < millis(85));
    });
    let failure = only_failure(&summary);
    assert!(failure.original_departures > 1 && causes(failure)[0].starts_with("delay 90ms: hop"));
    assert_eq!(failure.departures.len(), 1);
}

#[test]
fn delays_that_add_up_become_as_few_as_will_do() {
    let sweep = |seed| Sweep::new().search(Search::Uniform).seeds(seed..seed + 1);
    let run = |seed| {
        sweep(seed).run(|| async {
            let hop = |_| DELAY.duration(millis(1)..=millis(100), || "hop".into());
            assert!((0..12).filter_map(hop).sum::<Duration>() < millis(200));
        })
    };
    let failures = (1..20).map(run).flat_map(|summary| summary.failures);
    let sizes: Vec<_> = failures.map(|failure| failure.departures.len()).collect();
    assert!(sizes.len() > 10 && sizes.iter().all(|size| *size == 2), "{sizes:?}");
}

#[test]
fn the_plainest_kind_that_does_the_same_is_reported() {
    static HOLD: Kind = Kind::fault("hold");
    static OUTAGE: Kind = Kind::fault("outage");
    for seed in 1..30 {
        let summary = Sweep::new().seeds(seed..seed + 1).run(|| async {
            let lasting =
                |kind: &'static Kind| kind.duration(millis(1)..=millis(9), || "link".into());
            let (_, cut, outage) =
                (lasting(&HOLD), CUT.happens(|| "link".into()), lasting(&OUTAGE));
            assert!(!cut && outage.is_none());
        });
        assert!(summary.failures.iter().all(|failure| causes(failure) == ["cut: link"]));
    }
}

#[test]
fn a_number_shrinks_to_the_least_that_fails() {
    static SPLIT: Kind = Kind::timing("split");
    let summary = Sweep::new().run(|| async {
        SPLIT.number(0..=3, || "small".into());
        assert!(SPLIT.number(1..=500, || "write".into()) < Some(7));
    });
    assert_eq!(causes(only_failure(&summary)), ["split 7: write"]);
}

#[test]
fn the_input_shrinks_and_the_departure_follows_its_target() {
    let summary = Sweep::new().run_with(
        || vec(0..100_u32, 1..10),
        |calls| async move {
            for call in calls {
                assert!(!(CUT.happens(|| "call".into()) && call >= 60));
            }
        },
    );
    let failure = only_failure(&summary);
    assert_eq!((failure.input.as_deref(), &*causes(failure)[0]), (Some("[60]"), "cut: call"));
}

#[test]
fn shrinking_keeps_to_the_same_failure() {
    let summary = Sweep::new().stop_early().run_with(
        || 0..1_000_000_u32,
        |size| async move {
            assert!(size < 1000);
            assert!(size >= 1000, "another failure, of every smaller input");
        },
    );
    assert_eq!(only_failure(&summary).input.as_deref(), Some("1000"));
}

#[test]
fn later_occurrences_are_spelled_out() {
    for (nth, ordinal) in [(2, "2nd"), (3, "3rd"), (4, "4th"), (11, "11th"), (21, "21st")] {
        let summary = Sweep::new().run(|| async {
            let cuts: Vec<_> = (0..nth).map(|_| CUT.happens(|| "link".into())).collect();
            assert!(!cuts[nth - 1]);
        });
        assert_eq!(causes(only_failure(&summary)), [format!("cut: link, the {ordinal} time")]);
    }
}
