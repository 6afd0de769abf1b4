//! Reading a response as server-sent events.

use bytes::{Buf, Bytes};
use http::Response;

use super::Pause;
use crate::client::Error;
use crate::codec::sse;
use crate::http::pool::Reply;
use crate::http::url::Url;

pub(super) struct Events {
    response: Response<Reply>,
    decoder: sse::Decoder,
    unread: Bytes,
    pause: Pause,
}

impl Events {
    pub(super) fn new(response: Response<Reply>, pause: Pause) -> Self {
        Self { response, decoder: sse::Decoder::default(), unread: Bytes::new(), pause }
    }

    /// Where the stream came from, after any redirects.
    pub(super) fn url(&self) -> Option<&Url> {
        self.response.extensions().get()
    }

    /// The next event, or `None` at the proper end of the body.
    pub(super) async fn next(&mut self) -> Result<Option<sse::Event>, Error> {
        loop {
            let mut rest = &self.unread[..];
            let event = self.decoder.decode(&mut rest).map_err(|error| Error::io(error.into()))?;
            self.unread.advance(self.unread.len() - rest.len());
            if event.is_some() {
                return Ok(event);
            }
            let Some(chunk) = self.response.body_mut().chunk().await.map_err(Error::io)? else {
                return Ok(self.decoder.take_last_retry());
            };
            self.unread = chunk;
            self.pause.wait().await;
        }
    }
}
