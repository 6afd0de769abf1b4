//! The client scenarios of the official conformance suite: all that are scored, directly and
//! through our proxy.

use std::fs;
use std::process::Command;

use sim_tests::runtime;

const SUITE: &str = "@modelcontextprotocol/conformance";

/// The `client` list of a revision's requirements, which holds the scored scenarios.
fn scenarios(requirements: &str) -> Vec<&str> {
    let lines = requirements.lines().skip_while(|line| *line != "client:").skip(1);
    let list = lines.take_while(|line| line.starts_with(' '));
    list.filter_map(|line| line.trim().strip_prefix("- ")).collect()
}

fn passes(revision: &str, expected_count: usize) {
    let package = format!("{SUITE}@0.2.0-alpha.12");
    let Some(node) = runtime::node(runtime::NODE, &[&package]) else { return };
    let suite = node.folder().join("node_modules").join(SUITE);
    let requirements = fs::read_to_string(suite.join(format!("requirements/{revision}.yaml")));
    let requirements = requirements.unwrap();
    let scenarios = scenarios(&requirements);
    assert_eq!(scenarios.len(), expected_count, "{scenarios:?}");
    for (scenario, flag) in scenarios.iter().flat_map(|&it| [(it, ""), (it, " --proxy")]) {
        let command = format!("{}{flag}", env!("CARGO_BIN_EXE_conformance-client"));
        let scratch = tempfile::tempdir().unwrap();
        let output = Command::new(node.executable())
            .arg(suite.join("dist/index.js"))
            .args(["client", "--scenario", scenario, "--spec-version", revision])
            .args(["--command", &command])
            .current_dir(&scratch)
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let is_clean = report.contains(", 0 failed, 0 warnings") && !report.contains("Passed: 0/");
        assert!(output.status.success() && is_clean, "{scenario}{flag} in {revision}:\n{report}");
    }
}

#[test]
fn the_client_passes_the_scenarios_of_2025_11_25() {
    passes("2025-11-25", 18);
}

#[test]
fn the_client_passes_the_scenarios_of_2026_07_28() {
    passes("2026-07-28", 32);
}
