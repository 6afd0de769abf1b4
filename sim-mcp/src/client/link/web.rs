//! The HTTP transports: their shared state, and how a link opens and closes.
//!
//! One link serves both eras of Streamable HTTP, since each request shows which it belongs to.
//! HTTP+SSE differs only in where POSTs go and where responses arrive.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::future::{LocalBoxFuture, ready};
use futures::{FutureExt, StreamExt};
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use serde_json::Value;
use sim_core::Node;

use super::events::Events;
use super::exchange::Exchange;
use super::{Event, Irregular, Link, Options, Receipt, Sink};
use crate::Transport;
use crate::auth::client::Authorizer;
use crate::auth::{OAuth, authority};
use crate::client::Error;
use crate::client::wait::{Deadline, Flag};
use crate::http::headers::{self, EVENT_STREAM};
use crate::http::pool::{Pool, Reply};
use crate::http::url::Url;
use crate::message::{Id, Message, Payload};

pub(super) struct WebLink {
    pub(super) transport: Transport,
    pub(super) options: Options,
    pub(super) sink: Sink,
    node: Node,
    pub(super) pool: Rc<Pool>,
    /// Where requests go: the URL that was given, or the endpoint of HTTP+SSE.
    pub(super) url: Url,
    /// The user's headers, and those that the handshake has settled.
    pub(super) headers: RefCell<HeaderMap>,
    pub(super) authorizer: Option<Rc<Authorizer>>,
    /// The requests that still await a response.
    pub(super) exchanges: RefCell<BTreeMap<Id, Rc<Exchange>>>,
    /// Raised when the latest step of the handshake is over. No later POST may overtake it.
    pub(super) handshake: RefCell<Option<Rc<Flag>>>,
    /// The input schemas of the listed tools that have arguments to mirror.
    pub(super) schemas: RefCell<BTreeMap<String, Value>>,
    /// Each notification or response being sent holds a clone, so that closing can wait for them
    /// all through `all_delivered`. `None` once closing has begun.
    pub(super) deliveries: RefCell<Option<mpsc::UnboundedSender<()>>>,
    all_delivered: Cell<Option<mpsc::UnboundedReceiver<()>>>,
    /// Whether the standalone stream is being kept open, or is known not to exist.
    pub(super) opened_standalone_stream: Cell<bool>,
    pub(super) expired: Flag,
    closed: Flag,
}

impl WebLink {
    pub(super) async fn open(
        url: Url,
        transport: Transport,
        options: &Options,
        sink: Sink,
    ) -> Result<Rc<Self>, Error> {
        let (deliveries, all_delivered) = mpsc::unbounded();
        let headers = options.headers_for(&url)?;
        let oauth =
            options.oauth.clone().or_else(|| authority::current().map(|_| OAuth::default()));
        let oauth = oauth.filter(|_| !headers.contains_key(AUTHORIZATION));
        let mut link = Self {
            authorizer: oauth.map(|settings| Authorizer::shared(settings, url.without_query())),
            transport,
            options: options.clone(),
            sink,
            node: Node::current(),
            pool: Pool::new(url.address(), 0),
            headers: headers.into(),
            url,
            exchanges: RefCell::default(),
            handshake: RefCell::default(),
            schemas: RefCell::default(),
            deliveries: Some(deliveries).into(),
            all_delivered: Some(all_delivered).into(),
            opened_standalone_stream: Cell::new(false),
            expired: Flag::default(),
            closed: Flag::default(),
        };
        if transport == Transport::StreamableHttp {
            return Ok(Rc::new(link));
        }
        let mut events = link.get(None).await?;
        link.url = link.read_endpoint(&mut events).await?;
        let link = Rc::new(link);
        link.spawn("HTTP+SSE stream", link.clone().read_sse_stream(events));
        Ok(link)
    }

    async fn read_endpoint(&self, events: &mut Events) -> Result<Url, Error> {
        let (name, data) = loop {
            let event = events.next().await?;
            let event = event.ok_or_else(|| Error::ended("the stream ended before `endpoint`"))?;
            if let Some(data) = event.data.filter(|data| !data.is_empty()) {
                break (event.name, data);
            }
        };
        if name.as_deref() != Some("endpoint") {
            return Err(Error::Protocol("the stream does not open with `endpoint`".into()));
        }
        let base = events.url().unwrap_or(&self.url);
        let endpoint = base.join(String::from_utf8_lossy(&data).trim()).map_err(Error::Protocol)?;
        if !self.is_same_origin(&endpoint) {
            let address = endpoint.address();
            return Err(Error::Protocol(format!("`endpoint` names another origin, {address}")));
        }
        Ok(endpoint)
    }

