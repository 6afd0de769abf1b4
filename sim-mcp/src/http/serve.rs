//! The accept loop of an HTTP/1.1 server, and the responses that MCP servers have in common.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, ready};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, select_biased};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use serde::Serialize;
use sim_net::hyper::Io;
use sim_net::{TcpListener, TcpStream};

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
        let task = sim_core::spawn(serve_connection(stream, handler.clone()));
        connections.push(task.named("HTTP connection").abort_on_drop());
    }
}

async fn serve_connection<F>(stream: TcpStream, handler: Rc<impl Fn(Request<Incoming>) -> F>)
where
    F: Future<Output = Response<Body>>,
{
    let answering = RefCell::new(None);
    let service = service_fn(|request| {
        answering.replace(Some(Box::pin(handler(request))));
        poll_fn(|context| {
            let mut answering = answering.borrow_mut();
            let answer = answering.as_mut().expect("one request is answered at a time");
            let response = ready!(answer.as_mut().poll(context));
            *answering = None;
            Poll::Ready(Ok::<_, Infallible>(response))
        })
    });
    // The `Date` header would read the real clock.
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .max_buf_size(HEAD_LIMIT)
        .serve_connection(Io::new(stream), service);
    // An error ends this connection alone, and its client sees that.
    let _ = connection.await;
    // hyper stops as soon as it sees a disconnect, even if it has just read a whole request. The
    // request was still delivered, so poll its handler once.
    drop(answering.take().and_then(FutureExt::now_or_never));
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
