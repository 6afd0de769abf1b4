//! What seeds try, and what a sweep makes of the failures.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sim_core::choice::{self, Kind};
use sim_core::time::{sleep, timeout};
use sim_core::{Finding, Progress, Search, Sweep, Verdict, report, spawn, yield_now};

use crate::kit::{CUT, Log, fail_if_cut, millis, only_failure};

#[test]
fn consecutive_seeds_try_every_single_fault_before_repeating_one() {
    for (search, seeds) in [(Search::Mixed, 41), (Search::Aimed, 41)] {
        let hits = Mutex::new(BTreeSet::new());
        let summary = Sweep::new().search(search).seeds(0..seeds).run(|| async {
            let cuts: Vec<_> = (0..20).filter(|_| CUT.happens(|| "link".into())).collect();
            hits.lock().unwrap().insert(cuts);
        });
        let hits = hits.into_inner().unwrap();
        assert!((0..20).all(|step| hits.contains(&vec![step])), "{hits:?}");
        assert_eq!((summary.failed, summary.exercised.singles), (0, Some((20, 20))));
    }
}

#[test]
fn each_search_finds_a_bug_that_needs_both_an_input_and_a_fault() {
    for name in ["mixed", "aimed", "uniform"] {
        let sweep = Sweep::new().search(name.parse().unwrap()).seeds(0..2000).stop_early();
        let summary = sweep.run_with(
            || 0..10,
            |number| async move { assert!(number < 5 || !CUT.happens(|| "link".into())) },
        );
        assert_eq!(only_failure(&summary).input.as_deref(), Some("5"), "{name}");
    }
}

#[test]
fn a_target_in_focus_is_hit_first_and_again_in_any_stretch_of_seeds() {
    let sweep = |seeds| {
        Sweep::new().search(Search::Aimed).focus(["call"]).seeds(seeds).run(|| async {
            for number in 0..1000 {
                let is_call = number >= 980;
                let target = || format!("{} {number}", if is_call { "call" } else { "list" });
                assert!(!(CUT.happens(target) && is_call));
            }
        })
    };
    assert_eq!(sweep(2..3).failed, 1);
    assert!(sweep(1000..1100).failed > 0);
}

#[test]
fn one_departure_of_each_group_goes_first() {
    static RESET: Kind = Kind::fault("reset").in_family("cut");
    let summary = Sweep::new().search(Search::Aimed).seeds(0..4).run(|| async {
        for client in 0..500 {
            [&CUT, &RESET].into_iter().for_each(|it| _ = it.happens(|| format!("client-{client}")));
        }
        assert!(!CUT.happens(|| "server".into()));
    });
    let groups = summary.exercised.groups.unwrap();
    assert_eq!((summary.failed, groups.tried, groups.total, groups.seeds_needed), (1, 2, 2, 4));
}

#[test]
fn the_seeds_that_are_said_to_try_every_place_do() {
    let sweep = |seeds| {
        let first_letter = |_: &str, target: &str| target[..1].to_owned();
        let sweep = Sweep::new().search(Search::Aimed).places(first_letter).seeds(0..seeds);
        sweep.shrink_runs(0).run(|| async {
            for place in 'a'..='s' {
                for target in ["x", "y", "z"] {
                    if CUT.happens(|| format!("{place}{target}")) {
                        sim_core::Finding::warning("hit", "hit")
                            .with_method(place.to_string())
                            .report();
                    }
                }
            }
        })
    };
    let needed = sweep(1).exercised.groups.unwrap().seeds_needed;
    assert_eq!((needed, sweep(needed).warnings.len()), (27, 19));
    assert_eq!(sweep(needed - 1).exercised.groups.unwrap().tried, 18);
}

#[test]
fn overtime_lasts_until_every_place_is_tried() {
    let tried = |sweep: Sweep| {
        let summary = sweep.search(Search::Aimed).run(|| async {
            ('a'..='s').for_each(|place| _ = CUT.happens(|| place.into()));
        });
        (summary.seeds, summary.exercised.groups.map_or(0, |groups| groups.tried))
    };
    let patient = || Sweep::new().time_limit(Duration::ZERO).overtime(Duration::MAX);
    assert_eq!(tried(patient()), (27, 19));
    assert_eq!(tried(patient().time_limit(Duration::ZERO)), (1, 0));
}

