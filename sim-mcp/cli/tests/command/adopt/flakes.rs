//! `check test`, and the gate that replays its cases.

use serde_json::Value;

use super::{Project, shared};
use crate::support::{Folder, Ran, errors, size};

const PYTEST_FILES: [&str; 2] = ["flakes/client.py", "flakes/test_client.py"];
const NODE_FILE: [&str; 1] = ["node/deadline.test.mjs"];

fn node_test(name: &str) -> String {
    format!("node --test --test-name-pattern {name} deadline.test.mjs")
}

/// A search in `.ci/long`, and otherwise the cases that one saved in another folder.
fn search_or_replay() -> String {
    let cases = shared("regressions/flakes");
    size(format!("--regressions '{}' --replay-only", cases.display()), "--seeds 50".into())
}

#[track_caller]
fn assert_one_stall(summary: &Value, timer: &str) {
    let [failure] = errors(summary)[..] else { panic!("{summary}") };
    assert_eq!([&failure["rule"], &failure["party"]], ["test-passes", "test"]);
    let [stall] = &failure["departures"].as_array().unwrap()[..] else { panic!("{failure}") };
    assert!(stall.as_str().unwrap().contains("stall"), "{failure}");
    assert!(failure["details"][0].as_str().unwrap().starts_with(timer), "{failure}");
}

/// These flake for real on a busy machine, so they get a few tries.
fn assert_passes_plainly(project: &Project, command: &str) {
    assert!(size(true, false) || (0..5).any(|_| project.run(command).status == Some(0)));
}

fn pytest_flake(name: &str, timer: &str) {
    let Some(project) = Project::python(&PYTEST_FILES) else { return };
    let (test, flags) = (format!("pytest -q test_client.py::{name}"), search_or_replay());
    assert_passes_plainly(&project, &test);
    let flaky = project.run(&format!("sim-mcp check test --json {flags} -- {test}"));
    assert_one_stall(&flaky.exits(1).json(), timer);
    if size(false, true) {
        project.run(&format!("sim-mcp check test --seeds 200 -- {test}_repaired")).exits(0);
    }
}

#[test]
fn a_stall_fires_a_deadline_before_the_call_is_sent() {
    pytest_flake("test_deadline_cleanup", "the 200ms timer set at test_client.py:51 fired");
}

#[test]
fn a_stall_lets_a_timeout_beat_a_read_error() {
    pytest_flake("test_sse_read_error", "the 200ms timer set at client.py:");
}

#[test]
fn a_stall_breaks_a_node_test_and_not_its_repair() {
    let Some(project) = Project::node(&NODE_FILE) else { return };
    let (flags, racy) = (search_or_replay(), node_test("racy"));
    assert_passes_plainly(&project, &racy);
    let flaky = project.run(&format!("sim-mcp check test --json {flags} -- {racy}"));
    assert_one_stall(&flaky.exits(1).json(), "the 200ms timer set at deadline.test.mjs:13 fired");
    let (seeds, repaired) = (size(4, 200), node_test("repaired"));
    let passing = project.run(&format!("sim-mcp check test --seeds {seeds} -- {repaired}"));
    passing.exits(0).prints("stall-turn").prints("at most 1s in all");
}

#[test]
fn stalls_stay_within_their_budget() {
    let Some(project) = Project::node(&[]) else { return };
    let script = "let left = 20; const tick = () => left-- ? setTimeout(tick, 1) \
        : process.exit(+(performance.now() - start > 150)); const start = performance.now(); tick()";
    project.folder.write("ticks.cjs", script);
    project.run("sim-mcp check test --stall 100ms --seeds 1001..1007 -- node ticks.cjs").exits(0);
}

