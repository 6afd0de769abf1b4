//! The Python shim, and existing tests as guests.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use sim_core::{Finding, Level, Sweep};
use sim_guest::Guest;
use sim_net::process::{Command, ExitStatus};
use sim_tests::runtime;

use crate::support::{finding_of, finish, guest, output_of, program, python, python_versions};

pub(crate) const TOOLS: [&str; 5] =
    ["pytest==9.2.0", "pytest-asyncio==1.5.0", "anyio==4.11.0", "trio==0.31.0", "uv==0.13.15"];

#[test]
fn the_shims_own_tests_pass() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sim-net/guest/shims/python/tests");
    for version in python_versions() {
        let Some(python) = runtime::python(version, &[]) else { continue };
        let arguments = ["-m", "unittest", "discover", "-s", tests.to_str().unwrap()];
        let said = output_of(&guest(&python, arguments));
        assert!(said.ends_with("\nOK\n") && !said.contains("Ran 0 tests"), "{version}: {said}");
    }
}

#[test]
fn a_program_ends_as_it_would_by_itself() {
    let Some(program) = python(
        "import atexit, io, sys, threading, time
sys.kept = io.TextIOWrapper(sys.stdout.buffer)
sys.kept.write('unflushed')
atexit.register(print, 'at exit', flush=True)
threading.Timer(60, print, ['last thread']).start()
threading.Thread(target=time.sleep, args=[1e6], daemon=True).start()
raise ValueError('oh no')",
    ) else {
        return;
    };
    let (status, said) = sim_core::block_on(finish(&program)).unwrap();
    assert_eq!(status, ExitStatus::Code(1));
    assert!(said.ends_with("ValueError: oh no\nlast thread\nat exit\nunflushed"), "{said}");
    assert!(!said.contains("_sim_guest"), "{said}");
}

#[test]
fn what_cannot_be_simulated_is_named() {
    for (code, named) in [
        ("import os; os.fork()", "os.fork"),
        ("from socket import *; socket(type=SOCK_DGRAM).sendto(b'', ('localhost', 9))", "UDP"),
        ("from socket import *; socket(AF_UNIX).connect('no-such-socket')", "Unix"),
        ("import os, subprocess; subprocess.Popen('cat', stdin=-1).send_signal(3)", "SIGQUIT"),
        ("import os; os.getpid(); os.write(3, b'text\\n')", "descriptor 3"),
    ] {
        let Some(program) = python(code) else { return };
        let finding = finding_of(&program);
        assert_eq!((finding.level, finding.party.as_deref()), (Level::Unsupported, Some("guest")));
        assert!(finding.message.contains(named), "{finding:?}");
    }
}

#[test]
fn the_seed_varies_entropy_sets_and_threads() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let leaks = guest(&python, [program("python/leaks.py")]);
    let lines = RefCell::new(BTreeSet::new());
    for seed in 0..24 {
        let outcome = sim_core::run(seed, || async {
            let (_, said) = finish(&leaks).await;
            lines.borrow_mut().extend(said.lines().map(String::from));
        });
        outcome.into_result().unwrap();
    }
    let lines = lines.into_inner();
    for topic in ["objects", "tasks", "threads", "random", "uuid"] {
        assert!(lines.iter().filter(|line| line.starts_with(topic)).count() > 1, "{lines:#?}");
    }
}

#[test]
fn a_class_loaded_before_the_shim_gets_seeded_hashes_and_its_sets_stay_whole() {
    let folder = tempfile::tempdir().unwrap();
    let early = "class Early: pass\none = Early()\nknown = {one}";
    std::fs::write(folder.path().join("sitecustomize.py"), early).unwrap();
    let code = "from sitecustomize import *; print(one in known, hash(Early()))";
    for python in python_versions().iter().filter_map(|version| runtime::python(version, &[])) {
        let mut command = std::process::Command::new(python.executable());
        command.args(["-c", code]).env("PYTHONPATH", folder.path());
        let guest = Guest::from_command(&command).unwrap().cold_start();
        let said = output_of(&guest);
        assert!(said.starts_with("True "), "{said}");
        assert_eq!(said, output_of(&guest));
    }
}

#[test]
fn a_hang_says_where_tasks_and_threads_wait() {
    let Some(program) = python(
        "import asyncio, threading
def block():
    threading.Event().wait()
async def main():
    await asyncio.Event().wait()
threading.Thread(target=block).start()
asyncio.run(main())",
    ) else {
        return;
    };
    let start = || Command::new(program.clone()).name("guest").start();
    let hang = sim_core::block_on(async { start().wait().await }).unwrap_err();
    let waits = [5, 3].map(|line| format!("guest waits with no timeout at <string>:{line}"));
    assert_eq!(hang.details[..2], waits);

    let earlier = sim_core::block_on(async {
        let _running = start();
        Finding::error("earlier", "no hang").with_party("guest").report();
        sim_core::time::sleep(Duration::from_secs(1)).await;
    });
    assert!(earlier.unwrap_err().details.is_empty());
}

async fn must_pass(test: &Guest) {
    if !finish(test).await.0.success() {
        Finding::error("test-passes", "the test failed").with_party("guest").fail();
    }
}

fn pytest(selection: &str) -> Option<Guest> {
    let mut command =
        std::process::Command::new(runtime::python(runtime::PYTHON, &TOOLS)?.script("pytest"));
    command.args(["-q", "-p", "no:cacheprovider", "test_deadline.py", "-k", selection]);
    Some(Guest::from_command(command.current_dir(program("python"))).unwrap())
}

#[test]
fn pytest_runs_asyncio_and_trio_tests_on_virtual_time() {
    let Some(tests) = pytest("") else { return };
    let said = output_of(&tests);
    assert!(said.contains("4 passed in 7200."), "{said}");
}

#[test]
fn one_stall_fails_a_flaky_test_and_the_finding_names_its_timer() {
    let (Some(flaky), Some(sound)) = (pytest("flaky"), pytest("sound")) else { return };
    let sweep = |test: Guest| {
        let test = test.allow_stalls(Duration::from_secs(1));
        Sweep::new().seeds(0..6).run(|| must_pass(&test))
    };
    let summary = sweep(flaky);
    let failure = &summary.failures[0];
    assert_eq!(failure.departures.len(), 1);
    assert!(failure.departures[0].to_string().contains("guest before its 200ms timer"));
    let named = &failure.finding.details[0];
    assert!(named.starts_with("the 200ms timer set at test_deadline.py:20 fired"), "{named}");
    assert_eq!(sweep(sound).failed, 0);
}
