//! Our own components in each topology, driven under the checker.

use std::time::Duration;

use serde_json::{Value, json};
use sim_core::{Finding, Node};
use sim_mcp::Revision;
use sim_mcp::check::{Checker, NotedCall};
use sim_mcp::client::{Builder, Client, Endpoint, Error};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::Server;
use sim_net::process::Command;

pub(crate) const D: Revision = Revision::V2025_11_25;
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Topology {
    Direct,
    Stdio,
    Sse,
    Proxied,
    ProxiedSse,
    HttpToStdio,
    StdioToHttp,
}

pub(crate) fn server() -> Server {
    Server::new().workload_tools()
}

/// Starts `server`, and a proxy if the topology has one.
pub(crate) async fn deploy(topology: Topology, server: Server) -> Endpoint {
    let child = Command::new(server.clone()).name("server");
    let serve = || async {
        Node::start("server", move || server.serve_http("0.0.0.0:8000"));
        sim_net::listening("server:8000").await.unwrap();
    };
    let front = |proxy: Proxy, path| async move {
        Node::start("proxy", move || proxy.serve_http("0.0.0.0:8000"));
        sim_net::listening("proxy:8000").await.unwrap();
        Endpoint::from(format!("http://proxy:8000/{path}"))
    };
    if !matches!(topology, Topology::Stdio | Topology::HttpToStdio) {
        serve().await;
    }
    let proxy = Proxy::new("http://server:8000/mcp");
    match topology {
        Topology::Direct => "http://server:8000/mcp".into(),
        Topology::Sse => "http://server:8000/sse".into(),
        Topology::Stdio => child.into(),
        Topology::Proxied => front(proxy, "mcp").await,
        Topology::ProxiedSse => front(proxy, "sse").await,
        Topology::HttpToStdio => front(Proxy::new(child), "mcp").await,
        Topology::StdioToHttp => Command::new(proxy).name("proxy").into(),
    }
}

pub(crate) fn builder() -> Builder {
    let sampled =
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}});
    Client::builder().revision(D).on_request("sampling/createMessage", move |_| {
        let sampled = sampled.clone();
        async { Ok(sampled) }
    })
}

pub(crate) fn settle<T>(call: NotedCall, result: &Result<T, Error>) {
    match result {
        Ok(_) => call.succeeded(),
        Err(Error::Timeout(_)) => call.timed_out(),
        Err(Error::Cancelled) => call.cancelled(),
        Err(error) => call.failed(error),
    }
}

pub(crate) async fn connect(builder: Builder, endpoint: Endpoint) -> Result<Client, Error> {
    let call = NotedCall::connect();
    let result = builder.connect(endpoint).await;
    settle(call, &result);
    result
}

pub(crate) fn params(tool: &str, number: usize, mut arguments: Value) -> Value {
    arguments["nonce"] = format!("nonce-{}-{number}", Node::current().name()).into();
    json!({"name": tool, "arguments": arguments})
}

pub(crate) async fn call(client: &Client, tool: &str, arguments: Value) -> Result<Value, Error> {
    let params = params(tool, 1, arguments);
    let call = NotedCall::request("tools/call", &params);
    let result = client.request("tools/call", params).await;
    settle(call, &result);
    result
}

pub(crate) async fn close(client: &Client) {
    let call = NotedCall::close();
    settle(call, &client.close().await);
}

pub(crate) async fn on_client<T: 'static>(work: impl Future<Output = T> + 'static) -> T {
    Node::new("client").spawn(work).await.unwrap()
}

/// Connects, calls one tool and closes, on the node `client`.
pub(crate) async fn one_call(
    builder: Builder,
    endpoint: Endpoint,
    tool: &'static str,
    arguments: Value,
) -> Result<Value, Error> {
    on_client(async move {
        let client = connect(builder, endpoint).await?;
        let result = call(&client, tool, arguments).await;
        close(&client).await;
        result
    })
    .await
}

/// The findings of a calm run of `body` under `checker`.
pub(crate) fn judged<F: Future<Output = ()> + 'static>(
    checker: Checker,
    body: impl Fn() -> F,
) -> Vec<Finding> {
    let outcome = sim_core::run(0, || {
        let (checker, body) = (checker.clone(), body());
        async move {
            checker.start();
            body.await;
        }
    });
    outcome.findings
}

pub(crate) fn checked<F: Future<Output = ()> + 'static>(body: impl Fn() -> F) -> Vec<Finding> {
    judged(Checker::new(), body)
}

/// The primary finding as `rule:party:method`, or nothing if the run has no error.
pub(crate) fn primary(findings: &[Finding]) -> String {
    let first = findings.first().filter(|finding| finding.level > sim_core::Level::Warning);
    let parts =
        first.into_iter().flat_map(|it| [Some(&it.rule), it.party.as_ref(), it.method.as_ref()]);
    parts.flatten().cloned().collect::<Vec<_>>().join(":")
}

#[track_caller]
pub(crate) fn expect(findings: &[Finding], expected: &str) {
    assert_eq!(primary(findings), expected, "{findings:#?}");
}
