//! `check test` on whole suites: the report, and the flags that work by test.

use std::collections::BTreeMap;

use serde_json::Value;
use sim_tests::runtime;

use super::Project;
use crate::support::{BINARY, errors, size};

const PACKAGES: [&str; 4] =
    ["freezegun==1.5.5", "pytest==9.2.0", "pytest-asyncio==1.5.0", "pytest-xdist==3.9.0"];
const UNITTEST: &str = "python -m unittest kinds";

/// The status of each test, by the last part of its id.
pub(super) fn statuses(summary: &Value) -> BTreeMap<&str, &str> {
    let tests = summary["tests"].as_array().unwrap().iter().map(|test| {
        let name = test["id"].as_str().unwrap().rsplit([':', '>', '.']).next().unwrap();
        (name.trim(), test["status"].as_str().unwrap())
    });
    tests.collect()
}

pub(super) fn flaky(summary: &Value) -> Vec<&str> {
    statuses(summary).into_iter().filter(|it| it.1 == "flaky").map(|it| it.0).collect()
}

fn pytest(files: &[&str]) -> Option<Project> {
    Some(Project::new(runtime::python(runtime::PYTHON, &PACKAGES)?, files))
}

fn unittest() -> Option<Project> {
    Some(Project::new(runtime::python(runtime::PYTHON, &[])?, &["suites/kinds.py"]))
}

#[test]
fn each_test_gets_its_own_verdict() {
    let Some(project) = unittest() else { return };
    let ran = project.run(&format!("sim-mcp check test --json --junit j.xml -- {UNITTEST}"));
    let summary = ran.exits(1).json();
    let expected = [
        ("test_broken", "failing"),
        ("test_computing_takes_time", "not-simulated"),
        ("test_flaky_often", "flaky"),
        ("test_flaky_seldom", "flaky"),
        ("test_patient", "steady"),
        ("test_pure", "nothing-to-vary"),
        ("test_shares_state", "unconfirmed"),
        ("test_skipped", "skipped"),
        ("test_udp", "not-simulated"),
        ("test_z_needs_the_others", "not-simulated"),
    ];
    assert_eq!(statuses(&summary), expected.into());
    let [broken, often, seldom] = errors(&summary)[..] else { panic!("{summary}") };
    assert_eq!(broken["message"], "AssertionError: 2 != 3");
    assert_eq!(often["test"], "kinds.Kinds.test_flaky_often");
    assert_eq!(often["departures"][0], "stall-turn 20ms: test on waking");
    assert_eq!(seldom["departures"][0], "stall-turn 900ms: test on waking");
    assert!(often["site"].as_str().unwrap().starts_with("kinds.py:"), "{often}");

    let junit = project.folder.read("j.xml");
    let counts =
        ["name=\"kinds.Kinds.test_", "<failure", "<skipped"].map(|it| junit.matches(it).count());
    assert_eq!(counts, [10, 3, 5], "{junit}");

    let replay = often["replay"].as_str().unwrap().replace(BINARY, "sim-mcp");
    let replayed = project.run(&format!("env {replay}"));
    replayed.exits(1).prints("1 test: 1 flaky").prints("trace of seed").prints("20ms");
}

#[test]
fn saved_cases_and_expected_bugs_go_by_test() {
    let Some(project) = unittest() else { return };
    let check =
        |flags: &str| project.run(&format!("sim-mcp check test {flags} -- {UNITTEST} -k flaky"));
    let text = check("").exits(1).prints("2 tests: 2 flaky").stdout;
    let rows =
        ["\n20ms ", "\n900ms "].map(|row| text.find(row).unwrap_or_else(|| panic!("{text}")));
    assert!(rows.is_sorted(), "{text}");

    let [often, seldom] =
        ["often", "seldom"].map(|it| format!("--expect test-passes:kinds.Kinds.test_flaky_{it}"));
    check(&format!("--replay-only {often}")).exits(1).prints("EXPECTED");
    check(&format!("--replay-only {often} {seldom}")).exits(0).prints("2 saved cases");
    let source = project.folder.read("kinds.py");
    project.folder.write("kinds.py", source.replace("within(0.02)", "within(20)"));
    check(&format!("--replay-only {seldom}")).exits(0);
    check(&format!("--replay-only {often} {seldom}")).exits(1).prints("stop expecting it");
    // It now fails in every simulated run and in no real one, so the saved stall is not the cause.
    let real_only = "within(20) and socket.gethostname() != 'test'";
    project.folder.write("kinds.py", source.replace("within(0.02)", real_only));
    let ran = check(&format!("--replay-only {seldom}")).exits(1).prints("tested nothing");
    ran.prints("1 flaky, 1 could not be simulated");
    project.folder.write("kinds.py", source.replace("flaky_often", "flaky_renamed"));
    check(&format!("--replay-only {seldom}")).exits(1).prints("does not run its test");
}

#[test]
fn shards_divide_the_tests_and_merge() {
    let Some(project) = unittest() else { return };
    let check = |flags: &str| {
        let flags = format!("--json --regressions off --seeds 3 {flags}");
        project.run(&format!("sim-mcp check test {flags} -- {UNITTEST} -k _p -k skip -k often"))
    };
    for index in 0..2 {
        let shard = check(&format!("--shard {index}/2"));
        assert!((1..4).contains(&statuses(&shard.json()).len()), "{shard:?}");
        project.folder.write(&format!("{index}.json"), shard.stdout);
    }
    let (merged, whole) =
        (project.run("sim-mcp merge --json 0.json 1.json").json(), check("").json());
    for field in ["tests", "tested", "digest", "seeds", "findings", "verdict"] {
        assert_eq!(merged[field], whole[field], "{field}");
    }
}

