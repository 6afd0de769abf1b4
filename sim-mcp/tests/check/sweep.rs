//! Correct components raise no alarm, whatever the faults.

use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use sim_core::time::sleep;
use sim_core::{Node, choice};
use sim_mcp::Revision;
use sim_mcp::check::{Checker, NotedCall};
use sim_mcp::client::{Client, Endpoint};
use sim_mcp::server::Replies;
use sim_net::Faults;

use crate::stack::Topology::*;
use crate::stack::*;

#[derive(Clone, Debug)]
struct Work {
    tool: &'static str,
    after: u64,
    cancel_after: Option<u64>,
}

#[derive(Clone, Debug)]
struct Input {
    topology: Topology,
    revision: Revision,
    replies: Replies,
    clients: Vec<Vec<Work>>,
}

fn input() -> impl Strategy<Value = Input> {
    let tool = select(&["echo", "slow", "silent", "progress", "sampling", "large"][..]);
    let work = (tool, select(&[0, 1, 30, 400_000][..]), proptest::option::weighted(0.2, 0..60u64));
    let work = work.prop_map(|(tool, after, cancel_after)| Work { tool, after, cancel_after });
    let topology = select(&[Direct, Stdio, Sse, Proxied, ProxiedSse, HttpToStdio, StdioToHttp][..]);
    let replies =
        select(&[Replies::Resumable, Replies::Stream, Replies::Polling, Replies::Varied][..]);
    let clients = prop::collection::vec(prop::collection::vec(work, 1..4), 1..3);
    (topology, select(Revision::ALL), replies, clients).prop_map(
        |(topology, revision, replies, clients)| {
            let revision = match topology {
                Sse | ProxiedSse => revision.min(D),
                Stdio => revision,
                _ => revision.max(Revision::V2025_03_26),
            };
            Input { topology, revision, replies, clients }
        },
    )
}

async fn work(client: &Client, number: usize, work: Work) {
    sleep(Duration::from_millis(work.after)).await;
    let params =
        params(work.tool, number, json!({"milliseconds": 2000, "steps": 3, "bytes": 150_000}));
    let call = NotedCall::request("tools/call", &params);
    let cancel = sleep(work.cancel_after.map_or(100 * HOUR, Duration::from_millis));
    settle(call, &client.request("tools/call", params).on_progress(|_| {}).cancel_on(cancel).await);
}

async fn drive(endpoint: Endpoint, revision: Revision, works: Vec<Work>) {
    let Ok(client) = connect(builder().revision(revision), endpoint).await else { return };
    join_all(works.into_iter().enumerate().map(|(number, each)| work(&client, number, each))).await;
    close(&client).await;
}

#[sim_core::test(seeds = 200)]
async fn our_own_components_give_no_error_under_all_faults(#[strategy = input()] input: Input) {
    Checker::new().start();
    let calm = choice::pause();
    let endpoint = deploy(input.topology, server().replies(input.replies)).await;
    drop(calm);
    let victims = ["server", "proxy"].into_iter().filter_map(Node::find);
    sim_net::allow(victims.fold(Faults::all().longest_delay(600 * SECOND), Faults::crashing));
    let clients = input.clients.into_iter().enumerate().map(|(index, works)| {
        Node::new(format!("client{index}")).spawn(drive(endpoint.clone(), input.revision, works))
    });
    join_all(clients).await;
    choice::heal();
    sleep(2 * Checker::PATIENCE).await;
}
