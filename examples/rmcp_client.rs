//! An rmcp client under the stock workload, faults and rules, against our reference server.

use std::cell::Cell;
use std::process::ExitCode;
use std::time::Duration;

use rmcp::model::CancelledNotificationParam;
use rmcp::service::{PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};
use sim_core::{Summary, Verdict};
use sim_mcp::harness::{Driver, DriverRequest, Error, Harness, Upstream};
use sim_mcp::server::Server;
use sim_mcp::workload::{Ingredient, Mix, Workload};
use sim_tokio::Tokio;

/// rmcp has no timeout unless it is given one.
const TIMEOUT: Duration = Duration::from_secs(60);

struct Client {
    peer: Peer<RoleClient>,
    service: Cell<Option<RunningService<RoleClient, ()>>>,
}

async fn connect(upstream: Upstream) -> Result<Client, Error> {
    let connecting = ().serve(StreamableHttpClientTransport::from_uri(upstream.to_string()));
    let service = tokio::time::timeout(TIMEOUT, connecting).await.map_err(|_| Error::TimedOut)?;
    let service = service.map_err(Error::failed)?;
    Ok(Client { peer: service.peer().clone(), service: Cell::new(Some(service)) })
}

impl Driver for Client {
    async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
        let message = json!({"method": request.method, "params": request.params});
        let message = serde_json::from_value(message).map_err(Error::failed)?;
        let timeout = request.timeout.unwrap_or(request.takes + TIMEOUT);
        let deadline = tokio::time::Instant::now() + timeout;
        let call =
            self.peer.send_cancellable_request(message, PeerRequestOptions::with_timeout(timeout));
        let call = call.await.map_err(Error::failed)?;
        let cancellation = CancelledNotificationParam::new(Some(call.id.clone()), None);
        tokio::select! {
            result = call.await_response() => match result {
                Ok(result) => Ok(json!(result)),
                Err(ServiceError::Timeout { .. }) => Err(Error::TimedOut),
                Err(error) => Err(Error::failed(error)),
            },
            () = request.cancelled => {
                // This waits for the POST, which a stalled server can hold up past the deadline.
                let notified = self.peer.notify_cancelled(cancellation);
                tokio::time::timeout_at(deadline, notified).await.ok();
                Err(Error::Cancelled)
            }
        }
    }

    async fn close(&self) -> Result<(), Error> {
        let Some(service) = self.service.take() else { return Ok(()) };
        service.cancel().await.map(drop).map_err(Error::failed)
    }
}

async fn simulate(workload: Workload) {
    Harness::new(Server::new().workload_tools())
        .driver(|remote| Tokio::new(move || remote.clone().serve(connect)))
        .run(&workload)
        .await;
}

/// This client answers no questions.
fn mix() -> Mix {
    Mix::default()
        .without(Ingredient::Sampling)
        .without(Ingredient::Elicitation)
        .without(Ingredient::Abandon)
}

fn sweep() -> Result<Summary, sim_core::Error> {
    let sweep = sim_tokio::sweep().seeds(0..40).replay_command("cargo run --example rmcp_client");
    Ok(sweep.with_env()?.run_with_serde(|| mix().strategy(), simulate))
}

fn main() -> Result<ExitCode, sim_core::Error> {
    let summary = sweep()?;
    println!("{summary}");
    Ok(if summary.verdict() == Verdict::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_client_rides_out_faults() {
    sim_tokio::isolate(|| {
        let summary = sweep().unwrap();
        assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    });
}