#[test]
fn a_suite_in_which_nothing_was_tested_does_not_pass() {
    let Some(project) = unittest() else { return };
    let check = |flags: &str, filter: &str| {
        project.run(&format!("sim-mcp check test {flags} -- {UNITTEST} -k {filter}"))
    };
    check("", "absent").exits(2).complains("ran no test");
    check("--only absent", "pure").exits(2).complains("none has the id");
    check("", "udp").exits(3).prints("UDP");
    check("", "udp -k pure").exits(0).prints("1 could not be simulated");
}

#[test]
fn pytest_runs_with_its_workers_off_and_with_a_server_in_a_process() {
    let Some(project) = pytest(&["suites/test_plugins.py"]) else { return };
    project.folder.write("test_absent.py", "import absent");
    project.folder.write(
        "test_has_udp.py",
        "from socket import *\nsocket(type=SOCK_DGRAM).bind(('localhost', 0))",
    );
    let summary =
        project.run("sim-mcp check test --json --seeds 2 -- pytest -x -n 2").exits(1).json();
    assert!(summary["notices"].to_string().contains("xdist is switched off"), "{summary}");
    let tests = summary["tests"].as_array().unwrap();
    let expected = [
        ("test_absent.py", "failing"),
        ("test_has_udp.py", "not-simulated"),
        ("test_plugins.py::test_expected_to_fail", "skipped"),
        ("test_plugins.py::test_frozen_time", "steady"),
        ("test_plugins.py::test_server_in_a_process", "steady"),
        ("test_plugins.py::test_shared_queue", "not-simulated"),
    ];
    let found = tests.iter().map(|it| (it["id"].as_str().unwrap(), it["status"].as_str().unwrap()));
    assert_eq!(Vec::from_iter(found), expected);
    project.run("sim-mcp check test -- pytest nowhere").exits(2).complains("not found: nowhere");
}

#[test]
fn a_secret_in_an_id_or_a_message_is_kept_out_of_all_output() {
    let Some(project) = pytest(&[]) else { return };
    let source = "
import os, pytest, time
@pytest.mark.parametrize('key', [os.environ['KEY']])
def test_key(key):
    began = time.time()
    time.sleep(0.1)
    assert time.time() < began + 0.101, key
";
    project.folder.write("test_key.py", source);
    let ran = project.run("sim-mcp check test --env KEY=hunter22 --junit j.xml -- pytest").exits(1);
    let ran = ran.prints("test_key[[redacted]]").prints("holds a secret");
    assert!(![ran.stdout, ran.stderr, project.folder.read("j.xml")].concat().contains("hunter22"));
    assert!(!project.folder.path(".sim-mcp").exists());
}

#[test]
fn a_test_that_hangs_or_ends_its_runner_does_not_stop_the_rest() {
    let Some(project) = unittest() else { return };
    let source = "
import os, threading, time, unittest
def is_late():
    began = time.time()
    time.sleep(0.1)
    return time.time() > began + 0.101
class Late(unittest.TestCase):
    def test_a_exits(self):
        if is_late(): os._exit(7)
    def test_b_hangs(self):
        if is_late(): threading.Event().wait()
    def test_c_minds_not(self):
        is_late()
";
    project.folder.write("test_late.py", source);
    let ran = project.run("sim-mcp check test --twice -- python -m unittest").exits(1);
    let ran = ran.prints("2 flaky, 1 steady").prints("ended with exit code 7");
    ran.prints("still running").prints("waits with no timeout at test_late.py:11");
}

#[test]
fn connections_are_cut_only_on_request() {
    let Some(project) = unittest() else { return };
    let source = "
import socket, unittest
class Echo(unittest.TestCase):
    def test_echo(self):
        with socket.create_server(('localhost', 0)) as server:
            socket.create_connection(server.getsockname()).sendall(b'x')
            self.assertEqual(server.accept()[0].recv(1), b'x')
";
    project.folder.write("test_echo.py", source);
    project.run("sim-mcp check test -- python -m unittest").exits(0).prints("1 steady");
    project.run("sim-mcp check test --cuts -- python -m unittest").exits(1).prints("-before");
}

#[test]
fn pytest_has_five_flaky_tests_in_two_hundred() {
    let Some(project) = size(None, Some(())).and_then(|()| pytest(&["suites/test_many.py"])) else {
        return;
    };
    let summary = project.run("sim-mcp check test --json --seeds 20 -- pytest").exits(1).json();
    assert_eq!((statuses(&summary).len(), errors(&summary).len()), (200, 5));
    assert!(flaky(&summary).iter().all(|name| name.starts_with("test_flaky")), "{summary}");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_go_test_binary_is_a_suite() {
    let Some(go) = runtime::conda("go", "go-nocgo=1.26.3") else { return };
    let project = Project::new(go, &["suites/kinds_test.go"]);
    project.run("go test -c -o kinds.test kinds_test.go").exits(0);
    let summary =
        project.run("sim-mcp check test --json --seeds 8 -- ./kinds.test").exits(1).json();
    let expected = [
        ("TestBroken", "failing"),
        ("TestFlaky", "flaky"),
        ("TestPatient", "steady"),
        ("TestSkipped", "skipped"),
    ];
    assert_eq!(statuses(&summary), expected.into());
    assert!(errors(&summary)[1]["site"].as_str().unwrap().starts_with("kinds_test.go:"));

    let only = |pattern: &str| {
        let flags = "--json --regressions off --seeds 2";
        project.run(&format!("sim-mcp check test {flags} -- ./kinds.test -test.run '{pattern}'"))
    };
    assert_eq!(statuses(&only("Patient/any").exits(0).json()), [("TestPatient", "steady")].into());
    only("Patient/a|b").exits(2).complains("put alternatives in brackets");
    only("(").exits(2).complains("ran no test");
}
