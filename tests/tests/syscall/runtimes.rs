//! Programs in several languages repeat by seed, from a snapshot and from a cold start.

use std::ffi::OsStr;
use std::process::Command as RealCommand;

use sim_syscall::Binary;
use sim_tests::runtime;

use crate::support::{build, in_seed, source};

/// `SIM_TEST_RUNS` is for `.ci/long`.
fn assert_repeats(words: &[&OsStr], ending: &str) {
    let program = Binary::new(words).unwrap();
    let runs = std::env::var("SIM_TEST_RUNS").map_or(4, |runs| runs.parse().unwrap());
    for seed in 0..runs / 2 {
        let run = in_seed(seed + 1, &program);
        assert!(run.0.ends_with(ending), "{}", run.0);
        assert_eq!(run, in_seed(seed + 1, &program.clone().cold_start()), "seed {}", seed + 1);
    }
}

#[test]
fn go_under_gc_pressure() {
    let Some(go) = runtime::conda("go", "go-nocgo=1.26.3") else { return };
    let executable = build("garbage", |executable| {
        let mut command = RealCommand::new(go.executable());
        command.args(["build", "-o"]).arg(executable).arg(source("garbage.go"));
        command
    });
    assert_repeats(&[executable.as_ref()], "collected: true\n");
}

#[test]
fn node_with_a_worker_and_a_child() {
    let Some(node) = runtime::node(runtime::NODE, &[]) else { return };
    let script = "
        const { Worker } = require('worker_threads');
        const body = `setTimeout(() => require('worker_threads').parentPort.postMessage(1), 60000)`;
        console.log(crypto.randomUUID(), Math.random());
        new Worker(body, { eval: true }).on('message', () => {
            require('child_process').exec('date -u +%H:%M', (_, time) => console.log(time.trim()));
        });";
    assert_repeats(&[node.executable().as_ref(), "-e".as_ref(), script.as_ref()], "00:01\n");
}

#[test]
fn python_with_multiprocessing_and_sqlite() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let script = "
import multiprocessing, os, sqlite3
def insert(number):
    with sqlite3.connect('/dev/shm/numbers') as database:
        database.execute('insert into numbers values (?)', [number])
print(os.urandom(4), {'a', 'b', 'c'}, flush=True)
sqlite3.connect('/dev/shm/numbers').executescript('pragma journal_mode = wal; create table numbers (n)').connection.close()
with multiprocessing.get_context('fork').Pool(2) as pool:
    pool.map(insert, range(5))
print(*sqlite3.connect('/dev/shm/numbers').execute('select sum(n) from numbers').fetchone())";
    assert_repeats(&[python.executable().as_ref(), "-c".as_ref(), script.as_ref()], "\n10\n");
}
