//! The client scenarios of the official conformance suite: all that are scored, directly and
//! through our proxy.

use std::fs;
use std::process::Command;

use sim_tests::runtime::{self, Runtime};

const SUITE: &str = "@modelcontextprotocol/conformance";

/// The `client` list of a revision's requirements, which holds the scored scenarios.
fn scenarios(requirements: &str) -> Vec<&str> {
    let lines = requirements.lines().skip_while(|line| *line != "client:").skip(1);
    let list = lines.take_while(|line| line.starts_with(' '));
    list.filter_map(|line| line.trim().strip_prefix("- ")).collect()
}

fn install() -> Option<Runtime> {
    runtime::node(runtime::NODE, &[&format!("{SUITE}@0.2.0-alpha.12")])
}

fn passes_one(node: &Runtime, scenario: &str, revision: &str) {
    for flag in ["", " --proxy"] {
        let command = format!("{}{flag}", env!("CARGO_BIN_EXE_conformance-client"));
        let scratch = tempfile::tempdir().unwrap();
        let output = Command::new(node.executable())
            .arg(node.folder().join(format!("node_modules/{SUITE}/dist/index.js")))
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

fn passes(revision: &str, expected_count: usize) {
    let Some(node) = install() else { return };
    let file = node.folder().join(format!("node_modules/{SUITE}/requirements/{revision}.yaml"));
    let requirements = fs::read_to_string(file).unwrap();
    let scenarios = scenarios(&requirements);
    assert_eq!(scenarios.len(), expected_count, "{scenarios:?}");
    scenarios.iter().for_each(|scenario| passes_one(&node, scenario, revision));
}

#[test]
fn the_client_finds_the_authorization_server_of_2025_03_26() {
    let Some(node) = install() else { return };
    for way in ["metadata-backcompat", "endpoint-fallback"] {
        passes_one(&node, &format!("auth/2025-03-26-oauth-{way}"), "2025-03-26");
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
