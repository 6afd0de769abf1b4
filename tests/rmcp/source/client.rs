//! An ordinary rmcp client, and the few lines that let the harness drive it.

use std::cell::Cell;
use std::time::Duration;

use rmcp::model::{
    CancelledNotificationParam, CreateMessageRequestParams, CreateMessageResult,
    ElicitRequestParams, ElicitResult, InitializeRequestParams, ProtocolVersion, ServerResult,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError};
use serde_json::{Value, from_value, json};
use sim_mcp::Revision;
use sim_mcp::harness::{Cancelled, Driver, DriverRequest, Error, Upstream};
use tokio::time::{Instant, sleep, timeout_at};

/// How long the user takes to fill in a form.
const THINKING: Duration = Duration::from_millis(50);

pub(crate) struct Handler;

impl ClientHandler for Handler {
    fn get_info(&self) -> InitializeRequestParams {
        let mut info = InitializeRequestParams::default();
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info.capabilities.sampling = Some(Default::default());
        info.capabilities.elicitation = Some(Default::default());
        info
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        Ok(from_value(answer("sampling/createMessage")).expect("it is a sampling result"))
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        context.ct.run_until_cancelled(sleep(THINKING)).await;
        Ok(from_value(answer("elicitation/create")).expect("it is an elicitation result"))
    }
}

pub(crate) fn answer(method: &str) -> Value {
    match method {
        "elicitation/create" => json!({"action": "accept", "content": {"answer": "yes"}}),
        _ => {
            json!({"role": "assistant", "model": "echo", "content": {"type": "text", "text": "hi"}})
        }
    }
}

pub(crate) struct Client {
    peer: Peer<RoleClient>,
    service: Cell<Option<RunningService<RoleClient, Handler>>>,
}

impl Client {
    pub(crate) async fn connect(upstream: Upstream) -> Result<Client, Error> {
        let lifecycle = match upstream.revision() {
            Some(Revision::V2026_07_28) => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
            _ => ClientLifecycleMode::Initialize,
        };
        let service = if let Some(url) = upstream.url() {
            let transport = StreamableHttpClientTransport::from_uri(url);
            Handler.serve_with_lifecycle(transport, lifecycle).await
        } else {
            let command = tokio::process::Command::new(upstream.to_string());
            let transport = TokioChildProcess::new(command).map_err(Error::failed)?;
            Handler.serve_with_lifecycle(transport, lifecycle).await
        };
        let service = service.map_err(Error::failed)?;
        Ok(Client { peer: service.peer().clone(), service: Cell::new(Some(service)) })
    }

    async fn round(
        &self,
        request: Value,
        timeout: Option<Duration>,
        cancelled: &mut Cancelled,
    ) -> Result<ServerResult, Error> {
        let request = from_value(request).map_err(Error::failed)?;
        let options = timeout.map(PeerRequestOptions::with_timeout).unwrap_or_default();
        let handle = self.peer.send_cancellable_request(request, options).await.map_err(convert)?;
        let cancellation = CancelledNotificationParam::new(Some(handle.id.clone()), None);
        let start = Instant::now();
        tokio::select! {
            result = handle.await_response() => result.map_err(convert),
            () = cancelled => {
                // This waits for the write, which a full pipe can hold up past the deadline.
                let notified = self.peer.notify_cancelled(cancellation);
                match timeout {
                    Some(limit) => timeout_at(start + limit, notified).await.unwrap_or(Ok(())),
                    None => notified.await,
                }
                .map_err(convert)?;
                Err(Error::Cancelled)
            }
        }
    }
}

impl Driver for Client {
    /// rmcp's `call_tool` makes the rounds itself, but can be neither timed nor cancelled.
    async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
        let DriverRequest { method, mut params, timeout, mut cancelled, .. } = request;
        let start = Instant::now();
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let request = json!({"method": method, "params": params});
            let result = json!(self.round(request, left, &mut cancelled).await?);
            let Some(questions) = result["inputRequests"].as_object() else { return Ok(result) };
            for (key, question) in questions {
                params["inputResponses"][key] = answer(question["method"].as_str().unwrap_or(""));
            }
            if let Some(state) = result.get("requestState") {
                params["requestState"] = state.clone();
            }
        }
    }

    async fn close(&self) -> Result<(), Error> {
        let service = self.service.take().ok_or_else(|| Error::failed("closed twice"))?;
        service.cancel().await.map(drop).map_err(Error::failed)
    }
}

fn convert(error: ServiceError) -> Error {
    match error {
        ServiceError::Timeout { .. } => Error::TimedOut,
        ServiceError::Cancelled { .. } => Error::Cancelled,
        error => Error::failed(error),
    }
}
