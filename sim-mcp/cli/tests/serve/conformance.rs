//! The server scenarios of the official conformance suite.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use sim_tests::runtime;

use crate::Listening;

const SUITE: &str = "@modelcontextprotocol/conformance";

/// The `server` list of a revision's requirements, which holds the scored scenarios.
fn scored(requirements: &str) -> Vec<&str> {
    let lines = requirements.lines().skip_while(|line| *line != "server:").skip(1);
    let list = lines.take_while(|line| line.starts_with(' '));
    list.filter_map(|line| line.trim().strip_prefix("- ")).collect()
}

/// The checks of each scenario that ran. Its folder is named `server-SCENARIO-TIME`.
fn results(folder: &Path) -> Vec<(String, Vec<Value>)> {
    const TIME: usize = "-2000-01-01T00-00-00-000Z".len();
    let read = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        let checks = fs::read(entry.path().join("checks.json")).unwrap();
        let scenario = name["server-".len()..name.len() - TIME].to_owned();
        (scenario, serde_json::from_slice(&checks).unwrap())
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).collect()
}

fn passes(revision: &str, expected_count: usize, arguments: &[&str]) {
    let package = format!("{SUITE}@0.2.0-alpha.12");
    let Some(node) = runtime::node(runtime::NODE, &[&package]) else { return };
    let suite = node.folder().join("node_modules").join(SUITE);
    let (server, scratch) = (Listening::start(arguments), tempfile::tempdir().unwrap());
    let output = Command::new(node.executable())
        .arg(suite.join("dist/index.js"))
        .args(["server", "--url", &server.url, "--requirements", revision, "-o", "."])
        .current_dir(&scratch)
        .output()
        .unwrap();
    let report = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&report));

    // Stricter than the suite's own verdict: no warning, no skip, and the unscored scenarios too.
    let mut results = results(scratch.path());
    // This one always skips itself.
    results.retain(|(scenario, _)| scenario != "tasks-status-notifications");
    for (scenario, checks) in &results {
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}: {checks:#?}");
        for check in checks {
            assert!(
                check["status"] == "SUCCESS" || check["status"] == "INFO",
                "{scenario}: {check:#}"
            );
        }
    }
    let requirements = suite.join(format!("requirements/{revision}.yaml"));
    let requirements = fs::read_to_string(requirements).unwrap();
    let scored = scored(&requirements);
    let passed = results.iter().filter(|(scenario, _)| scored.contains(&scenario.as_str()));
    assert_eq!((passed.count(), scored.len()), (expected_count, expected_count));
}

#[test]
fn the_server_passes_2025_11_25() {
    passes("2025-11-25", 30, &[]);
}

#[test]
fn the_server_passes_2025_11_25_through_the_proxy() {
    passes("2025-11-25", 30, &["--proxy"]);
}

#[test]
fn the_server_passes_2026_07_28() {
    passes("2026-07-28", 37, &[]);
}

#[test]
fn the_server_passes_2026_07_28_through_the_proxy() {
    passes("2026-07-28", 37, &["--proxy"]);
}
