//! Programs that die, flood, or are judged by their exit alone.

use futures::{AsyncBufReadExt, AsyncWriteExt, io::BufReader};
use serde_json::json;
use sim_core::Node;
use sim_core::time::sleep;
use sim_mcp::check::Checker;
use sim_mcp::client::Endpoint;
use sim_mcp::fault::{FaultAction, Part, Place, ScriptedFault, When};
use sim_mcp::server::Replies;
use sim_net::process::{Command, ExitStatus, Process};

use crate::stack::Topology::*;
use crate::stack::*;

/// A stdio server that reads one line, and then does `rest`.
fn program<F: Future<Output = ExitStatus> + 'static>(rest: fn(Process) -> F) -> Endpoint {
    let program = move |process: Process| async move {
        BufReader::new(&process.stdin).read_line(&mut String::new()).await.unwrap();
        rest(process).await
    };
    Command::new(program).name("server").into()
}

#[test]
fn a_server_that_dies_is_the_cause_and_brings_its_last_words() {
    let findings = checked(|| async {
        let endpoint = program(|mut process| async move {
            process.stderr.write_all(b"Traceback: boom\n").await.unwrap();
            ExitStatus::Code(1)
        });
        one_call(builder(), endpoint, "echo", json!({})).await.unwrap_err();
    });
    expect(&findings, "no-crash:server");
    assert!(findings[0].details.iter().any(|line| line.contains("boom")), "{findings:#?}");
    assert!(findings.iter().all(|finding| finding.rule != "call-completes"), "{findings:#?}");
}

#[test]
fn leaving_with_success_while_a_request_waits_is_a_crash() {
    let findings = checked(|| async {
        let endpoint = program(|_| async { ExitStatus::SUCCESS });
        one_call(builder(), endpoint, "echo", json!({})).await.unwrap_err();
    });
    expect(&findings, "no-crash:server");
}

#[test]
fn a_server_that_we_kill_has_not_crashed() {
    let findings = checked(|| async {
        ScriptedFault::new(
            When::message("tools/call").to("server"),
            FaultAction::Crash { node: "server".into(), restart: None },
        )
        .inject();
        one_call(builder(), deploy(HttpToStdio, server()).await, "echo", json!({}))
            .await
            .unwrap_err();
        sleep(HOUR).await;
    });
    assert_eq!(findings, []);
}

#[test]
fn a_cut_in_front_of_a_gateway_does_not_excuse_its_death() {
    let findings = checked(|| async {
        let answer = When::message("tools/call").part(Part::Response).from("proxy");
        ScriptedFault::new(answer, FaultAction::Cut(Place::Inside)).inject();
        let gateway = |_: Process| async {
            let proxy = sim_mcp::proxy::Proxy::new(Command::new(server()).name("server"));
            sim_core::time::timeout(10 * SECOND, proxy.serve_http("0.0.0.0:8000")).await.ok();
            ExitStatus::Code(1)
        };
        Command::new(gateway).name("proxy").start();
        sim_net::listening("proxy:8000").await.unwrap();
        let client = connect(builder(), "http://proxy:8000/mcp".into()).await.unwrap();
        call(&client, "echo", json!({})).await.ok();
        sleep(HOUR).await;
    });
    expect(&findings, "no-crash:proxy");
}

#[test]
fn a_helper_that_fails_is_no_crash() {
    let findings = checked(|| async {
        let mut child = Command::new(|_: Process| async { ExitStatus::Code(1) }).spawn();
        child.stdin.take();
        assert!(!child.wait().await.success());
    });
    assert_eq!(findings, []);
}

#[test]
fn a_panic_is_a_crash_unless_it_is_the_tests_own() {
    let on_node =
        checked(|| async { Node::new("server").spawn(async { panic!("boom") }).await.unwrap() });
    expect(&on_node, "no-crash:server");
    expect(&checked(|| async { panic!("boom") }), "panic:main");
}

#[test]
fn an_endless_line_is_a_finding() {
    let findings = checked(|| async {
        let endpoint = program(|mut process| async move {
            while process.stdout.write_all(&[b'x'; 1 << 16]).await.is_ok() {}
            ExitStatus::SUCCESS
        });
        one_call(builder(), endpoint, "echo", json!({})).await.unwrap_err();
    });
    expect(&findings, "no-flood:server");
    assert!(findings[0].message.contains("64 MiB"), "{findings:#?}");
}

#[test]
fn a_flood_ends_the_run_before_it_is_parsed() {
    let flood = || async {
        let endpoint = program(|mut process| async move {
            let dense = format!("[{}0]\n", "0,".repeat(2 << 20));
            process.stdout.write_all(dense.as_bytes()).await.unwrap();
            futures::future::pending().await
        });
        drop(one_call(builder(), endpoint, "echo", json!({})).await);
    };
    expect(&checked(flood), "no-flood:server");
    expect(&judged(Checker::new().allow("no-flood"), flood), "unsupported:server");
}

/// Runs a client that notes no calls, and does `on_error` if its one call fails.
fn guest(
    fault: Option<ScriptedFault>,
    tool: &'static str,
    on_error: Option<i32>,
) -> Vec<sim_core::Finding> {
    judged(Checker::new().trust("server").expect_exit("client", ExitStatus::SUCCESS), || {
        let fault = fault.clone();
        async move {
            fault.into_iter().for_each(ScriptedFault::inject);
            let endpoint = deploy(Direct, server().replies(Replies::Stream)).await;
            let main = move |_: Process| {
                let endpoint = endpoint.clone();
                async move {
                    let client = builder().connect(endpoint).await.unwrap();
                    let failed = client.call_tool(tool, json!({"nonce": "n"})).await.is_err();
                    if failed && on_error.is_none() {
                        futures::future::pending::<()>().await;
                    }
                    client.close().await.unwrap();
                    ExitStatus::Code(on_error.filter(|_| failed).unwrap_or(0))
                }
            };
            let _client = Command::new(main).name("client").start();
            sleep(HOUR).await;
        }
    })
}

#[test]
fn a_client_process_is_judged_by_its_exit() {
    let cut = || {
        Some(ScriptedFault::new(
            When::message("tools/call").part(Part::ResponseHeaders),
            FaultAction::Close(Place::After),
        ))
    };
    assert_eq!(guest(None, "echo", None), []);
    assert_eq!(guest(cut(), "echo", Some(1)), []);
    expect(&guest(cut(), "echo", None), "call-settles:client:tools/call");
    expect(&guest(None, "missing", Some(1)), "call-completes:client:tools/call");
}
