//! What the decoding gives to others: names of departures, the trace, and transcripts.

use std::collections::BTreeSet;

use serde_json::json;
use sim_core::trace::EventKind;
use sim_mcp::check::Checker;
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::server::Routing;
use sim_mcp::wire::Transcript;

use crate::stack::Topology::*;
use crate::stack::*;

#[test]
fn departures_are_named_in_the_protocols_terms() {
    let departures: BTreeSet<_> = (1..150)
        .flat_map(|seed| {
            let outcome = sim_core::run(seed, || async {
                Checker::new().start();
                one_call(builder(), deploy(Direct, server()).await, "echo", json!({}))
                    .await
                    .unwrap();
            });
            outcome.departures.into_iter().map(|departure| departure.to_string())
        })
        .collect();
    for name in [
        "GET /mcp",
        ": tools/call",
        "response headers of tools/call",
        "result of tools/call",
        "end of the tools/call stream",
    ] {
        assert!(
            departures.iter().any(|departure| departure.contains(name)),
            "{name} in {departures:#?}"
        );
    }
}

#[test]
fn the_trace_has_each_message_with_its_stream_request_and_rule() {
    let outcome = sim_core::run(0, || async {
        Checker::new().start();
        ScriptedFault::new(
            When::message("tools/call").part(Part::Response),
            FaultAction::Cut(Place::Before),
        )
        .inject();
        let endpoint = deploy(Proxied, server().routing(Routing::ServerWide)).await;
        let builder = builder().header("authorization", "Bearer key");
        one_call(builder, endpoint, "sampling", json!({})).await.unwrap();
    });
    let messages = outcome.trace.iter().filter_map(|event| match &event.kind {
        EventKind::Message(message) => Some((event.node.as_str(), message)),
        _ => None,
    });
    let messages: Vec<_> = messages.collect();
    let find = |from: &str, label: &str| {
        let found = messages.iter().find(|(node, message)| *node == from && message.label == label);
        found.unwrap_or_else(|| panic!("{label} in {messages:#?}")).1
    };
    let asked = find("server", "sampling/createMessage");
    assert_eq!(
        (&*asked.stream, asked.rule.as_deref()),
        ("GET stream", Some("get-stream-unrelated"))
    );
    let (sent, passed) =
        (find("client", "tools/call sampling"), find("proxy", "tools/call sampling"));
    assert!(
        sent.request.is_some()
            && sent.request == passed.request
            && sent.body.contains("nonce-client-1")
    );
    assert!(sent.headers.iter().any(|(name, _)| name == "mcp-session-id"));
    assert!(sent.headers.contains(&("authorization".into(), "[redacted]".into())));
    let lost = find("server", "result of tools/call");
    assert_eq!((&*lost.stream, lost.arrived), ("tools/call stream", None));
    assert_eq!(find("server", "tools/call stream breaks").to, "proxy");
    assert_eq!(find("client", "GET /mcp (resume)").stream, "tools/call stream");
}

fn transcript(seed: u64, topology: Topology, first_id: i64) -> String {
    let text = std::rc::Rc::new(std::cell::RefCell::new(String::new()));
    let outcome = sim_core::run(seed, || {
        let text = text.clone();
        async move {
            let transcript = Transcript::record().redact("serverInfo");
            let endpoint = deploy(topology, server()).await;
            on_client(async move {
                let client = builder().ids(first_id..first_id + 9).connect(endpoint).await.unwrap();
                client.request("ping", json!({})).await.unwrap();
                client
                    .request("tools/call", params("progress", 1, json!({"steps": 1})))
                    .on_progress(|_| {})
                    .await
                    .unwrap();
            })
            .await;
            text.replace(transcript.to_string());
        }
    });
    outcome.into_result().unwrap();
    text.take()
}

#[test]
fn a_transcript_does_not_depend_on_seed_transport_or_ids() {
    let calm = transcript(0, Stdio, 1);
    let heads: Vec<_> =
        calm.lines().filter(|line| line.contains(" -> ")).map(|line| &line[..6]).collect();
    assert_eq!(heads, ["client", "server", "client", "client", "server", "server"], "{calm}");
    assert!(
        calm.contains(r#""serverInfo": "[redacted]""#) && calm.contains(r#""progressToken": 2"#),
        "{calm}"
    );
    for seed in 0..10 {
        assert_eq!(transcript(seed, Direct, 100), calm);
    }
}
