//! The same seed gives the same run: twice from a fork server, and once from a cold start.

use std::fmt::Debug;

use serde_json::json;
use sim_core::Sweep;
use sim_guest::Guest;
use sim_mcp::client::Client;
use sim_net::process::Command;
use sim_tests::runtime;

use crate::python_sdk::{http_client, start_http_server, work_server};
use crate::support::{NEW_SDK, OLD_SDK, finish, guest, is_long, program, python_versions};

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
            assert!(status.success(), "{said}");
            sim_core::note(said);
        });
    }
}
