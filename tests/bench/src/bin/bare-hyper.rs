//! The HTTP exchanges of a passing run of the race, through a relay, on bare hyper over in-memory
//! pipes. Nothing parses JSON.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

type Body = BoxBody<Bytes, hyper::Error>;

/// The method, and the sizes of the request's and the response's body, by connection.
const EXCHANGES: [&[(&str, usize, usize)]; 3] = [
    &[
        ("POST", 230, 330),
        ("POST", 54, 0),
        ("POST", 120, 160),
        ("POST", 120, 160),
        ("DELETE", 0, 0),
    ],
    &[("GET", 0, 220)],
    &[("POST", 150, 0)],
];

fn body(size: usize) -> Body {
    Full::new(Bytes::from(vec![b' '; size])).map_err(|never: Infallible| match never {}).boxed()
}

async fn connect<F>(handler: impl Fn(Request<Incoming>) -> F + Send + 'static) -> SendRequest<Body>
where
    F: Future<Output = hyper::Result<Response<Body>>> + Send + 'static,
{
    let (near, far) = tokio::io::duplex(64 << 10);
    let server = hyper::server::conn::http1::Builder::new();
    tokio::spawn(server.serve_connection(TokioIo::new(far), service_fn(handler)));
    let (sender, connection) = handshake(TokioIo::new(near)).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<Body>> {
    let size = request.uri().query().unwrap().parse().unwrap();
    request.into_body().collect().await?;
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(response.header("mcp-session-id", "0123456789abcdef").body(body(size)).unwrap())
}

async fn exchange_through_relay(exchanges: &[(&str, usize, usize)]) {
    let idle = Arc::new(Mutex::new(Some(connect(answer).await)));
    let relay = move |request: Request<Incoming>| {
        let idle = idle.clone();
        async move {
            let mut upstream = idle.lock().unwrap().take().unwrap();
            upstream.ready().await?;
            let response = upstream.send_request(request.map(BodyExt::boxed)).await?;
            *idle.lock().unwrap() = Some(upstream);
            Ok(response.map(BodyExt::boxed))
        }
    };
    let mut client = connect(relay).await;
    for (method, sent, received) in exchanges {
        let request = (Request::builder().method(*method).uri(format!("/mcp?{received}")))
            .header("host", "proxy:8000")
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("mcp-protocol-version", "2025-11-25")
            .header("mcp-session-id", "0123456789abcdef");
        client.ready().await.unwrap();
        let response = client.send_request(request.body(body(*sent)).unwrap()).await.unwrap();
        assert_eq!(response.collect().await.unwrap().to_bytes().len(), *received);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for _ in 0..sim_bench::job().2 {
        for exchanges in EXCHANGES {
            exchange_through_relay(exchanges).await;
        }
    }
}
