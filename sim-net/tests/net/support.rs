//! Set-up that the tests share.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use futures::AsyncReadExt;
use sim_core::Node;
use sim_core::time::{self, Instant};
use sim_net::tap::{self, Channel, Event, Piece, Side, Tap, Treatment};
use sim_net::{Fault, Stream, TcpListener, TcpStream};

pub(crate) const LATENCY: Duration = Duration::from_micros(500);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// Of a connection between two hosts.
pub(crate) const BUFFER: usize = 208 * 1024;
pub(crate) const LOOPBACK_BUFFER: usize = 4 * 1024 * 1024;

/// Runs a body on the calm network.
pub(crate) fn calm<T: 'static>(body: impl Future<Output = T> + 'static) -> T {
    sim_core::block_on(body).unwrap()
}

pub(crate) async fn bind_on(node: Node, address: &'static str) -> TcpListener {
    node.spawn(async move { TcpListener::bind(address).unwrap() }).await.unwrap()
}

/// A connection from the current node to port 80 of a new node, `server`.
pub(crate) struct Pair {
    pub(crate) client: TcpStream,
    pub(crate) server: TcpStream,
    pub(crate) node: Node,
    pub(crate) listener: TcpListener,
}

pub(crate) async fn pair() -> Pair {
    let node = Node::new("server");
    let listener = bind_on(node, "0.0.0.0:80").await;
    let client = TcpStream::connect("server:80").await.unwrap();
    let (server, _) = listener.accept().await;
    Pair { client, server, node, listener }
}

pub(crate) fn send(stream: &Stream, text: &str) {
    assert_eq!(stream.try_write(text.as_bytes()).unwrap(), text.len());
}

/// What one read gives.
pub(crate) async fn receive(mut stream: &Stream) -> Result<String, ErrorKind> {
    let mut buffer = [0; 256];
    let count = stream.read(&mut buffer).await.map_err(|error| error.kind())?;
    Ok(String::from_utf8_lossy(&buffer[..count]).into_owned())
}

pub(crate) async fn is_silent(stream: &Stream) -> bool {
    time::timeout(SECOND * 60, receive(stream)).await.is_err()
}

pub(crate) async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}

pub(crate) async fn connect_error(address: &str) -> ErrorKind {
    TcpStream::connect(address).await.unwrap_err().kind()
}

/// A tap that keeps every event.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Rc<RefCell<Vec<Event>>>);

impl Recorder {
    pub(crate) fn install() -> Self {
        let recorder = Self::default();
        tap::install(recorder.clone());
        recorder
    }

    pub(crate) fn take(&self) -> Vec<Event> {
        self.0.take()
    }

    pub(crate) fn faults(&self) -> Vec<Fault> {
        let fault = |event: &Event| match event {
            Event::Injected { fault, .. } => Some(*fault),
            _ => None,
        };
        self.0.borrow().iter().filter_map(fault).collect()
    }
}

impl Tap for Recorder {
    fn event(&mut self, event: &Event) {
        self.0.borrow_mut().push(event.clone());
    }
}

/// A tap that divides writes with a closure.
pub(crate) struct Divide<F>(pub(crate) F);

impl<F: FnMut(&[u8]) -> Vec<Piece> + 'static> Tap for Divide<F> {
    fn written(&mut self, _: Channel, _: Side, bytes: &[u8]) -> Vec<Piece> {
        self.0(bytes)
    }
}

/// Gives a verdict to every write of exactly this text.
pub(crate) fn aim(text: &'static str, verdict: Treatment) {
    tap::install(Divide(move |bytes: &[u8]| {
        let piece = || Piece::new(bytes.len()).verdict(verdict.clone());
        (bytes == text.as_bytes()).then(piece).into_iter().collect()
    }));
}
