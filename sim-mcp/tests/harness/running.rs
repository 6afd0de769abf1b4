//! What a harness does with a workload, and with services of the user's own.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use sim_core::time::Instant;
use sim_core::{Level, Node, Sweep, block_on};
use sim_mcp::Revision;
use sim_mcp::client::{Client, Endpoint, StandaloneStream};
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::harness::{Error, Example, Harness, Service, StepOutcome, Upstream};
use sim_mcp::message::RpcError;
use sim_mcp::server::Server;
use sim_mcp::wire::Transcript;
use sim_mcp::workload::{Action, Step, Workload};
use sim_net::Faults;
use sim_net::process::{ExitStatus, Process};

use crate::{finding, verdict};

const SECOND: Duration = Duration::from_secs(1);

fn stock() -> Server {
    Server::new().workload_tools()
}

fn echo() -> Workload {
    Workload::new([Action::Echo])
}

fn texts(outcomes: Vec<StepOutcome>) -> Vec<Result<String, Error>> {
    let text = |result: Value| result["content"][0]["text"].as_str().unwrap().to_owned();
    outcomes.into_iter().map(|outcome| outcome.result.map(text)).collect()
}

/// Our server as a program of the user's.
fn listening_at(address: &'static str, url: &str) -> Service {
    let program = move |_: Process| async move {
        stock().serve_http(address).await.unwrap();
        ExitStatus::SUCCESS
    };
    Service::http(program, url)
}

#[test]
fn each_step_has_its_effect() {
    let slow = Step::from(Action::Slow(600 * SECOND));
    let workload = Workload::new([
        slow.clone(),
        slow.clone().cancel(SECOND),
        slow.clone().timeout(SECOND),
        Action::Elicitation.into(),
        Action::Abandon(SECOND).into(),
        Step::from(Action::Download(3)).client(7),
        Action::Subscribe.into(),
        slow.overlap(),
        Action::Reconnect.into(),
    ]);
    let (outcomes, wire) = block_on(async {
        let wire = Transcript::record();
        let client = Client::builder().standalone_stream(StandaloneStream::Awaited);
        let harness = Harness::new(stock()).revision(Revision::V2025_11_25).client(client);
        (harness.run(&workload).await, wire.to_string())
    })
    .unwrap();
    let expected = [
        Ok("nonce-client-1".into()),
        Err(Error::Cancelled),
        Err(Error::TimedOut),
        Ok("nonce-client-4 accept".into()),
        Ok("nonce-client-5 abandoned".into()),
        Ok("nonce-client-2-1 xxx".into()),
        Err(Error::failed("the client is closed")),
    ];
    assert_eq!(texts(outcomes), expected);
    assert!(wire.contains("notifications/resources/updated"), "{wire}");
}

#[test]
fn our_client_allows_its_timeout_beyond_the_work() {
    let run = |takes| async move {
        let example = Example::tool("silent", json!({"nonce": "{nonce}", "milliseconds": 5000}));
        let harness = Harness::new(stock()).timeout(SECOND).example(example.takes(takes));
        harness.run(&Workload::new([Action::Example(0)])).await
    };
    assert!(block_on(run(5 * SECOND)).unwrap()[0].result.is_ok());
    let found = finding(|| run(SECOND));
    assert!(found.message.contains("timed out after 2s"), "{}", found.message);
}

#[test]
fn the_seed_cancels_only_where_it_is_allowed_to() {
    let sweep = |workload: Workload| {
        Sweep::new().seeds(0..20).run(|| async {
            let outcomes = Harness::new(stock()).faults(Faults::none()).run(&workload).await;
            assert!(outcomes[0].result.is_ok());
        })
    };
    assert_eq!(sweep(echo()).failed, 0);
    let departure = sweep(echo().with_cancels()).failures[0].departures[0].to_string();
    assert!(departure.starts_with("cancel: client: echo, "), "{departure}");
}

