//! Runs hyper on simulated sockets, tasks and time.
//!
//! Turn off a server's automatic `Date` header (`auto_date_header(false)`): it reads the real
//! clock, so the run would not replay.

use std::cell::OnceCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::{AsyncRead, AsyncWrite};
use hyper::rt::{self, ReadBufCursor};
use sim_core::{ext, time};

/// How much one read takes. Safe code cannot lend out hyper's own uninitialised buffer.
const CHUNK: usize = 4096;

/// Gives a `futures` stream hyper's I/O traits.
#[derive(Debug)]
pub struct Io<T>(T);

impl<T> Io<T> {
    /// Wraps a stream.
    pub fn new(stream: T) -> Self {
        Self(stream)
    }
}

impl<T: AsyncRead + Unpin> rt::Read for Io<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut cursor: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut chunk = [0; CHUNK];
        let chunk = &mut chunk[..cursor.remaining().min(CHUNK)];
        let count = ready!(Pin::new(&mut self.0).poll_read(context, chunk))?;
        cursor.put_slice(&chunk[..count]);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> rt::Write for Io<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(context)
    }
}

/// Spawns hyper's background tasks on the current node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executor;

impl<F: Future + 'static> rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        drop(sim_core::spawn(future));
    }
}

/// Gives hyper the simulated clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

/// hyper uses `std::time::Instant`, so an arbitrary real instant stands for the start of the run.
#[derive(Default)]
struct Origin(OnceCell<std::time::Instant>);

impl rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Sleep(time::sleep(duration)))
    }

    fn sleep_until(&self, deadline: std::time::Instant) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep(deadline.saturating_duration_since(self.now()))
    }

    fn now(&self) -> std::time::Instant {
        let origin = *ext::local::<Origin>().0.get_or_init(std::time::Instant::now);
        origin + time::Instant::now().since_start()
    }
}

struct Sleep(time::Sleep);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl rt::Sleep for Sleep {}
