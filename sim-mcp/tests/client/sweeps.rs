//! The client and the proxy under seeded departures.

use futures::future::join_all;
use serde_json::json;
use sim_core::time::sleep;
use sim_core::{Node, Sweep, choice};
use sim_mcp::check::{Checker, NotedCall};
use sim_mcp::client::{Client, Endpoint, Error, StandaloneStream};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{NoStream, Replies, Routing};
use sim_net::Faults;

use crate::world::*;

/// Calls a tool whose sampling request is lost unless the standalone stream is open.
async fn race(standby: Option<usize>, routing: Routing, stream: StandaloneStream) {
    Checker::new().start();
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

fn losses(seeds: u64, standby: Option<usize>, routing: Routing, stream: StandaloneStream) -> u64 {
    calm(race(standby, routing, stream));
    Sweep::new().seeds(0..seeds).shrink_runs(0).run(|| race(standby, routing, stream)).failed
}

#[test]
fn a_cold_proxy_widens_the_race_and_standby_connections_only_narrow_it() {
    let counts = [Some(0), Some(2), None]
        .map(|standby| losses(200, standby, Routing::ServerWide, StandaloneStream::Background));

    let [cold, warm, direct] = counts;
    assert!(cold > warm && warm > 0 && cold > direct, "{counts:?}");
}

#[test]
fn either_end_can_close_the_race() {
    assert_eq!(losses(50, Some(0), Routing::CallStream, StandaloneStream::Background), 0);
    assert_eq!(losses(50, Some(0), Routing::ServerWide, StandaloneStream::Awaited), 0);
}

/// Tells the checker how something that the client did turned out.
async fn noted<T>(call: NotedCall, work: impl IntoFuture<Output = Result<T, Error>>) -> Option<T> {
    let outcome = work.await;
    match &outcome {
        Ok(_) => call.succeeded(),
        Err(Error::Cancelled) => call.cancelled(),
        Err(Error::Timeout(_)) => call.timed_out(),
        Err(error) => call.failed(error),
    }
    outcome.ok()
}

async fn use_and_close(way: Way, endpoint: Endpoint) {
    let Some(client) = noted(NotedCall::connect(), way.client().connect(endpoint)).await else {
        return;
    };
    let _ = client.watch_lists().await;
    let tools = [("echo", 100_000), ("slow", 100_000), ("sampling", 100_000), ("silent", 30)];
    let calls = tools.into_iter().zip(1..).map(async |((tool, patience), number)| {
        let nonce = format!("nonce-1-{number}");
        let params = json!({"name": tool, "arguments": {"nonce": nonce, "milliseconds": 100}});
        let note = NotedCall::request("tools/call", &params).takes(millis(100));
        let call = client.request("tools/call", params).on_progress(drop);
        if let Some(result) = noted(note, call.cancel_on(sleep(millis(patience)))).await {
            assert!(text(Ok(result)).starts_with(&nonce));
        }
    });
    join_all(calls).await;
    choice::heal();
    sleep(millis(300_000)).await;
    assert_echoes(&client).await;
    assert_eq!(client.close().await, Ok(()));
}

#[test]
fn no_rule_is_broken_under_faults_and_all_works_once_they_heal() {
    for (way, first) in Way::all().into_iter().zip((0..).step_by(8)) {
        let summary = Sweep::new().seeds(first..first + 8).run(async || {
            Checker::new().start();
            let endpoint = way.start(&server().replies(Replies::Varied)).await;
            let nodes = ["server", "proxy"].into_iter().filter_map(Node::find);
            let faults = Faults::all().longest_delay(millis(70_000));
            sim_net::allow(nodes.fold(faults, Faults::crashing));
            Node::new("client").spawn(use_and_close(way, endpoint)).await.unwrap();
            sleep(Checker::PATIENCE * 2).await;
        });
        assert_eq!(summary.failed, 0, "{way:?}: {summary}");
    }
}
