//! Stands in for the web APIs that a server calls.
//!
//! An [`Api`] is a node with the origin's own host name. It terminates TLS, so the program keeps
//! its `https://` URL. Seeds make it slow, rate-limited or unreachable, and have it lose replies.
//!
//! ```
//! use sim_mcp::api::{Api, ApiFault, ApiReply};
//! use sim_mcp::prelude::*;
//!
//! # sim_core::block_on(async {
//! let payments = Api::answering("https://api.example.com", |request| {
//!     (request.target == "/charges").then(|| ApiReply::json(201, &json!({"ok": true})))
//! });
//! let harness = Harness::new(Server::new().workload_tools())
//!     .api(payments.fault("POST /charges", ApiFault::LostReply));
//! # }).unwrap();
//! ```

mod document;
mod fault;
pub(crate) mod har;
pub(crate) mod log;
mod message;
mod mock;
mod node;
mod openapi;
mod origin;
pub(crate) mod tls;

use std::fmt;
use std::rc::Rc;

use sim_net::process::Command;

pub use document::Document;
pub use fault::{ApiFault, ScriptedApiFault};
pub use message::{ApiReply, ApiRequest};

pub(crate) use fault::{allow, strike_while};
pub(crate) use node::start;
pub(crate) use origin::Origin;

/// One origin, such as `https://api.example.com`, and where its answers come from.
///
/// A request to which the source has no answer gets status 501 and the warning `api-unmatched`.
///
/// ```
/// use sim_mcp::api::{Api, ApiFault, ApiReply};
///
/// let api = Api::answering("https://api.example.com", |request| {
///     (request.path() == "/health").then(|| ApiReply::new(200, "ok"))
/// });
/// let flaky = api.fault("GET /health", ApiFault::Reset);
/// ```
#[derive(Clone)]
#[must_use = "an API does nothing until a harness has it"]
pub struct Api {
    pub(crate) origin: String,
    pub(crate) source: Source,
    pub(crate) scripted: Vec<ScriptedApiFault>,
}

/// Answers a request. The error is a hint for the user, such as the nearest recorded request.
type Answerer = dyn Fn(&ApiRequest) -> Result<ApiReply, String>;

#[derive(Clone)]
pub(crate) enum Source {
    Mock(Command),
    Function(Rc<Answerer>),
    /// No answers were configured. That is enough to test hangs and outages.
    Nothing,
}

impl Api {
    /// Where a [`mock`](Api::mock) must listen. Its variable `PORT` says so too.
    pub const PORT: u16 = 8000;

    /// Serves `origin` with a program that speaks plain HTTP, and is started afresh for each run.
    pub fn mock(origin: impl Into<String>, program: impl Into<Command>) -> Api {
        Api::new(origin, Source::Mock(program.into()))
    }

    /// Serves `origin` from a HAR file or an OpenAPI document.
    pub fn document(origin: impl Into<String>, document: &Document) -> Api {
        let (origin, document) = (origin.into(), document.clone());
        let parsed = Origin::parse(&origin);
        let answer = move |request: &ApiRequest| document.answer(parsed.as_ref()?, request);
        Api::new(origin, Source::Function(Rc::new(answer)))
    }

    /// Serves `origin` with a function.
    pub fn answering(
        origin: impl Into<String>,
        answer: impl Fn(&ApiRequest) -> Option<ApiReply> + 'static,
    ) -> Api {
        let answer = move |request: &ApiRequest| answer(request).ok_or_else(String::new);
        Api::new(origin, Source::Function(Rc::new(answer)))
    }

    /// In every run, `fault` strikes the first request whose method and path start with `request`.
    pub fn fault(mut self, request: impl Into<String>, fault: ApiFault) -> Api {
        self.scripted.push(ScriptedApiFault { request: request.into(), nth: None, fault });
        self
    }

    pub(crate) fn new(origin: impl Into<String>, source: Source) -> Api {
        Api { origin: origin.into(), source, scripted: Vec::new() }
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Api").field(&self.origin).finish()
    }
}