#[test]
fn a_wrong_echo_is_blamed_on_the_server_behind_the_proxy() {
    let found = finding(|| async {
        let server = Server::new().tool("echo", async |_| Ok("nonce-client-11"));
        Harness::new(server).proxy(Upstream::proxy).run(&echo()).await
    });
    assert_eq!(verdict(&found), ("right-answer", "server"));
}

#[test]
fn an_example_is_judged_by_its_assertion() {
    let run = |answer: Value| async move {
        let server = Server::new().tool("add", move |context| {
            assert_eq!(context.arguments()["notes"][0], "for nonce-client-1");
            std::future::ready(Ok(answer.clone()))
        });
        let example =
            Example::tool("add", json!({"a": 1, "notes": ["for {nonce}"]})).expect(|result| {
                if result["content"][0]["text"] == "3" { Ok(()) } else { Err("not 3".into()) }
            });
        assert!(format!("{example:?}").starts_with("tools/call {"));
        Harness::new(server).example(example).run(&Workload::new([Action::Example(5)])).await
    };
    assert_eq!(texts(block_on(run(json!("3"))).unwrap()), [Ok("3".into())]);
    let wrong = finding(|| run(json!("4")));
    assert_eq!(
        wrong.message,
        r#"tools/call "add" with {"a":1,"notes":["for nonce-client-1"]} got a wrong result: not 3"#
    );
    let refusal = json!({"content": [{"type": "text", "text": "no"}], "isError": true});
    assert_eq!(finding(|| run(refusal)).rule, "call-completes");
}

#[test]
fn a_call_with_no_place_for_a_nonce_has_it_in_its_meta() {
    let outcomes = block_on(async {
        let call = Action::tool("anything", json!({}));
        let harness = Harness::new(Server::new().any_tool()).probe(call.clone());
        harness.run(&Workload::new([call])).await
    });
    assert_eq!(texts(outcomes.unwrap()), [Ok("nonce-client-1".into())]);
}

#[test]
fn the_probe_finds_a_server_that_a_fault_has_broken_for_good() {
    let run = |stays_broken: bool| async move {
        let is_broken = Rc::new(Cell::new(false));
        let server = Server::new().tool("echo", move |context| {
            std::future::ready(match is_broken.replace(stays_broken) {
                true => Err(RpcError::internal("broken")),
                false => Ok(context.arguments()["nonce"].clone()),
            })
        });
        // A cut behind the proxy would excuse any ordinary call that came later.
        let answer = When::message("tools/call").part(Part::Response).from("server");
        let cut = ScriptedFault::new(answer, FaultAction::Cut(Place::Before));
        Harness::new(server).proxy(Upstream::proxy).fault(cut).run(&echo()).await
    };
    block_on(run(false)).unwrap();
    assert_eq!(verdict(&finding(|| run(true))), ("call-completes", "server"));
}

#[test]
fn a_program_on_localhost_is_reached_through_any_chain() {
    for proxies in 0..3 {
        let outcomes = block_on(async {
            let harness = Harness::new(listening_at("127.0.0.1:80", "http://localhost/mcp"));
            let harness = (0..proxies).fold(harness, |harness, _| harness.proxy(Upstream::proxy));
            harness.run(&echo()).await
        });
        assert_eq!(texts(outcomes.unwrap()), [Ok("nonce-client-1".into())]);
    }
}

#[test]
fn replicas_and_links_go_by_their_names() {
    let elapsed = block_on(async {
        let service = listening_at("0.0.0.0:81", "http://anywhere:81/mcp").name("api");
        let node = |name| Node::find(name).unwrap();
        let harness = Harness::new(service).replicas(2).proxy(|upstream| {
            assert!(upstream.urls().eq(["http://api:81/mcp", "http://api-2:81/mcp"]));
            upstream.proxy()
        });
        let slow = move || {
            sim_net::link(node("proxy"), node("api-2")).latency(SECOND);
        };
        let upstream = harness.on_start(slow).start().await;
        assert_eq!(upstream.to_string(), "http://proxy:7402/mcp");
        Client::builder().connect(&upstream).await.unwrap().list_tools().await.unwrap();
        Instant::now().since_start()
    });
    assert!(elapsed.unwrap() > 2 * SECOND);
}

