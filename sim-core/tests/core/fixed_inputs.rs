//! Sweeps with inputs that must all be tried, and what a summary says was left untried.

use std::sync::Mutex;

use proptest::strategy::Just;
use sim_core::choice::Kind;
use sim_core::{Finding, Sweep, Verdict, ext, report};

static SLIP: Kind = Kind::fault("slip");

#[test]
fn the_main_input_gets_the_single_departures_and_each_other_a_calm_run() {
    let runs = Mutex::new(Vec::new());
    let body = async |input: u8| {
        let has_slipped = SLIP.happens(|| "step".into());
        runs.lock().unwrap().push((ext::seed(), input, has_slipped));
    };
    let summary = Sweep::new().seeds(0..6).run_with_fixed(&[10, 11, 12].map(Just), &Just(99), body);
    let mut runs = runs.into_inner().unwrap();
    runs.sort_unstable();
    runs.dedup();
    assert_eq!(runs[..4], [(0, 10, false), (1, 11, false), (2, 10, true), (3, 12, false)]);
    assert_eq!((runs[4].1, runs[5].1), (10, 99));
    assert_eq!(summary.exercised.singles, Some((1, 1)));
}

#[test]
fn a_case_that_was_saved_without_an_input_replays_on_the_main_one() {
    let folder = tempfile::tempdir().unwrap();
    let sweep = || Sweep::new().seeds(0..4).regressions(folder.path().join("cases.toml")).unwrap();
    let body = async |input: u8| assert!(!SLIP.happens(|| "step".into()) || input != 10);
    assert!(sweep().run(|| body(10)).failures[0].saved.is_some());
    let replayed = sweep().replay_only().run_with_fixed(&[Just(10), Just(11)], &Just(12), body);
    assert_eq!((replayed.replayed, replayed.failures.len()), (1, 1), "{replayed}");
}

#[test]
fn a_finding_from_before_the_sweep_counts_and_can_be_expected() {
    let sweep = Sweep::new().seeds(0..1).with_finding(Finding::error("early", "it was"));
    assert_eq!(sweep.run(|| async {}).verdict(), Verdict::Failed);
    assert_eq!(sweep.expect("early".parse().unwrap()).run(|| async {}).verdict(), Verdict::Passed);
}

#[test]
fn what_no_shard_exercised_is_untried_and_excuses_add_up() {
    let shard = |name: &str, shard: &str| {
        let sweep = Sweep::new().seeds(0..2).with_flags(&[("shard", shard)]).unwrap();
        let mut summary = sweep.run(|| async {
            ext::cover("rules", name.to_owned());
            ext::excuse("cut");
        });
        summary.exercised.require("rules", ["a", "b", "c"]);
        summary.tested = Some("1 of 2 tools".into());
        summary.extra.insert("tools".into(), 7.into());
        report::json(&summary)
    };
    let (first, second) = (shard("a", "0/2"), shard("b", "1/2"));
    let merged = report::merge([("first", &*first), ("second", &*second)]).unwrap();
    let text = merged.to_string();
    for line in
        ["untried   rules: c\n", "excused   cut in 2 runs\n", "ok        1 of 2 tools; 2 seeds"]
    {
        assert!(text.contains(line), "{text}");
    }
    let json: serde_json::Value = serde_json::from_str(&report::json(&merged)).unwrap();
    assert_eq!((&json["tools"], &json["excused"]["cut"]), (&7.into(), &2.into()));
}

#[test]
fn the_end_of_a_run_goes_phase_by_phase() {
    let outcome = sim_core::run(0, || async {
        let add = |name: &'static str| move |all: &mut Vec<_>| all.push(Finding::warning(name, ""));
        ext::in_phase(ext::Phase::Rank, add("rank"));
        ext::in_phase(ext::Phase::Annotate, add("annotate"));
        ext::at_end(move |_| ext::at_end(add("late")));
        ext::at_end(add("judge"));
    });
    let order: Vec<_> = outcome.findings.iter().map(|finding| &*finding.rule).collect();
    assert_eq!(order, ["judge", "annotate", "rank", "late"]);
}
