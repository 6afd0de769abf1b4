//! Faults aimed at messages.

use std::time::Duration;

use serde_json::{Value, json};
use sim_core::time::{Instant, sleep};
use sim_mcp::client::Error;
use sim_mcp::fault::{FaultAction, Gate, Part, Place, ScriptedFault, When};
use sim_mcp::server::Replies;

use crate::stack::Topology::*;
use crate::stack::*;

fn call() -> When {
    When::message("tools/call")
}

/// Makes three calls under `fault`, and says how many seconds each took, or why it failed.
fn three_calls(
    topology: Topology,
    fault: ScriptedFault,
    arguments: Value,
) -> Vec<Result<u64, Error>> {
    sim_core::block_on(async move {
        fault.inject();
        let endpoint = deploy(topology, server().replies(Replies::Stream)).await;
        on_client(async move {
            let client = builder().connect(endpoint).await.unwrap();
            let mut outcomes = Vec::new();
            for number in 0..3 {
                let start = Instant::now();
                let result =
                    client.request("tools/call", params("echo", number, arguments.clone())).await;
                outcomes.push(result.map(|_| start.elapsed().as_secs()));
                sleep(10 * SECOND).await;
            }
            outcomes
        })
        .await
    })
    .unwrap()
}

fn seconds(topology: Topology, when: When, action: FaultAction) -> Vec<Option<u64>> {
    three_calls(topology, ScriptedFault::new(when, action), json!({}))
        .into_iter()
        .map(Result::ok)
        .collect()
}

#[test]
fn a_fault_picks_by_occurrence_link_and_part() {
    let delayed = |when| {
        seconds(Proxied, when, FaultAction::Delay(SECOND)).into_iter().flatten().collect::<Vec<_>>()
    };
    assert_eq!(delayed(call()), [1, 0, 0]);
    assert_eq!(delayed(call().from("client").nth(2)), [0, 1, 0]);
    assert_eq!(delayed(call().to("server").nth(2).every()), [0, 1, 1]);
    assert_eq!(delayed(call().every()), [2, 2, 2]);
    assert_eq!(delayed(When::http("post").to("server").nth(5)), [0, 0, 1]);
    for part in [Part::ResponseHeaders, Part::Response, Part::Event] {
        assert_eq!(delayed(call().part(part).to("client").nth(3)), [0, 0, 1], "{part:?}");
    }
}

#[test]
fn each_slowing_action_costs_its_time() {
    let stall = FaultAction::Stall { node: "server".into(), duration: 2 * SECOND };
    for action in [
        FaultAction::Split(2 * SECOND),
        FaultAction::Merge(2 * SECOND),
        FaultAction::StopReading(2 * SECOND),
        stall,
    ] {
        assert_eq!(
            seconds(Stdio, call(), action.clone()),
            [Some(2), Some(0), Some(0)],
            "{action:?}"
        );
    }
}

#[test]
fn a_cut_spares_the_message_only_if_it_comes_after() {
    for action in [FaultAction::Cut, FaultAction::Close] {
        let first = |place| seconds(Direct, call().part(Part::Response), action(place))[0];
        assert_eq!([Place::Before, Place::Inside, Place::After].map(first), [None, None, Some(0)]);
    }
}

#[test]
fn withheld_headers_time_the_call_out() {
    let outcomes = three_calls(
        Direct,
        ScriptedFault::new(call().part(Part::ResponseHeaders), FaultAction::Withhold),
        json!({}),
    );
    assert_eq!(outcomes, [Err(Error::Timeout(60 * SECOND)), Ok(0), Ok(0)]);
}

#[test]
fn a_crashed_server_restarts() {
    let crash = FaultAction::Crash { node: "server".into(), restart: Some(SECOND) };
    assert_eq!(seconds(Direct, call(), crash), [None, Some(0), Some(0)]);
}

#[test]
fn a_long_message_counts_once_and_is_hit_at_the_right_end() {
    let long = || json!({"padding": "x".repeat(150_000)});
    assert_eq!(
        three_calls(
            Stdio,
            ScriptedFault::new(call().nth(2), FaultAction::StopReading(SECOND)),
            long()
        ),
        [Ok(0), Ok(1), Ok(0)]
    );
    sim_core::block_on(async move {
        ScriptedFault::new(call(), FaultAction::Cut(Place::After)).inject();
        let arrived = call().arrived();
        one_call(builder(), deploy(Direct, server()).await, "echo", long()).await.unwrap_err();
        assert!(arrived.is_open());
    })
    .unwrap();
}

