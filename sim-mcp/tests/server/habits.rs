//! What the server's habits do to a call of any tool.

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};
use sim_mcp::server::{Habits, Server};
use sim_net::process::Command;

use crate::kit::*;

fn with(habits: Value) -> Server {
    stock().any_tool().habits(serde_json::from_value(habits).unwrap())
}

fn lookup(id: i64) -> Value {
    call(id, "lookup", json!({}))
}

#[test]
fn the_variants_begin_with_the_default_and_survive_serde() {
    assert_eq!(Habits::variants()[0].1, Habits::default());
    for (_, habits) in Habits::variants() {
        assert_eq!(serde_json::from_value::<Habits>(json!(habits)).unwrap(), habits);
    }
}

#[test]
fn a_call_without_the_arguments_of_a_stock_tool_is_answered_only_with_any_tool() {
    calm(async {
        let foreign = request(1, "tools/call", json!({"name": "echo", "arguments": {"text": "x"}}));
        let mut client = Stdio::connect(stock().any_tool(), V2025_11_25).await;
        assert_eq!(text(&client.ask(&foreign).await), "echo");
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        assert_eq!(client.ask(&foreign).await["error"]["code"], -32602);
    });
}

#[test]
fn it_asks_for_what_the_revision_has_and_goes_on_after_a_refusal() {
    let all = ["sampling/createMessage", "elicitation/create", "roots/list"];
    for (version, expected) in [(V2025_11_25, &all[..]), (V2025_03_26, &[all[0], all[2]])] {
        calm(async {
            let mut client = Stdio::connect(with(json!({"asks": true})), version).await;
            let mut message = client.ask(lookup(1)).await;
            for method in expected {
                assert_eq!(message["method"], *method);
                let error = json!({"code": -1, "message": "declined"});
                let refusal = json!({"jsonrpc": "2.0", "id": message["id"], "error": error});
                message = client.ask(refusal).await;
            }
            assert_eq!(text(&message), "n");
        });
    }
}

#[test]
fn a_question_that_is_never_answered_fails_the_call() {
    calm(async {
        let mut client = Stdio::connect(with(json!({"asks": true})), V2025_11_25).await;
        client.ask(lookup(1)).await;
        assert_eq!(client.next().await["method"], "notifications/cancelled");
        assert_eq!(client.next().await["error"]["code"], -32603);
    });
}

#[test]
fn heavy_logs_go_on_both_streams() {
    calm(async {
        listen(with(json!({"logs-heavily": true}))).await;
        let session = Session::open(V2025_11_25).await;
        let (mut standalone, mut reply) = (session.get().await, session.post(lookup(1)).await);
        for _ in 0..20 {
            assert_eq!(standalone.next().await["method"], "notifications/message");
            assert_eq!(reply.next().await["method"], "notifications/message");
        }
        assert_eq!(text(&reply.next().await), "n");
    });
}

#[test]
fn heavy_logs_hold_up_a_call_until_standard_error_is_read() {
    use futures::AsyncWriteExt;
    calm(async {
        let mut child = Command::new(with(json!({"logs-heavily": true}))).pipe_stderr().spawn();
        let line = format!("{}\n", stateless(lookup(1)));
        child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
        let lines = |pipe: Option<_>| futures::io::BufReader::new(pipe.unwrap()).lines();
        let (mut stdout, stderr) = (lines(child.stdout.take()), lines(child.stderr.take()));
        assert!(stays_pending(stdout.next()).await);
        assert_eq!(stderr.take(20).count().await, 20);
        assert_eq!(text(&stdout.next().await.unwrap().unwrap().parse().unwrap()), "n");
    });
}

#[test]
fn streams_are_closed_four_times_and_then_left_open() {
    calm(async {
        listen(with(json!({"closes-streams": true}))).await;
        let session = Session::open(V2025_11_25).await;
        let mut reply = session.post(lookup(1)).await;
        assert_eq!(reply.event().await["retry"], "500");
        for _ in 0..4 {
            let cursor = reply.event().await;
            assert_eq!(reply.event().await, Value::Null);
            reply = session.resume(&cursor).await;
            assert_eq!(session.get().await.next().await, Value::Null);
        }
        assert_eq!(text(&reply.next().await), "n");
        assert!(stays_pending(session.get().await.next()).await);
    });
}

#[test]
fn a_result_keeps_its_own_text_first_and_gains_a_block() {
    for (large, non_ascii) in [(true, false), (false, true), (true, true)] {
        calm(async {
            let habits = json!({"large-results": large, "non-ascii-results": non_ascii});
            let response = Stdio::connect(with(habits), V2025_11_25).await.ask(lookup(1)).await;
            let added = response["result"]["content"][1]["text"].as_str().unwrap();
            assert_eq!(text(&response), "n");
            assert_eq!((added.len() > 1 << 18, !added.is_ascii()), (large, non_ascii));
        });
    }
}

#[test]
fn only_the_first_call_is_turned_away_and_that_is_marked_as_a_fault() {
    for (rejection, first, second) in [
        ("too-many-requests", 429, 200),
        ("unavailable", 503, 200),
        ("internal-error", 500, 200),
        ("session-lost", 404, 404),
    ] {
        calm(async {
            listen(with(json!({"rejection": rejection}))).await;
            let session = Session::open(V2025_11_25).await;
            for (id, status) in [(1, first), (2, second)] {
                let reply = session.post(lookup(id)).await;
                assert_eq!(reply.status, status);
                assert_eq!(reply.headers.contains_key("sim-mcp-fault"), status != 200);
                assert_eq!(reply.headers.contains_key("retry-after"), matches!(status, 429 | 503));
            }
            assert_eq!(Session::open(V2025_11_25).await.post(lookup(1)).await.status, 200);
        });
    }
}
