//! Sends each message in a POST, and reads the response.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{AbortHandle, Abortable, ready};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use sim_core::time::sleep;

use super::events::Events;
use super::web::{WebLink, expect_success};
use super::{Event, Receipt};
use crate::client::Error;
use crate::client::wait::{Flag, until};
use crate::http::headers::{self, EVENT_STREAM, JSON};
use crate::http::pool::Reply;
use crate::message::{Id, Message, Request, Response, RpcError, meta};
use crate::peer::CANCELLED;
use crate::{Revision, Transport};

/// How long to keep reading a stream after its request was answered or cancelled. Reaching the end
/// frees the connection for reuse, and the server may still cancel its own requests on the stream.
const LINGER: Duration = Duration::from_secs(1);

/// A JSON-RPC request that is waiting for its response.
pub(super) struct Exchange {
    id: Id,
    method: String,
    pub(super) is_stateless: bool,
    /// Whether the server may have received the request, and so must be told of a cancel.
    is_sent: Cell<bool>,
    /// Raised when the request has been answered or cancelled, or has failed.
    pub(super) over: Rc<Flag>,
    /// Why the request is being retried or resumed. Reported in place of a timeout.
    pub(super) interruption: RefCell<Option<Error>>,
    task: AbortHandle,
}

impl Exchange {
    pub(super) fn sending(&self) {
        self.is_sent.set(true);
        self.interruption.take();
    }

    /// The server redirected or deferred the request. Fails if it is not to be sent again.
    pub(super) fn turned_away(&self, cause: Error) -> Result<(), Error> {
        self.is_sent.set(false);
        self.interruption.replace(Some(cause.clone()));
        if self.over.is_raised() { Err(cause) } else { Ok(()) }
    }

    /// Records that the server asked for another token. Unlike [`Self::turned_away`] this stores no
    /// interruption, so a call that times out during the renewal reports a plain timeout.
    pub(super) fn challenged(&self) -> Result<(), Error> {
        self.is_sent.set(false);
        if self.over.is_raised() { Err(Error::Closed) } else { Ok(()) }
    }
}

impl WebLink {
    pub(super) fn start_request(self: &Rc<Self>, request: Request) {
        let (task, registration) = AbortHandle::new_pair();
        let exchange = Rc::new(Exchange {
            id: request.id.clone(),
            method: request.method.clone(),
            is_stateless: request.params["_meta"][meta::VERSION].is_string(),
            is_sent: Cell::new(false),
            over: Rc::default(),
            interruption: RefCell::default(),
            task,
        });
        self.exchanges.borrow_mut().insert(request.id.clone(), exchange.clone());
        let turn = self
            .wait_for_handshake((request.method == "initialize").then(|| exchange.over.clone()));
        let link = self.clone();
        let work = async move {
            turn.await;
            let lingered = exchange.over.wait().then(|()| sleep(LINGER));
            let outcome =
                until(lingered, link.post_request(&exchange, Message::Request(request))).await;
            if let Some(Err(error)) = outcome.filter(|_| !exchange.over.is_raised()) {
                link.finish(&exchange.id);
                (link.sink)(Event::Failed(exchange.id.clone(), error));
            }
        };
        self.spawn("POST of a request", Abortable::new(work, registration));
    }

    /// Sends a notification or a response.
    pub(super) fn start_delivery(self: &Rc<Self>, message: Message) -> Receipt {
        if message.method() == Some(CANCELLED) && !self.cancel(&message.params()["requestId"]) {
            return ready(Ok(())).boxed_local();
        }
        let is_initialized = message.method() == Some("notifications/initialized");
        let step = is_initialized.then(Rc::<Flag>::default);
        let turn = self.wait_for_handshake(step.clone().filter(|_| !self.options.pipelines));
        let (link, under_way) = (self.clone(), self.deliveries.borrow().clone());
        let (sender, receipt) = oneshot::channel();
        self.spawn("POST of a notification or a response", async move {
            turn.await;
            if is_initialized {
                link.start_early_standalone_stream().await;
            }
            let outcome = async { expect_success(link.post(message, None).await?).await }.await;
            drop(under_way);
            if let Some(step) = step {
                step.raise();
                match &outcome {
                    Ok(()) => link.start_standalone_stream().await,
                    // A session whose handshake is unfinished is of no use.
                    Err(error) => (link.sink)(Event::Lost(error.clone())),
                }
            }
            sender.send(outcome)
        });
        receipt
            .map(|outcome| outcome.unwrap_or(Err(Error::ended("the session ended"))))
            .boxed_local()
    }

    /// Returns a future that waits for the latest handshake message. If the new message is part of
    /// the handshake too, `step` is its flag, and later messages wait for that.
    fn wait_for_handshake(&self, step: Option<Rc<Flag>>) -> impl Future + use<> {
        let previous = self.handshake.borrow().as_ref().map(|step| step.wait());
        if step.is_some() {
            self.handshake.replace(step);
        }
        futures::future::OptionFuture::from(previous)
    }

