//! The same seed gives the same run: twice from a fork server, and once from a cold start.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use serde_json::json;
use sim_core::{Finding, Sweep};
use sim_guest::Guest;
use sim_mcp::client::Client;
use sim_net::process::{Command, output, scratch};
use sim_net::wall_clock;
use sim_tests::runtime;

use crate::node;
use crate::python_sdk::{http_client, start_http_server, work_server};
use crate::support::{
    NEW_SDK, OLD_SDK, finish, guest, is_long, output_of, program, python_versions,
};

/// Sweeps `scenario` three times, and fails unless the digests are equal.
pub(crate) fn assert_repeats<const GUESTS: usize>(
    label: impl Debug,
    guests: [Guest; GUESTS],
    scenario: impl AsyncFn(&[Guest; GUESTS]) + Sync,
) {
    let seeds = if is_long() { 30 } else { 2 };
    let digest = |guests| {
        let summary = Sweep::new().seeds(0..seeds).shrink_runs(0).run(|| scenario(guests));
        let failure = summary.failures.first().map(|failure| (failure.seed, &failure.finding));
        assert!(failure.is_none(), "{label:?}: {failure:#?}");
        summary.digest
    };
    let cold = guests.clone().map(Guest::cold_start);
    let first = digest(&guests);
    assert_eq!(digest(&guests), first, "{label:?}, again");
    assert_eq!(digest(&cold), first, "{label:?}, from a cold start");
    println!("{label:?}: {seeds} seeds repeat, with the digest {first:016x}");
}

#[test]
fn python_sdk_as_client_and_as_both_kinds_of_server() {
    for version in python_versions() {
        // The new SDK needs 3.11.
        let sdk = if *version == "3.10" { OLD_SDK } else { NEW_SDK };
        let Some(python) = runtime::python(version, &[sdk]) else { continue };
        let guests = [work_server(&python), http_client(&python, "threaded")];
        assert_repeats((version, sdk), guests, async |[server, client]| {
            start_http_server(server, "http").await;
            let over_stdio = async {
                let stdio = Client::builder().connect(Command::new(server.clone())).await.unwrap();
                let calls = (0..3).map(|_| stdio.call_tool("threaded", json!({})).into_future());
                futures::future::try_join_all(calls).await.unwrap();
                stdio.close().await.unwrap();
            };
            let client = Command::new(client.clone()).name("client").spawn();
            let (status, ()) = futures::join!(client.wait(), over_stdio);
            assert!(status.success());
        });
    }
}

#[test]
fn python_entropy_sets_and_threads() {
    for version in python_versions() {
        let Some(python) = runtime::python(version, &[]) else { continue };
        let leaks = guest(&python, [program("python/leaks.py")]);
        assert_repeats(version, [leaks], async |[leaks]| {
            let (status, said) = finish(leaks).await;
            assert!(status.success() && said.contains("process"), "{said}");
            sim_core::note(said);
        });
    }
}

/// From 3.14, `threading` asks for the thread's id in a handler that runs within `fork`.
#[test]
fn a_fork_runs_the_program_where_python_asks_for_the_thread_id() {
    let Some(python) = runtime::python("3.14", &[]) else { return };
    let code = "import os, threading; print(os.getpid() == threading.main_thread().native_id)";
    assert_eq!(output_of(&guest(&python, ["-c", code])), "True\n");
}

/// What a guest prints when it is told of the scratch folder in every way there is.
fn surroundings(program: &Guest) -> String {
    let run = sim_core::block_on(async {
        wall_clock::set_start(SystemTime::UNIX_EPOCH + Duration::from_secs(2_000_000_000));
        let folder = scratch().unwrap().display().to_string();
        let command = Command::new(program.clone()).arg(&folder).env("FOLDER", &folder);
        let child = command.current_dir(folder).name("guest").start();
        assert!(child.wait().await.success(), "{}", output(child.node()));
        output(child.node())
    });
    run.unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_that_a_guest_is_handed_varies() {
    let pythons = python_versions().iter().filter_map(|version| runtime::python(version, &[]));
    let pythons = pythons.map(|python| guest(&python, [program("python/surroundings.py")]));
    let nodes = node::versions(&[]).map(|node| guest(&node, [program("node/surroundings.cjs")]));
    for program in pythons.chain(nodes) {
        let said = surroundings(&program);
        assert_eq!(surroundings(&program), said);
        assert!(said.contains("2033-05-18") && said.contains("UTC C.UTF-8"), "{said}");
        // Within one process the shims' folder is the same, so equal runs do not show it.
        assert!(!said.contains("/sim-guest-") && !said.contains("/sim-run-"), "{said}");
    }
}

/// The report for a guest whose output must not repeat.
fn nondeterminism(program: &Guest) -> Finding {
    let summary = Sweep::new().seeds(0..1).twice().run(|| async {
        sim_core::note(finish(program).await.1);
    });
    let finding = summary.failures[0].finding.clone();
    assert_eq!(finding.rule, "nondeterminism");
    finding
}

#[test]
fn state_in_a_real_file_is_named_with_advice_for_the_language() {
    let (Some(python), Some(node)) =
        (runtime::python(runtime::PYTHON, &[]), runtime::node(runtime::NODE, &[]))
    else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state").display().to_string();
    let in_python = "import os, sys
for path in os.environ['TMPDIR'] + '/harmless', sys.argv[1]: open(path, 'a').write('x')
print(os.path.getsize(path))";
    let in_node = "for (var file of [os.tmpdir() + '/harmless', process.argv[1]])
        fs.appendFileSync(file, 'x'); fs.statSync(file).size";
    let programs = [
        (guest(&python, ["-c", in_python, &state]), "in Python"),
        (guest(&node, ["-p", in_node, &state]), "in Node"),
    ];
    for (program, advice) in programs {
        let details = nondeterminism(&program).details.join("\n");
        assert!(details.contains(&format!("guest changes the real file {state},")), "{details}");
        assert!(details.contains(advice) && !details.contains("harmless"), "{details}");
    }
}
