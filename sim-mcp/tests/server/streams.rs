//! Reply styles, resumption and polling.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::{Value, json};
use sim_mcp::server::Replies;

use crate::kit::*;

fn steps(count: u32) -> Value {
    with_progress(call(1, "progress", json!({"steps": count})))
}

#[test]
fn json_gives_way_to_a_stream_when_there_is_more_to_say() {
    calm(async {
        listen(stock().replies(Replies::Json)).await;
        let session = Session::open(V2025_11_25).await;
        let mut reply = session.post(call(1, "echo", json!({}))).await;
        assert!(reply.is_json() && text(&reply.next().await) == "n");
        let mut reply = session.post(steps(1)).await;
        assert_eq!(reply.event().await.get("id"), None);
        assert_eq!(text(&reply.next().await), "n");
    });
}

#[test]
fn only_the_revision_that_knows_priming_gets_it() {
    for (replies, version, primed, ids) in [
        (Replies::Resumable, V2025_11_25, true, true),
        (Replies::Polling, V2025_06_18, false, true),
        (Replies::Stream, V2025_11_25, false, false),
    ] {
        calm(async {
            listen(stock().replies(replies)).await;
            let mut reply = Session::open(version).await.post(steps(1)).await;
            let first = reply.event().await;
            assert_eq!((first["data"] == "", first["id"].is_string()), (primed, ids));
            while reply.next().await["result"].is_null() {}
            assert_eq!((reply.event().await, reply.broken), (Value::Null, false));
        });
    }
}

#[test]
fn a_resumed_stream_replays_what_followed_the_cursor_and_goes_on() {
    calm(async {
        listen(stock()).await;
        let session = Session::open(V2025_06_18).await;
        let cursor = session.post(steps(50)).await.event().await;
        session.post(call(2, "echo", json!({}))).await;
        settle().await;
        let mut last = Value::Null;
        // The second time, the call is over and everything is a replay.
        for _ in 0..2 {
            let mut resumed = session.resume(&cursor).await;
            for step in 2..=50 {
                assert_eq!(resumed.next().await["params"]["progress"], f64::from(step));
            }
            last = resumed.event().await;
            assert!(last["data"].as_str().unwrap().contains("result"));
            assert_eq!(resumed.event().await, Value::Null);
        }
        assert_eq!(session.resume(&last).await.status, 400);
    });
}

#[test]
fn only_the_latest_events_and_streams_can_be_replayed() {
    calm(async {
        listen(stock()).await;
        let session = Session::open(V2025_03_26).await;
        let mut reply = session.post(steps(4100)).await;
        let first = reply.event().await;
        while !reply.next().await.is_null() {}
        assert_eq!(session.resume(&first).await.status, 400);
        let cursor = session.post(steps(1)).await.event().await;
        for count in 0..1024 {
            if count == 1023 {
                assert_eq!(session.resume(&cursor).await.status, 200);
            }
            session.post(request(2, "ping", json!({}))).await;
        }
        assert_eq!(session.resume(&cursor).await.status, 400);
    });
}

#[test]
fn polling_closes_after_the_priming_event() {
    for (replies, tool) in [(Replies::Polling, "echo"), (Replies::Resumable, "test_reconnection")] {
        calm(async {
            listen(stock().replies(replies)).await;
            assert_eq!(
                exchange("POST /mcp", &[], initialize(V2025_11_25)).await.next().await["id"],
                0
            );
            let session = Session::open(V2025_11_25).await;
            let mut reply = session.post(call(1, tool, json!({}))).await;
            let priming = reply.event().await;
            assert_eq!((&priming["retry"], reply.event().await), (&json!("500"), Value::Null));
            assert_eq!(session.resume(&priming).await.next().await["id"], 1);
        });
    }
}

#[test]
fn a_batch_is_answered_on_one_stream_which_ends_when_nothing_is_owed() {
    calm(async {
        listen(stock().replies(Replies::Json)).await;
        let session = Session::open(V2025_03_26).await;
        let silent = call(1, "silent", json!({"milliseconds": 9000}));
        let mut reply = session.post(json!([silent, cancel(9), call(2, "echo", json!({}))])).await;
        assert_eq!(reply.next().await["id"], 2);
        assert!(stays_pending(reply.next()).await);
        assert_eq!(session.post(json!([cancel(1)])).await.status, 202);
        assert_eq!(reply.next().await, Value::Null);
    });
}

#[test]
fn varied_replies_show_every_style_and_lose_a_response_only_when_they_say_so() {
    let seen = RefCell::new(BTreeSet::new());
    for seed in 0..200 {
        let outcome = sim_core::run(seed, || async {
            sim_net::allow(sim_net::Faults::none());
            listen(stock().replies(Replies::Varied)).await;
            let session = Session::open(V2025_11_25).await;
            let mut reply = session.post(call(1, "silent", json!({"milliseconds": 10}))).await;
            let style = if reply.headers.contains_key("sim-mcp-fault") {
                assert_eq!(
                    (reply.status, reply.event().await, reply.broken),
                    (200, Value::Null, true)
                );
                "disconnect"
            } else if reply.is_json() {
                assert_eq!(text(&reply.next().await), "n");
                "json"
            } else {
                let first = reply.event().await;
                match (first["id"].is_string(), reply.next().await.is_null()) {
                    (true, true) => {
                        assert_eq!(text(&session.resume(&first).await.next().await), "n");
                        "polling"
                    }
                    (true, false) => "resumable",
                    (false, _) => "stream",
                }
            };
            assert!(seed != 0 || style == "resumable");
            seen.borrow_mut().insert(style);
        });
        assert_eq!(outcome.primary(), None, "seed {seed}");
    }
    assert_eq!(
        Vec::from_iter(seen.take()),
        ["disconnect", "json", "polling", "resumable", "stream"]
    );
}