    async fn read_sse_stream(self: Rc<Self>, mut events: Events) {
        let cause = loop {
            match events.next().await {
                Ok(Some(event)) => drop(event.payload().map(|payload| self.receive(payload))),
                Ok(None) => break Error::ended("the server ended the event stream"),
                Err(error) => break error,
            }
        };
        self.shut();
        (self.sink)(Event::Lost(cause));
    }

    /// Spawns a task that is stopped when the link closes.
    pub(super) fn spawn(self: &Rc<Self>, name: &'static str, work: impl Future + 'static) {
        let link = self.clone();
        let task = async move { link.closed.unless(work).await.map(drop) };
        drop(self.node.spawn(task).named(name));
    }

    pub(super) fn receive(&self, payload: &[u8]) -> Result<(), Error> {
        let payload = Payload::parse(payload).map_err(|bad| Error::Protocol(bad.error.message))?;
        payload.into_messages().into_iter().for_each(|message| self.deliver(message));
        Ok(())
    }

    /// Opens a stream, or resumes the one that had the event `last_id`.
    pub(super) async fn get(&self, last_id: Option<HeaderValue>) -> Result<Events, Error> {
        let prepare = |request: &mut Request<Bytes>| {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
            request.headers_mut().extend(last_id.clone().map(|id| (headers::LAST_EVENT_ID, id)));
        };
        let response = self.fetch(Method::GET, None, prepare).await?;
        if response.status().is_success() && headers::has_type(response.headers(), EVENT_STREAM) {
            return Ok(Events::new(response, self.options.pause.clone()));
        }
        expect_success(response).await?;
        Err(Error::Protocol("the answer to a GET is not an event stream".into()))
    }

    pub(super) fn is_closing(&self) -> bool {
        self.deliveries.borrow().is_none()
    }

    fn shut(&self) {
        self.deliveries.take();
        self.closed.raise();
        self.exchanges.take();
        self.pool.clear();
    }

    async fn delete_session(&self) -> Result<(), Error> {
        // A cancellation should reach the server before the DELETE, but must not hold it up long.
        if let Some(mut all_delivered) = self.all_delivered.take() {
            let patience = self.options.close_timeout.map(|timeout| timeout / 5);
            let _ = Deadline::after(patience).bound(all_delivered.next()).await;
        }
        if !self.headers.borrow().contains_key(headers::SESSION) {
            return Ok(());
        }
        match self.fetch(Method::DELETE, None, |_| ()).await {
            Ok(response) if response.status() == StatusCode::METHOD_NOT_ALLOWED => Ok(()),
            Ok(response) => expect_success(response).await,
            Err(Error::SessionExpired) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// Reads a response whose body matters only if it is an error.
pub(super) async fn expect_success(response: Response<Reply>) -> Result<(), Error> {
    let status = response.status();
    let body = response.into_body().read_to_end().await.unwrap_or_default();
    if status.is_success() { Ok(()) } else { Err(Error::status(status, &body)) }
}

impl Link for WebLink {
    fn send(self: Rc<Self>, message: Message) -> Receipt {
        match message {
            _ if self.is_closing() => ready(Err(Error::Closed)).boxed_local(),
            Message::Request(request) => {
                self.start_request(request);
                ready(Ok(())).boxed_local()
            }
            other => self.start_delivery(other),
        }
    }

    fn interruption(&self, request: &Id) -> Option<Error> {
        self.exchanges.borrow().get(request)?.interruption.borrow().clone()
    }

    fn send_irregular(self: Rc<Self>, request: Irregular) -> LocalBoxFuture<'static, ()> {
        async move { self.exchange_irregular(request).await }.boxed_local()
    }

    fn close(self: Rc<Self>) -> Receipt {
        self.deliveries.take();
        let deadline = Deadline::after(self.options.close_timeout);
        let closing = async move {
            let left = deadline.bound(self.delete_session()).await;
            self.shut();
            left?
        };
        closing.boxed_local()
    }
}
