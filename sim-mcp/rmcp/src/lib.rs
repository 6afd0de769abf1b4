//! Puts an [rmcp](https://docs.rs/rmcp) client under sim-mcp's workloads, faults and rules.
//!
//! [`program`] connects your `ClientHandler` to whatever the harness deploys:
//!
//! ```no_run
//! use sim_mcp::harness::Harness;
//! use sim_mcp::server::Server;
//! use sim_mcp::workload::{Action, Workload};
//!
//! #[sim_tokio::test]
//! async fn my_client_rides_out_faults() {
//!     Harness::new(Server::new().workload_tools())
//!         .driver(sim_rmcp::program(|| ()))
//!         .run(&Workload::new([Action::Echo]))
//!         .await;
//! }
//! ```
//!
//! To connect in your own way, with your own transport or retries, see [`Client::new`].

use std::rc::Rc;
use std::time::Duration;

use rmcp::model::{CancelledNotificationParam, ProtocolVersion, RequestId};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{Peer, RoleClient, Service, ServiceError};
use serde_json::{Value, from_value, json};
use sim_mcp::Revision;
use sim_mcp::harness::{Cancelled, Driver, DriverRequest, Error, Remote, Upstream};
use sim_tokio::Tokio;
use tokio::sync::{RwLock, watch};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

/// The timeout for connecting, and for each request on top of its expected duration, unless the
/// workload sets one. rmcp itself has no timeout.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The wait before asking again, when the server has no result yet and no question either.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A client program for [`Harness::driver`](sim_mcp::harness::Harness::driver). It calls `handler`
/// for each connection that it makes.
pub fn program<S: Service<RoleClient>>(
    handler: impl Fn() -> S + 'static,
) -> impl Fn(Remote) -> Tokio {
    let handler = Rc::new(handler);
    move |remote| {
        let handler = handler.clone();
        Tokio::new(move || {
            let handler = handler.clone();
            remote.clone().serve(move |upstream| Client::connect(handler(), upstream))
        })
    }
}

/// A connected rmcp client, as a [`Driver`]. Its handler answers the server's questions.
pub struct Client<S: Service<RoleClient>> {
    peer: Peer<RoleClient>,
    /// Read-locked while the handler answers a question, and taken to close the client.
    service: RwLock<Option<RunningService<RoleClient, S>>>,
    is_closing: watch::Sender<bool>,
}

impl<S: Service<RoleClient>> Client<S> {
    /// Drives a client that you have connected.
    ///
    /// ```no_run
    /// use rmcp::{ServiceExt, transport::StreamableHttpClientTransport};
    /// use sim_mcp::harness::{Error, Harness, Upstream};
    /// use sim_rmcp::Client;
    /// use sim_tokio::Tokio;
    ///
    /// async fn connect(upstream: Upstream) -> Result<Client<()>, Error> {
    ///     let transport = StreamableHttpClientTransport::from_uri(upstream.to_string());
    ///     Ok(Client::new(().serve(transport).await.map_err(Error::failed)?))
    /// }
    ///
    /// fn with_my_client(harness: Harness) -> Harness {
    ///     harness.driver(|remote| Tokio::new(move || remote.clone().serve(connect)))
    /// }
    /// ```
    pub fn new(service: RunningService<RoleClient, S>) -> Self {
        let peer = service.peer().clone();
        Client { peer, service: RwLock::new(Some(service)), is_closing: watch::Sender::new(false) }
    }

