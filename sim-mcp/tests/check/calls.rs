//! `call-settles` and `call-completes`: what excuses a call, and who is blamed.

use std::time::Duration;

use serde_json::json;
use sim_core::Node;
use sim_core::time::{sleep, timeout};
use sim_mcp::check::{Checker, NotedCall};
use sim_mcp::client::StandaloneStream;
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::server::{NoStream, Replies, Routing, Server};

use crate::stack::Topology::*;
use crate::stack::*;

fn racy() -> Server {
    server().routing(Routing::ServerWide).no_stream(NoStream::Drop)
}

/// A server whose tool `stuck` never returns.
fn stuck() -> Server {
    server().tool("stuck", |_| futures::future::pending::<Result<String, _>>())
}

#[test]
fn a_calm_call_has_no_findings_in_any_topology() {
    for topology in [Direct, Stdio, Sse, Proxied, ProxiedSse, HttpToStdio, StdioToHttp] {
        let findings = checked(|| async move {
            one_call(builder(), deploy(topology, server()).await, "sampling", json!({}))
                .await
                .unwrap();
            sleep(HOUR).await;
        });
        assert_eq!(findings, [], "{topology:?}");
    }
}

#[test]
fn the_sampling_race_is_the_servers_also_behind_a_proxy() {
    for topology in [Direct, Proxied, StdioToHttp] {
        for patience in [30, 600] {
            let findings = checked(|| async move {
                let call = When::message("tools/call").to("server");
                ScriptedFault::new(When::http("GET").to("server"), FaultAction::HoldUntil(call))
                    .inject();
                let endpoint = deploy(topology, racy()).await;
                one_call(builder().timeout(patience * SECOND), endpoint, "sampling", json!({}))
                    .await
                    .unwrap_err();
            });
            expect(&findings, "call-completes:server:tools/call");
        }
    }
}

#[test]
fn only_a_delay_that_could_account_for_a_timeout_excuses_it() {
    for (delay, expected) in
        [(Duration::from_millis(3), "call-completes:server:tools/call"), (59 * SECOND, "")]
    {
        let findings = checked(|| async move {
            ScriptedFault::new(When::message("tools/call"), FaultAction::Delay(delay)).inject();
            one_call(builder(), deploy(Direct, stuck()).await, "stuck", json!({}))
                .await
                .unwrap_err();
        });
        expect(&findings, expected);
    }
}

#[test]
fn an_answer_that_the_timeout_just_overtakes_is_the_servers_delay() {
    let findings = checked(|| async {
        let answer = When::message("tools/call").part(Part::Response);
        ScriptedFault::new(answer, FaultAction::Delay(SECOND)).inject();
        let (endpoint, work) = (deploy(Direct, server()).await, json!({"milliseconds": 59_500}));
        one_call(builder().timeout(60 * SECOND), endpoint, "silent", work).await.unwrap_err();
    });
    expect(&findings, "call-completes:server:tools/call");
}

#[test]
fn a_small_delay_excuses_work_that_nearly_fills_its_time() {
    let findings = checked(|| async {
        ScriptedFault::new(When::message("tools/call"), FaultAction::Delay(2 * SECOND)).inject();
        let endpoint = deploy(Direct, server()).await;
        on_client(async {
            let client = connect(builder(), endpoint).await.unwrap();
            let params = params("silent", 1, json!({"milliseconds": 59_000}));
            let call = NotedCall::request("tools/call", &params).takes(59 * SECOND);
            client.request("tools/call", params).await.unwrap_err();
            call.timed_out();
        })
        .await;
    });
    expect(&findings, "");
}

#[test]
fn a_delay_on_another_clients_link_excuses_nothing() {
    let findings = checked(|| async {
        ScriptedFault::new(When::message("initialize").from("other"), FaultAction::Delay(HOUR))
            .inject();
        let endpoint = deploy(Direct, stuck()).await;
        Node::new("other").spawn(builder().connect(endpoint.clone()));
        one_call(builder(), endpoint, "stuck", json!({})).await.unwrap_err();
    });
    expect(&findings, "call-completes:server:tools/call");
}

