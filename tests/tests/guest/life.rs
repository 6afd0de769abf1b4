//! A guest's real process: what it inherits, what it may reach, and that it ends.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use futures::AsyncWriteExt;
use sim_core::{Level, Sweep, time};
use sim_guest::Guest;
use sim_net::process::{self, Command, ExitStatus, Process};
use sim_tests::runtime;

use crate::support::{finding_of, finish, guest, output_of, python};

/// Waits in real time, for as long as a loaded machine could need.
fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..6000).any(|_| condition() || (thread::sleep(Duration::from_millis(10)), false).1)
}

#[test]
fn a_guest_can_be_shared_between_threads() {
    let Some(program) = python("print(6 * 7)") else { return };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(output_of(&program), "42\n"));
        }
    });
}

#[test]
fn the_command_adds_arguments_variables_and_a_folder() {
    let code = "import os, sys; print(sys.argv[1:], os.getcwd(), *map(os.getenv, ['A', 'CARGO']))";
    let Some(program) = python(code) else { return };
    let said = |command: Command| {
        let run = sim_core::block_on(async {
            let child = command.arg("x").env("A", "1").current_dir("/").start();
            child.wait().await;
            process::output(child.node())
        });
        run.unwrap()
    };
    let inherited = env::var("CARGO").unwrap_or("None".into());
    assert_eq!(said(Command::new(program.clone())), format!("['x'] / 1 {inherited}\n"));
    assert_eq!(said(Command::new(program).env_clear()), "['x'] / 1 None\n");
}

#[test]
fn the_scratch_folder_survives_a_restart_but_not_the_run() {
    let Some(program) = python(
        "import fcntl, os, time
file = open(os.environ['TMPDIR'] + '/starts', 'ab', 0)
fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
file.write(b'x')
print(file.tell(), flush=True)
time.sleep(10)",
    ) else {
        return;
    };
    for _ in 0..2 {
        let run = sim_core::block_on(async {
            let child = Command::new(program.clone()).start();
            time::sleep(Duration::from_secs(1)).await;
            child.node().restart();
            time::sleep(Duration::from_secs(1)).await;
            process::output(child.node())
        });
        assert_eq!(run.unwrap(), "1\n2\n");
    }
}

#[test]
fn forks_see_what_earlier_runs_wrote_and_share_no_open_file() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    let code = "import os, sys; print(os.path.exists(sys.argv[1])); open(sys.argv[1], 'w')";
    let program = guest(&python, ["-c", code, state.to_str().unwrap()]);
    assert_eq!([(); 3].map(|()| output_of(&program)), ["False\n", "True\n", "True\n"]);

    let code = "import os; file = open(os.__file__, 'rb', 0); os.getpid(); print(file.read(20))";
    let program = guest(&python, ["-c", code]);
    assert_eq!(output_of(&program), output_of(&program));
}

#[test]
fn start_up_is_paid_for_once() {
    // The real process id, which nothing simulates, shows who did the imports.
    let Some(program) = python(
        "import asyncio, os, posix, random, uuid
importer = posix.getpid()
os.path.exists('.env')
asyncio.run(asyncio.sleep(1))
print(importer)",
    ) else {
        return;
    };
    assert_eq!(output_of(&program), output_of(&program));
    let cold = program.cold_start();
    assert_ne!(output_of(&cold), output_of(&cold));
}

/// A program that first loads a library with this `source`, and then many other modules. It prints
/// the real id of the process that loaded those, and what the library has kept.
fn with_library(source: &str) -> Option<(tempfile::TempDir, Guest)> {
    let folder = tempfile::tempdir().unwrap();
    let packages = folder.path().join("site-packages");
    std::fs::create_dir(&packages).unwrap();
    std::fs::write(packages.join("library.py"), source).unwrap();
    let code = format!(
        "import os, posix, sys, types
sys.path.append({packages:?})
import library
sys.modules.update((f'module{{n}}', types.ModuleType('')) for n in range(200))
importer = posix.getpid()
print(library.kept(), importer)"
    );
    Some((folder, python(&code)?))
}

#[test]
fn what_libraries_do_as_they_load_is_shared_too() {
    let source = "import ctypes.util, datetime, os, random, socket, sys, tempfile
facts = datetime.datetime.now().year, tempfile.gettempdir(), random.random()
pid = os.getpid()
assert ctypes.util.find_library('c').startswith('libc.')
with socket.socket(socket.AF_INET6) as probe: probe.bind(('::1', 0))
print('a warning', file=sys.stderr)
kept = lambda: (pid == os.getpid(), facts[1] == os.environ['TMPDIR'], facts)";
    let Some((_folder, program)) = with_library(source) else { return };
    let said = output_of(&program);
    assert!(said.starts_with("a warning\n(True, True, (2026, "), "{said}");
    assert_eq!(output_of(&program), said);
    let without_importer = |said: &str| said.rsplit_once(' ').unwrap().0.to_owned();
    assert_eq!(
        without_importer(&output_of(&program.clone().cold_start())),
        without_importer(&said)
    );

    // The second process has another id, and this run another date.
    let summary = Sweep::new().seeds(0..1).run(|| async {
        sim_net::wall_clock::set_start(std::time::UNIX_EPOCH + Duration::from_secs(2_000_000_000));
        for _ in 0..2 {
            let said = finish(&program).await.1;
            assert!(said.contains("(True, True, (2033, "), "{said}");
        }
    });
    assert!(summary.failures.is_empty() && !summary.to_string().contains("repeats"), "{summary}");
}

