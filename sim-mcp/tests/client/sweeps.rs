//! The client and the proxy under seeded departures.

use futures::future::join_all;
use serde_json::json;
use sim_core::time::{sleep, timeout};
use sim_core::{Node, Sweep, choice};
use sim_mcp::client::{Client, StandaloneStream};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{NoStream, Replies, Routing};
use sim_net::Faults;

use crate::world::*;

/// Calls a tool whose sampling request is lost unless the standalone stream is open.
async fn race(standby: Option<usize>, routing: Routing, stream: StandaloneStream) {
    start_server("server", &server().routing(routing).no_stream(NoStream::Drop));
    if let Some(standby) = standby {
        sim_net::listening("server:8000").await.unwrap();
        start_proxy("proxy", Proxy::new(SERVER).standby(standby));
    }
    sleep(millis(10)).await;
    let builder = Client::builder().revision(SESSIONS).standalone_stream(stream);
    let client = builder.connect(if standby.is_some() { PROXY } else { SERVER }).await.unwrap();
    sleep(millis(5)).await;
    assert!(client.call_tool("sampling", json!({"nonce": "a"})).await.is_ok());
}

fn losses(standby: Option<usize>, routing: Routing, stream: StandaloneStream) -> u64 {
    calm(race(standby, routing, stream));
    Sweep::new().seeds(0..300).shrink_runs(0).run(|| race(standby, routing, stream)).failed
}

#[test]
fn a_cold_proxy_widens_the_race_and_standby_connections_only_narrow_it() {
    let counts = [Some(0), Some(2), None]
        .map(|standby| losses(standby, Routing::ServerWide, StandaloneStream::Background));
    println!("{counts:?}");
    let [cold, warm, direct] = counts;
    assert!(cold > warm && warm > 0 && cold > direct, "{counts:?}");
}

#[test]
fn either_end_can_close_the_race() {
    assert_eq!(losses(Some(0), Routing::CallStream, StandaloneStream::Background), 0);
    assert_eq!(losses(Some(0), Routing::ServerWide, StandaloneStream::Awaited), 0);
}

async fn use_and_close(way: Way, endpoint: sim_mcp::client::Endpoint) {
    let Ok(client) = way.client().connect(endpoint).await else { return };
    let _ = client.watch_lists().await;
    let calls = ["echo", "slow", "sampling", "silent"].map(async |tool| {
        let call = client.call_tool(tool, json!({"nonce": tool, "milliseconds": 100}));
        let call =
            call.on_progress(drop).timeout(millis(if tool == "silent" { 50 } else { 60_000 }));
        if let Ok(result) = call.await {
            assert!(text(Ok(result)).starts_with(tool));
        }
    });
    join_all(calls).await;
    choice::heal();
    sleep(millis(1_000_000)).await;
    assert_echoes(&client).await;
    assert_eq!(client.close().await, Ok(()));
}

#[test]
fn everything_settles_under_faults_and_works_once_they_heal() {
    let seeds = std::env::var("N").map_or(10, |n| n.parse().unwrap());
    for way in Way::all() {
        let summary = Sweep::new().seeds(0..seeds).run(async || {
            let endpoint = way.start(&server().replies(Replies::Varied)).await;
            let mut faults = Faults::all().longest_delay(millis(70_000));
            for name in ["server", "proxy"] {
                faults = Node::find(name).into_iter().fold(faults, Faults::crashing);
            }
            sim_net::allow(faults);
            let client = Node::new("client").spawn(use_and_close(way, endpoint));
            timeout(millis(5_000_000), client).await.unwrap().unwrap();
        });
        if summary.failed > 0 {
            println!("{way:?}: {summary}");
        }
    }
}
