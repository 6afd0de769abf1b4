//! The server under every fault, judged on the wire.

use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use sim_core::time::sleep;
use sim_core::{Node, Sweep, choice};
use sim_mcp::check::Checker;
use sim_mcp::client::{Client, Endpoint};
use sim_mcp::server::{Handle, Replies};
use sim_mcp::{Revision, Transport};
use sim_net::Faults;
use sim_net::process::Command;

use crate::kit::{listen, sampled, stock};

const TOOLS: &[&str] =
    &["echo", "slow", "progress", "sampling", "large", "test_logging_tool", "test_reconnection"];
const REPLIES: &[Replies] =
    &[Replies::Json, Replies::Stream, Replies::Resumable, Replies::Polling, Replies::Varied];

#[derive(Clone, Debug)]
struct Case {
    revision: Revision,
    /// `None` is stdio.
    transport: Option<Transport>,
    replies: Replies,
    /// A tool, and the milliseconds after which its call is cancelled.
    calls: Vec<(&'static str, Option<u64>)>,
}

fn cases() -> impl Strategy<Value = Case> {
    let transport = prop_oneof![
        4 => Just(Some(Transport::StreamableHttp)),
        1 => Just(Some(Transport::HttpSse)),
        1 => Just(None),
    ];
    let calls = prop::collection::vec((select(TOOLS), prop::option::of(0..40_u64)), 1..4);
    (select(Revision::ALL), transport, select(REPLIES), calls)
        .prop_map(|(revision, transport, replies, calls)| Case {
            revision,
            transport,
            replies,
            calls,
        })
        .prop_filter("no such transport", |case| {
            !case.revision.is_stateless() || case.transport != Some(Transport::HttpSse)
        })
}

async fn drive(case: Case, endpoint: Endpoint, handle: Handle) {
    let builder = Client::builder().revision(case.revision).transport(case.transport);
    let builder = builder.on_request("sampling/createMessage", |_| async {
        sleep(Duration::from_millis(20)).await;
        Ok(sampled())
    });
    let Ok(client) = builder.connect(endpoint).await else { return };
    let _ = client.subscribe("test://watched-resource").await;
    handle.resource_updated("test://watched-resource");
    let calls = case.calls.iter().enumerate().map(|(index, &(tool, cancel))| {
        let nonce = format!("nonce-0-{index}");
        let arguments = json!({"nonce": nonce, "milliseconds": 300, "steps": 3, "bytes": 200_000});
        let call = client.call_tool(tool, arguments).on_progress(drop);
        call.cancel_on(sleep(cancel.map_or(Checker::PATIENCE, Duration::from_millis))).into_future()
    });
    join_all(calls).await;
    handle.tools_changed();
    let _ = client.unsubscribe("test://watched-resource").await;
    let _ = client.close().await;
}

#[test]
fn the_server_breaks_no_rule_and_leaves_no_handler() {
    let summary =
        Sweep::new().seeds(0..150).with_env().unwrap().run_with(cases, |case| async move {
            // Giving up a broken request is this client's choice, and not under test here.
            Checker::new().allow("reissue-with-new-id").start();
            let server = stock().replies(case.replies);
            let handle = server.handle();
            let endpoint: Endpoint = match case.transport {
                None => Command::new(server).name("server").into(),
                Some(transport) => {
                    listen(server).await;
                    let path = if transport == Transport::HttpSse { "sse" } else { "mcp" };
                    format!("http://server:8000/{path}").into()
                }
            };
            let crashing = Node::find("server").into_iter();
            sim_net::allow(crashing.fold(Faults::all(), Faults::crashing));
            Node::new("client").spawn(drive(case, endpoint, handle.clone())).await.unwrap();
            choice::heal();
            sleep(2 * Checker::PATIENCE).await;
            assert_eq!(handle.handlers(), 0);
        });
    assert!(summary.failures.is_empty() && summary.warnings.is_empty(), "{summary}");
}