#[test]
fn a_socket_that_a_library_binds_and_keeps_is_simulated() {
    let source = "import socket
server = socket.socket(socket.AF_INET6)
server.bind(('::1', 0))
def kept():
    port = server.getsockname()[1]
    server.listen()
    return port > 0 and socket.create_connection(('::1', port)).send(b'x')";
    let Some((_folder, program)) = with_library(source) else { return };
    assert!(output_of(&program).starts_with("1 "));
}

#[test]
fn what_ends_the_shared_start_up_early_is_named() {
    for (first, which) in [("", "those after"), ("f = open(__file__)", "a file is open during")] {
        let source = format!("{first}\nimport threading\nthreading.Thread().start()\nkept = int");
        let Some((_folder, program)) = with_library(&source) else { return };
        let summary = Sweep::new().seeds(0..1).run(|| async { drop(finish(&program).await) });
        let expected = format!("{which} `start` at library.py:3");
        assert!(summary.to_string().contains(&expected), "{summary}");
    }
}

#[test]
fn an_excerpt_has_no_colours_and_none_of_the_shims_frames() {
    let code = "import socket; print('\\x1b[31mred', flush=True); socket.create_connection(('localhost', 1))";
    let Some(program) = python(code) else { return };
    let finding = sim_core::block_on(async {
        assert!(finish(&program).await.1.contains("_sim_guest"));
        sim_core::Finding::error("assertion", "").with_party("guest").report();
    });
    let details = finding.unwrap_err().details.join("\n");
    assert!(details.starts_with("guest wrote: red\n") && details.contains("Refused"), "{details}");
    assert!(!details.contains("_sim_guest"), "{details}");
}

#[test]
fn reaching_outside_is_a_warning() {
    let Some(program) = python(
        "import socket, subprocess
for _ in range(2):
    try: socket.getaddrinfo('nowhere.invalid', 80)
    except socket.gaierror: print('unknown', flush=True)
subprocess.run(['echo', 'real'])",
    ) else {
        return;
    };
    let outcome = sim_core::run(0, || async {
        assert_eq!(finish(&program).await.1, "unknown\nunknown\nreal\n");
    });
    let found: Vec<_> = outcome.findings.iter().map(|it| (it.level, &*it.rule)).collect();
    assert_eq!(found, [(Level::Warning, "outside-host"), (Level::Warning, "outside-program")]);
}

#[test]
fn a_child_may_be_on_the_simulated_path() {
    async fn greet(mut process: Process) -> ExitStatus {
        let line = format!("{} {}\n", process.env["GREETING"], process.args.join("+"));
        process.stdout.write_all(line.as_bytes()).await.unwrap();
        ExitStatus::SUCCESS
    }
    let run = |line: &str| {
        let program = python(&format!("import os; os.system({line:?})"))?;
        Some(sim_core::run(0, || async {
            process::install("greet", greet);
            assert_eq!(finish(&program).await.1, "hello a b+c\n");
        }))
    };
    let Some(simple) = run("GREETING=hello exec greet 'a b' c") else { return };
    assert!(simple.findings.is_empty(), "{:?}", simple.findings);
    assert_eq!(run("greet | cat").unwrap().primary().unwrap().level, Level::Unsupported);
}

#[test]
fn a_child_whose_output_is_discarded_never_blocks() {
    let Some(program) = python(
        "import subprocess, sys
subprocess.run([sys.executable, '-c', 'print(\"x\" * 500_000)'], stdout=subprocess.DEVNULL)
print('done')",
    ) else {
        return;
    };
    assert_eq!(output_of(&program), "done\n");
}

#[test]
fn the_watchdog_says_where_a_guest_is_stuck() {
    let code = "import socket\nif socket.gethostname() == 'guest':\n  while True: pass";
    let Some(program) = python(code) else { return };
    // A first run under another name keeps start-up out of the short limit.
    sim_core::block_on(async { Command::new(program.clone()).start().wait().await }).unwrap();
    let finding = finding_of(&program.watchdog(Duration::from_secs(3)));
    assert_eq!(finding.level, Level::Unsupported);
    assert!(finding.message.starts_with("guest cannot be simulated: it is stuck"), "{finding:?}");
    assert!(
        finding.details.iter().any(|line| line.contains("\"<string>\", line 3")),
        "{finding:?}"
    );
}

#[test]
fn the_watchdog_ends_a_real_child_that_does_not() {
    let Some(program) = python("import os; os.system('sleep 1000')") else { return };
    let finding = finding_of(&program.watchdog(Duration::from_secs(3)));
    assert_eq!(finding.level, Level::Unsupported);
}

/// Runs this test again in a process that hosts a spinning guest, and kills that process.
#[test]
fn no_guest_outlives_a_killed_host() {
    const LOCK: &str = "SIM_TEST_LOCK";
    let code = "import fcntl, os
file = open(os.environ['SIM_TEST_LOCK'], 'w')
fcntl.flock(file, fcntl.LOCK_EX)
print(__import__('_sim_guest').__path__[0], file=file, flush=True)
while True: pass";
    let Some(program): Option<Guest> = python(code) else { return };
    if env::var_os(LOCK).is_some() {
        output_of(&program);
    }
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("lock");
    let mut host = std::process::Command::new(env::current_exe().unwrap());
    host.args(["--exact", "life::no_guest_outlives_a_killed_host"]).stdout(Stdio::null());
    let mut host = host.env(LOCK, &lock).env("TMPDIR", folder.path()).spawn().unwrap();
    let shims = || fs::read_to_string(&lock).unwrap_or_default();
    assert!(eventually(|| shims().ends_with('\n')));
    let is_held = || fs::File::open(&lock).unwrap().try_lock().is_err();
    assert!(is_held());
    host.kill().unwrap();
    host.wait().unwrap();
    assert!(eventually(|| !is_held() && !Path::new(shims().trim()).exists()));
}
