//! `--live`.

use std::net::TcpListener;

use sim_tests::runtime;

use super::Project;
use crate::support::{Folder, Ran, errors, size};

pub(super) const EVERYTHING: [&str; 2] =
    ["@modelcontextprotocol/server-everything@2025.9.25", "@modelcontextprotocol/sdk@1.32.3"];

fn free_ports() -> [u16; 2] {
    [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port())
}

#[test]
fn a_binary_that_cannot_be_a_guest_points_to_live() {
    let folder = Folder::with("");
    folder.sim("check server --host shim -- cat").exits(3).complains("add --live");
    folder
        .sim("check proxy --host shim --upstream cat -- cat {server}")
        .exits(3)
        .complains("add --live");
}

#[test]
fn a_live_gateway_finds_our_server_at_its_fixed_address() {
    let Some(project) = Project::node(&["gateway/gateway.mjs"]) else { return };
    let [front, back] = free_ports();
    let upstream = format!("http://127.0.0.1:{back}/mcp");
    let settings = format!(r#"{{"port": {front}, "upstream": "{upstream}", "startSeconds": 0}}"#);
    project.folder.write("gateway.json", settings);
    // No seed runs, so only the survey depends on the machine's speed.
    let ran = project.run(&format!(
        "sim-mcp check proxy --live --seeds {} --protocol 2025-11-25 --upstream-url {upstream} \
         --url http://127.0.0.1:{front}/mcp --header 'Authorization: Bearer live-key' \
         -- env KEY=live-key node gateway.mjs gateway.json",
        size("1 --shard 1/2", "1")
    ));
    ran.exits(0).prints("work_echo").prints("not the program's scheduling");
}

#[test]
fn a_go_proxy_shows_the_race_of_the_server_behind_it() {
    if size(true, false) {
        return eprintln!("skipped: it takes real minutes, so it needs SIM_TEST_LONG=1");
    }
    let Some(go) = runtime::conda("go", "go-nocgo=1.26.3") else { return };
    let Some(node) = runtime::node(runtime::NODE, &EVERYTHING) else { return };
    let server = node.folder().join("node_modules/@modelcontextprotocol/server-everything");
    let project = Project::new(node, &["gateway/proxy.go", "gateway/loopback.cjs"]);
    Ran::of(project.folder.start(go.executable()).args(["build", "proxy.go"])).exits(0);
    let [front, back] = free_ports();
    let ran = project.run(&format!(
        "sim-mcp check proxy --live --json --tool sampleLLM --url http://localhost:{front}/mcp \
         --upstream 'PORT={back} node -r ./loopback.cjs \"{}/dist/streamableHttp.js\"' \
         --upstream-url http://localhost:{back}/mcp -- ./proxy 127.0.0.1:{front} {{url}}",
        server.display()
    ));
    let summary = ran.exits(1).json();
    let race = errors(&summary).into_iter().find(|it| it["rule"] == "call-completes");
    let race = race.unwrap_or_else(|| panic!("{summary}"));
    assert_eq!(race["party"], "server", "{race}");
    assert!(race["reproduced"][0].as_u64() >= Some(1), "{race}");
}