#[test]
fn the_gate_tolerates_one_known_bug_until_it_is_gone() {
    let Some(project) = Project::node(&NODE_FILE) else { return };
    let (cases, racy) = (shared("regressions/flakes"), node_test("racy"));
    let gate = |flags: &str| {
        let saved = format!("--regressions '{}' --replay-only", cases.display());
        project.run(&format!("sim-mcp check test {saved} {flags} -- {racy}"))
    };
    gate("--expect test-passes:test:exit").exits(0);
    gate("--expect test-passes:test:hang").exits(1);
    let source = project.folder.read("deadline.test.mjs");
    project.folder.write("deadline.test.mjs", source.replace("timeout(200)", "timeout(20000)"));
    gate("").exits(1).prints("hits nothing");
    let sweep = format!("sim-mcp check test --seeds 2 --expect test-passes:test:exit -- {racy}");
    project.run(&sweep).exits(1).prints("stop expecting it");
}

fn check_script(source: &str) -> Option<Ran> {
    let project = Project::python(&[])?;
    project.folder.write("script.py", source);
    Some(project.run("sim-mcp check test --seeds 3 -- python script.py"))
}

#[test]
fn what_the_calm_run_shows_is_said() {
    let Some(failing) = check_script("assert False, 'always'") else { return };
    failing.exits(1).prints("fails in the calm run").prints("always");
    let check = |source| check_script(source).unwrap();
    // It is given half a minute to end for real.
    if size(false, true) {
        let hanging = check("import threading\nthreading.Event().wait()").exits(1);
        hanging.prints("still running").prints("waits with no timeout at script.py:2");
    }
    let computing = "import time\nsum(range(10**6))\nassert time.process_time() > 0.001";
    check(computing).exits(3).complains("passes for real").complains("AssertionError");
    check("print('1 skipped')").exits(0).prints("nothing was varied").prints("skipped");
    check("import time\ntime.sleep(3600)").exits(0);
    check("print('# pass 0')").exits(0);
    check("exit(2)").exits(1).prints("exit code 2");
    check("import os\nos.fork()").exits(3).complains("fork");
}

#[test]
fn a_filter_that_matches_no_test_is_refused() {
    let Some(project) = Project::node(&NODE_FILE) else { return };
    let ran = project.run(&format!("sim-mcp check test -- {}", node_test("absent")));
    ran.exits(2).complains("ran no test");
}

#[test]
fn a_breach_within_a_test_is_a_warning_unless_it_is_denied() {
    let source = "
import http.server, threading, urllib.request as web
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.send_response(200)
        self.send_header('content-type', 'application/json')
        self.end_headers()
        self.wfile.write(b'{\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{}}')
server = http.server.HTTPServer(('localhost', 8000), Handler)
threading.Thread(target=server.handle_request).start()
ping = b'{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}'
request = web.Request('http://localhost:8000/mcp', ping, {'content-type': 'application/json'})
web.build_opener(web.ProxyHandler({})).open(request).read()
";
    let Some(project) = Project::python(&[]) else { return };
    project.folder.write("script.py", source);
    let suite = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): import script";
    project.folder.write("test_a.py", suite);
    for command in ["python script.py", "python -m unittest"] {
        let check =
            |flags| project.run(&format!("sim-mcp check test --seeds 1 {flags} -- {command}"));
        check("").exits(0).prints("WARNING   response-matches-request");
        let denied = check("--deny response-matches-request").exits(1);
        assert!(!denied.prints("FAILED    response-matches").stdout.contains("test-passes"));
    }
}

#[test]
fn what_a_test_has_no_use_for_is_refused() {
    let folder = Folder::with("");
    folder.sim("check test --live -- pytest").exits(2).complains("--live is not for");
    folder.sim("check test -- pytest {url}").exits(2).complains("{url} is not for");
    folder.sim("check test --stall 0s -- pytest").exits(2);
    folder.sim("check test -- no-such-runner").exits(2).complains("command not found");
    folder.sim("check test -- cat").exits(3).complains("only a Python or Node test");
    folder.sim("check server --stall 1s -- cat").exits(2).complains("--stall is for");
    folder.sim("check server --cuts -- cat").exits(2).complains("are for `check test`");
}
