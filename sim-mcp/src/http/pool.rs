//! HTTP/1.1 connections to one origin.
//!
//! An exchange reuses a warm connection if there is one. A GET does not: it opens a stream that
//! keeps its connection for good, so it takes a standby connection or dials. That difference in
//! set-up time is what lets a POST overtake the GET sent before it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, Request, Response};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use sim_core::AbortOnDrop;
use sim_core::time::{Instant, timeout};
use sim_net::TcpStream;
use sim_net::hyper::Io;

use crate::codec::{MESSAGE_LIMIT, TooLong, gzip};

/// How long an idle connection is reused. Servers close idle connections after as little as two
/// seconds, and a POST that races with such a close cannot safely be retried.
const WARM_FOR: Duration = Duration::from_secs(1);
const STANDBY_DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const HEAD_LIMIT: usize = 256 << 10;

pub(crate) struct Pool {
    address: String,
    /// Idle connections, each with the time at which it became idle. The newest is last.
    warm: RefCell<Vec<(Connection, Instant)>>,
    /// Connections that were opened ahead of need and never used.
    standby: RefCell<VecDeque<Connection>>,
    standby_wanted: usize,
    standby_dialling: Cell<usize>,
}

impl Pool {
    /// A pool for `host:port` that keeps `standby` unused connections open.
    pub(crate) fn new(address: String, standby: usize) -> Rc<Self> {
        let pool = Rc::new(Self {
            address,
            warm: RefCell::default(),
            standby: RefCell::default(),
            standby_wanted: standby,
            standby_dialling: Cell::new(0),
        });
        pool.replenish();
        pool
    }

    /// A connection for one exchange. If this fails, nothing has been sent.
    pub(crate) async fn connection(self: &Rc<Self>, method: &Method) -> io::Result<Connection> {
        while let Some(mut connection) = self.take(method) {
            if connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        dial(&self.address, Rc::downgrade(self)).await
    }

    /// Closes the connections that wait for another exchange.
    pub(crate) fn clear(&self) {
        self.warm.take();
    }

    fn take(self: &Rc<Self>, method: &Method) -> Option<Connection> {
        let warm = (method != Method::GET).then(|| self.warm.borrow_mut().pop()).flatten();
        let connection = match warm {
            Some((connection, since)) if since.elapsed() <= WARM_FOR => Some(connection),
            stale => {
                if stale.is_some() {
                    self.clear();
                }
                self.standby.borrow_mut().pop_front()
            }
        };
        self.replenish();
        connection
    }

    /// Dials the missing standby connections. This runs at each use and not on a timer, so a dead
    /// origin costs nothing while the pool is idle.
    fn replenish(self: &Rc<Self>) {
        for _ in self.standby.borrow().len() + self.standby_dialling.get()..self.standby_wanted {
            self.standby_dialling.update(|count| count + 1);
            let (address, pool) = (self.address.clone(), Rc::downgrade(self));
            let task = async move {
                let dialled = timeout(STANDBY_DIAL_TIMEOUT, dial(&address, pool.clone())).await;
                if let Some(pool) = pool.upgrade() {
                    pool.standby_dialling.update(|count| count - 1);
                    pool.standby.borrow_mut().extend(dialled.into_iter().flatten());
                }
            };
            drop(sim_core::spawn(task).named("standby connection"));
        }
    }
}

async fn dial(address: &str, pool: Weak<Pool>) -> io::Result<Connection> {
    let stream = Io::new(TcpStream::connect(address).await?);
    let handshake = http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(stream);
    let (sender, driver) = handshake.await.map_err(cause)?;
    // The driver's error can be dropped, because the current request gets it too.
    let driver = sim_core::spawn(driver.map(drop)).named("HTTP client connection");
    Ok(Connection { sender, pool, _driver: driver.abort_on_drop() })
}

/// Dropping a connection closes it, and so does dropping its exchange before the end.
pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    pool: Weak<Pool>,
    _driver: AbortOnDrop<()>,
}

impl Connection {
    /// Sends a request and waits for the head of its response. If this fails, it may have run.
    pub(crate) async fn send(mut self, request: Request<Bytes>) -> io::Result<Response<Reply>> {
        let response = self.sender.send_request(request.map(Full::new)).await.map_err(cause)?;
        let mut response = response.map(|body| Reply { body, connection: Some(self), gzip: None });
        if response.body().is_complete() {
            response.body_mut().release();
        }
        Ok(response)
    }
}

/// The body of a response. Once it has been read, its connection goes back to the pool.
pub(crate) struct Reply {
    body: Incoming,
    connection: Option<Connection>,
    gzip: Option<gzip::Decoder>,
}

/// Makes the body of `response` read as plain bytes if it is compressed with gzip.
pub(crate) fn decompress(response: &mut Response<Reply>) {
    response.body_mut().gzip = gzip::Decoder::for_body(response.headers());
}

impl Reply {
    /// Whether it is known that no more bytes follow.
    pub(crate) fn is_complete(&self) -> bool {
        self.body.is_end_stream()
    }

    /// The next bytes, or `None` at a proper end.
    pub(crate) async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        let frame = self.body.frame().await.transpose().map_err(cause)?;
        let chunk = frame.and_then(|frame| frame.into_data().ok());
        if chunk.is_none() || self.is_complete() {
            self.release();
        }
        match (&mut self.gzip, chunk) {
            (Some(gzip), Some(chunk)) => gzip.decode(&chunk).map(Some),
            (_, chunk) => Ok(chunk),
        }
    }

    pub(crate) async fn read_to_end(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if bytes.len() + chunk.len() > MESSAGE_LIMIT {
                return Err(TooLong { limit: MESSAGE_LIMIT }.into());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn release(&mut self) {
        if let Some(connection) = self.connection.take()
            && let Some(pool) = connection.pool.upgrade()
        {
            pool.warm.borrow_mut().push((connection, Instant::now()));
        }
    }
}

/// The socket's own error where hyper has wrapped one.
fn cause(error: hyper::Error) -> io::Error {
    let mut sources = std::iter::successors(error.source(), |&source| source.source());
    match sources.find_map(|source| source.downcast_ref::<io::Error>()) {
        Some(source) => io::Error::new(source.kind(), source.to_string()),
        None if error.is_parse() => io::Error::new(io::ErrorKind::InvalidData, error),
        None => io::Error::new(io::ErrorKind::UnexpectedEof, error),
    }
}
