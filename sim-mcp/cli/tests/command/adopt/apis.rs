//! Servers that call a web API: `--api` and `--sidecar`.

mod published;
mod recording;

use serde_json::Value;
use sim_tests::runtime::{self, NODE, PYTHON};

use super::Project;
use crate::support::{errors, size};

const CHECK: &str = "sim-mcp check server --regressions off --shrink-time 1ms";
const PAYMENTS: &str = "--api 'https://pay.example.com=python payments.py {port}'";
const FETCHER: &str = "--protocol 2025-11-25 -- python fetcher.py";
const PAGE: &str = "https://example.com/notes.txt";

fn plain_python() -> Option<Project> {
    let files = ["api/fetcher.py", "api/payments.py", "api/pages.har"];
    Some(Project::new(runtime::python(PYTHON, &[])?, &files))
}

/// The rule and the party of each finding.
fn found(summary: &Value) -> Vec<String> {
    let text = |it: &Value| format!("{} {}", it["rule"], it["party"]).replace('"', "");
    summary["findings"].as_array().unwrap().iter().map(text).collect()
}

fn statuses(summary: &Value) -> Vec<&str> {
    let tools = summary["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["status"].as_str().unwrap()).collect()
}

#[test]
fn a_spent_token_a_double_charge_and_an_oversold_item_are_found() {
    let Some(python) = runtime::python(PYTHON, &["mcp==2.4.1"]) else { return };
    let project = Project::new(python, &["api/store.py", "api/payments.py"]);
    let check = |seeds, how| {
        project.run(&format!(
            "{CHECK} --json --all-tools --seeds {seeds} {PAYMENTS} -- python store.py {how}"
        ))
    };
    let racy = found(&check(16, "").exits(1).json());
    for expected in ["overlap-safe server", "api-once server", "serial-order server"] {
        assert!(racy.iter().any(|it| it == expected), "{racy:?}");
    }
    let repaired = found(&check(size(10, 500), "repaired").exits(0).json());
    assert!(repaired.iter().all(|it| !it.starts_with("api-once")), "{repaired:?}");
}

#[test]
fn without_answers_the_host_is_named_and_a_hang_is_still_found() {
    let Some(project) = plain_python() else { return };
    let check =
        |flags, tool| project.run(&format!("{CHECK} --seeds 4 {flags} {FETCHER} {PAGE} {tool}"));
    check("", "urllib").exits(2).prints("--api https://example.com=FILE");
    let summary = check("--json", "no_timeout").exits(1).json();
    assert_eq!(statuses(&summary), ["error-path"]);
    assert_eq!(errors(&summary)[0]["rule"], "api-timeout");
}

#[test]
fn a_sidecar_is_at_localhost() {
    let Some(project) = plain_python() else { return };
    let check = |sidecar| {
        project.run(&format!(
            "{CHECK} --seeds 2 --sidecar '{sidecar}' {FETCHER} http://localhost:9000/ urllib"
        ))
    };
    check("python payments.py 9000").exits(0).prints("1 of 1 tools").prints("shim for sidecar");
    check("python payments.py").exits(2).complains("sidecar ended with exit code 1");
}

#[test]
fn a_scenario_file_has_apis_and_scripts_their_faults() {
    let Some(project) = plain_python() else { return };
    project.folder.write(
        "s.toml",
        "format = 1\nseeds = 1\nprotocol = '2025-11-25'\nworkload.steps = [{ do = { example = 0 } }]
        [server]\ncommand = ['python', 'fetcher.py', 'https://example.com/notes.txt', 'no_timeout']
        [[example]]\ntool = 'no_timeout'\n[[api]]\norigin = 'https://example.com'\nfile = 'pages.har'
        fault = [{ request = 'GET /notes', do = 'no-reply' }]",
    );
    project.run("sim-mcp run s.toml").exits(1).prints("api-timeout").prints("GET /notes.txt");
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let Some(project) = plain_python() else { return };
    for (flags, complaint) in [
        ("--api example.com=pages.har", "expected an origin"),
        ("--api https://example.com/v1=pages.har", "write https://example.com"),
        ("--api https://other.example=pages.har", "its origins are [https://example.com]"),
        ("--api https://example.com=missing.har", "missing.har: No such file"),
        ("--api 'https://example.com=python fetcher.py'", "mock exited before it listened"),
        ("--live --api https://example.com=pages.har", "a live program"),
        ("--api https://intranet=pages.har", "a name with a dot in it"),
        ("--api 'http://127.0.0.1:81=python \"a'", "--api: "),
        ("--sidecar 'python \"a'", "--sidecar: "),
        ("--auth oauth --api https://example.com=pages.har", "listens at a URL"),
    ] {
        project
            .run(&format!("{CHECK} {flags} {FETCHER} {PAGE} urllib"))
            .exits(2)
            .complains(complaint);
    }
}

#[test]
fn an_assertion_sees_the_requests_that_each_call_made() {
    let Some(project) = plain_python() else { return };
    let judge = "import json, sys
asked = [it for call in json.load(sys.stdin) for it in call['api']]
assert all([it['method'], it['path'], it['status']] == ['GET', sys.argv[1], 200] for it in asked)";
    project.folder.write("judge.py", judge);
    let check = |path| {
        project.run(&format!(
            "{CHECK} --seeds 1 --assert 'python judge.py {path}' \
             {PAYMENTS} {FETCHER} https://pay.example.com/notes.txt urllib"
        ))
    };
    check("/notes.txt").exits(0);
    check("/other.txt").exits(1).prints("the assertion failed");
}

#[test]
fn the_libraries_of_python_keep_their_https_urls() {
    let packages = ["httpx==0.29.0", "requests==2.34.2", "aiohttp==3.14.5", "boto3==1.45.9"];
    let Some(python) = size(false, true).then(|| runtime::python(PYTHON, &packages)).flatten()
    else {
        return;
    };
    let project = Project::new(python, &["api/fetcher.py", "api/payments.py"]);
    let command = "python fetcher.py https://pay.example.com httpx requests aiohttp boto3";
    let line =
        format!("{CHECK} --json --twice --seeds 8 {PAYMENTS} --protocol 2025-11-25 -- {command}");
    assert_eq!(statuses(&project.run(&line).exits(0).json()), ["tested"; 4]);
}

#[test]
fn the_libraries_of_node_keep_their_https_urls() {
    let Some(node) = runtime::node(NODE, &["axios@1.23.0"]) else { return };
    let project = Project::new(node, &["api/fetcher.cjs", "api/pages.har"]).with_modules();
    for host in size(&["shim"][..], &["shim", "syscall"]) {
        let flags =
            format!("--host {host} --api https://example.com=pages.har --seeds {}", size(1, 12));
        let line = format!(
            "{CHECK} --json --twice {flags} --protocol 2025-11-25 -- node fetcher.cjs {PAGE}"
        );
        assert_eq!(statuses(&project.run(&line).exits(0).json()), ["tested"; 2]);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn go_keeps_its_https_url() {
    let Some(project) = Project::go("api/fetcher.go") else { return };
    project
        .folder
        .write("pages.har", std::fs::read(super::shared("programs/api/pages.har")).unwrap());
    let flags =
        "--json --twice --seeds 8 --api https://example.com=pages.har --protocol 2025-11-25";
    let summary = project.run(&format!("{CHECK} {flags} -- ./fetcher {PAGE}")).exits(0).json();
    assert_eq!(statuses(&summary), ["tested"]);
}
