//! HTTP bodies, whole or streamed.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::{LocalBoxStream, Stream, StreamExt};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::message::MAX_SIZE;

/// The body of a request or a response that we send.
pub(crate) struct Body {
    source: Source,
    on_drop: Vec<Box<dyn FnOnce()>>,
}

enum Source {
    Whole(Bytes),
    Stream(LocalBoxStream<'static, io::Result<Bytes>>),
    Failed(io::Error),
}

impl Body {
    pub(crate) fn empty() -> Self {
        Bytes::new().into()
    }

    /// A chunked body. An error breaks the connection, after what came before it.
    pub(crate) fn stream(chunks: impl Stream<Item = io::Result<Bytes>> + 'static) -> Self {
        Self { source: Source::Stream(chunks.boxed_local()), on_drop: Vec::new() }
    }

    /// A chunked body that ends when its sender is dropped.
    pub(crate) fn channel() -> (Sender, Self) {
        let (sender, chunks) = mpsc::unbounded();
        (Sender(sender), Self::stream(chunks))
    }

    /// Calls `callback` when the body has been written to its end, or its connection is gone.
    pub(crate) fn on_drop(mut self, callback: impl FnOnce() + 'static) -> Self {
        self.on_drop.push(Box::new(callback));
        self
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self { source: Source::Whole(bytes), on_drop: Vec::new() }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.on_drop.drain(..).for_each(|callback| callback());
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Source::Stream(chunks) = &mut self.source {
            return match ready!(chunks.poll_next_unpin(context)) {
                Some(Err(error)) => {
                    // On an error hyper discards its write buffer; a pause makes it flush first.
                    self.source = Source::Failed(error);
                    context.waker().wake_by_ref();
                    Poll::Pending
                }
                chunk => Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data))),
            };
        }
        Poll::Ready(match std::mem::replace(&mut self.source, Source::Whole(Bytes::new())) {
            Source::Whole(bytes) if !bytes.is_empty() => Some(Ok(Frame::data(bytes))),
            Source::Failed(error) => Some(Err(error)),
            _ => None,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}

/// Feeds a [`Body::channel`].
pub(crate) struct Sender(mpsc::UnboundedSender<io::Result<Bytes>>);

impl Sender {
    /// Queues a chunk. Returns false if the connection is gone.
    pub(crate) fn send(&self, chunk: Bytes) -> bool {
        self.0.unbounded_send(Ok(chunk)).is_ok()
    }

    /// Breaks the connection after the queued chunks, instead of ending the body properly.
    pub(crate) fn abort(self) {
        let _ = self.0.unbounded_send(Err(io::ErrorKind::ConnectionAborted.into()));
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the body is longer than the limit of {MAX_SIZE} bytes")]
    TooLarge,
    #[error("the body broke off: {0}")]
    Broken(String),
}

/// Reads a body to its end.
pub(crate) async fn read(body: hyper::body::Incoming) -> Result<Bytes, ReadError> {
    if http_body::Body::size_hint(&body).lower() > MAX_SIZE as u64 {
        return Err(ReadError::TooLarge);
    }
    match Limited::new(body, MAX_SIZE).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ReadError::TooLarge),
        Err(error) => Err(ReadError::Broken(error.to_string())),
    }
}
