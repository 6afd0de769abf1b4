//! Ordinary programs. Nothing here knows of the simulator.

// Sampling is deprecated in the newest revision, but not in the one that these programs speak.
#![allow(deprecated)]

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, CreateMessageRequestParams, CreateMessageResult,
    ProgressNotificationParam, RequestMetaObject, SamplingMessage,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, RoleServer, tool, tool_router};
use tokio::net::TcpListener;

use crate::Fallible;

pub(crate) struct Server;

#[tool_router(server_handler)]
impl Server {
    /// Reports progress for a while, then asks the client to sample.
    #[tool]
    async fn work(
        &self,
        meta: RequestMetaObject,
        peer: Peer<RoleServer>,
    ) -> Result<String, String> {
        let token = meta.get_progress_token().ok_or("no progress token")?;
        for step in 0..3 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let progress = ProgressNotificationParam::new(token.clone(), step.into());
            peer.notify_progress(progress).await.map_err(|error| error.to_string())?;
        }
        let question = CreateMessageRequestParams::new(vec![SamplingMessage::user_text("hi")], 10);
        let answer = peer.create_message(question).await.map_err(|error| error.to_string())?;
        Ok(format!("sampled by {}", answer.model))
    }
}

pub(crate) async fn http_server() -> std::io::Result<()> {
    let config = StreamableHttpServerConfig::default().with_allowed_hosts(["server:8000"]);
    let service = StreamableHttpService::<_, LocalSessionManager>::new(
        || Ok(Server),
        Default::default(),
        config,
    );
    let router = axum::Router::new().route_service("/mcp", service);
    axum::serve(TcpListener::bind("0.0.0.0:8000").await?, router).await
}

/// Passes each request on to the server, and streams the response back.
pub(crate) async fn gateway() -> Fallible {
    let upstream = reqwest::Client::builder().no_proxy().build()?;
    let router = axum::Router::new().route("/mcp", any(forward)).with_state(upstream);
    Ok(axum::serve(TcpListener::bind("0.0.0.0:8000").await?, router).await?)
}

async fn forward(
    State(upstream): State<reqwest::Client>,
    method: Method,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    headers.remove(header::HOST);
    let request = upstream.request(method, "http://server:8000/mcp").headers(headers).body(body);
    let Ok(response) = request.send().await else { return StatusCode::BAD_GATEWAY.into_response() };
    let (status, mut headers) = (response.status(), response.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    (status, headers, Body::from_stream(response.bytes_stream())).into_response()
}

pub(crate) struct Client;

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.sampling = Some(Default::default());
        config
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        Ok(CreateMessageResult::new(SamplingMessage::assistant_text("hello"), "echo".into()))
    }
}

/// The text that `tool` returns.
pub(crate) async fn call(peer: &Peer<RoleClient>, tool: &'static str) -> Fallible<String> {
    let result = peer.call_tool(CallToolRequestParams::new(tool)).await?;
    Ok(result.content.first().and_then(|content| content.as_text()).ok_or("no text")?.text.clone())
}
