//! Gateways with credentials, configuration files and servers of their own.

use super::{Project, shared};
use crate::support::{Folder, Ran, errors};

const KEY: &str = "s3cret-k3y";
const CONFIGURATION: &str =
    r#"{"port": 8080, "upstream": "http://localhost:9000/mcp", "startSeconds": 90}"#;

fn gateway() -> Option<Project> {
    let project = Project::node(&["gateway/gateway.mjs"])?;
    project.folder.write("gateway.json", CONFIGURATION);
    Some(project)
}

fn check(project: &Project, flags: &str) -> Ran {
    let line = format!(
        "sim-mcp check proxy --protocol 2025-11-25 --url http://localhost:8080/mcp \
         --upstream-url http://localhost:9000/mcp --setup \"cp '$PWD/gateway.json' copy.json\" \
         {flags} -- env KEY={KEY} node gateway.mjs {{scratch}}/copy.json"
    );
    Ran::of(project.shell(&line).env("TOKEN", KEY))
}

#[test]
fn a_gateway_with_a_key_a_file_and_prefixed_tools_passes() {
    let Some(project) = gateway() else { return };
    let flags = "--seed 0 --ready-timeout 2m --header 'Authorization: Bearer {env:TOKEN}'";
    let ran = check(&project, flags).exits(0).prints("work_echo");
    assert!(!ran.stdout.contains(KEY));
}

#[test]
fn a_key_is_in_no_output_and_no_file() {
    let Some(project) = gateway() else { return };
    let source = project.folder.read("gateway.mjs");
    let dying = "if (body?.includes('tools/call')) process.exit(9);\n  const headers";
    project.folder.write("gateway.mjs", source.replace("const headers", dying));
    let files = "--report r.html --junit r.xml --trace r.jsonl --seeds 1 --ready-timeout 2m";
    let headers = format!("--header 'Authorization: Bearer {KEY}' --header=X-Api-Key:{KEY}");
    let ran = check(&project, &format!("{files} {headers}")).exits(1);
    let ran = ran.prints("POST with [redacted]").prints("'Authorization: {env:AUTHORIZATION}'");
    let ran = ran.prints("X-Api-Key: {env:X_API_KEY}");
    let files = ["r.html", "r.xml", "r.jsonl", ".sim-mcp/proxy-http-gateway.toml"];
    for text in files.map(|name| project.folder.read(name)).iter().chain([&ran.stdout]) {
        assert!(!text.contains(KEY), "{text}");
    }
}

#[test]
fn what_keeps_a_gateway_from_working_is_named() {
    let Some(project) = gateway() else { return };
    check(&project, "").exits(2).complains("did not listen").complains("60s");
    let refused = check(&project, "--ready-timeout 2m --header 'Authorization: Bearer wrong-key'");
    let refused = refused.exits(2).complains("credentials go in --header");
    assert!(!refused.complains("[redacted]").stderr.contains("wrong-key"));
    let broken =
        project.run("sim-mcp check server --setup 'echo full; exit 7' -- node gateway.mjs");
    broken.exits(3).complains("the setup command failed").complains("full");
}

#[test]
fn a_published_gateway_runs_from_its_configuration_file() {
    let Some(project) = Project::python(&["gateway/servers.json"]) else { return };
    let line = format!(
        "sim-mcp check proxy --json --regressions '{}' --replay-only --upstream-stdio \
         --url http://localhost:8080/servers/work/mcp \
         -- mcp-proxy --port 8080 --named-server-config servers.json",
        shared("regressions/gateways").display()
    );
    // Its child dies in both cases. It may exit then, but not stay up and fail every new session.
    let summary = project.run(&line).exits(1).json();
    let [failure] = errors(&summary)[..] else { panic!("{summary}") };
    assert_eq!([&failure["party"], &failure["method"]], ["proxy", "tools/list"]);
    assert_eq!(summary["replayed"], 2);
}

#[test]
fn a_users_own_server_is_put_behind_the_proxy() {
    let Some(project) = Project::python(&["work_server.py"]) else { return };
    let line = "sim-mcp check proxy --seed 0 --tool threaded --upstream 'A=1 python work_server.py' \
        --url http://localhost:8080/mcp -- mcp-proxy --port 8080 {server}";
    project.run(line).exits(0).prints("tools called: threaded");
}

#[test]
fn the_url_of_our_server_is_on_localhost() {
    let Some(project) = Project::python(&[]) else { return };
    for role in ["client", "proxy"] {
        let program = "python -c 'import sys; sys.exit(\"given \" + sys.argv[1])' {url}";
        let ran = project.run(&format!("sim-mcp check {role} --seed 0 -- {program}"));
        let output = ran.stdout + &ran.stderr;
        assert!(output.contains("given http://localhost:"), "{role}: {output}");
    }
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let url = "--url http://localhost:1/mcp";
    let cases = [
        (format!("server {url} --header s3cret -- x"), "expected 'NAME: VALUE'"),
        (format!("server {url} --header A:{{env:SIM_UNSET}} -- x"), "SIM_UNSET is not set"),
        (format!("server {url} --header A:{{env:s3cret -- x"), "lacks its brace"),
        (format!("server {url} --header A:s3cret\u{1} -- x"), "control character"),
        ("server --header A:s3cret -- x".into(), "listens at --url"),
        ("server --upstream x -- x".into(), "for a client or a proxy"),
        ("proxy --upstream ' -- x".into(), "not closed"),
        ("proxy --upstream absent -- sh {server}".into(), "--upstream: command not found"),
        ("proxy --upstream x -- x {url}".into(), "say where --upstream listens"),
        ("proxy --upstream-stdio -- x {url}".into(), "has no {url}"),
        ("proxy --upstream-url http://backend/mcp -- x".into(), "must be localhost"),
        ("proxy --upstream-url http://localhost/x -- sh".into(), "answers at /mcp and /sse"),
        ("proxy --upstream-url http://localhost/mcp -- x {server}".into(), "no --upstream-url"),
        ("proxy --live --upstream x --upstream-url http://localhost/ -- x".into(), "unseen"),
    ];
    for (line, complaint) in cases {
        let ran = Folder::with("").sim(&format!("check {line}")).exits(2).complains(complaint);
        assert!(!ran.stderr.contains("s3cret"), "{ran:?}");
    }
}
