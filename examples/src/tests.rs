use std::fs;

use sim_core::{fault_point, sometimes};

use super::*;

async fn flaky() {
    assert!(!fault_point("disk full"), "nothing was saved");
}

/// The first line of each problem.
fn problems(example: Example, folder: &tempfile::TempDir) -> Vec<String> {
    let problems = Example { regressions: folder.path().into(), ..example }.problems();
    problems.iter().filter_map(|problem| problem.lines().next()).map(str::to_owned).collect()
}

#[test]
fn each_variant_must_do_what_it_says() {
    let example = Example::new("example")
        .bug("found", &["disk full", "nothing was saved"], flaky)
        .bug("other-reason", &["disk full", "deadlock"], flaky)
        .bug("gone", &[], || async {})
        .passes("repaired", || async { sometimes(fault_point("disk full"), "it fills") })
        .passes("unrepaired", flaky)
        .passes("idle", || async { sometimes(false, "it fills") });
    let expected = [
        r#"other-reason: it should fail with ["disk full", "deadlock"]"#,
        "gone: it should fail with []",
        "unrepaired: it should pass",
        r#"idle: "it fills" never held"#,
    ];
    assert_eq!(problems(example, &tempfile::tempdir().unwrap()), expected);
}

#[test]
fn a_stale_regression_file_is_reported_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let example = || Example::new("example").bug("bug", &["disk full"], flaky);
    assert_eq!(problems(example(), &folder), [""; 0]);

    let file = folder.path().join("bug.toml");
    let stale = fs::read_to_string(&file).unwrap().replace("disk full", "disk gone");
    fs::write(&file, &stale).unwrap();
    let expected = format!("bug: {} no longer shows it; delete it and rerun", file.display());
    assert_eq!(problems(example(), &folder), [expected]);
    assert_eq!(fs::read_to_string(&file).unwrap(), stale);
}
