//! The handle to one end of a socket or a pipe.

use std::fmt;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures::{AsyncRead, AsyncWrite};
use sim_core::Node;

use crate::connection::Connection;
use crate::tap::{Ending, Side};

/// One end of a socket or a pipe. Dropping it closes it, and so does the end of its node.
///
/// Async code uses the `futures` I/O traits, which `&Stream` implements too. The other methods
/// never wait and work outside a task: they are for hosting programs that have an event loop of
/// their own.
pub struct Stream {
    connection: Rc<Connection>,
    side: Side,
    owner: Node,
    handle: u64,
}

/// What a [`Stream`] can do right now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// The bytes that a read could take.
    pub available: usize,
    /// A read would not wait.
    pub readable: bool,
    /// A write would not wait.
    pub writable: bool,
    /// No more bytes will arrive.
    pub read_closed: bool,
    /// A write would fail.
    pub write_closed: bool,
    /// Why the stream broke, if it has.
    pub error: Option<ErrorKind>,
    /// Grows with every change that wakes a watcher, for edge-triggered polling.
    pub changes: u64,
}

impl Stream {
    pub(crate) fn new(connection: &Rc<Connection>, side: Side, owner: Node) -> Self {
        let handle = connection.network.next_handle();
        connection.retain(side);
        connection.network.member(owner).streams.insert(handle, (Rc::clone(connection), side));
        Self { connection: Rc::clone(connection), side, owner, handle }
    }

    /// Another handle to the same end, for a child process to inherit.
    pub(crate) fn share_with(&self, owner: Node) -> Self {
        Self::new(&self.connection, self.side, owner)
    }

    pub(crate) fn connection(&self) -> Rc<Connection> {
        Rc::clone(&self.connection)
    }

    /// The id of this stream's [`Channel`](crate::tap::Channel).
    pub fn id(&self) -> u64 {
        self.connection.channel().id
    }

    /// The node at the other end.
    pub fn peer_node(&self) -> Node {
        self.connection.channel().node(self.side.other())
    }

    /// Reads what has arrived. `Ok(0)` is the end of the stream.
    ///
    /// # Errors
    ///
    /// `WouldBlock` if nothing has, or the error that broke the stream.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.connection.read(self.side, buffer, false)
    }

    /// Like [`try_read`](Self::try_read), but leaves the bytes to be read again.
    pub fn try_peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.connection.read(self.side, buffer, true)
    }

    /// Writes as much as there is room for.
    ///
    /// # Errors
    ///
    /// `WouldBlock` if there is none, or the error that broke the stream.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.write(self.side, bytes)
    }

    /// Ready once a read would not wait. Only the latest caller is woken.
    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<()> {
        self.connection.poll_readable(self.side, context)
    }

    /// Ready once a write would not wait. Only the latest caller is woken.
    pub fn poll_writable(&self, context: &mut Context<'_>) -> Poll<()> {
        self.connection.poll_writable(self.side, context)
    }

    /// What the stream can do right now.
    pub fn readiness(&self) -> Readiness {
        self.connection.readiness(self.side)
    }

    /// Wakes `waker` at every change from now on, in place of any earlier watcher.
    pub fn watch(&self, waker: Waker) {
        self.connection.watch(self.side, self.handle, Some(waker));
    }

    /// Ends the writing half: the peer reads to the end of the stream, and can still reply.
    pub fn shutdown(&self) {
        self.close(Ending::Shutdown);
    }

    /// Aborts the connection: the peer gets a reset. A pipe just closes.
    pub fn reset(&self) {
        self.close(Ending::Reset);
    }

    fn close(&self, how: Ending) {
        if !self.connection.network.is_over() {
            self.connection.close(self.side, how, false);
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let network = &self.connection.network;
        if network.is_over() {
            return;
        }
        self.connection.watch(self.side, self.handle, None);
        // The entry is gone if the node has exited or crashed, which closed the stream already.
        let entry = network.member(self.owner).streams.remove(&self.handle);
        if entry.is_some() {
            self.connection.release(self.side, false);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.connection.channel().kind;
        write!(formatter, "Stream({}, {kind:?}, {:?})", self.id(), self.side)
    }
}

impl Stream {
    fn poll_read(&self, context: &Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        match self.try_read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.connection.wake_reader_later(self.side, context.waker());
                Poll::Pending
            }
            result => Poll::Ready(result),
        }
    }

    fn poll_write(&self, context: &Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self.try_write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.connection.wake_writer_later(self.side, context.waker());
                Poll::Pending
            }
            result => Poll::Ready(result),
        }
    }
}

/// Implements the I/O traits for a type that dereferences to a [`Stream`].
macro_rules! implement_io {
    ($($type:ty),*) => {$(
        impl AsyncRead for $type {
            fn poll_read(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                buffer: &mut [u8],
            ) -> Poll<io::Result<usize>> {
                Stream::poll_read(&self, context, buffer)
            }
        }

        impl AsyncWrite for $type {
            fn poll_write(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                Stream::poll_write(&self, context, bytes)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                // A write hands its bytes to the network, as it would to a kernel.
                Poll::Ready(Ok(()))
            }

            fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Stream::shutdown(&self);
                Poll::Ready(Ok(()))
            }
        }
    )*};
}

implement_io!(Stream, &Stream, crate::TcpStream, &crate::TcpStream);