#[test]
fn a_place_that_only_some_inputs_reach_is_hit_more_than_one_that_all_do() {
    let hits = Mutex::new([0, 0]);
    // The other seeds sample no faults.
    for seed in (8..800).filter(|seed| seed % 4 >= 2) {
        let (hits, is_counted) = (&hits, &AtomicBool::new(false));
        let body = |input: u8| async move {
            let rare = format!("step {}", char::from(b'a' + input % 26));
            let cuts = ["handshake", &rare].map(|place| CUT.happens(|| place.into()));
            if cuts[0] != cuts[1] && !is_counted.swap(true, Relaxed) {
                hits.lock().unwrap()[usize::from(cuts[1])] += 1;
            }
        };
        assert_eq!(Sweep::new().seed(seed).run_with(|| 0..=u8::MAX, body).failed, 0);
    }
    let [common, rare] = hits.into_inner().unwrap();
    assert!(common > 0 && rare > 3 * common, "{common} and {rare}");
}

#[test]
fn a_fault_is_followed_into_the_retry_that_it_sets_off() {
    let summary = Sweep::new().search(Search::Aimed).seeds(0..8).run(|| async {
        for _ in 0..1000 {
            assert!(!(CUT.happens(|| "request".into()) && CUT.happens(|| "retry".into())));
        }
    });
    let failure = only_failure(&summary);
    assert_eq!((failure.seed, failure.departures.len()), (7, 2));
}

#[test]
fn a_delay_is_aimed_at_the_very_instant_of_a_timer() {
    static HOLD: Kind = Kind::fault("hold");
    let summary = Sweep::new().seeds(0..20).run(|| async {
        spawn(sleep(millis(73_124)));
        timeout(millis(40_001), sleep(Duration::from_micros(1))).await.unwrap();
        sleep(Duration::from_micros(999)).await;
        let hold = HOLD.duration(millis(1)..=millis(600_000), || "reply".into());
        assert_ne!(hold, Some(millis(73_123)));
        assert_ne!(hold, Some(millis(40_000)), "that timer was cancelled");
    });
    assert!(only_failure(&summary).departures[0].to_string().starts_with("hold 73.123s"));
}

#[test]
fn one_task_can_run_far_ahead_of_another() {
    let failed = |search| {
        let summary = Sweep::new().search(search).run(|| async {
            let log = Log::default();
            let task = |name, turns| {
                let log = log.clone();
                spawn(async move {
                    for _ in 0..turns {
                        yield_now().await;
                    }
                    log.push(name);
                })
            };
            futures::future::join(task("short", 1), task("long", 40)).await.0.unwrap();
            assert_eq!(log.text(), "short long");
        });
        summary.failed
    };
    assert!(failed(Search::Mixed) > 10 && failed(Search::Uniform) == 0);
}

#[sim_core::test(seeds = 50)]
async fn nothing_departs_during_a_pause_or_after_healing() {
    let pause = choice::pause();
    fail_if_cut("paused");
    drop(pause);
    choice::heal();
    fail_if_cut("healed");
}

#[test]
fn failures_are_grouped_by_cause_and_the_calm_runs_error_hides_none() {
    let summary = Sweep::new().seeds(0..40).run(|| async {
        Finding::error("banner", "in every run").report();
        ["a", "b"].into_iter().for_each(fail_if_cut);
    });
    let causes = summary.failures.iter().map(|it| (&*it.finding.rule, it.finding.party.as_deref()));
    let expected = [("banner", None), ("lost", Some("a")), ("lost", Some("b"))];
    assert_eq!(BTreeSet::from_iter(causes), expected.into());
    assert_eq!(summary.failures.iter().map(|failure| failure.count).sum::<u64>(), 40);
}