#[test]
fn ending_the_session_makes_the_client_start_another() {
    for topology in [Direct, Proxied, Sse, Stdio] {
        let findings = checked(|| async move {
            ScriptedFault::new(call().part(Part::Response).to("client"), FaultAction::EndSession)
                .inject();
            let again = When::message("initialize").to(if topology == Stdio {
                "server-2"
            } else {
                "server"
            });
            let again = again.nth(if topology == Stdio { 1 } else { 2 }).arrived();
            let endpoint = deploy(topology, server()).await;
            on_client(async {
                let client = connect(builder(), endpoint).await.unwrap();
                for _ in 0..2 {
                    crate::stack::call(&client, "echo", json!({})).await.unwrap();
                    sleep(SECOND).await;
                }
            })
            .await;
            assert!(again.is_open(), "{topology:?}");
        });
        expect(&findings, "");
    }
}

#[test]
fn a_condition_releases_a_parked_handler() {
    sim_core::block_on(async {
        let gate: Gate = When::message("tools/list").arrived();
        let server = server().tool("parked", move |_| {
            let gate = gate.clone();
            async {
                gate.await;
                Ok(Instant::now().since_start().as_secs().to_string())
            }
        });
        let client = builder().connect(deploy(Direct, server).await).await.unwrap();
        let listing = async {
            sleep(7 * SECOND).await;
            client.list_tools().await.unwrap();
        };
        let (result, ()) =
            futures::join!(client.call_tool("parked", json!({})).into_future(), listing);
        assert_eq!(result.unwrap()["content"][0]["text"], "7");
    })
    .unwrap();
}

#[test]
fn a_fault_that_cannot_strike_says_so() {
    let with = |fault: ScriptedFault, revision| {
        checked(|| {
            let fault = fault.clone();
            async move {
                fault.inject();
                drop(
                    one_call(
                        builder().revision(revision),
                        deploy(Direct, server()).await,
                        "echo",
                        json!({}),
                    )
                    .await,
                );
            }
        })
    };
    let unused = with(
        ScriptedFault::new(call().part(Part::Response).from("sever").nth(2), FaultAction::Withhold),
        D,
    );
    assert_eq!(
        unused[0].to_string(),
        "fault-unused: no response to tools/call from sever number 2 came for its fault"
    );
    expect(
        &with(
            ScriptedFault::new(call(), FaultAction::Crash { node: "sever".into(), restart: None }),
            D,
        ),
        "unsupported",
    );
    expect(
        &with(ScriptedFault::new(call(), FaultAction::EndSession), sim_mcp::Revision::V2026_07_28),
        "unsupported",
    );
}

#[test]
fn faults_are_read_from_data_and_unknown_keys_are_refused() {
    let read = |when: Value, action: Value| {
        serde_json::from_value::<ScriptedFault>(json!({"when": when, "action": action}))
            .map_err(|error| error.to_string())
    };
    let when =
        json!({"method": "tools/call", "part": "response-headers", "to": "client", "nth": 2});
    let picked = call().part(Part::ResponseHeaders).to("client").nth(2);
    let crash = FaultAction::Crash { node: "server".into(), restart: Some(60 * SECOND) };
    let crash = ScriptedFault::new(picked.clone(), crash);
    assert_eq!(crash.nodes().collect::<Vec<_>>(), ["client", "server"]);
    assert_eq!(
        read(when.clone(), json!({"crash": {"node": "server", "restart": "1m"}})),
        Ok(crash)
    );
    assert_eq!(
        read(when.clone(), json!({"delay": "250ms"})),
        Ok(ScriptedFault::new(picked.clone(), FaultAction::Delay(Duration::from_millis(250))))
    );
    let held = read(json!({"http": "GET"}), json!({"hold-until": when})).unwrap();
    assert_eq!(held.nodes().collect::<Vec<_>>(), ["client"]);
    assert!(read(json!({"metod": "x"}), json!("withhold")).unwrap_err().contains("metod"));
    assert!(read(json!({"nth": 0}), json!("end-session")).unwrap_err().contains("nonzero"));
    assert!(read(json!({}), json!({"delay": "soon"})).unwrap_err().contains("soon"));
    assert!(
        read(json!({}), json!({"stall": {"node": "a", "duration": "1s", "then": 1}}))
            .unwrap_err()
            .contains("then")
    );
}
