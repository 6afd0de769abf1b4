//! The interface between the harness and any client. It uses only channels, so the client may run
//! on any async runtime.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use serde_json::Value;

use super::Upstream;

/// A connected client, as the harness drives it. Requests overlap each other and `close`.
///
/// Its futures run inside [`Remote::serve`], and so on the runtime of the client's own program.
///
/// ```
/// use serde_json::Value;
/// use sim_mcp::harness::{Driver, DriverRequest, Error};
///
/// # struct MyClient;
/// # impl MyClient {
/// #     async fn call(&self, _: DriverRequest) -> Result<Value, String> { Ok(Value::Null) }
/// #     async fn disconnect(&self) -> Result<(), String> { Ok(()) }
/// # }
/// impl Driver for MyClient {
///     async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
///         self.call(request).await.map_err(Error::failed)
///     }
///
///     async fn close(&self) -> Result<(), Error> {
///         self.disconnect().await.map_err(Error::failed)
///     }
/// }
/// ```
pub trait Driver {
    /// Makes a request, and returns its result as JSON.
    fn request(&self, request: DriverRequest) -> impl Future<Output = Result<Value, Error>>;

    /// Closes the client. Requests that are under way should end, in any way.
    fn close(&self) -> impl Future<Output = Result<(), Error>>;

    /// Subscribes to list changes and to the resource `uri`. The default does nothing.
    fn subscribe(&self, uri: &str) -> impl Future<Output = Result<(), Error>> {
        let _ = uri;
        async { Ok(()) }
    }

    /// Stops reading for `duration`. The default does nothing.
    fn pause_reading(&self, duration: Duration) {
        let _ = duration;
    }
}

/// A request for a [`Driver`] to make.
#[derive(Debug)]
#[non_exhaustive]
pub struct DriverRequest {
    /// Such as `tools/call`.
    pub method: String,
    /// Its parameters, or null for none. They hold its nonce, perhaps in `_meta`: send them all.
    pub params: Value,
    /// The client must return within this time. With `None` it should wait for longer than `takes`.
    pub timeout: Option<Duration>,
    /// How long the server will work on it, as far as is known.
    pub takes: Duration,
    /// Whether to let it run as a task, and to return the result of that.
    pub is_task: bool,
    /// Once this is ready, cancel the request and return [`Error::Cancelled`].
    pub cancelled: Cancelled,
}

/// A future that is ready when a [`DriverRequest`] is to be cancelled. For most it never is.
#[derive(Debug)]
pub struct Cancelled(pub(super) oneshot::Receiver<()>);

impl Future for Cancelled {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match Pin::new(&mut self.0).poll(context) {
            Poll::Ready(Ok(())) => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }
}

/// Why an operation of a client gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client's own timeout ran out.
    #[error("timed out")]
    TimedOut,
    /// It was cancelled. Unless the harness asked for that, it counts as a failure.
    #[error("cancelled")]
    Cancelled,
    /// Anything else, in the client's words.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A failure with the text of `error`.
    pub fn failed(error: impl fmt::Display) -> Error {
        Error::Failed(error.to_string())
    }
}

pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;
/// Gives orders to one connected [`Driver`], which is dropped with the last clone.
pub(super) type Channel = mpsc::UnboundedSender<Order>;

pub(super) enum Order {
    Request(DriverRequest, Reply<Value>),
    Subscribe(&'static str, Reply<()>),
    PauseReading(Duration),
    Close(Reply<()>),
}

/// A client program's link to the harness.
#[derive(Clone, Debug)]
pub struct Remote {
    upstream: Upstream,
    connects: Arc<Mutex<Option<mpsc::UnboundedReceiver<Reply<Channel>>>>>,
}

impl Remote {
    /// Returns the remote, and a sender on which the harness asks it to open a connection.
    pub(super) fn new(upstream: Upstream) -> (Remote, mpsc::UnboundedSender<Reply<Channel>>) {
        let (sender, receiver) = mpsc::unbounded();
        (Remote { upstream, connects: Arc::new(Mutex::new(Some(receiver))) }, sender)
    }

    /// Does what the workload says, with a new client from `connect` whenever it needs one.
    ///
    /// It returns when the harness is done, or at once if a clone is serving already.
    pub async fn serve<D: Driver, F: Future<Output = Result<D, Error>>>(
        self,
        connect: impl Fn(Upstream) -> F,
    ) {
        let connects = self.connects.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(connects) = connects else { return };
        let serve = |reply| serve_client(connect(self.upstream.clone()), reply);
        connects.for_each_concurrent(None, serve).await;
    }
}

async fn serve_client(
    connecting: impl Future<Output = Result<impl Driver, Error>>,
    reply: Reply<Channel>,
) {
    match connecting.await {
        Ok(driver) => {
            let (channel, orders) = mpsc::unbounded();
            reply.send(Ok(channel)).ok();
            orders.for_each_concurrent(None, |order| execute(&driver, order)).await;
        }
        Err(error) => drop(reply.send(Err(error))),
    }
}

async fn execute(driver: &impl Driver, order: Order) {
    match order {
        Order::Request(request, reply) => drop(reply.send(driver.request(request).await)),
        Order::Subscribe(uri, reply) => drop(reply.send(driver.subscribe(uri).await)),
        Order::PauseReading(duration) => driver.pause_reading(duration),
        Order::Close(reply) => drop(reply.send(driver.close().await)),
    }
}
