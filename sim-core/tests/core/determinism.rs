//! The same seed gives the same run, and a test for which it does not is told so.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proptest::collection::vec;
use sim_core::time::{Instant, sleep};
use sim_core::trace::{Event, TracedMessage};
use sim_core::{Node, Rng, Search, Sweep, Verdict, ext, note, spawn, yield_now};

use crate::kit::{DELAY, fail_if_cut, lost_update, millis, only_failure};

async fn busy(naps: Vec<u64>) {
    Node::current().allow_stalls(millis(100));
    let tasks = naps.into_iter().map(|nap| {
        spawn(async move {
            sleep(DELAY.duration(millis(1)..=millis(9), || "nap".into()).unwrap_or(millis(nap)))
                .await;
            yield_now().await;
            note(Rng::new("id").below(1000));
        })
    });
    futures::future::join_all(tasks).await;
    fail_if_cut("link");
}

#[test]
fn a_seed_has_one_digest_alone_in_a_sweep_and_on_any_number_of_jobs() {
    let run = |sweep: Sweep| sweep.run_with(|| vec(0..3_u64, 1..6), busy);
    let whole = run(Sweep::new().seeds(0..100));
    let alone = (0..100).rev().map(|seed| run(Sweep::new().seed(seed)).digest);
    assert_eq!(alone.fold(0, u64::wrapping_add), whole.digest);
    for sweep in [Sweep::new().jobs(3), Sweep::new().twice()] {
        assert_eq!(run(sweep.seeds(0..100)).to_string(), whole.to_string());
    }
}

#[test]
fn stopping_early_gives_the_lowest_seed_on_any_number_of_jobs() {
    let run = |jobs| Sweep::new().seeds(1..500).stop_early().jobs(jobs).run(lost_update);
    let summary = run(1);
    assert_eq!((summary.failed, summary.seeds), (1, only_failure(&summary).seed));
    assert_eq!(run(4).to_string(), summary.to_string());
}

/// A change here changes what users' seeds mean. Their regression files must still replay.
#[test]
fn golden_digests() {
    let digest = |search| Sweep::new().search(search).run(|| busy(vec![1, 1, 2])).digest;
    let digests = [Search::Mixed, Search::Aimed, Search::Uniform].map(digest);
    assert_eq!(
        digests.map(|digest| format!("{digest:016x}")),
        ["f8769d1284670480", "197f76e41c81fc57", "32154d92b8d77e3c"]
    );
}

#[test]
fn entropy_varies_by_seed_and_stream_and_not_by_what_other_nodes_draw() {
    let draw = |seed, others: usize| {
        let outcome = sim_core::run(seed, || async move {
            (0..others).for_each(|_| drop(Rng::new("id")));
            let draw = async {
                let mut bytes = [0; 8];
                Rng::new("id").fill(&mut bytes);
                assert_ne!(u64::from_le_bytes(bytes), Rng::new("id").next_u64());
                sim_core::Finding::warning("drawn", format!("{bytes:?}")).report();
            };
            Node::new("server").spawn(draw).await
        });
        assert_eq!(outcome.findings.len(), 1);
        outcome.findings[0].message.clone()
    };
    assert_eq!(draw(3, 0), draw(3, 5));
    assert_eq!((0..20).map(|seed| draw(seed, 0)).collect::<BTreeSet<_>>().len(), 20);
}

#[test]
fn twice_shows_the_first_event_that_differs() {
    let runs = AtomicU32::new(0);
    let summary = Sweep::new().twice().run(|| async {
        note("same");
        note(format!("run {}", runs.fetch_add(1, Relaxed)));
    });
    let finding = &only_failure(&summary).finding;
    assert_eq!((&*finding.rule, summary.verdict()), ("nondeterminism", Verdict::Unsupported));
    assert!(finding.details[0].ends_with("run 0") && finding.details[1].ends_with("run 1"));
}

#[test]
fn twice_says_where_only_one_run_goes_on() {
    let runs = AtomicU32::new(0);
    let summary = Sweep::new().twice().run(|| async {
        if runs.fetch_add(1, Relaxed) == 0 {
            note("only the first time");
            sim_core::Finding::error("odd", "it failed").fail();
        }
    });
    let details = only_failure(&summary).finding.details.join("\n");
    assert!(details.contains("only the first time") && details.contains("it failed"), "{details}");
}

