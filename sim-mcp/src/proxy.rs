//! A proxy that behaves well, to put between a client and a server.
//!
//! What it is follows from its two sides:
//!
//! | Front | Upstream is a URL | Upstream is a command |
//! |---|---|---|
//! | [`Proxy::serve_http`] | a transparent reverse proxy | a bridge for any number of clients |
//! | stdio, as a [`Program`] | a bridge for its one client | a relay |

mod admission;
mod backend;
mod bridge;
mod limits;
mod relay;
mod transparent;

use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use http::{Response, StatusCode};
use sim_net::TcpListener;
use sim_net::process::{ExitStatus, Process, Program};

use crate::Transport;
use crate::client::endpoint::Place;
use crate::client::{Endpoint, link};
use crate::http::body::Body;
use crate::http::serve::{respond, serve};
use crate::message::{Id, Message, RpcError};
use bridge::Bridge;
use limits::Limits;
use transparent::Transparent;

/// A well-behaved proxy. An option that its two sides cannot honour is an error when it starts.
///
/// ```no_run
/// use sim_core::Node;
/// use sim_mcp::proxy::Proxy;
///
/// let proxy = Proxy::new("http://server:8000").standby(2);
/// Node::new("proxy").spawn(proxy.serve_http("0.0.0.0:8000"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Proxy {
    upstream: Endpoint,
    replicas: Vec<String>,
    sticky: bool,
    standby: usize,
    transport: Option<Transport>,
    link: link::Options,
    limits: Limits,
}

impl Proxy {
    /// A proxy for the server at a URL, or for the one that a command starts.
    ///
    /// The transparent proxy takes only the host and the port from a URL: requests keep their paths.
    pub fn new(upstream: impl Into<Endpoint>) -> Self {
        Self {
            upstream: upstream.into(),
            replicas: Vec::new(),
            sticky: true,
            standby: 0,
            transport: None,
            link: link::Options::default(),
            limits: Limits::default(),
        }
    }

    /// Adds an upstream to the transparent proxy. Requests go to the replicas in turn, skipping
    /// those that cannot be connected to.
    pub fn replica(mut self, url: impl Into<String>) -> Self {
        self.replicas.push(url.into());
        self
    }

    /// Whether a session stays with the replica that opened it, as it does by default.
    pub fn sticky(mut self, sticky: bool) -> Self {
        self.sticky = sticky;
        self
    }

    /// How many unused connections the transparent proxy keeps open to each upstream. With none,
    /// the default, every GET waits for a name lookup and a dial.
    pub fn standby(mut self, connections: usize) -> Self {
        self.standby = connections;
        self
    }

    /// How a stdio front speaks to its URL: Streamable HTTP by default.
    pub fn transport(mut self, transport: impl Into<Option<Transport>>) -> Self {
        self.transport = transport.into();
        self
    }

    /// Sets a header on every request to a URL. A `Host` replaces the one from the URL.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.link.headers.push((name.into(), value.into()));
        self
    }

    /// Holds each HTTP response body back until it has this many bytes or ends, as general-purpose
    /// proxies often do. With 0, the default, every write is passed on at once.
    pub fn buffer(mut self, bytes: usize) -> Self {
        self.limits.buffer = bytes;
        self
    }

    /// Gives up an HTTP response that has been silent this long: with 504 before its head, and by
    /// breaking the connection after. There is no limit by default.
    pub fn idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.limits.idle_timeout = timeout.into();
        self
    }

    /// Serves HTTP on `address` until the future is dropped.
    ///
    /// A bridge offers Streamable HTTP at `/mcp` and HTTP+SSE at `/sse`.
    pub fn serve_http<A: Display>(
        &self,
        address: A,
    ) -> impl Future<Output = io::Result<()>> + use<A> {
        let proxy = self.clone();
        async move {
            let invalid = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
            proxy.validate(true).map_err(invalid)?;
            let (listener, limits) = (TcpListener::bind(address)?, proxy.limits);
            match &proxy.upstream.0 {
                Place::Url(url) => {
                    let front = Rc::new(Transparent::new(url, &proxy).map_err(invalid)?);
                    serve(listener, move |request| limits.apply(front.clone().answer(request)))
                        .await
                }
                Place::Command(command) => {
                    let front = Rc::new(Bridge::new(command.clone()));
                    serve(listener, move |request| limits.apply(front.clone().answer(request)))
                        .await
                }
            }
        }
    }

    fn validate(&self, http_front: bool) -> Result<(), String> {
        let http_upstream = matches!(self.upstream.0, Place::Url(_));
        let transparent = (http_front && http_upstream, "an HTTP front and a URL upstream");
        let relay = (!http_front && http_upstream, "a stdio front and a URL upstream");
        let options = [
            ("replica", !self.replicas.is_empty(), transparent),
            ("standby", self.standby > 0, transparent),
            ("transport", self.transport.is_some(), relay),
            ("header", !self.link.headers.is_empty(), (http_upstream, "a URL upstream")),
            ("buffer", self.limits.buffer > 0, (http_front, "an HTTP front")),
            ("idle_timeout", self.limits.idle_timeout.is_some(), (http_front, "an HTTP front")),
        ];
        match options.into_iter().find(|&(_, is_set, (applies, _))| is_set && !applies) {
            Some((name, _, (_, needs))) => {
                Err(format!("the proxy's option `{name}` needs {needs}"))
            }
            None => Ok(()),
        }
    }
}

impl Program for Proxy {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        relay::run(self.clone(), process).boxed_local()
    }
}

/// An HTTP error of the proxy's own.
fn refuse(status: StatusCode, reason: impl Display) -> Response<Body> {
    respond(status, reason.to_string().into())
}

/// Tells a client that its request will get no response from upstream.
fn failure(id: Id, cause: impl Display) -> Message {
    Message::response(id, Err(RpcError::internal(format!("the upstream failed: {cause}"))))
}
