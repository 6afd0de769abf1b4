//! An HTTP front for a stdio server.
//!
//! A stdio session has one client: its revision, capabilities, log level and subscriptions are
//! that client's, and its requests name no other. So each session gets a process of its own.
//! Stateless requests have no such context, and share one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use futures::channel::mpsc::{self, UnboundedReceiver};
use futures::{Stream, StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::Value;
use sim_core::Rng;
use sim_net::process::Command;

use super::backend::{Backend, Clients, OpenRequest, asks_for_logs};
use super::{admission, refuse, transparent};
use crate::client::Error;
use crate::codec::sse;
use crate::http::body::Body;
use crate::http::headers::SESSION;
use crate::http::serve::{event_stream, json, respond};
use crate::message::{self, Message, Payload, RpcError};

type Response = http::Response<Body>;
/// The error is a refusal by the bridge itself.
pub(super) type Answer<T = Response> = Result<T, Box<Response>>;

pub(super) struct Bridge {
    command: Command,
    /// By session id, or on HTTP+SSE by the target of the session's POSTs.
    sessions: RefCell<BTreeMap<String, Rc<Backend>>>,
    shared: RefCell<Option<Rc<Backend>>>,
    /// The input schemas of the tools listed so far, to check mirrored headers against.
    schemas: RefCell<BTreeMap<String, Value>>,
}

impl Bridge {
    pub(super) fn new(command: Command) -> Self {
        let (sessions, shared, schemas) = Default::default();
        Self { command, sessions, shared, schemas }
    }

    pub(super) async fn answer(self: Rc<Self>, request: Request<Incoming>) -> Response {
        self.dispatch(request).await.unwrap_or_else(|refusal| *refusal)
    }

    async fn dispatch(self: Rc<Self>, request: Request<Incoming>) -> Answer {
        let (head, content) = request.into_parts();
        let content = transparent::read(content).await?;
        admission::check_origin(&head)?;
        match (head.uri.path(), &head.method) {
            ("/mcp", &Method::POST) => self.post(&head, admission::parse(&head, &content)?).await,
            ("/mcp", &Method::GET) => {
                let (outlet, messages) = mpsc::unbounded();
                self.find(admission::session_id(&head)?)?.attach(outlet);
                Ok(event_stream(Body::stream(events(messages))))
            }
            ("/mcp", &Method::DELETE) => {
                let id = admission::session_id(&head)?;
                self.find(id)?;
                self.end(id);
                Ok(respond(StatusCode::NO_CONTENT, Body::empty()))
            }
            ("/sse", &Method::GET) => Ok(self.open_event_source()),
            ("/messages", &Method::POST) => {
                let backend = self.find(&head.uri.to_string())?;
                let outlet = backend.standalone().ok_or_else(unknown_session)?;
                let messages = admission::parse(&head, &content)?.into_messages();
                messages.into_iter().for_each(|message| backend.forward(message, &outlet));
                Ok(accepted())
            }
            ("/mcp" | "/sse" | "/messages", method) => {
                Ok(refuse(StatusCode::METHOD_NOT_ALLOWED, format!("{method} cannot be used here")))
            }
            (path, _) => Ok(refuse(StatusCode::NOT_FOUND, format!("nothing is at {path}"))),
        }
    }

    fn find(&self, key: &str) -> Answer<Rc<Backend>> {
        let backend = self.sessions.borrow().get(key).cloned();
        backend.filter(|backend| !backend.is_stopped()).ok_or_else(|| {
            self.end(key);
            unknown_session()
        })
    }

    fn end(&self, key: &str) {
        if let Some(backend) = self.sessions.borrow_mut().remove(key) {
            backend.stop(&Error::SessionExpired);
        }
    }

    async fn post(&self, head: &Parts, payload: Payload) -> Answer {
        let is_stateless = admission::is_stateless(head, &payload);
        match payload {
            Payload::Single(Message::Request(request)) if is_stateless => {
                self.post_stateless(head, request).await
            }
            // Nobody could tell whose request a notification is about.
            Payload::Single(Message::Notification(_)) if is_stateless => Ok(accepted()),
            Payload::Single(Message::Request(request))
                if request.method == "initialize" && !head.headers.contains_key(SESSION) =>
            {
                Ok(self.initialize(request).await)
            }
            payload => {
                let backend = self.find(admission::session_id(head)?)?;
                let (outlet, messages) = mpsc::unbounded();
                let is_request = |message: &Message| matches!(message, Message::Request(_));
                let has_requests = payload.messages().iter().any(is_request);
                for message in payload.into_messages() {
                    backend.forward(message, &outlet);
                }
                Ok(if has_requests {
                    event_stream(Body::stream(events(messages)))
                } else {
                    accepted()
                })
            }
        }
    }

    async fn initialize(&self, request: message::Request) -> Response {
        let backend = Backend::start(&self.command, Clients::Session);
        let (outlet, mut messages) = mpsc::unbounded();
        backend.request(request, outlet);
        let first = messages.next().await;
        if first.as_ref().and_then(error_code).is_some() {
            return json(StatusCode::OK, &first);
        }
        let id = new_session_id();
        let mut response = reply(first, messages);
        let value = HeaderValue::try_from(&id).expect("hexadecimal digits are a valid value");
        response.headers_mut().insert(SESSION, value);
        self.sessions.borrow_mut().insert(id, backend);
        response
    }

    async fn post_stateless(&self, head: &Parts, request: message::Request) -> Answer {
        admission::check_mirror(head, &request, &self.schemas.borrow())?;
        let lists_tools = request.method == "tools/list";
        let backend = self.backend_for(&request.params);
        let (outlet, mut messages) = mpsc::unbounded();
        let open = OpenRequest(backend.clone(), backend.request(request, outlet));
        let first = messages.next().await;
        if let Some(Message::Response(message::Response { result: Ok(result), .. })) = &first
            && lists_tools
        {
            let tools = result["tools"].as_array().into_iter().flatten();
            let schema =
                |tool: &Value| Some((tool["name"].as_str()?.into(), tool["inputSchema"].clone()));
            self.schemas.borrow_mut().extend(tools.filter_map(schema));
        }
        let status = match first.as_ref().and_then(error_code) {
            Some(RpcError::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        let mut response = reply(first, messages).map(|body| body.on_drop(move || drop(open)));
        *response.status_mut() = status;
        Ok(response)
    }

    /// The shared process, or one for this request alone if their logs could not be told apart.
    fn backend_for(&self, params: &Value) -> Rc<Backend> {
        let start = || Backend::start(&self.command, Clients::Stateless);
        let mut shared = self.shared.borrow_mut();
        shared.take_if(|backend| backend.is_stopped());
        let shared = shared.get_or_insert_with(start);
        if asks_for_logs(params) && shared.has_log_owner() { start() } else { shared.clone() }
    }

    fn open_event_source(self: Rc<Self>) -> Response {
        let target = format!("/messages?session={}", new_session_id());
        let backend = Backend::start(&self.command, Clients::Session);
        let (outlet, messages) = mpsc::unbounded();
        backend.attach(outlet);
        self.sessions.borrow_mut().insert(target.clone(), backend);
        let endpoint =
            sse::Event { name: Some("endpoint".into()), ..sse::Event::message(&*target) };
        let body = Body::stream(stream::iter([Ok(endpoint.encode())]).chain(events(messages)));
        event_stream(body.on_drop(move || self.end(&target)))
    }
}

/// Plain JSON if the response is all that there is to say, and otherwise a stream.
fn reply(first: Option<Message>, rest: UnboundedReceiver<Message>) -> Response {
    match first {
        Some(response @ Message::Response(_)) => json(StatusCode::OK, &response),
        first => event_stream(Body::stream(events(stream::iter(first).chain(rest)))),
    }
}

fn events(messages: impl Stream<Item = Message>) -> impl Stream<Item = std::io::Result<Bytes>> {
    messages.map(|message| Ok(sse::Event::message(message.to_json()).encode()))
}

fn error_code(message: &Message) -> Option<i64> {
    match message {
        Message::Response(response) => response.result.as_ref().err().map(|error| error.code),
        _ => None,
    }
}

fn new_session_id() -> String {
    let mut random = Rng::new("session id");
    format!("{:016x}{:016x}", random.next_u64(), random.next_u64())
}

fn accepted() -> Response {
    respond(StatusCode::ACCEPTED, Body::empty())
}

fn unknown_session() -> Box<Response> {
    refuse(StatusCode::NOT_FOUND, "the session is unknown or has ended").into()
}
