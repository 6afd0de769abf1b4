//! Messages over a pair of pipes.

use std::io;
use std::pin::Pin;
use std::rc::Rc;

use futures::channel::mpsc;
use futures::io::BufReader;
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, StreamExt};

use crate::codec::line;
use crate::message::{Malformed, Message, Payload};
use crate::peer::{Error, Route};

/// The sending side of a pipe. Closing or dropping it ends the pipe after what is queued.
pub(crate) struct Writer(mpsc::UnboundedSender<Vec<u8>>);

/// A route into `pipe`, and the future that does the writing, for the caller to run.
pub(crate) fn writer(
    mut pipe: impl AsyncWrite + Unpin,
) -> (Rc<Writer>, impl Future<Output = io::Result<()>>) {
    let (sender, mut lines) = mpsc::unbounded::<Vec<u8>>();
    let writing = async move {
        while let Some(line) = lines.next().await {
            pipe.write_all(&line).await?;
            pipe.flush().await?;
        }
        pipe.close().await
    };
    (Rc::new(Writer(sender)), writing)
}

impl Writer {
    /// Queues one line, given without its newline.
    pub(crate) fn line(&self, text: impl Into<Vec<u8>>) -> Result<(), Error> {
        let sent = self.0.unbounded_send(line::encode(text));
        sent.map_err(|_| Error::Closed("the pipe is closed".into()))
    }

    pub(crate) fn close(&self) {
        self.0.close_channel();
    }
}

impl Route for Writer {
    fn send(&self, message: Message) -> Result<(), Error> {
        self.line(message.to_json())
    }
}

/// The receiving side of a pipe.
pub(crate) struct Reader<R> {
    pipe: BufReader<R>,
    decoder: line::Decoder,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(crate) fn new(pipe: R) -> Self {
        Self { pipe: BufReader::new(pipe), decoder: line::Decoder::default() }
    }

    /// The next line that is not blank, or `None` once the pipe has ended or broken.
    /// Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Option<Result<Payload, Malformed>> {
        Some(self.line().await?.and_then(|line| Payload::parse(&line)))
    }

    /// [`Self::next`] without the parsing.
    pub(crate) async fn line(&mut self) -> Option<Result<Vec<u8>, Malformed>> {
        loop {
            let buffer = self.pipe.fill_buf().await.ok().filter(|buffer| !buffer.is_empty())?;
            let mut rest = buffer;
            let decoded = self.decoder.decode(&mut rest);
            let taken = buffer.len() - rest.len();
            Pin::new(&mut self.pipe).consume(taken);
            match decoded {
                Ok(Some(line)) if !line.trim_ascii().is_empty() => return Some(Ok(line)),
                Ok(_) => {}
                Err(error) => return Some(Err(Malformed::new(error.to_string()))),
            }
        }
    }
}
