//! `check test` under each of Node's test runners.

use sim_tests::runtime;

use super::Project;
use super::suites::{flaky, statuses};
use crate::support::{errors, size};

const PACKAGES: [&str; 3] = ["jest@30.5.2", "mocha@12.0.3", "vitest@5.1.2"];
const FILES: [&str; 2] = ["suites/kinds.cjs", "suites/many.test.mjs"];

/// A project whose `npm test` is `script`, and whose one file of tests has these lines.
fn project(script: &str, file: &str, source: &str) -> Option<Project> {
    let runtime = runtime::node(runtime::NODE, &PACKAGES)?;
    let modules = runtime.folder().join("node_modules");
    let project = Project::new(runtime, &FILES);
    std::os::unix::fs::symlink(modules, project.folder.path("node_modules")).unwrap();
    project.folder.write("package.json", format!(r#"{{"scripts": {{"test": "{script}"}}}}"#));
    project.folder.write(file, source);
    Some(project)
}

/// The short form skips the shrinking, which takes most of the runs.
fn assert_verdicts(script: &str, file: &str, source: &str) {
    let Some(project) = project(script, file, source) else { return };
    let flags = size("--seeds 2 --shrink-time 1ms", "");
    let summary =
        project.run(&format!("sim-mcp check test --json {flags} -- npm test")).exits(1).json();
    let expected = [
        ("after a broken hook", "failing"),
        ("after an unsupported hook", "not-simulated"),
        ("broken", "failing"),
        ("fake timers", "nothing-to-vary"),
        ("patient", "steady"),
        ("skipped", "skipped"),
        ("sleeps, then looks", "flaky"),
    ];
    assert_eq!(statuses(&summary), expected.into(), "{summary}");
    assert!(summary["tests"].to_string().contains("UDP socket; mock that part"), "{summary}");
    let failure = *errors(&summary).last().unwrap();
    assert_eq!(failure["test"], format!("{file} > kinds > sleeps, then looks"));
    assert_eq!(failure["site"], "kinds.cjs:23", "{failure}");
    let details = failure["details"].to_string();
    assert!(details.contains("set at kinds.cjs:6") && !details.contains("sim-guest"), "{details}");
    if size(false, true) {
        assert_eq!(failure["departures"][0], "stall-turn 60ms: test before its 100ms timer");
        let patient = format!("--seeds 200 --only '{file} > kinds > patient'");
        project
            .run(&format!("sim-mcp check test {patient} -- npm test"))
            .exits(0)
            .prints("200 seeds");
    }
}

#[test]
fn vitest() {
    let source = "import { beforeAll, describe, it, vi } from 'vitest';
        import kinds from './kinds.cjs';
        const fake = (): unknown => (vi.useFakeTimers(), () => (vi.runAllTimers(), vi.useRealTimers()));
        kinds({ before: beforeAll, describe, it, fake });";
    assert_verdicts("vitest --pool=threads a.test", "a.test.ts", source);
}

#[test]
fn jest() {
    let source = "const fake = () => (jest.useFakeTimers(), () => (jest.runAllTimers(), jest.useRealTimers()));
        require('./kinds.cjs')({ before: beforeAll, describe, it, fake });";
    assert_verdicts("jest --maxWorkers 2 --bail a.test", "a.test.js", source);
}

const NODES_FAKE: &str = "const { timers } = require('node:test').mock;
    const fake = () => (timers.enable({ apis: ['setTimeout'] }), () => (timers.runAll(), timers.reset()));";

#[test]
fn mocha() {
    let source = format!("{NODES_FAKE} require('./kinds.cjs')({{ before, describe, it, fake }});");
    assert_verdicts("mocha --parallel a*.cjs", "a.cjs", &source);
}

#[test]
fn node_test() {
    let source =
        format!("{NODES_FAKE} require('./kinds.cjs')({{ ...require('node:test'), fake }});");
    assert_verdicts("node --test *.test.cjs", "a.test.cjs", &source);
}

#[test]
fn node_finds_its_own_files_and_the_order_of_reads_is_varied() {
    let Some(project) = Project::node(&[]) else { return };
    let reads = |check: &str| {
        format!(
            "require('node:test')('reads', async () => {{
                const read = [], names = [__filename, 's.toml'];
                await Promise.all(names.map((name) =>
                    require('node:fs/promises').readFile(name).then(() => read.push(name))));
                require('node:assert').deepEqual({check}, names);
            }});"
        )
    };
    project.folder.write("test/racy.cjs", reads("read"));
    project.folder.write("test/repaired.cjs", reads("read.sort()"));
    let ran = project.run("sim-mcp check test -- node --test").exits(1);
    ran.prints("1 flaky, 1 steady").prints("slow-file  test/racy.cjs > reads");
}

#[test]
fn vitest_has_five_flaky_tests_in_two_hundred() {
    let Some(project) = size(None, Some(())).and_then(|()| project("vitest", "unused", "")) else {
        return;
    };
    let summary = project.run("sim-mcp check test --json --seeds 20 -- npm test").exits(1).json();
    let expected =
        ["deadline", "order of answers", "order of files", "sleep then look", "stopwatch"];
    assert_eq!((statuses(&summary).len(), flaky(&summary)), (200, expected.into()));
}
