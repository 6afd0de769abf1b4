//! The defects of 3.16.0 without the simulator: plain tokio, the real clock, sockets on loopback.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{Next, from_fn};
use futures::StreamExt;
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Barrier, mpsc};

use crate::client::{Handler, answer};
use crate::{Fallible, server};

const SESSION: &str = "mcp-session-id";

/// Returns the URL.
async fn listen(router: axum::Router) -> Fallible<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn transport(url: &str) -> StreamableHttpClientTransport<reqwest::Client> {
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    StreamableHttpClientTransport::with_client(http(), config)
}

fn post(url: &str, message: Value) -> reqwest::RequestBuilder {
    let request = http().post(url).header("accept", "application/json, text/event-stream");
    request.header("content-type", "application/json").body(message.to_string())
}

fn call(tool: &'static str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments).unwrap())
}

async fn first_event_id(mut stream: reqwest::Response) -> Fallible<String> {
    let event = String::from_utf8(stream.chunk().await?.ok_or("no event")?.into())?;
    Ok(event.lines().find_map(|line| line.strip_prefix("id:")).ok_or("no id")?.trim().into())
}

/// Opens a session, and returns its key and the id of its first event.
async fn handshake(url: &str) -> Fallible<(HeaderValue, String)> {
    let info = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let stream = post(url, initialize).send().await?;
    Ok((stream.headers()[SESSION].clone(), first_event_id(stream).await?))
}

fn get(url: &str, session: &HeaderValue) -> reqwest::RequestBuilder {
    http().get(url).header("accept", "text/event-stream").header(SESSION, session)
}

#[tokio::test]
async fn two_streams_of_a_session_share_an_event_id() -> Fallible {
    let url = listen(server::router(Default::default())).await?;
    let (session, id) = handshake(&url).await?;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    post(&url, initialized).header(SESSION, &session).send().await?;
    assert_eq!(first_event_id(get(&url, &session).send().await?).await?, id);
    Ok(())
}

#[tokio::test]
async fn a_resumed_handshake_gets_no_result() -> Fallible {
    let url = listen(server::router(Default::default())).await?;
    let (session, id) = handshake(&url).await?;
    let resumed = get(&url, &session).header("last-event-id", id).send().await?;
    assert_eq!(resumed.status(), StatusCode::OK);
    // Only the end of the session ends that stream.
    http().delete(&url).header(SESSION, session).send().await?;
    assert!(!resumed.text().await?.contains("result"));
    Ok(())
}

/// Opens a session and its standalone stream, and calls `sampling` as far as the question.
async fn be_asked(url: &str, arguments: Value) -> Fallible<(HeaderValue, [reqwest::Response; 2])> {
    let (session, _) = handshake(url).await?;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    post(url, initialized).header(SESSION, &session).send().await?;
    let standalone = get(url, &session).send().await?;
    let params = call("sampling", arguments);
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let mut own = post(url, request).header(SESSION, &session).send().await?;
    next_with(&mut own, "sampling/createMessage").await?;
    Ok((session, [standalone, own]))
}

async fn next_with(stream: &mut reqwest::Response, text: &str) -> Fallible<String> {
    loop {
        let event = String::from_utf8(stream.chunk().await?.ok_or("the stream has ended")?.into())?;
        if event.contains(text) {
            return Ok(event);
        }
    }
}

fn cancel_of_the_call() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
}

#[tokio::test]
async fn a_question_outlives_its_cancelled_call() -> Fallible {
    let url = listen(server::router(Default::default())).await?;
    let arguments = json!({"nonce": "n", "milliseconds": 2000});
    let (session, [mut standalone, _own]) = be_asked(&url, arguments).await?;
    post(&url, cancel_of_the_call()).header(SESSION, session).send().await?;
    assert!(next_with(&mut standalone, "cancelled").await?.contains("request timeout"));
    Ok(())
}

/// The cancel must come after the tool has finished and before its result is routed, so each try
/// holds it back for one more turn of the runtime.
#[tokio::test]
async fn a_result_that_meets_its_cancel_takes_the_standalone_stream() -> Fallible {
    let both = Arc::new(Barrier::new(2));
    let release_together = from_fn(move |request: Request, next: Next| {
        let both = both.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            if let Some(turns) = head.headers.get("turns") {
                both.wait().await;
                for _ in 0..turns.to_str().unwrap().parse().unwrap() {
                    // Unlike `yield_now`, this does not wait until all other tasks are idle.
                    poll_fn(|context| Poll::Ready(context.waker().clone())).await.wake();
                    futures::pending!();
                }
            }
            next.run(Request::from_parts(head, body.into())).await
        }
    });
    let url = listen(server::router(Default::default()).layer(release_together)).await?;
    for turns in (0..10).cycle().take(200) {
        let (session, [standalone, _own]) = be_asked(&url, json!({"nonce": "n"})).await?;
        let send = |message, turns: u32| {
            post(&url, message).header(SESSION, &session).header("turns", turns).send()
        };
        let answer = json!({"jsonrpc": "2.0", "id": 0, "result": answer("sampling/createMessage")});
        tokio::try_join!(send(answer, 0), send(cancel_of_the_call(), turns))?;
        http().delete(&url).header(SESSION, &session).send().await?;
        if standalone.text().await?.contains(r#""id":1,"result""#) {
            return Ok(());
        }
    }
    Err("no result took the standalone stream".into())
}

/// The 60 s of the replay cache and the 3 s between polls are shortened.
#[tokio::test]
async fn an_expired_stream_is_polled_for_ever() -> Fallible {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.completed_cache_ttl = Duration::from_millis(1);
    sessions.session_config.sse_retry = Some(Duration::from_millis(300));
    let (polled, mut polls) = mpsc::unbounded_channel();
    let cut_calls = from_fn(move |request: Request, next: Next| {
        let polled = polled.clone();
        let is_call = request.method() == Method::POST;
        let is_call = is_call && request.headers().contains_key(SESSION);
        let is_poll = request.headers().contains_key("last-event-id");
        async move {
            let response = next.run(request).await;
            if is_poll {
                polled.send(response.status()).ok();
            }
            let events = if is_call { 1 } else { usize::MAX };
            response.map(|body| Body::from_stream(body.into_data_stream().take(events)))
        }
    });
    let url = listen(server::router(sessions).layer(cut_calls)).await?;
    let client = Handler.serve(transport(&url)).await?;

    let polling = async {
        for _ in 0..5 {
            assert_eq!(polls.recv().await, Some(StatusCode::OK));
        }
    };
    tokio::select! {
        result = client.call_tool(call("echo", json!({"nonce": "n"}))) => panic!("{result:?}"),
        () = polling => Ok(()),
    }
}

#[tokio::test]
async fn a_stateless_request_whose_stream_is_cut_is_not_sent_again() -> Fallible {
    let (called, calls) = mpsc::unbounded_channel();
    let cut_calls = from_fn(move |request: Request, next: Next| {
        let is_call = request.headers().get("mcp-method").is_some_and(|it| it == "tools/call");
        if is_call {
            called.send(()).ok();
        }
        async move {
            let response = next.run(request).await;
            if is_call { response.map(|_| Body::empty()) } else { response }
        }
    });
    let url = listen(server::router(Default::default()).layer(cut_calls)).await?;
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions };
    let client = Handler.serve_with_lifecycle(transport(&url), lifecycle).await?;
    client.call_tool(call("echo", json!({"nonce": "n"}))).await.unwrap_err();
    assert_eq!(calls.len(), 1);
    Ok(())
}
