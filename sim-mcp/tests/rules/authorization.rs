//! OAuth. The rules need an authorization server, so a client is played by hand against the harness.

mod endpoints;

use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use serde_json::Value;
use sim_core::time::sleep;
use sim_mcp::auth::{Auth, ISSUER, TokenHabit};
use sim_mcp::client::StandaloneStream;
use sim_mcp::prelude::*;
use sim_net::process::{Command, ExitStatus, Process};

use crate::script::FOUND;

const SERVER: &str = "http://localhost:7300/mcp";
/// A verifier and its challenge, from RFC 7636.
const PKCE: [&str; 2] =
    ["dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"];

/// The whole response.
async fn send(method: &str, url: &str, headers: &str, body: &str) -> String {
    let (host, path) = url["http://".len()..].split_once('/').unwrap();
    let mut stream = sim_net::TcpStream::connect(host).await.unwrap();
    let framing = format!("host: {host}\r\nconnection: close\r\ncontent-length: {}", body.len());
    let request = format!("{method} /{path} HTTP/1.1\r\n{headers}{framing}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

fn after<'a>(response: &'a str, start: &str) -> &'a str {
    response.split_once(start).unwrap().1.split(['\r', '&']).next().unwrap()
}

/// Returns the code.
async fn log_in(resource: &str) -> String {
    let pkce = format!("code_challenge={}&code_challenge_method=S256", PKCE[1]);
    let url = format!(
        "{ISSUER}/authorize?client_id=a&redirect_uri=http://localhost:1/&{pkce}&resource={resource}"
    );
    after(&send("GET", &url, "", "").await, "code=").into()
}

async fn grant(fields: String) -> Value {
    let response =
        send("POST", &format!("{ISSUER}/token"), "", &format!("{fields}&resource={SERVER}")).await;
    serde_json::from_str(after(&response, "\r\n\r\n")).unwrap()
}

async fn redeem(code: String, verifier: &str) -> Value {
    grant(format!("grant_type=authorization_code&code={code}&code_verifier={verifier}")).await
}

async fn refresh(tokens: &Value) -> Value {
    grant(format!(
        "grant_type=refresh_token&refresh_token={}",
        tokens["refresh_token"].as_str().unwrap()
    ))
    .await
}

/// The rules that `client` breaks after it has logged in and opened a session.
fn broken(resource: &str, client: impl AsyncFn(Value)) -> Vec<String> {
    let outcome = sim_core::run(0, || async {
        let harness = Harness::new(Server::new()).checker(Checker::new().allow("delete-when-done"));
        harness.auth(Auth::OAuth).start().await;
        let tokens = redeem(log_in(resource).await, PKCE[0]).await;
        let header = format!("Bearer {}", tokens["access_token"].as_str().unwrap());
        let builder =
            Client::builder().revision(Revision::V2025_11_25).header("authorization", header);
        builder.connect(SERVER).await.unwrap().close().await.unwrap();
        client(tokens).await;
    });
    reported(outcome)
}

fn reported(outcome: sim_core::Outcome) -> Vec<String> {
    outcome.findings.iter().for_each(|finding| println!("{FOUND}{}", finding.rule));
    outcome.findings.into_iter().map(|finding| finding.rule).collect()
}

#[test]
fn a_careful_client_breaks_nothing() {
    assert_eq!(broken(SERVER, async |first| drop(refresh(&refresh(&first).await).await)), [""; 0]);
}

#[test]
fn a_client_breaks_the_musts_of_a_flow() {
    assert_eq!(broken("", async |_| {}), ["resource-named"]);
    let wrong_verifier = async |_| drop(redeem(log_in(SERVER).await, "another").await);
    assert_eq!(broken(SERVER, wrong_verifier), ["pkce-used"]);
    let in_url = async |tokens: Value| {
        send(
            "GET",
            &format!("{SERVER}?access_token={}", tokens["access_token"].as_str().unwrap()),
            "",
            "",
        )
        .await;
    };
    assert_eq!(broken(SERVER, in_url), ["token-in-header"]);
}

#[test]
fn a_client_races_with_itself() {
    let twice = async |tokens| drop(futures::join!(refresh(&tokens), refresh(&tokens)));
    assert_eq!(broken(SERVER, twice), ["refresh-once"]);
    let forgets = async |tokens| drop((refresh(&tokens).await, log_in(SERVER).await));
    assert_eq!(broken(SERVER, forgets), ["tokens-kept"]);
    let two_tabs = async |_| drop(futures::join!(log_in(SERVER), log_in(SERVER)));
    assert_eq!(broken(SERVER, two_tabs), ["login-once"]);
}

#[test]
fn a_call_does_not_wait_for_a_slow_stream() {
    let broken = |stream| {
        reported(sim_core::run(0, || async move {
            let mut workload = Workload::new([Action::Echo]);
            workload.tokens = TokenHabit::SlowStream;
            let harness =
                Harness::new(Server::new().workload_tools()).revision(Revision::V2025_11_25);
            harness
                .auth(Auth::OAuth)
                .client(Client::builder().standalone_stream(stream))
                .run(&workload)
                .await;
            sleep(Duration::from_secs(20)).await;
        }))
    };
    assert_eq!(broken(StandaloneStream::Awaited), ["no-token-lock"]);
    assert_eq!(broken(StandaloneStream::Background), [""; 0]);
}

#[test]
fn a_gateway_must_judge_tokens_and_keep_them() {
    let broken = |has_gateway| {
        reported(sim_core::run(0, || async move {
            let mut harness = Harness::new(Server::new().workload_tools()).auth(Auth::OAuth);
            if has_gateway {
                // A proxy that passes everything on, posing as a user's gateway.
                harness = harness.proxy(|upstream| {
                    let proxy = upstream.proxy();
                    let serve = move |_: Process| {
                        let serving = proxy.serve_http("0.0.0.0:9000");
                        async move { ExitStatus::Code(serving.await.is_err().into()) }
                    };
                    Service::http(Command::new(serve), "http://localhost:9000/mcp")
                });
            }
            let mut workload = Workload::new([Action::Echo]);
            workload.provoke = true;
            harness.run(&workload).await;
        }))
    };
    assert_eq!(broken(true), ["bad-token-refused", "no-token-passthrough"]);
    assert_eq!(broken(false), [""; 0]);
}
