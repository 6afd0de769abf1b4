//! Regression files.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::strategy::Strategy;
use sim_core::{Summary, Sweep, Verdict, report};
use tempfile::TempDir;

use crate::kit::{CUT, causes, fail_if_cut, lost_update, only_failure};

/// A file of format 1, as a release wrote it. Every later version must replay it.
const FORMAT_1: &str = r#"format = 1

[[case]]
seed = "17"
finding = "assertion:main"
input = "12"

[[case.departure]]
kind = "delay"
target = "link"
nth = 2
amount = "1s 500ms"
"#;

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cases/test.toml");
    (folder, file)
}

fn saving(file: &Path) -> Sweep {
    Sweep::new().stop_early().regressions(file).unwrap()
}

fn with_text(text: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let (folder, file) = scratch();
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, text).unwrap();
    (folder, file)
}

#[track_caller]
fn assert_stale(summary: &Summary, reason: &str) {
    assert_eq!((summary.verdict(), summary.replayed), (Verdict::Failed, 0));
    assert!(report::junit("", summary).contains("<failure type=\"untested\""));
    assert!(summary.notices[0].contains("test.toml:4: this saved case no longer applies"));
    assert!(summary.notices[0].contains(reason), "{summary}");
}

#[test]
fn a_failure_is_saved_once_and_replayed_before_any_seed() {
    let (_folder, file) = scratch();
    let found = saving(&file).run(lost_update);
    let text = fs::read_to_string(&file).unwrap();
    let again = saving(&file).run(lost_update);
    assert_eq!((again.seeds, again.replayed, again.verdict()), (0, 1, Verdict::Failed));
    assert_eq!(causes(only_failure(&again)), causes(only_failure(&found)));
    let whole = Sweep::new().regressions(&file).unwrap().run(lost_update);
    assert_eq!(only_failure(&whole).saved.as_ref(), Some(&file));
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}

#[test]
fn a_fixed_case_passes_and_one_that_hits_nothing_says_so() {
    let (_folder, file) = scratch();
    assert_eq!(saving(&file).run(|| async { fail_if_cut("a") }).failed, 1);
    let replay = saving(&file).replay_only();
    let fixed = replay.run(|| async { _ = CUT.happens(|| "a".into()) });
    assert!(fixed.verdict() == Verdict::Passed && fixed.replayed == 1 && fixed.notices.is_empty());
    assert_stale(&replay.run(|| async { fail_if_cut("b") }), "\"cut: a\" hits nothing");
    assert_stale(&replay.run_with(|| 0..2, |_| async {}), "parameters have changed");
    let with_seeds = saving(&file).run(|| async {});
    assert_eq!((with_seeds.verdict(), with_seeds.notices.len()), (Verdict::Passed, 1));
}

#[test]
fn a_passing_case_that_holds_only_a_seed_says_that_it_proves_little() {
    let (_folder, file) = scratch();
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, "format = 1\n\n[[case]]\nseed = 2\nunshrunk = true\n").unwrap();
    let replay = saving(&file).replay_only();
    let failing = replay.run(|| async { fail_if_cut("a") });
    assert!(failing.verdict() == Verdict::Failed && failing.notices.is_empty(), "{failing}");
    let passing = replay.run(|| async {});
    assert_eq!((passing.verdict(), passing.notices.len()), (Verdict::Passed, 1));
    assert!(passing.notices[0].contains("test.toml:3: this saved case passes, but it holds only"));
}

async fn below_ten(number: i32) {
    assert!(number < 10);
}

#[test]
fn an_input_stored_by_value_outlives_its_strategy() {
    let (_folder, file) = scratch();
    assert_eq!(saving(&file).run_with_serde(|| 0..1000, below_ten).failed, 1);
    let replay = saving(&file).replay_only();
    assert_eq!(
        only_failure(&replay.run_with_serde(|| 0..5, below_ten)).input.as_deref(),
        Some("10")
    );
    assert_stale(&replay.run_with_serde(|| "[a-z]", |_| async {}), "cannot be read");
    assert_stale(&replay.run_with(|| 0..5, below_ten), "no longer a serde type");
}

