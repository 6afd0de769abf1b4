//! The server over HTTP: which transport and era a request belongs to.

mod admission;
mod event_source;
mod rejection;
mod sessions;
mod stateless;
mod stream;
mod streams;
mod style;
mod table;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use http::header::ALLOW;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use sim_net::TcpListener;

use super::instance::Instance;
use crate::http::body::{self, Body, ReadError};
use crate::http::headers::{SESSION, VERSION};
use crate::http::serve::json;
use crate::message::{Malformed, Message, Payload, RpcError};
use crate::{Revision, Transport};
use streams::Streams;
use table::Table;

pub(super) use stream::Stream;

type Response = http::Response<Body>;

/// Why a request is turned away.
struct Refusal {
    status: StatusCode,
    reason: Malformed,
}

impl Refusal {
    fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: Malformed::new(reason) }
    }

    fn bad_request(reason: impl Into<Malformed>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, reason: reason.into() }
    }

    fn unknown_session() -> Self {
        Self::new(StatusCode::NOT_FOUND, "the session is unknown or has ended")
    }

    fn into_response(self) -> Response {
        json(self.status, &self.reason.into_response())
    }
}

struct Endpoint {
    instance: Rc<Instance>,
    /// The sessions of Streamable HTTP.
    sessions: Table<Streams>,
    /// The sessions of HTTP+SSE.
    event_sources: Table<event_source::Events>,
    /// The id of the session that a [`Rejection`](super::Rejection) ended.
    lost_session: RefCell<Option<String>>,
}

pub(super) async fn serve(instance: Rc<Instance>, listener: TcpListener) -> io::Result<()> {
    let endpoint = Rc::new(Endpoint {
        instance,
        sessions: Table::new(),
        event_sources: Table::new(),
        lost_session: RefCell::default(),
    });
    crate::http::serve::serve(listener, move |request| {
        let endpoint = endpoint.clone();
        async move {
            let (head, body) = request.into_parts();
            let answer = endpoint.answer(&head, body).await;
            let session = header(&head, &SESSION).or_else(|| event_source::session_id(&head));
            endpoint.mark_if_lost(session, answer.unwrap_or_else(Refusal::into_response))
        }
    })
    .await
}

impl Endpoint {
    async fn answer(&self, head: &Parts, body: Incoming) -> Result<Response, Refusal> {
        // Read the body even of a request that will be refused. Closing a socket with unread bytes
        // resets it, and the client could lose the refusal.
        let body = body::read(body).await.map_err(|error| match error {
            ReadError::TooLarge => Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()),
            ReadError::Broken(_) => Refusal::new(StatusCode::BAD_REQUEST, error.to_string()),
        })?;
        let server = &self.instance.server;
        admission::check_origin(server, head)?;
        if let Some(response) = crate::auth::guard::turn_away(head, &body).await {
            return Ok(response);
        }
        let speaks = |transport| server.transport.is_none_or(|only| only == transport);
        let has_sessions = server.newest(false).is_some();
        match (head.uri.path(), &head.method) {
            ("/mcp", method) if speaks(Transport::StreamableHttp) => match *method {
                Method::POST => self.post(head, &body).await,
                Method::GET if has_sessions => self.open_stream(head),
                Method::DELETE if has_sessions => self.delete(head),
                _ => Ok(not_allowed(if has_sessions { "GET, POST, DELETE" } else { "POST" })),
            },
            (path @ ("/sse" | "/messages"), method)
                if speaks(Transport::HttpSse) && has_sessions =>
            {
                match (path, method) {
                    ("/sse", &Method::GET) => self.open_event_source(),
                    ("/sse", _) => Ok(not_allowed("GET")),
                    (_, &Method::POST) => self.post_to_event_source(head, &body),
                    _ => Ok(not_allowed("POST")),
                }
            }
            (path, _) => Err(Refusal::new(StatusCode::NOT_FOUND, format!("nothing is at {path}"))),
        }
    }

    async fn post(&self, head: &Parts, body: &[u8]) -> Result<Response, Refusal> {
        admission::check_accept(head, &["application/json", "text/event-stream"])?;
        let payload = admission::payload(head, body)?;
        if self.is_stateless(head, &payload) {
            if let Some(rejection) = self.reject(payload.messages(), None) {
                return Ok(rejection);
            }
            stateless::post(&self.instance, head, payload).await
        } else {
            self.post_in_session(head, payload).await
        }
    }

    fn is_stateless(&self, head: &Parts, payload: &Payload) -> bool {
        let server = &self.instance.server;
        let request = match payload {
            Payload::Single(Message::Request(request)) => Some(request),
            _ => None,
        };
        let marked = request.is_some_and(|request| super::stateless::applies(server, request));
        let opens = request.is_some_and(|request| request.method == "initialize");
        let named = header(head, &VERSION).and_then(|version| server.spoken(version));
        let named = named.is_some_and(Revision::is_stateless);
        if server.newest(false).is_none() {
            !opens || marked
        } else if head.headers.contains_key(SESSION) {
            marked && named
        } else {
            marked || (named && !opens)
        }
    }
}

/// A header's text. One that is not ASCII reads as empty, and so matches nothing.
fn header<'a>(head: &'a Parts, name: &HeaderName) -> Option<&'a str> {
    head.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn not_allowed(allowed: &'static str) -> Response {
    let error = RpcError::invalid_request(format!("only {allowed} can be used here"));
    let mut response =
        json(StatusCode::METHOD_NOT_ALLOWED, &Malformed::from(error).into_response());
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}
