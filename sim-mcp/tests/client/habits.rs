//! The client's legal but unusual choices, as the wire shows them.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sim_core::time::{Instant, sleep};
use sim_mcp::Revision;
use sim_mcp::check::Checker;
use sim_mcp::client::{Client, Habits};
use sim_mcp::fault::{FaultAction, ScriptedFault, When};

use crate::script::{self, status, usual};
use crate::world::*;

fn habits(fields: Value) -> Habits {
    serde_json::from_value(fields).unwrap()
}

/// The messages that each process of a stdio server got from a client that made three calls.
fn sent(revision: Option<Revision>, fields: Value) -> Vec<Vec<Value>> {
    let processes = Arc::new(Mutex::new(Vec::<(String, Value)>::new()));
    let kept = processes.clone();
    calm(async move {
        let record = move |message: &sim_mcp::wire::SeenMessage, _: &[_]| {
            kept.lock()
                .unwrap()
                .push((message.receiver().name().to_string(), message.json().clone()));
            Ok(())
        };
        Checker::new().deny_warnings().rule("record", record).start();
        let builder = Client::builder().revision(revision).habits(habits(fields));
        let client = builder.connect(command(&server())).await.unwrap();
        for _ in 0..3 {
            assert_echoes(&client).await;
        }
        client.close().await.unwrap();
    });
    let mut messages = processes.lock().unwrap().clone();
    messages.retain(|(receiver, _)| receiver.starts_with("server"));
    let processes = messages.chunk_by(|one, other| one.0 == other.0);
    processes.map(|process| process.iter().map(|(_, json)| json.clone()).collect()).collect()
}

fn members(messages: &[Value], key: &str) -> Value {
    messages.iter().map(|message| message[key].clone()).collect()
}

#[test]
fn every_variant_works_in_every_way_and_breaks_no_rule() {
    for (_, habits) in Habits::variants() {
        assert_eq!(self::habits(serde_json::to_value(habits).unwrap()), habits);
        every_way(move |way| async move {
            Checker::new().deny_warnings().start();
            let endpoint = way.start(&server()).await;
            let client = way.client().habits(habits).connect(endpoint).await.unwrap();
            futures::join!(assert_echoes(&client), assert_echoes(&client));
            client.close().await.unwrap();
        });
    }
    assert_eq!(Habits::variants()[0].1, Habits::default());
}

#[test]
fn calls_get_the_ids_of_the_habit() {
    for (ids, expected) in [
        ("counting", json!([2, 3, 4])),
        ("from-zero", json!([0, 2, 3])),
        ("negative", json!([-1, -2, -3])),
        ("large", json!([9007199254740991_i64, 9007199254740990_i64, 9007199254740989_i64])),
        ("from-empty-string", json!(["", "request-2", "request-3"])),
        ("lookalikes", json!([10, "10", 11])),
    ] {
        assert_eq!(members(&sent(Some(SESSIONS), json!({"ids": ids}))[0][2..], "id"), expected);
    }
}

#[test]
fn a_ping_takes_its_place_in_the_handshake() {
    for (ping, expected) in [
        ("before-initialize", ["ping", "initialize", "notifications/initialized"]),
        ("behind-initialize", ["initialize", "ping", "notifications/initialized"]),
        ("before-initialized", ["initialize", "ping", "notifications/initialized"]),
    ] {
        let messages = &sent(Some(SESSIONS), json!({"ping": ping}))[0];
        assert_eq!(members(&messages[..3], "method"), json!(expected));
    }
}

#[test]
fn a_stateless_server_gets_the_chosen_request_first() {
    for (first, method) in
        [("call", "tools/call"), ("list-tools", "tools/list"), ("listen", "subscriptions/listen")]
    {
        let fields = json!({"first-request": first});
        assert_eq!(sent(Some(STATELESS), fields.clone())[0][0]["method"], method);
        let processes = sent(None, fields);
        assert_eq!(members(&processes[0], "method"), json!(["server/discover"]));
        assert_eq!(processes[1][0]["method"], method);
    }
}

#[test]
fn an_early_get_that_is_refused_is_tried_again_after_the_handshake() {
    calm(async {
        let log = script::serve(|seen, _| match seen.name() {
            "get" => status(400),
            _ => usual(seen),
        });
        let early = habits(json!({"standalone-stream": "early"}));
        let builder = Client::builder().revision(SESSIONS).habits(early);
        let _client = builder.connect(SERVER).await.unwrap();
        sleep(millis(100)).await;
        assert_eq!(log.names(), ["initialize", "get", "notifications/initialized", "get"]);
    });
}

#[test]
fn a_request_that_overtakes_initialized_and_is_refused_is_sent_again() {
    calm(async {
        let late = When::message("notifications/initialized");
        ScriptedFault::new(late, FaultAction::Delay(millis(50))).inject();
        let is_ready = Cell::new(false);
        let log = script::serve(move |seen, _| {
            is_ready.update(|ready| ready || seen.name() == "notifications/initialized");
            match seen.name() {
                "tools/list" if !is_ready.get() => status(400),
                _ => usual(seen),
            }
        });
        let pipelines = habits(json!({"pipelines": true, "standalone-stream": "never"}));
        let builder = Client::builder().revision(SESSIONS).habits(pipelines);
        let client = builder.connect(SERVER).await.unwrap();
        assert_eq!(client.request("tools/list", Value::Null).await, Ok(json!({})));
        assert_eq!(log.names()[1..], ["tools/list", "notifications/initialized", "tools/list"]);
    });
}

#[test]
fn a_ping_follows_each_call_where_the_revision_has_pings() {
    let fields = json!({"pings-during-calls": true});
    let messages = &sent(Some(SESSIONS), fields.clone())[0];
    assert_eq!(members(&messages[2..], "method"), json!(["tools/call", "ping"].repeat(3)));
    assert!(sent(Some(STATELESS), fields)[0].iter().all(|message| message["method"] != "ping"));
}

#[test]
fn a_slow_reader_pauses_once() {
    calm(async {
        let builder = Client::builder().habits(habits(json!({"pauses-reading": true})));
        let client = builder.connect(command(&server())).await.unwrap();
        for seconds in [20, 0] {
            let started = Instant::now();
            assert_echoes(&client).await;
            assert_eq!(started.elapsed().as_secs(), seconds);
        }
    });
}

#[test]
fn a_client_that_accepts_gzip_reads_it() {
    calm(async {
        script::serve(|seen, _| match (seen.name(), seen.header("accept-encoding")) {
            ("ping", Some("gzip")) => script::Reply::Gzip(seen.result(json!({"packed": true}))),
            _ => usual(seen),
        });
        for (accepts, expected) in [(true, json!({"packed": true})), (false, json!({}))] {
            let builder = Client::builder().habits(habits(json!({"accepts-gzip": accepts})));
            let client = builder.revision(SESSIONS).connect(SERVER).await.unwrap();
            assert_eq!(client.request("ping", Value::Null).await, Ok(expected));
        }
    });
}