#[test]
fn a_harness_that_cannot_work_says_why() {
    let stuck = || Service::http(async |_: Process| pending().await, "http://localhost:1/");
    let leaves = || Service::http(async |_: Process| ExitStatus::SUCCESS, "http://localhost:1/");
    let cases: [(&dyn Fn() -> Harness, &str); 6] = [
        (
            &|| Harness::new(stuck()).ready_timeout(SECOND),
            "did not listen at localhost:1 within 1s",
        ),
        (&|| Harness::new(leaves()), "server exited before it listened at localhost:1"),
        (&|| Harness::new(listening_at("0.0.0.0:1", "https://localhost/")), "is not a URL like"),
        (&|| Harness::new(stock()).replicas(2), "replicas need an HTTP server with a proxy"),
        (&|| Harness::new(stuck()).replicas(2).proxy(Upstream::proxy), "cannot all listen"),
        (&|| Harness::new(stock()), "Example(0) is no call that the harness has"),
    ];
    for (harness, complaint) in cases {
        let found = finding(async || harness().run(&Workload::new([Action::Example(0)])).await);
        assert_eq!(found.level, Level::Unsupported);
        assert!(found.message.contains(complaint), "{}", found.message);
    }
}

#[test]
fn a_client_that_drives_itself_must_exit_as_expected() {
    let run = |status: Option<ExitStatus>| {
        let program = move |upstream: &Upstream| {
            let upstream = upstream.clone();
            move |_: Process| {
                let connecting = Client::builder().connect(Endpoint::from(&upstream));
                async move {
                    connecting.await.unwrap().close().await.unwrap();
                    let Some(status) = status else { pending().await };
                    status
                }
            }
        };
        async move {
            Harness::new(Service::stdio(stock())).run_program(program, ExitStatus::SUCCESS).await
        }
    };
    assert_eq!(block_on(run(Some(ExitStatus::SUCCESS))).unwrap(), Some(ExitStatus::SUCCESS));
    assert_eq!(verdict(&finding(|| run(Some(ExitStatus::Code(1))))), ("call-completes", "client"));
    assert_eq!(verdict(&finding(|| run(None))), ("call-settles", "client"));
}

#[test]
fn a_client_whose_traffic_cannot_be_read_draws_a_warning() {
    let program = async |_: Process| {
        let mut stream = sim_net::TcpStream::connect("server:8000").await.unwrap();
        futures::AsyncWriteExt::write_all(&mut stream, b"\x16\x03\x01").await.unwrap();
        ExitStatus::SUCCESS
    };
    let outcome = sim_core::run(0, || async {
        Harness::new(stock()).run_program(|_| program, ExitStatus::SUCCESS).await;
    });
    assert!(outcome.findings.iter().map(verdict).eq([("wire-unread", "client")]));
}

#[test]
fn a_credential_is_in_no_event_of_the_trace() {
    let outcome = sim_core::run(0, || async {
        let client = Client::builder().header("authorization", "Bearer sesame");
        Harness::new(stock()).client(client).run(&echo()).await;
    });
    let trace = format!("{outcome:?}");
    assert!(trace.contains("authorization") && !trace.contains("sesame"));
}

#[test]
fn a_scenario_with_a_program_needs_a_launcher() {
    use sim_mcp::scenario::{Component, NoPrograms, Program, Scenario};
    let mut scenario = Scenario::default();
    scenario.server = Component::Program(Program::new(["notes"]));
    let error = scenario.run(scenario.sweep(), &NoPrograms).unwrap_err().to_string();
    assert!(error.contains(r#"no launcher was given for ["notes"]"#), "{error}");
}