#[test]
fn any_other_input_is_stored_by_its_path_and_checked() {
    let (_folder, file) = scratch();
    assert_eq!(saving(&file).run_with(|| 0..1000, below_ten).failed, 1);
    let replay = saving(&file).replay_only();
    assert_eq!(only_failure(&replay.run_with(|| 0..1000, below_ten)).input.as_deref(), Some("10"));
    let shifted = replay.run_with(|| (0..1000_i32).prop_map(|it| it / 2), below_ten);
    assert_stale(&shifted, "now gives 5 where it gave 10");
    assert_stale(&replay.run_with(|| 0..1, below_ten), "strategy has changed");
}

#[test]
fn format_1_is_read_however_it_was_saved() {
    let spellings = [
        FORMAT_1.to_owned(),
        format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")),
        FORMAT_1.replace("1s 500ms", "1.5 S").replace("\"17\"", "17"),
    ];
    for text in spellings {
        let (_folder, file) = with_text(text);
        let summary = saving(&file).replay_only().run_with_serde(
            || 0..1_u32,
            |input| async move {
                let range = || crate::kit::millis(1)..=crate::kit::millis(9000);
                let delays = [0; 2].map(|_| crate::kit::DELAY.duration(range(), || "link".into()));
                assert_ne!((input, delays), (12, [None, Some(crate::kit::millis(1500))]));
            },
        );
        assert_eq!(only_failure(&summary).seed, 17);
    }
}

#[test]
fn a_damaged_file_is_named_with_its_line() {
    let damages = [
        (FORMAT_1.replace("nth", "nht").into_bytes(), ":11: damaged"),
        (FORMAT_1.replace("1s 500ms", "soon").into_bytes(), ":12: damaged"),
        (FORMAT_1.replace("\"17\"", "\"x\"").into_bytes(), ":4: damaged"),
        (FORMAT_1.replace("[[case]]", "<<<<<<< ours").into_bytes(), ":3: damaged"),
        (FORMAT_1.replace("= 1\n", "= 2\n").into_bytes(), ":1: format 2 is unknown"),
        (b"format = 1\n\xff".to_vec(), ":2: not UTF-8"),
        (Vec::new(), ":1: damaged"),
    ];
    for (text, place) in damages {
        let (_folder, file) = with_text(text);
        let error = Sweep::new().regressions(&file).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{}{place}", file.display())), "{error}");
    }
}

#[test]
fn a_file_that_cannot_take_the_case_is_left_alone_and_the_failure_still_shows() {
    let (_folder, file) = with_text("format = 1\n");
    let sweep = saving(&file);
    fs::write(&file, "damaged meanwhile").unwrap();
    let summary = sweep.run(lost_update);
    assert!(only_failure(&summary).unsaved.is_some() && summary.to_string().contains("unsaved"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "damaged meanwhile");
    assert!(only_failure(&saving(&file.join("below.toml")).run(lost_update)).unsaved.is_some());
    assert!(Sweep::new().regressions(file.parent().unwrap()).is_err());
}

#[test]
fn parallel_saves_all_land_and_keep_comments() {
    let (_folder, file) = with_text("format = 1 # ours\n");
    let sweep = &saving(&file);
    std::thread::scope(|scope| {
        for link in ["a", "b", "c", "d", "a", "b"] {
            scope.spawn(move || sweep.run(|| async { fail_if_cut(link) }).failed);
        }
    });
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.starts_with("format = 1 # ours\n") && text.matches("[[case]]").count() == 4);
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_hash_set_is_stored_by_value() {
    let (_folder, file) = scratch();
    let sweep = |sweep: Sweep| {
        let sets = || proptest::collection::hash_set(0..99_u8, 9..20);
        sweep.run_with_serde(sets, |set| async move { assert!(set.is_empty()) })
    };
    assert_eq!((sweep(saving(&file)).failed, sweep(saving(&file)).replayed), (1, 1));
}

#[test]
fn a_case_that_its_seed_no_longer_gives_is_replayed_from_the_file() {
    let case = "format = 1\n[[case]]\nseed = 0\ndeparture = [{ kind = 'cut', target = 'a' }]";
    for (seed, replay) in [("0", "test"), ("2", "SIM_SEED=2 test")] {
        let (_folder, file) = with_text(case.replace('0', seed));
        let summary = saving(&file).replay_command("test").run(|| async { fail_if_cut("a") });
        assert_eq!(only_failure(&summary).replay, replay);
    }
}

#[test]
fn an_oversized_file_is_refused() {
    let (_folder, file) = with_text("");
    fs::File::create(&file).unwrap().set_len(1 << 30).unwrap();
    assert!(Sweep::new().regressions(&file).unwrap_err().to_string().contains("64 MiB"));
}
