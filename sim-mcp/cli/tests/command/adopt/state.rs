//! Servers that keep state: `serial-order`, `crash-safe`, linked arguments and `--assert`.

use serde_json::Value;
use sim_tests::runtime;

use super::{Project, shared};
use crate::support::{Ran, errors, size};

const MEMORY: &str = "@modelcontextprotocol/server-memory";
const OFFICIAL: [&str; 2] = [
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
];
const CHECK: &str = "sim-mcp check server --all-tools --regressions off";

/// Checks one of the measure's servers.
fn stateful(flags: &str, module: &str) -> Option<Ran> {
    let project = Project::new(runtime::python(runtime::PYTHON, &[])?, &[]);
    let mut command = project.shell(&format!("{CHECK} {flags} -- python -B -m stateful.{module}"));
    Some(Ran::of(command.env("PYTHONPATH", shared("verdicts"))))
}

fn rules(summary: &Value) -> Vec<&str> {
    errors(summary).into_iter().map(|it| it["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_lost_update_is_explained_and_its_repair_passes() {
    let Some(ran) = stateful("--seeds 2", "notes racy") else { return };
    ran.exits(1).prints("serial-order (server)").prints("after B, A").prints("but here");
    let passed = stateful(&format!("--seeds {}", size(14, 500)), "notes").unwrap();
    passed.exits(0).prints("4 of 4 tools").prints("writes compared: create_note, update_note");
}

#[test]
fn a_check_that_is_out_of_date_is_found_in_sqlite() {
    let Some(ran) = stateful("--seeds 4 --json", "users racy") else { return };
    assert_eq!(rules(&ran.exits(1).json()), ["serial-order"]);
    stateful(&format!("--seeds {}", size(10, 1000)), "users").unwrap().exits(0);
}

#[test]
fn refusals_retries_caches_and_coins_are_no_lost_updates() {
    let all = ["document", "labels", "cache", "raffle", "counter", "bank", "todos", "seats"];
    for module in &all[..size(4, 8)] {
        let Some(ran) = stateful(&format!("--seeds {}", size(4, 500)), module) else { return };
        ran.exits(0).prints("writes compared: ");
    }
}

#[test]
fn a_check_that_is_out_of_date_is_found_in_go() {
    let Some(project) = Project::go("syscall/seats.go") else { return };
    let summary = project.run(&format!("{CHECK} --seeds 4 --json -- ./seats")).exits(1).json();
    assert_eq!(rules(&summary), ["serial-order"]);
    project.run(&format!("{CHECK} --seeds {} -- ./seats repaired", size(10, 1000))).exits(0);
}

#[test]
fn a_file_that_is_rewritten_in_place_is_torn_by_a_kill() {
    let Some(project) = Project::python(&[]) else { return };
    let source = std::fs::read_to_string(shared("verdicts/stateful/todos.py")).unwrap();
    let source = source.replace("from . import", "from stateful import");
    let check = |source: &str| {
        project.folder.write("todos.py", source);
        let line = format!("{CHECK} --host syscall --seeds 7..12 --json -- python -B todos.py");
        Ran::of(project.shell(&line).env("PYTHONPATH", shared("verdicts")))
    };
    check(&source).exits(0);
    let torn = check(&source.replace(".with_suffix(\".new\")", "")).exits(1).json();
    assert_eq!(rules(&torn), ["crash-safe"]);
}

#[test]
fn an_assertion_gets_the_calls_of_each_run() {
    let check = |line: &str| stateful(&format!("--seeds 1 --assert '{line}'"), "counter");
    let Some(ran) = check(r#"grep -q "\"tool\":\"increment\"""#) else { return };
    ran.exits(0);
    check("echo too few; false").unwrap().exits(1).prints("assertion").prints("too few");
    check("no-such-program").unwrap().exits(3).prints("cannot run the assertion");
}

#[test]
fn the_files_of_python_and_node_are_private_whichever_host_runs_them() {
    let programs = [
        ("python -c", "import os; os.remove('a'); open(os.environ['HOME'] + '/b', 'w')"),
        ("node -e", "fs.rmSync('a'); fs.writeFileSync(os.homedir() + '/b', '')"),
    ];
    for (project, (interpreter, code)) in
        [Project::python(&[]), Project::node(&[])].iter().zip(programs)
    {
        let Some(project) = project else { continue };
        project.folder.write("a", "kept");
        project.folder.write("home/b", "kept");
        let check = |flags: &str| {
            let line = format!(
                "sim-mcp check server --protocol 2025-11-25 {flags} -- {interpreter} \"{code}\""
            );
            Ran::of(project.shell(&line).env("HOME", project.folder.path("home")))
        };
        check("").exits(2).complains("exit code 0");
        check("--host shim").exits(3).complains("would change the real file");
        assert_eq!(["a", "home/b"].map(|name| project.folder.read(name)), ["kept"; 2]);
    }
}

#[test]
fn the_official_filesystem_server_gets_paths_that_work() {
    let Some(node) = runtime::node(runtime::NODE, &OFFICIAL) else { return };
    let project = Project::new(node, &[]);
    project.folder.write("files/hello.txt", "hello");
    let line = format!("{CHECK} --json --seeds 1 -- mcp-server-filesystem files");
    let summary = project.run(&line).json();
    let tools = summary["tools"].as_array().unwrap();
    assert!(tools.iter().all(|tool| tool["status"] == "tested"), "{tools:?}");
    assert_eq!(std::fs::read_dir(project.folder.path("files")).unwrap().count(), 1);
}

#[test]
fn the_official_memory_server_loses_a_write() {
    let Some(node) = runtime::node(runtime::NODE, &OFFICIAL) else { return };
    let package = node.folder().join("node_modules").join(MEMORY);
    let project = Project::new(node, &[]);
    let line = format!("{CHECK} --json --seeds {} -- mcp-server-memory", size("1..2", "40"));
    let summary = project.run(&line).exits(1).json();
    let [lost] = errors(&summary)[..] else { panic!("{summary}") };
    assert_eq!(lost["input"].as_str().unwrap().matches("call ").count(), 3, "{lost}");
    assert!(!package.join("dist/memory.jsonl").exists());
    if size(true, false) {
        return;
    }
    // The repair: each handler waits for the one before it.
    let queue = "let last = Promise.resolve(); const register = server.registerTool.bind(server);
        server.registerTool = (name, about, handler) => register(name, about, (...values) =>
            last = last.catch(() => {}).then(() => handler(...values)));\nserver.registerTool(";
    let source = std::fs::read_to_string(package.join("dist/index.js")).unwrap();
    project.folder.write("dist/queued.mjs", source.replacen("server.registerTool(", queue, 1));
    project.folder.write("package.json", std::fs::read(package.join("package.json")).unwrap());
    std::os::unix::fs::symlink(package.join("../.."), project.folder.path("node_modules")).unwrap();
    project.run(&format!("{CHECK} --seeds 500 -- node dist/queued.mjs")).exits(0);
}

#[test]
fn an_earlier_memory_server_tears_its_file() {
    let earlier = || runtime::node(runtime::NODE, &[&format!("{MEMORY}@2026.7.4")]);
    let Some(node) = size(false, true).then(earlier).flatten() else { return };
    let ran =
        Project::new(node, &[]).run(&format!("{CHECK} --json --seeds 40 -- mcp-server-memory"));
    // The last is a read that meets a half-written file.
    assert_eq!(rules(&ran.exits(1).json()), ["serial-order", "crash-safe", "call-completes"]);
}