#[test]
fn a_cut_excuses_a_prompt_failure() {
    for topology in [Direct, Stdio, Sse, Proxied, HttpToStdio, StdioToHttp] {
        let findings = checked(|| async move {
            let answer = When::message("tools/call").part(Part::Response).from("server");
            ScriptedFault::new(answer, FaultAction::Cut(Place::Inside)).inject();
            let endpoint = deploy(topology, server().replies(Replies::Stream)).await;
            one_call(builder(), endpoint, "echo", json!({})).await.unwrap_err();
            sleep(HOUR).await;
        });
        expect(&findings, "");
    }
}

#[test]
fn a_cut_that_was_ridden_out_does_not_excuse_a_server_that_then_says_nothing() {
    let findings = checked(|| async {
        ScriptedFault::new(
            When::message("tools/call").part(Part::Event),
            FaultAction::Cut(Place::After),
        )
        .inject();
        one_call(builder(), deploy(Direct, stuck()).await, "stuck", json!({})).await.unwrap_err();
    });
    expect(&findings, "call-completes:server:tools/call");
    assert!(findings[0].message.contains("resumed"), "{findings:#?}");
}

#[test]
fn a_cut_standalone_stream_excuses_the_request_that_was_lost_with_it() {
    let findings = checked(|| async {
        ScriptedFault::new(
            When::http("GET").part(Part::ResponseHeaders).every(),
            FaultAction::Cut(Place::Before),
        )
        .inject();
        let endpoint = deploy(Direct, racy().request_timeout(HOUR)).await;
        let builder = builder().standalone_stream(StandaloneStream::Awaited).reconnects(0);
        one_call(builder, endpoint, "sampling", json!({})).await.unwrap_err();
    });
    expect(&findings, "");
}

#[test]
fn an_error_with_no_fault_is_blamed_on_who_made_it() {
    for topology in [Direct, Proxied, HttpToStdio] {
        let findings = checked(|| async move {
            one_call(builder(), deploy(topology, server()).await, "missing", json!({}))
                .await
                .unwrap_err();
        });
        expect(&findings, "call-completes:server:tools/call");
    }
}

#[test]
fn a_server_that_ends_a_busy_session_is_blamed_and_an_injected_end_is_not() {
    for (injected, expected) in [(false, "call-completes:server:tools/call"), (true, "")] {
        let findings = checked(|| async move {
            let server = stuck();
            let handle = server.handle();
            let endpoint = deploy(Proxied, server).await;
            let call = When::message("tools/call").to("server");
            match injected {
                true => ScriptedFault::new(call, FaultAction::EndSession).inject(),
                false => drop(Node::find("server").unwrap().spawn(async move {
                    sleep(30 * SECOND).await;
                    handle.end_sessions();
                })),
            }
            one_call(builder(), endpoint, "stuck", json!({})).await.unwrap_err();
        });
        expect(&findings, expected);
    }
}

#[test]
fn a_client_that_leaves_a_servers_request_unanswered_is_blamed() {
    let findings = checked(|| async {
        let deaf = sim_mcp::client::Client::builder()
            .revision(D)
            .on_request("sampling/createMessage", |_| futures::future::pending());
        let endpoint = deploy(Proxied, server().request_timeout(HOUR)).await;
        one_call(deaf, endpoint, "sampling", json!({})).await.unwrap_err();
    });
    expect(&findings, "call-completes:client:tools/call");
}

#[test]
fn a_call_that_fails_with_no_cause_on_the_wire_is_the_callers() {
    let findings = checked(|| async {
        let endpoint = deploy(Stdio, stuck()).await;
        on_client(async {
            let client = connect(builder(), endpoint).await.unwrap();
            let call = NotedCall::request("tools/call", &json!({}));
            timeout(SECOND, client.call_tool("stuck", json!({})).into_future()).await.unwrap_err();
            call.failed("cancelled");
        })
        .await;
    });
    expect(&findings, "call-completes:client:tools/call");
}