#[test]
fn failures_are_shrunk_side_by_side_and_saved_in_the_order_of_their_seeds() {
    let folder = tempfile::tempdir().unwrap();
    let saved = [1, 2].map(|jobs| {
        let file = folder.path().join(format!("{jobs}.toml"));
        // On two jobs, neither failure gets on until the other is being shrunk too.
        let together = std::sync::Barrier::new(jobs);
        let sweep = Sweep::new().jobs(jobs).regressions(&file).unwrap().on_progress(move |it| {
            if matches!(it, Progress::Shrinking { .. }) {
                together.wait();
            }
        });
        let summary = sweep.run(|| async { ["a", "b"].into_iter().for_each(fail_if_cut) });
        assert_eq!(summary.failures.len(), 2);
        std::fs::read_to_string(file).unwrap()
    });
    assert_eq!(saved[0], saved[1]);
}

#[test]
fn a_warning_is_counted_and_shrunk_but_fails_nothing() {
    let summary = Sweep::new().seeds(0..20).run(|| async {
        if CUT.happens(|| "link".into()) {
            (0..2).for_each(|_| Finding::warning("untidy", "left open").report());
        }
    });
    assert_eq!((summary.verdict(), summary.failed), (Verdict::Passed, 0));
    assert_eq!(summary.warnings[0].count, summary.exercised.runs["faults"]["cut"]);
    assert_eq!(summary.warnings[0].departures.len(), 1);
}

#[test]
fn an_expected_bug_must_show_and_nothing_else_may() {
    let verdict = |sweep: Sweep, links: &'static [&str]| {
        let sweep = sweep.stop_early().expect("lost:a".parse().unwrap());
        sweep.run(|| async { links.iter().copied().for_each(fail_if_cut) }).verdict()
    };
    assert_eq!(verdict(Sweep::new(), &["a"]), Verdict::Passed);
    assert_eq!(verdict(Sweep::new(), &["a", "b"]), Verdict::Failed);
    assert_eq!(verdict(Sweep::new(), &[]), Verdict::Failed);
    assert_eq!(verdict(Sweep::new().seed(1), &[]), Verdict::Passed);
    assert_eq!(verdict(Sweep::new().live(1), &[]), Verdict::Passed);
}

#[test]
fn an_expectation_matches_by_rule_party_and_method() {
    let finding = Finding::error("lost", "").with_party("server").with_method("a:b");
    let matches = |text: &str| text.parse::<sim_core::Expectation>().map(|it| it.matches(&finding));
    for text in ["lost", "lost:server", "lost::a:b", "lost: server :a:b"] {
        assert_eq!(matches(text), Ok(true), "{text}");
    }
    assert_eq!((matches("lost:client"), matches("found")), (Ok(false), Ok(false)));
    assert!(matches(":server").is_err());
    assert_eq!("lost:server".parse::<sim_core::Expectation>().unwrap().rule(), "lost");
}

#[test]
fn what_cannot_be_simulated_stops_the_sweep() {
    let summary = Sweep::new().run(|| async { Finding::unsupported("UDP").fail() });
    assert_eq!((summary.seeds, summary.verdict()), (1, Verdict::Unsupported));
}

#[test]
fn an_interrupted_sweep_sums_up_the_seeds_so_far() {
    let flag = Arc::new(AtomicBool::new(false));
    let sweep = Sweep::default().interrupt(flag.clone()).on_progress(move |progress| {
        flag.store(matches!(progress, Progress::Seeds { done: 7, total: Some(200), .. }), Relaxed);
    });
    let summary = sweep.run(|| async { fail_if_cut("a") });
    assert!(summary.interrupted && summary.seeds == 7 && summary.failed > 0);
    assert!(summary.to_string().contains("PARTIAL") && format!("{sweep:?}").contains("0..200"));
}

