//! Servers that only the syscall host can run. They are large, so only `.ci/long` runs them.

use std::sync::atomic::{AtomicBool, Ordering};

use sim_tests::runtime::{self, NODE, PYTHON, Runtime};

use super::Project;
use crate::support::{Folder, Ran, errors, size};

const SDK: [&str; 2] = ["@modelcontextprotocol/sdk@1.32.3", "zod@3.25.76"];

fn project(install: impl FnOnce() -> Option<Runtime>, files: &[&str]) -> Option<Project> {
    let runtime = size(false, true).then(install)??;
    Some(Project::in_folder(Folder::in_quiet_parent(), runtime, files).with_modules())
}

/// 100 seeds give no error but those of the `known` rules, and one digest: from snapshots, cold,
/// and while other work keeps the cores busy.
fn assert_repeats(project: &Project, arguments: &str, known: &[&str]) {
    let digest = |cold: &str| {
        let line = format!("sim-mcp check server --json --regressions off --seeds 100 {arguments}");
        let ran = Ran::of(project.shell(&line).env("SIM_COLD_START", cold));
        assert!(matches!(ran.status, Some(0 | 1)), "{arguments}: {ran:?}");
        let summary = ran.json();
        let is_known = |error: &&serde_json::Value| known.iter().any(|rule| error["rule"] == *rule);
        assert!(
            summary["host"] == "syscall" && errors(&summary).iter().all(is_known),
            "{summary:#}"
        );
        summary["digest"].clone()
    };
    let first = digest("0");
    assert_eq!(digest("1"), first, "{arguments}, cold");
    let is_done = AtomicBool::new(false);
    let on_busy_cores = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let digest = scope.spawn(|| digest("0")).join();
        is_done.store(true, Ordering::Relaxed);
        digest.unwrap()
    });
    assert_eq!(on_busy_cores, first, "{arguments}, on busy cores");
}

#[test]
fn grafana() {
    let install = || runtime::python(PYTHON, &["mcp-grafana==2.1.1"]);
    let Some(project) = project(install, &[]) else { return };
    assert_repeats(&project, "-- mcp-grafana", &["api-timeout"]);
}

#[test]
fn kubernetes() {
    let install = || runtime::node(NODE, &["kubernetes-mcp-server@0.0.67"]);
    let Some(project) = project(install, &["syscall/kubeconfig.yaml"]) else { return };
    let arguments = "-- kubernetes-mcp-server --kubeconfig kubeconfig.yaml";
    assert_repeats(&project, arguments, &["silent-after-cancel"]);
}

#[test]
fn bun() {
    let Some(project) =
        project(|| runtime::conda("bun", "bun=1.3.11"), &["syscall/worker-server.cjs"])
    else {
        return;
    };
    assert_repeats(&project, "--all-tools -- bun worker-server.cjs", &[]);
}

#[test]
fn java() {
    let install = || runtime::conda("java", "openjdk=17");
    let Some(project) = project(install, &["syscall/Server.java"]) else { return };
    project.run("javac Server.java").exits(0);
    assert_repeats(&project, "-- java -XX:-UsePerfData Server", &[]);
}

#[test]
fn node_with_a_logging_thread_and_an_addon() {
    let packages = [&SDK[..], &["better-sqlite3@12.4.1", "pino@9.14.0"]].concat();
    let install = || runtime::node("20", &packages);
    let Some(project) = project(install, &["syscall/logged-notes.cjs"]) else { return };
    assert_repeats(&project, "--all-tools -- node logged-notes.cjs", &[]);
}

#[test]
fn python_with_a_pool_of_processes() {
    let install = || runtime::python(PYTHON, &["mcp==1.30.0"]);
    let Some(project) = project(install, &["syscall/pool_server.py"]) else { return };
    // This version of the SDK dies of a cancel in flight.
    assert_repeats(&project, "-- python pool_server.py", &["no-crash"]);
}
