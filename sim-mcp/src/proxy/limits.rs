//! Buffering and idle limits, over the responses of either HTTP front.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;

use super::refuse;
use crate::client::wait::Deadline;
use crate::http::body::Body;

#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) buffer: usize,
    pub(super) idle_timeout: Option<Duration>,
}

impl Limits {
    pub(super) async fn apply(
        self,
        answer: impl Future<Output = Response<Body>>,
    ) -> Response<Body> {
        let response = match Deadline::after(self.idle_timeout).bound(answer).await {
            Ok(response) => response,
            Err(timeout) => return refuse(StatusCode::GATEWAY_TIMEOUT, timeout),
        };
        let is_whole = response.body().size_hint().exact().is_some();
        if is_whole || (self.buffer == 0 && self.idle_timeout.is_none()) {
            return response;
        }
        response.map(|body| Body::stream(futures::stream::try_unfold(body, move |b| self.fill(b))))
    }

    /// The next bytes to pass on. If the body breaks, what was held back is lost with it.
    async fn fill(self, mut body: Body) -> io::Result<Option<(Bytes, Body)>> {
        let mut held = BytesMut::new();
        while held.len() < self.buffer.max(1) {
            let frame = Deadline::after(self.idle_timeout).bound(body.frame()).await;
            let Some(frame) = frame.map_err(io::Error::other)?.transpose()? else {
                return Ok((!held.is_empty()).then(|| (held.freeze(), Body::empty())));
            };
            held.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(Some((held.freeze(), body)))
    }
}
