//! Flags, variables, and the test attribute seen from outside.

use std::process::Command;

use sim_core::time::sleep;
use sim_core::{Node, Sweep};
use tracing::callsite::DefaultCallsite;

use crate::kit::{fail_if_cut, lost_update, millis};

fn seeds(flags: &[(&str, &str)]) -> u64 {
    Sweep::new().with_flags(flags).unwrap().run(|| async {}).seeds
}

#[test]
fn flags_choose_the_seeds() {
    assert_eq!(seeds(&[("seeds", "1_000"), ("jobs", "2"), ("twice", "off")]), 1000);
    assert_eq!(seeds(&[("seeds", "0x10..20"), ("search", "Aimed")]), 4);
    assert_eq!(seeds(&[("seeds", "5..=7"), ("twice", "1"), ("search", "uniform")]), 3);
    assert_eq!(seeds(&[("seeds", "10"), ("shard", "1/3")]), 3);
    assert_eq!(seeds(&[("seeds", "10"), ("seed", "0xffffffffffffffff")]), 1);
    assert_eq!(seeds(&[("time", "0s")]), 1);
}

#[test]
fn a_bad_value_is_named() {
    let flags = [
        ("seed", "-1"),
        ("seeds", "many"),
        ("seeds", "9..3"),
        ("seeds", "0"),
        ("time", "5"),
        ("jobs", "0"),
        ("shard", "2/2"),
        ("shard", "2"),
        ("twice", "maybe"),
        ("search", "deep"),
        ("speed", "1"),
    ];
    for flag in flags {
        let error = Sweep::new().with_flags(&[flag]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("--{}", flag.0)), "{error}");
    }
}

/// A span that is made by hand, which no filter turns away.
static SPAN: tracing::Metadata<'_> = tracing::metadata! {
    name: "forced",
    target: "core",
    level: tracing::Level::INFO,
    fields: &["port"],
    callsite: &CALLSITE,
    kind: tracing::metadata::Kind::SPAN,
};
static CALLSITE: DefaultCallsite = DefaultCallsite::new(&SPAN);

/// Passes, unless the tests below ask for its bug.
#[sim_core::test]
async fn subject() {
    if std::env::var_os("WITH_HOPE").is_some() {
        sim_core::sometimes(false, "the impossible");
    }
    let log = async {
        sleep(millis(7)).await;
        tracing::info_span!("ignored").in_scope(|| tracing::info!(port = 80, "listening"));
        let forced = tracing::Span::new(&SPAN, &SPAN.fields().value_set(&[]));
        forced.record("port", 80).follows_from(&forced).in_scope(|| tracing::trace!("hidden"));
    };
    Node::new("server").spawn(log).await.unwrap();
    if std::env::var_os("WITH_BUG").is_some() {
        lost_update().await;
    }
}

#[sim_core::test(seeds = 20, all_failures)]
async fn subject_with_two_bugs() {
    if std::env::var_os("WITH_BUG").is_some() {
        ["first", "second"].into_iter().for_each(fail_if_cut);
    }
}

fn run_subject(variables: &[(&str, &str)]) -> (bool, String) {
    run_test("settings::subject", variables)
}

/// Runs a test in a process of its own. Returns whether it passed, and what it printed.
fn run_test(name: &str, variables: &[(&str, &str)]) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SIM_")) {
        command.env_remove(name);
    }
    command.args([name, "--exact"]).env("SIM_REGRESSIONS", "off");
    let output = command.env_remove("RUST_LOG").envs(variables.iter().copied()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_failing_test_prints_its_replay_saves_its_case_and_writes_reports() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let (passed, text) =
        run_subject(&[("WITH_BUG", "1"), ("SIM_REGRESSIONS", path), ("SIM_REPORT", path)]);
    let (seed, command) = text.split_once("SIM_SEED=").unwrap().1.split_once(' ').unwrap();
    assert!(
        command.starts_with("cargo test -p sim-core --test core settings::subject -- --exact\n")
    );
    for extension in ["toml", "html", "json", "jsonl", "xml"] {
        assert!(folder.path().join(format!("core/settings.subject.{extension}")).is_file());
    }
    let (passed_again, trace) = run_subject(&[("WITH_BUG", "1"), ("SIM_SEED", seed)]);
    assert!(!passed && !passed_again && trace.contains(&format!("trace of seed {seed}")));
}

#[test]
fn the_digest_and_the_counts_are_printed_only_on_request() {
    let text = |verbose| run_subject(&[("WITH_BUG", "1"), ("SIM_VERBOSE", verbose)]).1;
    for (verbose, is_printed) in [("", false), ("0", false), ("1", true)] {
        let text = text(verbose);
        assert!(text.contains("FAILED"), "{text}");
        assert_eq!(text.contains("; digest "), is_printed, "{text}");
        assert_eq!(text.contains("possible delays and faults"), is_printed, "{text}");
    }
    assert!(text("maybe").contains("SIM_VERBOSE=maybe: expected 1 or 0"));
}

#[test]
fn logs_obey_rust_log_and_leave_the_digest_alone() {
    let digest = |text: &str| text.split_once("digest ").unwrap().1[..16].to_owned();
    let (_, quiet) = run_subject(&[("SIM_SEED", "3")]);
    let (passed, loud) = run_subject(&[("SIM_SEED", "3"), ("RUST_LOG", "warn,core=info")]);
    assert!(loud.contains("7ms server task 1: INFO core::settings: listening port=80"), "{loud}");
    assert!(passed && !loud.contains("hidden") && !quiet.contains("listening"));
    assert_eq!(digest(&quiet), digest(&loud));
    assert!(run_subject(&[("SIM_SEED", "3"), ("RUST_LOG", "a=b")]).1.contains("a=b is ignored"));
}

#[test]
fn a_bad_variable_fails_the_test_and_exploring_says_where_it_began() {
    let (passed, text) = run_subject(&[("SIM_SEEDS", "lots")]);
    assert!(!passed && text.contains("SIM_SEEDS=lots: expected a count"));
    assert!(run_subject(&[("SIM_TIME", "1ms")]).1.contains("exploring from seed "));
    assert!(run_subject(&[("SIM_REPORT", "Cargo.toml")]).1.contains("SIM_REPORT=Cargo.toml: "));
}

#[test]
fn a_passing_test_still_says_what_never_held() {
    let (passed, text) = run_subject(&[("WITH_HOPE", "1")]);
    assert!(passed && text.contains(r#"settings::subject: "the impossible" never held"#), "{text}");
}

#[test]
fn a_variable_replays_only_the_saved_cases() {
    let folder = tempfile::tempdir().unwrap();
    let bug = [("WITH_BUG", "1"), ("SIM_REGRESSIONS", folder.path().to_str().unwrap())];
    let replay = [bug[0], bug[1], ("SIM_REPLAY_ONLY", "1")];
    let (passed, text) = run_subject(&replay);
    assert!(passed && text.contains("no case is saved, so nothing was replayed"), "{text}");
    assert!(!run_subject(&bug).0);
    let (passed, text) = run_subject(&replay);
    assert!(!passed && text.contains("FAILED    1 saved case replayed"), "{text}");
}

#[test]
fn a_test_reports_every_distinct_failure_on_request() {
    let (passed, text) = run_test("settings::subject_with_two_bugs", &[("WITH_BUG", "1")]);
    assert!(!passed && text.contains("lost (first)") && text.contains("lost (second)"), "{text}");
}
