//! An MCP client for every revision and transport.
//!
//! ```no_run
//! use serde_json::json;
//! use sim_mcp::client::{Client, Error};
//!
//! async fn add() -> Result<(), Error> {
//!     let client = Client::builder().connect("http://server:8000/mcp").await?;
//!     let result = client.call_tool("add", json!({"a": 1, "b": 2})).await?;
//!     assert_eq!(result["content"][0]["text"], "3");
//!     client.close().await
//! }
//! ```

mod answers;
mod builder;
mod call;
pub(crate) mod endpoint;
mod error;
mod habits;
pub(crate) mod link;
mod negotiate;
pub(crate) mod provoke;
mod session;
mod state;
mod subscription;
mod task;
pub(crate) mod wait;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Revision, Transport};
use call::Attempt;
use endpoint::Place;
use state::State;
use wait::Deadline;

pub use builder::{Builder, StandaloneStream};
pub use call::Call;
pub use endpoint::Endpoint;
pub use error::Error;
pub use habits::{FirstRequest, Habits, HandshakePing, Ids};
pub use task::TaskWait;

/// A connection to a server. Clones share it, and calls may run concurrently.
///
/// A lost session, stream or process is replaced at the next call. Dropping the last clone closes
/// the client in the background.
///
/// ```no_run
/// # async fn example() -> Result<(), sim_mcp::client::Error> {
/// let client = sim_mcp::client::Client::builder().connect("http://server:8000/mcp").await?;
/// for tool in client.list_tools().await? {
///     println!("{}", tool["name"]);
/// }
/// client.close().await
/// # }
/// ```
#[derive(Clone)]
pub struct Client(Rc<Owner>);

/// Closes the client when the last [`Client`] clone is dropped. Background tasks hold the `State`
/// too, so the reference count of the `State` cannot show that.
struct Owner(Rc<State>);

impl Drop for Owner {
    fn drop(&mut self) {
        if sim_core::ext::is_running() {
            drop(self.0.close());
        }
    }
}

impl Client {
    /// The default options, from which to [`connect`](Builder::connect).
    pub fn builder() -> Builder {
        Builder::default()
    }

    async fn open(settings: Rc<Builder>, endpoint: Endpoint) -> Result<Self, Error> {
        let first_request = settings.habits.first_request;
        let client = Self(Rc::new(Owner(Rc::new(State::open(settings, endpoint).await?))));
        // The server need not offer either of these, so a failure does not fail the connect.
        match first_request {
            _ if !client.revision().is_stateless() => {}
            FirstRequest::ListTools => drop(client.list_tools().await),
            FirstRequest::Listen => drop(client.watch_lists().await),
            FirstRequest::Discover | FirstRequest::Call => {}
        }
        Ok(client)
    }

    fn state(&self) -> &Rc<State> {
        &self.0.0
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.state().current.borrow().revision
    }

    /// The HTTP transport in use, or `None` over stdio.
    pub fn transport(&self) -> Option<Transport> {
        let is_http = matches!(self.state().endpoint.0, Place::Url(_));
        is_http.then(|| self.state().current.borrow().session.transport)
    }

    /// The result of `initialize` or `server/discover`. Null if the revision is pinned and
    /// [`Habits::first_request`] skipped discovery.
    pub fn server(&self) -> Value {
        Value::clone(&self.state().current.borrow().server)
    }

    /// Makes any request, without checking the server's capabilities. Null `params` are left out.
    pub fn request(&self, method: impl Into<String>, params: Value) -> Call {
        Call::new(self.clone(), method.into(), params)
    }

    /// Calls a tool. A tool that runs and fails gives `Ok`, with `isError` in the result.
    pub fn call_tool(&self, name: &str, arguments: Value) -> Call {
        let mut params = json!({"name": name});
        if !arguments.is_null() {
            params["arguments"] = arguments;
        }
        self.request("tools/call", params)
    }

    /// The items of all pages of a list, such as `prompts/list`, within one timeout.
    pub async fn list(&self, method: &str) -> Result<Vec<Value>, Error> {
        self.state().while_open(Box::pin(Attempt::new(self.state()).list(method))).await
    }

    /// Every tool of the server.
    pub async fn list_tools(&self) -> Result<Vec<Value>, Error> {
        self.list("tools/list").await
    }

    /// Sends a notification. Over HTTP this waits until the server has accepted it.
    pub async fn notify(&self, method: &str, mut params: Value) -> Result<(), Error> {
        let state = self.state();
        let sending = state.while_open(async {
            let agreement = state.agreement().await?;
            agreement.session.stamp(agreement.revision, &mut params);
            agreement.session.notify(method, params).await
        });
        Deadline::after(state.settings.timeout).bound(sending).await?
    }

    /// Stops reading for `duration`, so that buffers fill and the server's writes block.
    pub fn pause_reading(&self, duration: Duration) {
        self.state().settings.link.pause.start(duration);
    }

    /// Fails the calls under way and ends the session, within the close timeout.
    ///
    /// Over HTTP it sends DELETE if there is a session id. Over stdio it closes the server's
    /// input, then terminates it, then kills it. The client is closed whatever the result.
    pub async fn close(&self) -> Result<(), Error> {
        self.state().close().await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = formatter.debug_struct("Client");
        client.field("revision", &self.revision()).field("transport", &self.transport()).finish()
    }
}