#[test]
fn every_sweep_makes_its_calm_run_twice() {
    let sweeps = [Sweep::new(), Sweep::new().seeds(40..50), Sweep::new().seed(0)];
    for sweep in sweeps.into_iter().chain([Sweep::new().replay_only()]) {
        let runs = AtomicU32::new(0);
        let summary = sweep.run(|| async { note(runs.fetch_add(1, Relaxed) == 0) });
        let failure = only_failure(&summary);
        assert_eq!((&*failure.finding.rule, failure.seed), ("nondeterminism", 0));
        assert!(failure.finding.details[2].starts_with("usual causes") && runs.into_inner() == 2);
    }
    let runs = AtomicU32::new(0);
    let steady = Sweep::new().seeds(0..5).run(|| async { _ = runs.fetch_add(1, Relaxed) });
    assert_eq!((steady.verdict(), runs.into_inner()), (Verdict::Passed, 6));
}

#[test]
fn nondeterminism_shows_the_bytes_that_differ_and_names_their_request() {
    let runs = AtomicU32::new(0);
    let summary = Sweep::new().run(|| async {
        let padding = "é".repeat(500);
        let body = format!("{padding} hunter2\nrun {} {padding}", runs.fetch_add(1, Relaxed));
        ext::secret("hunter2");
        ext::nondeterminism_hint("hunter2 reads /proc");
        ext::observe(&[], &[body.as_bytes(), b"\xff"].concat(), || "writes".into());
        for (from, to, label, body) in
            [("a", "main", "call env", ""), ("main", "a", "result", &body)]
        {
            let mut message = TracedMessage::new(to, label);
            (message.request, message.body) = (Some("1".into()), body.into());
            ext::annotate(Event::message(Instant::now(), from, message));
        }
    });
    let finding = &only_failure(&summary).finding;
    assert!(finding.message.ends_with(r#"main sends other bytes in "result", for "call env""#));
    for (detail, run) in finding.details.iter().zip(["run 0", "run 1"]) {
        assert!(detail.contains(&format!(r"é [redacted]\n{run} é")) && detail.len() < 200);
    }
    assert_eq!(finding.details[2..], ["[redacted] reads /proc"]);
}

#[test]
fn nondeterminism_without_bytes_names_the_message_before_it() {
    let runs = AtomicU32::new(0);
    let summary = Sweep::new().run(|| async {
        let mut message = TracedMessage::new("main", "call roll");
        message.arrived = Some(Instant::now());
        ext::annotate(Event::message(Instant::now(), "client", message));
        note(format!("{}{}", "x".repeat(999), runs.fetch_add(1, Relaxed)));
    });
    let finding = &only_failure(&summary).finding;
    assert!(finding.message.ends_with(r#"after main got "call roll""#), "{summary}");
    assert!(finding.details[1].ends_with("xx1") && finding.details[1].len() < 99);
}

#[test]
fn a_failure_that_does_not_replay_is_nondeterminism() {
    for modulus in [2, u32::MAX] {
        let runs = AtomicU32::new(0);
        let summary = Sweep::new().seeds(1..2).run(|| async {
            assert!(ext::seed() == 0 || !runs.fetch_add(1, Relaxed).is_multiple_of(modulus));
        });
        assert_eq!(only_failure(&summary).finding.rule, "nondeterminism");
    }
}

#[test]
fn a_live_failure_is_confirmed_by_repetition() {
    let sweep = |shows: fn(u32) -> bool| {
        let runs = AtomicU32::new(0);
        Sweep::new()
            .seeds(0..1)
            .live(4)
            .run(|| async { assert!(!shows(runs.fetch_add(1, Relaxed))) })
    };
    assert_eq!(only_failure(&sweep(|run| run % 2 == 0)).reproduced, Some((2, 4)));
    let fluke = sweep(|run| run == 0);
    assert_eq!((fluke.verdict(), fluke.warnings[0].reproduced), (Verdict::Passed, Some((0, 4))));
    assert!(fluke.to_string().contains("reproduced 0 of 4"));
}

#[test]
fn a_live_failure_is_shrunk_from_a_seed_that_fails_again() {
    static CUT: sim_core::choice::Kind = sim_core::choice::Kind::fault("cut");
    let runs = AtomicU32::new(0);
    let summary = Sweep::new().seeds(0..8).live(3).run(|| async {
        let is_unlucky = runs.fetch_add(1, Relaxed) == 0;
        assert!(!is_unlucky && !CUT.happens(|| "link".into()));
    });
    let failure = only_failure(&summary);
    assert_ne!(failure.seed, 0);
    assert_eq!((failure.departures.len(), failure.reproduced), (1, Some((3, 3))));
}
