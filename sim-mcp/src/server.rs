//! The reference server: every revision and transport, with tools of your own.
//!
//! ```
//! use sim_core::Node;
//! use sim_mcp::server::Server;
//!
//! sim_core::block_on(async {
//!     let server = Server::new().tool("greet", |context| async move {
//!         Ok(format!("Hello, {}!", context.arguments()["name"]))
//!     });
//!     Node::start("server", move || server.serve_http("0.0.0.0:8000"));
//!     sim_net::listening("server:8000").await.unwrap();
//! })
//! .unwrap();
//! ```

mod catalog;
mod context;
mod habits;
mod handle;
mod http;
mod instance;
mod listen;
mod options;
mod rounds;
mod session;
mod stateless;
mod stdio;
mod tasks;

use std::fmt::{self, Display};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::Value;
use sim_net::process::{ExitStatus, Process, Program};

use crate::message::RpcError;
use crate::{Revision, Transport};
use catalog::Catalog;
use instance::Instance;

pub(crate) use catalog::text;
pub use context::Context;
pub use habits::{Habits, Rejection};
pub use handle::Handle;
pub use options::{LogLevel, NoStream, Replies, Routing};

/// The description of a server, from which any number can be started.
///
/// Each call of [`serve_http`](Self::serve_http), and each start as a stdio [`Program`], begins
/// with no sessions and no streams. Clones share one [`Handle`].
///
/// ```
/// use sim_mcp::server::{Replies, Server};
///
/// let server = Server::new().replies(Replies::Json).tool("greet", |context| async move {
///     Ok(format!("Hello, {}!", context.arguments()["name"]))
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    catalog: Rc<Catalog>,
    /// Oldest first.
    revisions: Vec<Revision>,
    transport: Option<Transport>,
    replies: Replies,
    no_stream: NoStream,
    routing: Routing,
    habits: Habits,
    request_timeout: Duration,
    page_size: usize,
    hosts: Vec<String>,
    handle: Handle,
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    /// A server that speaks every revision and transport, and offers nothing yet.
    pub fn new() -> Self {
        Self {
            catalog: Rc::default(),
            revisions: Revision::ALL.to_vec(),
            transport: None,
            replies: Replies::default(),
            no_stream: NoStream::default(),
            routing: Routing::default(),
            habits: Habits::default(),
            request_timeout: Duration::from_secs(60),
            page_size: 100,
            hosts: Vec::new(),
            handle: Handle::new(),
        }
    }

    /// Adds a tool, or replaces the one of the same name.
    ///
    /// `listing` is the tool's name, or its whole entry in `tools/list`. The handler returns the
    /// text of the result, or the whole result. Cancelling the call drops the handler's future.
    /// With `execution.taskSupport` in its entry, the tool runs as a task for clients that take one.
    pub fn tool<F, R>(
        mut self,
        listing: impl Into<Value>,
        handler: impl Fn(Context) -> F + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, RpcError>> + 'static,
        R: Into<Value>,
    {
        Rc::make_mut(&mut self.catalog).add_tool(listing.into(), catalog::handler(handler));
        self
    }

    /// Adds a resource, as [`tool`](Self::tool) does a tool, by its URI or its whole entry.
    ///
    /// A URI such as `notes://{id}` makes a template, and its variables become the
    /// [arguments](Context::arguments).
    pub fn resource<F, R>(
        mut self,
        listing: impl Into<Value>,
        handler: impl Fn(Context) -> F + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, RpcError>> + 'static,
        R: Into<Value>,
    {
        Rc::make_mut(&mut self.catalog).add_resource(listing.into(), catalog::handler(handler));
        self
    }

    /// Adds a prompt, as [`tool`](Self::tool) does a tool.
    pub fn prompt<F, R>(
        mut self,
        listing: impl Into<Value>,
        handler: impl Fn(Context) -> F + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, RpcError>> + 'static,
        R: Into<Value>,
    {
        Rc::make_mut(&mut self.catalog).add_prompt(listing.into(), catalog::handler(handler));
        self
    }

    /// Sets the source of suggestions, which gets the parameters of `completion/complete`.
    pub fn completions(mut self, suggest: impl Fn(&Value) -> Vec<String> + 'static) -> Self {
        Rc::make_mut(&mut self.catalog).completions = Some(Rc::new(suggest));
        self
    }

    /// Answers calls of tools that it does not list, with three steps of progress when asked. That
    /// suits a client that was written for some other server. A call of a listed tool that lacks a
    /// required argument gets the same answer, since it is probably meant for that other server's
    /// tool of the same name.
    pub fn any_tool(mut self) -> Self {
        let handler = catalog::handler(crate::fixtures::any_tool);
        Rc::make_mut(&mut self.catalog).other_tools = Some(handler);
        self
    }

    /// Speaks only these revisions.
    pub fn revisions(mut self, revisions: impl IntoIterator<Item = Revision>) -> Self {
        self.revisions = revisions.into_iter().collect();
        self.revisions.sort();
        self.revisions.dedup();
        self
    }

    /// Speaks only this transport over HTTP. The other's paths answer 404.
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// Sets how a POST is answered on Streamable HTTP.
    pub fn replies(self, replies: Replies) -> Self {
        Self { replies, ..self }
    }

    /// Sets what becomes of a server-wide message while no standalone stream is open.
    pub fn no_stream(self, no_stream: NoStream) -> Self {
        Self { no_stream, ..self }
    }

    /// Sets which stream carries the requests of [`Context::ask`], and so of every stock tool.
    pub fn routing(self, routing: Routing) -> Self {
        Self { routing, ..self }
    }

    /// Does legal things that clients and proxies often do not expect, whichever tool is called.
    pub fn habits(self, habits: Habits) -> Self {
        Self { habits, ..self }
    }

    /// Sets how long a request to the client may take. The default is 60 seconds.
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// Sets the most entries on one page of a list: at least 1, and by default 100.
    pub fn page_size(self, entries: usize) -> Self {
        Self { page_size: entries.max(1), ..self }
    }

    /// Accepts this name in `Host` and `Origin`, beside loopback and the simulation's nodes.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// A way to watch and steer every running server that was started from this one.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves Streamable HTTP at `/mcp` and HTTP+SSE at `/sse`, until the future is dropped.
    ///
    /// # Errors
    ///
    /// Fails if `address`, such as `0.0.0.0:8000`, cannot be bound on the current node.
    pub fn serve_http<A: Display>(
        &self,
        address: A,
    ) -> impl Future<Output = io::Result<()>> + use<A> {
        let server = self.clone();
        async move {
            let listener = sim_net::TcpListener::bind(address)?;
            http::serve(Instance::start(server, None), listener).await
        }
    }

    fn capabilities(&self, revision: Revision) -> Value {
        let mut capabilities = catalog::capabilities(revision);
        if self.catalog.has_tasks {
            tasks::declare(&mut capabilities, revision);
        }
        capabilities
    }

    /// The newest revision that it speaks in one of the eras.
    fn newest(&self, stateless: bool) -> Option<Revision> {
        self.revisions.iter().copied().rfind(|revision| revision.is_stateless() == stateless)
    }

    /// The revision that `version` names, if it speaks that.
    fn spoken(&self, version: &str) -> Option<Revision> {
        self.revisions.iter().copied().find(|revision| revision.as_str() == version)
    }
}

impl Program for Server {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        let instance = Instance::start(self.clone(), Some(process.stderr));
        stdio::serve(instance, process.stdin, process.stdout).boxed_local()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Server")
            .field("revisions", &self.revisions)
            .field("replies", &self.replies)
            .field("no_stream", &self.no_stream)
            .field("routing", &self.routing)
            .finish_non_exhaustive()
    }
}
