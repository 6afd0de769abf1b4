//! The accept loop of an HTTP/1.1 server, and the responses that MCP servers have in common.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, select_biased};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use serde::Serialize;
use sim_net::TcpListener;
use sim_net::hyper::Io;

use super::body::Body;

/// The most bytes that the head of a request may take.
const HEAD_LIMIT: usize = 256 << 10;

/// Answers requests for ever. Dropping the future closes every connection.
///
/// When a client disconnects, the future of its request is dropped, or the body of its response.
pub(crate) async fn serve<F>(
    listener: TcpListener,
    handler: impl Fn(Request<Incoming>) -> F + 'static,
) -> io::Result<()>
where
    F: Future<Output = Response<Body>> + 'static,
{
    let handler = Rc::new(handler);
    let mut connections = FuturesUnordered::new();
    loop {
        let mut accept = pin!(listener.accept().fuse());
        let (stream, _) = loop {
            select_biased! {
                accepted = accept => break accepted,
                _ = connections.select_next_some() => {}
            }
        };
        let handler = handler.clone();
        let service = service_fn(move |request| handler(request).map(Ok::<_, Infallible>));
        // The `Date` header would read the real clock.
        let connection = http1::Builder::new()
            .auto_date_header(false)
            .max_buf_size(HEAD_LIMIT)
            .serve_connection(Io::new(stream), service);
        // An error ends this connection alone, and its client sees that.
        let task = sim_core::spawn(connection.map(drop));
        connections.push(task.named("HTTP connection").abort_on_drop());
    }
}

pub(crate) fn respond(status: StatusCode, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
}

pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Response<Body> {
    let text = serde_json::to_string(value).expect("JSON values always serialise");
    let mut response = respond(status, text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(crate) fn event_stream(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
