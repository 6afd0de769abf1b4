//! An axum and reqwest gateway between our client and our reference server, under the stock
//! workload, faults and rules.

use std::process::ExitCode;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use sim_core::{Summary, Verdict};
use sim_mcp::Revision;
use sim_mcp::harness::{Harness, Service};
use sim_mcp::server::Server;
use sim_mcp::workload::Workload;
use sim_tokio::Tokio;
use tokio::net::TcpListener;

/// The gateway as it ships. Nothing in it knows of the simulator.
async fn gateway(upstream: String) -> std::io::Result<()> {
    let state = (reqwest::Client::new(), upstream);
    let router = axum::Router::new().route("/mcp", any(forward)).with_state(state);
    axum::serve(TcpListener::bind("0.0.0.0:8080").await?, router).await
}

async fn forward(
    State((client, upstream)): State<(reqwest::Client, String)>,
    method: Method,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    headers.remove(header::HOST);
    let request = client.request(method, upstream).headers(headers).body(body);
    let Ok(response) = request.send().await else { return StatusCode::BAD_GATEWAY.into_response() };
    let (status, mut headers) = (response.status(), response.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    (status, headers, Body::from_stream(response.bytes_stream())).into_response()
}

async fn simulate(workload: Workload) {
    Harness::new(Server::new().workload_tools())
        .proxy(|upstream| {
            let upstream = upstream.to_string();
            Service::http(Tokio::new(move || gateway(upstream.clone())), "http://proxy:8080/mcp")
        })
        .revision(Revision::V2025_11_25)
        .run(&workload)
        .await;
}

fn sweep() -> Result<Summary, sim_core::Error> {
    let sweep = sim_tokio::sweep().seeds(0..40).replay_command("cargo run --example axum_gateway");
    Ok(sweep.with_env()?.run_with_serde(Workload::stock, simulate))
}

fn main() -> Result<ExitCode, sim_core::Error> {
    let summary = sweep()?;
    println!("{summary}");
    Ok(if summary.verdict() == Verdict::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_gateway_rides_out_faults() {
    sim_tokio::isolate(|| {
        let summary = sweep().unwrap();
        assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    });
}
