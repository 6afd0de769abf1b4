//! The syscall host, and choosing it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use sim_tests::runtime;

use super::live::EVERYTHING;
use super::{Project, shared};
use crate::support::{BINARY, Folder, Ran, errors, size};

#[test]
fn a_binary_needs_no_flag() {
    let ran =
        Folder::with("").sim(&format!("check server --seeds 3 --tool echo -- {BINARY} serve"));
    ran.exits(0).prints("host: syscall for server");
}

#[test]
fn a_scenario_mixes_hosts() {
    let Some(project) = Project::node(&["check/relay.mjs"]) else { return };
    let scenario = |server: &str| {
        let proxy = "[[proxy]]\ncommand = ['node', 'relay.mjs', '{server}']";
        let head = "format = 1\nseeds = 2\nworkload.steps = [{ do = 'echo' }]";
        let command =
            format!("command = ['sh', '-c', 'echo > {{scratch}}/x && \"$0\" serve', '{BINARY}']");
        project.folder.write("s.toml", format!("{head}\n{proxy}\n[server]\n{command}\n{server}"));
        project.run("sim-mcp run s.toml")
    };
    scenario("host = 'syscall'").exits(0).prints("host: shim for proxy, syscall for server");
    scenario("host = 'syscall'\nlive = true").exits(2).complains("different hosts");
}

#[test]
fn a_program_that_is_too_much_for_the_shim_moves_to_the_syscall_host() {
    let Some(project) = Project::node(&["syscall/worker-server.cjs"]) else { return };
    let check = |flags| {
        project.run(&format!("sim-mcp check server --seeds 3 {flags} -- node worker-server.cjs"))
    };
    check("--host shim").exits(3).complains("cannot be simulated");
    check("").exits(0).prints("the shim was tried first").prints("so try --all-tools");
    assert_eq!(check("--all-tools --json").exits(0).json()["host"], "syscall");
    assert!(!project.folder.path("note.txt").exists());
}

#[test]
fn a_go_proxy_shows_the_race_of_the_server_behind_it() {
    let Some(go) = runtime::conda("go", "go-nocgo=1.26.3") else { return };
    let Some(node) = runtime::node(runtime::NODE, &EVERYTHING) else { return };
    let server = node.folder().join("node_modules/@modelcontextprotocol/server-everything");
    let project = Project::new(node, &["gateway/proxy.go"]);
    Ran::of(project.folder.start(go.executable()).args(["build", "proxy.go"])).exits(0);
    let check = |flags: &str| {
        let ran = project.run(&format!(
            "sim-mcp check proxy --json {flags} --tool sampleLLM --url http://localhost:8080/mcp \
             --upstream 'node \"{}/dist/streamableHttp.js\"' \
             --upstream-url http://localhost:3001/mcp -- ./proxy 127.0.0.1:8080 {{url}}",
            server.display()
        ));
        let summary = ran.exits(1).json();
        let race = errors(&summary).into_iter().find(|it| it["rule"] == "call-completes");
        let race = race.unwrap_or_else(|| panic!("{summary}")).clone();
        assert_eq!(race["party"], "server", "{race}");
        race
    };
    let saved = "proxy-http-proxy.toml";
    project.folder.write(
        &format!("saved/{saved}"),
        fs::read(shared("regressions/check").join(saved)).unwrap(),
    );
    check("--replay-only --regressions saved");
    if size(false, true) {
        let race = check("--seeds 100");
        assert_eq!(race["departures"].as_array().unwrap().len(), 1, "{race}");
        check(&format!("--seed {}", race["seed"]));
    }
}

#[test]
fn it_needs_no_privilege_and_says_so_where_ptrace_is_forbidden() {
    let python = runtime::python(runtime::PYTHON, &[]);
    let Some(project) = python.map(|it| Project::new(it, &["syscall/confine.py"])) else { return };
    // Another user may not be able to reach the build.
    fs::copy(BINARY, project.folder.path("ours")).unwrap();
    fs::set_permissions(project.folder.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let check = |profile| {
        project.run(&format!(
            "env TMPDIR=/tmp python confine.py {profile} ./ours check server --regressions off \
             --twice --seeds 4 --tool echo -- ./ours serve"
        ))
    };
    check("docker").exits(0).prints("host: syscall for server");
    check("no-ptrace").exits(3).complains("ptrace").complains("--live");
}