    /// Gives up a request, and returns whether the server has to be notified.
    fn cancel(&self, id: &Value) -> bool {
        let Some(exchange) = Id::from_value(id).and_then(|id| self.finish(&id)) else {
            return false;
        };
        let must_notify = exchange.is_sent.get() && !exchange.is_stateless;
        if !must_notify {
            exchange.task.abort();
        }
        must_notify
    }

    fn finish(&self, id: &Id) -> Option<Rc<Exchange>> {
        self.exchanges.borrow_mut().remove(id).inspect(|exchange| exchange.over.raise())
    }

    async fn post(
        &self,
        message: Message,
        exchange: Option<&Exchange>,
    ) -> Result<http::Response<Reply>, Error> {
        let prepare = move |request: &mut http::Request<Bytes>| {
            let headers = request.headers_mut();
            headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON_OR_EVENT_STREAM));
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
            self.mirror(&message, headers);
            *request.body_mut() = message.to_json().into();
        };
        self.fetch(Method::POST, exchange, prepare).await
    }

    /// Adds the headers in which a stateless request must repeat parts of its body.
    pub(super) fn mirror(&self, message: &Message, headers: &mut HeaderMap) {
        let params = message.params();
        let version = params["_meta"][meta::VERSION].as_str();
        let Some((method, version)) = message.method().zip(version) else { return };
        let schemas = self.schemas.borrow();
        let tool = params["name"].as_str().filter(|_| method == "tools/call");
        headers.insert(headers::VERSION, headers::encode(version));
        for (name, text) in headers::mirror(method, params, tool.and_then(|tool| schemas.get(tool)))
        {
            headers.insert(name, headers::encode(&text));
        }
    }

    /// Posts a request and reads the reply. The caller ignores an error if the JSON-RPC response
    /// has been delivered.
    async fn post_request(&self, exchange: &Exchange, request: Message) -> Result<(), Error> {
        let response = self.post(request, Some(exchange)).await?;
        if self.transport == Transport::HttpSse {
            return expect_success(response).await;
        }
        let (head, reply) = response.into_parts();
        if !head.status.is_success() {
            let body = reply.read_to_end().await.unwrap_or_default();
            let error = refusal(exchange, head.status, &body);
            let error = error.ok_or_else(|| Error::status(head.status, &body))?;
            self.deliver(Message::response(exchange.id.clone(), Err(error)));
            return Ok(());
        }
        if let Some(session) = head.headers.get(headers::SESSION)
            && exchange.method == "initialize"
        {
            self.headers.borrow_mut().insert(headers::SESSION, session.clone());
        }
        if headers::has_type(&head.headers, EVENT_STREAM) {
            let response = http::Response::from_parts(head, reply);
            return self.follow(exchange, Events::new(response, self.options.pause.clone())).await;
        }
        self.options.pause.wait().await;
        let body = reply.read_to_end().await.map_err(Error::io)?;
        if headers::has_type(&head.headers, JSON) {
            self.receive(&body)?;
        }
        Err(Error::Protocol(format!("the request got HTTP {} but no response", head.status)))
    }

    /// Passes a message to the link's owner, after noting any revision or tool schemas in it.
    pub(super) fn deliver(&self, mut message: Message) {
        if let Message::Response(Response { id: Some(id), result }) = &mut message
            && let Some(exchange) = self.finish(id)
            && let Ok(result) = result
        {
            match exchange.method.as_str() {
                "initialize" => self.learn_revision(result),
                "tools/list" if exchange.is_stateless => self.learn_tools(result),
                _ => {}
            }
        }
        (self.sink)(Event::Message(message));
    }

    fn learn_revision(&self, result: &Value) {
        if let Some(version) = result["protocolVersion"].as_str()
            && version >= Revision::V2025_06_18.as_str()
        {
            self.headers.borrow_mut().insert(headers::VERSION, headers::encode(version));
        }
    }

    /// Stores the schemas that have `x-mcp-header` annotations, and removes from the result any
    /// tool whose annotations are invalid.
    fn learn_tools(&self, result: &mut Value) {
        let Some(Value::Array(tools)) = result.get_mut("tools") else { return };
        let mut schemas = self.schemas.borrow_mut();
        tools.retain(|tool| {
            let (name, schema) = (tool["name"].as_str().unwrap_or_default(), &tool["inputSchema"]);
            let parameters = headers::parameters(schema);
            schemas.remove(name);
            match &parameters {
                Some(parameters) if parameters.is_empty() => {}
                Some(_) => drop(schemas.insert(name.to_owned(), schema.clone())),
                None => tracing::warn!("hiding the tool {name:?}: its x-mcp-header is invalid"),
            }
            parameters.is_some()
        });
    }
}

/// The JSON-RPC error in the body of a 400 or 404, if it answers this request.
fn refusal(exchange: &Exchange, status: StatusCode, body: &[u8]) -> Option<RpcError> {
    let Ok(Message::Response(Response { id, result: Err(error) })) = Message::parse(body) else {
        return None;
    };
    let is_ours = id.map_or(exchange.is_stateless, |id| id == exchange.id);
    (is_ours && matches!(status.as_u16(), 400 | 404)).then_some(error)
}