#[test]
fn an_interrupted_sweep_is_no_success_in_any_format() {
    let summary = Sweep::new().interrupt(Arc::new(true.into())).run(|| async {});
    assert_eq!((summary.verdict(), summary.seeds), (Verdict::Interrupted, 0));
    assert!(report::json(&summary).contains(r#""verdict":"interrupted""#));
    assert!(report::junit("", &summary).contains(r#"<error type="interrupted""#));
    assert!(report::html("", &summary).contains("PARTIAL"));
}

#[test]
fn what_was_found_can_be_summed_up_while_a_run_is_in_progress() {
    let flag = Arc::new(AtomicBool::new(false));
    let sweep = Sweep::new().interrupt(flag.clone());
    assert_eq!(sweep.summary_so_far().verdict(), Verdict::Interrupted);
    let (clone, so_far) = (sweep.clone(), std::sync::OnceLock::new());
    let summary = sweep.run(|| async {
        if sim_core::ext::seed() == 5 {
            flag.store(true, Relaxed);
            so_far.get_or_init(|| clone.summary_so_far());
        }
        assert_ne!(sim_core::ext::seed(), 3);
    });
    assert_eq!((summary.seeds, only_failure(&summary).seed), (5, 3));
    assert_eq!(report::json(so_far.get().unwrap()), report::json(&summary));
}

#[test]
fn a_failure_is_summed_up_while_an_earlier_seed_still_runs() {
    let sweep = Sweep::new().seeds(0..4).jobs(2).interrupt(Arc::default());
    let (clone, so_far) = (sweep.clone(), std::sync::OnceLock::new());
    // Seed 1 holds one job until the other has run seed 2 and begun seed 3.
    let meeting = std::sync::Barrier::new(2);
    let _ = sweep.run(|| async {
        let seed = sim_core::ext::seed();
        if seed % 2 == 1 && so_far.get().is_none() {
            meeting.wait();
            so_far.get_or_init(|| clone.summary_so_far());
        }
        assert_ne!(seed, 2);
    });
    assert_eq!(only_failure(so_far.get().unwrap()).seed, 2);
}

#[test]
fn an_interruption_while_shrinking_keeps_the_failure() {
    let flag = Arc::new(AtomicBool::new(false));
    let sweep = Sweep::new().interrupt(flag.clone()).on_progress(move |progress| {
        flag.store(matches!(progress, Progress::Shrinking { .. }), Relaxed);
    });
    let summary = sweep.run(|| async { fail_if_cut("a") });
    assert_eq!((summary.interrupted, summary.verdict()), (true, Verdict::Failed));
    assert_eq!(only_failure(&summary).finding.rule, "lost");
}

#[test]
fn each_distinct_error_is_announced_once_unless_it_is_expected() {
    let (announce, announced) = std::sync::mpsc::channel();
    let sweep = Sweep::new().expect("lost:c".parse().unwrap());
    let sweep = sweep.on_failure(move |_, finding| announce.send(finding.party.clone()).unwrap());
    let summary = sweep.run(|| async { ["a", "b", "c"].into_iter().for_each(fail_if_cut) });
    let mut parties: Vec<_> = announced.try_iter().flatten().collect();
    parties.sort();
    assert_eq!((parties.join(" "), summary.failures.len()), ("a b".into(), 3));
}

#[test]
fn shrinking_stops_at_its_time_limit_and_says_so() {
    let shrink = |time| {
        let sweep = Sweep::new().with_flags(&[("shrink-time", time)]).unwrap();
        let summary = sweep.run_with(
            || 100..999,
            |number| async move {
                assert!(number < 100 || !CUT.happens(|| "link".into()));
            },
        );
        (only_failure(&summary).input.as_deref() == Some("100"), summary.notices.len())
    };
    assert_eq!([shrink("0s"), shrink("1h")], [(false, 1), (true, 0)]);
}

#[test]
fn endless_kinds_of_warning_neither_stop_the_sweep_nor_hide_an_error() {
    let summary = Sweep::new().seeds(0..150).shrink_runs(0).run(|| async {
        let seed = sim_core::ext::seed();
        Finding::warning("untidy", "").with_method(seed.to_string()).report();
        assert_ne!(seed, 149);
    });
    assert_eq!((summary.seeds, summary.warnings.len(), summary.failures.len()), (150, 100, 1));
    assert_eq!(summary.notices, ["only the first 100 causes are listed"]);
}

#[test]
fn returned_errors_are_told_apart_by_their_variant() {
    let summary = Sweep::new().seeds(0..20).run(|| async {
        let is_cut = CUT.happens(|| "link".into());
        Err::<(), _>(if is_cut { Verdict::Failed } else { Verdict::Unsupported })
    });
    let methods = summary.failures.iter().filter_map(|failure| failure.finding.method.as_deref());
    assert_eq!(Vec::from_iter(methods), ["Unsupported", "Failed"]);
}