    /// Connects over Streamable HTTP or stdio, as `upstream` asks. A handshake offers the revision
    /// in the handler's `get_info`, so set that to pin one before 2026-07-28.
    ///
    /// # Errors
    /// If that fails, or takes more than a minute.
    pub async fn connect(handler: S, upstream: Upstream) -> Result<Self, Error> {
        let lifecycle = match upstream.revision() {
            Some(Revision::V2026_07_28) => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
            _ => ClientLifecycleMode::Initialize,
        };
        let connected = if let Some(url) = upstream.url() {
            let transport = StreamableHttpClientTransport::from_uri(url);
            timeout(TIMEOUT, handler.serve_with_lifecycle(transport, lifecycle)).await
        } else {
            let command = tokio::process::Command::new(upstream.to_string());
            let transport = TokioChildProcess::new(command).map_err(Error::failed)?;
            timeout(TIMEOUT, handler.serve_with_lifecycle(transport, lifecycle)).await
        };
        Ok(Client::new(connected.map_err(|_| Error::TimedOut)?.map_err(Error::failed)?))
    }

    /// Sends one request, and waits for its response.
    async fn round(
        &self,
        request: Value,
        deadline: Instant,
        cancelled: &mut Cancelled,
    ) -> Result<Value, Error> {
        let request = from_value(request).map_err(Error::failed)?;
        let options = PeerRequestOptions::with_timeout(deadline - Instant::now());
        let call = self.peer.send_cancellable_request(request, options).await.map_err(convert)?;
        let cancellation = CancelledNotificationParam::new(Some(call.id.clone()), None);
        tokio::select! {
            result = call.await_response() => Ok(json!(result.map_err(convert)?)),
            () = cancelled => {
                // This waits for the write, which a stalled server can hold up past the deadline.
                timeout_at(deadline, self.peer.notify_cancelled(cancellation)).await.ok();
                Err(Error::Cancelled)
            }
        }
    }

    /// The handler's answers to the `questions` of a result that requires input.
    async fn answer(&self, questions: &Value) -> Result<Value, Error> {
        let service = self.service.read().await;
        let handler = service.as_ref().ok_or_else(closed)?.service();
        let mut answers = Value::Null;
        for (key, question) in questions.as_object().into_iter().flatten() {
            let question = from_value(question.clone()).map_err(Error::failed)?;
            let context = RequestContext::new(RequestId::String(key[..].into()), self.peer.clone());
            let answer = handler.handle_request(question, context).await;
            answers[key] = json!(answer.map_err(Error::failed)?);
        }
        if answers.is_null() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(answers)
    }
}

impl<S: Service<RoleClient>> Driver for Client<S> {
    /// Runs the rounds of a multi round-trip request here, because rmcp's `call_tool` can be
    /// neither timed out nor cancelled.
    async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
        let DriverRequest { method, params, timeout, takes, mut cancelled, .. } = request;
        let deadline = Instant::now() + timeout.unwrap_or(takes + TIMEOUT);
        let (mut next, mut is_closing) = (params.clone(), self.is_closing.subscribe());
        loop {
            let request = json!({"method": method, "params": next});
            let result = self.round(request, deadline, &mut cancelled).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let answers = tokio::select! {
                answers = self.answer(&result["inputRequests"]) => answers?,
                () = &mut cancelled => return Err(Error::Cancelled),
                () = sleep_until(deadline) => return Err(Error::TimedOut),
                _ = is_closing.wait_for(|is_closing| *is_closing) => return Err(closed()),
            };
            next = params.clone();
            let state = result["requestState"].clone();
            for (name, value) in [("inputResponses", answers), ("requestState", state)] {
                if !value.is_null() {
                    next[name] = value;
                }
            }
        }
    }

    async fn close(&self) -> Result<(), Error> {
        self.is_closing.send_replace(true);
        let Some(service) = self.service.write().await.take() else { return Ok(()) };
        service.cancel().await.map(drop).map_err(Error::failed)
    }
}

impl<S: Service<RoleClient>> std::fmt::Debug for Client<S> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}

fn closed() -> Error {
    Error::failed("the client was closed")
}

fn convert(error: ServiceError) -> Error {
    match error {
        ServiceError::Timeout { .. } => Error::TimedOut,
        ServiceError::Cancelled { .. } => Error::Cancelled,
        error => Error::failed(error),
    }
}
