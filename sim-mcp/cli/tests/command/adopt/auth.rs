//! Public bugs in authorization and tasks. `.ci/long` first confirms each without the simulator.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use sim_tests::runtime::{self, NODE, PYTHON, Runtime};

use super::Project;
use crate::support::size;

const CHECK: &str = "sim-mcp check --json --regressions off --shrink-time 1ms";

fn project(runtime: Runtime, program: &str) -> Project {
    let project = Project::new(
        runtime,
        &["auth/provider.mjs", "auth/confirm.py", &format!("auth/{program}")],
    );
    project.folder.write("browser", "#!/bin/sh\nsleep 0.2; exec python3 confirm.py \"$1\"\n");
    std::fs::set_permissions(project.folder.path("browser"), PermissionsExt::from_mode(0o755))
        .unwrap();
    project.with_modules()
}

fn confirm(project: &Project, arguments: &str, expected: &str) {
    // The clients listen on one fixed port.
    static PORT: std::sync::Mutex<()> = std::sync::Mutex::new(());
    if size(false, true) {
        let _port = PORT.lock();
        project.run(&format!("python3 confirm.py {arguments}")).prints(expected);
    }
}

/// Whether a finding, or what came with one, is of `rule`.
fn shows(project: &Project, seeds: u32, arguments: &str, rule: &str) -> bool {
    let summary = project.run(&format!("{CHECK} --seeds {seeds} {arguments}")).json();
    let findings = summary["findings"].as_array().unwrap().iter();
    let mut all =
        findings.flat_map(|it| it["consequences"].as_array().into_iter().flatten().chain([it]));
    all.any(|finding: &Value| finding["rule"] == rule)
}

#[test]
fn the_typescript_sdk_spends_a_refresh_token_twice() {
    let packages =
        ["@modelcontextprotocol/server-everything@2025.11.25", "@modelcontextprotocol/sdk@1.32.3"];
    let Some(node) = runtime::node(NODE, &packages) else { return };
    let project = project(node, "sdk-client.mjs");
    confirm(&project, "call node sdk-client.mjs", "2 refreshes with 1 token");
    assert!(shows(&project, 2, "client --auth oauth -- node sdk-client.mjs {url}", "refresh-once"));
}

#[test]
fn the_ai_sdk_did_so_until_it_was_mended() {
    for (version, refreshes, seeds) in [("1.0.42", 2, 8), ("1.0.43", 1, 100)] {
        let install = || runtime::node(NODE, &[&format!("@ai-sdk/mcp@{version}"), "zod@3.25.76"]);
        let Some(node) = size(false, true).then(install).flatten() else { return };
        let project = project(node, "ai-client.mjs");
        confirm(
            &project,
            "reconnect node ai-client.mjs",
            &format!("{refreshes} refreshes with 1 token"),
        );
        let arguments = "client --auth oauth -- node ai-client.mjs {url}";
        assert_eq!(shows(&project, seeds, arguments, "refresh-once"), refreshes == 2, "{version}");
    }
}

#[test]
fn a_call_of_the_python_sdk_waits_behind_its_token_lock() {
    let Some(python) = runtime::python(PYTHON, &["mcp==1.30.0"]) else { return };
    let project = project(python, "sdk_client.py");
    confirm(&project, "stream python sdk_client.py", "the call took 5 s");
    assert!(shows(
        &project,
        8,
        "client --auth oauth -- python sdk_client.py {url}",
        "no-token-lock"
    ));
}

#[test]
fn one_of_two_waiters_for_a_task_of_the_python_sdk_is_never_woken() {
    let Some(python) = runtime::python(PYTHON, &["mcp==1.30.0"]) else { return };
    let project = project(python, "task_server.py");
    confirm(&project, "task python task_server.py", "1 of 2 waiters");
    assert!(shows(&project, 4, "server -- python task_server.py", "call-completes"));
}
