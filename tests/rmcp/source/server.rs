//! An ordinary rmcp server with the stock tools. Nothing here knows of the simulator.

use std::time::Duration;

use rmcp::handler::server::tool::InputResponses;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult, ProgressNotificationParam,
    ProtocolVersion,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, stdio};
use rmcp::{RoleServer, ServiceError, ServiceExt, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, from_value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::Fallible;

type Context = RequestContext<RoleServer>;

/// rmcp waits for an answer for ever, unless it is told otherwise.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Arguments {
    nonce: String,
    milliseconds: Option<u64>,
    steps: Option<u32>,
    bytes: Option<usize>,
}

impl Arguments {
    fn time(&self) -> Duration {
        Duration::from_millis(self.milliseconds.unwrap_or_default())
    }
}

pub(crate) struct Server;

#[tool_router(server_handler)]
impl Server {
    /// Answers with the nonce.
    #[tool]
    async fn echo(&self, Parameters(call): Parameters<Arguments>) -> String {
        call.nonce
    }

    /// Takes its time, with progress.
    #[tool]
    async fn slow(&self, Parameters(call): Parameters<Arguments>, context: Context) -> String {
        context.ct.run_until_cancelled(steps(&context, 10, call.time() / 10)).await;
        call.nonce
    }

    /// Takes its time, in silence.
    #[tool]
    async fn silent(&self, Parameters(call): Parameters<Arguments>, context: Context) -> String {
        context.ct.run_until_cancelled(sleep(call.time())).await;
        call.nonce
    }

    /// Reports steps of progress.
    #[tool]
    async fn progress(&self, Parameters(call): Parameters<Arguments>, context: Context) -> String {
        let work = steps(&context, call.steps.unwrap_or_default(), Duration::from_millis(10));
        context.ct.run_until_cancelled(work).await;
        call.nonce
    }

    /// Gives a large answer.
    #[tool]
    async fn large(&self, Parameters(call): Parameters<Arguments>) -> String {
        format!("{} {}", call.nonce, "x".repeat(call.bytes.unwrap_or_default()))
    }

    /// Asks the client to sample.
    #[tool]
    async fn sampling(
        &self,
        Parameters(call): Parameters<Arguments>,
        answers: InputResponses,
        context: Context,
    ) -> CallToolResponse {
        let message = json!({"role": "user", "content": {"type": "text", "text": call.nonce}});
        let params = json!({"messages": [message], "maxTokens": 10});
        ask(json!({"method": "sampling/createMessage", "params": params}), call, answers, context)
            .await
    }

    /// Asks the user a question.
    #[tool]
    async fn elicitation(
        &self,
        Parameters(call): Parameters<Arguments>,
        answers: InputResponses,
        context: Context,
    ) -> CallToolResponse {
        let schema = json!({"type": "object", "properties": {"answer": {"type": "string"}}});
        let params = json!({"mode": "form", "message": call.nonce, "requestedSchema": schema});
        ask(json!({"method": "elicitation/create", "params": params}), call, answers, context).await
    }
}

async fn steps(context: &Context, count: u32, pause: Duration) {
    for step in 1..=count {
        sleep(pause).await;
        if let Some(token) = context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, step.into());
            context.peer.notify_progress(progress).await.ok();
        }
    }
}

/// Asks within the call, or under 2026-07-28 by sending the client away for another round.
async fn ask(
    question: Value,
    call: Arguments,
    InputResponses(answers): InputResponses,
    context: Context,
) -> CallToolResponse {
    let outcome = if context.protocol_version() != Some(ProtocolVersion::V_2026_07_28) {
        let limit = call.milliseconds.map_or(PATIENCE, Duration::from_millis);
        match request(question, limit, &context).await {
            Err(ServiceError::Timeout { .. }) if call.milliseconds.is_some() => Ok(()),
            outcome => outcome,
        }
    } else if answers.is_some() {
        Ok(())
    } else {
        let questions = from_value(json!({"question": question})).expect("it is a request");
        return InputRequiredResult::from_input_requests(questions).into();
    };
    match outcome {
        Ok(()) => CallToolResult::success(vec![ContentBlock::text(call.nonce)]).into(),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
    }
}

async fn request(question: Value, limit: Duration, context: &Context) -> Result<(), ServiceError> {
    let question = from_value(question).expect("it is a request");
    let options = PeerRequestOptions::with_timeout(limit);
    let handle = context.peer.send_cancellable_request(question, options).await?;
    handle.await_response().await.map(drop)
}

pub(crate) fn router(sessions: LocalSessionManager) -> axum::Router {
    let hosts = ["server", "127.0.0.1"];
    let config = StreamableHttpServerConfig::default().with_allowed_hosts(hosts);
    let service = StreamableHttpService::new(|| Ok(Server), sessions.into(), config);
    axum::Router::new().route_service("/mcp", service)
}

pub(crate) async fn over_http() -> std::io::Result<()> {
    axum::serve(TcpListener::bind("0.0.0.0:8000").await?, router(Default::default())).await
}

pub(crate) async fn over_stdio() -> Fallible {
    Server.serve(stdio()).await?.waiting().await?;
    Ok(())
}