#[test]
fn closing_the_client_excuses_the_calls_in_flight() {
    let findings = checked(|| async {
        let endpoint = deploy(Direct, stuck()).await;
        on_client(async {
            let client = connect(builder(), endpoint).await.unwrap();
            let closing = async {
                sleep(SECOND).await;
                close(&client).await;
            };
            futures::join!(call(&client, "stuck", json!({})), closing).0.unwrap_err();
        })
        .await;
    });
    expect(&findings, "");
}

#[test]
fn a_deadlock_with_a_waiting_call_is_a_hang_that_lists_the_waiting_tasks() {
    let findings = checked(|| async {
        let endpoint = deploy(Stdio, stuck()).await;
        drop(one_call(builder().timeout(None), endpoint, "stuck", json!({})).await);
    });
    expect(&findings, "call-settles:server:tools/call");
    assert!(findings[0].details.iter().any(|line| line.contains("client")), "{findings:#?}");
    assert!(findings.iter().all(|finding| finding.rule != "deadlock"));
}

#[test]
fn a_waiting_call_is_a_hang_only_after_the_patience() {
    for (wait, expected) in [(59, ""), (62, "call-settles:server:tools/call")] {
        let findings = judged(Checker::new().patience(60 * SECOND), || async move {
            let endpoint = deploy(Proxied, stuck()).await;
            sim_core::spawn(one_call(builder().timeout(None), endpoint, "stuck", json!({})));
            sleep(wait * SECOND).await;
        });
        expect(&findings, expected);
    }
}

#[test]
fn no_fault_excuses_a_caller_that_hangs() {
    let findings = checked(|| async {
        ScriptedFault::new(When::message("initialize"), FaultAction::Withhold).inject();
        let endpoint = deploy(Direct, server()).await;
        sim_core::spawn(one_call(builder().timeout(None), endpoint, "echo", json!({})));
        sleep(HOUR).await;
    });
    expect(&findings, "call-settles:client:connect");
}

#[test]
fn a_caller_that_hangs_on_a_trusted_server_is_to_blame_itself() {
    let findings = judged(Checker::new().trust("server"), || async {
        // An earlier process has taken the plain name.
        sim_net::process::Command::new(server()).name("server").spawn().kill();
        drop(
            one_call(builder().timeout(None), deploy(Stdio, stuck()).await, "stuck", json!({}))
                .await,
        );
    });
    expect(&findings, "call-settles:client:tools/call");
}

#[test]
fn returning_long_after_the_deadline_is_a_hang_unless_the_caller_was_stalled() {
    for (stall, expected) in [(0, "call-settles:client:cancel"), (100, "")] {
        let findings = checked(|| {
            on_client(async move {
                let call = NotedCall::cancel().deadline(5 * SECOND);
                Node::current().stall(stall * SECOND);
                sleep(60 * SECOND).await;
                call.succeeded();
            })
        });
        expect(&findings, expected);
    }
}

#[test]
fn a_server_that_never_opens_its_stream_is_blamed_for_the_connect() {
    let findings = checked(|| async {
        Node::start("server", || async {
            let listener = sim_net::TcpListener::bind("0.0.0.0:8000").unwrap();
            let _connection = listener.accept().await;
            sleep(HOUR).await;
        });
        let builder = builder().transport(sim_mcp::Transport::HttpSse);
        one_call(builder, "http://server:8000/sse".into(), "echo", json!({})).await.unwrap_err();
    });
    expect(&findings, "call-completes:server:connect");
}

#[test]
fn a_client_that_keeps_its_stream_or_child_after_closing_is_not_back_to_baseline() {
    for topology in [Direct, Stdio] {
        let findings = checked(|| async move {
            let endpoint = deploy(topology, server()).await;
            on_client(async {
                let _client = connect(builder(), endpoint).await.unwrap();
                NotedCall::close().succeeded();
                sleep(HOUR).await;
            })
            .await;
        });
        let leak = findings.iter().find(|finding| finding.rule == "back-to-baseline");
        assert_eq!(leak.and_then(|leak| leak.party.as_deref()), Some("client"), "{findings:#?}");
    }
}
