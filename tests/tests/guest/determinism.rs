//! The same seed gives the same run: twice from a fork server, and once from a cold start.

use std::collections::BTreeSet;
use std::fmt::Debug;

use serde_json::json;
use sim_core::Level;
use sim_guest::Guest;
use sim_mcp::client::Client;
use sim_net::process::Command;
use sim_tests::runtime;

use crate::python_sdk::{http_client, start_http_server, work_server};
use crate::support::{NEW_SDK, OLD_SDK, finish, guest, is_long, program, python_versions};

/// Runs `scenario` three times for each seed, and fails unless the digests are equal.
pub(crate) fn assert_repeats<const GUESTS: usize>(
    label: impl Debug,
    guests: [Guest; GUESTS],
    scenario: impl AsyncFn(&[Guest; GUESTS]),
) {
    let cold = guests.clone().map(Guest::cold_start);
    let digest = |seed, guests| {
        let outcome = sim_core::run(seed, || scenario(guests));
        let failure = outcome.findings.iter().find(|finding| finding.level != Level::Warning);
        assert!(failure.is_none(), "{label:?}, seed {seed}: {failure:#?}");
        outcome.digest
    };
    let seeds = if is_long() { 0..30 } else { 1..2 };
    let first: Vec<_> = seeds.clone().map(|seed| digest(seed, &guests)).collect();
    for (seed, first) in seeds.zip(&first).collect::<Vec<_>>().into_iter().rev() {
        assert_eq!(digest(seed, &guests), *first, "{label:?}, seed {seed}, again");
        assert_eq!(digest(seed, &cold), *first, "{label:?}, seed {seed}, from a cold start");
    }
    let distinct = first.iter().collect::<BTreeSet<_>>().len();
    assert!(distinct * 2 > first.len(), "{label:?}: the seed hardly matters");
    println!("{label:?}: {} seeds repeat, with {distinct} distinct digests", first.len());
}

#[test]
fn python_sdk_as_client_and_as_both_kinds_of_server() {
    let sdks: &[_] = if is_long() { &[OLD_SDK, NEW_SDK] } else { &[NEW_SDK] };
    for (version, sdk) in python_versions().iter().flat_map(|v| sdks.iter().map(move |s| (v, s))) {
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
