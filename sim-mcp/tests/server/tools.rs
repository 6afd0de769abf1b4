//! The stock tools.

use serde_json::{Value, json};
use sim_core::time::Instant;
use sim_mcp::server::Server;

use crate::kit::*;

/// The progress that a call reports, and its response.
async fn follow(client: &mut Stdio, call: Value) -> (Vec<f64>, Value) {
    let (mut progress, mut message) = (Vec::new(), client.ask(call).await);
    while message["method"] == "notifications/progress" {
        assert_eq!(message["params"]["progressToken"], "token");
        progress.push(message["params"]["progress"].as_f64().unwrap());
        message = client.next().await;
    }
    (progress, message)
}

#[test]
fn each_tool_takes_its_time_and_reports_progress_only_when_asked() {
    calm(async {
        let mut client =
            Stdio::connect(Server::new().workload_tools().any_tool(), V2025_11_25).await;
        for (tool, arguments, steps, seconds) in [
            ("echo", json!({"padding": "x"}), 0, 0),
            ("slow", json!({"milliseconds": 600_000}), 10, 600),
            ("silent", json!({"milliseconds": 5000}), 0, 5),
            ("progress", json!({"steps": 4}), 4, 0),
            ("unlisted", json!({}), 3, 0),
        ] {
            let started = Instant::now();
            let (progress, response) =
                follow(&mut client, with_progress(call(1, tool, arguments.clone()))).await;
            assert_eq!(progress, (1..=steps).map(f64::from).collect::<Vec<_>>(), "{tool}");
            assert_eq!((text(&response), started.elapsed().as_secs()), ("n", seconds));
            assert_eq!(text(&client.ask(call(2, tool, arguments)).await), "n");
        }
    });
}

#[test]
fn large_is_as_large_as_asked_within_its_limit() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        let response = client.ask(call(1, "large", json!({"bytes": 300_000}))).await;
        assert_eq!(text(&response).strip_prefix("n ").unwrap().len(), 300_000);
        let response = client.ask(call(2, "large", json!({"bytes": 1_u64 << 40}))).await;
        assert!(response["error"]["message"].as_str().unwrap().contains("\"bytes\" must be"));
    });
}

#[test]
fn questions_are_asked_in_both_eras() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        for (tool, method, given, said) in [
            ("sampling", "sampling/createMessage", sampled(), "n sampled"),
            ("elicitation", "elicitation/create", json!({"action": "decline"}), "n decline"),
        ] {
            let nested = client.ask(call(1, tool, json!({}))).await;
            assert_eq!(nested["method"], method);
            assert_eq!(text(&client.ask(answer(&nested, given.clone())).await), said);

            let mut call = stateless(call(2, tool, json!({})));
            let response = client.ask(&call).await;
            let (key, asked) =
                response["result"]["inputRequests"].as_object().unwrap().iter().next().unwrap();
            assert_eq!(
                (&asked["method"], &asked["params"]),
                (&nested["method"], &nested["params"])
            );
            call["params"]["inputResponses"] = json!({key: given});
            assert_eq!(text(&client.ask(call).await), said);
        }
    });
}

#[test]
fn audio_is_withheld_from_the_revision_that_has_none() {
    calm(async {
        for (version, kind) in [(V2024_11_05, "text"), (V2025_03_26, "audio")] {
            let mut client = Stdio::connect(stock(), version).await;
            let response = client.ask(call(1, "test_audio_content", json!({}))).await;
            assert_eq!(response["result"]["content"][0]["type"], kind);
        }
    });
}

#[test]
fn any_tool_answers_with_its_nonce_as_text() {
    calm(async {
        let mut client = Stdio::connect(Server::new().any_tool(), V2025_11_25).await;
        let params = json!({"name": "whatever", "arguments": {"nonce": 7}});
        assert_eq!(text(&client.ask(request(1, "tools/call", params)).await), "7");
    });
}
