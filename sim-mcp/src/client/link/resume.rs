//! Streams of Streamable HTTP, which can outlive their connections.

use std::rc::Rc;
use std::time::Duration;

use http::HeaderValue;
use sim_core::time::{Instant, sleep};

use super::events::Events;
use super::exchange::Exchange;
use super::web::WebLink;
use crate::Transport;
use crate::client::wait::{Flag, back_off, until};
use crate::client::{Error, StandaloneStream};

/// A connection that stays open this long has worked, even if it carried nothing.
const HEALTHY_AFTER: Duration = Duration::from_millis(500);

/// The longest that the handshake waits for the answer to an early GET.
const HEAD_START: Duration = Duration::from_millis(100);

/// What is needed to resume a stream after its connection ends.
#[derive(Default)]
struct Cursor {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
    /// Reconnections since the stream last worked.
    retries: u32,
    /// The parse error of the latest event whose data was not a valid message.
    malformed: Option<Error>,
}

impl Cursor {
    async fn wait(&mut self) {
        sleep(back_off(self.retries).max(self.retry.unwrap_or_default())).await;
        self.retries = self.retries.saturating_add(1);
    }
}

impl WebLink {
    /// Reads one connection of a stream to its end.
    async fn read(&self, mut events: Events, cursor: &mut Cursor) -> Result<(), Error> {
        let opened = Instant::now();
        let ending = loop {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                ending => break ending.map(drop),
            };
            if let Some(payload) = event.payload() {
                cursor.retries = 0;
                cursor.malformed = self.receive(payload).err().or(cursor.malformed.take());
            }
            if let Some(id) = event.id {
                cursor.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
            }
            cursor.retry = event.retry.or(cursor.retry);
        };
        let is_polling = ending.is_ok() && cursor.retry.is_some();
        if is_polling || opened.elapsed() >= HEALTHY_AFTER {
            cursor.retries = 0;
        }
        ending
    }

    /// Reads a request's stream until the response, resuming it as long as that may help.
    pub(super) async fn follow(
        &self,
        exchange: &Exchange,
        mut events: Events,
    ) -> Result<(), Error> {
        let mut cursor = Cursor::default();
        loop {
            let broken = self.read(events, &mut cursor).await.err();
            if exchange.over.is_raised() {
                return Ok(());
            }
            exchange.interruption.replace(broken.clone());
            let cause = broken.or(cursor.malformed.take());
            let cause =
                cause.unwrap_or_else(|| Error::ended("the stream ended before the response"));
            if exchange.is_stateless || cursor.last_id.is_none() || !is_transient(&cause) {
                return Err(cause);
            }
            let resumed = exchange.over.unless(self.resume(&mut cursor)).await;
            events = resumed.flatten().ok_or(cause)?;
            exchange.interruption.take();
        }
    }

    async fn resume(&self, cursor: &mut Cursor) -> Option<Events> {
        while cursor.retries < self.options.reconnects {
            cursor.wait().await;
            if self.is_closing() {
                break;
            }
            match self.get(cursor.last_id.clone()).await {
                Err(error) if is_transient(&error) => {}
                outcome => return outcome.ok(),
            }
        }
        None
    }

    /// Opens the standalone stream before `notifications/initialized`, if the options ask for that.
    pub(super) async fn start_early_standalone_stream(self: &Rc<Self>) {
        if self.options.standalone_stream == StandaloneStream::Early {
            until(sleep(HEAD_START), self.spawn_standalone_stream()).await;
        }
    }

    /// Opens the standalone stream after `notifications/initialized` was accepted. A server may
    /// have refused an early GET, so that is tried again here.
    pub(super) async fn start_standalone_stream(self: &Rc<Self>) {
        match self.options.standalone_stream {
            StandaloneStream::Never => {}
            StandaloneStream::Awaited => self.spawn_standalone_stream().await,
            StandaloneStream::Background | StandaloneStream::Early => {
                drop(self.spawn_standalone_stream());
            }
        }
    }

    /// Opens the stream unless it is open. The result finishes when the GET has been answered.
    fn spawn_standalone_stream(self: &Rc<Self>) -> impl Future<Output = ()> + use<> {
        let tried = Flag::default();
        let answered = tried.wait();
        if self.transport == Transport::StreamableHttp
            && !self.opened_standalone_stream.replace(true)
        {
            let link = self.clone();
            self.spawn("standalone stream", async move {
                let refusal = link.keep_standalone_stream(tried).await;
                // 405 says that the server has no such stream, now or later.
                let is_final = matches!(refusal, Some(Error::Status { status: 405, .. }));
                link.opened_standalone_stream.set(is_final);
            });
        }
        answered
    }

    /// Keeps the standalone stream open, and returns the server's refusal if there is one. Retries
    /// are not limited in number, because no call would report the loss of this stream.
    async fn keep_standalone_stream(&self, tried: Flag) -> Option<Error> {
        let mut cursor = Cursor::default();
        while !self.is_closing() {
            let opened = self.get(cursor.last_id.clone()).await;
            tried.raise();
            match opened {
                Ok(events) => drop(self.read(events, &mut cursor).await),
                Err(error) if is_transient(&error) => {}
                // The server has forgotten the event id, so open a fresh stream without it.
                Err(Error::Status { status: 400 | 410, .. }) if cursor.last_id.take().is_some() => {
                }
                Err(refusal) => return Some(refusal),
            }
            if self.options.reconnects == 0 {
                break;
            }
            cursor.wait().await;
        }
        None
    }
}

/// Whether a retry may help. 409 means that the server thinks the old connection is still open.
fn is_transient(error: &Error) -> bool {
    match error {
        Error::Status { status, .. } => matches!(status, 408 | 409 | 429 | 500..),
        _ => matches!(error, Error::Connect { .. } | Error::Io { .. }),
    }
}
